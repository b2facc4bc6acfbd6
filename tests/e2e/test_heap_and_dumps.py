"""What is taken only on request: the heap, and dumps."""

import json
import os
import signal
import subprocess
import zipfile
from pathlib import Path

import pytest

from harness.dotnet import dotnet_app
from harness.faults import require_private_mounts
from harness.firings import assert_told
from harness.orders import Orders, dotnet_host, dotnet_tool, eventpipe_sessions, run_tool
from harness.program import PROGRAM, dump, flightrec, manifest, require_tool, wait_until
from harness.quirks import RUNTIMES, attach_quirks, start_quirks

ORDER_PATH = "System.Collections.Generic.List`1[Quirks.Order] > Quirks.Order[] > Quirks.Order > System.Byte[]"
LINES_SIZE = 1024  # An array of 1,000 bytes, with its header.


def heap(snapshot, kind):
    return [event["fields"] for event in dump(snapshot) if (event["provider"], event["event"]) == ("heap", kind)]


def part(snapshot, name):
    return next(each for each in manifest(snapshot)["parts"] if each["name"] == name)


def warnings(snapshot):
    return " ".join(manifest(snapshot)["warnings"])


@RUNTIMES
def test_the_heap_names_what_survives_and_what_keeps_it(processes, version):
    app, agent = attach_quirks(processes, "-e", 'span("http.request"):each(function() end)', version=version)
    app.do("hoard 5000", "chain 100000", "hold 250000")
    assert not heap(agent.snapshot(), "type") and app.do("collections") == ["0"]
    sessions = eventpipe_sessions(app.pid)

    for _ in range(2):  # The runtime remembers which types it has named.
        snapshot = agent.snapshot("--collect", "heap")
        types = {each["type"]: each["objects"] for each in heap(snapshot, "type")}
        assert (types["Quirks.Order"], types["Quirks.Link"]) == (5000, 100000) and "Quirks.Garbage" not in types
        paths = heap(snapshot, "path")
        assert [(each["root"], each["path"], each["objects"]) for each in paths[:2]] == [
            ("static s_orders", ORDER_PATH, 5000),
            ("static s_chain", "Quirks.Link", 100000),
        ]
        assert paths[0]["bytes"] == 5000 * LINES_SIZE and heap(snapshot, "summary")[0]["complete"]
        assert paths[2]["root"] == "a local variable" and paths[2]["path"].endswith("Quirks.Basket > System.Int32[]")
        assert paths[3]["path"].endswith("Quirks.Order > Quirks.Receipt > System.Int64[]")
        assert "heap" not in warnings(snapshot) and "Another tool" not in warnings(snapshot)
    assert f"5,000 x System.Byte[]: static s_orders > {ORDER_PATH}" in flightrec("show", snapshot).stdout
    flightrec("pack", snapshot, "--redact", "-o", processes.scratch / "redacted.zip")
    assert heap(processes.scratch / "redacted.zip", "path")[:2] == paths[:2]
    wait_until(lambda: eventpipe_sessions(app.pid) <= sessions, "the walk's sessions to end")


def test_explain_names_the_root_of_memory_that_grew_before_the_agent_came(processes):
    app = start_quirks(processes)
    app.do("hoard 100000")
    rule = 'metric("process.memory"):above("100MB"):snapshot({ collect = "heap" })'
    agent = processes.agent("--pid", app.pid, "-s", "snapshots.timeout=60s", "-e", rule)
    finding = json.loads(flightrec("explain", agent.wait_snapshots()[0], "--json").stdout)["findings"][0]
    assert (finding["kind"], finding["culprit"], finding["confidence"]) == ("memory", "static s_orders", "high")
    assert "System.Byte[]" in finding["summary"]


@pytest.mark.slow
def test_explain_does_not_blame_the_application_for_the_walks_pause(processes):
    app, agent = attach_quirks(processes)
    app.do("chain 4000000")
    walked = agent.snapshot("--collect", "heap")
    pauses = json.loads(flightrec("show", walked, "--json").stdout)["slowest_spans"]
    assert "reason=induced" in str([each["label"] for each in pauses if each["ms"] > 200])
    for snapshot in (walked, agent.snapshot()):
        assert "GC.Collect" not in flightrec("explain", snapshot).stdout


@pytest.mark.slow
@pytest.mark.parametrize("version, kind", [(None, "mini"), (None, "heap"), (8, "full")])
def test_dotnet_dump_opens_a_dump(processes, version, kind):
    app, agent = attach_quirks(processes, "-s", f"snapshots.collect=dump:{kind}", version=version)
    app.do("hoard 1234", "park 1")
    snapshot = agent.snapshot()
    assert part(snapshot, "dump")["files"] == [f"dumps/Quirks-{app.pid}.dmp"], warnings(snapshot)
    commands = ["-c", "clrstack -all", *["-c", "dumpheap -stat -type Quirks.Order"] * (kind != "mini"), "-c", "exit"]
    printed = run_tool(*dotnet_tool("dotnet-dump"), "analyze", snapshot / f"dumps/Quirks-{app.pid}.dmp", *commands)
    assert "Quirks.Program.Park()" in printed
    assert kind == "mini" or any(line.split()[1::2] == ["1,234", "Quirks.Order"] for line in printed.splitlines())


def test_a_dump_comes_out_of_a_container_and_stays_out_of_a_pack(processes, scratch):
    require_private_mounts()
    (private := scratch / "100%").mkdir()
    namespaces = [require_tool("unshare"), "--fork", "--kill-child", "--pid", "--mount", "--mount-proc"]
    script = 'mount -t tmpfs none "$TMPDIR" && exec "$@"'
    line = [*namespaces, "sh", "-c", script, "sh", dotnet_host(), dotnet_app("Quirks")]
    app = Orders(processes.start(*line, env=os.environ | {"TMPDIR": str(private)}))
    pid = int(Path(f"/proc/{app.process.pid}/task/{app.process.pid}/children").read_text())
    rule = 'on("Acme-Plain/Reply"):snapshot({ collect = "dump:mini" })'
    agent = processes.agent("--pid", pid, "-s", "snapshots.timeout=60s", "-e", rule)
    agent.wait_attached(pid)
    app.do("reply 1")

    snapshot, name = agent.wait_snapshots()[0], f"dumps/Quirks-{pid}.dmp"
    assert part(snapshot, "dump")["files"] == [name], warnings(snapshot)
    assert (snapshot / name).read_bytes()[:4] == b"\x7fELF" and (snapshot / name).stat().st_mode & 0o077 == 0
    assert not list(Path(f"/proc/{pid}/root{private}").glob("*.dmp"))
    assert name in flightrec("show", snapshot).stdout
    for mode in ([], ["--redact"]):
        packed = flightrec("pack", snapshot, "-o", scratch / f"{len(mode)}.zip", *mode)
        assert name in packed.stdout + packed.stderr
        assert not [each for each in zipfile.ZipFile(scratch / f"{len(mode)}.zip").namelist() if ".dmp" in each]


def test_a_dump_that_would_pass_a_limit_is_not_taken_and_the_rest_is_saved(processes):
    rule = 'on("Acme-Plain/Reply"):snapshot({ collect = "dump:heap" })'
    app, agent = attach_quirks(processes, "-s", "snapshots.max_total=60MB", "-e", rule)
    assert_told(agent, [("The next snapshot would have no dump", "snapshots.max_total")])
    app.do("reply 1")
    snapshot = agent.wait_snapshots()[0]
    assert f"no dump of Quirks (pid {app.pid})" in warnings(snapshot) and "snapshots.max_total" in warnings(snapshot)
    assert not part(snapshot, "dump")["files"] and "Reply" in [event["event"] for event in dump(snapshot)]
    assert not [line for line in app.do("collections") if "createdump" in line]


@pytest.mark.slow
def test_a_slow_dump_does_not_cost_the_snapshot_its_latest_events(processes):
    app, agent = attach_quirks(processes, "--provider", "Acme-Plain", "-s", "snapshots.timeout=2s")
    app.do("hoard 100000", "reply 1")
    asking = processes.start(PROGRAM, "snapshot", "--dir", agent.folder, "--collect", "dump:heap")
    tasks = Path(f"/proc/{app.pid}/task")
    writer = int(wait_until(lambda: "".join(each.read_text() for each in tasks.glob("*/children")), "createdump"))
    os.kill(writer, signal.SIGSTOP)
    with pytest.raises(subprocess.TimeoutExpired):
        asking.wait(3)
    os.kill(writer, signal.SIGCONT)
    snapshot = agent.wait_snapshots()[0]
    assert part(snapshot, "dump")["files"] and "did not answer" not in warnings(snapshot)
    assert "Reply" in [event["event"] for event in dump(snapshot)]


def test_a_process_with_no_room_for_its_dump_is_not_asked(processes, scratch):
    require_private_mounts()
    (private := scratch / "private").mkdir()
    script = 'mount -t tmpfs -o size=8M none "$TMPDIR" && mount -t tmpfs -o ro none /var/tmp && exec "$@"'
    line = [require_tool("unshare"), "--mount", "sh", "-c", script, "sh", dotnet_host(), dotnet_app("Quirks")]
    app, agent = attach_quirks(processes, command=line, TMPDIR=str(private))
    said = warnings(agent.snapshot("--collect", "dump:mini"))
    assert f"{private} is in memory and can spare" in said and "/var/tmp is read-only" in said
    assert not [line for line in app.do("collections") if "createdump" in line]


def test_what_cannot_be_taken_is_named(processes, scratch):
    sleeper = processes.start("sleep", 1000)
    said = warnings(processes.agent("--pid", sleeper.pid, folder="other").snapshot("--collect", "heap,dump:mini"))
    assert f"The heap of sleep (pid {sleeper.pid}) is missing: it is not a .NET process" in said
    assert f"There is no dump of sleep (pid {sleeper.pid}): it does not run on .NET" in said

    app, agent = attach_quirks(processes, "--pid", sleeper.pid, "-s", "snapshots.timeout=500ms")
    app.process.send_signal(signal.SIGSTOP)
    said = warnings(agent.snapshot("--collect", "heap,dump:mini"))
    assert f"The heap of Quirks (pid {app.pid}) is missing: it did not answer" in said
    assert f"There is no dump of Quirks (pid {app.pid}): there was no answer" in said
    app.process.send_signal(signal.SIGCONT)
    printed = []
    wait_until(lambda: printed.extend(app.do("collections")) or "successfully" in str(printed), "the late dump")
    wait_until(lambda: not list(scratch.glob("*.dmp")), "the late dump to be removed")
