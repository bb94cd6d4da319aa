"""Networks, scene simulation, training data, training and export to a bundle.

This is the only package that imports torch.
"""
