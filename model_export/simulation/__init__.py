"""Simulated airborne scans of generated landscapes, with their true classes.

`simulator` builds a scene and scans it.
"""
