"""The workload, and the kernel tracers that it runs under. Each traces that one process."""

import contextlib
import os
import signal
import subprocess
import time

from bench.measure import cpu_ns, family
from harness.program import BUILD, require_tool, require_tracefs

TOOLS = BUILD / "tests" / "bench"
GETPPID = "syscalls:sys_enter_getppid"
SWITCH = "sched:sched_switch"
LOAD_CPU = os.cpu_count() - 1
# Longer than any recorder here waits before it drains.
DRAIN_SECONDS = 0.4


class Load:
    def __init__(self, processes):
        require_tracefs()
        self.process = processes.start(TOOLS / "bench_load")
        self.pid = int(self.process.stdout.readline().split()[1])

    def run(self, command):
        """The nanoseconds that it took."""
        self.process.stdin.write(command + "\n")
        self.process.stdin.flush()
        return int(self.process.stdout.readline())

    def cpu_during(self, command, pid):
        """The CPU time of a recorder and its children while the command runs and its events are drained."""
        pids = family(pid)
        before = cpu_ns(*pids)
        self.run(command)
        time.sleep(DRAIN_SECONDS)
        return cpu_ns(*pids) - before


def start_flightrec(processes, load, event, *arguments, size="64MB"):
    settings = ["-s", f"kernel.events={event}", "-s", f"kernel.size={size}"]
    return processes.agent("--pid", load.pid, *settings, *arguments, kernel=True)


def assert_nothing_lost(agent):
    status = agent.status()
    assert not any(session["lost"] for session in status["sessions"].values()), status["problems"]
    assert not any(rule["dropped"] for rule in status["rules"]), status["problems"]
    return status


@contextlib.contextmanager
def bare_instance(processes, load, event, kilobytes):
    """A tracefs instance that nobody reads."""
    mount = processes.scratch / "tracefs"
    mount.mkdir()
    subprocess.run(["mount", "-t", "tracefs", "nodev", mount], check=True)
    instance = mount / "instances" / f"flightrec_bench_{os.getpid()}"
    try:
        instance.mkdir()
        (instance / "trace_clock").write_text("mono")
        (instance / f"per_cpu/cpu{LOAD_CPU}/buffer_size_kb").write_text(str(kilobytes))
        (instance / "set_event_pid").write_text(" ".join(os.listdir(f"/proc/{load.pid}/task")))
        (instance / "events" / event.replace(":", "/") / "enable").write_text("1")
        yield instance
    finally:
        with contextlib.suppress(FileNotFoundError):
            instance.rmdir()
        subprocess.run(["umount", mount], check=True)


@contextlib.contextmanager
def perf_record(processes, load, event, *options):
    """Writes perf.data in the run's folder."""
    commands, answers = os.pipe(), os.pipe()
    line = [require_tool("perf"), "record", "-q", "--no-bpf-event", "-B", "-N", "-e", event, "-p", load.pid, *options]
    control = [f"--control=fd:{commands[0]},{answers[1]}", "-D", "-1", "-o", processes.scratch / "perf.data"]
    perf = processes.start(*line, *control, pass_fds=(commands[0], answers[1]), stderr=subprocess.DEVNULL)
    os.close(commands[0])
    os.close(answers[1])
    os.write(commands[1], b"enable\n")
    assert os.read(answers[0], 16).startswith(b"ack"), "perf record does not start"
    yield perf
    perf.send_signal(signal.SIGINT)
    perf.wait()
    os.close(commands[1])
    os.close(answers[0])
