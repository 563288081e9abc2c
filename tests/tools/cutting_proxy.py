"""A TCP proxy on the loopback address that breaks its connections off. It prints its port.

usage: cutting_proxy.py PORT BYTES reset|silence LOG

Each connection is relayed to PORT until BYTES have passed in either direction, and is then reset, or is left
open while nothing more is relayed. A line is appended to LOG for each connection that is broken off.
"""

import socket
import struct
import sys
import threading


def relay(source: socket.socket, sink: socket.socket, limit: int, cut: threading.Event) -> None:
    try:
        while limit > 0 and (data := source.recv(min(limit, 65536))) and not cut.is_set():
            sink.sendall(data)
            limit -= len(data)
        if limit > 0 and not cut.is_set():
            sink.shutdown(socket.SHUT_WR)
            return
    except OSError:
        pass
    cut.set()


def serve(client: socket.socket, port: int, limit: int, how: str, log: str) -> None:
    server = socket.create_connection(("127.0.0.1", port))
    cut = threading.Event()
    for ends in (client, server), (server, client):
        threading.Thread(target=relay, args=(*ends, limit, cut), daemon=True).start()
    cut.wait()
    with open(log, "a") as file:
        print(how, file=file)
    if how == "silence":
        threading.Event().wait()
    for end in client, server:
        end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        try:
            end.shutdown(socket.SHUT_RD)
        except OSError:
            pass
        end.close()


def main(port: int, limit: int, how: str, log: str) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    while True:
        threading.Thread(target=serve, args=(listener.accept()[0], port, limit, how, log), daemon=True).start()


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], sys.argv[4])
