"""The Celery worker that runs jobs.

A large job is split into tasks that all workers share.
"""
