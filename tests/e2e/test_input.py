"""The kinds of INPUT, verify, and what is refused."""

import json
import os
import resource
import shutil
import struct
import zipfile

import pytest

from harness.program import dump, flightrec, require_data
from harness.snapshots import event, write_lines, write_snapshot

EVENTS = [event(number, "Acme/Tick", {"n": number}) for number in range(20)]


@pytest.fixture
def snapshot(scratch):
    return write_snapshot(scratch / "snapshots" / "20260102T030405Z-slow", EVENTS, 19)


def write_zip(path, entries):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return path


def files_of(folder, prefix=""):
    return {prefix + path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_snapshot_by_folder_id_and_latest(scratch, snapshot):
    write_snapshot(scratch / "snapshots" / "20250102T030405Z-old", EVENTS[:1], 0)
    assert dump(snapshot) == dump(snapshot.name, "--dir", scratch) == dump("latest", "--dir", scratch) == EVENTS
    slip = flightrec("dump", snapshot.name[:-1], "--dir", scratch, status=1)
    assert f"did you mean {snapshot.name}" in slip.stderr
    assert "no snapshots yet" in flightrec("dump", "latest", "--dir", scratch / "other", status=1).stderr
    assert f"latest --dir {scratch}" in flightrec("dump", scratch, status=1).stderr


def test_more_logs_than_may_be_open_are_merged_by_time(scratch):
    events = [event(number, "Acme/Tick", {"n": number}) for number in range(900)]
    for log in range(300):
        write_lines(scratch / f"log-{log}.jsonl", events[log::300])
    (scratch / "notes.txt").write_text("not a log")
    (scratch / "export.json").write_text('{"traceEvents":[]}')
    (scratch / "log-0.jsonl").rename(scratch / "log-0.json")
    result = flightrec(
        "dump", scratch, "--json", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
    )
    assert [json.loads(line) for line in result.stdout.splitlines()] == events


def test_logs_of_different_formats_are_known_by_content(scratch):
    sources = ["etl/perfview/gcevents.etl", "nettrace/perfview/only_managed_samples.nettrace"]
    alone = [dump(shutil.copy(require_data(name), scratch / f"log{place}")) for place, name in enumerate(sources)]
    assert all(alone) and dump(scratch) == sorted(alone[0] + alone[1], key=lambda each: each["time"])


@pytest.mark.parametrize("prefix", ["", "incident/", "a\\b\\"])
def test_a_zip_made_by_hand_leaves_nothing_behind(scratch, snapshot, prefix):
    path = write_zip(scratch / "a.zip", files_of(snapshot, prefix) | {"__MACOSX/._user.jsonl": "junk"})
    (scratch / "temporary").mkdir()
    result = flightrec("verify", path, "--json", env=os.environ | {"TMPDIR": str(scratch / "temporary")})
    assert json.loads(result.stdout)["files"] == 1 and dump(path) == EVENTS
    assert not list((scratch / "temporary").iterdir())


@pytest.mark.parametrize("name", ["../evil", "a/../../evil", "..\\evil", "/evil", "C:evil"])
def test_a_zip_with_a_name_that_leaves_it_is_refused(scratch, snapshot, name):
    result = flightrec("dump", write_zip(scratch / "a.zip", files_of(snapshot) | {name: "x"}), status=1)
    assert "leads outside the zip" in result.stderr and not result.stdout


def test_a_zip_that_expands_too_far_is_refused(scratch):
    path = write_zip(scratch / "a.zip", {"user.jsonl": b"\n" * (70 << 20)})
    assert "expands beyond the limit of 64MB" in flightrec("verify", path, status=1).stderr

    content = bytearray(path.read_bytes())
    for signature, size_at in [(b"PK\3\4", 22), (b"PK\1\2", 24)]:
        struct.pack_into("<I", content, content.index(signature) + size_at, 1000)
    path.write_bytes(content)
    assert "cannot unpack it" in flightrec("verify", path, status=1).stderr


def test_a_zip_that_is_cut_short(scratch, snapshot):
    path = write_zip(scratch / "a.zip", files_of(snapshot))
    path.write_bytes(path.read_bytes()[:-30])
    assert "a.zip: offset" in flightrec("dump", path, status=1).stderr


@pytest.mark.parametrize("content, cause", [(b"", "the file is empty"), (b"\x89PNG\r\n" * 99, "not a log")])
def test_a_foreign_file_is_named(scratch, content, cause):
    (scratch / "picture.etl").write_bytes(content)
    assert f"picture.etl: offset 0: {cause}" in flightrec("show", scratch / "picture.etl", status=1).stderr
    write_lines(scratch / "good.jsonl", EVENTS)
    result = flightrec("dump", scratch, status=1)
    assert cause in result.stderr and len(result.stdout.splitlines()) == len(EVENTS)


def test_a_dump_saved_into_the_snapshot_is_not_read_as_a_log(snapshot):
    write_lines(snapshot / "all.jsonl", EVENTS)
    result = flightrec("dump", snapshot)
    assert len(result.stdout.splitlines()) == len(EVENTS) and "all.jsonl is not read" in result.stderr


def test_a_newer_snapshot_is_refused(scratch):
    folder = write_snapshot(scratch / "new", EVENTS, 1, format=2)
    for source in (folder, write_zip(scratch / "a.zip", files_of(folder))):
        result = flightrec("dump", source, status=1)
        assert "format 2" in result.stderr and not result.stdout


def test_verify_passes_a_whole_snapshot(snapshot):
    assert "ok: " in flightrec("verify", snapshot).stdout
    verdict = json.loads(flightrec("verify", snapshot, "--json").stdout)
    assert (verdict["ok"], verdict["events"], verdict["undecoded"], verdict["problems"]) == (True, 20, [], [])


HARMS = {
    "its checksum is": lambda log: log.write_text(log.read_text().replace('"n": 7', '"n": 8')),
    "but was saved with": lambda log: log.write_text("".join(log.read_text().splitlines(True)[:-1])),
    "the file is missing": lambda log: log.unlink(),
    "snapshot.json": lambda log: log.with_name("snapshot.json").write_text("{"),
}


@pytest.mark.parametrize("cause", HARMS)
def test_verify_finds_harm(snapshot, cause):
    HARMS[cause](snapshot / "user.jsonl")
    result = flightrec("verify", snapshot, status=1)
    assert cause in result.stderr and "DAMAGED" in result.stdout
    assert cause in flightrec("dump", snapshot, status=1).stderr


def test_verify_names_providers_that_cannot_be_decoded(scratch):
    opaque = [event(1, f"{provider}/7", raw="00ff") for provider in ("Dark", "Dark", "Dim")]
    path = write_lines(scratch / "a.jsonl", EVENTS + opaque)
    text = flightrec("verify", path).stdout
    assert "Dark: 2 events cannot be decoded" in text and text.endswith("3 of them only as raw bytes\n")
    assert "ok:" not in flightrec("verify", path, "--strict", status=1).stdout
    verdict = json.loads(flightrec("verify", path, "--json", "--strict", status=1).stdout)
    assert verdict["ok"] is False
    assert verdict["undecoded"] == [{"provider": "Dark", "events": 2}, {"provider": "Dim", "events": 1}]


def test_a_filter_that_matches_nothing_says_so(scratch):
    path = write_lines(scratch / "a.jsonl", [event(1, "A/B")])
    missed, found = (flightrec("dump", path, "--event", name) for name in ("http.request", "A/*"))
    assert "no event matches" in missed.stderr and not missed.stdout and not found.stderr


def test_a_cut_id_is_answered_with_the_snapshot_that_it_begins(scratch):
    for name in ("20260102T030405Z-lock-contention", "20260102T030408Z-gc"):
        write_snapshot(scratch / "snapshots" / name, [event(1, "A/B")], 1)
    assert "Z-lock-contention?" in flightrec("show", "--dir", scratch, "20260102T030405Z-lo", status=1).stderr
