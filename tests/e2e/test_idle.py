"""An idle agent holds nothing back, so a kill takes no more from it than from a busy one."""

import pytest

from harness.program import wait_until
from harness.ring import chunks_in

pytestmark = pytest.mark.slow


def test_an_idle_targets_metrics_reach_the_ring_as_they_come(processes):
    sleeper = processes.start("sleep", "1000")
    agent = processes.agent("-e", 'metric("process.threads"):above(9999):snapshot()', "--pid", sleeper.pid)

    def samples_in_each_chunk():
        return [chunk.data.count(b'"process.threads"') for chunk in chunks_in(agent.folder / "user.ring")]

    wait_until(lambda: sum(samples_in_each_chunk()) >= 12, "twelve seconds of samples")
    assert max(samples_in_each_chunk()) <= 2
