"""usage: flaky-registry.py LAYOUT PORT [KIND=STATUS...]

Serves the only image of an OCI layout as a registry, over plain HTTP on the loopback address. Each KIND=STATUS makes
one request fail with that status, in the order given. KIND is ping, manifests or blobs. Logs each request on stderr.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

LAYOUT = Path(sys.argv[1])
FAILURES = [tuple(argument.split("=")) for argument in sys.argv[3:]]


class Registry(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        kind, name = ("ping", "") if self.path == "/v2/" else self.path.split("/")[-2:]
        if FAILURES and FAILURES[0][0] == kind:
            self.reply(int(FAILURES.pop(0)[1]), "text/plain", b"later\n")
        elif kind == "ping":
            self.reply(200, "application/json", b"{}")
        elif kind not in ("manifests", "blobs"):
            self.reply(404, "text/plain", b"")
        else:
            entry = json.loads((LAYOUT / "index.json").read_bytes())["manifests"][0]
            digest = name if kind == "blobs" else entry["digest"]
            self.reply(200, entry["mediaType"], (LAYOUT / "blobs" / digest.replace(":", "/")).read_bytes())

    def reply(self, status: int, media_type: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(body)


HTTPServer(("127.0.0.1", int(sys.argv[2])), Registry).serve_forever()
