"""usage: picture.py FILE.png [X,Y]...

Prints the size of an 8-bit RGB or RGBA picture, and then the colour of each point.
"""

import struct
import sys
import zlib


def predict(method: int, left: int, above: int, corner: int) -> int:
    if method == 4:
        return min(left, above, corner, key=lambda near: abs(left + above - corner - near))
    return (0, left, above, (left + above) // 2)[method]


def decode(png: bytes) -> list[list[str]]:
    assert png.startswith(b"\x89PNG\r\n\x1a\n")
    width, height, depth, colours = struct.unpack_from(">IIBB", png, 16)
    assert depth == 8
    step = {2: 3, 6: 4}[colours]
    packed, at = b"", 8
    while at < len(png):
        size, kind = struct.unpack_from(">I4s", png, at)
        if kind == b"IDAT":
            packed += png[at + 8 : at + 8 + size]
        at += size + 12

    data, stride = zlib.decompress(packed), width * step + 1
    rows, above = [], bytearray(stride + step)
    for start in range(0, height * stride, stride):
        row = bytearray(step) + data[start + 1 : start + stride]
        for i in range(step, len(row)):
            row[i] = (row[i] + predict(data[start], row[i - step], above[i], above[i - step])) & 255
        rows.append([row[i : i + 3].hex() for i in range(step, len(row), step)])
        above = row
    return rows


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as file:
        picture = decode(file.read())
    points = (point.split(",") for point in sys.argv[2:])
    print(f"{len(picture[0])}x{len(picture)}", *(picture[int(y)][int(x)] for x, y in points))
