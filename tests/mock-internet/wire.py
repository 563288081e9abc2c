"""The wire formats that probe.py uses. Unlike a real client, this code lets a test build invalid messages."""

import ctypes
import socket
import struct

H2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RST_STREAM, SETTINGS, GOAWAY = 0, 1, 3, 4, 7
END_STREAM, END_HEADERS = 1, 4
DNS_TYPES = {"A": 1, "TXT": 16, "AAAA": 28}


def sized(width: int, data: bytes) -> bytes:
    return len(data).to_bytes(width, "big") + data


def frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3, "big") + struct.pack("!BBI", kind, flags, stream) + payload


def header_block(fields: list[bytes]) -> bytes:
    """Encodes short headers, each given as NAME=VALUE, as an HPACK block."""
    return b"".join(b"\0" + sized(1, name) + sized(1, value) for name, value in (f.split(b"=", 1) for f in fields))


class Field(ctypes.Structure):
    _fields_ = [("name", ctypes.c_char_p), ("value", ctypes.c_char_p), ("rest", ctypes.c_size_t * 3)]


class HeaderReader:
    """Decodes HPACK with libnghttp2, which the guest has because curl depends on it."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL("libnghttp2.so.14")
        self.state = ctypes.c_void_p()
        self.library.nghttp2_hd_inflate_new(ctypes.byref(self.state))

    def read(self, block: bytes) -> list[tuple[bytes, bytes]]:
        fields, field, flags = [], Field(), ctypes.c_int()
        while not flags.value & 1:
            used = self.library.nghttp2_hd_inflate_hd2(
                self.state, ctypes.byref(field), ctypes.byref(flags), block, ctypes.c_size_t(len(block)), 1)
            if used < 0:
                raise ValueError("a bad header block")
            block = block[used:]
            if flags.value & 2:
                fields.append((field.name, field.value))
        self.library.nghttp2_hd_inflate_end_headers(self.state)
        return fields


def hello_with_names(record: bytes, extensions: list[list[bytes]]) -> bytes:
    """Adds server_name extensions, each with its list of names, to a ClientHello."""
    body, end = record[9:], 34
    for width in 1, 2, 1:
        end += width + int.from_bytes(body[end:end + width], "big")
    added = b"".join(
        b"\0\0" + sized(2, sized(2, b"".join(b"\0" + sized(2, name) for name in names))) for names in extensions)
    return record[:3] + sized(2, b"\1" + sized(3, body[:end] + sized(2, added + body[end + 2:])))


def small_records(record: bytes) -> bytes:
    """Splits a handshake message into TLS records that are too small to hold a host name."""
    return b"".join(record[:3] + sized(2, record[start:start + 5]) for start in range(5, len(record), 5))


def dns_query(name: bytes, kind: int = 1, extra: bytes = b"") -> bytes:
    """Builds a DNS query. EXTRA, if given, is sent in an EDNS option."""
    question = b"".join(sized(1, label) for label in name.split(b".")) + struct.pack("!xHH", kind, 1)
    option = b"\0\0\x29\x04\xd0\0\0\0\0" + sized(2, b"\xfd\xe9" + sized(2, extra)) if extra else b""
    return struct.pack("!6H", 1, 0x100, 1, 0, 0, bool(extra)) + question + option


def dns_forgery(name: bytes, address: str, flags: int) -> bytes:
    """Builds a DNS message with these flags, and with an answer that maps NAME to ADDRESS."""
    record = b"\xc0\x0c" + struct.pack("!HHI", 1, 1, 3600) + sized(2, socket.inet_aton(address))
    return struct.pack("!6H", 1, flags, 1, 1, 0, 0) + dns_query(name)[12:] + record


def dns_summary(reply: bytes) -> str:
    """Returns NXDOMAIN, `code N` for another error, `empty` for no answers, or else the last address."""
    code, answers = reply[3] & 15, reply[7]
    if code:
        return "NXDOMAIN" if code == 3 else f"code {code}"
    start = reply.rfind(b"\0\4")
    return socket.inet_ntoa(reply[start + 2:start + 6]) if answers else "empty"


def after_name(message: bytes, at: int) -> int:
    while 0 < message[at] < 0xc0:
        at += 1 + message[at]
    return at + (2 if message[at] else 1)


def dns_records(reply: bytes) -> str:
    """Returns `truncated`, or TYPE:DATA for each answer with the data in hexadecimal, or else dns_summary()."""
    at, records = after_name(reply, 12) + 4, []
    for _ in range(reply[7]):
        at = after_name(reply, at) + 10
        kind, size = struct.unpack("!H6xH", reply[at - 10:at])
        records.append(f"{kind}:{reply[at:at + size].hex()}")
        at += size
    return "truncated" if reply[2] & 2 else " ".join(records) or dns_summary(reply)


def icmp_request(kind: int) -> bytes:
    """Builds an ICMP message of that type, with a correct checksum and all other fields 0."""
    return bytes([kind, 0, 0xff - kind, 0xff]) + bytes(16)
