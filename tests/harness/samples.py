"""The programs that burn CPU and block in known places, and what a snapshot says of them."""

import collections
import contextlib
import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from harness.agent import Processes
from harness.dotnet import dotnet_app
from harness.kernel import settings
from harness.orders import Orders
from harness.program import BUILD, flightrec, wait_until
from harness.shop import shop_command

BURNERS = {kind: BUILD / "tests" / "apps" / "burner" / f"burner_{kind}" for kind in ("framed", "bare")}


def sampling(rate):
    return settings("causes.record=samples", f"causes.sample_rate={rate}", "causes.budget=100%")


def start_burner(processes, kind="bare", *commands, **options):
    """Its commands are listed in tests/apps/burner/burner.c."""
    return Orders(processes.start(BURNERS[kind], *commands, **options))


def start_hot(processes, version=None, **variables):
    """Its commands are listed in tests/apps/Hot/Program.cs."""
    environment = os.environ | {"TMPDIR": str(processes.scratch)} | variables
    return Orders(processes.start(shop_command(version)[0], dotnet_app("Hot"), env=environment))


def folded(source, *options):
    """Each stack, outermost first, with its count."""
    lines = flightrec("export", source, "--format", "folded", "-o", "-", *options).stdout.splitlines()
    pairs = [line.rsplit(" ", 1) for line in lines]
    return collections.Counter({tuple(stack.split(";")): int(count) for stack, count in pairs})


def has_run(stack, *frames):
    return any(tuple(stack[at : at + len(frames)]) == frames for at in range(len(stack)))


def share(stacks, *frames):
    """The percentage of samples that have these frames, one right after the other."""
    return 100 * sum(count for stack, count in stacks.items() if has_run(stack, *frames)) / stacks.total()


def thread_groups(source):
    (process,) = json.loads(flightrec("stacks", source, "--json").stdout)["processes"]
    return process["groups"]


def group_in(groups, frame):
    """The one group of threads that has this frame."""
    (group,) = [group for group in groups if frame in group["stack"]]
    return group


def wait_blocked(pid, threads):
    """Until that many of the process's threads, besides its first, sleep in a system call."""

    def count():
        others = [task for task in Path(f"/proc/{pid}/task").iterdir() if task.name != str(pid)]
        return sum((task / "syscall").read_text()[0].isdigit() for task in others)

    wait_until(lambda: count() >= threads, f"{threads} blocked threads")


@contextlib.contextmanager
def shared_processes():
    """For a fixture that makes one recording for several tests."""
    processes = Processes(Path(tempfile.mkdtemp(prefix="fr-")))
    try:
        yield processes
    finally:
        processes.end_all()
        shutil.rmtree(processes.scratch)


def require_root():
    if os.geteuid() != 0:
        pytest.skip("sampling the kernel, and changing user, need root")
