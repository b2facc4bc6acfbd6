"""An idle agent gathers what is routine, and a snapshot still has all of it."""

import pytest

from harness.program import dump, wait_until
from harness.ring import chunks_in
from harness.shop import start_shop

pytestmark = pytest.mark.slow


def test_an_idle_service_is_written_seldom_and_saved_whole(processes):
    shop = start_shop(processes)
    rules = 'metric("process.threads"):above(9999):snapshot() span("dotnet.wait"):slower("1h"):snapshot({ name = "w" })'
    agent = processes.agent("-e", rules, "--pid", shop.pid, "-s", "causes.record=none")

    def has_gathered():
        return any(chunk.data.count(b'"process.threads"') >= 4 for chunk in chunks_in(agent.folder / "user.ring"))

    wait_until(has_gathered, "a chunk with several seconds of metrics")
    earlier = agent.rule("w")["seen"]
    wait_until(lambda: agent.rule("w")["seen"] > earlier, "another wait")
    samples, waits = (rule["seen"] for rule in agent.status()["rules"])
    snapshot = agent.snapshot("--collect", "none")
    assert len(dump(snapshot, "--event", "flightrec/metric")) >= samples
    assert len(dump(snapshot, "--event", "WaitHandleWaitStart")) >= waits
