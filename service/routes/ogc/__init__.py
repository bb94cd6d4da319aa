"""OGC API - Processes 1.0.

It is a layer over the same jobs as /v1.
"""
