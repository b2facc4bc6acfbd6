"""The order of an incident: pin, journal, charge the limits, collect, commit. No disk holds up the loop meanwhile."""

import json
import shutil
import signal
import time

import pytest

from harness.faults import (
    EVERY_CALL, MKDIR, RENAME, SLOW, STALL, WRITE, FaultyDisk, assert_unbroken, emit_numbers, in_order, kill,
    mark_and_await_ring, numbers_in, of_kind, small_disk,
)
from harness.program import dump, flightrec, manifest, wait_until

LINGERING = ["-e", 'on("Test/Fault"):snapshot({ name = "fault", after = "10m", cooldown = "1h" })']
PROMPT = ["-e", 'on("Test/Fault"):snapshot({ name = "fault", cooldown = "1h" })']
TINY_RING = ["-s", "user.size=1MB"]


def fire_and_await_limits(agent):
    agent.ask("emit", "Test/Fault", "code=7")
    wait_until((agent.folder / "limits.json").exists, "the limits to be charged")


def problems_of(agent):
    return " ".join(agent.status()["problems"])


@pytest.mark.parametrize("mode", ["circular", "memory"])
def test_a_firing_survives_a_kill_during_after(processes, scratch, mode):
    (scratch / "app.log").write_text("the last line\n")
    options = f'reason = "code {{code}}", name = "fault", after = "10m", attach = "{scratch}/app.log"'
    rule = f'on("Test/Fault"):snapshot({{ {options} }})'
    agent = processes.agent("-e", rule, "-s", f"agent.mode={mode}")
    fire_and_await_limits(agent)
    kill(agent)

    agent = processes.agent("-s", f"agent.mode={mode}")
    (snapshot,) = agent.snapshots()
    flightrec("verify", snapshot)
    fault, crash = manifest(snapshot)["firings"]
    assert (fault["rule"], fault["reason"], fault["evidence"][0]["fields"]) == ("fault", "code 7", {"code": 7})
    assert crash["rule"] == "recovered" and manifest(snapshot)["kind"] == "recovered"
    assert snapshot.name.endswith("fault")
    assert (snapshot / "scripts" / "inline.lua").read_text() == rule
    assert (snapshot / "attachments" / "app.log").read_text() == "the last line\n"
    assert agent.stop() == 0 and not list(agent.folder.glob("journal*"))


def test_the_pinned_history_survives_a_kill_after_the_ring_has_wrapped(processes):
    agent = processes.agent(*LINGERING, *TINY_RING)
    emit_numbers(agent, range(1, 701), padding=1000)
    fire_and_await_limits(agent)
    emit_numbers(agent, range(701, 1501), padding=1000)
    mark_and_await_ring(agent, "the end")
    kill(agent)

    agent = processes.agent(*LINGERING, *TINY_RING)
    (snapshot,) = agent.snapshots()
    assert numbers_in(snapshot) == list(range(1, 1501)) and len(dump(snapshot, "--event", "Test/Fault")) == 1
    assert manifest(snapshot)["sessions"]["user"]["lost"] == 0 and not list(agent.folder.glob("*.pinned*"))


def test_what_wrapped_away_after_a_full_pin_is_counted(processes):
    agent = processes.agent(*LINGERING, *TINY_RING)
    emit_numbers(agent, range(1, 501), padding=1000)
    fire_and_await_limits(agent)
    emit_numbers(agent, range(501, 5001), padding=1000)
    mark_and_await_ring(agent, "the end")
    kill(agent)

    (snapshot,) = processes.agent(*TINY_RING).snapshots()
    numbers = numbers_in(snapshot)
    assert numbers[:1000] == list(range(1, 1001)) and numbers[-1] == 5000
    assert manifest(snapshot)["sessions"]["user"]["lost"] == 5000 - len(numbers) > 0
    assert "overwritten after the pinned history was full" in " ".join(manifest(snapshot)["warnings"])


def test_no_limit_is_charged_for_a_firing_that_is_not_journalled(processes, scratch):
    disk = FaultyDisk(scratch)
    agent = processes.agent(*LINGERING, env=disk.environment)
    disk.fail(RENAME, "journal", STALL)
    agent.ask("emit", "Test/Fault", "code=7")
    wait_until(disk.has_struck, "the journal's write")
    kill(agent)
    assert not (agent.folder / "limits.json").exists()


def test_a_firing_that_has_its_snapshot_is_not_recovered_again(processes, scratch):
    agent = processes.agent("-e", 'on("Test/Fault"):snapshot({ name = "fault", after = "2s" })')
    fire_and_await_limits(agent)
    journal = (agent.folder / "journal.json").read_bytes()
    (snapshot,) = agent.wait_snapshots()
    assert agent.stop() == 0
    assert json.loads(journal)["incidents"][0]["incident"] == manifest(snapshot)["incident"]
    (agent.folder / "journal.json").write_bytes(journal)
    assert processes.agent().snapshots() == [snapshot] and not (agent.folder / "journal.json").exists()


def test_a_damaged_journal_is_named_and_the_history_is_still_saved(processes):
    agent = processes.agent(*LINGERING)
    fire_and_await_limits(agent)
    mark_and_await_ring(agent, "kept too")
    kill(agent)
    (agent.folder / "journal.json").write_text('{"format": 1, "inci')
    (snapshot,) = processes.agent().snapshots()
    assert "Firings before the crash may be missing" in " ".join(manifest(snapshot)["warnings"])
    assert len(dump(snapshot, "--event", "Test/Fault")) == 1


def test_the_past_is_pinned_before_the_folder_is_made(processes, scratch):
    disk = FaultyDisk(scratch)
    agent = processes.agent(*PROMPT, *TINY_RING, env=disk.environment)
    emit_numbers(agent, range(1, 501), padding=1000)
    disk.fail(MKDIR, "snapshots", STALL)
    agent.ask("emit", "Test/Fault", "code=7")
    wait_until(disk.has_struck, "the folder to be made")
    emit_numbers(agent, range(501, 4001), padding=1000)
    mark_and_await_ring(agent, "wrapped")
    disk.repair()
    (snapshot,) = agent.wait_snapshots()
    assert len(dump(snapshot, "--event", "Test/Fault")) == 1 and numbers_in(snapshot)[0] == 1
    assert_unbroken(numbers_in(snapshot))


def test_the_loop_answers_while_every_file_call_hangs(processes, scratch):
    """Each call that names the scratch folder hangs for good, so any one of them on the loop would stop all answers."""
    disk = FaultyDisk(scratch)
    log, script, settings = scratch / "app.log", scratch / "rules.lua", scratch / "agent.ini"
    log.write_text("")
    script.write_text(f'on("Test/Fault"):snapshot({{ name = "fault", attach = "{log}" }})\n'
                      f'tail("{log}"):snapshot({{ name = "log" }})\n'
                      'metric("host.disk_free"):below("1KB"):snapshot({ name = "disk" })\n'
                      'on("Test/Number"):each(function() end)\n')
    hook = "[snapshots]\nhook = tell\n[hook tell]\ncommand = true\n"
    settings.write_text(f"[triggers]\nallow_read = {scratch}/*\n{hook}")
    agent = processes.agent(script, "--config", settings, "-s", "snapshots.timeout=500ms", env=disk.environment)
    disk.fail(EVERY_CALL, scratch, STALL)
    agent.ask("emit", "Test/Fault")
    agent.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "has not answered" in problems_of(agent), "the disk to be named")
    emit_numbers(agent, range(1, 1001))
    agent.ask("mark", "still here")
    agent.ask("why")
    wait_until(lambda: agent.status()["rules"][-1]["seen"] == 1000, "the rules to see the events")
    disk.repair()
    (snapshot,) = agent.wait_snapshots()
    assert numbers_in(snapshot) == list(range(1, 1001))


def test_status_does_not_wait_for_a_slow_disk(processes, scratch):
    disk = FaultyDisk(scratch)
    agent = processes.agent("-s", "snapshots.timeout=1m", env=disk.environment)
    disk.fail(EVERY_CALL, agent.folder, SLOW, seconds=20)
    began = time.monotonic()
    status = agent.status()
    assert time.monotonic() - began < 10 and "slow to answer" in " ".join(status["notes"])
    kill(agent)


def test_a_hung_snapshot_does_not_hold_up_the_end_and_is_recovered(processes, scratch):
    disk = FaultyDisk(scratch)
    agent = processes.agent(*PROMPT, "-s", "snapshots.timeout=500ms", env=disk.environment)
    emit_numbers(agent, range(1, 101))
    disk.fail(WRITE, ".unfinished", STALL)
    agent.ask("emit", "Test/Fault", "code=7")
    wait_until(disk.has_struck, "the snapshot's write")
    agent.process.terminate()
    assert agent.wait() == 1 and "has not answered" in agent.log()

    processes.agent()
    (snapshot,) = of_kind(agent.folder, "recovered")
    assert manifest(snapshot)["firings"][0]["rule"] == "fault" and numbers_in(snapshot) == list(range(1, 101))


def test_status_foresees_a_refusal_by_min_free(processes, scratch):
    with small_disk(scratch / "agent", "24m"):
        agent = processes.agent("-s", "snapshots.min_free=18MB")
        assert agent.status()["healthy"]
        emit_numbers(agent, range(3500), padding=1000)
        assert shutil.disk_usage(agent.folder).free > 18 << 20
        assert "next snapshot would not be saved" in problems_of(agent) and "min_free" in problems_of(agent)
        assert "min_free" in agent.ask("snapshot", status=1).stderr
        agent.stop()


def test_status_foresees_a_refusal_by_max_total_also_after_a_restart(processes):
    limited = [*PROMPT, "-s", "snapshots.max_total=5MB"]
    agent = processes.agent(*limited)
    emit_numbers(agent, range(3000), padding=1000)
    assert agent.status()["healthy"]
    agent.snapshot()
    assert "max_total" in problems_of(agent)
    agent.stop()

    agent = processes.agent(*limited)
    emit_numbers(agent, range(3000), padding=1000)
    assert "max_total" in problems_of(agent)
    assert "max_total" in agent.ask("fire", "fault", status=1).stderr
    shutil.rmtree(in_order(agent.folder)[0])
    (processes.scratch / "someone else's").write_bytes(bytes(8 << 20))
    assert agent.status()["healthy"]


@pytest.mark.parametrize("removed", [".", "user.kept", "user.ring", "control.sock"])
def test_an_agent_whose_files_are_removed_ends_with_the_reason(processes, removed):
    agent = processes.agent()
    path = agent.folder / removed
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert agent.wait() == 1 and "was removed or replaced" in agent.log()


def test_an_agent_that_lost_its_folder_leaves_its_successor_alone(processes):
    first = processes.agent()
    first.process.send_signal(signal.SIGSTOP)
    shutil.rmtree(first.folder)
    second = processes.agent()
    first.process.send_signal(signal.SIGCONT)
    assert first.wait() == 1
    emit_numbers(second, range(1, 11))
    assert numbers_in(second.snapshot()) == list(range(1, 11)) and (second.folder / "user.ring").exists()


def test_the_manifest_lists_the_parts_and_the_firings_process(processes, scratch):
    (scratch / "app.log").write_text("text")
    rule = f'on("Test/Fault"):snapshot({{ attach = {{ "{scratch}/app.log", "{scratch}/none.log" }} }})'
    agent = processes.agent("-e", rule)
    agent.ask("emit", "-", input='{"provider": "Test", "event": "Fault", "pid": 77, "process": "shop"}\n')
    saved = manifest(agent.wait_snapshots()[0])
    assert (saved["firings"][0]["pid"], saved["firings"][0]["process"]) == (77, "shop")
    parts = {part["name"]: part for part in saved["parts"]}
    listed = [name for part in parts.values() for name in part["files"]]
    assert sorted(listed) == sorted(f["name"] for f in saved["files"])
    assert parts["sessions"]["outcome"] == "saved" and parts["settings"]["sensitivity"] == "settings"
    assert parts["attachments"]["outcome"] == "partial" and "none.log" in parts["attachments"]["why"]
