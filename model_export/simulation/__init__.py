"""Simulated airborne scans of generated landscapes, with their true classes. Lengths are metres, angles radians.

Start at `simulator`: it has `scene_builder` lay out one of the kinds of `landscape`, and `scanner` fly over it.
"""
