"""From a labelled corpus to a checkpoint.

`plan` chooses the recipe and reads the corpus, `step_data` makes each step's batch, and `trainer` runs the loop.
"""
