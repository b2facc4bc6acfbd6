"""process.start, process.exit and the crash recipe, on this machine. See test_sources_guest.py for the rest."""

import os
import shutil
import signal
import sys

import pytest

from harness.agent import unique_name
from harness.firings import replayed
from harness.program import wait_until

SEGFAULT = "import ctypes, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); ctypes.string_at(8)"
REPORT_EXITS = 'on("process.exit"):each(function(e) print(("exit %s %s %s;"):format(e.cause, e.code, e.signal)) end)'


@pytest.mark.parametrize(
    "code, ending",
    [
        ("pass", "ok 0 nil"),
        ("raise SystemExit(3)", "error 3 nil"),
        ("import os; os.kill(os.getpid(), 15)", "killed nil 15"),
        ("import os; os.kill(os.getpid(), 9)", "killed nil 9"),
        (SEGFAULT, "crash nil 11"),
    ],
    ids=["ok", "error", "terminated", "killed", "crash"],
)
def test_commands_own_status_needs_no_kernel_session(processes, code, ending):
    threads = "import threading, time; threading.Thread(target=time.sleep, args=[99], daemon=True).start(); "
    agent = processes.agent("crash", "-e", REPORT_EXITS, command=[sys.executable, "-c", threads + code], ready=False)
    agent.wait()
    assert agent.log().count(" exit ") == 1 and f"exit {ending};" in agent.log()
    assert len(agent.snapshots()) == ending.startswith("crash")


def test_a_target_is_followed_over_restarts_by_its_real_status(processes, scratch):
    program = shutil.copy(shutil.which("cat"), scratch / unique_name("cat"))
    starts = 'on("process.start"):each(function(e) print("start " .. e.pid .. " of " .. e.parent) end)'
    agent = processes.agent("-e", REPORT_EXITS, "-e", starts, "--target", program.name)
    for number, ending in [(signal.SIGTERM, "killed nil 15"), (signal.SIGKILL, "killed nil 9")]:
        process = processes.start(program)
        wait_until(lambda: f"start {process.pid} of {os.getpid()}" in agent.log(), "the start")
        process.send_signal(number)
        wait_until(lambda: f"exit {ending};" in agent.log(), "the exit")
    assert len(replayed(agent.snapshot(), 'on("process.exit")', "{pid}")) == 2
