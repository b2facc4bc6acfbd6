"""The sources that only Windows has, in the Windows agent, under Wine on the model of ETW."""

import pytest

from harness.firings import assert_silent_after, reasons, replayed
from harness.wine import SHIPPED
from windows.model import Etw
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
    with shop.etw.changed:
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
    with shop.etw.changed:
        writer.tid = next(one.writer_thread for one in shop.etw.sessions.values() if one.name.endswith("-user"))
        shop.disk_read("\\ok.db")
        for thread, path in (writer, None), (system, "\\trace.etl"), (system, "\\orders.db"):
            thread.disk_complete(thread.disk_start(DISK_WRITE), path, milliseconds=1001)
    assert reasons(agent.wait_snapshots()[0]) == ["System \\orders.db"]


def test_a_field_that_windows_gives_only_at_completion_is_refused_before_slower(wine):
    rule = 'span("disk.io", { device = "0" }):slower("1s"):snapshot()'
    assert "device is known only once a span has stopped" in wine.run(SHIPPED, "check", "-e", rule, status=2).stderr
