"""Scores of predicted classes against reference classes.

They are computed for each tile, and can be pooled over many.
"""
