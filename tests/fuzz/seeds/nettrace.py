"""Small nettrace files with every kind of block and field."""

import struct

from harness import nettrace6
from harness.nettrace import ARRAY, BOOL, END, INT64, OBJECT, STRING, Stream, description, text


def tagged_field(name, layout):
    return struct.pack("<I", 4 + len(text(name)) + len(layout)) + text(name) + layout


def descriptions():
    pair = tagged_field("Key", struct.pack("<I", STRING)) + tagged_field("On", struct.pack("<I", BOOL))
    fields = struct.pack("<I", 1) + tagged_field("Pairs", struct.pack("<III", ARRAY, OBJECT, 2) + pair)
    return [
        description(1, "Acme", "Tick", [(INT64, "n"), (BOOL, "yes"), (STRING, "text")], struct.pack("<IBB", 1, 1, 2)),
        description(2, "Acme", "Pairs", tags=struct.pack("<IB", len(fields), 2) + fields),
        description(3, "Microsoft-Windows-DotNETRuntimeRundown", "", event_id=144, version=1),
        description(4, "Microsoft-DotNETCore-EventPipe", "ProcessInfo", [(STRING, "CommandLine")]),
    ]


def universal():
    """Names a process and its code, as version 6 does for a whole machine."""
    symbol = nettrace6.fields(StartAddress=b"\x15", EndAddress=b"\x15", Name=b"\x17")
    rows = [nettrace6.row(1, "Universal.System", "ProcessSymbol", symbol)]
    rows += [nettrace6.row(2, "Universal.System", "ProcessCreate", nettrace6.fields(Name=b"\x17"))]
    events = nettrace6.events((1, 1, 1, 1, 0, b"\0\xff\x7f\1\0f"), (2, 1, 2, 2, 0, b"\1\0p"), compressed=False)
    return b"".join([nettrace6.head(), nettrace6.metadata(*rows), *nettrace6.sample()[2:4], events])


def seeds(folder):
    stream = Stream()
    method = struct.pack("<QQQIII", 1, 2, 0x1000, 64, 0, 0) + text("Shop") + text("Pay") + text("void ()") + b"\0\0"
    parts = [
        stream.head(),
        stream.metadata(*descriptions()),
        stream.stacks([0x1010, 0x2000], []),
        stream.events((1, 30, struct.pack("<qI", 1, 1) + text("a")), (2, 10, b"\1\0" + text("k") + b"\1")),
        stream.sequence_point(40, lost=3),
        stream.events((3, 50, method), (4, 60, text('dotnet "/a b/Orders.dll" x'))),
    ]
    (folder / "whole").write_bytes(b"".join(parts) + END)
    (folder / "version-6").write_bytes(b"".join(nettrace6.sample()))
    (folder / "universal").write_bytes(universal())
    (folder / "cut").write_bytes(b"".join(parts[:4]))
