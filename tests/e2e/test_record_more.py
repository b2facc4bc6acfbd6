"""What a rule's :record() and its `collect` option add to a recording, on the real kernel."""

import json

from harness.kernel import CALL, WORKLOAD, Workload, numbers_in, settings
from harness.program import dump, flightrec, require_tracefs, wait_until
from harness.samples import folded, start_burner


def leases(agent):
    return [note for note in agent.status()["notes"] if "More is being recorded" in note]


def test_each_rule_has_one_lease_that_ends_by_itself_and_outlasts_a_reload(processes, scratch):
    rule = 'on("mark"):record("%s", { provider = "Acme" }):each(function() end, { name = "%s" })\n'
    (script := scratch / "more.lua").write_text(rule % ("1h", "long") + rule % ("100ms", "short"))
    agent = processes.agent(script)
    for count in (1, 2):
        agent.ask("mark", "symptom")
        wait_until(lambda: agent.log().count("short: recording more for 100ms") == count, "the short lease")
        wait_until(lambda: len(leases(agent)) == 1, "its end")
        script.write_text(script.read_text() + "-- A comment\n")
        agent.ask("reload")
    [note] = leases(agent)
    assert "the rule long, for another " in note and agent.log().count("long: recording more") == 1
    notes = dump(agent.snapshot(), "--event", "flightrec/note")
    assert [each["fields"]["text"] for each in notes].count("recording more for 1h") == 1
    assert agent.stop() == 0


def test_kernel_events_are_on_only_while_the_lease_lasts(processes):
    require_tracefs()
    workload = Workload(processes.start(WORKLOAD))
    rule = f'on("mark"):record("2s", {{ kernel = "{CALL}" }})'
    agent = processes.agent("-e", rule, "--pid", workload.pid, kernel=True)

    def calls():
        workload.do("calls 1")
        return len(numbers_in(dump(agent.snapshot())))

    assert calls() == 0
    wait_until(lambda: agent.ask("mark", "symptom") and calls(), "the kernel's events")
    wait_until(lambda: not leases(agent), "the time to pass")
    wait_until(lambda: calls() == calls(), "the events to be off")


def test_an_event_that_the_kernel_lacks_is_refused_before_any_symptom(processes, scratch):
    require_tracefs()
    rule, advice = 'on("mark"):record("1h", { kernel = "sched:%s" })', "did you mean sched:sched_switch?"
    assert advice in flightrec("check", "-e", rule % "sched_swich", status=2).stderr
    refused = processes.agent("-e", rule % "sched_swich", kernel=True, ready=False)
    assert refused.wait() == 2 and advice in refused.log()
    (script := scratch / "more.lua").write_text(rule % "sched_switch")
    agent = processes.agent(script, kernel=True)
    script.write_text(rule % "sched_swich")
    assert advice in agent.ask("reload", status=None).stderr


def test_status_tells_that_kernel_events_cannot_be_added(processes):
    [problem] = processes.agent("-e", 'on("mark"):record("1s", { kernel = "sched" })').status()["problems"]
    assert problem == "The rule inline cannot record the kernel events sched: kernel.enabled = no."


def test_a_sample_rate_turns_sampling_on(processes):
    burner = start_burner(processes)
    rule = 'on("mark"):record("1h", { sample_rate = 499 })'
    agent = processes.agent("-e", rule, "--pid", burner.pid, *settings("causes.record=none", "causes.budget=100%"))
    burner.do("burn 200")
    before = agent.snapshot()
    assert flightrec("export", before, "--format", "folded", "-o", "-", status=None).stdout == ""
    agent.ask("mark", "symptom")
    wait_until(lambda: leases(agent), "the lease")
    burner.do("burn 400")
    assert 100 < folded(agent.snapshot()).total() < 250


def test_collect_is_the_rules_own(processes):
    burner = start_burner(processes)
    rule = 'on("mark", { text = "%s" }):snapshot({ name = "%s", collect = "%s" })'
    rules = [word for kind in ("stacks", "none") for word in ("-e", rule % (kind, kind, kind))]
    agent = processes.agent(*rules, "--pid", burner.pid, *settings("snapshots.collect=none"))
    for count, kind in enumerate(("stacks", "none"), 1):
        agent.ask("mark", kind)
        agent.wait_snapshots(count)
    without, with_stacks = sorted(agent.snapshots(), key=lambda each: each.name.endswith("stacks"))
    [process] = json.loads(flightrec("stacks", with_stacks, "--json").stdout)["processes"]
    assert process["pid"] == burner.pid and process["groups"]
    assert flightrec("stacks", without, status=None).returncode != 0
