"""flightrec.exe as it is shipped. Wine's ETW calls report success and do nothing, which it has to notice."""

import json
import re
import subprocess
from pathlib import Path
import pytest

from harness.program import json_lines, require_data, require_tool
from harness.tracedat import PAGE, page, version_7
from harness.wine import SHIPPED, WINDOWS_BUILD, build

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]

LINES = "".join(
    json.dumps({"time": f"2026-01-02T03:04:0{n}Z", "provider": "Shöp", "event": "Sale", "fields": {"n": n}}) + "\n"
    for n in range(3)
)


def vetted_imports():
    sections = re.findall(r"^\[(\S+) .*\]([^[]*)", Path(__file__).with_name("vetted_imports.txt").read_text(), re.M)
    return {(library, name) for library, names in sections for name in names.split()}


def test_needs_only_what_server_2016_has_and_holds_no_model():
    build("flightrec")
    command = [require_tool("x86_64-w64-mingw32-objdump"), "-p", WINDOWS_BUILD / SHIPPED]
    headers = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    tables = re.findall(r"DLL Name: (\S+)\n.*\n((?:\t.*\n)+)", headers)
    imports = {(library.lower(), row.split()[2]) for library, rows in tables for row in rows.splitlines()}
    assert len(tables) == headers.count("DLL Name:") and ("advapi32.dll", "StartTraceW") in imports
    assert sorted(imports - vetted_imports()) == [], "Server 2016 may lack these: see vetted_imports.txt"
    assert b"ETW_MODEL_PORT" not in (WINDOWS_BUILD / SHIPPED).read_bytes()


def test_says_that_etw_is_not_working(wine, scratch):
    assert "ETW is not working" in wine.run(SHIPPED, "run", "--dir", scratch / "agent", status=1).stderr
    assert "ETW is not working" in wine.run(SHIPPED, "selftest", status=1).stdout
    assert "ETW is not working" in wine.run(SHIPPED, "doctor", "--dir", scratch / "agent", status=1).stdout
    wine.run(SHIPPED, "status", "--dir", scratch / "agent", status=3)


def test_check_gives_the_sessions_and_their_memory(wine, scratch):
    options = ["--dir", scratch / "agent", "-s", "kernel.memory=32MB", "--target", "Orders"]
    said = " ".join(wine.run(SHIPPED, "check", *options, "slow-request").stdout.split())
    assert re.search(r"-kernel has \d+ to 512 buffers of 64KB in non-paged memory: 32MB at most", said), said
    assert "ETW records the kernel events of other processes too" in said
    assert not (scratch / "agent").exists()
    refusal = wine.run(SHIPPED, "check", "-s", "kernel.events=DiskIO/Raed", status=2).stderr
    assert "did you mean DiskIO/Read" in refusal


def test_reads_real_traces(wine):
    folder = require_data("etl")
    trace = min(folder.glob("krabsetw/**/*.etl"), key=lambda path: path.stat().st_size)
    events = json_lines(wine.run(SHIPPED, "dump", trace, "--json").stdout)
    assert events and events[0]["event"] == "EventTrace"
    assert json.loads(wine.run(SHIPPED, "verify", trace, "--json").stdout)["events"] == len(events)


def test_reads_a_compressed_trace_dat(wine, scratch):
    for compression in "zlib", "zstd":
        (scratch / "test.dat").write_bytes(version_7(compression, [(PAGE, {0: [page()]})]))
        assert wine.run(SHIPPED, "dump", scratch / "test.dat").stdout.count("demo:tick") == 2


def test_unicode_and_long_paths(wine, scratch):
    folder = scratch.joinpath(*["Überwachung 記録 " + "x" * 50] * 5)
    folder.mkdir(parents=True)
    (folder / "événements.jsonl").write_text(LINES)
    (folder / "règle.lua").write_text('on("Shöp/Sale", { n = 1 }):snapshot({ reason = "vendu {n} €" })')
    replay = wine.run(SHIPPED, "replay", folder / "règle.lua", "--from", folder / "événements.jsonl", "--json")
    assert [(firing["rule"], firing["reason"]) for firing in json_lines(replay.stdout)] == [("règle", "vendu 1 €")]
    wine.run(SHIPPED, "export", folder / "événements.jsonl", "-o", folder / "追跡.json")
    assert "Sale" in (folder / "追跡.json").read_text()


def test_a_script_cannot_run_away(wine, scratch):
    (scratch / "events.jsonl").write_text(LINES)
    for body, complaint in (("while true do end", "timeout"), ("t = {} while true do t[#t + 1] = {} end", "memory")):
        rule = f'on("Shöp/Sale"):each(function() {body} end)'
        limit = "triggers.timeout=200ms" if complaint == "timeout" else "triggers.timeout=30s"
        result = wine.run(SHIPPED, "replay", "-e", rule, "-s", limit, "--from", scratch / "events.jsonl", status=1)
        assert f"triggers.{complaint}" in result.stderr


def test_a_folder_that_others_can_write_to_is_refused(wine, scratch):
    (scratch / "open").mkdir()
    (scratch / "open").chmod(0o777)
    assert "can be written by" in wine.run(SHIPPED, "run", "--dir", scratch / "open", status=1).stderr


def test_a_folder_that_others_use_is_refused_and_left_open(wine, scratch):
    (scratch / "data").mkdir()
    (scratch / "data").chmod(0o755)
    (scratch / "data" / "orders.db").touch()
    assert "can be read by" in wine.run(SHIPPED, "run", "--dir", scratch / "data", status=1).stderr
    assert (scratch / "data").stat().st_mode & 0o777 == 0o755
