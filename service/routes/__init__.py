"""The HTTP endpoints: jobs, sets, uploads, models, OGC, monitoring and the page.

`download` and `upload_parts` move the bytes of files for them.
"""
