"""Public nettrace files, against the counts and values that their publisher expects."""

import collections
import html
import re
import zipfile

import pytest

from harness.orders import reference_read
from harness.perfview import agrees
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


@pytest.mark.parametrize("name, least_compared", [(f"{OLD}.zip", 120), (ARRAYS, 35), (CHECKPOINTS, 3)])
def test_each_types_count_and_first_event_are_the_baselines(name, least_compared):
    """The names differ, so a type is known by its provider, its count, its first thread and its values."""
    by_type = collections.defaultdict(list)
    for event in dump(public(name)):
        by_type[event["provider"], event["id"]].append(event)
    text = public(name.removesuffix(".zip") + ".baseline.txt").read_text(encoding="utf-8-sig")
    compared = 0
    for provider, count, rest in re.findall(r"^([^/]+)/.*?, (\d+), <Event (.*?)>", text, re.M):
        values = {key: html.unescape(value) for key, value in re.findall(r'(\w+)= *"(.*?)"', rest)}
        if values["EventName"] == "GC":  # PerfView counts both of the events of memory pressure under this name.
            continue
        names = values.keys() - REWORKED
        firsts = [events[0] for key, events in by_type.items() if (key[0], len(events)) == (provider, int(count))]
        fields = [event.get("fields", {}) for event in firsts if event["tid"] == int(values["TID"])]
        verdicts = [[agrees(each[key], values[key]) for key in each.keys() & names] for each in fields]
        agreeing = [each.count(True) for each in verdicts if False not in each]
        assert agreeing, (rest, fields)
        compared += max(agreeing)
    assert compared >= least_compared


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
