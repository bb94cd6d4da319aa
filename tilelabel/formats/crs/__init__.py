"""Coordinate reference systems and units of length.

They give the transform from a file's coordinates to metres, and the CRS that outputs state.
"""
