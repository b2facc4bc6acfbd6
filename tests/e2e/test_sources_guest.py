"""Sources that need a machine to themselves: exits machine-wide, an OOM kill, CPU quotas and a slow disk."""

import json
import re
import statistics
from pathlib import Path

import pytest

from harness.dotnet import dotnet_app
from harness.firings import reasons, replayed
from harness.guest import Guest
from harness.program import BUILD, PROGRAM, dump, manifest, require_tool

# With the sanitizers, each command takes many seconds in the emulated guest.
pytestmark = [pytest.mark.slow, pytest.mark.build_independent]

VICTIM = BUILD / "tests" / "apps" / "victim" / "victim"
HELPERS = """
export FLIGHTREC_DIR=/tmp/agent
record() {
    flightrec run -s kernel.size=2MB -s user.size=2MB -s snapshots.min_free=0 -s snapshots.after=0 \\
        -s triggers.timeout=30s "$@" 2>>/out/log &
    starts=$((starts + 1))
    wait_for logged "recording the" $starts
    flightrec status >/dev/null || [ $? = 1 ]
}
logged() { [ "$(grep -c "$1" /out/log)" -ge "$2" ]; }
saved() { ls -d $FLIGHTREC_DIR/snapshots/*$1; }
keep() { flightrec stop; mv $FLIGHTREC_DIR/snapshots /out/$1; }
trap '[ $? = 0 ] || cat /out/log' EXIT
"""


def test_each_way_to_end_is_told_once_and_only_crashes_are_saved(scratch):
    ways = {"ok": "ok 0", "error": "error 3", "terminated": "killed 15", "graceful": "ok 0", "killed": "killed 9"}
    ways |= {"outlived": "error 4", "segfault": "crash 11", "hog": "oom 9"}
    script = f"""
    echo +memory > /sys/fs/cgroup/cgroup.subtree_control
    mkdir /sys/fs/cgroup/small
    echo 30M > /sys/fs/cgroup/small/memory.max
    record crash --target victim -s snapshots.cooldown=0 -e '
        on("process.start"):each(function(e) print("started " .. e.pid) end)
        on("process.exit"):each(function(e) print("ended " .. e.pid .. " " .. e.cause .. " " ..
            tostring(e.code or e.signal)) end)'
    for way in {" ".join(ways)}; do
        [ $way != hog ] || wait_for saved crash
        sh -c 'echo $$ >> /out/pids; echo $$ > /sys/fs/cgroup/small/cgroup.procs; exec victim $0' $way || true
    done
    wait_for logged "ended [0-9]" {len(ways)}
    keep crashes

    flightrec run crash -s kernel.size=2MB -s user.size=2MB -s snapshots.min_free=0 -s snapshots.cooldown=0 \\
        -s triggers.timeout=30s -- sh -c 'for way in ok terminated killed segfault error; do victim $way; done; true'
    mv $FLIGHTREC_DIR/snapshots /out/descendants
    """
    out = Guest(scratch, programs=[PROGRAM, VICTIM]).run(HELPERS + script)
    pids, log = (out / "pids").read_text().split(), (out / "log").read_text().splitlines()

    def told(word):
        return sorted(found[1] for line in log if (found := re.search(rf"{word} (\d.*)", line)))

    assert told("started") == sorted(pids)
    assert told("ended") == sorted(f"{pid} {ending}" for pid, ending in zip(pids, ways.values()))
    crashed, starved = sorted((out / "crashes").iterdir())
    assert reasons(crashed) == [f"victim (pid {pids[-2]}) ended: crash"]
    assert reasons(starved) == [f"victim (pid {pids[-1]}) ended: oom"]
    assert dump(starved, "--event", "kernel/oom:mark_victim")
    assert dump(starved, "--event", "kernel/sched:sched_process_exec", "--pid", pids[-1])
    (descendant,) = (out / "descendants").iterdir()
    assert replayed(descendant, 'on("process.crash")', "{process} {signal}") == ["victim 11"]


def test_cpu_is_measured_against_the_quota_of_either_cgroup_version(scratch):
    script = """
    measure() {
        victim spin &
        spinner=$!
        echo $spinner > $1/cgroup.procs
        record high-cpu --set hold=1s -s snapshots.cooldown=0 --pid $spinner -s kernel.enabled=no
        wait_for saved high-cpu
        keep $2
        kill $spinner
    }
    mkdir /tmp/cpu
    mount -t cgroup -o cpu none /tmp/cpu
    mkdir /tmp/cpu/half
    echo 25000 > /tmp/cpu/half/cpu.cfs_quota_us
    measure /tmp/cpu/half 1
    wait_for rmdir /tmp/cpu/half
    sleep 1
    umount /tmp/cpu

    wait_for sh -c 'echo +cpu > /sys/fs/cgroup/cgroup.subtree_control'
    mkdir -p /sys/fs/cgroup/pod/app
    echo 50000 100000 > /sys/fs/cgroup/pod/cpu.max
    measure /sys/fs/cgroup/pod/app 2
    """
    out = Guest(scratch, programs=[PROGRAM, VICTIM]).run(HELPERS + script)
    for version in "12":
        (snapshot,) = (out / version).iterdir()
        high = [value for value in map(float, replayed(snapshot, 'metric("process.cpu")', "{value}")) if value > 90]
        assert statistics.median(high) < 125


@pytest.mark.parametrize("choice", ["--pid $worker", ""], ids=["target", "machine"])
def test_slow_disk_fires_on_a_throttled_write_and_on_nothing_else(scratch, choice):
    """The filler makes the agent's own snapshot take seconds on this disk. Nothing else writes meanwhile."""
    filler = json.dumps({"provider": "Filler", "event": "Line", "fields": {"text": "x" * 1000}})
    script = f"""
    export FLIGHTREC_DIR=/disk/agent
    echo 0 > /proc/sys/vm/dirty_writeback_centisecs
    mkfifo jobs
    sh < jobs &
    worker=$!
    exec 7> jobs
    record slow-disk --set limit=1500ms {choice} -s agent.ring_dir=/tmp/rings -s snapshots.cooldown=0
    echo '/bin/dd if=/dev/vdb of=/dev/null bs=4k count=50 iflag=direct; touch read' >&7
    wait_for ls read
    yes '{filler}' | head -n 900 | flightrec emit -
    flightrec snapshot
    sleep 2
    flightrec status --json > /out/healthy.json
    echo '/bin/dd if=/dev/zero of=/disk/big bs=1M count=2 oflag=direct' >&7
    wait_for logged "a write on disk .* by dd took longer than 1500ms" 1
    flightrec stop
    cp -r $FLIGHTREC_DIR/snapshots /out
    """
    guest = Guest(scratch, programs=[PROGRAM], disk="64M", throttle={"bps-write": 300_000})
    out = guest.run(HELPERS + script)
    (rule,) = json.loads((out / "healthy.json").read_text())["rules"]
    assert rule["seen"] >= 50 and rule["fired"] == 0
    snapshot = min((out / "snapshots").glob("*slow-disk*"))
    assert replayed(snapshot, 'span("disk.io", { op = "read", process = "dd" })', "{bytes}").count("4096") >= 50


def shop_files():
    """Shop and the installed runtime, by their paths in the guest."""
    home = Path(require_tool("dotnet")).resolve().parent
    runtime = [home / "dotnet", *home.glob("host/fxr/*/*"), *home.glob("shared/*/*/*")]
    files = {f"/dotnet/{path.relative_to(home)}": path for path in runtime if path.is_file()}
    return files | {f"/shop/{path.name}": path for path in dotnet_app("Shop").parent.glob("Shop.*")}


def test_disk_during_request_fires_on_both_at_once_and_on_neither_alone(scratch):
    """First a quick write in a request, a slow request with no write, and a slow write with no request."""
    script = """
    echo 0 > /proc/sys/vm/dirty_writeback_centisecs
    mkfifo input jobs
    (cd /disk; exec /dotnet/dotnet /shop/Shop.dll --contentRoot /shop) < input > ready &
    exec 6> input
    sh < jobs &
    worker=$!
    exec 7> jobs
    wait_for grep ready ready
    read -r _ shop port < ready
    get() { wget -q -O /dev/null http://127.0.0.1:$port/$1; }
    get save/4
    record disk-during-request --set disk=2s --pid $shop --pid $worker -s snapshots.timeout=60s -e '
        span("http.request"):each(function(e) print("answered " .. e.path) end)
        span("disk.io"):slower("2s"):each(function(e) print("held up " .. e.process) end)'
    answered() { get ok; logged "answered /ok" 1; }
    wait_for answered

    get save/4
    get slow/1500
    wait_for logged "answered /slow" 1
    echo '/bin/dd if=/dev/zero of=/disk/big bs=1M count=3 oflag=direct; sync; touch written' >&7
    wait_for ls written
    wait_for logged "held up dd" 1
    flightrec status --json > /out/healthy.json || [ $? = 1 ]

    get save/3000
    wait_for saved disk-during-request
    keep snapshots
    """
    guest = Guest(scratch, programs=[PROGRAM], files=shop_files(), disk="64M", throttle={"bps-write": 300_000})
    out = guest.run(HELPERS + script)
    rules = {rule["name"]: rule for rule in json.loads((out / "healthy.json").read_text())["rules"]}
    assert rules["disk-during-request"]["seen"] > 0 and rules["disk-during-request"]["fired"] == 0
    (snapshot,) = (out / "snapshots").iterdir()
    assert reasons(snapshot)[0].endswith("took longer than 2s during a slow request")
    assert "/save/3000" in json.dumps(manifest(snapshot)["firings"][0]["evidence"])
