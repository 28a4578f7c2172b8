"""PNG files, written apart from libpng so that each checks the other."""

import struct
import zlib

import numpy as np

COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}


def png(rows, width, depth, colour_type, height=None, is_interlaced=False, **chunks):
    """A file of unfiltered rows."""
    height = height or len(rows)
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, is_interlaced)
    data = zlib.compress(b"".join(b"\0" + bytes(row) for row in rows))
    file = b"\x89PNG\r\n\x1a\n"
    for name, body in {"IHDR": header, **chunks, "IDAT": data, "IEND": b""}.items():
        tagged = name.encode() + body
        file += struct.pack(">I", len(body)) + tagged + struct.pack(">I", zlib.crc32(tagged))
    return file


def encode(pixels):
    """From [height, width, channels] of uint8 or uint16."""
    rows = [row.tobytes() for row in pixels.astype(pixels.dtype.newbyteorder(">"))]
    return png(rows, pixels.shape[1], 8 * pixels.itemsize, COLOUR_TYPES[pixels.shape[2]])


def interlaced(pixels):
    """The same, in Adam7's seven passes."""
    height, width, channels = pixels.shape
    stored = pixels.astype(pixels.dtype.newbyteorder(">"))
    starts = [(0, 0), (0, 4), (4, 0), (0, 2), (2, 0), (0, 1), (1, 0)]
    passes = [
        stored[y::down, x::across]
        for (y, x), down, across in zip(
            starts, [8, 8, 8, 4, 4, 2, 2], [8, 8, 4, 4, 2, 2, 1], strict=True
        )
    ]
    rows = [row.tobytes() for part in passes if part.size for row in part]
    return png(rows, width, 8 * pixels.itemsize, COLOUR_TYPES[channels], height, True)


def decode(file):
    """The inverse of encode, for a small file with one IDAT chunk."""
    width, height, depth, colour_type = struct.unpack_from(">IIBB", file, 16)
    channels = next(count for count, code in COLOUR_TYPES.items() if code == colour_type)
    data = zlib.decompressobj().decompress(file[file.index(b"IDAT") + 4 :])
    step = channels * depth // 8
    rows = np.zeros((height + 1, (width + 1) * step), int)
    for y, (method, *row) in enumerate(np.frombuffer(data, "u1").reshape(height, -1).tolist(), 1):
        for x, value in enumerate(row, step):
            left, up, corner = rows[y, x - step], rows[y - 1, x], rows[y - 1, x - step]
            paeth = min(left, up, corner, key=lambda near, at=left + up - corner: abs(at - near))
            rows[y, x] = (value + (0, left, up, (left + up) // 2, paeth)[method]) % 256
    samples = np.frombuffer(rows[1:, step:].astype("u1").tobytes(), f">u{depth // 8}")
    return samples.reshape(height, width, channels)
