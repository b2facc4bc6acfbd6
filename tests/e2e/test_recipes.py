"""The recipes as a collection, and those that need no .NET: each on a healthy run and then on its fault."""

import json
import logging.handlers
import os
import re
import sys

import pytest

from harness.firings import assert_silent_after, reasons, replayed, run_recipe
from harness.program import ROOT, flightrec, json_lines, wait_until

NAMES = sorted(path.stem for path in (ROOT / "triggers").glob("*.lua"))


def start_python(processes, **options):
    """An interpreter, and a function that runs one line in it to its end."""
    loop = "import sys, time\nfor line in sys.stdin: exec(line); print(flush=True)"
    process = processes.start(sys.executable, "-c", loop, **options)

    def run(line):
        print(line, file=process.stdin, flush=True)
        assert process.stdout.readline()

    run("pass")
    return process, run


def test_every_recipe_is_listed_with_its_parameters_and_is_in_the_manual():
    recipes = {recipe["name"]: recipe for recipe in json.loads(flightrec("recipes", "--json").stdout)}
    assert sorted(recipes) == NAMES
    limit = {"name": "limit", "default": "2s", "help": "The longest that a request may take"}
    assert recipes["slow-request"]["params"][0] == limit
    listing = flightrec("recipes").stdout
    manual = (ROOT / "docs" / "recipes.md").read_text().splitlines()
    for name, recipe in recipes.items():
        assert recipe["summary"].endswith(".") and recipe["summary"] in listing
        row = next(line for line in manual if line.startswith(f"| `{name}` |"))
        assert [param for param in recipe["params"] if f"`{param['name']}={param['default']}`" not in row] == []


@pytest.mark.parametrize("name", NAMES)
def test_a_recipe_prints_as_it_is_and_loads(name):
    assert flightrec("new", name).stdout == (ROOT / "triggers" / f"{name}.lua").read_text()
    checked = flightrec("check", name).stdout
    assert name in checked and "system call" not in checked


def test_a_misspelt_recipe_gets_a_suggestion():
    assert "did you mean slow-request?" in flightrec("new", "slow-requests", status=2).stderr


def test_heartbeat(processes):
    agent = run_recipe(processes, "heartbeat", params={"limit": "2s"})
    agent.ask("emit", "-", input='{"provider": "App", "event": "Heartbeat"}\n' * 3)
    snapshot = agent.wait_snapshots()[0]
    assert reasons(snapshot) == ["no App/Heartbeat for 2s"]
    assert agent.rule("heartbeat")["seen"] == 3


def test_heartbeat_is_silent_while_the_beats_come(tmp_path):
    beats = [f"2030-01-01T00:{minute:02}:{second}Z" for minute in range(10) for second in (10, 35, 59)]
    lines = [json.dumps({"time": time, "provider": "App", "event": "Heartbeat"}) for time in beats]
    (tmp_path / "beats.jsonl").write_text("\n".join(lines))
    assert flightrec("replay", "--json", "heartbeat", "--from", tmp_path / "beats.jsonl").stdout == ""


def test_high_cpu_catches_a_short_spike(processes):
    one_cpu = {min(os.sched_getaffinity(0))}
    process, run = start_python(processes, preexec_fn=lambda: os.sched_setaffinity(0, one_cpu))
    # The limit is low since other tests compete for that CPU.
    params = {"limit": 5, "every": "100ms", "hold": "100ms"}
    checked = flightrec("check", "high-cpu", "--set", "every=100ms", "--set", "hold=250ms").stdout
    assert "100ms" in checked and "250ms" in checked
    agent = run_recipe(processes, "high-cpu", "--pid", process.pid, params=params)
    assert_silent_after(agent, "high-cpu", 4)
    # On a busy machine the agent itself can miss its turn, so the spike comes again after a pause.
    spike = "end = time.process_time() + 0.3; any(time.process_time() > end for _ in iter(int, 1)); time.sleep(0.5)"
    wait_until(lambda: run(spike) or agent.rule("high-cpu")["fired"], "a spike to be caught")
    assert "of its CPU quota" in reasons(agent.wait_snapshots()[0])[0]


def test_high_memory(processes):
    process, run = start_python(processes)
    agent = run_recipe(processes, "high-memory", "--pid", process.pid, params={"limit": "100MB", "every": "50ms"})
    assert_silent_after(agent, "high-memory", 3)
    run("hoard = b'x' * 150_000_000")
    snapshot = agent.wait_snapshots()[0]
    sizes = [int(size) for size in replayed(snapshot, 'metric("process.memory", { every = "50ms" })', "{value}")]
    assert sizes[0] < 50 << 20 and 100 << 20 < sizes[-1] < 200 << 20


def test_log_line_follows_a_rotation(processes, scratch):
    log = scratch / "app.log"
    log.write_text("an old ERROR\n")
    agent = run_recipe(processes, "log-line", params={"path": log})
    writer = logging.handlers.RotatingFileHandler(log, maxBytes=40, backupCount=1)
    for message in ["fine", "still fine", "Error: disk on fire"]:
        writer.handle(logging.makeLogRecord({"msg": message}))
    writer.close()
    assert log.read_text() == "Error: disk on fire\n"
    snapshot = agent.wait_snapshots()[0]
    assert reasons(snapshot) == [f"{log}: Error: disk on fire"]
    assert replayed(snapshot, f'tail("{log}")', "{line}") == ["fine", "still fine", "Error: disk on fire"]


def test_a_tail_keeps_its_place_over_a_reload_and_obeys_allow_read(processes, scratch):
    (logs := scratch / "logs").mkdir()
    (script := scratch / "watch.lua").write_text(f'tail("{logs}/*.log"):each(function(e) print("saw", e.line) end)')
    agent = processes.agent(script, "-s", f"triggers.allow_read={logs}/*")
    with open(logs / "a.log", "w", encoding="utf-8") as log:
        print("first\nsec", end="", file=log, flush=True)
        wait_until(lambda: "first" in agent.log(), "the first line")
        agent.ask("reload")
        (scratch / "secret").write_text("password\n")
        (logs / "b.log").symlink_to(scratch / "secret")
        print("ond", file=log)
    wait_until(lambda: "second" in agent.log(), "the line that the reload divided")
    wait_until(lambda: any("may not read" in problem for problem in agent.status()["problems"]), "the refusal")
    assert "password" not in agent.log() + flightrec("dump", agent.snapshot()).stdout


def test_host_and_process_metrics_agree_with_the_system(processes):
    process, run = start_python(processes)
    run("import threading; [threading.Thread(target=time.sleep, args=[999]).start() for _ in range(3)]")
    names = ["process.threads", "process.handles", "host.cpu", "host.memory", "host.disk_free", "host.disk_free/proc"]
    sources = {name: f'metric("{name}", {{ every = "50ms" }})' for name in names}
    script = " ".join(f'{source}:each(function(e) print(e.name .. "!") end)' for source in sources.values())
    agent = processes.agent("-e", script, "--pid", process.pid)
    wait_until(lambda: all(f"{name}!" in agent.log() for name in names), "a sample of each")
    snapshot = agent.snapshot()
    last = {name: float(replayed(snapshot, source, "{value}")[-1]) for name, source in sources.items()}
    disk = os.statvfs(agent.folder)
    assert last["process.threads"] == 4
    assert last["process.handles"] == len(os.listdir(f"/proc/{process.pid}/fd"))
    assert 0 <= last["host.cpu"] <= 100
    assert 20 << 20 < last["host.memory"] < os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    assert last["host.disk_free"] == pytest.approx(disk.f_bavail * disk.f_frsize, abs=4 << 30)
    assert last["host.disk_free/proc"] == 0


def test_event_log_is_inactive_here_and_replays(tmp_path):
    entries = [("information", "started"), ("warning", "slow"), ("critical", "the pool died")]
    header = {"time": "2030-01-01T00:00:00Z", "provider": "eventlog", "event": "Application"}
    fields = [{"source": "WAS", "id": 5002, "level": level, "message": message} for level, message in entries]
    (tmp_path / "log.jsonl").write_text("\n".join(json.dumps(header | {"fields": each}) for each in fields))
    firing = json.loads(flightrec("replay", "--json", "event-log", "--from", tmp_path / "log.jsonl").stdout)
    assert firing["reason"] == "WAS 5002: the pool died"
    assert "Inactive" in flightrec("check", "event-log").stdout


def test_the_manuals_typed_lines_fire_the_recipes_that_it_names(scratch):
    lines = re.search(r"```json\n(.*?)```", (ROOT / "docs" / "sources.md").read_text(), re.S)[1]
    (scratch / "typed.jsonl").write_text(lines)
    runs = [(["slow-request", "high-memory", "crash"], []), (["http-errors", "exception-burst"], ["--set", "limit=1"])]
    for recipes, options in runs:
        printed = flightrec("replay", *recipes, *options, "--json", "--from", scratch / "typed.jsonl").stdout
        assert [firing["rule"] for firing in json_lines(printed)] == recipes
