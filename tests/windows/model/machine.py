"""The processes on the modelled machine, and what the kernel tells of them."""

import itertools
import struct
from dataclasses import replace

from harness import etl_files as etl
from windows.model import win32
from windows.model.providers import EventSource, Runtime, described_source
from windows.model.session import raw_now

FIRST_SIMULATED_ID, FIRST_REPLAYED_ID = 1_000_000, 2_000_000  # Above any that Wine gives out.
IMAGE_BASE, IMAGE_SIZE = 0x7FF600000000, 0x100000
DISK_READ, DISK_WRITE = 10, 11


class Process:
    def __init__(self, machine, pid, image, command_line):
        self.etw, self.machine = machine.etw, machine
        self.pid, self.image, self.command_line = pid, image, command_line
        self.tid = next(machine.ids)
        self.providers = []
        self.libraries = []  # Each one's base, size, path and checksum.
        self.exit_status = 0

    def records(self, opcode, status=259):
        """The process, its thread and its image, in the order in which they come or go."""
        image_opcode = 10 if opcode == etl.START_OPCODE else opcode
        records = [
            etl.process_record(opcode, self.pid, self.image, self.command_line, status=status),
            etl.thread_record(opcode, self.pid, self.tid),
            etl.image_record(image_opcode, self.pid, IMAGE_BASE, IMAGE_SIZE, f"\\Device\\Volume1\\{self.image}"),
        ]
        records += [etl.image_record(image_opcode, self.pid, *library) for library in self.libraries]
        return records[::-1] if opcode == etl.STOP_OPCODE else records

    def host(self, provider):
        """Registers a provider, which at once hears of the sessions that were waiting for it."""
        with self.etw.changed:
            self.providers.append(provider)
            for session in list(self.etw.sessions.values()):
                wish = session.enabled.get(provider.guid)
                if wish and wish.covers(self):
                    provider.notify(session, win32.ENABLE, replace(wish, arguments=b""), True)
        return provider

    def event_source(self, name, events, **options):
        """`events` gives each event's name and its fields' types: {"Tick": {"n": int, "text": str}}."""
        return self.host(described_source(self, name, events, **options))

    def runtime(self):
        runtime = self.host(Runtime(self))
        self.host(runtime.rundown)
        return runtime

    def load(self, base, size, path, checksum):
        with self.etw.changed:
            self.libraries.append((base, size, path, checksum))
            self.machine.write(etl.image_record(10, self.pid, *self.libraries[-1]))

    def sample(self, frames):
        payload = struct.pack("<QIHH", frames[0], self.tid, 1, 0)
        with self.etw.changed:
            self.machine.write(etl.kernel(etl.PROFILE, 46, 2, payload, pid=self.pid, tid=self.tid), frames)

    def _use_heap(self, opcode, payload, frames=()):
        record = etl.kernel(etl.HEAP, opcode, 2, payload, kind="system", pid=self.pid, tid=self.tid)
        with self.etw.changed:
            for session in self.etw.sessions.values():
                if self.pid in session.heap_pids:
                    session.log_kernel_record(replace(record, time=raw_now()), frames)

    def allocate(self, address, size, frames, heap=0x1000):
        self._use_heap(33, struct.pack("<QQQI", heap, size, address, 1), frames)

    def reallocate(self, old, address, size, frames, heap=0x1000):
        self._use_heap(34, struct.pack("<QQQQQI", heap, address, old, size, 0, 1), frames)

    def free(self, address, heap=0x1000):
        self._use_heap(36, struct.pack("<QQI", heap, address, 1))

    def destroy_heap(self, heap):
        self._use_heap(35, struct.pack("<Q", heap))

    def disk_start(self, opcode=DISK_READ):
        """Returns the request, which hangs unless disk_complete follows."""
        request = (opcode, 0xFFB0 << 48 | next(self.machine.ids) << 4, self.machine.now())
        payload = struct.pack("<QI", request[1], self.tid)
        with self.etw.changed:
            record = etl.kernel(etl.DISK, opcode + 2, 3, payload, kind="system", pid=self.pid, tid=self.tid)
            self.machine.write(record, frames=[IMAGE_BASE + 0x10])
        return request

    def disk_complete(self, request, path=None, milliseconds=None):
        """With no path, the file was opened before any session began."""
        opcode, packet, started = request
        with self.etw.changed:
            if path and path not in self.machine.files:
                self.machine.files[path] = 0xFFFFA00000000000 + 16 * len(self.machine.files)
                self.machine.write(self.machine.file_record(32, path))
            ticks = self.machine.now() - started if milliseconds is None else milliseconds * 10_000
            fields = (0, 0, 4096, 0, 0, self.machine.files.get(path, 8), packet, ticks, self.tid)
            self.machine.write(etl.kernel(etl.DISK, opcode, 3, struct.pack("<4IqQQQI", *fields)))

    def disk_read(self, path):
        self.disk_complete(self.disk_start(), path)

    def exit(self, status=0):
        """As after a crash, its providers send nothing more."""
        with self.etw.changed:
            if self.machine.processes.get(self.pid) is self:
                del self.machine.processes[self.pid]
                for record in self.records(etl.STOP_OPCODE, status):
                    self.machine.write(record)
            self.providers.clear()
            self.etw.changed.notify_all()


class Machine:
    def __init__(self, etw):
        self.etw = etw
        self.ids = itertools.count(FIRST_SIMULATED_ID, 4)
        self.processes = {}
        self.files = {}
        self.held_clock = None

    def start_process(self, image, command_line=None, pid=None):
        process = Process(self, pid or next(self.ids), image, command_line or image)
        self.processes[process.pid] = process
        for record in process.records(etl.START_OPCODE):
            self.write(record)
        return process

    def now(self):
        return next(self.held_clock) if self.held_clock else raw_now()

    def hosts(self, guid):
        return [one for process in self.processes.values() for one in process.providers if one.guid == guid]

    def file_record(self, opcode, path):
        return etl.kernel(etl.FILE, opcode, 2, struct.pack("<Q", self.files[path]) + etl.wide(path))

    def _stamped(self, record):
        return replace(record, time=self.now(), cpu=self.etw.random.randrange(self.etw.cpus))

    @staticmethod
    def _is_wanted(record, flags):
        flag = win32.kernel_flag(record)
        return flag & flags and (flag != win32.FILE_NAMES or flags & win32.DISK_IO)

    def run_down(self, session, flags, at_end):
        opcode = etl.DC_STOP if at_end else etl.DC_START
        records = [record for process in self.processes.values() for record in process.records(opcode)]
        records += [self.file_record(36, path) for path in self.files if at_end]
        for record in records:
            if self._is_wanted(record, flags):
                session.log_record(replace(record, time=raw_now()))
        if flags:
            session.log_record(etl.kernel(etl.HEADER, 8, 2, b"", time=raw_now()))

    def list_files(self, session):
        for path in self.files:
            session.log_record(replace(self.file_record(36, path), time=raw_now()))

    def takers(self, record, only=None):
        """The sessions that want a provider's record, with what each has asked for."""
        process = self.processes.get(record.pid)
        wishes = {one: one.enabled.get(record.provider) for one in self.etw.sessions.values() if only in (None, one)}
        return {
            session: wish
            for session, wish in wishes.items()
            if wish and wish.admits(record) and (not process or wish.covers(process))
        }

    def write(self, record, frames=(), only=None):
        """Gives a record to each session that wants it. Returns EventWrite's status."""
        record = self._stamped(record)
        if record.is_kernel:
            for session in list(self.etw.sessions.values()):
                if self._is_wanted(record, session.enable_flags):
                    session.log_kernel_record(record, frames)
            return 0
        if 80 + len(record.payload) + sum(16 + len(data) for _, data in record.items) > 0xFFFF:
            return win32.ARITHMETIC_OVERFLOW
        takers = self.takers(record, only)
        packed = record.pack() if takers else b""
        refusals = {session: session.refusal(packed) for session in takers}
        spoils_all = any(code and not session.mode & win32.INDEPENDENT for session, code in refusals.items())
        for session, wish in takers.items():
            stack = [etl.stack_item(frames)] if frames and wish.wants_stack(record) else []
            if spoils_all and not session.mode & win32.INDEPENDENT:
                session.lose()
            else:
                session.log_record(replace(record, items=record.items + stack))
        return max(refusals.values(), default=0)

    def adopt_trace(self, records):
        """Makes a real trace's writers processes of this machine, whose EventSources send the real manifests when
        they are asked. Returns the records that are left to write."""
        rest, chunks = [], {}
        for record in records:
            if record.is_kernel:
                is_rundown = record.opcode in (etl.DC_START, etl.DC_STOP) or record.group == etl.HEADER
                rest += [] if is_rundown or record.group not in win32.KERNEL_GROUPS else [record]
                continue
            record = replace(record, pid=FIRST_REPLAYED_ID + record.pid % FIRST_REPLAYED_ID)
            if record.pid not in self.processes:
                self.start_process(f"traced{record.pid}.exe", pid=record.pid)
            if record.id == etl.MANIFEST_ID:
                chunks.setdefault((record.pid, record.provider), {})[record.payload[6:8]] = record.payload[8:]
            else:
                rest.append(record)
        for (pid, guid), parts in chunks.items():
            process = self.processes[pid]
            if all(provider.guid != guid for provider in process.providers):
                process.host(EventSource(process, guid, b"".join(parts.values())))
        return rest
