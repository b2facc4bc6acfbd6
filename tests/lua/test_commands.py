"""check and replay, as their users read them."""

import json
import os
import re
import shutil
import subprocess

import pytest

from harness.program import PROGRAM, ROOT, flightrec, json_lines
from harness.snapshots import write_snapshot
from harness.timeline import edge, event, exact, seconds_of, time_text, write_lines

REQUESTS = 'span{ start = "Shop/Start", stop = "Shop/Stop", key = "Id" }'


def test_check_restates_a_rule_with_its_hold_period_and_limits():
    script = 'metric("process.cpu", { every = "100ms" }):above(90, "300ms"):snapshot({ max = "3/day", after = "2s" })'
    text = flightrec("check", "-e", script).stdout
    for part in ("process.cpu", "every 100ms", "above 90 for 300ms", "2s after", "at most 3/day", "5m apart"):
        assert part in text


def test_check_says_what_is_recorded_read_and_spent(scratch):
    script = f'on("Acme-Orders/Failed"):snapshot() tail("{scratch}/*.log"):snapshot()'
    report = json.loads(flightrec("check", "--json", "--dir", scratch / "agent", "-e", script).stdout)
    assert [each["name"] for each in report["records"]["providers"] if each["read_by_rules"]] == ["Acme-Orders"]
    assert report["reads"]["tails"] == [f"{scratch}/*.log"]
    assert report["worst_case"]["sessions"] > 0 and report["worst_case"]["ring_disk"] >= 256 * 2**20
    assert "name this rule" in report["scripts"][0]["advice"][0]
    assert not (scratch / "agent").exists()


def test_a_span_without_a_key_turns_on_activity_ids():
    def providers(key):
        return flightrec("check", "-e", f'span{{ start = "A/S", stop = "A/E", {key} }}:snapshot()').stdout

    assert "TplEventSource" in providers("") and "TplEventSource" not in providers('key = "Id"')


def test_retiring_spans_costs_no_system_call_tracing():
    report = json.loads(flightrec("check", "--json", "-e", REQUESTS + ':slower("1s"):snapshot()').stdout)
    assert report["cautions"] == []


def test_a_source_of_the_other_platform_is_inactive():
    [rule] = json.loads(flightrec("check", "--json", "-e", 'on("eventlog/System"):snapshot()').stdout)["rules"]
    assert not rule["active"]


def test_check_points_out_a_field_that_a_built_in_source_lacks():
    assert "did you mean path?" in flightrec("check", "-e", 'span("http.request", { paht = "/" }):snapshot()').stdout


@pytest.mark.parametrize("cause, doubted", [('"crashed"', True), ('{ "oom", 9 }', True), ('{ "OOM", "cr*" }', False)])
def test_check_points_out_a_cause_that_no_exit_has(cause, doubted):
    text = flightrec("check", "-e", f'on("process.exit", {{ cause = {cause} }}):snapshot()').stdout
    assert ("it is ok, error, crash, oom, killed or unknown" in text) == doubted


def test_check_points_out_a_field_that_an_open_span_lacks():
    script = 'span("http.request"):slower("1s"):where({ status = 500 }):snapshot()'
    assert "always missing after :slower()" in flightrec("check", "-e", script).stdout


def test_check_needs_no_rights(scratch):
    scratch.chmod(0o755)
    program = shutil.copy(PROGRAM, scratch)
    user = {"user": 65534, "group": 65534} if os.geteuid() == 0 else {}
    result = subprocess.run([program, "check", "slow-request"], capture_output=True, text=True, cwd=scratch, **user)
    assert result.returncode == 0 and "still running after 2s" in result.stdout, result.stderr


@pytest.mark.parametrize("allowed, status", [("logs/*", 0), ("logs/app*", 0), ("other/*", 2), ("LOGS/*", 2)])
def test_a_script_file_reads_only_what_is_allowed(scratch, allowed, status):
    (scratch / "rule.lua").write_text(f'tail("{scratch}/logs/*"):snapshot()')
    flightrec("check", scratch / "rule.lua", "-s", f"triggers.allow_read={scratch}/{allowed}", status=status)


@pytest.mark.parametrize("suffix, status", [("", 0), ("/*.log", 0), ("/../secret", 2), ("-other/x", 2)])
def test_a_path_from_set_is_allowed(scratch, suffix, status):
    (scratch / "rule.lua").write_text(f'tail(param("logs", "x") .. "{suffix}"):snapshot()')
    flightrec("check", scratch / "rule.lua", "--set", f"logs={scratch}/logs", status=status)


def test_the_tutorial_shows_real_output(scratch):
    page = (ROOT / "docs" / "tutorial.md").read_text()
    script = re.search(r"```lua\n(.*?)```", page, re.S)[1]
    (scratch / "fault.jsonl").write_text(re.search(r"```json\n(.*?)```", page, re.S)[1])
    shown = re.findall(r"\$ flightrec ((?:check|replay) .*?)\n(.*?)```", page, re.S)
    assert len(shown) == 3
    for command, output in shown:
        is_mistaken = "error" in output
        (scratch / "orders.lua").write_text(script.replace(":count", ":cuont") if is_mistaken else script)
        result = flightrec(*command.split(), cwd=scratch, status=2 if is_mistaken else 0)
        assert (result.stdout + result.stderr).startswith(output)


def test_replay_prints_the_documented_line(timeline):
    assert timeline.firings('on("A/E"):snapshot("seen")', [event(1.5)]) == [
        {"time": time_text(1.5), "rule": "inline", "reason": "seen", "suppressed": False}
    ]


def test_replay_applies_limits_in_event_time(timeline):
    script = 'on("A/E"):snapshot({ cooldown = "1m", max = "2/hour" })'
    firings = timeline.firings(script, [event(second) for second in (0, 30, 100, 200, 3700)])
    assert [each["suppressed"] for each in firings] == [False, True, False, True, False]


def test_replay_orders_the_firings_of_several_scripts(timeline):
    events = [event(second, "A/E" if second % 2 else "B/E") for second in range(20_000)]
    firings = timeline.firings('on("A/E"):snapshot()', events, "-e", 'on("B/E"):snapshot()')
    assert [seconds_of(each["time"]) for each in firings] == list(range(20_000))


@pytest.mark.parametrize("choice, seen", [(("--target", "ord*"), [0, 3]), (("--pid", 2), [1, 3, 5])])
def test_replay_sees_only_targets_and_what_is_nobodys(timeline, choice, seen):
    events = [event(0, pid=1, process="Orders"), event(1, pid=2, process="Stock"), event(2, pid=3), event(3)]
    events += [event(4, "flightrec/process.start", pid=4, parent=2), event(5, pid=4)]
    assert timeline.times('on("A/E")', events, *choice) == seen


def test_replay_of_a_snapshot_sees_emitted_events_whatever_the_target(scratch):
    events = [event(0, pid=1, process="Stock"), event(1, "flightrec/process.start", pid=1, process="Stock")]
    snapshot = write_snapshot(scratch / "saved", events, fired=1, end=time_text(2))
    script = 'on("A/E"):snapshot({ name = "emitted" }) on("process.start"):snapshot()'
    result = flightrec("replay", "--json", "--from", snapshot, "--target", "Orders", "-e", script)
    assert [each["rule"] for each in json_lines(result.stdout)] == ["emitted"]


def test_replay_reports_a_failing_handler_and_goes_on(timeline):
    script = 'on("A/E"):each(function(e)\n return e.absent.x end)\non("A/E"):snapshot()'
    result = timeline.run(script, [event(0), event(1)], status=1)
    assert "-e:2: attempt to index a nil value" in result.stderr and len(json_lines(result.stdout)) == 2


@pytest.mark.parametrize(
    "arguments, message", [(["-e", "x=1"], "--from"), (["--from", "latest"], "name a script")]
)
def test_replay_says_what_it_lacks(arguments, message):
    assert message in flightrec("replay", *arguments, status=2).stderr


def test_why_gives_each_step_and_the_nearest_miss(scratch):
    events = [edge(9999)]
    for key in range(1200):
        length = exact("1.74" if key == 400 else "0.1")
        events += [event(key, "Shop/Start", Id=key, path="/" if key % 4 else "/checkout")]
        events += [event(key + length, "Shop/Stop", Id=key)]
    script = REQUESTS + ':where({ path = "/checkout" }):slower("2s"):snapshot()'
    text = flightrec("replay", "--why", "--from", write_lines(scratch / "e.jsonl", events), "-e", script).stdout
    for part in ("1,200  spans", '300  with path = "/checkout"', "after 2s; nearest miss: slowest 1.74s"):
        assert part in text


@pytest.mark.parametrize(
    "chain, miss",
    [
        ('on("A/E", { v = 99 })', "v was 5"),
        ('on("A/E"):count(9, "1500ms")', "at most 2 within 1.5s"),
        ('on("A/E"):missing("1m")', "longest silence 1s"),
        ('on("A/E"):value("v"):above(50)', "highest 20"),
        ('on("A/E"):value("v"):below(1)', "lowest 5"),
        ('on("A/E"):value("v"):above(7, "1m")', "the longest run lasted 2s"),
        ('on("A/E"):value("v"):rises(9, "2s")', "at most 2 times the median"),
        ('on("A/E"):value("v"):worst(1, { least = 50 })', "the highest left out was 20"),
    ],
)
def test_nearest_misses(timeline, chain, miss):
    [rule] = timeline.why(chain + ":snapshot()", [event(time, v=v) for time, v in enumerate([10, 10, 20, 5])])
    assert (rule["seen"], rule["fired"], rule["nearest_miss"]) == (4, 0, miss)


@pytest.mark.parametrize(
    "chain, hint",
    [
        ('on("Acme-Order/Failed")', "the provider Acme-Order has never been seen; did you mean Acme-Orders?"),
        ('on("myshop/Failed")', "check the capitals, which .NET on Linux needs exactly"),
        ('on("Acme-Orders/Faild")', "Acme-Orders has never written an event named Faild; did you mean Failed?"),
        ('on("Acme-Orders/Failed", { code = 1 })', "has never had the field code; did you mean Code?"),
        ('on("Acme-Orders/*"):by("Cdoe"):count(2, "1m")', "has never had the field Cdoe; did you mean Code?"),
        ('span{ start = "Acme-Orders/*", stop = "Acme-Orders/*" }', 'no activity id; name a field with key = "FIELD"'),
    ],
)
def test_why_names_what_never_existed(timeline, chain, hint):
    [rule] = timeline.why(chain + ":snapshot()", [event(0, "Acme-Orders/Failed", Code=1)])
    assert len(rule["hints"]) == 1 and rule["hints"][0].endswith(hint)


def test_why_names_a_stop_that_lacks_the_key(timeline):
    script = 'span{ start = "A/Start", stop = "A/Stop", key = "Id" }:slower("1s"):snapshot()'
    [rule] = timeline.why(script, [event(0, "A/Start", Id=1), event(0.5, "A/Stop", id=1)])
    assert rule["hints"] == ["A/Stop could not be paired, since it had no field Id"]
