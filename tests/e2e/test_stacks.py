"""Every thread's stack at a firing, and the command that shows them."""

import os
import socket
from pathlib import Path

import pytest

from harness.program import dump, flightrec, manifest
from harness.samples import (
    BURNERS,
    group_in,
    has_run,
    require_root,
    shared_processes,
    start_burner,
    start_hot,
    thread_groups,
    wait_blocked,
)

RULE = 'on("Test/Stuck"):snapshot({ after = "2s" })'


def fire(agent):
    agent.ask("emit", "Test/Stuck")
    return agent.wait_snapshots()[0]


@pytest.fixture(scope="module", params=BURNERS)
def native(request):
    """All of it began before the agent."""
    require_root()
    with shared_processes() as processes, socket.create_server(("127.0.0.1", 0)) as server:
        fifo, port = processes.scratch / "orders.fifo", server.getsockname()[1]
        os.mkfifo(fifo)
        burner = start_burner(processes, request.param, "deadlock", f"read {fifo}", f"call {port}", "idle 5", "spin")
        wait_blocked(burner.pid, 9)
        snapshot = fire(processes.agent("--pid", burner.pid, "-e", RULE))
        processes.end_all()
        yield snapshot, thread_groups(snapshot), fifo, port


def test_a_native_deadlock_shows_who_holds_each_lock(native):
    _, groups, *_ = native
    first, second = groups[:2]
    assert [first["owner"], second["owner"]] == [second["threads"][0]["tid"], first["threads"][0]["tid"]]
    assert {first["threads"][0]["name"], second["threads"][0]["name"]} == {"charge", "refund"}
    for group in (first, second):
        assert (group["state"], group["syscall"], group["progress"]) == ("sleeping", "futex", "still")
        assert has_run(group["stack"], "take_both", "transfer")


def test_a_blocked_thread_has_its_call_and_its_file(native):
    _, groups, fifo, port = native
    reader, caller = group_in(groups, "read_pipe"), group_in(groups, "await_reply")
    assert (reader["syscall"], reader["file"]) == ("read", str(fifo))
    assert caller["syscall"] == "recvfrom" and caller["file"].endswith(f" -> 127.0.0.1:{port}")


def test_several_rounds_tell_busy_from_stuck(native):
    snapshot, groups, *_ = native
    assert {each["fields"]["round"] for each in dump(snapshot, "--event", "stacks/thread")} == {1, 2, 3}
    busy = group_in(groups, "burn_in_thread")
    assert busy["state"] == "running" and busy["progress"] != "still"


def test_the_text_folds_equal_threads(native):
    snapshot, groups, fifo, _ = native
    assert len(group_in(groups, "idle")["threads"]) == 5
    text = flightrec("stacks", snapshot).stdout
    assert "11 thread(s)" in text and "5 threads: " in text and text.count("at idle\n") == 1
    assert f"sleeping in read on {fifo}; then did not move" in text and "for a lock that thread" in text
    assert {"name": "stacks", "outcome": "saved"}.items() <= next(
        part for part in manifest(snapshot)["parts"] if part["name"] == "stacks"
    ).items()


def test_a_redacted_pack_keeps_the_frames_and_hides_the_address(native, scratch):
    snapshot, groups, *_ = native
    flightrec("pack", snapshot, "--redact", "-o", scratch / "pack.zip")
    redacted = thread_groups(scratch / "pack.zip")
    assert sorted(group["stack"] for group in redacted) == sorted(group["stack"] for group in groups)
    assert "orders.fifo" not in group_in(redacted, "read_pipe")["file"]


@pytest.mark.parametrize("version", [None, pytest.param(8, marks=pytest.mark.slow)])
def test_a_managed_deadlock_that_began_before_the_agent(processes, version):
    require_root()
    hot = start_hot(processes, version)
    hot.do("deadlock 0", "idle 3")
    hot.send("burn 600000")
    agent = processes.agent("--pid", hot.pid, "-e", RULE)
    agent.wait_attached(hot.pid)
    snapshot = fire(agent)
    groups = thread_groups(snapshot)
    stuck = group_in(groups, "Acme.Accounts.Transfer")
    assert {thread["name"] for thread in stuck["threads"]} == {"charge", "refund"}
    assert (stuck["syscall"], stuck["progress"]) == ("futex", "still")
    assert has_run(stuck["stack"], "Acme.Accounts.Transfer", "Acme.Accounts.Deadlock (lambda)")
    assert any(frame.startswith("libcoreclr.so+") for frame in stuck["stack"])
    assert len(group_in(groups, "Acme.Accounts.Rest")["threads"]) == 3
    moving = [group["stack"] for group in groups if group["progress"] != "still"]
    assert any("Acme.Orders.Load" in stack for stack in moving), moving
    own = [any(frame.startswith("Acme.") for frame in group["stack"]) for group in groups]
    assert own == sorted(own, reverse=True)
    assert "at libcoreclr.so (" in flightrec("stacks", snapshot).stdout


def test_a_manual_snapshot_has_both_halves_with_nothing_else_recorded(processes):
    hot = start_hot(processes)
    hot.do("deadlock 0")
    agent = processes.agent("--pid", hot.pid, "-s", "causes.record=none")
    assert len(group_in(thread_groups(agent.snapshot()), "Acme.Accounts.Transfer")["threads"]) == 2


def test_a_blocked_thread_is_never_woken(processes):
    """Attaching with ptrace, or a signal, would run it."""
    require_root()
    burner = start_burner(processes, "bare", "idle 1000")
    wait_blocked(burner.pid, 1000)

    def switches():
        return {task.name: (task / "schedstat").read_text() for task in Path(f"/proc/{burner.pid}/task").iterdir()}

    before = switches()
    groups = thread_groups(processes.agent("--pid", burner.pid).snapshot())
    assert len(group_in(groups, "idle")["threads"]) == 1000 and switches() == before


def test_they_can_be_turned_off(processes):
    burner = start_burner(processes)
    snapshot = processes.agent("--pid", burner.pid, "-s", "snapshots.collect=none").snapshot()
    assert "snapshots.collect" in flightrec("stacks", snapshot, status=1).stderr
