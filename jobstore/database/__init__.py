"""The tables of jobs, tasks, uploads and keys, on SQLite or PostgreSQL.

`rows` declares them, and `migrations` brings a database up to date.
"""
