"""PLY files, ASCII or binary.

Vertices are read in chunks, and other elements are copied unchanged.
"""
