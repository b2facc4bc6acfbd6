"""A cpu.samples file with a record of each type (agent/format/samples/events.h)."""

import struct

SAMPLE, CRASH, MODULE, SYMBOL = range(4)


def record(kind, payload, frames=b""):
    body = struct.pack("<BBHqIII", kind, 4, len(payload), 10**18, 7, 8, 0) + b"shop" + payload + frames
    return struct.pack("<I", len(body)) + body


def seeds(folder):
    records = [
        record(MODULE, struct.pack("<QQQB", 0x1000, 0x4000, 0, 0) + b"shop\0c0ffee\0"),
        record(SYMBOL, struct.pack("<QQ", 0x1000, 0x80) + b"main\0"),
        record(SAMPLE, struct.pack("<Q", 20_000_000), b"\x90\x40\x21\x04"),
        record(CRASH, struct.pack("<I", 11), b"\x90\x40"),
    ]
    (folder / "all").write_bytes(b"FLRCSMP1" + b"".join(records))
