"""What a run needs of its machine: threads, memory, compiled loops and scratch files.

Progress reporting and path helpers are here too.
"""
