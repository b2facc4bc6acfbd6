"""The portable sources on traces recorded on Windows. The expected values are those in PerfView's baselines."""

import json
import zipfile

import pytest

from harness.firings import replayed
from harness.program import flightrec, json_lines, require_data


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    with zipfile.ZipFile(require_data("etl/perfview/net.4.5.2.x64.etl.zip")) as archive:
        name = next(name for name in archive.namelist() if name.endswith(".etl"))
        return archive.extract(name, tmp_path_factory.mktemp("trace"))


def fired(trace, recipe, *arguments):
    result = flightrec("replay", "--json", recipe, "--from", trace, *arguments)
    return [firing["reason"] for firing in json_lines(result.stdout)]


def test_processes(trace):
    assert replayed(trace, 'on("process.start")', "{process} {pid} {parent}") == ["Test.x64 3676 3508"]
    assert replayed(trace, 'on("process.exit")', "{pid} {cause} {code}") == ["3676 ok 0"]
    assert fired(trace, "crash") == []


def test_disk_requests(trace):
    reads = replayed(trace, 'span("disk.io", { op = "read" })', "{pid} {device} {offset} {bytes} {ms}")
    assert len(reads) == 1208
    assert reads[0].startswith("4 0 849788928 16384 25.8")
    assert fired(trace, "slow-disk", "--set", "limit=25ms")[0] == "a read on disk ? by System took longer than 25ms"
    assert fired(trace, "slow-disk", "--set", "limit=10s") == []


def test_a_disk_request_whose_completion_is_taken_away_fires_and_no_other(trace, tmp_path):
    events = json_lines(flightrec("dump", trace, "--json", "--event", "kernel/DiskIO/*").stdout)
    starts = [event for event in events if event["event"].endswith("Init")]
    assert len(starts) * 2 == len(events) == 2462
    completion = next(event for event in events if event["event"] == "DiskIO/Read")
    # A packet that never completes is never used again either.
    packet = completion["fields"]["Irp"]
    kept = [event for event in events if event["fields"]["Irp"] != packet or event["time"] < completion["time"]]
    log = tmp_path / "hung.jsonl"
    log.write_text("".join(json.dumps(event) + "\n" for event in kept))
    assert fired(trace, "slow-disk", "--set", "limit=2s") == []
    assert fired(log, "slow-disk", "--set", "limit=2s") == ["a read on disk ? by System took longer than 2s"]


def test_exceptions(trace):
    assert replayed(trace, 'on("dotnet.exception")', "{pid} {type}") == ["3988 System.IO.FileNotFoundException"]


def test_gc_pauses():
    trace = require_data("etl/perfview/gcevents.etl")
    pauses = [float(pause) for pause in replayed(trace, 'span("dotnet.gc.pause")', "{ms}")]
    assert pauses[:2] == pytest.approx([11608.145 - 11607.358, 11608.709 - 11608.167], abs=0.01)
    assert len(fired(trace, "gc-pause", "--set", "limit=600us")) == sum(pause > 0.6 for pause in pauses) > 0
    assert fired(trace, "gc-pause") == []
