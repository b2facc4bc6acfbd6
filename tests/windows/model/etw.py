"""The model as a test sees it. It lives in the test's process, so its sessions outlive a killed agent."""

import contextlib
import itertools
import math
import random
import struct
import threading
import time
from collections import namedtuple
from pathlib import Path

from harness import etl_files as etl
from windows.model import controller, win32
from windows.model.machine import Machine
from windows.model.providers import Provider
from windows.model.server import Server
from windows.model.session import Enablement, filetime_now, raw_now
from windows.model.unconfirmed import Unconfirmed

Call = namedtuple("Call", "name session provider")
LogEntry = namedtuple("LogEntry", "source id text pid time")
TICK = 0.02


class Etw:
    def __init__(self, wine_prefix=None, cpus=4, unconfirmed=Unconfirmed(), seed=1):
        self.wine_prefix, self.cpus, self.unconfirmed = wine_prefix, cpus, unconfirmed
        self.rights = "administrator"  # Or "log user", who may not have a system logger, or None.
        self.free_disk = 1 << 40
        self.latency = 0.2  # The most seconds from a buffer's flush to its delivery.
        self.holds_delivery = False
        self.sampling_interval = 10_000  # In ticks of 100 ns, for the whole machine.
        self.event_log = []  # The Application log.
        self.sessions = {}
        self.calls = []
        self.hanging = 0  # How many calls `fail` is holding now.
        self.timeouts = []  # The seconds that each call which timed out on a provider was told to wait.
        self.violations = []  # What Windows would let pass, and the documents warn against.

        self.changed = threading.Condition()  # Guards all of the model.
        self.random = random.Random(seed)
        self.boot = filetime_now() - raw_now()
        self.machine = Machine(self)
        self.registered = {}  # What TDH knows: providers' names, by GUID.
        self.descriptions = {}  # TRACE_EVENT_INFO, by provider, id and version.
        self.classic = set()
        self.lingering = set()
        self._faults = []
        self._is_open = True
        self._server = Server(self)
        self._timer = threading.Thread(target=self._keep_time)

    def __enter__(self):
        self._server.start()
        self._timer.start()
        return self

    def __exit__(self, *_):
        with self.changed:
            self._is_open = False
            for session in self.sessions.values():
                if session.log:
                    session.log.file.close()
            self.sessions.clear()
            self.changed.notify_all()
        self._timer.join()
        self._server.stop()

    @property
    def environment(self):
        return {"ETW_MODEL_PORT": str(self._server.port)}

    @contextlib.contextmanager
    def at_once(self):
        """What is written meanwhile comes 100 ns apart and with no flush between, however slow the machine is."""
        with self.changed:
            self.machine.held_clock = itertools.count(raw_now())
            try:
                yield
            finally:
                self.machine.held_clock = None

    def start_process(self, image, command_line=None, pid=None):
        with self.changed:
            return self.machine.start_process(image, command_line, pid)

    def report_event(self, source, number, text, pid=0):
        """Adds to the Application log. On Server 2016 an entry does not say which process wrote it."""
        self.event_log.append(LogEntry(source, number, text, pid, filetime_now()))

    def replay(self, records):
        """Writes a real trace's records, or those of the file at a path, as if they happened now."""
        records = etl.read_records(records) if isinstance(records, (str, Path)) else records
        with self.changed:
            records = self.machine.adopt_trace(records)
        for record in records:
            with self.changed:
                self.machine.write(record)

    def register(self, name, guid, classic=False, descriptions=()):
        """Installs a provider that TDH knows, and returns it, running in a new process."""
        with self.changed:
            self.registered[guid] = name
            self.classic |= {guid} if classic else set()
            self.descriptions |= {(guid, *struct.unpack_from("<HB", info, 32)): info for info in descriptions}
            process = self.machine.start_process("svchost.exe")
            return process.host(Provider(process, guid))

    def fail(self, call, code, times=math.inf, session=""):
        """Makes a call fail, for sessions whose name holds `session`. A code of None makes it hang until `heal`."""
        with self.changed:
            self._faults.append({"call": call, "code": code, "times": times, "session": session.lower()})

    def heal(self):
        with self.changed:
            self._faults.clear()
            self.changed.notify_all()

    def start_foreign(self, name, mode=win32.REAL_TIME, flags=0):
        """Another tool's session."""
        block = bytearray(4096)
        asked = win32.Properties(len(block), flags=win32.TRACED_GUID, mode=mode, enable_flags=flags, name_offset=120)
        asked.write(block, "", "")
        with self.changed:
            controller.start_trace(self, name, block)
            return self.sessions[name]

    def enable_foreign(self, session, provider, keywords, **arguments):
        """Returns when the provider's processes have taken the command."""
        pairs = "".join(f"{key}\0{value}\0" for key, value in arguments.items()).encode()
        with self.changed:
            wish, filters = Enablement(5, keywords, 0), [(win32.FILTER_ARGUMENTS, pairs)]
            controller.enable_trace(self, session.handle, provider, win32.ENABLE, wish, win32.INFINITE, filters)

    def stop(self, name):
        with self.changed:
            session = self.sessions[name]
            self.machine.run_down(session, session.enable_flags, at_end=True)
            session.flush()
            self.end_session(session)

    def end_session(self, session):
        """With no rundown and no flush, as when its file is full or cannot be written."""
        with self.changed:
            if not session.is_running:
                return
            session.is_running = False
            del self.sessions[session.name]
            log, session.log = session.log, None
            if log:
                log.close()
            for guid, wish in session.enabled.items():
                for host in self.machine.hosts(guid):
                    if wish.covers(host.process):
                        host.notify(session, win32.DISABLE, wish, False)
            if self.unconfirmed.stopped_name_lingers:
                self.lingering.add(session.name.lower())
            self.changed.notify_all()

    def name_of(self, handle):
        return next((session.name for session in self.sessions.values() if session.handle == handle), None)

    def unix_path(self, windows_path):
        path = windows_path.removeprefix("\\\\?\\").replace("\\", "/")
        win32.require(path[1:3] == ":/", win32.BAD_PATHNAME)
        drive = Path(self.wine_prefix, "dosdevices", path[:2].lower()) if self.wine_prefix else Path("/")
        return drive.resolve() / path[3:]

    def begin_call(self, name, session=None, provider=None):
        if name not in ("event_write", "enumerate_guids", "query_information"):
            self.calls.append(Call(name, session, provider))
        for fault in self._faults:
            if fault["call"] == name and fault["times"] and fault["session"] in (session or "").lower():
                fault["times"] -= 1
                if fault["code"] is not None:
                    raise win32.Refusal(fault["code"])
                self.hanging += 1
                self.wait(lambda: not self._faults)
                self.hanging -= 1
                return

    def wait(self, condition, seconds=None):
        """Lets other calls in meanwhile. False when the time runs out."""
        met = self.changed.wait_for(lambda: condition() or not self._is_open, seconds)
        win32.require(self._is_open, win32.CANCELLED)
        return met

    def _keep_time(self):
        while self._is_open:
            time.sleep(TICK)
            with self.changed:
                for session in list(self.sessions.values()):
                    session.flush_if_due()
                self.changed.notify_all()
