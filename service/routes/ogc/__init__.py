"""OGC API - Processes 1.0, as a layer over the same jobs as /v1.

`routes` has the endpoints, and the other modules translate their requests and responses.
"""
