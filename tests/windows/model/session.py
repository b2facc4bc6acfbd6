"""One session: its buffers, its file and its real-time queue."""

import os
import struct
import time
import uuid
from collections import deque
from dataclasses import dataclass, field, replace

from harness import etl_files as etl
from windows.model import win32


def raw_now():
    """What QueryPerformanceCounter gives under Wine."""
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW) // 100


def filetime_now():
    return etl.FILETIME_OF_1970 + time.time_ns() // 100


@dataclass
class Enablement:
    level: int
    match_any: int
    match_all: int
    properties: int = 0
    ids: tuple = None  # Whether the ids are those wanted, and the ids.
    pids: set = None
    arguments: bytes = b""
    executables: set = None
    stack_ids: tuple = None  # As `ids`.

    def covers(self, process):
        is_named = self.executables is None or process.image.lower() in self.executables
        return is_named and (self.pids is None or process.pid in self.pids)

    def wants_stack(self, record):
        is_chosen = not self.stack_ids or (record.id in self.stack_ids[1]) == self.stack_ids[0]
        return self.properties & win32.PROPERTY_STACK and is_chosen

    def admits(self, record):
        is_self_describing = any(kind == 11 for kind, _ in record.items)
        if self.ids and not is_self_describing and (record.id in self.ids[1]) != self.ids[0]:
            return False
        if self.level and record.level > self.level:
            return False
        has_any = not self.match_any or record.keywords & self.match_any
        return not record.keywords or bool(has_any and record.keywords & self.match_all == self.match_all)


@dataclass
class Buffer:
    cpu: int
    sequence: int
    content: bytearray = field(default_factory=bytearray)
    records: list = field(default_factory=list)
    flushed: int = 0
    flags: int = 0
    due: float = 0


class LogFile:
    """A file as the logger's thread writes it: the header, then buffers that go round when it is circular."""

    def __init__(self, session, windows_path):
        self.session = session
        self.path = session.etw.unix_path(windows_path)
        try:
            self.file = open(self.path, "w+b", buffering=0)
        except (FileNotFoundError, NotADirectoryError) as error:
            raise win32.Refusal(win32.PATH_NOT_FOUND) from error
        except OSError as error:
            raise win32.Refusal(win32.ACCESS_DENIED) from error
        self.header = replace(session.header(), path=windows_path, end=0, buffers_written=1)
        self.slots = session.max_bytes // session.buffer_size - 1 if session.max_bytes else None
        self.written = 0
        restarts = session.etw.unconfirmed.switch_restarts_counts
        self.before = replace(session.counts) if restarts else win32.Properties()
        self.file.write(self.header.buffer())
        if session.mode & win32.PREALLOCATE:
            self.file.truncate(session.max_bytes)

    @property
    def is_full(self):
        return self.slots is not None and self.written >= self.slots

    def write(self, buffer):
        size = self.session.buffer_size
        slot = self.written % self.slots if self.session.mode & win32.CIRCULAR else self.written
        sequence = buffer.sequence - self.before.buffers_written
        self.file.seek((1 + slot) * size)
        content = bytes(buffer.content)
        self.file.write(etl.pack_buffer(content, size, sequence, buffer.cpu, buffer.flushed, buffer.flags))
        self.written += 1

    def write_header(self, is_final):
        session = self.session
        held = min(self.written, self.slots) if session.mode & win32.CIRCULAR else self.written
        self.header.end = filetime_now() if is_final else 0
        self.header.buffers_written = 1 + (self.written if session.etw.unconfirmed.count_exceeds_ring else held)
        self.header.events_lost = session.counts.events_lost - self.before.events_lost
        self.file.seek(0)
        self.file.write(self.header.buffer())
        if is_final:
            self.file.truncate((1 + held) * session.buffer_size)

    def close(self, finalise=True):
        if finalise:
            self.write_header(is_final=True)
        if not self.path.exists() or self.path.stat().st_ino != os.fstat(self.file.fileno()).st_ino:
            self.session.etw.violations.append(f"{self.path.name} was moved or deleted while its session had it open")
        self.file.close()


class Session:
    def __init__(self, etw, name, handle, asked, file_name):
        self.etw, self.name, self.handle, self.file_name = etw, name, handle, file_name
        self.guid = uuid.UUID(bytes_le=asked.guid) if any(asked.guid) else uuid.uuid4()
        self.mode, self.clock, self.max_file_size = asked.mode, asked.clock or 1, asked.max_file_size
        self.buffer_size = 1024 * min(max(asked.buffer_kilobytes or 64, 4), 16384)
        self.min_buffers = max(asked.min_buffers, 2 if self.mode & win32.ONE_BUFFER else 2 * etw.cpus)
        self.max_buffers = self.min_buffers if self.mode & win32.BUFFERING else max(asked.max_buffers, self.min_buffers)
        self.flush_timer = 0 if self.mode & win32.BUFFERING else asked.flush_timer
        self.writer_thread = next(etw.machine.ids)  # Of the System process.
        self.enable_flags = 0
        self.enabled = {}  # By provider.
        self.stack_walks = set()  # Of kernel events, as (GUID, opcode).
        self.heap_pids = set()
        self.counts = win32.Properties()
        self.filling = {}  # By CPU.
        self.memory = deque()
        self.backlog = deque()
        self.unreported_loss = False
        self.is_running = True
        self.last_flush = time.monotonic()
        self.last_call = None
        self.sequence = 0
        self.log = LogFile(self, file_name) if file_name and not self.mode & win32.BUFFERING else None

    @property
    def max_bytes(self):
        return self.max_file_size << (10 if self.mode & win32.SIZE_IN_KB else 20)

    @property
    def path(self):
        return self.log and self.log.path

    @property
    def wraps(self):
        """How often the current file, or the ring in memory, has been filled."""
        if self.mode & win32.BUFFERING:
            return self.sequence // self.min_buffers
        return self.log.written // self.log.slots if self.log and self.log.slots else 0

    def stamp(self, raw):
        """A reading of the performance counter, on this session's clock."""
        return {1: raw, 2: self.etw.boot + raw, 3: raw * 300}[self.clock]

    def header(self):
        return etl.LogHeader(
            self.buffer_size,
            self.etw.cpus,
            max_megabytes=self.max_file_size,
            mode=self.mode,
            boot=self.etw.boot,
            start=filetime_now(),
            clock=self.clock,
            raw_start=self.stamp(raw_now()),
            name=self.name,
        )

    def describe(self, block, asked):
        granted = replace(self.counts, size=asked.size, file_offset=asked.file_offset, name_offset=asked.name_offset)
        granted.handle, granted.guid, granted.clock = self.handle, self.guid.bytes_le, self.clock
        granted.buffer_kilobytes, granted.max_file_size = self.buffer_size // 1024, self.max_file_size
        granted.min_buffers, granted.max_buffers = self.min_buffers, self.max_buffers
        granted.mode, granted.flush_timer, granted.enable_flags = self.mode, self.flush_timer, self.enable_flags
        granted.buffers, granted.free_buffers = self.min_buffers, max(self.min_buffers - len(self.filling), 0)
        granted.writer_thread = self.writer_thread
        return granted.write(block, self.name, self.file_name)

    def refusal(self, packed):
        """Why the session cannot take a record now, or 0."""
        if etl.BUFFER_HEADER_SIZE + len(packed) > self.buffer_size:
            return win32.MORE_DATA
        is_backed_up = self.mode & win32.REAL_TIME and len(self.backlog) >= self.etw.unconfirmed.backlog_buffers
        return win32.LOG_FILE_FULL if is_backed_up else 0

    def lose(self, count=1):
        self.counts.events_lost += count
        self.unreported_loss = True

    def log_record(self, record):
        record = replace(record, time=self.stamp(record.time), cpu=0 if self.mode & win32.ONE_BUFFER else record.cpu)
        packed = record.pack()
        if self.last_call == "flush":
            self.last_call = None  # A switch is no longer just after it.
        if self.refusal(packed):
            self.lose()
            return
        buffer = self.filling.get(record.cpu)
        if buffer and etl.BUFFER_HEADER_SIZE + len(buffer.content) + len(packed) > self.buffer_size:
            self._retire(self.filling.pop(record.cpu))
        if record.cpu not in self.filling:
            self.sequence += 1
            self.filling[record.cpu] = Buffer(record.cpu, self.sequence)
            while self.memory and len(self.memory) + len(self.filling) > self.min_buffers:
                self.memory.popleft()
        self.filling[record.cpu].content += packed
        self.filling[record.cpu].records.append(record)

    def log_kernel_record(self, record, frames=()):
        self.log_record(record)
        if frames and (win32.kernel_guid(record), record.opcode) in self.stack_walks:
            walk = etl.stack_record(record, frames)
            self.log_record(replace(walk, payload=struct.pack("<q", self.stamp(record.time)) + walk.payload[8:]))

    def _retire(self, buffer):
        buffer.flushed = self.stamp(raw_now())
        self.counts.buffers_written += 1
        if self.unreported_loss:
            buffer.flags |= etl.EVENTS_LOST
            self.unreported_loss = False
        if self.mode & win32.BUFFERING:
            self.memory.append(buffer)
        if self.log and self.log.is_full and not self.mode & win32.CIRCULAR:
            self.etw.end_session(self)
        elif self.log:
            self.log.write(buffer)
        if self.mode & win32.REAL_TIME:
            buffer.due = time.monotonic() + self.etw.latency * self.etw.random.random()
            self.backlog.append(buffer)
            self.etw.changed.notify_all()

    def flush(self):
        """Part-filled buffers go out at full size, and in no order of time."""
        buffers = list(self.filling.values())
        self.filling.clear()
        self.etw.random.shuffle(buffers)
        for buffer in buffers:
            buffer.flags |= etl.FLUSH_MARKER if buffer is buffers[-1] else 0
            self._retire(buffer)
        self.last_flush = time.monotonic()

    def flush_if_due(self):
        seconds = self.flush_timer / (1000 if self.mode & win32.MILLISECOND_TIMER else 1)
        seconds = seconds or (1 if self.mode & win32.REAL_TIME else None)
        if seconds and time.monotonic() - self.last_flush >= seconds:
            self.flush()

    def save_memory(self, file_name):
        """The ring stays as it is."""
        log = LogFile(self, file_name)
        log.before = win32.Properties()
        for buffer in [*self.memory, *self.filling.values()]:
            log.write(replace(buffer, flushed=buffer.flushed or self.stamp(raw_now())))
        log.close()

    def switch_file(self, file_name):
        unconfirmed = self.etw.unconfirmed
        self.flush()
        if unconfirmed.switch_loses_events:
            self.counts.events_lost += 3
        if not unconfirmed.switch_keeps_stacks:
            self.stack_walks = set()
        previous, self.log = self.log, LogFile(self, file_name)
        self.file_name = file_name
        if previous:
            previous.close(unconfirmed.switch_finalises_header)
