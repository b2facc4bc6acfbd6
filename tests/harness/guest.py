"""A QEMU guest on Debian's kernel, for what must not be tried on the machine that runs the tests.

    guest = Guest(scratch, programs=[PROGRAM], disk="64M")
    out = guest.run("flightrec run --dir /disk/agent --for 1s; flightrec list --dir /disk/agent > /out/list")

The script runs as root under BusyBox's `sh -e`, with the programs on its PATH. What it leaves in /out comes back.
`wait_for COMMAND...` repeats a command until it succeeds. tracefs is not mounted. Guests are emulated: they show
behaviour, never speed.
"""

import contextlib
import dataclasses
import lzma
import os
import platform
import re
import stat
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from harness.dotnet import cached
from harness.program import PATIENCE, ROOT, require_tool, wait_until

MODULES = ["virtio_pci", "virtio_blk", "crc32c_generic", "ext4"]
OUTPUT_LIMIT = 1 << 30


@dataclasses.dataclass(frozen=True)
class System:
    """What a guest boots. With a suite, the kernel and BusyBox are that release's; without, this machine's."""

    kernel: str
    suite: str = ""
    architecture: str = "amd64"
    qemu: tuple = ("qemu-system-x86_64", "-cpu", "qemu64")
    console: str = "ttyS0"


USUAL = System(os.environ.get("FLIGHTREC_GUEST_KERNEL", "linux-image-cloud-amd64"))
OLDEST = System("linux-image-cloud-amd64", "bullseye")
# This processor signs return addresses, as today's servers do.
ARM64_QEMU = ("qemu-system-aarch64", "-machine", "virt", "-cpu", "max,pauth-impdef=on,sve=off")
ARM64 = System("linux-image-cloud-arm64", "bookworm", "arm64", ARM64_QEMU, "ttyAMA0")

INIT = """#!/bin/busybox sh
/bin/busybox mkdir -p /proc /sys /dev /tmp /out /disk /run
/bin/busybox --install -s /bin
export PATH=/usr/local/bin:/bin HOME=/tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t tmpfs tmpfs /tmp
for module in /modules/*; do insmod $module; done
ip link set lo up
[ -b /dev/vdb ] && mount -t ext4 /dev/vdb /disk
cd /tmp
sh -e /script
status=$?
tar cf /dev/vda -C /out .
sync
echo "script ended with status $status"
poweroff -f
"""

PRELUDE = """wait_for() {
    tries=0
    until "$@" >/dev/null 2>&1; do
        tries=$((tries + 1))
        [ $tries -lt 900 ] || { echo "gave up waiting for: $*"; exit 1; }
        sleep 0.1
    done
}
"""


def output_of(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@contextlib.contextmanager
def apt_of(system):
    """Yields a function that unpacks the system's packages into a folder, and returns what they depend on."""
    with tempfile.TemporaryDirectory(prefix="fr-") as work:
        prelude = f"work={work} architecture={system.architecture}; . {ROOT}/scripts/lib/debian.sh"
        if system.suite:
            output_of("bash", "-ec", f"{prelude}; prepare_apt deb:{system.suite}")

        def unpack(tree, *names):
            apt = "private_apt" if system.suite else "apt-get"
            output_of("bash", "-ec", f'{prelude}; {apt} download "$@"', "bash", *names, cwd=work)
            relations = ""
            for package in Path(work).glob("*.deb"):
                output_of("dpkg-deb", "--extract", package, tree)
                relations += output_of("dpkg-deb", "--field", package, "Depends")
                package.unlink()
            return relations

        yield unpack


def unpack_kernel(system, folder):
    with apt_of(system) as unpack:
        unpack(folder / "tree", re.search(r"linux-image-[^ ,\n]+", unpack(folder / "tree", system.kernel))[0])
        if system.suite:
            unpack(folder / "root", "busybox-static", "libc6", "libgcc-s1", "libstdc++6")
    next(folder.glob("tree/boot/vmlinuz-*")).rename(folder / "vmlinuz")
    available = {path.name.split(".")[0].replace("-", "_"): path for path in folder.glob("tree/**/*.ko*")}
    ordered = {}

    def add(name):
        if name in available and name not in ordered:
            code = available[name].read_bytes()
            code = lzma.decompress(code) if available[name].suffix == ".xz" else code
            for needed in re.search(rb"\0depends=([^\0]*)", code)[1].decode().split(","):
                add(needed.replace("-", "_"))
            ordered[name] = code

    for name in MODULES:
        add(name)
    for position, (name, code) in enumerate(ordered.items()):
        (folder / f"{position:02}-{name}.ko").write_bytes(code)
    output_of("rm", "-r", folder / "tree")


def kernel_folder(system):
    """Holds vmlinuz, the modules for a disk named in the order of loading, and with a suite its files in root/."""
    with cached(system.kernel + system.suite) as (folder, empty):
        if empty:
            require_tool("apt-get")
            unpack_kernel(system, folder)
    return folder


def libraries_of(program):
    listing = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    return re.findall(r"(/\S+) \(0x", listing)


def write_initramfs(path, files):
    """Writes {absolute path: bytes} as a cpio archive in the "newc" form. Every file is executable."""
    folders = sorted({str(parent) for name in files for parent in Path(name).parents} - {"/"})
    entries = [(name, stat.S_IFDIR, b"") for name in folders]
    entries += [(name, stat.S_IFREG, data) for name, data in files.items()]
    with open(path, "wb") as archive:
        for inode, (name, kind, data) in enumerate([*entries, ("TRAILER!!!", 0, b"")], 1):
            name = name.lstrip("/").encode() + b"\0"
            numbers = [inode, kind | 0o755, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name), 0]
            for part in (b"070701" + b"".join(b"%08x" % number for number in numbers) + name, data):
                archive.write(part + bytes(-len(part) % 4))


class Guest:
    """A machine that can be booted several times; its disk, at /disk and /dev/vdb, lasts from boot to boot.

    `files` maps paths in the guest to paths here. `disk` is a size such as "64M". `throttle` holds QEMU's limits for
    that disk, such as {"bps-write": 1000000}.
    """

    def __init__(self, scratch, programs=(), files=None, disk=None, throttle=None, memory="1G", system=USUAL):
        if platform.machine() != "x86_64":
            pytest.skip("the guest runs this machine's programs, and needs them to be x86-64")
        require_tool(system.qemu[0])
        self.system = system
        self.kernel = kernel_folder(system)
        self.folder = Path(scratch) / "guest"
        self.folder.mkdir()
        self.memory = memory
        self.process = None
        self.boots = 0
        busybox = self.kernel / "root/bin/busybox" if system.suite else require_tool("busybox")
        self.files = {"/bin/busybox": busybox, **(files or {})}
        self.files |= {f"/usr/local/bin/{Path(program).name}": program for program in programs}
        self.files |= {library: library for path in self.files.values() for library in libraries_of(path)}
        if system.architecture != "amd64":  # ldd cannot list these.
            libraries = [path for path in self.kernel.glob("root/**/l*.so.[0-9]") if path.exists()]
            self.files |= {f"/lib/{library.name}": library for library in libraries}
        self.files |= {f"/modules/{module.name}": module for module in self.kernel.glob("*.ko")}
        self.drives = [f"file={self.folder / 'out.tar'}"]
        if disk:
            image = self.folder / "disk.img"
            output_of(require_tool("mkfs.ext4"), "-q", "-E", "lazy_itable_init=0", image, disk)
            limits = "".join(f",throttling.{name}={value}" for name, value in (throttle or {}).items())
            self.drives.append(f"file={image}{limits}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cut_power()

    def start(self, script):
        """Boots and returns at once. Use the guest in a `with` block, so that it ends with the test."""
        self.boots += 1
        contents = {"/init": INIT.encode(), "/script": (PRELUDE + script).encode()}
        contents |= {name: Path(path).read_bytes() for name, path in self.files.items()}
        write_initramfs(self.folder / "initramfs", contents)
        with open(self.folder / "out.tar", "wb") as output:
            output.truncate(OUTPUT_LIMIT)
        # With a thread for each CPU, QEMU 7.2 can hang for good when the kernel patches its code to enable an event.
        command = [*self.system.qemu, "-accel", "tcg,thread=single", "-smp", "2", "-m", self.memory]
        command += ["-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot"]
        command += ["-kernel", self.kernel / "vmlinuz", "-initrd", self.folder / "initramfs"]
        options = "quiet panic=-1 mitigations=off no_timer_check cryptomgr.notests"
        command += ["-append", f"console={self.system.console} {options}"]
        for drive in self.drives:
            command += ["-drive", f"{drive},format=raw,if=virtio,cache=unsafe"]
        with open(self.folder / "console", "wb") as console:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=console, stderr=console)
        return self

    def console(self):
        return (self.folder / "console").read_text(errors="replace").replace("\r", "")

    def wait_console(self, text):
        with contextlib.suppress(AssertionError):  # The console, below, says more than the timeout.
            wait_until(lambda: text in self.console() or self.process.poll() is not None, repr(text), 4 * PATIENCE)
        assert text in self.console(), f"no {text!r} in:\n{self.console()}"

    def cut_power(self):
        """Whatever the guest has not handed to its disk is gone."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def finish(self):
        """Waits for the script, which must succeed, and returns the folder that holds what it left in /out."""
        with self:
            self.wait_console("script ended with status")
            self.process.wait(PATIENCE)
        console = self.console()
        assert "script ended with status 0" in console, console
        assert "Sanitizer" not in console and "runtime error:" not in console, console
        out = self.folder / f"out-{self.boots}"
        with tarfile.open(self.folder / "out.tar") as archive:
            archive.extractall(out, [member for member in archive if member.isfile() or member.isdir()])
        return out

    def run(self, script):
        return self.start(script).finish()
