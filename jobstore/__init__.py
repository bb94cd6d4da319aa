"""The job table and the file store, which the service and the worker share."""
