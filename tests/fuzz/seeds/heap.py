"""A walk of a ring of three objects and a fourth that one of them keeps through a weak table."""

import struct


def event(number, head, entries):
    payload = head + b"".join(entries)
    return struct.pack("<BH", number, len(payload)) + payload


def indexed(number, layout, entries):
    return event(number, struct.pack("<IIH", 0, len(entries), 0), [struct.pack(layout, *each) for each in entries])


def seeds(corpus):
    name = "Acme.Order\0".encode("utf-16-le")
    walk = [
        event(38, struct.pack("<IQH", 1, 0, 0), [struct.pack("<QQQI", 0, 16, 1, 0) + name]),
        indexed(16, "<QBIQ", [(32, 0, 0, 0), (48, 2, 2, 0)]),
        indexed(17, "<QQQ", [(48, 64, 0)]),
        indexed(18, "<QQQQ", [(16, 24, 1, 1), (32, 24, 2, 1), (48, 24, 1, 1), (64, 100, 3, 0)]),
        indexed(19, "<QI", [(32, 0), (48, 0), (16, 0)]),
        event(15, struct.pack("<IH", 1, 0), [struct.pack("<QQIIB", 1, 0, 0, 0, 0) + name + struct.pack("<IQ", 1, 2)]),
    ]
    for choice in range(2):
        (corpus / f"walk-{choice}").write_bytes(bytes([choice]) + b"".join(walk))
