"""Running contestants in turn, reading what a process has used, and printing medians with their spread."""

import contextlib
import os
import re
import resource
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness.agent import Processes

ROUNDS = int(os.environ.get("FLIGHTREC_BENCH_ROUNDS", 5))
SECONDS = int(os.environ.get("FLIGHTREC_BENCH_SECONDS", 3))  # Of each round of requests.
MEGABYTE = 1 << 20


@contextlib.contextmanager
def stage():
    """A new folder on a real disk, and the processes of one run."""
    folder = Path(tempfile.mkdtemp(prefix="fr-", dir="/var/tmp"))
    processes = Processes(folder)
    try:
        yield processes
    finally:
        with contextlib.redirect_stdout(None):
            processes.end_all()
        shutil.rmtree(folder)


def family(pid):
    children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True).stdout.split()
    return [pid, *(member for child in children for member in family(int(child)))]


def cpu_ns(*pids):
    """User and system time, ended threads included. This is the clock id that clock_getcpuclockid gives."""
    return sum(time.clock_gettime_ns(~pid << 3 | 2) for pid in pids)


def written_bytes(*pids):
    """What they have sent to a disk, in the whole pages that the kernel writes."""
    return sum(int(re.search(r"^write_bytes: (\d+)", Path(f"/proc/{pid}/io").read_text(), re.M)[1]) for pid in pids)


def memory_mb(pids, key="VmHWM", file="status"):
    lines = [line for pid in pids for line in Path(f"/proc/{pid}/{file}").read_text().splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.startswith(f"{key}:")) / 1024


def cpu_of_command(*command, **options):
    """The CPU seconds of a command, whose output is thrown away."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True, **options)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def interleave(contestants, rounds=ROUNDS):
    """Runs each once a round, so that a change in the machine's speed touches all alike."""
    samples = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, run in contestants.items():
            samples[name].append(run())
    return samples


def column(samples, index):
    return {name: [sample[index] for sample in values] for name, values in samples.items()}


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def report(title, samples, *targets):
    """Each target is (contestant, "<=" or ">=", factor, other contestant); a factor of None only shows the ratio."""
    print(f"\n{title}")
    medians = {name: statistics.median(values) for name, values in samples.items()}
    for name, values in samples.items():
        print(f"  {name:<34}{number(medians[name]):>10}   ({number(min(values))} to {number(max(values))})")
    for name, sense, factor, other in targets:
        ratio = medians[name] / medians[other]
        verdict = ""
        if factor is not None:
            is_met = ratio <= factor if sense == "<=" else ratio >= factor
            verdict = f", target {sense} {factor}: {'met' if is_met else 'MISSED'}"
        print(f"  {name} / {other} = {ratio:.3f}{verdict}", flush=True)
