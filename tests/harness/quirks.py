"""The Quirks application, and Microsoft's dotnet-counters to run beside the agent."""

import os

import pytest

from harness.dotnet import QUIET, cached, dotnet_app
from harness.orders import Orders, dotnet_host, dotnet_tool, run_tool
from harness.program import require_tool

RUNTIMES = pytest.mark.parametrize("version", [None, pytest.param(8, marks=pytest.mark.slow)])


def start_quirks(processes, version=None, command=None, **variables):
    """The commands are listed in tests/apps/Quirks/Program.cs."""
    environment = os.environ | {"TMPDIR": str(processes.scratch)} | variables
    return Orders(processes.start(*command or [dotnet_host(version), dotnet_app("Quirks")], env=environment))


def native_quirks():
    """A program published with NativeAOT's defaults, which leave diagnostics out."""
    require_tool("clang")
    with cached("NativeQuirks") as (folder, empty):
        if empty:
            run_tool(require_tool("dotnet"), "new", "console", "--aot", "--no-restore", "-o", folder, "-n", "Native")
            (folder / "Program.cs").write_text('Console.WriteLine($"ready {Environment.ProcessId}"); Console.Read();')
            run_tool("dotnet", "publish", folder, "-o", folder / "out", "--disable-build-servers")
    return folder / "out" / "Native"


def attach_quirks(processes, *arguments, **options):
    """On a loaded machine an application may take longer to answer than a real one is given."""
    app = start_quirks(processes, **options)
    agent = processes.agent("--pid", app.pid, "-s", "snapshots.timeout=60s", *arguments)
    agent.wait_attached(app.pid)
    return app, agent


class DotnetCounters:
    """`dotnet-counters collect` on one process, with its default interval and limits unless arguments differ."""

    def __init__(self, processes, pid, *arguments):
        self.path = processes.scratch / f"counters-{len(processes.others)}.csv"
        command = [*dotnet_tool("dotnet-counters"), "collect", "-p", pid, "-o", self.path]
        environment = os.environ | QUIET | {"DOTNET_ROLL_FORWARD": "Major", "TMPDIR": str(processes.scratch)}
        self.process = processes.start(*command, "--counters", "Shop.Net", *arguments, env=environment)

    def values(self, name):
        """Waits for it to end."""
        printed = self.process.communicate()[0]
        assert self.process.returncode == 0 and "rror" not in printed, printed
        return [float(line.rsplit(",", 1)[1]) for line in self.path.read_text().splitlines() if name in line]
