"""What HTTP adds to the tools."""

import base64
import json
import re
import socket
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from process import PAUSE_SECONDS, timed, tool
from table import Row, percentile, row

ALLOWANCE_MS = 10
STREAMS = 200
STREAM_BYTES = 256 << 10


class Client:
    """A new connection for each request. It speaks HTTP/1.0, so a body is all that follows the head."""

    def __init__(self, port: int, token: str) -> None:
        self.port, self.token = port, token

    def send(self, request: str, body: Any = None, accept: str = "application/json") -> bytes:
        text = "" if body is None else json.dumps(body)
        with socket.socket() as peer:
            peer.connect(("127.0.0.1", self.port))
            peer.sendall(
                f"{request} HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer {self.token}\r\n"
                f"Idempotency-Key: {uuid.uuid4()}\r\nAccept: {accept}\r\nContent-Type: application/json\r\n"
                f"Content-Length: {len(text)}\r\n\r\n{text}".encode()
            )
            head, _, reply = peer.makefile("rb").read().partition(b"\r\n\r\n")
        if not head.startswith(b"2", len("HTTP/1.1 ")):
            raise RuntimeError(f"{request}: {head!r} {reply!r}")
        return reply

    def create(self) -> str:
        """Returns once the sandbox runs."""
        accepted = json.loads(self.send("POST /v1/sandboxes", {"template": "seed"}))
        path = f"/v1/operations/{accepted['operation_id']}"
        if "operation" not in accepted:
            self.send(f"GET {path}/events", accept="text/event-stream")
        operation = accepted.get("operation") or json.loads(self.send(f"GET {path}"))
        if operation["state"] != "succeeded":
            raise RuntimeError(operation)
        return str(accepted["sandbox_id"])

    def run(self, sandbox: str, *argv: str) -> bytes:
        events = self.send(f"POST /v1/sandboxes/{sandbox}/commands", {"command": argv}, "text/event-stream")
        if not re.search(rb'"exit_code":0\b', events):
            raise RuntimeError(events[-1000:])
        return events


def beside(measure: str, samples: list[float], peer: str, peer_samples: list[float]) -> Row:
    result = row(measure, "ms", samples)
    result.peer, result.peer_p50 = peer, percentile(peer_samples, 0.5)
    result.target, result.met = f"peer + {ALLOWANCE_MS}", result.p50 <= result.peer_p50 + ALLOWANCE_MS
    return result


def time_creates(client: Client, rounds: int) -> Row:
    http: list[float] = []
    direct: list[float] = []
    for _ in range(rounds):
        time.sleep(PAUSE_SECONDS)
        tool("space-rm", timed(direct, "space-create"))
        time.sleep(PAUSE_SECONDS)
        started = time.perf_counter()
        sandbox = client.create()
        http.append((time.perf_counter() - started) * 1000)
        tool("space-rm", sandbox)
    return beside("create over HTTP", http, "space-create", direct)


def time_commands(client: Client, sandbox: str, rounds: int) -> Row:
    http: list[float] = []
    direct: list[float] = []
    for _ in range(2):
        client.run(sandbox, "/bin/true")
    for _ in range(rounds):
        timed(direct, "space-exec", sandbox, "/bin/true")
        started = time.perf_counter()
        client.run(sandbox, "/bin/true")
        http.append((time.perf_counter() - started) * 1000)
    return beside("true over HTTP, streamed", http, "space-exec", direct)


def time_streams(client: Client, sandbox: str) -> float:
    """MiB a second, from the first request to the last byte."""
    argv = ("head", "-c", str(STREAM_BYTES), "/dev/zero")
    started = time.perf_counter()
    with ThreadPoolExecutor(STREAMS) as pool:
        streams = list(pool.map(lambda _: client.run(sandbox, *argv), range(STREAMS)))
    seconds = time.perf_counter() - started
    for events in streams:
        if b"".join(map(base64.b64decode, re.findall(rb'"data_base64":"([^"]*)"', events))) != bytes(STREAM_BYTES):
            raise RuntimeError("a stream lost bytes")
    return STREAMS * STREAM_BYTES / (1 << 20) / seconds


def measure(rounds: int) -> list[Row]:
    token = tool("space-token", "create", "bench")
    with subprocess.Popen(["space-serve", "--listen", "0"], stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            client = Client(int(server.stdout.readline().rpartition(":")[2]), token)
            creates = time_creates(client, rounds)
            sandbox = client.create()
            commands = time_commands(client, sandbox, rounds)
            rates = [time_streams(client, sandbox) for _ in range(max(1, rounds // 10))]
            tool("space-rm", sandbox)
        finally:
            server.terminate()
            tool("space-token", "rm", "bench")
    return [creates, commands, row(f"{STREAMS} streams of {STREAM_BYTES >> 10} KiB", "MiB/s", rates)]
