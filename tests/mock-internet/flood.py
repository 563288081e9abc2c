"""usage: flood.py connections|downloads|queries|flows|datagrams|pings COUNT

Runs in the guest, and floods the gateway. Prints a line once the flood has reached COUNT, and keeps the
flood up until a line arrives on stdin.
"""

import resource
import select
import socket
import sys
from contextlib import suppress

import wire


def connections(count: int, port: int, data: bytes) -> list[socket.socket]:
    """Opens COUNT connections to echo.test and sends DATA on each. Nothing ever reads from them."""
    address, held = socket.gethostbyname("echo.test"), []
    for _ in range(count):
        held.append(socket.socket())
        held[-1].settimeout(0.2)
        with suppress(OSError):
            held[-1].connect((address, port))
            held[-1].sendall(data)
    return held


def queries(count: int) -> None:
    sender = socket.socket(type=socket.SOCK_DGRAM)
    for number in range(100 * count):
        sender.sendto(wire.dns_query(b"n%d.wild.test" % number), ("198.18.0.5", 53))
        if number == count:
            print("flooding", flush=True)
        if number > count and select.select([sys.stdin], [], [], 0)[0]:
            return


def flows(count: int) -> list[socket.socket]:
    """Sends a datagram to echo.test from each of COUNT sockets, and waits for each reply or refusal."""
    address, held = socket.gethostbyname("echo.test"), []
    for _ in range(count):
        held.append(socket.socket(type=socket.SOCK_DGRAM))
        held[-1].settimeout(5)
        held[-1].connect((address, 9000))
        with suppress(OSError):
            held[-1].send(b"flow")
            held[-1].recv(16)
    return held


def packets(count: int, sender: socket.socket, data: bytes) -> list[socket.socket]:
    """Sends DATA to echo.test COUNT times, as fast as possible."""
    address = socket.gethostbyname("echo.test")
    for _ in range(count):
        # A raw socket reports a full transmit queue, which a busy host can cause, as an error.
        with suppress(OSError):
            sender.sendto(data, (address, 9009))
    return [sender]


def main(kind: str, count: int) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (count + 100, count + 100))
    if kind == "queries":
        queries(count)
        return
    download = b"GET /bytes/1000000000 HTTP/1.1\r\nHost: echo.test\r\n\r\n"
    if kind == "flows":
        held = flows(count)
    elif kind == "datagrams":
        held = packets(count, socket.socket(type=socket.SOCK_DGRAM), bytes(65000))
    elif kind == "pings":
        held = packets(count, socket.socket(type=socket.SOCK_RAW, proto=socket.IPPROTO_ICMP), wire.icmp_request(8))
    else:
        held = connections(count, 80, download) if kind == "downloads" else connections(count, 9002, b"\0")
    print("flooding", flush=True)
    input()
    held.clear()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
