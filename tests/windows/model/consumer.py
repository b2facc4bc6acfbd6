"""A real-time consumer. It gets whole buffers, some time after each was flushed, one CPU's after another's."""

import struct
import time
from dataclasses import replace

from harness import etl_files as etl
from windows.model import controller, win32
from windows.model.session import raw_now
from windows.model.win32 import Refusal, require

HAS_ITEMS, IS_32_BIT, IS_64_BIT, IS_CLASSIC, HAS_CPU_INDEX = 0x1, 0x20, 0x40, 0x100, 0x200


class Consumer:
    def __init__(self, etw, name, mode):
        etw.begin_call("open_trace", name)
        require(name and mode & win32.CONSUME_REAL_TIME and mode & win32.CONSUME_RECORDS, win32.INVALID_PARAMETER)
        require(etw.rights, win32.ACCESS_DENIED)
        self.etw, self.name, self.mode = etw, name, mode
        # Opening succeeds without a session. It is ProcessTrace that fails.
        known = [session for session in etw.sessions.values() if session.name.lower() == name.lower()]
        self.header = known[0].header() if known else etl.LogHeader()
        self.session = None
        self.is_closed = False

    def _attach(self):
        self.etw.begin_call("process_trace", self.name)
        session = controller.find_session(self.etw, 0, self.name)
        require(session.mode & win32.REAL_TIME, win32.INSTANCE_NOT_FOUND)
        self.session = session

    def _is_due(self):
        backlog = self.session.backlog
        return bool(backlog) and not self.etw.holds_delivery and backlog[0].due <= time.monotonic()

    def next_buffer(self):
        """Blocks. None when the session has stopped and all is delivered."""
        require(not self.is_closed or self.session, win32.INVALID_HANDLE)
        if not self.session:
            self._attach()
            return [self.header.record()]
        session = self.session
        self.etw.wait(lambda: self.is_closed or self._is_due() or not (session.is_running or session.backlog))
        if self.is_closed:
            raise Refusal(win32.CANCELLED)
        if not session.backlog:
            return None
        buffer = session.backlog.popleft()
        notice = etl.Record("classic", provider=win32.LOST_EVENTS, opcode=32, time=session.stamp(raw_now()))
        return ([notice] if buffer.flags & etl.EVENTS_LOST else []) + buffer.records

    def pack(self, record):
        """The parts of an EVENT_RECORD, as client.c takes them."""
        flags = HAS_CPU_INDEX | (IS_64_BIT if record.pointer_size == 8 else IS_32_BIT) | record.flags
        flags |= (IS_CLASSIC if record.kind != "event" else 0) | (HAS_ITEMS if record.items else 0)
        if record.is_kernel:
            record = replace(record, provider=win32.kernel_guid(record))
        if record.kind == "perfinfo":
            record = replace(record, pid=etl.NO_ID, tid=etl.NO_ID)
        if not self.mode & win32.CONSUME_RAW_TIME:
            ticks = (record.time - self.header.raw_start) // (300 if self.header.clock == 3 else 1)
            record = replace(record, time=self.header.start + ticks)
        header = record.event_header(min(80 + len(record.payload), 0xFFFF), flags)
        context = struct.pack("<HHH", record.cpu, self.session.handle, len(record.items))
        items = b"".join(struct.pack("<HH", kind, len(data)) + data for kind, data in record.items)
        return header + context + items + record.payload
