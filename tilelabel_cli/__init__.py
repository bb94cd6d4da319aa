"""The `tilelabel` command, with a module for each subcommand.

Each imports its heavy dependencies only when it runs.
"""
