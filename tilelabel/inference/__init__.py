"""Model bundles, and the back ends that run them on blocks.

Voting merges the probabilities of rotations, models and overlapping blocks.
"""
