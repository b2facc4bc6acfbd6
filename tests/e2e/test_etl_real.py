"""The ETL reader on public traces from real Windows machines, against figures that other readers gave."""

import bisect
import functools
import json
import re
import shutil
import struct
from collections import Counter
from datetime import datetime

import pytest

from harness import etl_files as etl
from harness.perfview import agrees
from harness.program import DATA, dump, flightrec, json_lines, require_data

MERGED = "perfview/net.4.5.2.x64.etl.zip!net.4.5.2.x64.etl"
DIAGHUB = "perfview/diaghub-dotnetcore3.1-win-x64-diagsession.zip!diaghub."
COUNTS = json.loads((DATA / "etl/counts.json").read_text()) if (DATA / "etl").exists() else {MERGED: None}

# PerfView's names for the runtime's events, where they are more than the manifest's with a slash.
RUNTIME_NAMES = {
    "GC/Stop": "GCEnd",
    "GC/SuspendEEStart": "GCSuspendEEBegin",
    "GC/SuspendEEStop": "GCSuspendEEEnd",
    "GC/RestartEEStart": "GCRestartEEBegin",
    "GC/RestartEEStop": "GCRestartEEEnd",
    "GC/FinalizersStart": "GCFinalizersBegin",
    "GC/FinalizersStop": "GCFinalizersEnd",
    "GC/FinalizeObject": "FinalizeObject",
    "GC/PinObjectAtGCTime": "PinObjectAtGCTime",
    "GC/MarkCards": "GCMarkOlderGenerationRoots",
    "Exception/Start": "ExceptionThrown",
    "Runtime/Start": "RuntimeInformationStart",
}
# PerfView's view leaves out some samples, and counts each GC/Start twice.
RECOUNTED = {"PerfInfo/Sample", "GCStart"}
# Fields that PerfView shows otherwise: with a drive letter, with its top byte split off, as the writer's name, and with
# other milliseconds than the same event's FILETIME.
SHOWN_OTHERWISE = {"FileName", "CreateOptions", "ProcessName", "system_time_type"}


@functools.cache
def events_of(name):
    return dump(etl.real_trace(name))


@pytest.mark.parametrize("name", COUNTS)
def test_every_record_is_listed_in_time_order(name):
    events, counts = events_of(name), COUNTS[name]
    assert len(events) == counts["records"]
    assert [event["time"] for event in events] == sorted(event["time"] for event in events)
    providers = Counter(event["guid"] for event in events)
    for provider, count in counts["providers"].items():
        assert providers[provider.removeprefix("classic ")] == count
    for provider, count in counts["tracelogging"].items():
        assert sum(event["provider"] == provider and "raw" not in event for event in events) == count


def our_name(theirs):
    provider, _, name = theirs.partition("/")
    if provider in ("Windows Kernel", "MSNT_SystemTrace"):
        return "kernel", name
    if provider.endswith("DotNETRuntimeRundown"):
        name = name.replace("DCStop", "DCEnd").replace("Runtime/Start", "RuntimeInformationDCStart")
        return provider, re.sub("^Loader/|^Method/|Rundown/|/", "", name)
    if provider.endswith("DotNETRuntime"):
        name = re.sub("^(Loader|Type|GarbageCollection|AppDomainResourceManagement)/", "", name)
        return provider, RUNTIME_NAMES.get(name, name.replace("/", ""))
    return provider, name if provider.startswith(("Microsoft-", "Kernel")) else name.replace("/", "")


def nanoseconds(event):
    whole, fraction = event["time"][:-1].split(".")
    return round(datetime.fromisoformat(whole + "+00:00").timestamp()) * 10**9 + int(fraction)


def find_event(candidates, time, values):
    """Of the events within PerfView's rounding of that time, the one that differs least, and how its fields agree."""
    first, end = (bisect.bisect(candidates, time + margin, key=nanoseconds) for margin in (-1100, 1100))
    close = candidates[first:end]
    assert close, f"no event at {time}"
    shared = [{name: agrees(e["fields"][name], values[name]) for name in e["fields"] if name in values} for e in close]
    return min(zip(close, shared), key=lambda pair: list(pair[1].values()).count(False))


@pytest.mark.parametrize(
    "name, baseline, least_compared",
    [
        (MERGED, "net.4.5.2.x64", 1500),
        ("perfview/gcevents.etl", "gcevents", 150),
        ("perfview/gcrundownevents.etl", "gcrundownevents", 80),
        ("perfview/primitive-types.etl", "primitive-types", 60),
    ],
)
def test_counts_and_values_are_perfviews(name, baseline, least_compared):
    events, by_name = events_of(name), {}
    for event in events:
        by_name.setdefault((event["provider"], event["event"]), []).append(event)
    text = require_data(f"etl/perfview/{baseline}.baseline.txt").read_text(encoding="utf-8-sig")
    unknown = re.compile(r"RuntimePrivate/|Opcode\(|EventID\(|Task\(")
    lines = re.findall(r"^COUNT (.*):(\d+)", text, re.M)
    counted = {theirs: int(n) for theirs, n in lines if not unknown.search(theirs)}
    found = {theirs: len(by_name.get(our_name(theirs), [])) for theirs in counted}
    assert {k: (n, found[k]) for k, n in counted.items() if n != found[k] and our_name(k)[1] not in RECOUNTED} == {}

    compared, wrong = 0, []
    for at, theirs, rest in re.findall(r"^EVENT ([\d,.]+): (.*?) (PID=.*)", text, re.M):
        if unknown.search(theirs):
            continue
        values = dict(re.findall(r"(\w+)=(.*?); (?=\w+=|$)", rest))
        time = nanoseconds(events[0]) + round(float(at.replace(",", "")) * 10**6)
        event, verdicts = find_event(by_name[our_name(theirs)], time, values)
        compared += list(verdicts.values()).count(True)
        differing = {field for field, verdict in verdicts.items() if verdict is False} - SHOWN_OTHERWISE
        if theirs == "KernelTraceControl/ImageID":
            differing.discard("ProcessID")
        wrong += [(theirs, field, event["fields"][field], values[field]) for field in differing]
        assert event["cpu"] == int(values["ProceNum"]), theirs
        if re.search("DiskIO/(Read|Write)$|HardFault|Ip/|Sample|DotNETRuntime/", theirs) and "process" in event:
            assert (event["pid"], event["process"]) == (int(values["PID"]), values["PName"]), theirs
    assert not wrong, wrong
    assert compared >= least_compared


def test_disk_reads_name_their_files_from_the_rundown_at_the_end():
    reads = [event for event in events_of(MERGED) if event["event"] == "DiskIO/Read"]
    assert sum(event["fields"]["FileName"].startswith("\\Device\\") for event in reads) > 0.95 * len(reads)


def test_the_runtimes_own_stacks_join_its_events():
    events = [event for event in events_of(MERGED) if event["provider"] == "Microsoft-Windows-DotNETRuntime"]
    walks = sum(event["event"] == "CLRStackWalk" for event in events)
    assert sum("stack" in event for event in events if event["event"] != "CLRStackWalk") > 0.99 * walks > 10000


def test_a_struct_in_a_compressed_file():
    (event,) = dump(etl.real_trace("perfview/SelfDescribingSingleEvent.etl"), "--event", "MySource/TestEvent")
    assert event["fields"] == {"a": {"b": "Hello", "c": "World!"}}


def test_a_folder_is_one_trace_in_which_the_kernel_file_names_the_others_processes(scratch):
    names = [DIAGHUB + "kernel.1.etl", DIAGHUB + "user_paged.1.etl"]
    for name in names:
        shutil.copy(etl.real_trace(name), scratch)
    events = dump(scratch)
    assert len(events) == sum(COUNTS[name]["records"] for name in names)
    assert [event["time"] for event in events] == sorted(event["time"] for event in events)
    assert not any("process" in event for event in events_of(names[1]))
    assert all("process" in event for event in events if event["session"] == "user")
    frames = {frame for event in events for frame in event.get("stack", [])}
    assert any(frame.startswith("ntdll.dll+0x") for frame in frames)
    assert "EFTestApp.Program.Main" in frames


def test_verify_names_a_provider_that_cannot_be_decoded():
    path = etl.real_trace("krabsetw/powershell.etl")
    assert "a0c1853b-5c40-4b15-8766-3cf1c58f985a: 112 events cannot be decoded" in flightrec("verify", path).stdout
    event = dump(path)[-1]
    assert event["event"] == str(event["id"]) and bytes.fromhex(event["raw"])


def test_a_real_file_made_to_wrap_gives_what_is_left_in_order(scratch):
    """No public file has wrapped, so this one's buffers are written round a ring of 1 MB."""
    header, *buffers = etl.split_buffers(etl.real_trace("etl-parser/ShutdownPerfDiagLogger.etl").read_bytes())
    header = bytearray(header)
    struct.pack_into("<II", header, 72 + 32 + 28, 1, etl.CIRCULAR | etl.SYSTEM_LOGGER)
    ring = {index % 15: buffer for index, buffer in enumerate(buffers)}
    (scratch / "ring.etl").write_bytes(header + b"".join(ring.values()))
    times = [event["time"] for event in dump(scratch / "ring.etl")]
    assert len(times) == len(etl.read_records(scratch / "ring.etl")) and times == sorted(times)


@pytest.mark.parametrize("name", ["perfview/gcevents.etl", "perfview/SelfDescribingSingleEvent.etl"])
def test_a_cut_file_gives_its_whole_buffers_and_the_offset(name, scratch):
    data, end, before = etl.real_trace(name).read_bytes(), 0, 0
    for buffer in etl.split_buffers(data)[:-1]:
        end += len(buffer)
        counts = set()
        for cut in end, end + 1, end + 73, end + 200:
            (scratch / "cut.etl").write_bytes(data[:cut])
            result = flightrec("dump", scratch / "cut.etl", "--json", status=1)
            assert f"offset {end}: the file is cut short" in result.stderr
            counts.add(len(json_lines(result.stdout)))
        assert len(counts) == 1 and min(counts) > before
        before = min(counts)


def test_reading_goes_on_after_a_broken_compressed_buffer(scratch):
    buffers = etl.split_buffers(etl.real_trace(MERGED).read_bytes())[:12]
    start = b"".join(buffers[:5])
    (scratch / "without.etl").write_bytes(start + b"".join(buffers[6:]))
    (scratch / "broken.etl").write_bytes(start + b"\x07" * 100 + b"".join(buffers[5:])[100:])
    without, broken = (flightrec("dump", scratch / name, status=1) for name in ("without.etl", "broken.etl"))
    assert broken.stdout == without.stdout and f"offset {len(start)}:" in broken.stderr


def test_replay_runs_rules_over_a_trace():
    rule = 'span("disk.io", { op = "read" }):slower("20ms"):snapshot({ cooldown = "0", max = "unlimited" })'
    firings = json_lines(flightrec("replay", "-e", rule, "--from", etl.real_trace(MERGED), "--json").stdout)
    transfers = [event["fields"] for event in events_of(MERGED) if event["event"] == "DiskIO/Read"]
    assert len(firings) == sum(fields["ElapsedTimeMSec"] > 20 for fields in transfers) > 0
