"""What a newcomer tries first: several recipes at once, other tools' words, a raw provider, and reading a window."""

import json

import pytest

from harness.program import dump, flightrec, manifest, wait_until
from harness.timeline import event, time_text, write_lines


def checked(*arguments):
    return json.loads(flightrec("check", "--json", *arguments).stdout)


def provider_of(report, name):
    return next(each for each in report["records"]["providers"] if each["name"] == name)


def limits_of(*arguments):
    return [script["params"][0]["value"] for script in checked(*arguments)["scripts"]]


def test_each_script_may_have_its_own_value(scratch):
    both = ["slow-request", "high-cpu"]
    assert limits_of(*both, "--set", "slow-request.limit=5s") == ["5s", "90"]
    assert limits_of(*both, "--set", "high-cpu.limit=80%", "--set", "limit=5s") == ["5s", "80%"]
    (script := scratch / "my.rule.lua").write_text('on("A/E"):missing(param("a.b", "1s")):snapshot()')
    assert limits_of(script, "--set", "my.rule.a.b=3s") == limits_of(script, "--set", "a.b=3s") == ["3s"]


@pytest.mark.parametrize(
    "setting, parts",
    [
        ("limit=2s", ["high-cpu:", "from --set limit=2s", "--set SCRIPT.NAME=VALUE"]),
        ("high-cpu.path=/", ["no script has a param"]),
        ("slow-requests.limit=2s", ["did you mean slow-request.limit?"]),
    ],
)
def test_a_value_for_the_wrong_script_says_what_to_write(setting, parts):
    message = flightrec("check", "slow-request", "high-cpu", "--set", setting, status=2).stderr
    assert [part for part in parts if part not in message] == []


@pytest.mark.parametrize(
    "words, meant",
    [(["record"], "`run`"), (["start"], "`run`"), (["collect", "-p", "1"], "`run`"), (["run", "-p", "1"], "--pid"),
     (["run", "-p1"], "--pid"), (["run", "--process-id=1"], "--pid"), (["dump", "latest", "-p", "1"], "--pid"),
     (["run", "-n", "Shop"], "--target"), (["run", "--duration", "5"], "--for")],
)
def test_other_tools_words_point_to_ours(words, meant):
    assert f"did you mean {meant}?" in flightrec(*words, status=2).stderr


def test_a_source_gives_its_providers_keywords_level_and_arguments():
    rule = 'on("Acme/E", nil, { keywords = 0x8000000000000004, level = "warning", arguments = "a=b" }):snapshot()'
    sent = {"name": "Acme", "keywords": "0x8000000000000004", "level": 3, "arguments": "a=b", "read_by_rules": True}
    assert provider_of(checked("-e", rule), "Acme") == sent
    assert "level 3\n    arguments a=b\n" in flightrec("check", "-e", rule).stdout
    other = 'on("Acme/F", { n = 1 }, { keywords = "0x1", level = 4 }):snapshot()'
    joined = provider_of(checked("-e", rule, "-e", other), "Acme")
    assert (joined["keywords"], joined["level"]) == ("0x8000000000000005", 4)


def test_check_prints_every_line_of_a_providers_arguments():
    arguments = provider_of(checked("slow-request"), "Microsoft-Diagnostics-DiagnosticSource")["arguments"]
    printed = flightrec("check", "slow-request").stdout
    assert "\n" in arguments and [line for line in arguments.split("\n") if line not in printed] == []


def test_a_known_flood_is_warned_of_until_it_is_narrowed():
    rule = 'on("Microsoft-Extensions-Logging/*"%s):snapshot()'
    assert "can flood" in flightrec("check", "-e", rule % "").stdout
    assert "can flood" not in flightrec("check", "-e", rule % ", nil, { keywords = 0x4, level = 3 }").stdout
    assert "walk its heap" in flightrec("check", "--provider", "Acme,Microsoft-Windows-DotNETRuntime:0x1980001").stdout
    assert "can flood" not in flightrec("check", "--provider", "System.Threading.Tasks.TplEventSource:0x80").stdout


@pytest.mark.parametrize(
    "rule, message",
    [
        ('on("A/E", nil, { level = 9 }):snapshot()', "level must be 1 to 5"),
        ('on("A/E", nil, { keywords = "gc" }):snapshot()', "keywords must be a mask"),
        ('on("mark", nil, { level = 3 }):snapshot()', "takes no options"),
        ('on("A/E"):snapshot({ collect = "dump" })', "dump:mini"),
        ('on("A/E"):snapshot({ fleet = "no" })', "fleet must be true or false"),
        ('on("A/E"):record("30s")', "needs something to record"),
        ('on("A/E"):record(30, { kernel = "sched" })', "has no unit"),
        ('on("A/E"):record("2d", { kernel = "sched" })', "at most 1d"),
        ('on("A/E"):record("30s", { kernel = "shed" })', "did you mean sched?"),
        ('on("A/E"):record("30s", { provider = "B:zz" })', "keywords"),
        ('on("A/E"):record("30s", { sample_rate = 5000 })', "from 1 to 1000"),
        ('on("A/E"):record("1s", { kernel = "net" }):record("2s", { kernel = "file" })', "one :record()"),
    ],
)
def test_bad_options_are_refused_with_their_line(rule, message):
    refusal = flightrec("check", "-e", rule, status=2).stderr
    assert "-e:1: " in refusal and message in refusal


def test_check_states_what_is_collected_and_what_is_recorded_later():
    more = '{ provider = "Acme:0x4:5", kernel = { "sched" }, sample_rate = 499 }'
    report = checked("-e", f'on("A/E"):record("30s", {more}):snapshot({{ collect = {{ "stacks", "dump:mini" }} }})')
    [rule] = report["rules"]
    assert "for 30s also record the provider Acme:0x4:5, the kernel events sched and 499 CPU" in rule["english"]
    assert rule["collect"] == ["stacks", "dump:mini"]
    assert "Acme" not in [each["name"] for each in report["records"]["providers"]]
    assert checked("-e", 'on("A/E"):snapshot({ collect = "none" })')["rules"][0]["collect"] == []


def test_a_rule_may_keep_its_firings_on_this_host():
    rules = " ".join(f'on("A/E"):snapshot({{ {option} }})' for option in ["", "fleet = false", "fleet = true"])
    assert [rule["fleet"] for rule in checked("-e", rules)["rules"]] == [True, False, True]


def test_a_kind_to_collect_is_checked_before_the_agent_is_asked(scratch):
    assert "dump:mini" in flightrec("snapshot", "--dir", scratch, "--collect", "core", status=2).stderr


def test_dump_takes_a_window_around_the_firing(processes):
    agent = processes.agent("-e", 'on("mark", { text = "now" }):snapshot({ after = "1h" })')
    for text in ["before", "now", "after"]:
        agent.ask("mark", text)
    wait_until(lambda: agent.rule("inline")["fired"], "the firing")
    agent.stop()
    [snapshot] = agent.snapshots()

    def marks(*window):
        return [each["fields"]["text"] for each in dump(snapshot, "--event", "mark", *window)]

    assert marks("--since", "0") == marks("--since", manifest(snapshot)["firings"][0]["time"]) == ["now", "after"]
    assert marks("--since", "-5m", "--until", "-1ns") == ["before"]
    assert marks("--since=+1ns", "--until", "5m") == ["after"]


def test_a_window_in_a_plain_log_needs_times(scratch):
    log = write_lines(scratch / "events.jsonl", [event(n, n=n) for n in range(5)])
    assert [each["fields"]["n"] for each in dump(log, "--since", time_text(1), "--until", time_text(3))] == [1, 2, 3]
    assert "has none" in flightrec("dump", log, "--since", "-2s", status=2).stderr
    assert "such as -2s" in flightrec("dump", log, "--until", "soon", status=2).stderr
    assert "later than" in flightrec("dump", log, "--since", time_text(3), "--until", time_text(1), status=2).stderr


def test_prometheus_says_whether_there_is_an_agent(processes):
    agent = processes.agent()
    assert "\nflightrec_up 1\n" in agent.ask("status", "--prometheus", status=None).stdout
    agent.stop()
    lines = agent.ask("status", "--prometheus", status=3).stdout.splitlines()
    assert [line for line in lines if not line.startswith("#")] == ["flightrec_up 0", "flightrec_healthy 0"]
