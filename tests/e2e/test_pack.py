"""pack and its preview."""

import json
import zipfile

import pytest

from harness.program import dump, flightrec
from harness.snapshots import event, exception, request, write_lines, write_snapshot

EXTRAS = {"settings.ini": "[agent]\n", "scripts/slow.lua": "-- a rule\n", "attachments/app.log": "a line\n"}


def names_in(path):
    with zipfile.ZipFile(path) as archive:
        assert archive.testzip() is None
        return set(archive.namelist())


def test_a_real_snapshot_packs_with_all_that_a_vendor_needs(processes, scratch):
    (scratch / "rule.lua").write_text('on("Acme/Failed"):snapshot()\n')
    agent = processes.agent(scratch / "rule.lua")
    agent.ask("emit", "Acme/Failed", "code=503")
    (snapshot,) = agent.wait_snapshots()
    agent.stop()
    packed = scratch / "incident.zip"
    assert agent.ask("pack", "latest", "-o", packed).stdout == f"{packed}\n"
    assert names_in(packed) >= {"snapshot.json", "user.jsonl", "report.html", "settings.ini", "agent.log"}
    assert [name for name in names_in(packed) if name.startswith("scripts/") and name.endswith("rule.lua")]
    assert dump(packed) == dump(snapshot) and flightrec("show", packed).stdout == flightrec("show", snapshot).stdout
    assert packed.stat().st_mode & 0o077 == 0
    flightrec("verify", packed)

    flightrec("pack", packed, "-o", scratch / "again.zip")
    assert names_in(scratch / "again.zip") == names_in(packed)


def test_only_what_belongs_to_the_input_is_packed(scratch):
    (scratch / "logs").mkdir()
    write_lines(scratch / "logs" / "a.jsonl", [event(1, "A/B")])
    for stranger in ("logs/diary.txt", "agent.log"):
        (scratch / stranger).write_text("private")
    flightrec("pack", scratch / "logs", "-o", scratch / "a.zip", "--dir", scratch)
    assert names_in(scratch / "a.zip") == {"a.jsonl", "report.html"}


def test_what_shrinks_best_can_still_be_read(scratch):
    folder = write_snapshot(scratch / "s", [event(1, "A/B")], 1, extras={"attachments/zeros": "\0" * (70 << 20)})
    flightrec("pack", folder, "-o", scratch / "a.zip")
    assert "2 files match" in flightrec("verify", scratch / "a.zip").stdout


def test_the_preview_lists_what_is_sensitive_and_writes_nothing(scratch):
    events = [*request(1, 1, "/users/7"), exception(2, "System.IO.IOException", "disk on fire")]
    events += [event(3, "kernel/Process/Start", {"CommandLine": "tool.exe /x"})]
    events += [event(4, "Acme/Call", {"target": "https://shop.example/a?token=hunter2"})]
    events += [event(4, "kernel/syscalls:sys_enter_write", {"fd": 7, "__buf_val": "PIN 1234"})]
    folder = write_snapshot(scratch / "s", events, 4, extras=EXTRAS)
    text = flightrec("pack", folder, "--preview", "-o", scratch / "a.zip").stdout
    assert "tool.exe /x" in text and "hunter2" not in text and not (scratch / "a.zip").exists()
    survey = json.loads(flightrec("pack", folder, "--preview", "--json").stdout)
    counts = {entry["kind"]: entry["count"] for entry in survey["sensitive"]}
    expected = {"command lines": 1, "URLs": 3, "exception text": 2, "attachments": 1}
    expected["the first bytes that programs wrote to files and sockets"] = 1
    assert {kind: counts.get(kind) for kind in expected} == expected and "what may be passwords or keys" in counts
    assert {entry["name"] for entry in survey["files"]} == {"snapshot.json", "user.jsonl", *EXTRAS}


def test_the_preview_claims_nothing_that_is_not_there(scratch):
    path = write_lines(scratch / "a.jsonl", [event(1, "A/B", {"n": 1})])
    assert "Nothing in them looks sensitive" in flightrec("pack", path, "--preview").stdout


@pytest.mark.parametrize("command", ["pack", "report", "export"])
def test_the_output_is_asked_for_and_never_the_input(scratch, command):
    folder = write_snapshot(scratch / "s", [event(1, "A/B")], 1)
    assert "-o FILE" in flightrec(command, folder, status=2).stderr
    for name in ("user.jsonl", "snapshot.json"):
        assert "part of the input" in flightrec(command, folder, "-o", folder / name, status=2).stderr
    assert "is a folder" in flightrec(command, folder, "-o", scratch, status=2).stderr
    assert "nowhere" in flightrec(command, folder, "-o", scratch / "nowhere" / "x", status=1).stderr
    for _ in range(2):
        result = flightrec(command, folder, "-o", folder / "result", "--json")
        assert json.loads(result.stdout)["bytes"] == (folder / "result").stat().st_size and not result.stderr
    assert {path.name for path in folder.iterdir()} == {"user.jsonl", "snapshot.json", "result"}
