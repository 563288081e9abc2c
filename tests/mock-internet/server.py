"""usage: server.py ADDRESS=LOG...

A test server for behaviour that the standard servers cannot provide. The log has a line for each
connection, datagram and ICMP message, and every request line, header, trailer and small body exactly as received.
The certificate and its key are read from site.pem and site.key.

It serves HTTP/1.1 on port 80, and over TLS on port 443. Each path responds with:
  /bytes/N   N bytes of PATTERN, chunked
  /duplex    each piece of the request body, echoed as soon as it arrives
  /events    one event, and a second event once /release has been requested
  /refuse    413, without reading the body
  /trailers  a chunked body with a trailer
  /unframed  a body that ends with the connection
  /cut       half of a chunked body
  /odd       an unusual status line, and headers in an unusual form
  /last      a normal response; the connection is then closed when the next request arrives
  /ws        a WebSocket that echoes
  /mirror/HOW  the request's target and Authorization header, repeated in a header, a trailer and
             the body. HOW is plain, gzip, br, split (a chunk for each byte, with a pause partway
             through) or gzip-split
  /kept      the target and Authorization header of the latest request for /mirror/HOW
  /ws/mirror a WebSocket that first sends the Authorization header, in two fragments
  any other  the size and SHA-256 of the request body
TCP: 9000 echoes. 9001 greets, then echoes. 9002 counts bytes, and sends the count at end of input.
     9003 greets, shuts down its sending side, and logs what still arrives.
     9004 reads nothing, and resets the connection after a second.
     9005 is TLS with the ALPN protocols postgresql and mqtt. It sends the chosen one, then echoes.
UDP: 53, 443 and 9000 echo.
"""

import base64
import gzip
import hashlib
import socket
import ssl
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

PATTERN = bytes(range(256)) * 256
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n"
LAST_CHUNK = b"0\r\n\r\n"

Log = Callable[[bytes], object]
kept = [b""]
released = threading.Semaphore(0)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("site.pem", "site.key")
other_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
other_tls.load_cert_chain("site.pem", "site.key")
other_tls.set_alpn_protocols(["postgresql", "mqtt"])


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


class Http:
    def __init__(self, peer: socket.socket, log: Log) -> None:
        self.send = peer.sendall
        self.input = peer.makefile("rb")
        self.log = log

    def fields(self) -> dict[bytes, bytes]:
        found = {}
        while (line := self.input.readline()).strip():
            self.log(line)
            name, _, value = line.partition(b":")
            found[name.lower()] = value.strip()
        return found

    def exactly(self, size: int) -> Iterator[bytes]:
        small = size < 1024
        while size:
            piece = self.input.read1(min(size, 1 << 16))
            if not piece:
                raise EOFError
            if small:
                self.log(b"body: %r\n" % piece)
            size -= len(piece)
            yield piece

    def body(self, fields: dict[bytes, bytes]) -> Iterator[bytes]:
        if fields.get(b"expect") == b"100-continue":
            self.send(b"HTTP/1.1 100 Continue\r\n\r\n")
        if b"transfer-encoding" not in fields:
            yield from self.exactly(int(fields.get(b"content-length", 0)))
            return
        while size := int(self.input.readline().partition(b";")[0], 16):
            yield from self.exactly(size)
            self.input.readline()
        self.fields()

    def answer(self, text: bytes, status: bytes = b"200 OK") -> None:
        self.send(b"HTTP/1.1 %s\r\nContent-Length: %d\r\n\r\n%s" % (status, len(text), text))

    def mirror(self, how: bytes, text: bytes) -> None:
        body = b"<%s>" % text
        head = b"X-Mirror: %s\r\n" % text
        if how.startswith((b"gzip", b"br")):
            head += b"Content-Encoding: %s\r\n" % how.partition(b"-")[0]
            body = gzip.compress(body)
        self.send(b"HTTP/1.1 103 %s\r\nLink: %s\r\n\r\n" % (text, text) if how == b"split" else b"")
        if not how.endswith(b"split"):
            self.send(b"HTTP/1.1 200 OK\r\n%sContent-Length: %d\r\n\r\n%s" % (head, len(body), body))
            return
        self.send(CHUNKED + head + b"\r\n")
        for at in range(len(body)):
            self.send(chunk(body[at:at + 1]))
            time.sleep(0.2 if at == len(body) - 10 else 0.001)
        self.send(b"0\r\nX-Trailer: %s\r\n\r\n" % text)

    def websocket(self, key: bytes, first: bytes) -> None:
        accept = base64.b64encode(hashlib.sha1(key + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest())
        self.send(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                  b"Sec-WebSocket-Accept: %s\r\n\r\n" % accept)
        if first:
            self.send(bytes([0x01, len(first) - 9]) + first[:-9] + b"\x89\0")
            time.sleep(0.1)
            self.send(b"\x80\x09" + first[-9:])
        while start := self.input.read(2):
            kind, short = start[0], start[1] & 127
            extended = self.input.read({126: 2, 127: 8}.get(short, 0))
            mask = self.input.read(4)
            data = self.input.read(int.from_bytes(extended, "big") if extended else short)
            self.send(bytes([kind, short]) + extended + bytes(b ^ mask[i % 4] for i, b in enumerate(data)))
            if kind & 15 == 8:
                return

    def serve_one(self) -> bool:
        """Returns whether the connection can take another request."""
        line = self.input.readline()
        self.log(line)
        path = line.split()[1].partition(b"?")[0]
        fields = self.fields()
        if path.startswith(b"/bytes/"):
            self.send(CHUNKED + b"\r\n")
            for left in range(int(path[7:]), 0, -len(PATTERN)):
                self.send(chunk(PATTERN[:left]))
            self.send(LAST_CHUNK)
        elif path == b"/duplex":
            self.send(CHUNKED + b"\r\n")
            for piece in self.body(fields):
                self.send(chunk(piece))
            self.send(LAST_CHUNK)
        elif path == b"/events":
            self.send(CHUNKED + b"Content-Type: text/event-stream\r\n\r\n" + chunk(b"data: first\n\n"))
            released.acquire()
            self.send(chunk(b"data: second\n\n") + LAST_CHUNK)
        elif path == b"/release":
            released.release()
            self.answer(b"released\n")
        elif path == b"/trailers":
            self.send(CHUNKED + b"Trailer: X-Sum\r\n\r\n" + chunk(b"body\n") + b"0\r\nX-Sum: 5\r\n\r\n")
        elif path == b"/odd":
            self.send(b"HTTP/1.1 299 Quite Fine\r\nset-COOKIE: a=1\r\nX-Empty: \r\nset-COOKIE: b=2\r\n"
                      b"Content-Encoding: gzip\r\nContent-Length: 8\r\n\r\nnot gzip")
        elif path == b"/refuse":
            self.answer(b"too large\n", b"413 Content Too Large")
            self.input.read()
            return False
        elif path == b"/last":
            self.answer(b"last\n")
            self.log(b"unanswered: " + self.input.readline())
            self.fields()
            return False
        elif path == b"/unframed":
            self.send(b"HTTP/1.1 200 OK\r\n\r\nto the end\n")
            return False
        elif path == b"/cut":
            self.send(CHUNKED + b"\r\n" + chunk(b"half\n"))
            return False
        elif path.startswith(b"/mirror/"):
            kept[0] = line.split()[1] + b" " + fields.get(b"authorization", b"none")
            self.mirror(path[8:], kept[0])
        elif path == b"/kept":
            self.mirror(b"plain", kept[0])
        elif path.startswith(b"/ws"):
            self.websocket(fields[b"sec-websocket-key"], fields[b"authorization"] if path == b"/ws/mirror" else b"")
            return False
        else:
            digest, size = hashlib.sha256(), 0
            for piece in self.body(fields):
                digest.update(piece)
                size += len(piece)
            self.answer(b"%d %s\n" % (size, digest.hexdigest().encode()))
        return fields.get(b"connection") != b"close"


def http(peer: socket.socket, log: Log) -> None:
    connection = Http(peer, log)
    with connection.input:
        while connection.serve_one():
            pass


def https(peer: socket.socket, log: Log) -> None:
    with tls.wrap_socket(peer, server_side=True) as inner:
        http(inner, log)
        inner.unwrap()


def echo(peer: socket.socket, log: Log) -> None:
    while data := peer.recv(1 << 16):
        log(b"data: %r\n" % data[:200])
        peer.sendall(data)


def greet(peer: socket.socket, log: Log) -> None:
    peer.sendall(b"welcome\n")
    echo(peer, log)


def count(peer: socket.socket, log: Log) -> None:
    peer.sendall(b"%d\n" % sum(map(len, iter(lambda: peer.recv(1 << 16), b""))))


def listen_on(peer: socket.socket, log: Log) -> None:
    peer.sendall(b"goodbye\n")
    peer.shutdown(socket.SHUT_WR)
    while data := peer.recv(1 << 16):
        log(b"data: %r\n" % data[:200])


def reset(peer: socket.socket, log: Log) -> None:
    time.sleep(1)
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def not_http(peer: socket.socket, log: Log) -> None:
    with other_tls.wrap_socket(peer, server_side=True) as inner:
        inner.sendall(f"{inner.selected_alpn_protocol()}\n".encode())
        echo(inner, log)


SERVICES = {80: http, 443: https, 9000: echo, 9001: greet, 9002: count, 9003: listen_on, 9004: reset, 9005: not_http}


def converse(peer: socket.socket, port: int, log: Log) -> None:
    log(b"connection to %d\n" % port)
    # Clients hang up and send nonsense on purpose.
    with peer, suppress(OSError, EOFError, ValueError, LookupError):
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        SERVICES[port](peer, log)


def accept(listener: socket.socket, log: Log) -> None:
    while True:
        threading.Thread(target=converse, args=(listener.accept()[0], listener.getsockname()[1], log)).start()


def reflect(receiver: socket.socket, log: Log) -> None:
    while True:
        data, sender = receiver.recvfrom(1 << 16)
        log(b"datagram to %d from %d: %r\n" % (receiver.getsockname()[1], sender[1], data[:200]))
        receiver.sendto(data, sender)


def watch_icmp(receiver: socket.socket, log: Log) -> None:
    """Logs requests. The kernel answers them, and errors concern only the test's own datagrams."""
    while True:
        message = receiver.recv(1 << 16)[20:]
        if message[0] not in (0, 3):
            log(b"ICMP type %d of %d bytes: %r\n" % (message[0], len(message), message[8:200]))


for argument in sys.argv[1:]:
    address, _, file = argument.partition("=")
    write = open(file, "ab", buffering=0).write
    for number in 53, 443, 9000:
        udp = socket.socket(type=socket.SOCK_DGRAM)
        udp.bind((address, number))
        threading.Thread(target=reflect, args=(udp, write)).start()
    icmp = socket.socket(type=socket.SOCK_RAW, proto=socket.IPPROTO_ICMP)
    icmp.bind((address, 0))
    threading.Thread(target=watch_icmp, args=(icmp, write)).start()
    for number in SERVICES:
        threading.Thread(target=accept, args=(socket.create_server((address, number), backlog=4096), write)).start()
threading.Event().wait()
