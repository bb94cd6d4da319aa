"""From a labelled corpus to a checkpoint.

`plan` chooses the recipe, and `trainer` runs the loop.
"""
