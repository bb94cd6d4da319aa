"""Chromium, what its pages drew, and a proxy that puts the service under a path prefix."""

import io
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
PREFIX = "/survey/lidar"


@contextmanager
def chromium():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*OFFLINE, "--enable-unsafe-swiftshader"])


def wait_until_drawn(page):
    page.wait_for_selector('#canvas[aria-busy="false"]')


def pixels(page, canvas="#canvas"):
    """(height, width, 3) of a canvas, without what lies over it."""
    wait_until_drawn(page)
    covers = [page.locator(cover) for cover in ("#legend", "#cues", "#keys")]
    picture = page.locator(canvas).screenshot(mask=covers, mask_color="#000")
    return np.asarray(Image.open(io.BytesIO(picture)).convert("RGB"), float)


def painted(picture, colour):
    """Mask of the pixels that have this colour, however they are shaded."""
    brightness = np.linalg.norm(picture, axis=2)
    return (brightness > 90) & (picture @ colour > 0.9993 * brightness * np.linalg.norm(colour))


@contextmanager
def behind_prefix(service):
    """The service's address through a proxy that strips PREFIX, and serves nothing outside it."""

    class Proxy(BaseHTTPRequestHandler):
        def forward(self):
            if not self.path.startswith(f"{PREFIX}/"):
                return self.send_error(404)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answer = upstream.request(self.command, self.path[len(PREFIX) :], headers=dict(self.headers), content=body)
            self.send_response_only(answer.status_code)
            for header in answer.headers.items():
                self.send_header(*header)
            self.send_header("Connection", "close")
            self.end_headers()
            return self.wfile.write(answer.content)

        do_GET = do_POST = forward

    with (
        httpx.Client(base_url=service.http.base_url, timeout=60, trust_env=False) as upstream,
        ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}{PREFIX}/"
        server.shutdown()
