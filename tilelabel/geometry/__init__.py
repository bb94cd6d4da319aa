"""From the points of one block to a network's inputs: voxels, neighbours, pyramids and features.

Coordinates are integer millimetres.
"""
