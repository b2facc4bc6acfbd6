"""Failing disks, numbered kernel events, and checks on what an agent leaves in its folder."""

import contextlib
import json
import mmap
import os
import random
import struct
import subprocess

import pytest

from harness.program import BUILD, dump, flightrec, manifest, require_tool, wait_until
from harness.ring import ring_contents

NUMBERED_CALLS = BUILD / "tests" / "faults" / "numbered_calls"
NUMBERED_EVENT = "syscalls:sys_enter_lseek"
WRITE, SYNC, RENAME, READ, MKDIR, LOOKUP = 1, 2, 4, 8, 16, 32
EVERY_CALL = 63
ANY_CALL = WRITE | SYNC | RENAME
FAIL_ONCE, FAIL_FOR_GOOD, KILL, STALL, SLOW = range(5)


class FaultyDisk:
    """Steers tests/faults/fail_io.c in the agents that are started with its `environment`."""

    def __init__(self, scratch):
        path = scratch / "fault-plan"
        path.write_bytes(bytes(256))
        with open(path, "r+b") as file:
            self.plan = mmap.mmap(file.fileno(), 256)
        self.environment = os.environ | {
            "LD_PRELOAD": str(BUILD / "tests" / "faults" / "libfail_io.so"),
            "FAIL_IO_PLAN": str(path),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }
        self.nth = 0

    def fail(self, calls, path_part, effect=FAIL_FOR_GOOD, nth=1, seconds=0):
        self.nth = nth
        self.plan[4:] = struct.pack("<4I236s", effect, nth, 0, int(seconds * 1000), str(path_part).encode())
        self.plan[0] = calls

    def has_struck(self):
        return struct.unpack_from("<I", self.plan, 12)[0] >= self.nth

    def repair(self):
        self.plan[0] = 0


def require_private_mounts():
    if os.geteuid() != 0 or os.readlink("/proc/self/ns/mnt") == os.readlink(f"/proc/{os.getppid()}/ns/mnt"):
        pytest.skip("it needs root and a mount namespace of its own, as tests/run-pytest makes")


@contextlib.contextmanager
def small_disk(folder, size):
    require_private_mounts()
    folder.mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size},mode=700", "small", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def with_clock_set(offset):
    """An environment whose wall clock, and no other, is off by the offset."""
    command = [require_tool("faketime"), "-m", "-f", offset, "printenv", "LD_PRELOAD"]
    library = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    return os.environ | {
        "LD_PRELOAD": library,
        "FAKETIME": offset,
        "DONT_FAKE_MONOTONIC": "1",
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",
    }


PRINTABLE = (bytes(code for code in range(35, 127) if code != ord("\\")) * 3)[:256]


def pad(number, size):
    """It hardly compresses, so it takes about as much of a ring's file."""
    return random.Random(number).randbytes(size).translate(PRINTABLE).decode()


def emit_numbers(agent, numbers, padding=0):
    lines = (
        json.dumps({"provider": "Test", "event": "Number", "fields": {"n": n, "pad": pad(n, padding)}}) + "\n"
        for n in numbers
    )
    agent.ask("emit", "-", input="".join(lines))


def numbers_in(snapshot, event="Test/Number", field="n"):
    return [each["fields"][field] for each in dump(snapshot, "--event", event)]


def assert_unbroken(numbers):
    gaps = [(before, after) for before, after in zip(numbers, numbers[1:]) if after != before + 1]
    assert numbers and not gaps, gaps[:5]


def mark_and_await_ring(agent, text):
    """Returns once the mark, and so all that the agent recorded before it, is in the ring's file."""
    agent.ask("mark", text)
    ring = agent.folder / "user.ring"
    wait_until(lambda: text.encode() in ring_contents(ring), "the mark to reach the ring")


def kill(agent):
    agent.process.kill()
    agent.process.wait()


def in_order(folder):
    """An agent's snapshots, oldest first."""
    listed = json.loads(flightrec("list", "--dir", folder, "--json").stdout)
    return [folder / "snapshots" / each["id"] for each in listed]


def of_kind(folder, kind):
    return [snapshot for snapshot in in_order(folder) if manifest(snapshot)["kind"] == kind]


def unfinished(folder):
    return list((folder / "snapshots").glob(".*"))


def bytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
