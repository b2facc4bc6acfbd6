"""Writes .etl files and reads uncompressed ones, with no code in common with the program's reader."""

import hashlib
import struct
import uuid
import zipfile
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath

from harness.dotnet import cached
from harness.program import require_data

NO_ID = 0xFFFFFFFF
FREQUENCY = 10_000_000
FILETIME_OF_1970 = 116444736000000000
START = FILETIME_OF_1970 + 1767225600 * FREQUENCY  # 2026-01-01
BUFFER_HEADER_SIZE = 72
MANIFEST_ID = 0xFFFE
CIRCULAR, SYSTEM_LOGGER, COMPRESSED = 0x2, 0x02000000, 0x04000000
FLUSH_MARKER, EVENTS_LOST = 0x1, 0x2
HEADER, DISK, MEMORY, PROCESS, FILE, THREAD, TCP, UDP, REGISTRY = 0, 1, 2, 3, 4, 5, 6, 8, 9
PROFILE, HEAP, IMAGE, STACK = 0x0F, 0x10, 0x14, 0x18
RUNTIME = uuid.UUID("e13c0d23-ccbc-4e12-931b-d9cc2eee27e4")
RUNDOWN = uuid.UUID("a669021c-c450-4609-a035-5af59af4df18")
START_OPCODE, STOP_OPCODE, DC_START, DC_STOP = 1, 2, 3, 4

# The byte that names each kind of header, for 32-bit and for 64-bit writers.
KINDS = {
    "system": (0x01, 0x02),
    "compact": (0x03, 0x04),
    "perfinfo": (0x10, 0x11),
    "classic": (0x0A, 0x14),
    "instance": (0x0B, 0x15),
    "event": (0x12, 0x13),
}
EVENT_HEADER = struct.Struct("<HBBHHIIq16sHBBBBHQQ16s")


def wide(text):
    return text.encode("utf-16-le") + b"\0\0"


def padded(data):
    return data + bytes(-len(data) % 8)


def provider_guid(name):
    """The GUID that EventSource and TraceLogging derive from a name."""
    salt = bytes.fromhex("482C2DB2C39047C887F81A15BFC130FB")
    digest = bytearray(hashlib.sha1(salt + name.upper().encode("utf-16-be")).digest()[:16])
    digest[7] = digest[7] & 0x0F | 0x50
    return uuid.UUID(bytes_le=bytes(digest))


def sized(metadata):
    """TraceLogging's metadata begins with its own size."""
    return struct.pack("<H", 2 + len(metadata)) + metadata


@dataclass
class Record:
    kind: str = "event"
    payload: bytes = b""
    time: int = 0
    pid: int = NO_ID
    tid: int = NO_ID
    cpu: int = 0
    provider: uuid.UUID = uuid.UUID(int=0)
    group: int = 0
    id: int = 0
    version: int = 0
    channel: int = 0
    level: int = 0
    opcode: int = 0
    task: int = 0
    keywords: int = 0
    flags: int = 0
    activity: uuid.UUID = uuid.UUID(int=0)
    items: list = field(default_factory=list)  # Extended items, as (type, data).
    pointer_size: int = 8

    @property
    def is_kernel(self):
        return self.kind in ("system", "compact", "perfinfo")

    def event_header(self, size, flags):
        kind = KINDS["event"][self.pointer_size == 8]
        origin = (self.tid, self.pid, self.time, self.provider.bytes_le)
        descriptor = (self.id, self.version, self.channel, self.level, self.opcode, self.task, self.keywords)
        return EVENT_HEADER.pack(size, kind, 0xC0, flags, 0, *origin, *descriptor, 0, self.activity.bytes_le)

    def _packed_items(self):
        return b"".join(
            struct.pack("<HHHH", 8 + len(padded(data)), kind, index + 1 < len(self.items), len(data)) + padded(data)
            for index, (kind, data) in enumerate(self.items)
        )

    def pack(self):
        if self.kind == "event":
            body = self._packed_items() + self.payload
            return padded(self.event_header(80 + len(body), self.flags | bool(self.items)) + body)
        marker = bytes([KINDS[self.kind][self.pointer_size == 8], 0xC0])
        origin = struct.pack("<IIq", self.tid, self.pid, self.time)
        if self.is_kernel:
            rest = {"system": origin + bytes(8), "compact": origin, "perfinfo": origin[8:]}[self.kind] + self.payload
            sized = struct.pack("<HBB", 8 + len(rest), self.opcode, self.group)
            return padded(struct.pack("<H", self.version) + marker + sized + rest)
        rest = origin + self.provider.bytes_le + bytes(8 if self.kind == "classic" else 32) + self.payload
        described = struct.pack("<BBH", self.opcode, self.level, self.version)
        return padded(struct.pack("<H", 8 + len(rest)) + marker + described + rest)


def kernel(group, opcode, version, payload, **rest):
    return Record(**{"kind": "perfinfo", **rest}, group=group, opcode=opcode, version=version, payload=payload)


def process_record(opcode, pid, image, command_line="", parent=4, status=259, **rest):
    fixed = struct.pack("<QIIIIQII", 0xFFFF8000 << 32 | pid, pid, parent, 1, status & NO_ID, 0, 0, 0)
    return kernel(PROCESS, opcode, 4, fixed + image.encode() + b"\0" + wide(command_line) + wide("") * 2, **rest)


def thread_record(opcode, pid, tid, **rest):
    return kernel(THREAD, opcode, 3, struct.pack("<II", pid, tid) + bytes(64), **rest)


def image_record(opcode, pid, base, size, path, checksum=0, **rest):
    payload = struct.pack("<QQIIIIQ16x", base, size, pid, checksum, 0, 0, base) + wide(path)
    return kernel(PROCESS if opcode == 10 else IMAGE, opcode, 3, payload, **rest)


def stack_record(owner, frames):
    payload = struct.pack(f"<qII{len(frames)}Q", owner.time, owner.pid, owner.tid, *frames)
    return kernel(STACK, 32, 2, payload, time=owner.time, cpu=owner.cpu)


def stack_item(frames):
    return 6, struct.pack(f"<Q{len(frames)}Q", 0, *frames)


def bulk_type(names):
    """The payload in which .NET describes types, from their ids and names. Each has one type parameter."""
    values = (struct.pack("<Q17x", key) + wide(name) + struct.pack("<IQ", 1, 8) for key, name in names.items())
    return struct.pack("<IH", len(names), 0) + b"".join(values)


def manifest_chunks(provider, xml, size=0xFF00, **rest):
    parts = [xml[at:][:size] for at in range(0, len(xml), size)]
    chunk = Record(provider=provider, id=MANIFEST_ID, version=1, opcode=0xFE, task=0xFFFE, keywords=2**56 - 1, **rest)
    return [
        replace(chunk, payload=struct.pack("<BBBBHH", 1, 1, 0, 0x5B, len(parts), number) + part)
        for number, part in enumerate(parts)
    ]


def manifest_xml(name, body, guid=None):
    provider = f'<provider name="{name}" guid="{{{guid or provider_guid(name)}}}">{body}</provider>'
    document = f"<instrumentation><events>{provider}</events></instrumentation>"
    namespace = "http://schemas.microsoft.com/win/2004/08/events"
    return f'<instrumentationManifest xmlns="{namespace}">{document}</instrumentationManifest>'.encode()


def event_info(provider, guid, number, name, version=0, fields=None):
    """An event's TRACE_EVENT_INFO. `fields` gives each one's type, as TDH numbers it; by default n is a UInt32."""
    fields = fields or {"n": 8}
    texts = [wide(text) for text in (*fields, name, provider)]
    places = [112 + 24 * len(fields) + len(b"".join(texts[:index])) for index in range(len(texts))]
    identity = guid.bytes_le, number, version, places[-1], places[-2] if name else 0
    header = struct.pack("<16s16xHB13x4xI36xI4xII4x", *identity, len(fields), len(fields))
    properties = [struct.pack("<IIHHIHHI", 0, at, kind, 0, 0, 1, 0, 0) for at, kind in zip(places, fields.values())]
    return b"".join([header, *properties, *texts])


@dataclass
class LogHeader:
    buffer_size: int = 65536
    cpus: int = 4
    end: int = START + 1
    max_megabytes: int = 0
    mode: int = 1
    buffers_written: int = 0
    events_lost: int = 0
    megahertz: int = 3000
    boot: int = START - 1000 * FREQUENCY
    frequency: int = FREQUENCY
    start: int = START
    clock: int = 1
    buffers_lost: int = 0
    raw_start: int = 0
    name: str = "test"
    path: str = ""

    def fields(self):
        """TRACE_LOGFILE_HEADER."""
        first = (self.buffer_size, 0x0501000A, 19041, self.cpus, self.end, 156250, self.max_megabytes, self.mode)
        counts = (self.buffers_written, 1, 8, self.events_lost, self.megahertz)
        times = (self.boot, self.frequency, self.start, self.clock, self.buffers_lost)
        return struct.pack("<4Iq8I192xqqqII", *first, *counts, *times)

    def record(self):
        payload = self.fields() + wide(self.name) + wide(self.path)
        return kernel(HEADER, 0, 2, payload, kind="system", time=self.raw_start, pid=4, tid=8)

    def buffer(self):
        return pack_buffer(self.record().pack(), self.buffer_size, flags=FLUSH_MARKER, kind=4)


def pack_buffer(content, size=65536, sequence=0, cpu=0, flushed=0, flags=0, kind=0):
    used = BUFFER_HEADER_SIZE + len(content)
    assert used <= size
    header = struct.pack("<II8xqq8xH6xIHH16x", size, used, flushed, sequence, cpu, used, flags | 0x20, kind)
    return (header + content).ljust(size, b"\xff")


def into_buffers(records, size=65536):
    """Each CPU's records, in buffers numbered in the order in which they filled."""
    filling, full = {}, []
    for record in records:
        packed = record.pack()
        if BUFFER_HEADER_SIZE + len(filling.get(record.cpu, b"")) + len(packed) > size:
            full.append((record.cpu, filling.pop(record.cpu), record.time, 0))
        filling.setdefault(record.cpu, bytearray()).extend(packed)
    full += [(cpu, content, max(r.time for r in records), FLUSH_MARKER) for cpu, content in filling.items()]
    return [
        pack_buffer(bytes(content), size, sequence, cpu, flushed, flags)
        for sequence, (cpu, content, flushed, flags) in enumerate(full, 1)
    ]


def log_bytes(records, **header):
    buffers = into_buffers(records, header.get("buffer_size", 65536))
    return LogHeader(**{"buffers_written": 1 + len(buffers), **header}).buffer() + b"".join(buffers)


def write_log(path, records, **header):
    Path(path).write_bytes(log_bytes(records, **header))
    return path


def _unpack_event(data, record):
    _, _, _, flags, _, record.tid, record.pid, record.time, provider, *rest = EVENT_HEADER.unpack_from(data)
    record.id, record.version, record.channel, record.level, record.opcode, record.task, record.keywords = rest[:7]
    record.provider, record.activity = uuid.UUID(bytes_le=provider), uuid.UUID(bytes_le=rest[-1])
    data, more = data[80:], flags & 1
    while more:
        total, kind, more, size = struct.unpack_from("<HHHH", data)
        record.items.append((kind, data[8:][:size]))
        data, more = data[total:], more & 1
    record.payload = data


def _unpack(data, cpu):
    kind = next(name for name, pair in KINDS.items() if data[2] in pair)
    record = Record(kind, cpu=cpu, pointer_size=8 if data[2] == KINDS[kind][1] else 4)
    size = struct.unpack_from("<H", data, 4 if record.is_kernel else 0)[0]
    data = bytes(data[:size])
    if kind == "event":
        _unpack_event(data, record)
        return record, size
    if kind == "perfinfo":
        (record.time,) = struct.unpack_from("<q", data, 8)
    else:
        record.tid, record.pid, record.time = struct.unpack_from("<IIq", data, 8)
    if record.is_kernel:
        record.version, record.opcode, record.group = data[0], data[6], data[7]
    else:
        record.opcode, record.level, record.version = struct.unpack_from("<BBH", data, 4)
        record.provider = uuid.UUID(bytes_le=data[24:40])
    header_size = {"system": 32, "compact": 24, "perfinfo": 16, "classic": 48, "instance": 72}[kind]
    record.payload = data[header_size:]
    return record, size


def split_buffers(data):
    buffers = []
    while data:
        (size,) = struct.unpack_from("<I", data)
        buffers.append(bytes(data[:size]))
        data = memoryview(data)[size:]
    return buffers


def read_records(path):
    """In time order."""
    records = []
    for buffer in split_buffers(Path(path).read_bytes()):
        (used,) = struct.unpack_from("<I", buffer, 0x30)
        rest = memoryview(buffer)[BUFFER_HEADER_SIZE:used]
        while rest:
            record, size = _unpack(rest, buffer[0x28])
            records.append(record)
            size += -size % 8
            rest = rest[size:]
    return sorted(records, key=lambda record: record.time)


def real_trace(name):
    """One of the public traces. ARCHIVE!FILE names a file in a zip."""
    archive, _, member = name.partition("!")
    path = require_data(f"etl/{archive}")
    if not member:
        return path
    with cached(f"etl-{path.stem}") as (folder, empty), zipfile.ZipFile(path) as opened:
        if empty:
            for entry in opened.namelist():
                if entry.endswith(".etl"):
                    (folder / PureWindowsPath(entry).name).write_bytes(opened.read(entry))
    return folder / member
