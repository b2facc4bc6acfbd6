"""The chunks in a ring's file, read as docs/formats.md describes them."""

import ctypes
import struct
from typing import NamedTuple

HEADER_SPACE = 4096
FRAME = struct.Struct("<4Q3q3I2H")
COMPRESSED = 0x8000
ZSTD = ctypes.CDLL("libzstd.so.1")


class Chunk(NamedTuple):
    offset: int
    data: bytes


def decompressed(stored):
    (size,) = struct.unpack_from("<I", stored)
    out = ctypes.create_string_buffer(size)
    ZSTD.ZSTD_decompress(out, ctypes.c_size_t(size), stored[4:], ctypes.c_size_t(len(stored) - 4))
    return out.raw


def chunks_in(path):
    """Those of the latest lap."""
    content = path.read_bytes()
    (capacity,) = struct.unpack_from("<Q", content, 16)
    stream = content[HEADER_SPACE : HEADER_SPACE + capacity] * 2
    chunks, at = [], 0
    while at < capacity:
        _, position, *_, size, _, _, kind, _ = FRAME.unpack_from(stream[at : at + FRAME.size])
        if position >= capacity and position % capacity == at:
            stored = stream[at + FRAME.size : at + FRAME.size + size]
            chunks.append(Chunk(HEADER_SPACE + at, decompressed(stored) if kind & COMPRESSED else stored))
            at += FRAME.size + size + -size % 8
        elif chunks or not any(stream[: FRAME.size]) and not at:
            break
        else:
            at += 8
    return chunks


def ring_contents(path):
    return b"".join(chunk.data for chunk in chunks_in(path))
