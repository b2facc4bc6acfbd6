"""EventPipe's buffers are the application's own memory, and are sized by what it can spare."""

import ctypes
import json
import re
import subprocess
from pathlib import Path

import pytest

from harness.dotnet import dotnet_app
from harness.faults import require_private_mounts
from harness.guest import Guest
from harness.orders import dotnet_host, start_orders
from harness.program import PROGRAM, dump, manifest, wait_until
from harness.quirks import start_quirks

CLONE_NEWNS = 0x20000
MEGABYTE = 1 << 20


def peak(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def streaming_threads(pid):
    listing = subprocess.run(["ps", "-L", "-o", "tid,comm", "-p", str(pid)], capture_output=True, text=True).stdout
    return {line for line in listing.splitlines() if "EventPipe" in line}


def write_meminfo(processes, available):
    """Of a machine that has this many megabytes to spare, all but one of them as file cache."""
    path = processes.scratch / "meminfo"
    path.write_text(f"MemTotal: 16777216 kB\nMemFree: 1024 kB\nMemAvailable: {available * 1024} kB\n")
    return path


def agent_that_sees(processes, available, pid, *arguments):
    require_private_mounts()
    meminfo = write_meminfo(processes, available)

    def mask():
        assert ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0
        subprocess.run(["mount", "--bind", meminfo, "/proc/meminfo"], check=True)

    agent = processes.agent("--pid", pid, "-s", "snapshots.timeout=60s", *arguments, preexec_fn=mask)
    agent.wait_attached(pid)
    return agent


def test_a_flood_takes_a_quarter_of_the_headroom_and_the_rest_is_counted(processes):
    app = start_orders(processes)
    app.do("padded 10 10000")
    agent = agent_that_sees(processes, 32, app.pid, "--provider", "Acme-Orders", "-s", "user.size=64MB")
    before = peak(app.pid)
    app.do("padded 20000 10000")
    grown = peak(app.pid) - before
    print(f"400 MB of events grew it by {grown / MEGABYTE:.1f} MB")
    assert 4 * MEGABYTE < grown < 20 * MEGABYTE
    assert manifest(agent.snapshot())["sessions"]["user"]["lost"] > 0


def test_a_heap_too_large_for_the_headroom_is_marked_incomplete(processes):
    app = start_quirks(processes)
    app.do("chain 500000")
    snapshot = agent_that_sees(processes, 16, app.pid).snapshot("--collect", "heap")
    assert "is incomplete: its list of objects did not fit in the 8" in " ".join(manifest(snapshot)["warnings"])
    (summary,) = [event["fields"] for event in dump(snapshot, "--event", "heap/summary")]
    assert 0 < summary["objects"] < 500000 and not summary["complete"]


@pytest.mark.slow
def test_an_application_near_its_cgroups_limit_survives_a_flood(scratch):
    """The agent stands still for a second, as on a busy machine. With a buffer of 128 MB that is the end of it."""
    host, built = Path(dotnet_host(8)).parent, dotnet_app("Orders").parent
    parts = [host / "dotnet", *host.glob("host/**/*.so"), *host.glob("shared/Microsoft.NETCore.App/*/*")]
    files = {f"/opt/{path.relative_to(host)}": path for path in parts if "traceptprovider" not in path.name}
    files |= {f"/app/{path.name}": path for path in built.iterdir()}
    files |= {f"/lib/{name}": host.parent / name for name in ("libstdc++.so.6", "libgcc_s.so.1")}
    script = """
    echo +memory > /sys/fs/cgroup/cgroup.subtree_control
    for memory in auto 128MB; do
        group=/sys/fs/cgroup/$memory
        mkdir $group
        echo 64M > $group/memory.max
        mkfifo $memory.in
        sh -c "echo \\$\\$ > $group/cgroup.procs; exec /opt/dotnet /app/Orders.dll" < $memory.in > $memory.out &
        app=$!
        exec 3> $memory.in
        echo padded 1 30000 >&3
        wait_for grep -q done $memory.out
        flightrec run --dir $memory --pid $app --provider Acme-Orders -s user.memory=$memory -s kernel.enabled=no \\
            -s user.size=4MB -s snapshots.min_free=0 -s snapshots.timeout=60s 3>&- &
        agent=$!
        wait_for sh -c "flightrec status --dir $memory --json | grep -q '\\"events\\"[^}]*\\"lost\\"'"
        before=$(cat $group/memory.peak)
        kill -STOP $agent
        echo padded 3000 30000 >&3
        sleep 1
        kill -CONT $agent
        wait_for sh -c "[ \\$(grep -c done $memory.out) = 2 ] || grep -q 'oom_kill 1' $group/memory.events"
        echo "[$before, $(cat $group/memory.peak), $(sed -n 's/oom_kill //p' $group/memory.events)]" > /out/$memory
        exec 3>&-
        wait $agent
    done
    """
    out = Guest(scratch, programs=[PROGRAM], files=files).run(script)
    before, after, kills = json.loads((out / "auto").read_text())
    print(f"it grew from {before / MEGABYTE:.1f} to {after / MEGABYTE:.1f} MB")
    assert kills == 0 and after - before < 12 * MEGABYTE
    assert json.loads((out / "128MB").read_text())[2] == 1


@pytest.mark.slow
def test_the_buffer_shrinks_as_the_headroom_does(processes):
    app = start_orders(processes)
    app.do("padded 10 10000")
    agent = agent_that_sees(processes, 4096, app.pid, "--provider", "Acme-Orders", "-s", "snapshots.collect=none")
    threads = streaming_threads(app.pid)
    write_meminfo(processes, 32)
    wait_until(lambda: (now := streaming_threads(app.pid)) != threads and len(now) == len(threads), "a new session")
    before = peak(app.pid)
    app.do("padded 20000 10000")
    assert peak(app.pid) - before < 20 * MEGABYTE and agent.status()["processes"]
