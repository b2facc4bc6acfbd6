"""A rule keeps its incident through a reload, beside a noisy rule, and beside another service's firings."""

import json
import os
import signal

import pytest

from harness.firings import reasons
from harness.program import manifest, wait_until
from harness.timeline import UNLIMITED, event
from harness.workers import workers_of

JOB = 'span{ start = "Job/Start", stop = "Job/Stop", key = "Id" }'


def emit(agent, name, *payloads):
    provider, _, name = name.partition("/")
    lines = (json.dumps({"provider": provider, "event": name, "fields": fields}) + "\n" for fields in payloads)
    agent.ask("emit", "-", input="".join(lines))


def all_reasons(agent):
    return sorted(reason for snapshot in agent.snapshots() for reason in reasons(snapshot))


def slower(name, limit):
    return f'{JOB}:slower("{limit}"):snapshot({{ name = "{name}", reason = "{name} {{Id}}" }})\n'


def test_open_spans_survive_reloads_and_fire_once(processes, scratch):
    finished = JOB + ':each(function(e) print("finished " .. e.Id, e.Note) end)\n'
    (script := scratch / "jobs.lua").write_text(slower("soon", "1ms") + slower("late", "1h") + finished)
    agent = processes.agent(script, *UNLIMITED)
    emit(agent, "Job/Start", {"Id": "hangs"}, {"Id": "ends", "Note": "from its start"})
    wait_until(lambda: agent.rule("soon")["fired"] == 2, "the short limit to pass")

    script.write_text("-- A comment\n" + script.read_text())
    agent.ask("reload")
    emit(agent, "Job/Stop", {"Id": "ends"})
    wait_until(lambda: "finished ends from its start" in agent.log(), "the span that the reload divided")

    script.write_text(slower("soon", "1ms") + slower("late", "2ms"))
    agent.ask("reload")
    wait_until(lambda: agent.rule("late")["fired"], "the lowered limit to apply to the open span")
    agent.stop()
    assert all_reasons(agent) == ["late hangs", "soon ends", "soon hangs"]
    firings = [each for snapshot in agent.snapshots() for each in manifest(snapshot)["firings"]]
    [firing] = [each for each in firings if each["rule"] == "late"]
    assert firing["evidence"][0]["fields"] == {"Id": "hangs"} and not firing["uncertain"]


def test_many_open_spans_are_handed_over(processes, scratch):
    (script := scratch / "jobs.lua").write_text(slower("late", "1h"))
    agent = processes.agent(script, "-s", "user.size=16MB")
    emit(agent, "Job/Start", *({"Id": n} for n in range(20000)))
    script.write_text(script.read_text() + "-- A comment")
    agent.ask("reload")
    assert "20000 still running" in agent.ask("why").stdout


NOISY = 'on("A/Noise"):each(function() for _ = 1, %d do end end, { name = "noisy" })'
RARE = 'on("A/Rare"):snapshot({ name = "rare" })'


def assert_only_noise_was_dropped(agent):
    [firing] = manifest(agent.wait_snapshots()[0])["firings"]
    assert not firing["uncertain"]
    assert agent.rule("rare")["dropped"] == 0 < agent.rule("noisy")["dropped"]
    assert any("missed" in problem for problem in agent.status()["problems"])


def test_a_full_queue_drops_only_the_noisy_rules_events(processes):
    agent = processes.agent("-e", NOISY % 1 + RARE, "-s", "triggers.memory=8MB", "-s", "triggers.timeout=1m")
    [worker] = workers_of(agent)
    os.kill(worker, signal.SIGSTOP)
    emit(agent, "A/Noise", *[{"text": "x" * 1000}] * 6000)
    emit(agent, "A/Rare", {"text": "x" * 2000})
    os.kill(worker, signal.SIGCONT)
    assert_only_noise_was_dropped(agent)


def test_a_slow_handler_does_not_keep_a_rare_rule_waiting(processes):
    """The handler would take some twenty minutes over these events, which all fit in the queue."""
    agent = processes.agent("-e", NOISY % 10_000_000 + RARE)
    emit(agent, "A/Noise", *[{}] * 20000)
    emit(agent, "A/Rare", {})
    assert_only_noise_was_dropped(agent)


@pytest.mark.parametrize("limit, saved", [("max=10/day", ["a", "b"]), ("max=1/day", ["a"])])
def test_cooldown_is_for_each_process_name_and_max_for_the_rule(timeline, limit, saved):
    events = [event(n, pid=n + 1, process=name) for n, name in enumerate("aabb")]
    limits = ["-s", "snapshots.cooldown=5m", "-s", f"snapshots.{limit}"]
    firings = timeline.firings('on("A/E"):snapshot("{process}")', events, *limits)
    assert [each["reason"] for each in firings if not each["suppressed"]] == saved
