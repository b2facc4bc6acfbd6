"""A QEMU guest on Debian's kernel, for what must not be tried on the machine that runs the tests.

    guest = Guest(scratch, programs=[PROGRAM], disk="64M")
    out = guest.run("flightrec run --dir /disk/agent --for 1s; flightrec list --dir /disk/agent > /out/list")

The script runs as root under BusyBox's `sh -e`, with the programs on its PATH. What it leaves in /out comes back.
`wait_for COMMAND...` repeats a command until it succeeds. tracefs is not mounted. Guests are emulated: they show
behaviour, never speed.
"""

import contextlib
import lzma
import os
import platform
import re
import stat
import subprocess
import tarfile
from pathlib import Path

import pytest

from harness.dotnet import cached
from harness.program import PATIENCE, require_tool, wait_until

KERNEL_PACKAGE = os.environ.get("FLIGHTREC_GUEST_KERNEL", "linux-image-cloud-amd64")
MODULES = ["virtio_pci", "virtio_blk", "crc32c_generic", "ext4"]
OUTPUT_LIMIT = 1 << 30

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


def unpack_kernel(folder):
    relations = subprocess.run(["apt-cache", "depends", KERNEL_PACKAGE], capture_output=True, text=True).stdout
    if not (image := re.search(r"Depends: (linux-image-\S+)", relations)):
        pytest.skip(f"apt does not know {KERNEL_PACKAGE}")
    output_of("apt-get", "download", image[1], cwd=folder)
    package = next(folder.glob("*.deb"))
    output_of("dpkg-deb", "--extract", package, folder / "tree")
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
    output_of("rm", "-r", package, folder / "tree")


def kernel_folder():
    """Holds vmlinuz, and the modules for a disk named in the order of loading."""
    with cached(KERNEL_PACKAGE) as (folder, empty):
        if empty:
            require_tool("apt-get")
            unpack_kernel(folder)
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

    def __init__(self, scratch, programs=(), files=None, disk=None, throttle=None, memory="1G"):
        if platform.machine() != "x86_64":
            pytest.skip("the guest runs this machine's programs, and needs them to be x86-64")
        require_tool("qemu-system-x86_64")
        self.kernel = kernel_folder()
        self.folder = Path(scratch) / "guest"
        self.folder.mkdir()
        self.memory = memory
        self.process = None
        self.boots = 0
        self.files = {"/bin/busybox": require_tool("busybox"), **(files or {})}
        self.files |= {f"/usr/local/bin/{Path(program).name}": program for program in programs}
        self.files |= {library: library for path in self.files.values() for library in libraries_of(path)}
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
        command = ["qemu-system-x86_64", "-accel", "tcg,thread=single", "-cpu", "qemu64", "-smp", "2"]
        command += ["-m", self.memory]
        command += ["-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot"]
        command += ["-kernel", self.kernel / "vmlinuz", "-initrd", self.folder / "initramfs"]
        command += ["-append", "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check cryptomgr.notests"]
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
