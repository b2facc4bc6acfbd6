"""The agent's life and the steps of a snapshot, driven by `emit` and `mark`."""

import json
import os
import signal
import stat
from datetime import datetime, timedelta, timezone

import pytest

from harness.agent import unique_name
from harness.kernel import nanoseconds
from harness.program import PROGRAM, dump, flightrec, json_lines, manifest, require_tracefs, wait_until

RULE = 'on("App/Failed"):snapshot({ %s })'


def lines(event, numbers, padding=""):
    fields = [{"provider": "App", "event": event, "fields": {"n": n, "padding": padding}} for n in numbers]
    return "".join(json.dumps(line) + "\n" for line in fields)


def numbers_in(snapshot, event="App/Tick"):
    return [each["fields"]["n"] for each in dump(snapshot, "--event", event)]


def wait_pending(agent):
    wait_until(lambda: agent.status()["snapshots"]["pending"], "a pending snapshot")


def test_a_firing_saves_the_events_with_its_evidence_settings_and_script(processes):
    script = 'on("App/Failed", { code = 503 }):snapshot({ reason = "got {code}" })'
    agent = processes.agent("-e", script)
    agent.ask("mark", "deploy", "42")
    agent.ask("emit", "App/Failed", "code=500")
    agent.ask("emit", "App/Failed", "code=503", "retry=true", "zip=007", "ratio=0.5", "note=a=b")
    [snapshot] = agent.wait_snapshots()
    [firing] = manifest(snapshot)["firings"]
    assert (firing["rule"], firing["reason"], firing["uncertain"]) == ("inline", "got 503", False)
    assert firing["evidence"][0]["fields"] == {"code": 503, "retry": True, "zip": "007", "ratio": 0.5, "note": "a=b"}
    assert [event["event"] for event in dump(snapshot)] == ["started", "mark", "Failed", "Failed"]
    assert dump(snapshot)[1]["fields"] == {"text": "deploy 42"}
    assert (snapshot / "scripts" / "inline.lua").read_text() == script
    flightrec("check", "-c", snapshot / "settings.ini")
    flightrec("verify", snapshot)
    assert agent.stop() == 0


@pytest.mark.parametrize("ending", ["stop", signal.SIGINT, signal.SIGTERM])
def test_ending_finishes_a_pending_snapshot_and_leaves_nothing_to_recover(processes, ending):
    agent = processes.agent("-e", RULE % 'after = "1h"')
    agent.ask("emit", "App/Failed")
    if ending == "stop":
        agent.ask("stop")
        assert agent.process.poll() is not None
    else:
        agent.process.send_signal(ending)
    assert agent.wait() == 0
    [snapshot] = agent.snapshots()
    assert "rather than 1h" in " ".join(manifest(snapshot)["warnings"])
    assert processes.agent().snapshots() == [snapshot]


def test_stopping_waits_for_a_short_after(processes):
    agent = processes.agent("-e", RULE % 'after = "1s"')
    agent.ask("emit", "App/Failed")
    agent.stop()
    saved = manifest(agent.snapshots()[0])
    assert nanoseconds(saved["end"]) - nanoseconds(saved["firings"][0]["time"]) >= 10**9 and not saved["warnings"]


def test_the_past_is_pinned_while_after_wraps_the_ring(processes):
    agent = processes.agent("-s", "user.size=1MB", "-e", RULE % 'after = "1h"')
    agent.ask("emit", "-", input=lines("Tick", range(2000), "x" * 200))
    agent.ask("emit", "App/Failed")
    wait_pending(agent)
    agent.ask("emit", "-", input=lines("Tick", range(2000, 4500), "x" * 200))
    assert agent.status()["sessions"]["user"]["wrapped"]
    agent.stop()
    assert numbers_in(agent.snapshots()[0]) == list(range(4500))


def test_later_firings_join_and_a_manual_snapshot_does_not_wait(processes):
    agent = processes.agent("-e", RULE % 'after = "1h"', "-e", 'on("mark"):snapshot({ name = "marked" })')
    agent.ask("emit", "App/Failed")
    wait_pending(agent)
    agent.ask("mark", "too")
    wait_until(lambda: agent.rule("marked")["fired"], "the second firing")
    manual = manifest(agent.snapshot("-m", "by hand"))
    assert (manual["kind"], manual["firings"][0]["reason"]) == ("manual", "by hand")
    agent.stop()
    [joined] = [manifest(each) for each in agent.snapshots() if manifest(each)["kind"] == "trigger"]
    assert [firing["rule"] for firing in joined["firings"]] == ["inline", "marked"]


def test_many_requests_at_once_each_get_a_snapshot(processes):
    agent = processes.agent()
    askers = [processes.start(PROGRAM, "snapshot", "--dir", agent.folder) for _ in range(8)]
    for asker in askers:
        flightrec("verify", asker.communicate()[0].strip())


def test_a_short_history_is_a_warning_and_a_problem(processes):
    agent = processes.agent("-s", "user.size=1MB", "-e", RULE % 'before = "1h"')
    assert agent.status()["healthy"]
    agent.ask("emit", "-", input=lines("Tick", range(8000), "x" * 200))
    [problem] = agent.status()["problems"]
    assert "inline expects 1h" in problem and "App, the noisiest" in problem and "user.size" in problem
    assert "Degraded" in agent.ask("status", status=1).stdout
    agent.ask("emit", "App/Failed")
    assert "where 1h was wanted" in manifest(agent.wait_snapshots()[0])["warnings"][0]


@pytest.mark.slow
def test_a_ring_that_will_be_too_small_is_foreseen_before_it_wraps(processes):
    agent = processes.agent("-e", RULE % 'before = "1h"')
    agent.ask("emit", "-", input=lines("Tick", range(4000), "x" * 200))
    [problem] = wait_until(lambda: agent.status()["problems"], "the forecast")
    assert "will hold only about" in problem and not agent.status()["sessions"]["user"]["wrapped"]


@pytest.mark.parametrize(("script", "status"), [("exit 7", 7), ("kill -SEGV $$", 139)])
def test_the_command_keeps_its_streams_and_gives_its_status(processes, script, status):
    agent = processes.agent(command=["sh", "-c", f"read word; echo $word; {script}"], ready=False)
    assert agent.process.communicate("hello\n")[0] == "hello\n"
    assert agent.wait() == status


def test_a_command_that_cannot_run_is_named(processes):
    agent = processes.agent(command=["/no/such/program"], ready=False)
    assert agent.wait() == 127 and "/no/such/program" in agent.log()


def test_an_event_just_before_the_command_ends_still_fires(processes):
    agent = processes.agent("-e", RULE % 'after = "1h"', command=[PROGRAM, "emit", "App/Failed"], ready=False)
    assert agent.wait() == 0 and len(agent.snapshots()) == 1


def test_stop_and_for_leave_the_command_running_and_sigterm_reaches_it(processes):
    for arguments in ([], ["--for", "200ms"]):
        agent = processes.agent(*arguments, command=["cat"], ready=not arguments)
        assert (agent.wait() if arguments else agent.stop()) == 0
        assert agent.process.communicate("alive")[0] == "alive"
    agent = processes.agent(command=["cat"])
    agent.process.terminate()
    assert agent.wait() == 128 + signal.SIGTERM


def test_the_agent_ends_after_the_process_given_by_pid(processes):
    target = processes.start("cat")
    agent = processes.agent("--pid", target.pid)
    target.kill()
    assert agent.wait() == 0
    target.wait()
    assert f"no process {target.pid}" in flightrec("run", "--dir", agent.folder, "--pid", target.pid, status=2).stderr


def test_agent_until_ends_it_for_good(processes):
    soon = (datetime.now(timezone.utc) + timedelta(seconds=1)).isoformat()
    assert processes.agent("-s", f"agent.until={soon}", ready=False).wait() == 0
    again = processes.agent("-s", f"agent.until={soon}", ready=False)
    assert again.wait() == 0 and "has passed" in again.log()


def test_rings_that_no_snapshot_could_hold_are_a_warning_at_the_start(processes):
    assert "warning: A snapshot of full rings takes 4MB" in processes.agent("-s", "snapshots.max_total=3MB").log()


def test_a_dry_run_logs_and_saves_nothing(processes):
    agent = processes.agent("--dry-run", "-e", RULE % 'reason = "it broke"')
    agent.ask("emit", "App/Failed")
    assert "--dry-run" in agent.ask("snapshot", status=1).stderr
    agent.stop()
    assert "inline fired: it broke" in agent.log() and not agent.snapshots()
    assert not (agent.folder / "limits.json").exists()


def test_a_bad_script_is_refused_before_anything_is_made(scratch):
    script = scratch / "rule.lua"
    script.write_text('\non("App/Failed"):snapshoot()\n')
    result = flightrec("run", "--dir", scratch / "agent", "--target", unique_name("x"), script, status=2)
    assert "rule.lua:2" in result.stderr and not (scratch / "agent").exists()


def test_the_folder_is_private_and_has_one_agent(processes, scratch):
    agent = processes.agent()
    snapshot = agent.snapshot()
    for path in [agent.folder, *agent.folder.rglob("*"), snapshot]:
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077, path
    second = processes.agent(ready=False)
    assert second.wait() == 1 and f"pid {agent.process.pid}" in second.log()
    (scratch / "open").mkdir()
    os.chmod(scratch / "open", 0o777)
    third = processes.agent(folder="open", ready=False)
    assert third.wait() == 1 and "others can write" in third.log()


def test_a_folder_that_others_use_keeps_its_mode_and_its_hidden_files(processes, scratch):
    shared = scratch / "shared"
    (shared / "snapshots" / ".theirs").mkdir(parents=True)
    (scratch / "rings").mkdir()
    for folder in (shared, scratch / "rings"):
        folder.chmod(0o755)
    agent = processes.agent("-s", f"agent.ring_dir={scratch / 'rings'}", folder="shared")
    assert stat.S_IMODE(shared.stat().st_mode) == 0o755 and (shared / "snapshots" / ".theirs").exists()
    for path in [scratch / "rings", agent.snapshot(), *(set(shared.iterdir()) - {shared / "snapshots"})]:
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077, path


def test_a_rule_that_fires_while_a_start_fails_leaves_nothing(processes, scratch):
    require_tracefs()  # Removing the kernel session gives the rule its time.
    rule = 'on("flightrec/started"):snapshot()'
    agent = processes.agent("-e", rule, command=[scratch / "missing"], kernel=True, ready=False)
    assert agent.wait() == 127
    assert not list((agent.folder / "snapshots").iterdir()) and not (agent.folder / "limits.json").exists()


def test_a_folder_with_a_long_path_still_takes_commands(processes):
    assert processes.agent(folder="long" * 40).stop() == 0


def test_hostile_text_stays_text(processes, scratch):
    agent = processes.agent("-e", 'on("App/Failed"):each(function(e) note(e.x) snapshot("{x}") end)')
    agent.ask("emit", "App/Failed", "x=\x1b]0;owned\x07../../$(touch hit)")
    [snapshot] = agent.wait_snapshots()
    shown = [agent.ask(name).stdout for name in ("status", "list", "why")] + [flightrec("dump", snapshot).stdout]
    agent.stop()
    assert not any("\x1b" in text for text in [*shown, agent.log(), (agent.folder / "agent.log").read_text()])
    assert snapshot.parent == agent.folder / "snapshots"


def test_the_log_is_bounded(processes):
    agent = processes.agent("-e", 'on("App/Tick"):each(function(e) print(e.padding) end)')
    older = agent.folder / "agent.log.1"

    def has_rotated():
        agent.ask("emit", "-", input=lines("Tick", range(50), "x" * 900))
        return older.exists()

    wait_until(has_rotated, "the log to rotate")
    agent.stop()
    assert max(older.stat().st_size, (agent.folder / "agent.log").stat().st_size) <= 1 << 20


def test_attachments_obey_allow_read_after_links_are_resolved(processes, scratch):
    (scratch / "logs").mkdir()
    (scratch / "logs" / "app.log").write_text("fine")
    (scratch / "secret").write_text("secret")
    (scratch / "logs" / "planted.log").symlink_to(scratch / "secret")
    script = scratch / "rule.lua"
    script.write_text(RULE % f'attach = "{scratch}/logs/*.log"')
    agent = processes.agent("-s", f"triggers.allow_read={scratch}/logs/*", script)
    agent.ask("emit", "App/Failed")
    [snapshot] = agent.wait_snapshots()
    assert {path.name: path.read_text() for path in (snapshot / "attachments").iterdir()} == {"app.log": "fine"}
    assert "secret is not attached" in manifest(snapshot)["warnings"][0]
    flightrec("verify", snapshot)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_emit_reads_lines_as_shells_send_them(processes, scratch, encoding):
    agent = processes.agent()
    text = json.dumps({"provider": "App", "event": "Tick", "fields": {"n": "é😀"}}, ensure_ascii=False)
    (scratch / "lines").write_bytes(f"{text}\r\n\r\n  {text}".encode(encoding))
    with open(scratch / "lines", "rb") as file:
        agent.ask("emit", "-", stdin=file)
    assert numbers_in(agent.snapshot()) == ["é😀"] * 2


def test_emit_names_a_bad_line_and_keeps_those_before_it(processes):
    agent = processes.agent()
    assert "line 3" in agent.ask("emit", "-", input=lines("Tick", [1, 2]) + '{"event":"x"}\n', status=2).stderr
    assert "limit" in agent.ask("emit", "-", input="x" * (3 << 20), status=2).stderr
    assert "PROVIDER/EVENT" in agent.ask("emit", "Failed", status=2).stderr
    assert json_lines(agent.ask("events", "--json", "App/*").stdout)[0][0]["count"] == 2
