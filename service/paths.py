"""The URL paths under which the parts of the service are mounted."""

JOBS = "/v1/jobs"
SETS = "/v1/sets"
UPLOADS = "/v1/uploads"
OGC = "/ogc"
PAGE_FILES = "/page"
DOCS_FILES = "/docs/static"
