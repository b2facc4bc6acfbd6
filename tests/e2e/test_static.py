"""The static programs: what they hold, and the x86-64 one in a root that has nothing else."""

import json
import re
import shutil
import subprocess

import pytest

from harness.agent import SMALL, unique_name
from harness.faults import require_private_mounts
from harness.kernel import settings
from harness.orders import Orders, numbers, orders_command
from harness.program import PATIENCE, ROOT, dump, flightrec, require_tracefs, wait_until
from harness.samples import folded, group_in, has_run, sampling, thread_groups, wait_blocked
from harness.snapshots import event, write_snapshot
from harness.static import compile_app, static_program, succeeds
from harness.workers import status_of

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]

# Each archive that is linked, and the source package that it comes from, where their names differ.
SOURCES = {"m": "glibc", "inih": "libinih", "uv_a": "libuv1", "zip": "libzip", "elf": "elfutils", "unwind": "libunwind"}
SOURCES |= {"iberty": "libiberty", "nats": "nats.c", "ssl": "openssl", "crypto": "openssl", "z": "zlib"}
SOURCES |= {"zstd": "libzstd"}


@pytest.mark.parametrize("machine, name", [("x86_64", "X86-64"), ("aarch64", "AArch64")])
def test_it_is_small_static_and_hardened(machine, name):
    program = static_program(machine)
    assert program.stat().st_size <= 12_000_000
    headers = succeeds("readelf", "--wide", "--file-header", "--segments", "--dynamic", program).stdout
    assert name in headers and "INTERP" not in headers and "NEEDED" not in headers
    assert re.search(r"Type: +DYN", headers) and "GNU_RELRO" in headers and re.search(r"GNU_STACK.* RW ", headers)


def test_it_prints_the_licence_of_each_library_that_is_linked():
    program = static_program("x86_64")
    sections = dict(re.findall(r"^==== (\S+) ====\n(.*?)(?=^==== |\Z)", succeeds(program, "licences").stdout, re.M | re.S))
    linked = set(re.findall(r" -l(\S+)", succeeds("ninja", "-C", program.parent, "-t", "commands", "-s", "flightrec").stdout))
    assert len(linked) > 15 and sections["flightrec"].strip() == (ROOT / "LICENSE").read_text().strip()
    for source in {SOURCES.get(library, library) for library in linked}:
        assert re.match(r"Version \d", sections[source]) and "copyright" in sections[source].lower(), source
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in sections["text-of-LGPL-2.1"]


class Root:
    """A folder that holds only the program. While that runs, it also has /proc and /dev/null."""

    def __init__(self, processes):
        require_private_mounts()
        self.processes = processes
        self.path = processes.scratch / "root"
        self.path.mkdir(mode=0o755)
        shutil.copy(static_program("x86_64"), self.path)

    def write(self, name, data):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_bytes(data)

    def command(self, *arguments):
        script = """mkdir -p proc dev && touch dev/null && mount -t proc proc proc && mount --bind /dev/null dev/null &&
            exec env -i "$(command -v chroot)" . /flightrec "$@" """
        return ["unshare", "--mount", f"--wd={self.path}", "sh", "-c", script, "sh", *arguments]

    def ask(self, name, *arguments, **options):
        return flightrec(name, "--dir", self.path / "var/lib/flightrec", *arguments, **options)

    def record(self, *arguments):
        self.agent = self.processes.start(*self.command("run", *settings(*SMALL), *arguments))
        wait_until(lambda: self.agent.poll() is not None or self.ask("status", status=None).returncode != 3, "the agent")
        assert self.agent.poll() is None

    def snapshots(self):
        return sorted(self.path.glob("var/lib/flightrec/snapshots/2*"))


@pytest.fixture
def root(processes):
    root = Root(processes)
    yield root
    if hasattr(root, "agent"):
        root.agent.terminate()
        root.agent.wait(PATIENCE)


def test_it_reads_with_not_even_proc(root):
    snapshot = write_snapshot(root.path / "s", [event(1, "Acme/Failed", {"code": 503})], 1)
    succeeds("chroot", root.path, "/flightrec", "pack", "/s", "-o", "/s.zip")
    assert succeeds("chroot", root.path, "/flightrec", "dump", "/s.zip").stdout == flightrec("dump", snapshot).stdout


def test_it_records_dotnet_by_a_confined_script_in_utf_16(root, processes):
    app = Orders(processes.start(*orders_command()))
    root.write("rule.lua", 'on("Acme-Orders/Failed"):snapshot("\U0001F525 {code}")'.encode("utf-16"))
    root.record("-s", "kernel.enabled=no", "--pid", app.pid, "/rule.lua")
    wait_until(lambda: json.loads(root.ask("status", "--json", status=None).stdout)["processes"], "attachment")
    children = subprocess.run(["pgrep", "-f", "-P", str(root.agent.pid), "worker"], capture_output=True).stdout.split()
    assert [(each["Seccomp"], int(each["CapEff"], 16)) for each in map(status_of, map(int, children))] == [("2", 0)]
    app.do("ticks 3", "fail 503")
    (snapshot,) = wait_until(root.snapshots, "a snapshot")
    assert numbers(dump(snapshot)) == [1, 2, 3]
    assert "\U0001F525 503" in succeeds(*root.command("show", "latest")).stdout
    assert "<canvas" in succeeds(*root.command("report", "latest", "-o", "-")).stdout


@pytest.mark.parametrize("compiler, loader", [("gcc", "ld-linux"), ("musl-gcc", "ld-musl")])
def test_it_records_glibc_and_musl_applications_alike(root, processes, scratch, compiler, loader):
    require_tracefs()
    program = compile_app(compiler, "burner", scratch / unique_name("burner"), "-fomit-frame-pointer")
    assert loader in succeeds("readelf", "--segments", program).stdout
    app = Orders(processes.start(program))
    root.record(*settings("kernel.events=process"), *sampling(199), "--pid", app.pid, "crash")
    app.do("burn 600", "deadlock")
    wait_blocked(app.pid, 2)
    root.ask("snapshot")
    (snapshot,) = root.snapshots()
    stacks = folded(snapshot)
    whole = sum(count for stack, count in stacks.items() if has_run(stack, "main", "obey", "burn"))
    assert whole >= 0.9 * stacks.total() > 50, stacks
    stuck = [group for group in thread_groups(snapshot) if has_run(group["stack"], "take_both", "transfer")]
    assert sum(len(group["threads"]) for group in stuck) == 2, thread_groups(snapshot)

    app.process.stdin.write("segfault\n")
    app.process.stdin.flush()
    (crash,) = wait_until(lambda: set(root.snapshots()) - {snapshot}, "the crash's snapshot")
    assert has_run(group_in(thread_groups(crash), "corrupt")["stack"], "corrupt", "obey", "main")
