"""Rings, snapshots and rules stay within their limits, and agents keep out of each other's way."""

import json
import os
import subprocess

import pytest

from harness.agent import unique_name
from harness.dotnet import renamed_app
from harness.faults import assert_unbroken, bytes_in, emit_numbers, in_order, kill, numbers_in, pad, with_clock_set
from harness.orders import Orders
from harness.program import dump, flightrec, manifest, require_tool, wait_until
from harness.workers import status_of

MEGABYTE = 1 << 20
NO_LIMITS = ["-s", "snapshots.cooldown=0", "-s", "snapshots.max=unlimited"]


def rules_of(folder):
    return [manifest(snapshot)["firings"][0]["rule"] for snapshot in in_order(folder)]


def fire_and_wait(agent, event, *fields):
    before = set(agent.snapshots())
    agent.ask("emit", event, *fields)
    wait_until(lambda: set(agent.snapshots()) - before, f"a snapshot for {event}")


def test_after_a_hundred_wraps_the_ring_is_within_its_size_and_holds_the_newest(processes):
    agent = processes.agent("-s", "user.size=1MB")
    for start in range(0, 25000, 2500):
        emit_numbers(agent, range(start, start + 2500), padding=4200)
        snapshot = agent.snapshot()
    assert bytes_in(agent.folder) - bytes_in(agent.folder / "snapshots") < 1.05 * MEGABYTE
    numbers, user = numbers_in(snapshot), manifest(snapshot)["sessions"]["user"]
    assert_unbroken(numbers)
    assert numbers[-1] == 24999 and len(numbers) * 4200 > 0.85 * MEGABYTE
    assert user["wrapped"] and user["lost"] == 0
    assert manifest(snapshot)["overlap"] == {"first": user["first"], "last": manifest(snapshot)["end"]}


def test_a_flood_after_the_firing_leaves_the_past_alone(processes):
    agent = processes.agent("-s", "user.size=1MB", "-e", 'on("mark"):snapshot({ after = "1h" })')
    emit_numbers(agent, range(1, 1001), padding=500)
    agent.ask("mark", "now")
    wait_until(lambda: list((agent.folder / "snapshots").glob(".*")), "the pin")
    agent.status()
    emit_numbers(agent, range(1001, 9001), padding=500)
    agent.process.terminate()
    (snapshot,) = agent.wait_snapshots()
    numbers = numbers_in(snapshot)
    assert_unbroken(numbers)
    assert numbers[0] == 1 and 2000 < numbers[-1] < 3000
    assert any("ends early" in warning for warning in manifest(snapshot)["warnings"])
    assert not list(snapshot.glob(".*"))


def test_a_firing_beyond_the_end_of_a_full_snapshot_gets_its_own(processes):
    script = 'on("Test/First"):snapshot({ name = "first", after = "1h" }) on("Test/Rare"):snapshot({ name = "rare" })'
    agent = processes.agent("-s", "user.size=1MB", "-e", script)
    agent.ask("emit", "Test/First")
    wait_until(lambda: list((agent.folder / "snapshots").glob(".*")), "the pin")
    agent.status()
    emit_numbers(agent, range(4000), padding=500)
    agent.ask("emit", "Test/Rare")
    first, rare = agent.wait_snapshots(2)
    assert first.name.endswith("-first") and rare.name.endswith("-rare")
    assert len(dump(rare, "--event", "Test/Rare")) == 1


def test_rules_that_max_total_refuses_do_not_keep_the_disk_busy(processes):
    script = 'for _, name in ipairs({ "a", "b" }) do on("mark"):snapshot({ name = name, after = "200ms" }) end'
    agent = processes.agent("-s", "user.size=40MB", "-s", "snapshots.max_total=1MB", "-e", script)
    emit_numbers(agent, range(60), padding=600_000)
    agent.ask("mark", "once")
    wait_until(lambda: agent.rule("b")["fired"] and not agent.status()["snapshots"]["pending"], "the refusal")
    agent.ask("mark", "again")
    wait_until(lambda: agent.rule("a")["suppressed"] == agent.rule("b")["suppressed"] == 1, "both rules to pause")
    assert not agent.snapshots()


def test_a_line_longer_than_a_chunk_comes_back_whole(processes):
    agent = processes.agent()
    emit_numbers(agent, range(20), padding=600_000)
    events = dump(agent.snapshot(), "--event", "Test/Number")
    assert [event["fields"]["n"] for event in events] == list(range(14, 20))
    assert all(event["fields"]["pad"] == pad(event["fields"]["n"], 600_000) for event in events)


def test_the_checksums_are_those_of_xxhsum(processes):
    snapshot = processes.agent().snapshot()
    files = manifest(snapshot)["files"]
    assert {"user.jsonl", "settings.ini"} <= {each["name"] for each in files}
    for each in files:
        command = [require_tool("xxhsum"), "-H3", snapshot / each["name"]]
        assert each["xxh3"] in subprocess.run(command, capture_output=True, text=True).stdout


def test_a_noisy_rule_never_evicts_the_rare_incident(processes):
    script = 'on("Test/Rare"):snapshot({ name = "rare" }) on("Test/Noise"):snapshot({ name = "noisy" })'
    options = [*NO_LIMITS, "-s", "user.size=1MB", "-s", "snapshots.max_total=3500KB", "-e", script]
    for events in (["Rare", "Noise", "Noise", "Noise"], ["Noise", "Noise"]):
        agent = processes.agent(*options)
        emit_numbers(agent, range(3000), padding=300)
        for event in events:
            fire_and_wait(agent, f"Test/{event}")
        assert agent.stop() == 0
        assert rules_of(agent.folder) == ["rare", "noisy", "noisy"]
        assert bytes_in(agent.folder / "snapshots") <= 3500 * 1024


def test_only_the_worst_are_kept(processes):
    for values in ([10, 30, 20], [5, 40]):
        agent = processes.agent("-e", 'on("Test/Slow"):value("ms"):worst(2):snapshot()')
        for count, value in enumerate(values, 1):
            agent.ask("emit", "Test/Slow", f"ms={value}")
            wait_until(lambda: agent.rule("inline")["fired"] == count, "the firing")
            wait_until(lambda: agent.status()["snapshots"]["pending"] == 0, "the snapshot to be decided")
        assert agent.status()["healthy"]
        assert agent.stop() == 0
    assert [manifest(each)["firings"][0]["score"] for each in in_order(agent.folder)] == [30, 40]


def three_a_day(processes, **options):
    return processes.agent("-e", 'on("Test/Fault"):snapshot({ max = "3/day", cooldown = "0" })', **options)


def assert_suppressed(agent):
    before = agent.rule("inline")["suppressed"]
    agent.ask("emit", "Test/Fault")
    wait_until(lambda: agent.rule("inline")["suppressed"] > before, "the firing to be suppressed")


def test_max_holds_across_reloads_restarts_and_kills(processes):
    agent = three_a_day(processes)
    fire_and_wait(agent, "Test/Fault")
    agent.ask("reload")
    fire_and_wait(agent, "Test/Fault")
    agent.stop()
    agent = three_a_day(processes)
    fire_and_wait(agent, "Test/Fault")
    kill(agent)
    agent = three_a_day(processes)
    assert_suppressed(agent)
    agent.ask("reload")
    assert_suppressed(agent)
    assert rules_of(agent.folder).count("inline") == 3


def test_max_holds_when_the_target_restarts(processes, scratch):
    name = unique_name("Shop")
    application = renamed_app("Orders", name, scratch)
    rule = 'on("Acme-Orders/Failed"):snapshot({ max = "2/day", cooldown = "0" })'
    agent = processes.agent("--target", name, "-e", rule)
    for run in range(1, 4):
        orders = Orders(processes.start("dotnet", application, env=os.environ | {"TMPDIR": str(scratch)}))
        agent.wait_attached(orders.pid)
        orders.do("fail 503")
        wait_until(lambda: agent.rule("inline")["seen"] == run, "the rule to see the failure")
        agent.wait_snapshots(min(run, 2))
        orders.process.kill()
    wait_until(lambda: agent.rule("inline")["suppressed"] == 1, "the third firing to be suppressed")
    assert len(agent.snapshots()) == 2


@pytest.mark.build_independent  # The sanitizers' runtime and libfaketime cannot be loaded together.
def test_max_holds_when_the_clock_is_set(processes):
    agent = three_a_day(processes)
    for _ in range(3):
        fire_and_wait(agent, "Test/Fault")
    now = agent.status()["sessions"]["user"]["first"]
    for offset in ("+30d", "-30d"):
        agent.stop()
        agent = three_a_day(processes, env=with_clock_set(offset))
        assert agent.status()["sessions"]["user"]["first"][:10] != now[:10]
        assert_suppressed(agent)


def test_two_agents_share_a_ring_folder(processes, scratch):
    shared = ["-s", f"agent.ring_dir={scratch / 'rings'}"]
    one, two = (processes.agent(*shared, folder=folder) for folder in ("one", "two"))
    emit_numbers(one, range(1, 11))
    emit_numbers(two, range(21, 31))
    assert numbers_in(one.snapshot()) == list(range(1, 11))
    assert len(list((scratch / "rings").glob("*.ring"))) == 2 and not list(one.folder.glob("*.ring"))
    kill(one)
    assert two.stop() == 0
    assert numbers_in(in_order(processes.agent(*shared, folder="one").folder)[-1]) == list(range(1, 11))
    assert not processes.agent(*shared, folder="two").snapshots()


def test_a_second_agent_on_a_folder_is_refused_and_harms_nothing(processes):
    first = processes.agent()
    emit_numbers(first, range(1, 11))
    second = processes.agent(ready=False)
    assert second.wait() == 1 and str(first.process.pid) in second.log()
    assert numbers_in(first.snapshot()) == list(range(1, 11))


def test_list(processes, scratch):
    assert json.loads(flightrec("list", "--dir", scratch / unique_name("none"), "--json").stdout) == []
    agent = processes.agent()
    first, second = agent.snapshot("-m", "red \x1b[31m alert"), agent.snapshot()
    (second / "snapshot.json").write_text('{"format": 2}')
    (agent.folder / "snapshots" / "notes.txt").write_text("someone's own")
    entries = {each["id"]: each for each in json.loads(agent.ask("list", "--json").stdout)}
    assert entries.keys() == {first.name, second.name}
    assert entries[first.name]["kind"] == "manual" and entries[first.name]["bytes"] == bytes_in(first)
    assert "format 2" in entries[second.name]["reason"]
    table = agent.ask("list").stdout
    assert first.name in table and "alert" in table and "\x1b" not in table


@pytest.mark.build_independent  # The sanitizers have an allocator of their own.
def test_the_memory_that_snapshots_took_is_given_back(processes, scratch):
    (scratch / "large.log").write_bytes(bytes(8 * MEGABYTE))
    agent = processes.agent("-e", f'on("mark"):snapshot({{ attach = "{scratch}/large.log" }})')

    def resident():
        return int(status_of(agent.process.pid)["VmRSS"].split()[0]) * 1024

    before = resident()
    for _ in range(3):
        agent.ask("fire", "inline")
    assert len(list(agent.folder.glob("snapshots/*/attachments/large.log"))) == 3
    assert resident() - before < 5 * MEGABYTE
