"""The contracts that the library, the service and their clients share."""
