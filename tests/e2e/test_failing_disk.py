"""A disk that is full, fails or stalls loses no finished snapshot, hides no loss, and is recovered from."""

import itertools
import json
import shutil

import pytest

from harness.faults import (
    ANY_CALL, FAIL_FOR_GOOD, FAIL_ONCE, KILL, RENAME, STALL, SYNC, WRITE, FaultyDisk, assert_unbroken, emit_numbers,
    in_order, kill, mark_and_await_ring, numbers_in, of_kind, small_disk, unfinished,
)
from harness.program import dump, flightrec, manifest, wait_until

ROOM_FOR_ONE = ["-s", "user.size=1MB", "-s", "snapshots.max_total=1500KB"]
CALLS = {"write": WRITE, "sync": SYNC, "rename": RENAME}


def problems(agent):
    return " ".join(agent.status()["problems"])


def assert_all_whole(folder):
    assert in_order(folder)
    for snapshot in (folder / "snapshots").glob("[!.]*"):
        flightrec("verify", snapshot)


@pytest.mark.parametrize("effect", [FAIL_ONCE, FAIL_FOR_GOOD], ids=["once", "for-good"])
@pytest.mark.parametrize("call", CALLS)
def test_each_call_of_a_snapshot_may_fail(processes, scratch, call, effect):
    disk = FaultyDisk(scratch)
    agent = processes.agent(*ROOM_FOR_ONE, env=disk.environment)
    emit_numbers(agent, range(1, 1501), padding=800)
    failures = 0
    for nth in itertools.count(1):
        old = agent.snapshot()
        assert in_order(agent.folder) == [old]
        disk.fail(CALLS[call], agent.folder / "snapshots", effect, nth)
        result = agent.ask("snapshot", status=None)
        disk.repair()
        assert_all_whole(agent.folder)
        assert not unfinished(agent.folder)
        if result.returncode == 0:
            assert numbers_in(result.stdout.strip())[-1] == 1500
        else:
            failures += 1
            assert "i/o error" in result.stderr or "Input/output error" in result.stderr
            assert in_order(agent.folder) == [old]
        if not disk.has_struck():
            break
    assert failures > 0 and result.returncode == 0


def test_a_kill_at_each_call_of_a_snapshot_leaves_it_whole_or_absent(processes, scratch):
    disk = FaultyDisk(scratch)
    for nth in itertools.count(1):
        agent = processes.agent("-s", "user.size=1MB", env=disk.environment, folder=f"agent{nth}")
        emit_numbers(agent, range(1, 101))
        old = agent.snapshot()
        disk.fail(ANY_CALL, agent.folder / "snapshots", KILL, nth)
        agent.ask("snapshot", status=None)
        disk.repair()
        if not disk.has_struck():
            break
        assert agent.process.wait() == -9
        assert processes.agent(folder=f"agent{nth}").stop() == 0
        assert old.exists() and not unfinished(agent.folder)
        assert_all_whole(agent.folder)
        assert numbers_in(of_kind(agent.folder, "recovered")[0]) == list(range(1, 101))
    assert nth > 5


@pytest.mark.slow
@pytest.mark.parametrize("effect", [FAIL_ONCE, KILL], ids=["failure", "kill"])
def test_trouble_at_each_call_of_a_recovery_does_not_lose_the_history(processes, scratch, effect):
    disk = FaultyDisk(scratch)
    for nth in itertools.count(1):
        folder = f"agent{nth}"
        first = processes.agent(folder=folder)
        mark_and_await_ring(first, "the incident")
        kill(first)
        disk.fail(ANY_CALL, f"{first.folder}/", effect, nth)
        processes.agent("--for", "1ms", env=disk.environment, folder=folder, ready=False).wait()
        disk.repair()
        assert processes.agent("--for", "1ms", folder=folder, ready=False).wait() == 0
        assert_all_whole(first.folder)
        assert not unfinished(first.folder)
        marks = [event for each in in_order(first.folder) for event in dump(each, "--event", "flightrec/mark")]
        assert marks and marks[0]["fields"]["text"] == "the incident", f"call {nth}"
        if not disk.has_struck():
            break
    assert nth > 5


def test_failing_ring_writes_are_counted_and_got_over(processes, scratch):
    disk = FaultyDisk(scratch)
    agent = processes.agent(env=disk.environment)
    emit_numbers(agent, range(1, 101))
    mark_and_await_ring(agent, "healthy so far")
    disk.fail(WRITE, "user.ring")
    emit_numbers(agent, range(101, 201))
    wait_until(lambda: agent.status()["sessions"]["user"]["lost"] >= 100, "the loss to be counted")
    assert "user ring cannot be written" in problems(agent)
    assert agent.ask("status", status=None).returncode == 1
    during = agent.snapshot()
    assert numbers_in(during) == list(range(1, 101))
    assert manifest(during)["sessions"]["user"]["lost_by"]["disk"] >= 100

    disk.repair()
    emit_numbers(agent, range(201, 301))
    after = agent.snapshot()
    wait_until(lambda: "cannot be written" not in problems(agent), "the agent to get over it")
    assert numbers_in(after) == [*range(1, 101), *range(201, 301)]
    assert manifest(after)["sessions"]["user"]["lost"] >= 100
    assert any("never reached the disk" in warning for warning in manifest(after)["warnings"])


def test_a_failing_sync_is_reported_until_it_works_again(processes, scratch):
    disk = FaultyDisk(scratch)
    agent = processes.agent("-s", "agent.sync=100ms", env=disk.environment)
    disk.fail(SYNC, "user.ring")
    agent.ask("mark", "anything")
    wait_until(lambda: "cannot be written" in problems(agent), "the failure to show")
    disk.repair()
    wait_until(lambda: agent.status()["healthy"], "the agent to get over it")


def test_a_stalled_sync_costs_no_event(processes, scratch):
    disk = FaultyDisk(scratch)
    agent = processes.agent("-s", "agent.sync=100ms", env=disk.environment)
    disk.fail(SYNC, "user.ring", STALL)
    agent.ask("mark", "anything")
    wait_until(disk.has_struck, "a sync")
    emit_numbers(agent, range(1, 1001))
    numbers = numbers_in(agent.snapshot())
    disk.repair()
    assert numbers == list(range(1, 1001))


def test_a_stalled_write_holds_up_nobody_and_its_cost_is_exact(processes, scratch):
    disk = FaultyDisk(scratch)
    agent = processes.agent("-s", "user.size=64MB", env=disk.environment)
    disk.fail(WRITE, "user.ring", STALL)
    try:
        agent.ask("mark", "anything")
        wait_until(disk.has_struck, "a write")
        emit_numbers(agent, range(1, 2001), padding=12000)
        wait_until(lambda: "cannot keep up" in problems(agent), "the lag to show")
    finally:
        disk.repair()
    snapshot = agent.snapshot()
    events = dump(snapshot)
    missing = 2000 - sum(event["event"] == "Number" for event in events)
    # The agent's own reports of the loss may be among what was dropped.
    assert 0 < missing <= manifest(snapshot)["sessions"]["user"]["lost"] <= missing + agent.log().count("\n")


def fill(path):
    with pytest.raises(OSError), open(path, "wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def test_a_full_disk(processes, scratch):
    with small_disk(scratch / "agent", "8m") as disk:
        agent = processes.agent("-s", "user.size=1MB", "-e", 'on("mark"):snapshot({cooldown="0"})')
        emit_numbers(agent, range(1, 101))
        old = agent.snapshot()
        fill(disk / "filler")
        emit_numbers(agent, range(101, 5001), padding=500)
        assert "free" in agent.ask("snapshot", status=1).stderr
        agent.ask("mark", "an incident")
        wait_until(lambda: agent.rule("inline")["seen"] == 1, "the rule to see the mark")
        assert not agent.status()["healthy"]
        assert in_order(agent.folder) == [old] and not unfinished(agent.folder)

        (disk / "filler").unlink()
        new = agent.snapshot()
        numbers = numbers_in(new)
        assert_unbroken(numbers)
        assert numbers[-1] == 5000 and manifest(new)["sessions"]["user"]["lost"] == 0
        assert_all_whole(agent.folder)
        wait_until(lambda: agent.status()["healthy"], "the agent to get over it")
        agent.stop()


def test_nothing_is_written_below_the_floor(processes, scratch):
    with small_disk(scratch / "agent", "8m"):
        agent = processes.agent("-s", "user.size=1MB", "-s", "snapshots.min_free=4MB")
        emit_numbers(agent, range(1, 3001), padding=500)
        results = [agent.ask("snapshot", status=None) for _ in range(4)]
        assert [result.returncode for result in results[:2] + results[3:]] == [0, 0, 1]
        assert "min_free" in results[-1].stderr and "min_free" in problems(agent)
        assert not unfinished(agent.folder)
        checks = json.loads(agent.ask("doctor", "--json", "-s", "kernel.enabled=no", status=1).stdout)["checks"]
        assert any(check["check"] == "disk space" and check["fix"] for check in checks)
        agent.stop()


def test_a_recovery_may_cross_the_floor_but_not_begin_below_it(processes, scratch):
    with small_disk(scratch / "agent", "8m"):
        options = ["-s", "user.size=1MB", "-s", "snapshots.min_free=6500KB"]
        agent = processes.agent(*options)
        emit_numbers(agent, range(1, 3001), padding=500)
        mark_and_await_ring(agent, "the last")
        for _ in range(2):
            kill(agent)
            agent = processes.agent(*options)
            (recovered,) = in_order(agent.folder)
        assert numbers_in(recovered)[-1] == 3000 and "min_free" in problems(agent)
        agent.stop()


def marks_in(snapshot):
    return [event["fields"]["text"] for event in dump(snapshot, "--event", "flightrec/mark")]


def test_below_the_floor_the_newest_history_of_a_crash_waits_for_room(processes, scratch):
    with small_disk(scratch / "agent", "40m") as disk:
        options = ["-s", "user.size=8MB", "-s", "snapshots.min_free=20MB"]
        agent = processes.agent(*options)
        emit_numbers(agent, range(1, 10001), padding=500)
        mark_and_await_ring(agent, "the last")
        kill(agent)
        (disk / "filler").write_bytes(bytes(16 << 20))
        free = shutil.disk_usage(disk).free
        agent = processes.agent(*options)
        assert "waits to be saved" in problems(agent) and not agent.snapshots()
        assert free - shutil.disk_usage(disk).free < 1100 << 10

        (disk / "filler").unlink()
        (recovered,) = agent.wait_snapshots()
        flightrec("verify", recovered)
        numbers, user = numbers_in(recovered), manifest(recovered)["sessions"]["user"]
        assert_unbroken(numbers)
        assert 1000 < len(numbers) < 2000 and numbers[-1] == 10000 and marks_in(recovered) == ["the last"]
        assert user["wrapped"] and user["lost"] == 0 and user["first"] == dump(recovered)[0]["time"]
        wait_until(lambda: agent.status()["healthy"], "the agent to get over it")
        assert sorted(path.name for path in disk.glob("user*")) == ["user.kept", "user.ring"]
        agent.stop()


def test_the_first_and_latest_crash_that_max_total_refuses_are_saved_later(processes, scratch):
    options = ["-s", "user.size=2MB", "-s", "snapshots.max_total=2MB"]
    agent = processes.agent(*options)
    emit_numbers(agent, range(2500), padding=500)
    in_the_way = agent.snapshot()
    kill(agent)
    agent.ask("cleanup", "--rings")
    for crash in range(3):
        agent = processes.agent(*options)
        emit_numbers(agent, range(1000), padding=500)
        mark_and_await_ring(agent, f"crash {crash}")
        kill(agent)
    assert processes.agent(*options).stop() == 0
    assert agent.ask("cleanup").stdout.count("of an earlier crash") == 2
    agent = processes.agent(*options)
    assert problems(agent).count("waits to be saved") == 2 and agent.snapshots() == [in_the_way]
    shutil.rmtree(in_the_way)
    assert sorted(map(marks_in, agent.wait_snapshots(2))) == [["crash 0"], ["crash 2"]]
    assert all(numbers_in(each) == list(range(1000)) for each in agent.snapshots())


def test_a_recovery_that_keeps_failing_is_saved_once_the_disk_works(processes, scratch):
    disk = FaultyDisk(scratch)
    agent = processes.agent()
    mark_and_await_ring(agent, "the incident")
    kill(agent)
    disk.fail(WRITE, agent.folder / "snapshots")
    agent = processes.agent(env=disk.environment)
    assert "waits to be saved" in problems(agent)
    disk.repair()
    assert marks_in(agent.wait_snapshots()[0]) == ["the incident"]


def test_a_ring_that_does_not_fit_is_refused_with_advice(processes, scratch):
    with small_disk(scratch / "agent", "2m"):
        agent = processes.agent(ready=False)
        assert agent.wait() == 1
        assert "user.size" in agent.log() and "agent.ring_dir" in agent.log()
        assert not list(agent.folder.glob("*.ring"))
