"""Commands that talk to a running agent: status, watch, events, reload and fire, and hooks."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness.program import PROGRAM, dump, flightrec, json_lines, manifest, wait_until


def command_names():
    return re.findall(r"^  (\w+) {2,}", flightrec("--help").stdout, re.MULTILINE)


def test_every_command_has_help_with_an_example():
    assert {"run", "check", "replay", "report", "selftest", "version"} <= set(command_names())
    for name in command_names():
        assert re.search(rf"Example:\n.*flightrec {name}", flightrec(name, "--help").stdout), name


def test_shared_options_may_come_before_the_command(scratch):
    assert str(scratch) in flightrec("--dir", scratch, "status", status=3).stderr
    assert flightrec(f"--dir={scratch}", "--json", "list").stdout == "[]\n"
    assert flightrec("--dir", scratch, "version").stdout.startswith("flightrec ")
    assert "no command" in flightrec("--dir", scratch, status=2).stderr


def test_emit_reads_booleans_in_any_case(processes):
    agent = processes.agent()
    agent.ask("emit", "A/E", "a=True", "b=FALSE", "c=truly")
    assert dump(agent.snapshot(), "--event", "A/E")[0]["fields"] == {"a": True, "b": False, "c": "truly"}


def test_slips_get_a_suggestion():
    assert "`status`" in flightrec("stauts", status=2).stderr
    assert "--target" in flightrec("run", "--traget", "x", status=2).stderr
    assert "no unit" in flightrec("run", "--target", "x", "--for", "5", status=2).stderr


@pytest.mark.parametrize("words", ["status", "stop", "snapshot", "mark x", "emit a/b", "reload", "fire x", "watch"])
def test_no_agent_is_status_3(scratch, words):
    assert str(scratch) in flightrec(*words.split(), "--dir", scratch, status=3).stderr


def test_status_gives_the_same_figures_for_monitoring(processes):
    agent = processes.agent("-e", 'on("App/Failed"):snapshot({ name = "fails" })')
    for _ in range(3):
        agent.ask("emit", "App/Failed")
    agent.wait_snapshots()
    wait_until(lambda: agent.rule("fails")["suppressed"] == 2, "the suppressions")
    wait_until(lambda: agent.status()["snapshots"]["saved"], "the count")
    status = agent.status()
    assert status["healthy"] and status["agent"]["memory_bytes"] > 0 and status["agent"]["cpu_seconds"] > 0
    assert status["sessions"]["user"]["history_seconds"] > 0
    lines = [line for line in agent.ask("status", "--prometheus").stdout.splitlines() if not line.startswith("#")]
    samples = {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines)}
    assert samples["flightrec_healthy"] == samples["flightrec_snapshots_saved_total"] == 1
    assert samples['flightrec_rule_suppressed_total{rule="fails"}'] == 2
    assert samples['flightrec_lost_events_total{session="user",where="disk"}'] == 0


def test_watch_shows_live_matches(processes):
    agent = processes.agent()
    line = [PROGRAM, "watch", "--dir", agent.folder, "--json", "--count", "2", "app/*", "code=5*"]
    watch = processes.start(*line, stderr=subprocess.PIPE)
    assert "has not been seen" in watch.stderr.readline()
    for name, code in [("App/A", 200), ("Other/A", 500), ("App/A", 503), ("App/B", 500)]:
        agent.ask("emit", name, f"code={code}")
    assert [event["fields"]["code"] for event in json_lines(watch.communicate()[0])] == [503, 500]


def test_events_lists_names_and_fields_live_and_from_a_snapshot(processes):
    agent = processes.agent()
    agent.ask("emit", "App/Request", "url=/a", "status=200")
    assert re.search(r"1 +App/Request +url, status", agent.ask("events").stdout)
    [entry] = json.loads(flightrec("events", "app/*", "--json", "--from", agent.snapshot()).stdout)
    assert entry["fields"] == ["url", "status"]


def test_reload_keeps_history_and_keeps_a_script_that_would_not_load(processes, scratch):
    script = scratch / "rule.lua"
    script.write_text('on("App/Old"):snapshot()')
    agent = processes.agent(script, "-e", 'on("App/Count"):count(2, "1h"):snapshot({ name = "twice" })')
    agent.ask("emit", "App/Count")
    script.write_text('on("App/New"):snapshoot()')
    assert "rule.lua:1" in agent.ask("reload", status=2).stderr
    assert not agent.status()["healthy"]
    agent.ask("emit", "App/Old")
    agent.wait_snapshots(1)

    script.write_text('on("App/New"):snapshot({ name = "new" })')
    agent.ask("reload")
    assert agent.status()["healthy"]
    agent.ask("emit", "App/New")
    agent.wait_snapshots(2)
    agent.ask("emit", "App/Count")
    by_rule = {manifest(each)["firings"][0]["rule"]: each for each in agent.wait_snapshots(3)}
    assert set(by_rule) == {"rule", "new", "twice"}
    assert [event["event"] for event in dump(by_rule["new"], "--event", "App/*")] == ["Count", "Old", "New"]


def test_sighup_reloads(processes, scratch):
    script = scratch / "rule.lua"
    script.write_text('on("App/Old"):snapshot()')
    agent = processes.agent(script)
    script.write_text('on("App/New"):snapshot({ name = "new" })')
    agent.process.send_signal(signal.SIGHUP)
    wait_until(lambda: [rule["name"] for rule in agent.status()["rules"]] == ["new"], "the new rule")


def hook_settings(scratch, body, timeout="1m"):
    program = scratch / "the hook"
    program.write_text(f"#!/bin/sh\n{body}\n")
    program.chmod(0o700)
    settings = scratch / "flightrec.ini"
    settings.write_text(f'[hook tell]\ncommand = "{program}" $HOME\ntimeout = {timeout}\n')
    return settings


def test_a_hook_gets_the_snapshot_and_no_shell(processes, scratch):
    told = scratch / "told"
    body = f'printf "%s\\n" "$1" "$FLIGHTREC_SNAPSHOT" "$FLIGHTREC_RULE" "$FLIGHTREC_REASON" >{told}'
    rule = 'on("App/Failed"):snapshot({ name = "fails", reason = "{why}", hook = "tell" })'
    agent = processes.agent("-c", hook_settings(scratch, body), "-e", rule)
    agent.ask("emit", "App/Failed", "why=$(false); `x`")
    agent.stop()
    assert told.read_text().splitlines() == ["$HOME", str(agent.snapshots()[0]), "fails", "$(false); `x`"]


def test_fire_tests_the_hooks_outside_the_limits(processes, scratch):
    settings = hook_settings(scratch, f"test -e {scratch}/mended")
    agent = processes.agent("-c", settings, "-s", "snapshots.hook=tell", "-e", 'on("App/Failed"):snapshot()')
    assert "did you mean inline" in agent.ask("fire", "inlin", status=2).stderr
    assert "hook tell failed with exit status 1" in agent.ask("fire", "inline", status=1).stderr
    assert "hook tell" in agent.status()["problems"][0]
    (scratch / "mended").touch()
    assert manifest(agent.ask("fire", "inline").stdout.strip())["kind"] == "test"
    assert agent.status()["healthy"]
    agent.ask("emit", "App/Failed")
    assert [manifest(each)["kind"] for each in agent.wait_snapshots(3)].count("trigger") == 1


def test_a_hook_that_hangs_is_killed_with_its_children_and_holds_up_no_snapshot(processes, scratch):
    settings = hook_settings(scratch, f"sleep 1000 & echo $! >>{scratch}/children; wait", timeout="1s")
    agent = processes.agent("-c", settings, "-s", "snapshots.hook=tell")
    assert agent.snapshot() != agent.snapshot()
    wait_until(lambda: "timed out" in " ".join(agent.status()["problems"]), "the timeout")
    agent.stop()

    def has_ended(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
        except (FileNotFoundError, ProcessLookupError):
            return True

    wait_until(lambda: all(map(has_ended, (scratch / "children").read_text().split())), "the children's end")


def test_control_codes_in_an_event_reach_neither_a_hook_nor_json(processes, scratch):
    settings = hook_settings(scratch, f'printf %s "$FLIGHTREC_REASON" >{scratch}/a; mv {scratch}/a {scratch}/told')
    rule = 'on("Test/Fault"):snapshot("{text}")'
    agent = processes.agent("-c", settings, "-s", "snapshots.hook=tell", "-e", rule)
    agent.ask("emit", "Test/Fault", "text=a\x1b[2J\x9b2Jb")
    wait_until((scratch / "told").exists, "the hook")
    (snapshot,) = agent.snapshots()
    texts = [(scratch / "told").read_text()]
    for command in (["show"], ["show", "--json"], ["dump"], ["dump", "--json"]):
        texts.append(flightrec(*command, snapshot).stdout)
    texts.append(flightrec("replay", "-e", rule, "--from", snapshot, "--json").stdout)
    assert all("2Jb" in text and "\x1b" not in text and "\x9b" not in text for text in texts)
