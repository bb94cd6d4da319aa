"""Reading and writing point clouds: `cloud` is the interface, and the rest of the library knows no format by name.

A format is a folder with a reader, and with a `format` module that converts it to each output format. `table` lists
them. "Add an input format" in docs/background/architecture.md has all the steps.
"""
