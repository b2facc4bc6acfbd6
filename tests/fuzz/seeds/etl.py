"""Small .etl files with each kind of record and description, and a manifest."""

import struct
import uuid
from dataclasses import replace

from harness import etl_files as etl
from harness.etl_files import Record, wide

SIZE = 1024
GUID = etl.provider_guid("Acme")
MANIFEST = etl.manifest_xml(
    "Acme",
    '<valueMap name="m"><map value="1" message="one"/></valueMap><keyword name="k" mask="0x1"/>'
    '<event value="1" task="Tick" opcode="win:Start" keywords="k" template="t"/><template tid="t">'
    '<data name="n" inType="win:UInt8" map="m"/><data name="b" inType="win:Binary" length="n"/>'
    '<struct name="s" count="2"><data name="w" inType="win:UnicodeString"/></struct></template>',
)


def embedded_description():
    info = etl.event_info("Acme", GUID, 2, "Tock")
    metadata = uuid.UUID("bbccf6c1-6cd1-48c4-80ff-839482e37671")
    return [Record("classic", info, provider=metadata, opcode=32), Record(provider=GUID, id=2)]


def kernel_records():
    read = etl.kernel(etl.DISK, 10, 3, struct.pack("<4IqQQQI", 0, 0, 512, 0, 0, 5, 1, 100, 9), pid=7, tid=9, time=1)
    return [
        read,
        etl.stack_record(read, [0x1010]),
        replace(etl.stack_record(read, [0x1020]), cpu=1),
        etl.process_record(etl.START_OPCODE, 7, "dotnet.exe", 'dotnet "a.dll"'),
        etl.thread_record(etl.DC_STOP, 7, 9),
        etl.image_record(10, 7, 0x1000, 0x100, "\\a.dll"),
        etl.kernel(etl.FILE, 36, 2, struct.pack("<Q", 5) + wide("f"), kind="compact"),
        etl.kernel(etl.REGISTRY, 11, 2, bytes(24) + wide("k"), kind="system"),
    ]


def compressed(records):
    """Literals only, which the fuzzer turns into matches."""
    content = b"".join(record.pack() for record in records)
    packed = b"".join(bytes(4) + content[at:][:32] for at in range(0, len(content), 32))
    buffer = bytearray(etl.pack_buffer(packed, 72 + len(packed), flags=0x40))
    struct.pack_into("<I", buffer, 0x30, 72 + len(content))
    return etl.LogHeader(SIZE, mode=etl.COMPRESSED).buffer() + buffer * 2


def seeds(folder):
    description = b"\x12\0\0E\0s\0\xd8\x02a\0\x01b\0\x23\2\0"
    groups = {
        "manifest": [Record(provider=GUID, id=1, payload=b"\1\2" + wide("a") * 2)]
        + etl.manifest_chunks(GUID, MANIFEST, 400),
        "tracelogging": [Record(items=[(11, description), etl.stack_item([1])], payload=b"\1\0" + wide("a") + b"ab")],
        "old-tracelogging": [Record(channel=11, payload=etl.sized(b"P\0") + description + b"\0\0")],
        "runtime": [Record(provider=etl.RUNTIME, id=80, items=[(18, b"\1" * 16)])]
        + [Record(provider=etl.RUNTIME, id=82, payload=struct.pack("<4xIQ", 1, 5))],
        "described": embedded_description(),
        "kernel": kernel_records(),
    }
    for name, records in groups.items():
        timed = [replace(record, time=record.time or 1 + at) for at, record in enumerate(records)]
        etl.write_log(folder / name, timed, buffer_size=SIZE, mode=etl.CIRCULAR)
    (folder / "compressed").write_bytes(compressed(groups["described"]))
    (folder / "xml").write_bytes(MANIFEST)
    (folder / "processes").write_text("flightrec-processes 1\n7\t1\t9\tFirst\n7\t1\t5\tFirst\n")
    (folder / "targets").write_text(f"flightrec-targets 1\nname\tShop\npid\t7\nfamily\t8\nprovider\t{GUID}\n")
