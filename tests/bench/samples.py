"""What a CPU sample costs beside perf's, what an idle target costs, and the pause when threads' stacks are taken."""

import functools
import signal
import subprocess
import time

from bench.measure import ROUNDS, column, cpu_ns, interleave, memory_mb, report, stage
from harness.kernel import nanoseconds
from harness.program import dump, require_tool, wait_until
from harness.samples import sampling, start_burner, start_hot

BURN_SECONDS = 4
IDLE_SECONDS = 15
WATCHED_MS = 900  # The kernel stops a real-time thread that runs for 950 ms of a second.
PERF = "perf record --call-graph dwarf"


def warmed(processes, start):
    app = start(processes)
    app.do("burn 700")
    return app


def cpu_while_burning(app, recorder):
    """After a first run, in which a recorder reads the program's files."""
    app.do("burn 1000")
    before = cpu_ns(recorder.pid)
    app.do(f"burn {BURN_SECONDS * 1000}")
    return (cpu_ns(recorder.pid) - before) / 1000


def with_flightrec(start, rate):
    with stage() as processes:
        app = warmed(processes, start)
        agent = processes.agent("--pid", app.pid, *sampling(rate), "-s", "user.size=64MB")
        cpu = cpu_while_burning(app, agent.process)
        samples = agent.status()["details"]["samples"]
        stored = agent.folder.joinpath("user.ring").read_bytes().rstrip(b"\0")
        return cpu / (BURN_SECONDS * rate), len(stored) / samples["taken"]


def without_samples(start, rate):
    """What the agent uses anyway, such as to look for processes, divided alike."""
    with stage() as processes:
        app = warmed(processes, start)
        return cpu_while_burning(app, processes.agent("--pid", app.pid).process) / (BURN_SECONDS * rate), 0


def with_perf(start, rate):
    with stage() as processes:
        app, data = warmed(processes, start), processes.scratch / "perf.data"
        options = ["-q", "-e", "cpu-clock", "-F", rate, "--call-graph", "dwarf", "--no-buildid", "--no-bpf-event"]
        perf = processes.start(require_tool("perf"), "record", *options, "-p", app.pid, "-o", data)
        wait_until(lambda: data.exists() and data.stat().st_size, "perf to record")
        cpu = cpu_while_burning(app, perf)
        perf.send_signal(signal.SIGINT)
        perf.wait()
        taken = subprocess.run(["perf", "script", "-i", data, "-F", "tid", "-G"], capture_output=True, check=True)
        return cpu / (BURN_SECONDS * rate), data.stat().st_size / taken.stdout.count(b"\n")


def sample_cost():
    # perf 6.1 spins once a thread that it began with has ended, so these are kept from ending.
    lasting = {"DOTNET_TieredCompilation": "0", "DOTNET_ThreadPool_ThreadsToKeepAlive": "-1"}
    start_lasting = functools.partial(start_hot, **lasting)
    for name, start in {"native code without frame pointers": start_burner, ".NET": start_lasting}.items():
        for rate in (49, 999):
            runs = {"flightrec": with_flightrec, "flightrec, not sampling": without_samples, PERF: with_perf}
            contestants = {name: functools.partial(run, start, rate) for name, run in runs.items()}
            samples = interleave(contestants, min(ROUNDS, 3))
            title = f"for a sample of {name}, at {rate} a second"
            report(f"All the recorder's CPU in microseconds {title}", column(samples, 0), ("flightrec", "<=", 1, PERF))
            del samples["flightrec, not sampling"]
            report(f"Bytes {title}", column(samples, 1), ("flightrec", "<=", 0.1, PERF))


def idle_cost():
    def run(*options):
        with stage() as processes:
            burner = start_burner(processes, "bare", "idle 100")
            pid = processes.agent("--pid", burner.pid, *options).process.pid
            burner.do("burn 200")
            time.sleep(4)  # New processes are looked at more often.
            before = cpu_ns(pid)
            time.sleep(IDLE_SECONDS)
            return (cpu_ns(pid) - before) / IDLE_SECONDS / 1e7, memory_mb([pid], "Pss", "smaps_rollup")

    samples = interleave({"no samples": run, "samples": lambda: run(*sampling(49))}, min(ROUNDS, 3))
    report("The agent's CPU in % of a core, on an idle process of 100 threads", column(samples, 0))
    report("Its memory in MB", column(samples, 1))


def stacks_pause():
    def longest_pause(threads, collect):
        with stage() as processes:
            hot = start_hot(processes)
            hot.do(f"idle {threads}", "pauses 500")
            agent = processes.agent("--pid", hot.pid, "-s", f"snapshots.collect={collect}")
            hot.do("pauses 1000")
            # So that what it sees is a pause, and not a wait for a CPU.
            subprocess.run([require_tool("chrt"), "--fifo", "--reset-on-fork", "-p", "1", str(hot.pid)], check=True)
            end = time.time_ns() + WATCHED_MS * 10**6
            hot.send(f"pauses {WATCHED_MS}")
            snapshot = agent.snapshot()
            pause = float(hot.wait_done()[0])
            sweep = dump(snapshot, "--event", "Microsoft-DotNETCore-SampleProfiler/*")
            assert collect == "none" or len(sweep) > threads
            was_watched = all(nanoseconds(each["time"]) < end for each in sweep)
        return pause if was_watched else longest_pause(threads, collect)

    for threads, aim in ((100, 10), (1000, 50)):
        contestants = {collect: lambda c=collect: longest_pause(threads, c) for collect in ("none", "stacks")}
        report(f"Longest pause in ms of a running .NET thread among {threads} (aim: {aim})", interleave(contestants))
