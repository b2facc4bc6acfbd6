"""A lock's owner and its waiter are named in the same ids."""

import os
from pathlib import Path

import pytest

from harness.orders import Orders, orders_command
from harness.program import dump, manifest, require_tool


def test_the_owner_of_a_lock_in_a_pid_namespace_has_the_hosts_id(processes):
    if os.geteuid() != 0:
        pytest.skip("a pid namespace needs root")
    line = [require_tool("unshare"), "--fork", "--kill-child", "--pid", "--mount-proc", *orders_command()]
    app = Orders(processes.start(*line, env=os.environ | {"TMPDIR": str(processes.scratch)}))
    pid = int(Path(f"/proc/{app.process.pid}/task/{app.process.pid}/children").read_text())
    agent = processes.agent("--pid", pid, "-e", 'span("dotnet.contention"):slower("300ms"):snapshot()')
    agent.wait_attached(pid)
    app.do("contend 1000")
    (snapshot,) = agent.wait_snapshots()
    assert app.pid == 1
    assert manifest(snapshot)["firings"][0]["evidence"][0]["fields"]["owner"] == pid
    assert pid in [event["fields"].get("LockOwnerThreadID") for event in dump(snapshot)]
