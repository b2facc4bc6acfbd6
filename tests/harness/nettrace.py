"""Writes nettrace streams by hand, for input that no real runtime sends."""

import struct

INT64, STRING, BOOL, OBJECT, ARRAY = 11, 18, 3, 1, 19
END = b"\x01"


def varint(value):
    value %= 1 << 64
    groups = bytearray()
    while value >= 0x80:
        groups.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes(groups) + bytes([value])


def text(value):
    return value.encode("utf-16-le") + b"\0\0"


def type_header(name, version):
    return b"\x05\x05\x01" + struct.pack("<III", version, version, len(name)) + name + b"\x06"


def record_block(records):
    return struct.pack("<HHQQ", 20, 1, 0, 0) + b"".join(records)


def description(number, provider, name, fields=(), tags=b"", event_id=1, version=0):
    listed = b"".join(struct.pack("<I", code) + text(label) for code, label in fields)
    head = struct.pack("<I", number) + text(provider) + struct.pack("<I", event_id) + text(name)
    return head + struct.pack("<QIII", 0, version, 4, len(fields)) + listed + tags


class Stream:
    """Each method returns the stream's next bytes. Its clock counts nanoseconds."""

    def __init__(self):
        self.size = 0
        self.sequence = 0

    def count(self, data):
        self.size += len(data)
        return data

    def head(self):
        trace = struct.pack("<8HqqIIII", 2026, 1, 5, 2, 3, 4, 5, 0, 0, 10**9, 8, 812, 2, 10**6)
        return self.count(b"Nettrace\x14\0\0\0!FastSerialization.1" + type_header(b"Trace", 4) + trace + b"\x06")

    def block(self, name, body):
        start = type_header(name, 2) + struct.pack("<I", len(body))
        return self.count(start + bytes(-(self.size + len(start)) % 4) + body + b"\x06")

    def metadata(self, *descriptions):
        records = (b"\x80\0" + varint(len(each)) + each for each in descriptions)
        return self.block(b"MetadataBlock", record_block(records))

    def stacks(self, *stacks):
        listed = b"".join(struct.pack(f"<I{len(frames)}Q", 8 * len(frames), *frames) for frames in stacks)
        return self.block(b"StackBlock", struct.pack("<II", 1, len(stacks)) + listed)

    def events(self, *events):
        """Each is a type's number, a time and a payload. All are thread 7's and have stack 1."""
        records, before = [], 0
        for number, ticks, payload in events:
            numbers = [number, 0 if records else self.sequence, 7, 0, 7, 1, ticks - before, len(payload)]
            records.append(b"\xcf" + b"".join(map(varint, numbers)) + payload)
            before = ticks
        self.sequence += len(events)
        return self.block(b"EventBlock", record_block(records))

    def sequence_point(self, ticks, lost=0):
        self.sequence += lost
        return self.block(b"SPBlock", struct.pack("<QIQI", ticks, 1, 7, self.sequence))
