"""The agent as a Windows program: its service, its console and its control pipe."""

import json
import re
import signal

import pytest

from harness.program import PATIENCE, manifest, wait_until
from harness.wine import ON_MODEL, SMALL, Wine, unix_path
from windows.model import Etw

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]

CONTROL = r"HKLM\System\CurrentControlSet\Control"
SYSTEM_ENVIRONMENT = CONTROL + r"\Session Manager\Environment"


def test_a_service_is_installed_records_and_is_removed(scratch):
    folder = scratch / "Flugschreiber für Aufträge"
    settings = [word for text in SMALL for word in ("-s", text)]
    rule = 'on("mark"):snapshot({ after = "1h" })'
    with Wine(scratch / "prefix") as wine, Etw(wine.prefix) as etw:
        # The service manager reads the environment once, when it starts.
        for name, value in etw.environment.items():
            wine.run("reg", "add", SYSTEM_ENVIRONMENT, "/v", name, "/d", value)
        wine.run("reg", "add", CONTROL, "/v", "ServicesPipeTimeout", "/d", PATIENCE * 1000, "/f")  # Or it waits 10 s.
        wine.shut_down()
        wine.boot()

        def flightrec(command, *arguments, **options):
            return wine.run(ON_MODEL, command, "--dir", folder, *arguments, environment=etw.environment, **options)

        assert "started the service" in flightrec("install", *settings).stdout
        again = flightrec("install", *settings, "-e", rule).stdout
        assert re.findall(r"(\w+) the service flightrec", again) == ["stopped", "registered", "started"]
        assert "RUNNING" in wine.run("sc", "query", "flightrec").stdout and len(etw.sessions) == 3
        assert [rule["name"] for rule in json.loads(flightrec("status", "--json").stdout)["rules"]] == ["inline"]
        assert manifest(unix_path(flightrec("snapshot").stdout))["kind"] == "manual"

        # A stop that was asked for is no failure to restart after, even if a last snapshot fails.
        flightrec("mark", "x")
        wait_until(lambda: next(folder.glob("snapshots/.*"), None), "the snapshot to begin").rename(scratch / "gone")
        wine.run("sc", "stop", "flightrec")
        wait_until(lambda: "STOPPED" in wine.run("sc", "query", "flightrec").stdout, "the service to stop")
        assert "was not saved" in next(folder.glob("*.log")).read_text()
        assert re.search(r"WIN32_EXIT_CODE +: 0\b", wine.run("sc", "query", "flightrec").stdout)
        wine.run("sc", "start", "flightrec")
        wait_until(lambda: len(etw.sessions) == 3, "the service to record again")

        assert "removed the service" in flightrec("uninstall").stdout
        assert not etw.sessions
        flightrec("status", status=3)


def test_the_folder_is_private_and_ctrl_c_stops_the_sessions(wine, scratch):
    with Etw(wine.prefix) as etw:
        agent = wine.agent(scratch / "agent", environment=etw.environment)
        assert agent.folder.stat().st_mode & 0o007 == 0
        agent.process.send_signal(signal.SIGINT)
        assert agent.wait() == 0 and not etw.sessions


def test_the_control_pipe_belongs_to_one_live_agent(wine, scratch):
    folder = scratch.joinpath(*["lange Pfade é " + "x" * 50] * 5)
    with Etw(wine.prefix) as etw:
        agent = wine.agent(folder, "-e", 'on("Shop/Sale"):snapshot({ reason = "{what}" })', environment=etw.environment)
        second = wine.agent(folder, environment=etw.environment, ready=False)
        assert second.wait() == 1 and "already" in second.log() and len(etw.sessions) == 3

        agent.ask("emit", "Shop/Sale", "what=crème brûlée")
        snapshot = agent.wait_snapshots()[0]
        assert manifest(snapshot)["firings"][0]["reason"] == "crème brûlée"
        agent.ask("verify", snapshot)

        wait_until(lambda: wine.worker_count() == 1, "the one worker")
        agent.kill()
        wait_until(lambda: agent.ask("status", status=None).returncode == 3, "the pipe to go")
        wait_until(lambda: wine.worker_count() == 0, "the worker to die with the agent")
