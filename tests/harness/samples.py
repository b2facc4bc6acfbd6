"""The programs that burn CPU and block in known places, and what a snapshot says of them."""

import collections
import json
import os

from harness.dotnet import dotnet_app
from harness.kernel import settings
from harness.orders import Orders, dotnet_host
from harness.program import BUILD, flightrec

BURNERS = {kind: BUILD / "tests" / "apps" / "burner" / f"burner_{kind}" for kind in ("framed", "bare")}


def sampling(rate):
    return settings("causes.record=samples", f"causes.sample_rate={rate}", "causes.budget=100%")


def start_burner(processes, kind="bare", *commands, **options):
    """Its commands are listed in tests/apps/burner/burner.c."""
    return Orders(processes.start(BURNERS[kind], *commands, **options))


def start_hot(processes, version=None, **variables):
    """Its commands are listed in tests/apps/Hot/Program.cs."""
    environment = os.environ | {"TMPDIR": str(processes.scratch)} | variables
    return Orders(processes.start(dotnet_host(version), dotnet_app("Hot"), env=environment))


def folded(source):
    """Each stack, outermost first, with its count."""
    lines = flightrec("export", source, "--format", "folded", "-o", "-").stdout.splitlines()
    return collections.Counter({tuple(line.rsplit(" ", 1)[0].split(";")): int(line.rsplit(" ", 1)[1]) for line in lines})


def has_run(stack, *frames):
    return any(tuple(stack[at : at + len(frames)]) == frames for at in range(len(stack)))


def share(stacks, *frames):
    """The percentage of samples that have these frames, one right after the other."""
    return 100 * sum(count for stack, count in stacks.items() if has_run(stack, *frames)) / stacks.total()


def thread_groups(source):
    (process,) = json.loads(flightrec("stacks", source, "--json").stdout)["processes"]
    return process["groups"]
