"""Model bundles, and the back ends that run them on blocks.

`voting` merges the probabilities of rotations, models and overlapping blocks, with the weights in `vote_weights`.
"""
