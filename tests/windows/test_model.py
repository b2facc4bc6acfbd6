"""The model of ETW itself: it must refuse what Windows refuses, or a pass on it would mean nothing."""

import struct
import uuid

import pytest

from harness import etl_files as etl
from harness.program import dump
from windows.model import Etw, Unconfirmed, controller, win32
from windows.model.consumer import Consumer
from windows.model.session import Enablement
from windows.model.win32 import BUFFERING, CIRCULAR, INDEPENDENT, REAL_TIME, SYSTEM_LOGGER

TICKS = {"Tick": {"n": int, "text": str}}
GUID = etl.provider_guid("Acme")


class Controller:
    """Makes the calls as a program would, and returns their status."""

    def __init__(self, etw, folder):
        self.etw, self.folder = etw, folder

    def _status(self, call, *arguments):
        try:
            with self.etw.changed:
                call(self.etw, *arguments)
        except win32.Refusal as refusal:
            return refusal.code
        return 0

    def _block(self, file, fields):
        block = bytearray(8192)
        usual = {"size": len(block), "flags": win32.TRACED_GUID, "name_offset": 120, "file_offset": 4096}
        win32.Properties(**usual).write(block, "", f"Z:{self.folder / file}".replace("/", "\\") if file else "")
        win32.Properties.LAYOUT.pack_into(block, 0, *vars(win32.Properties(**usual | fields)).values())
        return block

    def start(self, name="one", file="one.etl", **fields):
        fields = {"mode": CIRCULAR | INDEPENDENT, "max_file_size": 1} | fields
        return self._status(controller.start_trace, name, self._block(file, fields))

    def control(self, code, name="one", file="", **fields):
        return self._status(controller.control_trace, 0, name, self._block(file, fields), code)

    def enable(self, code=win32.ENABLE, name="one", guid=GUID, match_any=0, timeout=0, filters=()):
        wish = Enablement(5, match_any, 0)
        return self._status(controller.enable_trace, self.etw.sessions[name].handle, guid, code, wish, timeout, filters)

    def names(self, file="one.etl"):
        return [event["event"] for event in dump(self.folder / file)]


@pytest.fixture
def calls(scratch):
    with Etw() as etw:
        yield Controller(etw, scratch)


def acme(calls, **options):
    return calls.etw.start_process("Orders.exe").event_source("Acme", TICKS, **options)


def test_names_hash_to_the_guids_in_real_traces():
    assert etl.provider_guid("PerfView") == uuid.UUID("a8a71ac1-040f-54a2-07ca-00a89b5ab761")


@pytest.mark.parametrize(
    "fields, status",
    [
        ({"mode": CIRCULAR | REAL_TIME}, 0),
        ({"max_file_size": 0}, 87),
        ({"mode": CIRCULAR | win32.SEQUENTIAL}, 87),
        ({"mode": CIRCULAR | BUFFERING}, 87),
        ({"mode": BUFFERING | REAL_TIME, "file": ""}, 87),
        ({"mode": CIRCULAR | SYSTEM_LOGGER | win32.PAGED}, 87),
        ({"guid": win32.SYSTEM_CONTROL.bytes_le}, 87),
        ({"flags": 0}, 87),
        ({"name_offset": 60}, 87),
        ({"name": "n" * 1025}, 87),
        ({"size": 100}, 24),
        ({"name_offset": 8190}, 24),
        ({"mode": 0, "file": ""}, 161),
        ({"file": "missing/one.etl"}, 3),
        ({"max_file_size": 1 << 21}, 112),
    ],
)
def test_start_checks_its_properties(calls, fields, status):
    assert calls.start(**fields) == status
    assert len(calls.etw.sessions) == (status == 0)


def test_names_files_slots_and_rights_are_limited(calls):
    assert [calls.start(), calls.start("ONE", "two.etl"), calls.start("two")] == [0, 183, 161]
    loggers = [calls.start(f"k{n}", "", mode=REAL_TIME | SYSTEM_LOGGER) for n in range(7)]
    assert loggers == [0] * 6 + [1450]
    assert [calls.start(f"u{n}", "", mode=REAL_TIME) for n in range(58)] == [0] * 57 + [1450]
    assert [calls.enable(name=f"u{n}") for n in range(9)] == [0] * 8 + [1450]
    calls.etw.rights = "log user"
    assert [calls.control(win32.STOP, name) for name in ("k0", "u0", "u0")] == [5, 0, 4201]


def test_a_classic_provider_is_taken_from_its_first_session(calls):
    calls.etw.register("Old", GUID, classic=True)
    assert [calls.start(), calls.start("two", "two.etl"), calls.enable(), calls.enable(name="two")] == [0] * 4
    assert [GUID in session.enabled for session in calls.etw.sessions.values()] == [False, True]


def test_update_applies_every_field(calls):
    calls.start(mode=CIRCULAR | SYSTEM_LOGGER | REAL_TIME, enable_flags=3, flush_timer=7, max_buffers=50)
    session = calls.etw.sessions["one"]
    assert [calls.control(win32.UPDATE, file=file) for file in ("one.etl", "two.etl")] == [87, 0]
    assert (session.enable_flags, session.mode & REAL_TIME) == (0, 0)
    assert (session.flush_timer, session.max_buffers, session.path.name) == (7, 50, "two.etl")
    assert calls.etw.violations == []


def test_hazards_that_windows_lets_pass_are_noted(calls):
    calls.start()
    calls.control(win32.FLUSH)
    (calls.folder / "one.etl").unlink()
    assert calls.control(win32.UPDATE, file="two.etl") == 0
    assert ["flushed" in calls.etw.violations[0], "deleted" in calls.etw.violations[1]] == [True, True]


@pytest.mark.parametrize("mode", [CIRCULAR, BUFFERING])
def test_a_ring_wraps_and_only_capture_state_brings_the_manifest_back(calls, mode):
    calls.start(mode=mode | INDEPENDENT, file="one.etl" if mode == CIRCULAR else "", max_file_size=mode == CIRCULAR)
    source = acme(calls)
    calls.enable()
    for n in range(3000):
        source.write("Tick", n=n, text="x" * 500)
    assert calls.etw.sessions["one"].wraps >= 2
    calls.enable()
    assert source.manifests_sent == 1
    calls.control(win32.FLUSH, file="one.etl")
    assert "Tick" not in calls.names()

    assert calls.enable(win32.CAPTURE_STATE, timeout=1000) == 0
    calls.control(win32.STOP if mode == CIRCULAR else win32.FLUSH, file="one.etl")
    numbers = [event["fields"]["n"] for event in dump(calls.folder / "one.etl", "--event", "Acme/Tick")]
    assert numbers[0] > 1000 and numbers[-1] == 2999 and numbers == sorted(numbers)
    assert (calls.folder / "one.etl").stat().st_size <= 1 << 20


def test_a_manifest_obeys_filters_and_buffer_sizes(calls):
    calls.start(buffer_kilobytes=8)
    calls.start("two", "two.etl")
    source = acme(calls, padding=100_000)
    calls.enable()
    calls.enable(name="two", filters=[(win32.FILTER_EVENT_ID, struct.pack("<?xHH", True, 1, 1))])
    source.write("Tick", n=1, text="")
    calls.control(win32.STOP)
    calls.control(win32.STOP, "two")
    assert calls.names().count("ManifestData") > 24 and "Tick" in calls.names()
    assert calls.names("two.etl") == ["EventTrace", "1"]


def test_sessions_that_are_not_independent_lose_events_together(calls):
    calls.start(mode=CIRCULAR, buffer_kilobytes=4)
    calls.start("two", "two.etl", mode=CIRCULAR)
    calls.start("three", "three.etl")
    source = acme(calls)
    for name in calls.etw.sessions:
        calls.enable(name=name)
    assert source.write("Tick", n=1, text="x" * 5000) == win32.MORE_DATA
    assert [session.counts.events_lost for session in calls.etw.sessions.values()] == [1, 1, 0]


def test_a_stuck_provider_times_out_and_any_call_can_fail(calls):
    calls.etw.fail("start_trace", 1450, times=1)
    assert [calls.start(), calls.start()] == [1450, 0]
    acme(calls).stuck = True
    assert [calls.enable(timeout=0), calls.enable(win32.CAPTURE_STATE, timeout=30)] == [0, 1460]


def test_real_time_comes_in_clumps_and_stalls_without_a_consumer(calls):
    calls.etw.unconfirmed = Unconfirmed(backlog_buffers=4)
    calls.start(mode=REAL_TIME, file="", flush_timer=1000)
    source, session = acme(calls), calls.etw.sessions["one"]
    calls.enable()
    for n in range(100):
        source.write("Tick", n=n, text="")
    assert not session.backlog
    calls.control(win32.FLUSH)
    assert source.write("Tick", n=100, text="") == win32.LOG_FILE_FULL
    with calls.etw.changed:
        consumer = Consumer(calls.etw, "one", win32.CONSUME_REAL_TIME | win32.CONSUME_RECORDS)
        times = [record.time for _ in range(5) for record in consumer.next_buffer() if record.id == 1]
    assert len(times) == 100 and times != sorted(times)


@pytest.mark.parametrize("side, status, count", [("works", 0, 1), ("silent", 0, 0), ("refused", 87, 0)])
def test_live_rundown_needs_the_sessions_handle(calls, side, status, count):
    calls.etw.unconfirmed = Unconfirmed(live_rundown=side)
    calls.etw.start_process("Orders.exe")
    calls.start(mode=CIRCULAR | SYSTEM_LOGGER, enable_flags=1)
    handle = [(win32.FILTER_HANDLE, struct.pack("<Q", calls.etw.sessions["one"].handle))]
    assert calls.enable(win32.CAPTURE_STATE, guid=win32.SYSTEM_CONTROL, match_any=2) == 87
    assert calls.enable(win32.CAPTURE_STATE, guid=win32.SYSTEM_CONTROL, match_any=2, filters=handle) == status
    calls.control(win32.FLUSH)
    assert calls.names().count("Process/DCStop") == count


@pytest.mark.parametrize("is_harsh", [False, True])
def test_the_other_side_of_the_unconfirmed_points(calls, is_harsh):
    calls.etw.unconfirmed = Unconfirmed.harsh() if is_harsh else Unconfirmed()
    calls.start(mode=CIRCULAR | SYSTEM_LOGGER, enable_flags=1)
    assert calls.enable(win32.CAPTURE_STATE) == (4200 if is_harsh else 0)
    source = acme(calls)
    calls.enable()
    calls.control(win32.UPDATE, file="two.etl", enable_flags=1)
    calls.enable(win32.CAPTURE_STATE)
    assert source.manifests_sent == (1 if is_harsh else 2)
    calls.control(win32.STOP)
    first, second = (dump(calls.folder / file)[0]["fields"] for file in ("one.etl", "two.etl"))
    assert (first["BuffersWritten"] == 1, second["EventsLost"]) == (is_harsh, 3 * is_harsh)
    assert ("Process/DCStart" in calls.names("two.etl")) == is_harsh
    assert calls.start() == (183 if is_harsh else 0)
