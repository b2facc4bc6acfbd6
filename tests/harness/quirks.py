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


def dotnet_counters(processes, verb, pid, seconds, *arguments):
    """Starts it on the Meter Shop.Net. `monitor` offers to share the metrics session, and `collect` does not."""
    command = [*dotnet_tool("dotnet-counters"), verb, "-p", pid, "--duration", f"00:00:{seconds:02}", *arguments]
    environment = os.environ | QUIET | {"DOTNET_ROLL_FORWARD": "Major", "TMPDIR": str(processes.scratch)}
    return processes.start(*command, "--counters", "Shop.Net", env=environment, cwd=processes.scratch)
