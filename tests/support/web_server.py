"""A web server on loopback that gives prepared answers and records what it is asked."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append((self.path, dict(self.headers), body))
        answers = self.server.answers.get(self.path, [(404, b"")])
        status, content = answers.pop(0) if len(answers) > 1 else answers[0]
        if callable(content):
            content = content()
        is_redirect = isinstance(content, str)
        self.send_response(status)
        if is_redirect:
            self.send_header("Location", content)
        self.end_headers()
        self.wfile.write(b"" if is_redirect else content)

    do_POST = do_GET


@contextmanager
def web_server():
    """A running server with a `url`.

    `answers` maps a path to a list of (status, content), of which the last repeats. The content is bytes, a function
    that returns bytes, or a string to redirect to. `seen` lists each request as (path, headers, body).
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.answers = {}
        server.seen = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
