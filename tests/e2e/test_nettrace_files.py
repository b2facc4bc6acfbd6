"""Public nettrace files, against the counts and values that their publisher expects."""

import collections
import zipfile

import pytest

from harness.orders import reference_read
from harness.program import dump, flightrec, require_data

RUNTIME = "Microsoft-Windows-DotNETRuntime"
OLD = "eventpipe-dotnetcore3.0-win-x64-objver4.nettrace"
ARRAYS = "eventpipe-dotnetcore5.0-win-x64-arraytypes.nettrace"
CHECKPOINTS = "eventpipe-dotnetcore6.0-win-x64-executioncheckpoints.nettrace"
SAMPLES = "only_managed_samples.nettrace"
# TraceEvent shows these as something other than the number that was sent.
REWORKED = {"MethodFlags", "ExpandMechanisms", "CompactMechanisms"}


def public(name):
    return require_data("nettrace/perfview") / name


def first(events, name):
    return next(event for event in events if event["event"] == name)


@pytest.mark.parametrize("name, count", [(f"{OLD}.zip", 105540), (ARRAYS, 1970), (CHECKPOINTS, 3), (SAMPLES, 37603)])
def test_every_event_is_read_and_none_is_lost(name, count):
    assert f"{count:,} events, 0 lost" in flightrec("verify", public(name)).stdout


def test_runtime_events_have_the_published_counts_and_values():
    events = dump(public(f"{OLD}.zip"))
    assert [event["time"] for event in events] == sorted(event["time"] for event in events)
    assert {event["pid"] for event in events} == {10064}
    counts = collections.Counter(event["event"] for event in events)
    expected = {"ThreadSample": 35161, "GCAllocationTick": 35458, "GCStart": 478, "GCSuspendEEBegin": 5953}
    assert {name: counts[name] for name in expected} == expected
    assert first(events, "ContentionStop")["fields"]["DurationNs"] == pytest.approx(137400255.241591)
    allocation = first(events, "GCAllocationTick")
    assert (allocation["tid"], allocation["fields"]["TypeName"]) == (6920, "System.Object[]")
    assert allocation["fields"]["AllocationAmount64"] == 104096
    assert int(first(events, "GCBulkMovedObjectRanges")["fields"]["Values"][1]["RangeLength"]) == 0xC0


def test_arrays_and_the_process_name():
    events = dump(public(ARRAYS))
    event = first(events, "TestEvent1")
    assert event["fields"]["arg1"] == [26494, 17115, -7229, 18850, 27931]
    assert event["fields"]["arg2"] == 2033417279
    assert (event["pid"], event["tid"], event["process"]) == (26240, 23560, "arraytypesapp")
    assert first(events, "TestEvent3")["fields"]["arg0"] == list("\ue7a3㎯隍ᳯ诤")


def test_frames_are_named_from_the_rundown():
    stacks = [event["stack"] for event in dump(public(SAMPLES), "--event", "*/ThreadSample") if "stack" in event]
    assert stacks and not [frame for stack in stacks for frame in stack if frame.startswith("0x")]


@pytest.mark.slow
def test_runtime_fields_agree_with_traceevent(scratch):
    path = zipfile.ZipFile(public(f"{OLD}.zip")).extract(OLD, scratch)
    theirs, ours = collections.defaultdict(list), collections.defaultdict(list)
    for events, source in ((theirs, reference_read(path)[0]), (ours, dump(path))):
        for event in source:
            if event["provider"] == RUNTIME:
                events[event["id"], event["tid"]].append(event["fields"])
    compared = set()
    for key, listed in theirs.items():
        for their, our in zip(listed, ours[key], strict=True):
            for name in their.keys() & our.keys() - REWORKED:
                value = int(our[name], 16) if isinstance(our[name], str) and isinstance(their[name], int) else our[name]
                assert value == their[name] or value - their[name] == 1 << 32, (key, name)
                compared.add((key[0], name))
    assert len(compared) > 100


def test_a_cut_file_is_named_with_the_offset_and_still_read(scratch):
    cut = scratch / "cut.nettrace"
    cut.write_bytes(public(ARRAYS).read_bytes()[:300000])
    result = flightrec("dump", cut, status=1)
    assert "cut.nettrace: offset " in result.stderr and "cut short" in result.stderr
    assert "TestEvent1" in result.stdout
