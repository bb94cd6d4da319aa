"""The HTTP API and its web page.

`app` builds it from routes, middleware and background work, and `job_creation` turns a request into a queued job.
"""
