"""usage: api_server.py ADDRESS

The APIs that need credentials, over TLS with api.pem and site.key. Each request adds a line to log/api:
STATUS METHOD HOST PATH CREDENTIAL. Whatever the host name:

  .../oauth/token  An OAuth token endpoint. It accepts each refresh token once, starting with the one in the
                   file refresh-token, and keeps the current one there. Access tokens last for the number of
                   seconds in the file token-lifetime. Its errors repeat the request. It holds its response
                   while the file hold-response exists.
  /registry/...    An npm registry of the package files in packages/.
  any other path   Needs the key in the file api-key, a live access token, or an AWS signature that botocore
                   confirms. It answers as model_apis.py does, or else repeats the credential.
"""

import hashlib
import json
import secrets
import socket
import ssl
import sys
import tarfile
import threading
import time
from collections.abc import Iterator
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

import model_apis

AWS_KEY_ID = "AKIDTEST"
AWS_SECRET_KEY = "aws/secret+access0key1for2tests"

lock = threading.Lock()
expiry_of_access_token: dict[str, float] = {}


def refresh(fields: dict[str, str]) -> tuple[int, dict[str, Any]]:
    current = Path("refresh-token")
    lifetime = int(Path("token-lifetime").read_text())
    with lock:
        if fields.get("grant_type") != "refresh_token" or fields.get("refresh_token") != current.read_text().strip():
            return 400, {"error": "invalid_grant", "error_description": json.dumps(fields)}
        access_token, refresh_token = (f"real-{kind}-{secrets.token_hex(12)}" for kind in ("access", "refresh"))
        current.write_text(refresh_token)
        expiry_of_access_token[access_token] = time.time() + lifetime
    time.sleep(0.2)  # This widens the window for a second refresh with the same token.
    deadline = time.time() + 30
    while Path("hold-response").exists() and time.time() < deadline:
        time.sleep(0.05)
    return 200, {"access_token": access_token, "refresh_token": refresh_token, "expires_in": lifetime}


@cache
def package_versions() -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for path in Path("packages").glob("*.tgz"):
        with tarfile.open(path) as archive:
            member = next(item for item in archive if item.name == "package/package.json")
            manifest = json.load(archive.extractfile(member) or sys.exit(f"{path} has no manifest"))
        manifest["dist"] = {"tarball": f"https://npm.test/registry/-/{path.name}"}
        found.setdefault(manifest["name"], {})[manifest["version"]] = manifest
    return found


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    credential = "-"
    canonical_request = ""

    def log_message(self, format: str, *arguments: Any) -> None:
        pass

    def answer(self, status: int, body: bytes, content_type: str = "application/json") -> None:
        with open("log/api", "a") as log:
            print(status, self.command, self.headers["Host"], self.path, self.credential, file=log)
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.command != "HEAD" else b"")

    def chunks(self) -> Iterator[bytes]:
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()

    def serve_token(self, body: bytes) -> None:
        is_json = self.headers["Content-Type"] == "application/json"
        fields = json.loads(body) if is_json else dict(parse_qsl(body.decode()))
        self.credential = f"{'json' if is_json else 'form'} {fields.get('client_id')} {fields.get('client_secret')}"
        status, reply = refresh(fields)
        self.answer(status, json.dumps(reply).encode())

    def serve_registry(self, name: str) -> None:
        if name.startswith("-/"):
            return self.answer(200, Path("packages", name[2:]).read_bytes(), "application/gzip")
        if not (versions := package_versions().get(name)):
            return self.answer(404, b"{}")
        tags = {"latest": min(versions, key=len)}
        self.answer(200, json.dumps({"name": name, "dist-tags": tags, "versions": versions}).encode())

    def has_valid_signature(self, body: bytes) -> bool:
        # Only the tests of signatures need botocore, which takes long to load.
        from botocore.auth import S3SigV4Auth, SigV4Auth  # type: ignore
        from botocore.awsrequest import AWSRequest  # type: ignore
        from botocore.credentials import Credentials  # type: ignore

        fields = dict(part.strip().split("=") for part in self.credential.partition(" ")[2].split(","))
        key_id, _, region, service, _ = fields["Credential"].split("/")
        signed = fields["SignedHeaders"].split(";")
        path, _, query = self.path.partition("?")
        request = AWSRequest(self.command, f"https://{self.headers['Host']}{path}", data=body,
                             params=parse_qsl(query, keep_blank_values=True))
        for name, value in self.headers.items():
            if name.lower() in signed:
                request.headers[name] = value
            elif name.lower().startswith("x-amz-"):
                return False
        request.context["timestamp"] = self.headers["X-Amz-Date"]
        signer = (S3SigV4Auth if service == "s3" else SigV4Auth)(Credentials(key_id, AWS_SECRET_KEY), service, region)
        self.canonical_request = signer.canonical_request(request)
        expected = signer.signature(signer.string_to_sign(request, self.canonical_request), request)
        self.credential = f"{key_id} {region}/{service} {self.headers['X-Amz-Security-Token']}"
        return (key_id == AWS_KEY_ID and expected == fields["Signature"]
                and self.headers["X-Amz-Content-Sha256"] in (None, "UNSIGNED-PAYLOAD", hashlib.sha256(body).hexdigest()))

    def is_authorized(self, body: bytes) -> bool:
        given = (self.headers[name] for name in ("X-Api-Key", "X-Goog-Api-Key", "Authorization"))
        self.credential = next(filter(None, given), "-").removeprefix("Bearer ")
        if self.credential.startswith("AWS4-HMAC-SHA256 "):
            return self.has_valid_signature(body)
        return (self.credential == Path("api-key").read_text().strip()
                or expiry_of_access_token.get(self.credential, 0) > time.time())

    def serve(self) -> None:
        is_chunked = "Transfer-Encoding" in self.headers
        body = b"".join(self.chunks()) if is_chunked else self.rfile.read(int(self.headers["Content-Length"] or 0))
        if self.path.endswith("/oauth/token"):
            return self.serve_token(body)
        if self.path.startswith("/registry/"):
            return self.serve_registry(unquote(self.path.removeprefix("/registry/")))
        if not self.is_authorized(body):
            # S3 also repeats what it has signed, in this form.
            error = {"message": "invalid credential", "signed": self.canonical_request.encode().hex(" ")}
            return self.answer(401, json.dumps({"error": error}).encode())
        if self.headers["Upgrade"]:
            return self.answer(426, b"{}")
        if reply := model_apis.respond(self.path, body, self.headers["Content-Encoding"]):
            return self.answer(200, *reply)
        self.answer(200, json.dumps({"credential": self.credential, "size": len(body)}).encode())

    do_GET = do_HEAD = do_POST = do_PUT = serve


def main(address: str) -> None:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("api.pem", "site.key")
    server = ThreadingHTTPServer((address, 443), Handler, bind_and_activate=False)
    server.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    server.socket.bind(server.server_address)  # server_bind() would look up the host's name
    server.socket.listen(64)
    server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    print("ready", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main(sys.argv[1])
