"""A reverse proxy on loopback that serves under a path, and can be told to misbehave."""

import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

PREFIX = "/lidar"


class Relay(BaseHTTPRequestHandler):
    def relay(self):
        proxy, path = self.server, self.path.removeprefix(PREFIX)
        line = f"{self.command} {path}"
        proxy.seen.append((line, self.headers, time.monotonic()))
        fault = next((each for each in proxy.faults if line.startswith(each[0]) and each[1] in line), None)
        how = fault and proxy.faults.pop(proxy.faults.index(fault))[2]
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if path == self.path or isinstance(how, tuple):
            return self.answer(*(how or (404, {})), b"")
        headers = {name: value for name, value in self.headers.items() if name not in ("Host", "Content-Length")}
        sent = body[: len(body) // 2] if how == "cut request" else body
        answer = proxy.upstream.request(self.command, path, content=sent, headers=headers)
        if how not in ("cut request", "lose answer"):
            content = answer.content[: len(answer.content) // 2] if how == "cut answer" else answer.content
            self.answer(answer.status_code, answer.headers, content)
        return None

    def answer(self, status, headers, content):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PATCH = do_DELETE = relay


@contextmanager
def proxy_for(service):
    """Each of `faults` strikes once: a method, a part of the path, and a way to break or a (status, headers)."""
    upstream = httpx.Client(base_url=service.http.base_url, timeout=60, trust_env=False)
    with upstream, ThreadingHTTPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.upstream, proxy.seen, proxy.faults = upstream, [], []
        proxy.url = f"http://127.0.0.1:{proxy.server_port}{PREFIX}"
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        yield proxy
        proxy.shutdown()
