"""From a stream of points to square blocks with halos, on a world-anchored grid.

Blocks are stored as pieces in scratch files, and subsampled when too dense for memory.
"""
