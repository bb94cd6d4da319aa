"""Many tiles as one survey: their files, neighbours and overlaps.

Resume notes let a later run skip results that are up to date.
"""
