"""Public data sets, each described by a JSON file of its layout, classes and split.

`catalog` finds and reads those files.
"""
