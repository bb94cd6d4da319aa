"""OGC API - Processes 1.0, as a layer over the same jobs as /v1."""
