"""Simulated providers: an EventSource and the .NET runtime, which answer a controller as their sources do."""

import struct
import uuid

from harness import etl_files as etl
from windows.model import win32

RUNTIME = uuid.UUID("e13c0d23-ccbc-4e12-931b-d9cc2eee27e4")
RUNDOWN = uuid.UUID("a669021c-c450-4609-a035-5af59af4df18")
SESSION_KEYWORDS = 0xF << 44
FIELD_TYPES = {
    int: ("win:Int64", struct.Struct("<q").pack),
    float: ("win:Double", struct.Struct("<d").pack),
    bool: ("win:Boolean", struct.Struct("<I").pack),
    str: ("win:UnicodeString", etl.wide),
}


class Provider:
    stuck = False  # Its callback does not return.

    def __init__(self, process, guid):
        self.process, self.guid = process, guid

    @property
    def is_busy(self):
        return self.stuck and self in self.process.providers

    def notify(self, session, code, wish, is_new_session):
        if not self.stuck:
            self.answer(session, code, wish, is_new_session)

    def answer(self, session, code, wish, is_new_session):
        """Most providers only note what is wanted, which the model does for them."""

    def write_record(self, frames=(), only=None, **parts):
        record = etl.Record(provider=self.guid, pid=self.process.pid, tid=self.process.tid, **parts)
        with self.process.etw.changed:
            return self.process.machine.write(record, frames, only)


class EventSource(Provider):
    sends_again = True  # If not, only a new session gets its manifest.

    def __init__(self, process, guid, xml, events=None, keywords=0, framework=False):
        super().__init__(process, guid)
        self.xml, self.events, self.keywords, self.framework = xml, events or {}, keywords, framework
        self.manifests_sent = 0
        self.arguments = None  # Those of the last session that it accepted, if it is .NET Framework's.

    def take_new_session(self, wish):
        """.NET Framework's: a session with arguments must match one of four keywords, and name that among them."""
        words = wish.arguments.decode().split("\0")
        arguments = dict(zip(words[::2], words[1::2]))
        bits = [str(bit) for bit in range(44, 48) if wish.match_all >> bit & 1]
        if not arguments or bits == [arguments.pop("EtwSessionKeyword", None)]:
            self.arguments = arguments

    def answer(self, session, code, wish, is_new_session):
        if self.framework and code == win32.ENABLE and is_new_session:
            self.take_new_session(wish)
        is_asked_again = code == win32.CAPTURE_STATE or (code == win32.ENABLE and self.framework)
        if (code == win32.ENABLE and is_new_session) or (is_asked_again and self.sends_again):
            self.send_manifest(None if self.process.etw.unconfirmed.tap_sees_manifests else session)

    def send_manifest(self, only):
        """A first chunk that is too large is halved until it fits. Any other failure ends the manifest."""
        size = 0xFF00
        while True:
            chunks = etl.manifest_chunks(self.guid, self.xml, size, pid=self.process.pid, tid=self.process.tid)
            status = self.process.machine.write(chunks[0], only=only)
            if status != win32.MORE_DATA or size < 512:
                break
            size //= 2
        if not status and not any(self.process.machine.write(chunk, only=only) for chunk in chunks[1:]):
            self.manifests_sent += 1

    def write(self, event, activity=uuid.UUID(int=0), **values):
        payload = b"".join(FIELD_TYPES[kind][1](values[name]) for name, kind in self.events[event].items())
        parts = {"id": 1 + list(self.events).index(event), "level": 4, "opcode": opcode_of(event)}
        keywords = self.keywords | SESSION_KEYWORDS * self.framework
        return self.write_record(payload=payload, keywords=keywords, activity=activity, **parts)


def opcode_of(event):
    return 1 if event.endswith("Start") else 2 if event.endswith("Stop") else 0


def described_source(process, name, events, padding=0, **options):
    """`padding` makes the manifest that many bytes longer."""
    declared = templates = ""
    for number, (event, fields) in enumerate(events.items(), 1):
        opcode = ("win:Info", "win:Start", "win:Stop")[opcode_of(event)]
        declared += f'<event value="{number}" version="0" level="win:Informational" symbol="{event}" '
        declared += f'opcode="{opcode}" template="{event}Args"/>'
        data = "".join(f'<data name="{field}" inType="{FIELD_TYPES[kind][0]}"/>' for field, kind in fields.items())
        templates += f'<template tid="{event}Args">{data}</template>'
    xml = etl.manifest_xml(name, f"<events>{declared}</events>{' ' * padding}<templates>{templates}</templates>")
    return EventSource(process, etl.provider_guid(name), xml, events, **options)


class Runtime(Provider):
    JIT, METHOD_SIZE = 0x10, 0x100
    GC, TYPES, SAMPLED_ALLOCATIONS = 0x1, 0x80000, 0x200000

    def __init__(self, process):
        super().__init__(process, RUNTIME)
        self.rundown = Rundown(process, self)
        self.methods = []  # As their events' payloads.

    def jit(self, namespace, name):
        """Returns an address within the new method."""
        start = 0x7FF800000000 + self.METHOD_SIZE * len(self.methods)
        place = struct.pack("<QQQIII", start, 1, start, self.METHOD_SIZE, 0x06000001, 8)
        self.methods.append(place + etl.wide(namespace) + etl.wide(name) + etl.wide("void ()") + bytes(2))
        self.write_record(id=143, version=1, level=5, keywords=self.JIT, payload=self.methods[-1])
        return start + 8

    def describe_type(self, type_id, name):
        self.write_record(id=15, level=4, keywords=self.TYPES, payload=etl.bulk_type({type_id: name}))

    def allocate(self, type_id):
        payload = struct.pack("<QQIQH", 0x1000, type_id, 1, 24, 0)
        self.write_record(id=20, level=4, keywords=self.SAMPLED_ALLOCATIONS, payload=payload)

    def finalize(self, type_id):
        self.write_record(id=29, level=5, keywords=self.GC, payload=struct.pack("<QQH", type_id, 0x1000, 0))


class Rundown(Provider):
    # For each keyword that asks for a pass: the ids of its methods and of its end.
    PASSES = {0x40: (143, 145), 0x80: (144, 146), 0x100: (144, 146)}

    def __init__(self, process, runtime):
        super().__init__(process, RUNDOWN)
        self.runtime = runtime
        self.requests = []  # The keywords of each.

    def answer(self, session, code, wish, is_new_session):
        self.requests += [wish.match_any] if code != win32.DISABLE else []
        passes = {ids for keyword, ids in self.PASSES.items() if wish.match_any & keyword and code != win32.DISABLE}
        for method, complete in sorted(passes):
            for payload in self.runtime.methods:
                self.write_record(id=method, version=1, level=4, keywords=Runtime.JIT | 0x20, payload=payload)
            self.write_record(id=complete, version=1, level=4, keywords=0x20038, payload=bytes(2))
