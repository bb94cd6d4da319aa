"""PointNest and Pyramid Point, in torch: `segmenter` joins either backbone to the classification head.

In shapes, V counts a level's voxels, Q the voxels that results are for, K the neighbours of each, and C the channels.
"""
