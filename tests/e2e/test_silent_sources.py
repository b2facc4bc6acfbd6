"""Each of the agent's and the kernel's sources is made unable to deliver, and `status` and `why` say why."""

import ctypes
import json
import os
import statistics
import subprocess
import sys

import pytest

from harness.faults import READ, STALL, FaultyDisk, require_private_mounts
from harness.firings import assert_told, reasons, replayed, rules_on
from harness.guest import Guest
from harness.kernel import in_tracefs
from harness.program import BUILD, PROGRAM, require_tool, require_tracefs, wait_until

CLONE_NEWNS, PR_CAPBSET_DROP = 0x20000, 24
CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH, CAP_SYS_ADMIN = 1, 2, 21
NOBODY = 65534


def test_a_kernel_source_with_the_kernel_session_off(processes):
    raw = rules_on('on("kernel/sched:sched_switch")', 'on("kernel/Process/Start")')
    agent = processes.agent("slow-disk", "-e", raw)
    off = "kernel.enabled = no"
    assert_told(agent, [("slow-disk cannot fire", "disk.io", off), ("inline cannot fire", "sched_switch", off)])
    assert "Process/Start" not in str(agent.status()["problems"])


KERNEL_SOURCES = ['span("disk.io")', 'on("kernel/sched:sched_switch")', 'on("process.exit")', 'on("process.crash")']


def test_kernel_sources_when_tracefs_is_out_of_reach(processes):
    require_private_mounts()
    libc = ctypes.CDLL(None)

    def confine():
        assert libc.unshare(CLONE_NEWNS) == 0
        subprocess.run(["mount", "-t", "tmpfs", "none", "/sys/kernel"], check=True)
        assert libc.prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN, 0, 0, 0) == 0

    agent = processes.agent("-e", rules_on(*KERNEL_SOURCES), "-s", "kernel.enabled=auto", preexec_fn=confine)
    assert_told(agent, [("There is no kernel session", "tracefs")])


def test_kernel_sources_when_another_program_stops_the_instance(processes):
    require_tracefs()
    agent = processes.agent("-e", rules_on(KERNEL_SOURCES[1], 'on("process.start")'), kernel=True)
    in_tracefs(f"echo 0 > instances/{agent.status()['details']['tracefs']['instance']}/tracing_on")
    assert_told(agent, [("has stopped the tracefs instance",)])


@pytest.mark.parametrize("others, kind", [([], "problems"), (["heartbeat"], "notes")], ids=["alone", "beside another"])
def test_sources_of_the_other_platform(processes, others, kind):
    rules = rules_on(r"metric([[perf/\Memory\Available Bytes]])", 'on("kernel/Process/Start")')
    agent = processes.agent("event-log", "-e", rules, *others)
    names = ["eventlog/Application", r"perf/\Memory\Available Bytes", "kernel/Process/Start"]
    assert_told(agent, [("cannot fire", f"this platform does not have {name}") for name in names], kind)
    assert agent.status()["healthy"] == bool(others)
    assert "never been seen" not in agent.ask("why", "inline").stdout


def test_metrics_and_logs_that_cannot_be_read(processes, scratch):
    require_private_mounts()
    target = processes.start("sleep", "1000", user=NOBODY)
    (closed := scratch / "closed").mkdir(0o700)
    (secret := scratch / "secret.log").touch(0o600)
    for path in (closed, secret):
        os.chown(path, NOBODY, NOBODY)
    os.mkfifo(scratch / "pipe.log")
    libc = ctypes.CDLL(None)

    def blind():
        assert libc.unshare(CLONE_NEWNS) == 0
        masks = [("/dev/null", "/proc/stat"), ("/dev/null", "/proc/meminfo"), (closed, "/proc/pressure")]
        for mask, path in [*masks, (secret, f"/proc/{target.pid}/schedstat")]:
            if os.path.exists(path):
                subprocess.run(["mount", "--bind", mask, path], check=True)
        for capability in (CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH):
            assert libc.prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0

    faults = {
        'metric("host.cpu")': ("host.cpu cannot", "/proc/stat"),
        'metric("host.memory")': ("host.memory cannot", "/proc/meminfo"),
        'metric("host.disk_free/absent")': ("host.disk_free/absent cannot", "no such file"),
        'metric("process.handles")': ("process.handles of sleep", "/fd: Permission denied"),
        'metric("process.busiest_thread")': ("process.busiest_thread of sleep", "/schedstat: Permission denied"),
        f'tail("{secret}")': (f"opening {secret}: permission denied",),
        f'tail("{closed}/*.log")': (f"listing {closed}/: permission denied",),
        f'tail("{scratch}/pipe.log")': ("pipe.log", "only files are followed"),
    }
    for name in ("cpu", "memory", "io"):
        faults[f'metric("host.{name}_pressure")'] = (f"host.{name}_pressure cannot", f"/proc/pressure/{name}")
    agent = processes.agent("--pid", target.pid, "-e", rules_on(*faults), preexec_fn=blind)
    assert_told(agent, list(faults.values()))


def test_a_log_on_a_disk_that_hangs(processes, scratch):
    disk = FaultyDisk(scratch)
    (log := scratch / "hung.log").touch()
    agent = processes.agent("log-line", "--set", f"path={log}", env=disk.environment)
    disk.fail(READ, "hung.log", STALL)
    log.write_text("an error\n")
    wait_until(disk.has_struck, "the read")
    assert_told(agent, [("hung.log", "has been stuck")])


def test_a_process_or_a_log_that_is_not_there_yet(processes, scratch):
    sources = ['metric("process.threads")', 'on("process.start")', f'tail("{scratch}/later.log")']
    agent = processes.agent("-e", rules_on(*sources))
    assert_told(agent, [("No running process matches",), ("No file matches", "later.log")], "notes")


def test_busy_thread_names_the_thread_that_spins(processes):
    program = """import sys, threading
def spin():
    print(threading.get_native_id(), flush=True)
    while True: pass
input(); threading.Thread(target=spin).start()"""
    process = processes.start(sys.executable, "-c", program)
    # The limit is low since other tests compete for the CPUs.
    params = [word for text in ("limit=5%", "hold=400ms", "every=200ms") for word in ("--set", text)]
    pressures = [f'metric("host.{name}_pressure", {{ every = "200ms" }})' for name in ("cpu", "memory", "io")]
    agent = processes.agent("busy-thread", *params, "-e", rules_on(*pressures), "--pid", process.pid)
    wait_until(lambda: agent.rule("busy-thread")["seen"] >= 4, "samples of the idle process")
    assert agent.rule("busy-thread")["fired"] == 0
    print(file=process.stdin, flush=True)
    spinner = int(process.stdout.readline())
    [snapshot] = agent.wait_snapshots()
    assert reasons(snapshot)[0].startswith(f"thread {spinner} of ") and spinner != process.pid
    for source in pressures if os.path.exists("/proc/pressure/cpu") else []:
        values = replayed(snapshot, source, "{value}")
        assert values and all(0 <= float(value) <= 100 for value in values)


def test_a_share_of_memory_is_far_off_for_a_small_process(processes):
    process = processes.start("sleep", "1000")
    agent = processes.agent("high-memory", "--set", "limit=80%", "--set", "every=50ms", "--pid", process.pid)
    wait_until(lambda: agent.rule("high-memory")["seen"] >= 3, "samples")
    assert agent.rule("high-memory")["fired"] == 0 and "highest 0." in agent.ask("why").stdout


@pytest.mark.slow
@pytest.mark.build_independent
def test_limits_are_found_from_a_cgroup_namespace_or_the_agent_says_why_not(scratch):
    """The agent runs as under `docker run --pid=host`. Then no process has the machine's cgroups mounted."""
    script = """
    export FLIGHTREC_DIR=/tmp/agent
    cd /sys/fs/cgroup
    echo +cpu +memory > cgroup.subtree_control
    mkdir -p system/pod/app system/agent
    echo +cpu +memory > system/cgroup.subtree_control
    echo 20000 100000 > system/pod/cpu.max
    echo 16M > system/pod/memory.max
    cd /tmp
    sh -c 'echo $$ > /sys/fs/cgroup/system/pod/app/cgroup.procs; exec victim spin' &
    spinner=$!
    echo $$ > /sys/fs/cgroup/system/agent/cgroup.procs
    contained() {
        /usr/local/bin/unshare -C -m \\
            sh -c 'umount /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup; exec "$@"' sh \\
            flightrec run -s kernel.enabled=no -s user.size=2MB -s snapshots.min_free=0 -s snapshots.after=0 \\
            -s triggers.timeout=30s -s causes.record=none -s snapshots.collect=none --pid $spinner \\
            high-cpu high-memory --set high-cpu.hold=2s --set high-memory.limit=2% \\
            -e 'metric("process.throttled"):each(function() end)' "$@" 2>>/out/log &
    }
    saved() { grep -q $1 $FLIGHTREC_DIR/snapshots/*/snapshot.json; }
    told() { flightrec status | grep -q "$1"; }
    trap '[ $? = 0 ] || cat /out/log' EXIT

    contained
    wait_for saved high-cpu
    wait_for saved high-memory
    flightrec status
    cp -r $(flightrec snapshot) /out/found
    flightrec stop

    umount /sys/fs/cgroup
    contained crash
    wait_for told "process.cpu of"
    flightrec status --json > /out/status.json || [ $? = 1 ]
    flightrec why > /out/why
    flightrec stop
    """
    programs = [PROGRAM, BUILD / "tests/apps/victim/victim", require_tool("unshare")]
    out = Guest(scratch, programs=programs).run(script)

    def samples(name, field):
        return [float(each) for each in replayed(out / "found", f'metric("process.{name}")', f"{{{field}}}")]

    assert set(samples("cpu", "limit")) == {0.2} and 80 < statistics.median(samples("cpu", "value")) < 125
    assert set(samples("memory", "limit")) == {16 << 20}
    assert statistics.median(samples("throttled", "value")) > 50
    problems, why = json.loads((out / "status.json").read_text())["problems"], (out / "why").read_text()
    for name in ("cpu", "memory", "throttled"):
        [problem] = [each for each in problems if each.startswith(f"process.{name} of victim")]
        assert "cgroup /../pod/app is in no mount" in problem and problem in why
    [problem] = [each for each in problems if "A crash of victim" in each]
    assert "Linux 6.15" in problem and problem in why
