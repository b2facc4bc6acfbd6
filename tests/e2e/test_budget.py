"""causes.budget, and the ring's protection from a flood, on a real ASP.NET Core service."""

import json

import pytest

from harness.program import dump, flightrec, wait_until
from harness.store import start_store

NEVER = 'span("http.request"):slower("1h"):snapshot()'


def causes(agent):
    return agent.status()["causes"]


def watch(processes, store, *settings):
    words = [word for setting in settings for word in ("-s", setting)]
    agent = processes.agent("--pid", store.pid, "-e", NEVER, *words)
    agent.wait_attached(store.pid)
    return agent


def throw_until_paused(store, agent):
    wait_until(lambda: store.text("/unthrown/2000") == "" and causes(agent)["pauses"], "a cause to pause")
    (pause,) = causes(agent)["pauses"]
    return pause


def logged(agent, store, category):
    store.text(f"/log/{category}/Warning")
    return category in json.dumps(dump(agent.snapshot(), "--event", "Microsoft-Extensions-Logging/*"))


def manifest_warnings(snapshot):
    return json.loads((snapshot / "snapshot.json").read_text())["warnings"]


def test_the_costliest_cause_pauses_and_the_others_go_on(processes):
    store = start_store(processes)
    agent = watch(processes, store, "causes.budget=0.2%", "user.size=256MB", "causes.record=logs waits allocations")
    assert logged(agent, store, "Before")
    pause = throw_until_paused(store, agent)
    assert pause["cause"] == "logs" and "to" not in pause
    assert "over 0.2% of the CPU" in pause["text"] and str(store.pid) in pause["text"]
    wait_until(lambda: causes(agent)["recorded"] == ["waits", "allocations"], "the sessions to change")
    assert f"{pause['text']} It resumes in" in agent.ask("status").stdout
    snapshot = agent.snapshot()
    assert pause["text"] in manifest_warnings(snapshot)
    assert "`logs` is paused" in flightrec("explain", snapshot).stdout


@pytest.mark.slow
def test_a_paused_cause_resumes(processes):
    store = start_store(processes)
    agent = watch(processes, store, "causes.budget=0.2%", "user.size=256MB", "causes.record=logs")
    throw_until_paused(store, agent)
    wait_until(lambda: "logs" not in causes(agent)["recorded"], "the sessions to change")
    wait_until(lambda: not logged(agent, store, f"During{len(agent.snapshots())}."), "logs to stay out")
    wait_until(lambda: causes(agent)["recorded"] == ["logs"], "the cause to resume")
    wait_until(lambda: logged(agent, store, "After"), "logs to come back")
    (pause,) = causes(agent)["pauses"]
    assert pause["from"] < pause["to"] and pause["text"] in manifest_warnings(agent.snapshot())


def test_a_flood_leaves_the_earlier_requests_in_the_ring(processes):
    store = start_store(processes)
    agent = watch(processes, store, "causes.budget=100%", "user.size=8MB")
    store.text("/slow/7")
    pause = throw_until_paused(store, agent)
    assert pause["cause"] == "logs" and "out of the ring" in pause["text"]
    # Unpaused, these would wrap the ring.
    for _ in range(20):
        store.text("/unthrown/2000")
    assert "/slow/7" in json.dumps(dump(agent.snapshot(), "--event", "Microsoft.AspNetCore.Hosting/*"))


def test_check_states_the_causes_and_their_cost():
    report = json.loads(flightrec("check", "slow-request", "--json").stdout)["causes"]
    assert [each["name"] for each in report["recorded"]] == "samples waits calls logs allocations metrics".split()
    text = flightrec("check", "slow-request").stdout
    assert all(each["what"] in text and each["cost"] in text for each in report["recorded"]) and "Past 3%" in text
    assert "Causes" not in flightrec("check", "slow-request", "-s", "causes.record=none").stdout


@pytest.mark.parametrize("setting, expected", [("auto", {"ExceptionThrown"}), ("no", set())])
def test_triage_takes_stacks_of_the_runtimes_events_and_not_of_each_request(processes, setting, expected):
    store = start_store(processes)
    agent = processes.agent("triage", "--pid", store.pid, "-s", f"user.stacks={setting}")
    agent.wait_attached(store.pid)
    store.text("/unthrown/1")
    events = [each for each in dump(agent.snapshot()) if each["event"] in ("RequestStart", "ExceptionThrown")]
    assert {each["event"] for each in events} == {"RequestStart", "ExceptionThrown"}
    assert {each["event"] for each in events if each.get("stack")} == expected
