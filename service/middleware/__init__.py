"""Checks that run before a request reaches its route.

They cover API keys, limits, hosts and origins.
"""
