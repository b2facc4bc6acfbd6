"""Small rings for fuzz_ring, which repairs their checksums."""

import struct

CAPACITY = 8192
FRAME = struct.Struct("<4Q3q3I2H")
COMPRESSED = 0x8000
REPAIR_ALL, AS_KEPT_FILE = 3, 4
EMPTY_RECORD = struct.pack("<QQ", 0x2D06800538D394C2, 0)


def compressed(text):
    """Its size, and a Zstandard frame of one raw block."""
    block = (len(text) << 3 | 1).to_bytes(3, "little") + text
    return struct.pack("<IIBB", len(text), 0xFD2FB528, 0x20, len(text)) + block


def ring_data(chunks):
    data = bytearray(CAPACITY)
    position = CAPACITY
    for number in range(chunks):
        text = b'{"provider":"a","event":"b"}\n' * (1 + number % 5)
        part, tag = [(0, 0), (0, 1), (1, 0)][number % 3]
        kind = 1
        if number % 4 == 3:
            text, kind = compressed(text), 1 | COMPRESSED
        header = FRAME.pack(0, position, number + 1, number, 0, number, number, len(text), 1, part, kind, tag)
        for byte in header + text + bytes(-len(text) % 8):
            data[position % CAPACITY] = byte
            position += 1
    return bytes(data)


def seeds(folder):
    for chunks in (0, 3, 70, 200):
        (folder / f"chunks-{chunks}").write_bytes(bytes([REPAIR_ALL]) + bytes(48) + ring_data(chunks))
    (folder / "header").write_bytes(b"\0FLRCRING" + struct.pack("<IIQ", 1, 0, CAPACITY))
    (folder / "kept").write_bytes(bytes([REPAIR_ALL | AS_KEPT_FILE]) + EMPTY_RECORD * 3)
