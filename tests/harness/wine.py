"""The Windows build, run under Wine."""

import contextlib
import functools
import os
import shutil
import subprocess
from pathlib import Path

from harness.agent import Agent
from harness.dotnet import cached
from harness.program import PATIENCE, ROOT, require_tool

WINDOWS_BUILD = ROOT / "build" / "windows"
SHIPPED, ON_MODEL, PROTECT_KEYS = "flightrec.exe", "flightrec-model.exe", "protect-keys.exe"
NO_EXTRAS = "mshtml,winemenubuilder.exe,winedbg.exe"
# A test's own -s comes later and wins. On a loaded machine, a step of a snapshot can outlast the usual timeout.
SMALL = ["kernel.size=1MB", "user.size=1MB", "snapshots.min_free=0", "snapshots.after=0", "snapshots.timeout=40s"]


@functools.cache
def build(*targets):
    """Cross-compiles the targets, once for each run of pytest."""
    require_tool("x86_64-w64-mingw32-gcc")
    result = subprocess.run([ROOT / "scripts" / "build-windows", "--tests", *targets], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]


def windows_path(path):
    return "Z:" + str(Path(path).absolute()).replace("/", "\\")


def unix_path(text):
    return Path(text.strip().removeprefix("Z:").replace("\\", "/"))


def wine_tool(name):
    """Debian's own `wine` is a script that complains of the missing 32-bit half on every start."""
    direct = Path("/usr/lib/wine") / f"{name}64"
    return direct if direct.exists() else require_tool(name)


@functools.cache
def launcher():
    """Debian's Wine has no preloader, so about one start in 20,000 ends silently, with its heap where Windows has a
    fixed page. A heap that is not placed at random never lies there; some containers refuse to arrange that."""
    steady = ["setarch", "--addr-no-randomize"]
    is_allowed = shutil.which(steady[0]) and subprocess.run([*steady, "true"], capture_output=True).returncode == 0
    return [*(steady if is_allowed else []), wine_tool("wine")]


class Wine:
    """A Windows of one's own: a copy of a prefix that is made once, with its own server. Use it in `with`."""

    def __init__(self, prefix):
        self.prefix = Path(prefix)
        self.environment = os.environ | {
            "WINEPREFIX": str(prefix),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": NO_EXTRAS + ",mscoree=d",
            "DISPLAY": "",
            "LC_ALL": "C.UTF-8",
        }
        self.environment.pop("FLIGHTREC_DIR", None)
        self.agents = []

    def __enter__(self):
        version = subprocess.run([wine_tool("wine"), "--version"], capture_output=True, text=True).stdout.split()[0]
        with cached(version) as (template, empty):
            if empty:
                maker = Wine(template / "prefix")
                maker.boot("--init")
                maker.shut_down()
        self.copy_prefix(template / "prefix")
        self.boot()
        return self

    def copy_prefix(self, template):
        """Only the registry is written in place; the rest, which is large, is linked where it can be."""

        def link_or_copy(source, destination):
            try:
                if Path(source).parent != template:
                    return os.link(source, destination)
            except OSError:
                pass
            return shutil.copy2(source, destination)

        shutil.copytree(template, self.prefix, symlinks=True, copy_function=link_or_copy)

    def boot(self, *options):
        """Starts Wine's own processes now, so that they inherit no test's pipes."""
        self.prefix.mkdir(exist_ok=True)
        quiet = {"env": self.environment, "stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        subprocess.run([wine_tool("wineserver"), "--persistent"], stderr=subprocess.DEVNULL, check=True, **quiet)
        command = ["wineboot", *options] if options else ["cmd", "/c", "exit"]
        subprocess.run([*launcher(), *command], stderr=subprocess.DEVNULL, check=True, timeout=600, **quiet)

    def shut_down(self):
        """Ends this prefix's server and its processes, and no others."""
        for option in ("--kill", "--wait"):
            subprocess.run([wine_tool("wineserver"), option], env=self.environment, timeout=PATIENCE)

    def __exit__(self, *exception):
        self.end_agents()
        self.shut_down()
        shutil.rmtree(self.prefix, ignore_errors=True)

    def line(self, program, *arguments):
        """A command line. Each Path becomes a Windows path, and our own programs are built first."""
        if program in (SHIPPED, ON_MODEL, PROTECT_KEYS):
            build(program.removesuffix(".exe"))
            program = WINDOWS_BUILD / program
        words = [windows_path(word) if isinstance(word, Path) else str(word) for word in arguments]
        return [*launcher(), str(program), *words]

    def run(self, program, *arguments, status=0, environment=None, **options):
        """Runs a program to its end and checks its exit status, unless that is None."""
        options.setdefault("timeout", PATIENCE)
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        line = self.line(program, *arguments)
        env = self.environment | (environment or {})
        result = subprocess.run(line, env=env, capture_output=True, encoding="utf-8", errors="replace", **options)
        assert status in (None, result.returncode), f"exit status {result.returncode}: {result.stdout}{result.stderr}"
        return result

    def pids_of(self, image):
        """Wine's own pids, which are not the machine's."""
        with_debugger = {"WINEDLLOVERRIDES": self.environment["WINEDLLOVERRIDES"].replace("winedbg.exe,", "")}
        rows = self.run("winedbg", "--command", "info proc", environment=with_debugger).stdout.splitlines()
        return {int(row[1:].split()[0], 16) for row in rows if f"'{image}'" in row}

    def worker_count(self):
        """Workers run in the Windows folder, which tells this prefix's from any other's."""
        count = 0
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                is_here = (process / "cwd").readlink().is_relative_to(self.prefix.resolve())
                count += is_here and b"\0worker" in (process / "cmdline").read_bytes()
        return count

    def agent(self, folder, *arguments, environment, ready=True):
        """Starts `run` on the model that `environment` names."""
        self.agents.append(WineAgent(self, folder, arguments, environment))
        return self.agents[-1].wait_ready() if ready else self.agents[-1]

    def end_agents(self):
        for agent in self.agents:
            agent.kill()
            print(agent.log())
        self.agents.clear()


class WineAgent(Agent):
    def __init__(self, wine, folder, arguments, environment):
        self.wine, self.folder, self.environment = wine, folder, environment
        self.log_path = wine.prefix / f"agent-{len(wine.agents)}.stderr"
        settings = [word for text in SMALL for word in ("-s", text)]
        line = wine.line(ON_MODEL, "run", "--dir", folder, *settings, *arguments)
        with open(self.log_path, "wb") as log:
            self.process = subprocess.Popen(
                line,
                env=wine.environment | environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def ask(self, name, *arguments, **options):
        return self.wine.run(ON_MODEL, name, "--dir", self.folder, *arguments, environment=self.environment, **options)

    def snapshot(self, *arguments):
        return unix_path(self.ask("snapshot", *arguments).stdout)

    def kill(self):
        self.process.kill()
        self.process.wait()
