"""The pydantic contracts that the library, the service and the client share.

They cover options, jobs, reports, model cards and errors.
"""
