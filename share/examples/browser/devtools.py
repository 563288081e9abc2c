#!/usr/bin/python3
"""usage: devtools.py SANDBOX PORT URL >OUTPUT.png

Has the Chromium in a sandbox load a page and take a picture of it, by the DevTools protocol.
Each connection is the stdin and stdout of a space-port, so nothing listens on the host.
"""

import base64
import contextlib
import http.client
import itertools
import json
import os
import socket
import struct
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

WIDTH, HEIGHT = 1024, 768
MAX_MESSAGE = 64 << 20  # the browser is not trusted with the host's memory


@contextlib.contextmanager
def connect(sandbox: str, port: str) -> Iterator[socket.socket]:
    ours, theirs = socket.socketpair()
    with theirs:
        relay = subprocess.Popen(["space-port", sandbox, port], stdin=theirs.fileno(), stdout=theirs.fileno())
    with ours, relay:
        try:
            yield ours
        finally:
            relay.kill()


def new_tab(link: socket.socket) -> str:
    client = http.client.HTTPConnection("localhost")
    client.sock = link
    client.request("PUT", "/json/new")
    return str(json.loads(client.getresponse().read(MAX_MESSAGE))["id"])


class Tab:
    """As much of a WebSocket client as Chromium needs: it sends each message as one text frame."""

    def __init__(self, link: socket.socket, tab: str) -> None:
        self.link, self.input = link, link.makefile("rb")
        self.calls = 0
        self.stages: list[dict[str, str]] = []  # of loading, in every frame
        key = base64.b64encode(os.urandom(16)).decode()
        link.sendall(
            f"GET /devtools/page/{tab} HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\n"
            f"Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {key}\r\n\r\n".encode()
        )
        if not self.input.readline(1024).startswith(b"HTTP/1.1 101 "):
            raise ConnectionError("the browser refused the WebSocket")
        http.client.parse_headers(self.input)

    def read(self, size: int) -> bytes:
        data = self.input.read(size)
        if len(data) < size:
            raise ConnectionError("the browser has gone")
        return data

    def receive(self) -> Any:
        kind, size = self.read(2)
        if size >= 126:
            size = int.from_bytes(self.read(2 if size == 126 else 8), "big")
        if kind != 0x81 or size > MAX_MESSAGE:
            raise ConnectionError(f"the browser sent a frame of type {kind:#x} and {size} bytes")
        message = json.loads(self.read(size))
        if message.get("method") == "Inspector.targetCrashed":
            raise ConnectionError("the page has crashed")
        if message.get("method") == "Page.lifecycleEvent":
            self.stages.append(message["params"])
        return message

    def call(self, method: str, **params: object) -> Any:
        self.calls += 1
        text = json.dumps({"id": self.calls, "method": method, "params": params}).encode()
        if len(text) < 126:
            head = struct.pack(">BB", 0x81, 0x80 | len(text))
        elif len(text) < 1 << 16:
            head = struct.pack(">BBH", 0x81, 0x80 | 126, len(text))
        else:
            head = struct.pack(">BBQ", 0x81, 0x80 | 127, len(text))
        self.link.sendall(head + bytes(4) + text)  # a mask of zeros changes nothing
        while (reply := self.receive()).get("id") != self.calls:
            pass
        if "error" in reply:
            raise ValueError(f"{method}: {reply['error']['message']}")
        return reply["result"]

    def has_loaded(self, page: dict[str, str]) -> bool:
        """Whether that page has, or one that its script went on to."""
        since = itertools.dropwhile(lambda stage: stage["loaderId"] != page["loaderId"], self.stages)
        return any(stage["name"] == "load" and stage["frameId"] == page["frameId"] for stage in since)


def screenshot(tab: Tab, url: str) -> bytes:
    tab.call("Emulation.setDeviceMetricsOverride", width=WIDTH, height=HEIGHT, deviceScaleFactor=1, mobile=False)
    tab.call("Page.enable")
    tab.call("Page.setLifecycleEventsEnabled", enabled=True)
    page = tab.call("Page.navigate", url=url)
    if page.get("errorText"):
        raise ConnectionError(page["errorText"])
    while not tab.has_loaded(page):
        tab.receive()
    return base64.b64decode(tab.call("Page.captureScreenshot", format="png")["data"])


def main(sandbox: str, port: str, url: str) -> None:
    try:
        with connect(sandbox, port) as link:
            name = new_tab(link)
        with connect(sandbox, port) as link:
            sys.stdout.buffer.write(screenshot(Tab(link, name), url))
    except (OSError, ValueError, http.client.HTTPException) as error:
        sys.exit(f"devtools.py: {url}: {error}")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        print(__doc__.splitlines()[0], file=sys.stderr)
        sys.exit(2)
    main(*sys.argv[1:])
