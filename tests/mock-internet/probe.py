"""usage: probe.py SECONDS SCRIPT

Runs in the guest. Each line of SCRIPT describes one connection, as steps separated by " | ". A step is
the name of a method of Probe, followed by its arguments. It may end in " => REGEX", which the step's
whole result must match. The result of a failed step is `closed`, `timeout` or an errno name such as
ECONNREFUSED. In data to be sent, ~ stands for CRLF, and backslash escapes work. A step in capitals,
such as `GET a.test /`, is an HTTP request. SECONDS is the timeout of each socket operation.

The step `pause` suspends its line. Once every line has finished or paused, the program prints "paused",
waits for a line on stdin, and then continues the paused lines.
"""

import errno
import re
import socket
import ssl
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import wire

T = TypeVar("T")


def raw(text: str) -> bytes:
    return text.replace("~", "\r\n").encode().decode("unicode_escape").encode("latin-1")


class Probe:
    def __init__(self) -> None:
        self.socket: socket.socket | None = None
        self.session: ssl.SSLObject | None = None
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.unread = b""
        self.headers: wire.HeaderReader | None = None
        self.stream_id = -1

    @property
    def peer(self) -> socket.socket:
        assert self.socket
        return self.socket

    def _connect(self, kind: int, target: str, source: str, protocol: int = 0) -> None:
        host, _, port = target.rpartition(":")
        self.socket = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, kind, protocol)
        if source:
            self.socket.bind((source, 0))
        self.socket.connect((host.encode(), int(port)))

    def _drive(self, operation: Callable[[], T]) -> T:
        while True:
            try:
                return operation()
            except ssl.SSLWantReadError:
                if self.outgoing.pending:
                    self.peer.sendall(self.outgoing.read())
                data = self.peer.recv(1 << 16)
                if not data:
                    raise EOFError from None
                self.incoming.write(data)

    def _write(self, data: bytes) -> None:
        if self.session:
            self.session.write(data)
            data = self.outgoing.read()
        self.peer.sendall(data)

    def _fill(self) -> None:
        data = self._drive(partial(self.session.read, 1 << 16)) if self.session else self.peer.recv(1 << 16)
        if not data:
            raise EOFError
        self.unread += data

    def _take(self, size: int) -> bytes:
        while len(self.unread) < size:
            self._fill()
        taken, self.unread = self.unread[:size], self.unread[size:]
        return taken

    def _through(self, end: bytes) -> bytes:
        while end not in self.unread:
            self._fill()
        return self._take(self.unread.index(end) + len(end))

    def _start_tls(self, name: str, protocol: str) -> tuple[ssl.SSLObject, bytes]:
        if not self.socket:
            self.tcp(f"{name}:443")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        context.set_alpn_protocols(protocol.split(","))
        session = context.wrap_bio(self.incoming, self.outgoing, server_hostname=name or None)
        try:
            session.do_handshake()
        except ssl.SSLWantReadError:
            pass
        return session, self.outgoing.read()

    def _finish_tls(self, session: ssl.SSLObject, hello: bytes) -> str:
        self.peer.sendall(hello)
        self._drive(session.do_handshake)
        self.peer.sendall(self.outgoing.read())
        self.session = session
        return "unopened" if b"Test world" in (session.getpeercert(True) or b"") else "opened"

    def _request(self, method: str, host: str, path: str) -> str:
        if self.headers:
            scheme = "https" if self.session else "http"
            return self.stream(f":method={method}", f":scheme={scheme}", f":authority={host}", f":path={path}")
        return self.ask(f"{method} {path} HTTP/1.1~Host: {host}~~")

    def _h2_response(self) -> str:
        assert self.headers
        result = b""
        while True:
            size, (kind, flags), stream = int.from_bytes(self._take(3), "big"), self._take(2), self._take(4)
            payload = self._take(size)
            fields = self.headers.read(payload) if kind == wire.HEADERS else []
            if kind == wire.SETTINGS and not flags:
                self._write(wire.frame(wire.SETTINGS, 1, 0, b""))
            if int.from_bytes(stream, "big") != self.stream_id:
                continue
            if kind == wire.RST_STREAM:
                return "reset"
            if kind == wire.DATA:
                result += payload.replace(b"\n", b" ")
            elif fields:
                result += b"".join(b"%s=%s " % field for field in fields) if result else fields[0][1] + b" "
            if kind in (wire.DATA, wire.HEADERS) and flags & wire.END_STREAM:
                return result.decode("latin-1").strip()

    def tcp(self, target: str, source: str = "") -> None:
        self._connect(socket.SOCK_STREAM, target, source)
        self.peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def udp(self, target: str, source: str = "") -> None:
        self._connect(socket.SOCK_DGRAM, target, source)

    def echo(self, size: str) -> None:
        """Sends a datagram of that size, and expects to get it back."""
        data = (bytes(range(251)) * 262)[:int(size)]
        self.peer.send(data)
        if self.peer.recv(1 << 16) != data:
            raise OSError("a different datagram came back")

    def ping(self, address: str, icmp_type: str = "8") -> None:
        self._connect(socket.SOCK_RAW, f"{address}:0", "", socket.IPPROTO_ICMP)
        self._write(wire.icmp_request(int(icmp_type)))
        self._fill()

    def tls(self, name: str = "", protocols: str = "") -> str:
        """Does a TLS handshake, after connecting to NAME:443 if there is no connection yet.

        Returns `opened` if the certificate shows that the gateway intercepted the connection, and `unopened`
        if the certificate is the server's own. If a comma-separated list of ALPN protocols is given, the
        chosen protocol follows.
        """
        session, hello = self._start_tls(name, protocols or "http/1.1")
        result = self._finish_tls(session, hello)
        chosen = session.selected_alpn_protocol()
        return f"{result} {chosen}" if protocols and chosen else result

    def split_tls(self, name: str) -> str:
        session, hello = self._start_tls(name, "http/1.1")
        hello = wire.small_records(hello)
        for piece in hello[:1], hello[1:7], hello[7:300]:
            self.peer.sendall(piece)
            time.sleep(0.1)
        return self._finish_tls(session, hello[300:])

    def hello(self, *extensions: str) -> str:
        """Sends only a ClientHello, with one server_name extension for each comma-separated list of names."""
        record = self._start_tls("", "http/1.1")[1]
        self._write(wire.hello_with_names(record, [raw(names).split(b",") for names in extensions]))
        return self.handshake()

    def handshake(self) -> str:
        """Returns `answered` if a ServerHello arrives, and otherwise `closed`."""
        return "answered" if self._take(1) == b"\x16" else "closed"

    def h2c(self) -> None:
        self.headers = wire.HeaderReader()
        self._write(wire.H2_PREFACE + wire.frame(wire.SETTINGS, 0, 0, b""))

    def h2(self, name: str) -> None:
        self._finish_tls(*self._start_tls(name, "h2"))
        if not self.session or self.session.selected_alpn_protocol() != "h2":
            raise OSError("h2 was not chosen")
        self.h2c()

    def stream(self, *words: str) -> str:
        """Sends an HTTP/2 request, and returns the response's status, body and trailers.

        The arguments are HEADER... [+ BODY TRAILER...], where each header and trailer is NAME=VALUE.
        """
        items = [raw(word) for word in words]
        self.stream_id += 2
        parts = [(wire.HEADERS, wire.END_HEADERS, items)]
        if b"+" in items:
            at = items.index(b"+")
            parts = [(wire.HEADERS, wire.END_HEADERS, items[:at]), (wire.DATA, 0, items[at + 1:at + 2]),
                     (wire.HEADERS, wire.END_HEADERS, items[at + 2:])]
        parts = [part for part in parts if part[2]]
        self._write(b"".join(
            wire.frame(kind, flags | (index == len(parts)), self.stream_id,
                       content[0] if kind == wire.DATA else wire.header_block(content))
            for index, (kind, flags, content) in enumerate(parts, 1)))
        return self._h2_response()

    def send(self, *words: str) -> None:
        self._write(raw(" ".join(words)))

    def ask(self, *words: str) -> str:
        self.send(*words)
        return self.response()

    def response(self) -> str:
        """Reads an HTTP/1.1 response, and returns its status and body."""
        head = self._through(b"\r\n\r\n").lower()
        length = re.search(rb"\ncontent-length: (\d+)", head)
        body = self._take(int(length[1])) if length else b""
        if b"\ntransfer-encoding: chunked" in head:
            while size := int(self._through(b"\n"), 16):
                body += self._take(size + 2)[:-2]
            self._through(b"\n")
        return (head[9:13] + body).decode("latin-1").strip()

    def until(self, *words: str) -> str:
        return self._through(raw(" ".join(words))).decode("latin-1").replace("\r\n", "~").strip()

    def line(self) -> str:
        return self._through(b"\n").decode("latin-1").strip()

    def rest(self) -> str:
        """Returns everything that arrives until the connection ends."""
        try:
            while True:
                self._fill()
        except (EOFError, ConnectionError):
            return self.unread.decode("latin-1").replace("\r\n", "~").strip()

    def shut(self) -> None:
        self.peer.shutdown(socket.SHUT_WR)

    def sleep(self, seconds: str) -> None:
        time.sleep(float(seconds))

    def _ask_dns(self, query: bytes) -> bytes:
        if not self.socket:
            self.udp("198.18.0.5:53")
        if self.peer.type == socket.SOCK_DGRAM:
            self._write(query)
            return self.peer.recv(4096)
        self._write(wire.sized(2, query))
        return self._take(int.from_bytes(self._take(2), "big"))

    def dns(self, name: str, kind: str = "A", extra: str = "") -> str:
        """Sends a DNS query on the current connection, or to the guest's name server if there is none."""
        return wire.dns_summary(self._ask_dns(wire.dns_query(raw(name), wire.DNS_TYPES[kind], raw(extra))))

    def records(self, name: str, type_number: str, extra: str = "") -> str:
        """Like dns, for any type of record. Returns the answers as wire.dns_records() does."""
        return wire.dns_records(self._ask_dns(wire.dns_query(raw(name), int(type_number), raw(extra))))

    def forge(self, name: str, address: str) -> None:
        """Claims that NAME has ADDRESS: in a reply, in a query and in an update."""
        for flags in 0x8180, 0x0100, 0x2800:
            self._write(wire.dns_forgery(raw(name), address, flags))


def perform(probe: Probe, verb: str, *words: str) -> tuple[bool, str]:
    try:
        return True, (probe._request(verb, *words) if verb.isupper() else getattr(probe, verb)(*words)) or "done"
    except (EOFError, ssl.SSLError, ConnectionResetError, BrokenPipeError):
        return False, "closed"
    except TimeoutError:
        return False, "timeout"
    except OSError as error:
        return False, errno.errorcode.get(error.errno or 0, str(error))


def follow(line: str, failures: list[str]) -> Iterator[bool]:
    probe = Probe()
    for step in line.split(" | "):
        action, _, expected = step.partition(" => ")
        if action == "pause":
            yield True
            continue
        worked, result = perform(probe, *action.split())
        if not (re.fullmatch(expected.strip(), result, re.DOTALL) if expected else worked):
            failures.append(f"{line}\n  at: {step}\n got: {result!r}")
            return


def main(seconds: str, script: str) -> None:
    socket.setdefaulttimeout(float(seconds))
    failures: list[str] = []
    lines = [follow(line.strip(), failures) for line in script.splitlines() if line.strip()]
    assert lines
    while lines := [line for line in lines if next(line, False)]:
        print("paused", flush=True)
        input()
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main(*sys.argv[1:])
