"""The Orders application, the runtimes that it runs on, and Microsoft's readers of what it writes."""

import os
import select
import subprocess
import sys
from pathlib import Path

from harness.conda import conda_prefix
from harness.dotnet import QUIET, cached, dotnet_app
from harness.program import PATIENCE, ROOT, json_lines, require_tool

DOTNET_TRACE_VERSION = "9.0.661903"


def run_tool(*command):
    environment = os.environ | QUIET | {"DOTNET_ROLL_FORWARD": "Major"}
    result = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr
    return result.stdout


def dotnet_host(version=None):
    """The `dotnet` program of the installed runtime, or with version=8 that of conda-forge's .NET 8."""
    if version is None:
        return require_tool("dotnet")
    return conda_prefix(f"dotnet-runtime={version}") / "lib" / "dotnet" / "dotnet"


def orders_command(*commands, version=None):
    return [dotnet_host(version), dotnet_app("Orders"), *commands]


class Orders:
    """Talks to Orders over the standard streams of a process: its own, or those of an agent that runs it.

    The commands are listed in tests/apps/Orders/Program.cs. `pid` is the one that the application sees.
    """

    def __init__(self, process):
        self.process = process
        self.unread = b""
        self.pid = self.wait_ready()

    def read_line(self):
        while b"\n" not in self.unread:
            assert select.select([self.process.stdout], [], [], PATIENCE)[0], "Orders does not answer"
            more = os.read(self.process.stdout.fileno(), 4096)
            assert more, "Orders has ended"
            self.unread += more
        line, self.unread = self.unread.split(b"\n", 1)
        return line.decode().removesuffix("\r")

    def wait_ready(self):
        word, pid = self.read_line().split()
        assert word == "ready"
        return int(pid)

    def send(self, command):
        self.process.stdin.write(command + "\n")
        self.process.stdin.flush()

    def wait_done(self):
        return list(iter(self.read_line, "done"))

    def do(self, *commands):
        """Runs each command to its end, and returns the lines that they printed."""
        printed = []
        for command in commands:
            self.send(command)
            printed += self.wait_done()
        return printed


def start_orders(processes, version=None, **options):
    """Its diagnostics socket goes into the test's folder, since a killed runtime leaves it behind."""
    options.setdefault("env", os.environ | {"TMPDIR": str(processes.scratch)})
    return Orders(processes.start(*orders_command(version=version), **options))


def start_impostor(processes, *arguments):
    """A program that poses as a runtime; harness/impostor.py has its modes."""
    environment = os.environ | {"TMPDIR": str(processes.scratch), "PYTHONPATH": str(ROOT / "tests")}
    process = processes.start(sys.executable, "-m", "harness.impostor", *arguments, env=environment)
    assert process.stdout.readline() == "ready\n"
    return process


def numbers(events):
    return [event["fields"]["n"] for event in events if event["event"] in ("Tick", "Padded")]


def only_log(snapshot):
    (path,) = snapshot.glob("user-*.nettrace")
    return path


def reference_read(path, stacks=False):
    """The events of a .nettrace file and its count of lost ones, according to Microsoft's TraceEvent."""
    lines = json_lines(run_tool("dotnet", dotnet_app("ReferenceReader"), path, *["--stacks"] * stacks))
    return lines[:-1], lines[-1]["lost"]


def dotnet_tool(name, version=DOTNET_TRACE_VERSION):
    """The command of one of Microsoft's diagnostic tools, which share their version numbers."""
    with cached(f"{name}-{version}") as (folder, empty):
        if empty:
            options = ["--tool-path", folder, "--version", version]
            run_tool(require_tool("dotnet"), "tool", "install", name, *options)
    return ["dotnet", next(folder.glob(f".store/**/{name}.dll"))]


def dotnet_trace_command(version=DOTNET_TRACE_VERSION):
    return dotnet_tool("dotnet-trace", version)


def dotnet_trace(*arguments):
    """Runs Microsoft's dotnet-trace and returns what it printed."""
    return run_tool(*dotnet_trace_command(), *arguments)


def eventpipe_sessions(pid):
    """How many sessions stream from a process: the runtime has a thread for each, and one that takes requests."""
    count = 0
    for name in Path(f"/proc/{pid}/task").glob("*/comm"):
        try:
            count += name.read_text() == ".NET EventPipe\n"
        except OSError:
            pass  # The thread has just ended.
    return count - 1
