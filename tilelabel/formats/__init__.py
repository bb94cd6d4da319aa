"""Reading and writing point clouds, with a folder for each file format.

`cloud` is the interface, `opening` picks a reader and `output` picks a writer.
"""
