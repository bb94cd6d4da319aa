"""The database and the file store, which the service and the worker share.

`store` opens both from the `settings`.
"""
