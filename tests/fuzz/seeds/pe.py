"""An image of one section, with the id of a PDB and one function, whose stack returns into it."""

import struct


def seeds(folder):
    image = bytearray(0x400)
    parts = {
        0x3C: struct.pack("<I4sHH12xH2xH", 0x40, b"PE", 0x8664, 1, 240, 0x20B),
        0x58 + 108: struct.pack("<I24xII16xII", 16, 0x200, 12, 0x220, 28),
        0x58 + 240: struct.pack("<8xIIII", 0x200, 0x200, 0x200, 0x200),
        0x200: struct.pack("<III", 0x300, 0x340, 0x280),
        0x220: struct.pack("<12xIIII", 2, 30, 0x240, 0x240),
        0x240: b"RSDS" + bytes(range(20)) + b"a.pdb",
        0x280: bytes([1, 4, 2, 0, 4, 0x12, 1, 0x50]),
        0x398: struct.pack("<Q", 0x310),
    }
    for at, part in parts.items():
        struct.pack_into(f"{len(part)}s", image, at, part)
    (folder / "image").write_bytes(image)
