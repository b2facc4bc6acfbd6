"""A disk, a pipe or a process that never answers holds up neither the loop, a snapshot nor the agent's end."""

import fcntl
import os
import subprocess
import sys

import pytest

from harness.faults import (
    READ, STALL, WRITE, FaultyDisk, emit_numbers, mark_and_await_ring, numbers_in, require_private_mounts,
)
from harness.orders import start_orders
from harness.program import PATIENCE, PROGRAM, flightrec, manifest, wait_until

IMPATIENT = ["-s", "snapshots.timeout=500ms"]


def warnings_of(snapshot):
    return " ".join(manifest(snapshot)["warnings"])


def test_what_a_hung_ring_write_holds_is_saved_from_memory(processes, scratch):
    disk = FaultyDisk(scratch)
    agent = processes.agent(*IMPATIENT, env=disk.environment)
    emit_numbers(agent, range(1, 101))
    mark_and_await_ring(agent, "written")
    disk.fail(WRITE, "user.ring", STALL)
    emit_numbers(agent, range(101, 201))
    wait_until(disk.has_struck, "a write")
    emit_numbers(agent, range(201, 301))
    snapshot = agent.snapshot()
    flightrec("verify", snapshot)
    assert numbers_in(snapshot) == list(range(1, 301)) and manifest(snapshot)["sessions"]["user"]["lost"] == 0
    assert "user ring did not return" in warnings_of(snapshot)
    assert "does not answer" in " ".join(agent.status()["problems"])
    assert agent.stop() == 0 and not list(agent.folder.glob("*.ring"))


def test_a_ring_that_cannot_be_read_either_is_counted_as_lost(processes, scratch):
    disk = FaultyDisk(scratch)
    agent = processes.agent(*IMPATIENT, "-e", 'on("Test/Fault"):snapshot()', env=disk.environment)
    emit_numbers(agent, range(1, 101))
    mark_and_await_ring(agent, "written")
    disk.fail(READ | WRITE, "user.ring", STALL)
    agent.ask("emit", "Test/Fault", "code=7")
    (snapshot,) = agent.wait_snapshots()
    flightrec("verify", snapshot)
    assert manifest(snapshot)["firings"][0]["evidence"][0]["fields"] == {"code": 7}
    assert manifest(snapshot)["sessions"]["user"]["lost"] > 100 and "ring's events are missing" in warnings_of(snapshot)
    disk.repair()


def test_an_attachment_that_hangs_is_named_and_the_others_are_saved(processes, scratch):
    disk = FaultyDisk(scratch)
    for name in ("hung.log", "sound.log"):
        (scratch / name).write_text(name)
    rule = f'on("mark"):snapshot({{ attach = "{scratch}/*.log" }})'
    agent = processes.agent("-s", "snapshots.timeout=2s", "-e", rule, env=disk.environment)
    disk.fail(READ, "hung.log", STALL)
    agent.ask("mark", "now")
    (snapshot,) = agent.wait_snapshots()
    assert [path.read_text() for path in (snapshot / "attachments").iterdir()] == ["sound.log"]
    assert "hung.log is not attached: waiting for the disk" in warnings_of(snapshot)
    assert agent.stop() == 0


def test_a_full_standard_error_stops_neither_the_log_file_nor_the_exit(processes, scratch):
    unread, full = os.pipe()
    os.write(full, bytes(fcntl.fcntl(full, fcntl.F_SETPIPE_SZ, 4096)))
    settings = ["-s", "kernel.enabled=no", "-s", "user.size=1MB", "-s", "snapshots.min_free=0"]
    agent = processes.start(PROGRAM, "run", "--dir", scratch / "agent", *settings, "--", "true", stderr=full)
    assert agent.wait(PATIENCE) == 0
    assert "the command has ended" in (scratch / "agent" / "agent.log").read_text()
    os.close(full)
    os.close(unread)


def test_a_hung_list_of_processes_does_not_hold_up_their_recording(processes, scratch):
    disk = FaultyDisk(scratch)
    app = start_orders(processes)
    disk.fail(WRITE, "dotnet-processes", STALL)
    agent = processes.agent("--pid", app.pid, "--provider", "Acme-Orders", env=disk.environment)
    agent.wait_attached(app.pid)
    app.do("ticks 3")
    assert numbers_in(agent.snapshot(), "Acme-Orders/Tick") == [1, 2, 3] and disk.has_struck()
    disk.repair()
    assert agent.stop() == 0 and not (agent.folder / "dotnet-processes").exists()


def start_threaded(processes, **options):
    """Only a process with several threads may be .NET."""
    program = "import threading; threading.Thread(target=input).start(); print(flush=True)"
    process = processes.start(sys.executable, "-c", program, **options)
    process.stdout.readline()
    return process


def assert_named_and_passed_over(processes, stuck):
    agent = processes.agent("--pid", stuck.pid)
    sentence = f"(pid {stuck.pid}) is not recorded: looking for its socket"
    wait_until(lambda: sentence in str(agent.status()["problems"]), "its naming")
    assert agent.stop() == 0


def test_a_process_whose_entries_in_proc_hang_is_named(processes, scratch):
    """A pipe with no writer, mounted over them, stands in for a locked memory map."""
    require_private_mounts()
    stuck = start_threaded(processes)
    os.mkfifo(scratch / "silence")
    for entry in ("cmdline", "environ"):
        subprocess.run(["mount", "--bind", scratch / "silence", f"/proc/{stuck.pid}/{entry}"], check=True)
    assert_named_and_passed_over(processes, stuck)


@pytest.mark.build_independent  # The leak checker waits at the exit for a thread that is stuck in the kernel.
def test_a_process_whose_tmpdir_hangs_is_named(processes, scratch):
    require_private_mounts()
    if not os.path.exists("/dev/fuse"):
        pytest.skip("a file system that never answers needs FUSE")
    share = scratch / "share"
    share.mkdir()
    with open("/dev/fuse", "r+b", buffering=0) as server:
        options = f"fd={server.fileno()},rootmode=40000,user_id=0,group_id=0"
        subprocess.run(["mount", "-cit", "fuse", "-o", options, "dead", share], pass_fds=[server.fileno()], check=True)
        try:
            assert_named_and_passed_over(processes, start_threaded(processes, env=os.environ | {"TMPDIR": str(share)}))
        finally:
            subprocess.run(["umount", "-cl", share], check=True)


def test_a_reload_that_adds_a_hung_log_leaves_the_agent_answering(processes, scratch):
    disk = FaultyDisk(scratch)
    script = scratch / "rule.lua"
    script.write_text('on("mark"):snapshot()')
    (scratch / "hung.log").write_text("old line\n")
    agent = processes.agent("-s", f"triggers.allow_read={scratch}/*", script, env=disk.environment)
    disk.fail(READ, "hung.log", STALL)
    script.write_text(f'tail("{scratch}/hung.log"):snapshot()')
    reloading = processes.start(PROGRAM, "reload", "--dir", agent.folder)
    wait_until(disk.has_struck, "the first look at the log")
    for _ in range(5):
        agent.status()
    assert reloading.poll() is None
    assert reloading.wait(PATIENCE) == 0
    assert agent.stop() == 0
