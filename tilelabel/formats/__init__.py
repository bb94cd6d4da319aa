"""Reading and writing point clouds: `cloud` is the interface, and the rest of the library knows no format by name.

A format is a folder with a reader and a `format` module, and one line in `table`.
"""
