"""Writes version 6 of nettrace, with each kind of block, field and label that its specification has."""

import struct
import uuid

from harness.nettrace import text, varint

END, TRACE, EVENTS, METADATA, SEQUENCE_POINT, STACKS, THREADS, ENDED_THREADS, LABELS = range(9)
FORGETS_THREADS, FORGETS_METADATA = 1, 2
ACTIVITY, RELATED = uuid.UUID(int=1), uuid.UUID(int=2)


def string(value):
    return varint(len(value.encode())) + value.encode()


def sized(data):
    return struct.pack("<H", len(data)) + data


def block(kind, body=b""):
    return struct.pack("<I", kind << 24 | len(body)) + body


def head(major=6):
    clock = struct.pack("<8HqqII", 2026, 1, 5, 2, 3, 4, 5, 0, 0, 10**9, 8, 2)
    pairs = b"".join(map(string, ["Host", "web-1", "ProcessId", "812"]))
    return b"Nettrace" + struct.pack("<III", 0, major, 3) + block(TRACE, clock + pairs)


def fields(**types):
    return struct.pack("<H", len(types)) + b"".join(sized(string(name) + code) for name, code in types.items())


def row(number, provider, name, listed=fields(), event_id=1, options=b""):
    return sized(varint(number) + string(provider) + varint(event_id) + string(name) + listed + sized(options))


def metadata(*rows):
    return block(METADATA, sized(b"new") + b"".join(rows))


def threads(**by_name):
    """Each is an index, a tid, and perhaps a pid."""
    rows = (
        varint(index) + b"\1" + string(name) + b"\3" + varint(tid) + b"".join(b"\2" + varint(each) for each in pid)
        for name, (index, tid, *pid) in by_name.items()
    )
    return block(THREADS, b"".join(sized(each + b"\4" + string("k") + string("v")) for each in rows))


def labels(*lists):
    """Each list has pairs of a kind and its bytes. They are numbered from 1."""
    body = struct.pack("<II", 1, len(lists))
    for *others, (last_kind, last_data) in lists:
        body += b"".join(bytes([kind]) + data for kind, data in [*others, (last_kind | 0x80, last_data)])
    return block(LABELS, body)


def events(*listed, compressed=True):
    """Each is a type's number, a thread's index, its sequence number, a time, a list of labels and a payload."""
    records, last_sequence, last_ticks = [], 0, 0
    for number, thread, sequence, ticks, label, payload in listed:
        skipped = (sequence - last_sequence - 1) % 2**32
        numbers = [number, skipped, thread, 3, thread, 1, ticks - last_ticks, label, len(payload)]
        plain = struct.pack("<IIIQQ", 48 + len(payload), number, sequence, thread, thread)
        plain += struct.pack("<IIQII", 3, 1, ticks, label, len(payload))
        records.append((b"\xdf" + b"".join(map(varint, numbers)) if compressed else plain) + payload)
        last_sequence, last_ticks = sequence, ticks
    return block(EVENTS, struct.pack("<HHQQ", 20, compressed, 0, 0) + b"".join(records))


def sequence_point(ticks, flags, counts=()):
    listed = b"".join(varint(thread) + varint(sequence) for thread, sequence in counts)
    return block(SEQUENCE_POINT, struct.pack("<QII", ticks, flags, len(counts)) + listed)


# A field's type, its bytes, and what it reads as. The two located arrays lie at the payload's end.
EVERY_FIELD = {
    "near": (b"\x18\x08", struct.pack("<HH", 74, 4), [5, 6]),
    "far": (b"\x19\x17", struct.pack("<HH", 82, 2), "hi"),
    "signed": (b"\x14", varint(599), -300),
    "unsigned": (b"\x15", varint(1 << 40), 1 << 40),
    "wide": (b"\x03", struct.pack("<I", 1), True),
    "narrow": (b"\x1a", b"\0", False),
    "text": (b"\x12", text("añb"), "añb"),
    "utf8": (b"\x13\x17", sized("né".encode()), "né"),
    "fixed": (b"\x16\x07\2\0", struct.pack("<hh", -1, 2), [-1, 2]),
    "rows": (b"\x13\x01" + fields(n=b"\x15", b=b"\x06"), b"\2\0\x80\1\2\3\4", [{"n": 128, "b": 2}, {"n": 3, "b": 4}]),
    "real": (b"\x0e", struct.pack("<d", 1.5), 1.5),
    "guid": (b"\x11", ACTIVITY.bytes_le, str(ACTIVITY)),
    "long": (b"\x0b", struct.pack("<q", -7), -7),
    "byte": (b"\x05", b"\xff", -1),
}


def sample(compressed=True):
    """The blocks of a file with five events of two processes. Nine more were lost."""
    listed = fields(**{name: code for name, (code, _, _) in EVERY_FIELD.items()})
    payload = b"".join(data for _, data, _ in EVERY_FIELD.values()) + struct.pack("<HH", 5, 6) + b"hi"
    options = b"\4" + string("message") + b"\6" + string("k") + string("v") + b"\x08\4\3" + bytes(8)
    unused = [(3, bytes(16)), (4, bytes(8)), (5, string("k") + string("v")), (6, string("k") + varint(9))]
    collection = struct.pack("<IIIIHQ", 7, 2, 1, 0, 0, 0)
    return [
        head(),
        metadata(row(1, "Acme", "All", listed, 1, options), row(2, "Microsoft-Windows-DotNETRuntime", "")),
        threads(main=(1, 70), other=(2, 90, 9)),
        block(STACKS, struct.pack("<IIIQ", 1, 1, 8, 0xABC)),
        labels([(1, ACTIVITY.bytes_le), *unused, (2, RELATED.bytes_le)], [(9, b"\4"), (10, b"\2")]),
        block(99, b"of a later minor version"),
        events((1, 1, 1, 1000, 1, payload), (2, 2, 1, 2000, 2, collection), compressed=compressed),
        events((2, 2, 4, 3000, 2, collection), compressed=compressed),
        block(ENDED_THREADS, varint(2) + varint(7)),
        sequence_point(4000, FORGETS_THREADS | FORGETS_METADATA, [(1, 5)]),
        metadata(row(1, "Acme", "Other", fields(n=b"\x15"), 2)),
        threads(main=(3, 71, 10)),
        events((1, 3, 1, 5000, 0, b"\1"), (1, 3, 2, 6000, 0, b"\2"), compressed=compressed),
        block(END),
    ]
