"""Carries the calls of client.c, in programs under Wine, to the model, over loopback.

A message is its size and then parts, each with its size. The first part holds 64-bit numbers: the caller's process
and thread and then the arguments, or the status and then the results. A request's second part names the call.
"""

import itertools
import re
import socket
import socketserver
import struct
import threading
import traceback
import uuid
from collections import deque
from pathlib import PureWindowsPath

from harness import etl_files as etl
from windows.model import controller, win32
from windows.model.consumer import Consumer
from windows.model.providers import Provider
from windows.model.session import Enablement, filetime_now, raw_now
from windows.model.win32 import Refusal, require

NO_MORE_ITEMS, INTERNAL_ERROR, INVALID_QUERY, NO_SUCH_LOG, WANTS_STACK = 259, 1359, 15001, 15007, 0x20000002
RELATED_ITEM, SCHEMA_ITEM, TRAITS_ITEM = 1, 11, 12
ALL_KEYWORDS = 2**64 - 1
NEWEST_FIRST = 0x200
QUERY_FORM = r"\*\[System\[Provider\[(.*?)\] and TimeCreated\[timediff\(@SystemTime\) <= (\d+)\]\]\]"


class Results(deque):
    """Of a query of the Event Log."""


class RemoteProvider(Provider):
    """One that a program under Wine registered. A thread of that program fetches its callbacks."""

    def __init__(self, process, guid, has_callback):
        super().__init__(process, guid)
        self.has_callback = has_callback
        self.callbacks = deque()  # The first may be running.
        self.is_running = False

    @property
    def is_busy(self):
        return bool(self.callbacks) and self in self.process.providers

    def answer(self, session, code, wish, is_new_session):
        """A callback tells of all sessions together, and says ENABLE for as long as one is left."""
        enabled = [one.enabled.get(self.guid) for one in self.process.etw.sessions.values()]
        wishes = [one for one in enabled if one and one.covers(self.process)]
        arguments = wish.arguments if code == win32.ENABLE else b""
        if code != win32.CAPTURE_STATE:
            code = win32.ENABLE if wishes else win32.DISABLE
        match_any, match_all = 0, ALL_KEYWORDS * bool(wishes)
        for one in wishes:
            match_any, match_all = match_any | (one.match_any or ALL_KEYWORDS), match_all & one.match_all
        if self.has_callback:
            level = max((one.level or 255 for one in wishes), default=0)
            self.callbacks.append(([code, level, match_any, match_all], arguments))
            self.process.etw.changed.notify_all()


def text_of(part):
    return win32.read_wide(part) if part else None


def guid_of(part):
    return uuid.UUID(bytes_le=bytes(part)) if part else None


class Calls:
    """Each method takes a call's numbers and parts, and returns the reply's, the status first."""

    def __init__(self, etw):
        self.etw = etw
        self.handles = {}
        self.next_handle = itertools.count(0x1000)
        self.owners = {}

    def _keep(self, pid, thing):
        handle = next(self.next_handle)
        self.handles[handle], self.owners[handle] = thing, pid
        return handle

    def _find(self, handle, kind):
        require(isinstance(self.handles.get(handle), kind), win32.INVALID_HANDLE)
        return self.handles[handle]

    def hello(self, caller, numbers, parts):
        if not 0 <= raw_now() - numbers[0] < 90 * etl.FREQUENCY:
            self.etw.violations.append("the model's clock is not Wine's performance counter")
        self.etw.machine.start_process(PureWindowsPath(text_of(parts[0])).name, text_of(parts[1]), caller[0])
        return [0], []

    def goodbye(self, process):
        for handle in [handle for handle, pid in self.owners.items() if pid == process.pid]:
            del self.owners[handle]
            self.handles.pop(handle).is_closed = True
        process.exit(process.exit_status)

    def start_trace(self, caller, numbers, parts):
        return [0, controller.start_trace(self.etw, text_of(parts[0]), parts[1])], [parts[1]]

    def control_trace(self, caller, numbers, parts):
        controller.control_trace(self.etw, numbers[0], text_of(parts[0]), parts[1], numbers[1])
        return [0], [parts[1]]

    def enable_trace(self, caller, numbers, parts):
        handle, code, level, match_any, match_all, timeout, version, properties = numbers
        require(version in (1, 2), win32.INVALID_PARAMETER)
        filters = [(struct.unpack("<I", kind)[0], bytes(data)) for kind, data in zip(parts[1::2], parts[2::2])]
        require(version == 2 or all(kind < 1 << 31 for kind, _ in filters), win32.INVALID_PARAMETER)
        wish = Enablement(level, match_any, match_all, properties)
        controller.enable_trace(self.etw, handle, guid_of(parts[0]), code, wish, timeout, filters)
        return [0], []

    def query_all_traces(self, caller, numbers, parts):
        return controller.query_all_traces(self.etw, parts), parts

    def set_information(self, caller, numbers, parts):
        controller.set_information(self.etw, *numbers, bytes(parts[0]))
        return [0], []

    def query_information(self, caller, numbers, parts):
        return [0], [controller.query_information(self.etw, *numbers, bytes(parts[0]))]

    def enumerate_guids(self, caller, numbers, parts):
        return [0], [controller.enumerate_guids(self.etw, numbers[0], bytes(parts[0]))]

    def open_trace(self, caller, numbers, parts):
        consumer = Consumer(self.etw, text_of(parts[0]), numbers[0])
        return [0, self._keep(caller[0], consumer)], [consumer.header.fields()]

    def next_buffer(self, caller, numbers, parts):
        handle, count, has_times = numbers
        require(count == 1, win32.BAD_LENGTH if count == 0 else win32.INVALID_PARAMETER)
        consumer = self._find(handle, Consumer)
        if has_times and not consumer.session:
            self.etw.violations.append("ProcessTrace was given a time, which can hide rundown")
        records = consumer.next_buffer()
        return [0, records is not None], [consumer.pack(record) for record in records or []]

    def close_trace(self, caller, numbers, parts):
        self.etw.begin_call("close_trace")
        consumer = self._find(numbers[0], Consumer)
        require(not consumer.is_closed, win32.INVALID_HANDLE)
        consumer.is_closed = True
        self.etw.changed.notify_all()
        return [win32.CLOSE_PENDING if consumer.session and consumer.session.is_running else 0], []

    def enumerate_providers(self, caller, numbers, parts):
        self.etw.begin_call("enumerate_providers")
        entries, names = struct.pack("<I4x", len(self.etw.registered)), b""
        for guid, name in self.etw.registered.items():
            offset = 8 + 24 * len(self.etw.registered) + len(names)
            entries += struct.pack("<16sII", guid.bytes_le, guid in self.etw.classic, offset)
            names += etl.wide(name)
        return [0], [entries + names]

    def event_information(self, caller, numbers, parts):
        key = guid_of(parts[0]), *numbers
        self.etw.begin_call("event_information", provider=key[0])
        require(key in self.etw.descriptions, win32.NOT_FOUND)
        return [0], [self.etw.descriptions[key]]

    def event_register(self, caller, numbers, parts):
        self.etw.begin_call("event_register")
        require(parts[0], win32.INVALID_PARAMETER)
        process = self.etw.machine.processes[caller[0]]
        provider = process.host(RemoteProvider(process, guid_of(parts[0]), numbers[0]))
        return [0, self._keep(caller[0], provider)], []

    def next_callback(self, caller, numbers, parts):
        """Asking for the next also says that the last has returned."""
        handle, blocks = numbers
        provider = self._find(handle, RemoteProvider)
        if provider.is_running:
            provider.callbacks.popleft()
            self.etw.changed.notify_all()
        if blocks:
            self.etw.wait(lambda: provider.callbacks or provider not in provider.process.providers)
        provider.is_running = provider.is_busy
        require(provider.is_running, win32.CANCELLED)
        values, arguments = provider.callbacks[0]
        return [0, *values], [arguments]

    def event_write(self, caller, numbers, parts):
        """The caller walks its own stack, when it is told that a session wants that."""
        self.etw.begin_call("event_write")
        provider = self._find(numbers[0], RemoteProvider)
        descriptor, activity, related, stack, *data = parts
        require(descriptor and len(data) <= 2 * 128, win32.INVALID_PARAMETER)
        names = ("id", "version", "channel", "level", "opcode", "task", "keywords")
        described = dict(zip(names, struct.unpack("<HBBBBHQ", descriptor)))
        record = etl.Record(provider=provider.guid, pid=caller[0], tid=caller[1], **described)
        record.payload, schema, traits = (
            b"".join(part for kind, part in zip(data[::2], data[1::2]) if kind[0] == wanted) for wanted in range(3)
        )
        record.activity = guid_of(activity) or record.activity
        items = (RELATED_ITEM, bytes(related)), (TRAITS_ITEM, traits), (SCHEMA_ITEM, schema)
        record.items = [item for item in items if item[1]]
        if not numbers[1] and any(wish.wants_stack(record) for wish in self.etw.machine.takers(record).values()):
            return [WANTS_STACK], []
        return [self.etw.machine.write(record, [frame for (frame,) in struct.iter_unpack("<Q", stack)])], []

    def load_image(self, caller, numbers, parts):
        base, size, checksum = numbers
        self.etw.machine.processes[caller[0]].load(base, size, "\\??\\" + text_of(parts[0]), checksum)
        return [0], []

    def exit_status(self, caller, numbers, parts):
        self.etw.machine.processes[caller[0]].exit_status = numbers[0]
        return [0], []

    def report_event(self, caller, numbers, parts):
        self.etw.report_event(text_of(parts[0]), numbers[0], text_of(parts[1]))
        return [0], []

    def query_event_log(self, caller, numbers, parts):
        """It knows one form of query: recent entries of some sources."""
        require(text_of(parts[0]) == "Application", NO_SUCH_LOG)
        query = re.fullmatch(QUERY_FORM, text_of(parts[1]))
        require(query, INVALID_QUERY)
        sources, since = re.findall("'(.*?)'", query[1]), filetime_now() - 10_000 * int(query[2])
        found = [entry for entry in self.etw.event_log if entry.source in sources and entry.time >= since]
        return [0, self._keep(caller[0], Results(found[::-1] if numbers[0] & NEWEST_FIRST else found))], []

    def next_entries(self, caller, numbers, parts):
        results = self._find(numbers[0], Results)
        entries = [results.popleft() for _ in range(min(numbers[1], len(results)))]
        require(entries, NO_MORE_ITEMS)
        texts = [etl.wide(text) for entry in entries for text in (entry.source, entry.text)]
        return [0, *(number for entry in entries for number in (entry.id, entry.pid, entry.time))], texts

    def event_unregister(self, caller, numbers, parts):
        self.etw.begin_call("event_unregister")
        provider = self._find(numbers[0], RemoteProvider)
        provider.process.providers.remove(provider)
        del self.handles[numbers[0]], self.owners[numbers[0]]
        self.etw.changed.notify_all()
        return [0], []


def sized(data):
    return struct.pack("<I", len(data)) + data


class Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def _read_request(self):
        size = int.from_bytes(self.rfile.read(4), "little")
        data, parts = memoryview(self.rfile.read(size)), []
        is_whole = len(data) == size
        while data and is_whole:
            end = 4 + struct.unpack_from("<I", data)[0]
            parts.append(bytearray(data[4:end]))
            data = data[end:]
        return parts

    def _answer(self, numbers, name, parts):
        calls = self.server.calls
        try:
            return getattr(calls, name)(numbers[:2], numbers[2:], parts)
        except Refusal as refusal:
            return [refusal.code], parts[1:] if name == "control_trace" and refusal.code == win32.MORE_DATA else []
        except Exception:  # A fault of the model must fail the test, and not pass for a fault of Windows.
            calls.etw.violations.append(traceback.format_exc())
            return [INTERNAL_ERROR], []

    def handle(self):
        """A process keeps the connection of its hello until it ends, however it ends."""
        calls, process = self.server.calls, None
        try:
            while parts := self._read_request():
                numbers, name = [number for (number,) in struct.iter_unpack("<Q", parts[0])], parts[1].decode()
                with calls.etw.changed:
                    results, data = self._answer(numbers, name, parts[2:])
                    process = calls.etw.machine.processes[numbers[0]] if name == "hello" else process
                reply = [struct.pack(f"<{len(results)}Q", *results), *data]
                self.request.sendall(sized(b"".join(sized(part) for part in reply)))
        except OSError:
            pass  # The caller was killed.
        with calls.etw.changed:
            if process and calls.etw.machine.processes.get(process.pid) is process:
                calls.goodbye(process)


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, etw):
        super().__init__(("127.0.0.1", 0), Connection)
        self.calls = Calls(etw)
        self.port = self.server_address[1]

    def start(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()
