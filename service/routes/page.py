"""The web page: its files, and the simulated tile that it offers as a sample."""

import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from api_schemas.options import RESULT_TYPES
from service.paths import PAGE_FILES

_FOLDER = Path(__file__).parents[1] / "page"
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _CONTENT_SECURITY_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # or an upgrade would leave browsers with a mix of old and new modules
}
_SIMULATION_SCRIPT = """
import pathlib, sys
from model_export.simulation.simulator import simulate, write_scan
write_scan(simulate(size=220, density=8, seed=6), pathlib.Path(sys.argv[1]))
"""
_simulation_lock = threading.Lock()  # so that concurrent requests share one simulation


class _PageFiles(StaticFiles):
    """Static files, served with the page's security and cache headers."""

    def file_response(self, *arguments: Any, **keywords: Any) -> Response:
        response = super().file_response(*arguments, **keywords)
        response.headers.update(_HEADERS)
        return response


@cache
def _sample_tile() -> bytes:
    """The sample as LAZ. A child process makes it, so that the service never holds the simulator in memory."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sample.laz")
        subprocess.run([sys.executable, "-P", "-c", _SIMULATION_SCRIPT, path], check=True)
        return path.read_bytes()


def add_page(app: FastAPI) -> None:
    app.mount(PAGE_FILES, _PageFiles(directory=_FOLDER))

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_FOLDER / "index.html", headers=_HEADERS)

    @app.get("/sample.laz", include_in_schema=False)
    def sample() -> Response:
        with _simulation_lock:
            return Response(_sample_tile(), media_type=RESULT_TYPES["laz"])
