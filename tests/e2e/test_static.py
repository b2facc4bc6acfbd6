"""The static programs: what they hold, and the x86-64 one in a root that has nothing else."""

import contextlib
import json
import os
import random
import re
import shutil
import socket
import subprocess
import threading

import pytest

from harness.agent import SMALL, unique_name
from harness.faults import require_private_mounts
from harness.kernel import settings
from harness.orders import Orders, numbers, orders_command
from harness.program import PATIENCE, ROOT, dump, flightrec, require_tracefs, succeeds, wait_until
from harness.samples import folded, group_in, has_run, sampling, thread_groups, wait_blocked
from harness.servers import Nats, Webhook, certificate, hook
from harness.snapshots import event, write_snapshot
from harness.static import compile_app, static_program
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
    parts = re.split(r"(?m)^==== (\S+) ====\n", succeeds(program, "licences").stdout)
    sections = dict(zip(parts[1::2], parts[2::2]))
    link = succeeds("ninja", "-C", program.parent, "-t", "commands", "-s", "flightrec").stdout
    linked = set(re.findall(r" -l(\S+)", link))
    assert len(linked) > 15 and sections["flightrec"].strip() == (ROOT / "LICENSE").read_text().strip()
    for source in {SOURCES.get(library, library) for library in linked}:
        assert re.match(r"Version \d", sections[source]) and "copyright" in sections[source].lower(), source
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in sections["text-of-LGPL-2.1"]


class Root:
    """A folder that holds only the program and an empty /tmp. While that runs, it also has /proc and /dev/null."""

    def __init__(self, processes):
        require_private_mounts()
        self.processes = processes
        self.path = processes.scratch / "root"
        (self.path / "tmp").mkdir(parents=True)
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
        wait_until(lambda: self.agent.poll() is not None or self.ask("status", status=None).returncode != 3, "a start")
        assert self.agent.poll() is None

    def status(self):
        return json.loads(self.ask("status", "--json", status=None).stdout)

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
    wait_until(lambda: root.status()["processes"], "attachment")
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
    # Alpine's compiler asks for that index by itself; Debian's wrapper does not.
    program = compile_app(compiler, "burner", scratch / unique_name("burner"), "-Wl,--eh-frame-hdr")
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

    app.send("segfault")
    (crash,) = wait_until(lambda: set(root.snapshots()) - {snapshot}, "the crash's snapshot")
    assert has_run(group_in(thread_groups(crash), "corrupt")["stack"], "corrupt", "obey", "main")


@contextlib.contextmanager
def name_server():
    """On a loopback address of its own, which it yields. Every name is 127.0.0.1."""
    address = f"127.53.{random.randrange(1, 255)}.{random.randrange(1, 255)}"
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind((address, 53))

    def serve():
        with contextlib.suppress(OSError):
            while True:
                query, client = server.recvfrom(512)
                question = query[12 : query.index(0, 12) + 5]
                is_for_ipv4 = question[-3] == 1
                head = query[:2] + bytes([0x81, 0x80, 0, 1, 0, is_for_ipv4, 0, 0, 0, 0])
                answer = bytes.fromhex("c00c 0001 0001 0000003c 0004 7f000001") * is_for_ipv4
                server.sendto(head + question + answer, client)

    threading.Thread(target=serve, daemon=True).start()
    with server:
        yield address


@pytest.mark.parametrize("bundle", ["etc/pki/tls/certs/ca-bundle.crt", "etc/ssl/certs/ca-certificates.crt", None])
def test_it_resolves_names_and_trusts_the_machine_s_authorities_alone(root, scratch, bundle):
    tls = certificate(scratch, "servers", "DNS:servers.test")
    if bundle:
        root.write(bundle, tls[0].read_bytes())
    # These name modules, which the static program must not try.
    root.write("etc/nsswitch.conf", b"hosts: resolve myhostname\n")
    root.write("usr/lib/ssl/openssl.cnf", b"openssl_conf=a\n[a]\nproviders=b\n[b]\nfips=c\nbase=c\n[c]\nactivate=1\n")
    with name_server() as address, Webhook(tls=tls) as chat:
        with Nats(scratch, "--tls", "--tlscert", tls[0], "--tlskey", tls[1]) as nats:
            root.write("etc/resolv.conf", f"nameserver {address}\n".encode())
            options = hook("chat", url=f"https://servers.test:{chat.server_port}")
            options += nats.options("here", f"tls://servers.test:{nats.port}")
            options += ["-s", "kernel.enabled=no", "--target", unique_name("nobody")]
            root.record(*options, "-e", 'on("App/Fault"):snapshot({ name = "fault" })')
            if bundle:
                wait_until(lambda: root.status()["fleet"]["connected"], "the connection to NATS")
                root.ask("fire", "fault")
                assert len(chat.wait()) == 1
            else:
                wait_until(lambda: "certificate" in " ".join(root.status()["problems"]), "the refusal of NATS")
                assert "certificate" in root.ask("fire", "fault", status=1).stderr and not chat.requests
            root.agent.kill()


def test_the_release_files(scratch):
    for machine in ("x86_64", "aarch64"):
        static_program(machine)
        succeeds(ROOT / "scripts/build-release", machine, env=os.environ | {"FLIGHTREC_RELEASE": str(scratch)})
    assert succeeds("sha256sum", "--check", "SHA256SUMS", cwd=scratch).stdout.count(": OK") == 8

    for machine, architecture in ("x86_64", "amd64"), ("aarch64", "arm64"):
        endings = f"{architecture}.deb", f"{machine}.rpm", f"{machine}.tar.gz"
        (deb,), (rpm,), (tarball,) = (scratch.glob(f"*{ending}") for ending in endings)
        fields = succeeds("dpkg-deb", "--field", deb, "Architecture", "Depends").stdout
        assert fields == f"Architecture: {architecture}\n"
        assert succeeds("rpm", "-qp", "--queryformat", "%{ARCH}", rpm).stdout == machine
        assert all(line.startswith("rpmlib(") for line in succeeds("rpm", "-qpR", rpm).stdout.splitlines())
        assert all("flightrec" in path for path in succeeds("rpm", "-qpl", rpm).stdout.splitlines())
        prefixes = [scratch / machine / kind / "usr" for kind in ("deb", "rpm", "tarball")]
        for prefix in prefixes:
            prefix.mkdir(parents=True)
        succeeds("dpkg-deb", "--extract", deb, prefixes[0].parent)
        succeeds("rpm", "--root", prefixes[1].parent, "--install", "--ignorearch", rpm)
        succeeds("tar", "-xf", tarball, "-C", prefixes[2], "--strip-components=1")
        notes = succeeds("readelf", "--notes", scratch / f"flightrec-linux-{machine}").stdout
        build_id = re.search(r"Build ID: \w+", notes)[0]
        for prefix in prefixes:
            assert build_id in succeeds("readelf", "--notes", prefix / "bin/flightrec").stdout
            assert (prefix / "share/doc/flightrec/licences/glibc").is_file()
            if machine == "x86_64":
                assert succeeds(prefix / "bin/flightrec", "version").stdout == flightrec("version").stdout
                assert list(prefix.glob("share/man/man1/flightrec.1*"))
