"""Serves one file on the loopback, and prints its port.

It is at /whole and, cut off half-way, at /cut. At /slow are 500 bytes a second, and at /large 1000M.
"""

import contextlib
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = Path(sys.argv[1]).read_bytes()
        self.send_response(200)
        if self.path in ("/slow", "/large"):
            self.end_headers()
            self.trickle(*((50, 0.1) if self.path == "/slow" else (1 << 20, 0)))
            return
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.path == "/whole" else body[: len(body) // 2])

    def trickle(self, size: int, pause: float) -> None:
        with contextlib.suppress(ConnectionError):
            for _ in range(1000):
                self.wfile.write(bytes(size))
                time.sleep(pause)


server = HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
