"""The sources that only Windows has, in the Windows agent, under Wine on the model of ETW."""

import shutil
import uuid

import pytest

from harness import etl_files as etl
from harness.firings import assert_silent_after, reasons, replayed
from harness.program import dump, wait_until
from harness.wine import SHIPPED
from windows.model import Etw
from windows.model.iis import IIS, Worker
from windows.model.machine import DISK_WRITE

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]


@pytest.fixture
def shop(wine):
    with Etw(wine.prefix) as etw:
        yield etw.start_process("Shop.exe")
        wine.end_agents()
        assert etw.violations == []


@pytest.fixture
def watch(wine, shop, scratch):
    return lambda *arguments: wine.agent(scratch / "agent", *arguments, environment=shop.etw.environment)


def test_slow_disk_is_silent_on_a_healthy_request_and_fires_on_one_that_never_completes(shop, watch):
    agent = watch("slow-disk", "--set", "limit=1s", "--target", "Shop")
    with shop.etw.at_once():
        shop.disk_read("\\ok.db")
    shop.etw.start_process("Stranger.exe").disk_start()
    assert_silent_after(agent, "slow-disk", 1)
    shop.disk_start(DISK_WRITE)
    (snapshot,) = agent.wait_snapshots()
    assert reasons(snapshot) == ["a write on disk ? by Shop took longer than 1s"]
    assert (agent.rule("slow-disk")["fired"], agent.rule("slow-disk")["suppressed"]) == (1, 0)


def test_of_the_system_s_slow_writes_only_those_to_the_agent_s_logs_are_passed_over(shop, watch):
    agent = watch("-e", 'span("disk.io"):slower("1s"):snapshot({ reason = "{process} {file}" })')
    system, writer = shop.etw.start_process("System", pid=4), shop.etw.start_process("System", pid=4)
    with shop.etw.at_once():
        writer.tid = next(one.writer_thread for one in shop.etw.sessions.values() if one.name.endswith("-user"))
        shop.disk_read("\\ok.db")
        for thread, path in (writer, None), (system, "\\trace.etl"), (system, "\\orders.db"):
            thread.disk_complete(thread.disk_start(DISK_WRITE), path, milliseconds=1001)
    assert reasons(agent.wait_snapshots()[0]) == ["System \\orders.db"]


def test_a_field_that_windows_gives_only_at_completion_is_refused_before_slower(wine):
    rule = 'span("disk.io", { device = "0" }):slower("1s"):snapshot()'
    assert "device is known only once a span has stopped" in wine.run(SHIPPED, "check", "-e", rule, status=2).stderr


def test_a_file_that_was_opened_long_ago_has_its_name_in_the_rule_and_the_snapshot(shop, watch):
    shop.disk_read("\\orders.mdf")
    agent = watch("-e", 'span("disk.io"):snapshot({ reason = "{file}" })')
    shop.disk_read("\\orders.mdf")
    (snapshot,) = agent.wait_snapshots()
    assert reasons(snapshot) == ["\\orders.mdf"]
    assert [one["fields"]["FileName"] for one in dump(snapshot, "--event", "kernel/DiskIO/Read")] == ["\\orders.mdf"]


REQUESTS = ('span("http.request")', "{method} {path} {status}")


def test_each_request_of_iis_is_told_once_and_so_are_its_calls_and_queries(shop, watch):
    etw = shop.etw
    traced, bare, core = (Worker(etw.start_process("w3wp.exe"), has_tracing) for has_tracing in (True, False, True))
    events = {"RequestStart": {"method": str, "path": str}, "RequestStop": {}}
    hosting = core.process.event_source("Microsoft.AspNetCore.Hosting", events)
    agent = watch("slow-request", "--set", "limit=2s", "--target", "w3wp")
    with etw.at_once():
        first, second = traced.start("GET", "/cart?card=4111"), traced.start("GET", "/logo.png", is_managed=False)
        traced.stop(second, 304)
        traced.calls.write(140, 7, "https://user:word@bank.example/pay?key=1", True, True)
        traced.calls.write(140, 8, "http://stock.example:81/", True, False)
        traced.calls.write(140, 9, "http://never.example/", False, False)
        traced.calls.write(141, 8, False, False, -1)
        traced.calls.write(141, 7, True, True, 402)
        for number, text, state, error in (1, "dbo.Total", 5, 0), (2, "", 2, 1205):
            traced.sql.write(1, number, "db1", "Orders", text)
            traced.sql.write(2, number, state, error)
        traced.stop(first, 500)
        bare.stop(bare.start("PUT", "/bare?x"), 200)
        for path in "/cold", "/warm":
            request, activity = core.start("GET", path, is_managed=False), uuid.uuid4()
            hosting.write("RequestStart", activity, method="GET", path=path)
            hosting.write("RequestStop", activity)
            core.stop(request, 200)
    assert_silent_after(agent, "slow-request", 5)
    traced.start("POST", "/hang")
    (snapshot,) = agent.wait_snapshots()
    assert reasons(snapshot) == ["POST /hang took longer than 2s"]
    told = replayed(snapshot, *REQUESTS)
    assert told == ["GET /logo.png 304", "GET /cart 500", "PUT /bare 0", "GET /cold 200", "GET /warm 0"]
    calls = replayed(snapshot, 'span("http.client")', "{host} {port} {path} {status} {error}")
    assert calls == ["stock.example 81 / -1 no response", "bank.example 443 /pay 402 {error}"]
    queries = replayed(snapshot, 'span("db.query")', "{system} {text} {error}")
    assert queries == ["sqlserver dbo.Total {error}", "sqlserver (a command in Orders) SQL error 1205"]
    assert {one["id"] for one in dump(snapshot, "--event", "Microsoft-Windows-IIS/*")} == {1, 2, 10}


def test_an_application_pool_is_a_target(wine, shop, watch, processes, scratch):
    """The agent asks Windows for the command line, so these are processes of Wine's that the model writes for."""
    program = shutil.copy(wine.prefix / "drive_c/windows/system32/cmd.exe", scratch / "w3wp.exe")
    workers = {}
    for pool in "Other", "Web Shop":
        processes.start(*wine.line(program, "/k", "rem", "-ap", pool), env=wine.environment)
        known = {one.process.pid for one in workers.values()}
        pid = wait_until(lambda: wine.pids_of("w3wp.exe") - known, "a worker").pop()
        workers[pool] = Worker(shop.etw.start_process("w3wp.exe", f'w3wp.exe -ap "{pool}" -v "v4.0"', pid))
    agent = watch("-e", 'span("http.request"):snapshot({ reason = "{path}" })', "--target", "web shop")
    for pool, worker in workers.items():
        worker.stop(worker.start("GET", f"/{pool}"), 200)
    (snapshot,) = agent.wait_snapshots()
    assert reasons(snapshot) == ["/Web Shop"]
    assert replayed(snapshot, *REQUESTS) == ["GET /Other 200", "GET /Web Shop 200"]
    agent.ask("pack", snapshot, "-o", scratch / "sent.zip")
    assert replayed(scratch / "sent.zip", *REQUESTS) == ["GET /Web Shop 200"]


def test_a_rule_on_a_provider_can_ask_for_less_than_all_of_it(shop, watch):
    worker, classic = Worker(shop), uuid.uuid4()
    shop.etw.register("IIS: WWW Server", classic, classic=True)
    providers = ("--provider", "IIS: WWW Server:0xFFFFFFFE:4", "--provider", "Acme:0", "--provider", "Acme:0x10")
    agent = watch("-e", 'on("Microsoft-Windows-IIS:0:1/*"):count(2, "1m"):snapshot()', *providers)
    with shop.etw.changed:
        enabled = {name.rpartition("-")[2]: session.enabled for name, session in shop.etw.sessions.items()}
    assert [enabled[role][IIS].level for role in ("user", "tap")] == [1, 1]
    assert (enabled["user"][classic].match_any, enabled["user"][etl.provider_guid("Acme")].match_any) == (0xFFFFFFFE, 0)
    worker.stop(worker.start("GET", "/"), 200)
    agent.wait_snapshots()
