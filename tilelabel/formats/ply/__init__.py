"""PLY input, ASCII or binary, and all that is written from it.

Vertices are read in chunks, and other elements are copied unchanged.
"""
