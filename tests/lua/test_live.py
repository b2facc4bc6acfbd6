"""Rules in a running agent, fed with emit."""

import json
import os
import random
import signal

from harness.program import dump, flightrec, json_lines, manifest, wait_until
from harness.timeline import UNLIMITED
from harness.workers import has_ended, status_of, workers_of

JOB = 'span{ start = "Job/Start", stop = "Job/Stop", key = "Id" }'


def emit(agent, *events):
    lines = [{"provider": name.split("/")[0], "event": name.split("/")[1], "fields": fields} for name, fields in events]
    agent.ask("emit", "-", input="".join(json.dumps(line) + "\n" for line in lines))


def why(agent, *rule):
    return json.loads(agent.ask("why", "--json", *rule).stdout)


def handled(agent):
    """How many events the first rule's second step has had; -1 while its worker does not answer."""
    rule = why(agent)["rules"][0]
    return rule["steps"][1]["count"] if "steps" in rule else -1


def wait_problem(agent, part):
    return wait_until(lambda: [each for each in agent.status()["problems"] if part in each], f"the problem {part}")[0]


def test_a_span_that_never_ends_fires_with_no_further_event(processes):
    agent = processes.agent("-e", JOB + ':slower("200ms"):snapshot({ reason = "job {Id}" })')
    emit(agent, ("Job/Start", {"Id": 1}))
    [snapshot] = agent.wait_snapshots()
    [firing] = manifest(snapshot)["firings"]
    assert (firing["reason"], firing["uncertain"]) == ("job 1", False)
    assert firing["evidence"] == dump(snapshot, "--event", "Job/Start")


def test_a_live_run_and_its_replay_fire_alike(processes, scratch):
    script = scratch / "all.lua"
    script.write_text(
        f"""{JOB}:slower("30ms"):snapshot({{ reason = "{{Id}}" }})
        {JOB}:by("queue"):above(0.001):snapshot()
        {JOB}:percentile(90, "50ms"):above(5):snapshot()
        on("Job/Start"):by("queue"):count(4, "40ms"):snapshot()
        on("Job/Stop"):missing("15ms"):snapshot()
        on("Job/Start"):value("Id"):rises(1.1, "100ms"):snapshot()
        on("Job/Stop"):during({JOB}:slower("20ms")):count(5, "1s"):snapshot()
        every("250ms"):snapshot()"""
    )
    agent = processes.agent(script, *UNLIMITED, "-s", "snapshots.after=300ms")
    chance, running = random.Random(1), []
    for key in range(30):
        running.append(key)
        stopping = [running.pop(chance.randrange(len(running)))] if chance.random() < 0.8 else []
        emit(agent, ("Job/Start", {"Id": key, "queue": key % 2}), *(("Job/Stop", {"Id": each}) for each in stopping))
    wait_until(lambda: agent.rule("all-8")["fired"], "the timer")
    last = agent.snapshot()
    agent.stop()

    def essence(firings):
        return sorted((each["time"], each["rule"], each["reason"]) for each in firings)

    saved = [each for folder in agent.snapshots() for each in manifest(folder)["firings"] if "all" in each["rule"]]
    replayed = json_lines(flightrec("replay", script, *UNLIMITED, "--json", "--from", last).stdout)
    assert len({each["rule"] for each in replayed}) >= 4
    assert essence(each for each in saved if each["time"] <= manifest(last)["end"]) == essence(replayed)


def test_why_shows_events_matches_the_nearest_miss_and_suppressions(processes):
    agent = processes.agent("-e", 'on("App/Load", { host = "web*" }):value("cpu"):above(90):snapshot({ name = "cpu" })')
    loads = [("db", 99), ("web", 95), ("web", 88), ("web", 97)]
    emit(agent, *(("App/Load", {"host": host, "cpu": cpu}) for host, cpu in loads))
    wait_until(lambda: agent.rule("cpu")["suppressed"], "the second firing")
    [rule] = why(agent, "cpu")["rules"]
    assert [step["count"] for step in rule["steps"]] == [4, 3, 3, 2, 2]
    assert (rule["fired"], rule["suppressed_by"], rule["nearest_miss"]) == (1, {"cooldown": 1}, "highest 88")
    assert "1 suppressed (1 by cooldown)" in agent.ask("why").stdout
    assert "did you mean cpu?" in agent.ask("why", "cpus", status=2).stderr
    assert manifest(agent.folder / agent.ask("fire", "cpu").stdout.strip())["kind"] == "test"


def test_why_names_a_target_that_matches_nothing(processes):
    agent = processes.agent("-e", 'on("A/E"):snapshot()', "--target", "no-such-program")
    assert "no-such-program" in why(agent)["targets"][0] and "no-such-program" in agent.ask("why").stdout


def test_why_needs_an_agent(scratch):
    flightrec("why", "--dir", scratch, status=3)


def test_a_handlers_error_degrades_the_agent_and_other_rules_go_on(processes, scratch):
    script = scratch / "faulty.lua"
    script.write_text('on("A/E"):each(function(e)\n  note(e.absent .. "")\nend)\non("A/E"):snapshot()')
    agent = processes.agent(script)
    emit(agent, ("A/E", {}), ("A/E", {}))
    agent.wait_snapshots()
    assert f"{script}:2: attempt to concatenate" in wait_problem(agent, "2 time(s)")
    assert agent.log().count(f"{script}:2:") >= 1 and agent.ask("status", status=1)


def test_a_hung_script_is_restarted_and_nothing_else_notices(processes):
    hanging = 'on("A/E"):each(function(e)\nwhile e.hang do end note("alive") end)'
    sound = 'on("A/E"):count(501, "1h"):snapshot()'
    agent = processes.agent("-e", hanging, "-e", sound, "-s", "triggers.timeout=100ms")
    emit(agent, ("A/E", {"hang": True}), *[("A/E", {})] * 500)
    [snapshot] = agent.wait_snapshots()
    assert len(dump(snapshot, "--event", "A/E")) == 501 and not manifest(snapshot)["firings"][0]["uncertain"]
    assert "-e:2: timed out" in wait_problem(agent, "was restarted")
    wait_until(lambda: handled(agent) + agent.rule("inline")["dropped"] == 501, "each event to be accounted for")
    assert agent.rule("inline-2")["dropped"] == 0
    assert agent.status()["sessions"]["user"]["lost"] == 0
    emit(agent, ("A/E", {}))
    wait_until(lambda: "alive" in agent.log(), "the new worker")


def test_a_worker_that_keeps_dying_is_restarted_ever_later(processes):
    agent = processes.agent("-e", 'every("1ms"):each(function() local s = ("x"):rep(1 << 30) end)')
    wait_until(lambda: "restarting the script in 1s" in agent.log(), "the third failure")
    assert agent.log().index("in 250ms") < agent.log().index("in 500ms")


def test_a_killed_worker_is_reported_and_replaced(processes):
    agent = processes.agent("-e", 'on("A/E"):snapshot()')
    os.kill(workers_of(agent)[0], signal.SIGKILL)
    assert "signal 9" in wait_problem(agent, "was restarted")
    emit(agent, ("A/E", {}))
    agent.wait_snapshots()


def test_a_script_that_falls_behind_drops_events_and_says_so(processes):
    script = 'on("A/E"):each(function() end) on("A/F"):count(2, "1h"):snapshot()'
    settings = ["-s", "triggers.memory=4MB", "-s", "triggers.timeout=30s", "-s", "user.size=32MB"]
    agent = processes.agent("-e", script, *settings)
    [worker] = workers_of(agent)
    os.kill(worker, signal.SIGSTOP)
    emit(agent, ("A/F", {}), *[("A/E", {"text": "x" * 10_000})] * 600)
    os.kill(worker, signal.SIGCONT)
    dropped = agent.rule("inline")["dropped"]
    wait_until(lambda: handled(agent) == 600 - dropped, "the queue to be run")
    emit(agent, ("A/F", {}))
    [snapshot] = agent.wait_snapshots()
    assert 100 < dropped < 600 and f"missed {dropped} event" in wait_problem(agent, "missed")
    assert manifest(snapshot)["firings"][0]["uncertain"] and len(dump(snapshot, "--event", "A/E")) == 600


def test_a_flood_of_firings_and_notes_is_counted_and_not_delivered(processes):
    agent = processes.agent("-e", 'on("A/E"):each(function() for _ = 1, 5000 do snapshot() note("x") end end)')
    emit(agent, ("A/E", {}))
    wait_problem(agent, "4,000 were left out")
    [rule] = why(agent)["rules"]
    assert (rule["fired"], rule["suppressed_by"]) == (1, {"cooldown": 999, "rate": 4000})


def test_an_event_cannot_name_a_file_to_attach(processes, scratch):
    (scratch / "secret").write_text("hidden")
    agent = processes.agent("-e", 'on("A/E"):each(function(e) snapshot(nil, { attach = e.path }) end)')
    emit(agent, ("A/E", {"path": str(scratch / "secret")}))
    [snapshot] = agent.wait_snapshots()
    assert not list(snapshot.rglob("*secret*")) and wait_problem(agent, "may not read")


def test_a_worker_holds_nothing_and_dies_with_the_agent(processes):
    agent = processes.agent("-e", 'on("A/E"):snapshot()', env=os.environ | {"SECRET": "1"})
    [worker] = workers_of(agent)
    status = status_of(worker)
    assert (status["NoNewPrivs"], status["Seccomp"], int(status["CapEff"], 16)) == ("1", "2", 0)
    assert "0" not in status["Uid"].split() and os.getpgid(worker) == worker
    os.kill(worker, signal.SIGSTOP)
    agent.process.kill()
    agent.process.wait()
    wait_until(lambda: has_ended(worker), "the worker to die")


def test_stop_counts_what_a_stuck_script_has_not_run(processes):
    agent = processes.agent("-s", "triggers.max_wait=100ms", "-e", 'on("Job/Start"):snapshot()')
    [worker] = workers_of(agent)
    os.kill(worker, signal.SIGSTOP)
    emit(agent, *[("Job/Start", {})] * 3)
    assert agent.stop() == 0
    assert "lost 3 user events on the way to the rules" in agent.log()


def test_the_first_of_a_run_of_suppressed_firings_is_logged(processes):
    agent = processes.agent("-e", 'on("A/E"):snapshot("number {n}")')
    emit(agent, *(("A/E", {"n": number}) for number in range(4)))
    assert agent.stop() == 0
    [line] = [line for line in agent.log().splitlines() if "suppressed" in line]
    assert "inline was suppressed by cooldown" in line and "number 1" in line


def test_an_event_that_ends_a_script_is_dropped_for_its_rule_and_on_the_tap_alike(processes):
    agent = processes.agent("-e", 'on("A/E"):each(function() while true do end end)', "-s", "triggers.timeout=50ms")
    emit(agent, ("A/E", {}))
    lost = wait_until(lambda: agent.status()["sessions"]["user"]["lost_by"]["tap"], "the loss")
    assert lost == agent.rule("inline")["dropped"] == 1
