"""What every request passes through before it reaches its route.

It is timed, and its host, origin, API key and size are checked.
"""
