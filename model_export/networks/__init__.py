"""PointNest and Pyramid Point, in torch.

`segmenter` joins either backbone to the classification head.
"""
