"""Version 6 of nettrace: built files and a real writer's, each also read by TraceEvent."""

import json
import struct

import pytest

from harness import nettrace6 as v6
from harness.guest import Guest
from harness.kernel import nanoseconds, workload_named
from harness.orders import dotnet_trace_command, reference_read
from harness.program import BUILD, dump, flightrec, json_lines

WITH_COLLECT_LINUX = "10.0.745401"
RECORD = """
mount -t tracefs tracefs /sys/kernel/tracing
echo 'record_event(event_from_tracefs("syscalls", "sys_enter_lseek"));' > script
record_trace /lib/librecordtrace.so "--on-cpu --off-cpu --out /out/real.nettrace --script-file /tmp/script" \\
    'alpha "calls 20"'
"""


def written(scratch, blocks):
    (scratch / "test.nettrace").write_bytes(b"".join(blocks))
    return scratch / "test.nettrace"


def lost_in(path):
    return json.loads(flightrec("verify", path, "--json").stdout)["sessions"]["user"]["lost"]


@pytest.mark.parametrize("compressed", [True, False])
def test_every_kind_of_block_field_and_label(scratch, compressed):
    path = written(scratch, v6.sample(compressed))
    events = dump(path)
    expected = [("All", 812, 70)] + [("GCStart", 9, 90)] * 2 + [("Other", 10, 71)] * 2
    assert [(event["event"], event["pid"], event["tid"]) for event in events] == expected
    first = events[0]
    assert first["fields"] == {name: value for name, (_, _, value) in v6.EVERY_FIELD.items()}
    assert (first["activity"], first["related_activity"]) == (str(v6.ACTIVITY), str(v6.RELATED))
    assert (first["time"], first["cpu"], first["stack"]) == ("2026-01-02T03:04:05.000001000Z", 3, ["0xabc"])
    assert events[1]["fields"]["Depth"] == 2 and "stack" not in events[-1]
    assert lost_in(path) == 9


def test_a_type_that_cannot_be_read_leaves_its_events_raw(scratch):
    rows = v6.metadata(v6.row(1, "Acme", "New", v6.fields(a=b"\x63", b=b"\x15")))
    (event,) = dump(written(scratch, [v6.head(), rows, v6.events((1, 1, 1, 1, 0, b"\7")), v6.block(v6.END)]))
    assert (event["event"], event["raw"]) == ("New", "07")


@pytest.mark.parametrize(
    "at, replacement, cause, left",
    [
        (13, b"", "with no end mark", 5),
        (12, struct.pack("<I", v6.EVENTS << 24 | 9999), "cut short, within a block", 3),
        (10, b"", "2 events are of a type that nothing describes", 3),
        (7, v6.block(v6.EVENTS, b"\1"), "an event block is garbled", 4),
        (11, v6.block(v6.THREADS, b"\xff\xff"), "a block of threads is garbled", 5),
        (4, v6.labels([(0x33, b"")]), "a block of labels is garbled", 5),
        (0, v6.head(7), "this is nettrace version 7", 0),
    ],
)
def test_damage_is_named_and_the_rest_is_read(scratch, at, replacement, cause, left):
    blocks = v6.sample()
    blocks[at] = replacement
    result = flightrec("dump", written(scratch, blocks), "--json", status=1)
    assert cause in result.stderr and len(json_lines(result.stdout)) == left


def assert_traceevent_agrees(path):
    """On each event's time, origin and numbers, and on the loss. Returns ours, and how many numbers there were."""

    def origin(event):
        ticks = nanoseconds(event["time"][:27] + "00") // 100
        return event["provider"], event["id"], event.get("pid", -1), event.get("tid", -1), ticks

    theirs, lost = reference_read(path)
    ours, theirs = sorted(dump(path), key=origin), sorted(theirs, key=origin)
    assert lost == lost_in(path)
    compared = 0
    for our, their in zip(ours, theirs, strict=True):
        assert origin(our)[:-1] == origin(their)[:-1] and abs(origin(our)[-1] - origin(their)[-1]) <= 1
        for name, value in their["fields"].items():
            # Unless it builds a TraceLog, TraceEvent takes a string of this provider for one character.
            if isinstance(value, str) and our["provider"] == "Universal.System":
                break
            if not isinstance(value, str):
                assert our["fields"][name] in (value, isinstance(value, int) and hex(value)), (our, their)
                compared += 1
    return ours, compared


@pytest.mark.slow
@pytest.mark.build_independent
def test_traceevent_reads_the_built_file_as_we_do(scratch):
    _, compared = assert_traceevent_agrees(written(scratch, v6.sample()))
    assert compared >= 20


@pytest.mark.slow
@pytest.mark.build_independent
def test_a_recording_by_dotnet_traces_library(scratch):
    library = dotnet_trace_command(WITH_COLLECT_LINUX)[1].parent / "runtimes/linux-x64/native/librecordtrace.so"
    programs = [BUILD / "tests/apps/record_trace/record_trace", workload_named(scratch, "alpha")]
    out = Guest(scratch, programs, {"/lib/librecordtrace.so": library}).run(RECORD)
    events, compared = assert_traceevent_agrees(out / "real.nettrace")
    assert compared > len(events) > 100
    calls = [event for event in events if event["event"] == "sys_enter_lseek" and event.get("process") == "alpha"]
    assert len(calls) == 20
    assert any("schedule" in event.get("stack", []) for event in events if event["event"] == "cswitch")
