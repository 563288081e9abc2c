"""A client or a server that speaks lib/remote/protocol.h, but does not keep to the rules.

usage: remote_peer.py client SOCKET MISCHIEF TOOL [ARGUMENT...]
       remote_peer.py server SOCKET REQUEST

The client sends only a command line, whatever files it names, and then does the MISCHIEF. It prints the tool's
output, and last the exit status or the server's reason for failing. The server prints a line when it listens,
asks one client for the transfer REQUEST, and prints the client's answer.
"""

import socket
import struct
import sys
from collections.abc import Iterator

STDIN, STDOUT, STDERR, TRANSFER = range(4)
CREDIT, END, HELLO, START, SIGNAL, FAILED, EXIT = 9, 10, 16, 17, 18, 33, 34
VERSION, COUNT, CHANNEL, STATUS, MESSAGE, SIGNAL_NUMBER, TOOL, ARGUMENT = 1, 5, 6, 7, 8, 10, 13, 14
# From lib/guest/protocol.h.
SERVICE, ACCEPTED, NAME = 25, 32, 26


def frame(kind: int, *parts: bytes) -> bytes:
    body = b"".join(parts)
    return struct.pack(">BI", kind, len(body)) + body


def number(tag: int, value: int) -> bytes:
    return frame(tag, struct.pack(">Q", value))


def split(data: bytes) -> Iterator[tuple[int, bytes]]:
    while len(data) >= 5:
        kind, size = struct.unpack(">BI", data[:5])
        yield kind, data[5 : 5 + size]
        data = data[5 + size :]


def receive(peer: socket.socket) -> Iterator[tuple[int, bytes]]:
    stream = peer.makefile("rb")
    while len(header := stream.read(5)) == 5:
        kind, size = struct.unpack(">BI", header)
        yield kind, stream.read(size)


MISCHIEF = {
    "none": b"",
    "stop": frame(SIGNAL, number(SIGNAL_NUMBER, 19)),
    "flood": frame(STDIN, bytes(100000)) * 40,
    "credit": frame(CREDIT, number(CHANNEL, STDOUT), number(COUNT, 2**64 - 1)),
    "channel": frame(END, number(CHANNEL, 200)),
    "length": struct.pack(">BI", STDIN, 2**32 - 1),
    "restart": frame(START, frame(TOOL, b"space-ls")),
}


def client(path: str, mischief: str, tool: str, *arguments: str) -> None:
    server = socket.socket(socket.AF_UNIX)
    server.connect(path)
    start = frame(START, frame(TOOL, tool.encode()), *(frame(ARGUMENT, word.encode()) for word in arguments))
    ends = frame(END, number(CHANNEL, TRANSFER))
    try:
        server.sendall(frame(HELLO, number(VERSION, 1)) + start + ends + MISCHIEF[mischief])
    except OSError:
        pass
    outcome, open_outputs = "", 2
    for kind, body in receive(server):
        fields = dict(split(body)) if kind > TRANSFER else {}
        if kind in (STDOUT, STDERR):
            sys.stdout.buffer.write(body)
        elif kind == FAILED:
            outcome, open_outputs = f"failed: {fields[MESSAGE].decode()}", 0
        elif kind == EXIT:
            outcome = f"exit {int.from_bytes(fields[STATUS], 'big')}"
        elif kind == END and fields[CHANNEL][-1] in (STDOUT, STDERR):
            open_outputs -= 1
        if outcome and not open_outputs:
            break
    sys.stdout.buffer.write(f"{outcome}\n".encode())


def server(path: str, request: str) -> None:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    listener.listen()
    print("listening", flush=True)
    peer = listener.accept()[0]
    peer.sendall(frame(TRANSFER, frame(SERVICE, frame(NAME, request.encode()))))
    answer = b""
    for kind, body in receive(peer):
        answer += body if kind == TRANSFER else b""
        if any(kind != ACCEPTED for kind, _ in split(answer)):
            break
    print(answer)


if __name__ == "__main__":
    if sys.argv[1] == "client":
        client(*sys.argv[2:])
    else:
        server(*sys.argv[2:])
