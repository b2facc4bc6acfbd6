"""The Quirks application, and Microsoft's dotnet-counters to run beside the agent."""

import os

from harness.dotnet import QUIET, dotnet_app
from harness.orders import Orders, dotnet_host, dotnet_tool


def start_quirks(processes, version=None, command=None, **variables):
    """The commands are listed in tests/apps/Quirks/Program.cs."""
    environment = os.environ | {"TMPDIR": str(processes.scratch)} | variables
    return Orders(processes.start(*command or [dotnet_host(version), dotnet_app("Quirks")], env=environment))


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
