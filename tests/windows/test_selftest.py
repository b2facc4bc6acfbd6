"""`selftest` on the model: it must tell each side of an open question from the other, and fail when ETW does."""

import json

import pytest

from harness.wine import ON_MODEL
from windows.model import Etw, Unconfirmed

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]


UNENFORCED = {"worker files", "worker network"}  # Wine does not act on a restricted token, and selftest must see that.


def give_it_files_and_a_heap(etw):
    """The model cannot see what the real process allocates, so it makes that up just before the ring is written."""
    etw.machine.files["C:\\open.txt"] = 0xFFFF0001
    begin_call = etw.begin_call

    def allocate_before_a_flush(call, *rest, **named):
        for session in list(etw.sessions.values()) if call == "flush" else ():
            for pid in session.heap_pids:
                etw.machine.processes[pid].allocate(0x500, 2000, [0x140001000])
        return begin_call(call, *rest, **named)

    etw.begin_call = allocate_before_a_flush


def selftest(wine, etw, scratch, status=0):
    result = wine.run(ON_MODEL, "selftest", "--json", "--in", scratch, environment=etw.environment, status=status)
    assert not etw.sessions and not etw.violations and not list(scratch.iterdir())
    return {check["check"]: check for check in json.loads(result.stdout)["checks"]}


def those_not_passed(checks):
    return {name for name, check in checks.items() if check["result"] != "pass"}


def test_all_passes_when_each_assumption_holds(wine, scratch):
    with Etw(wine.prefix) as etw:
        give_it_files_and_a_heap(etw)
        checks = selftest(wine, etw, scratch)
    assert {"program filter", "stack filter", "session list", "open files", "sample rate", "heap"} <= set(checks)
    assert {"late arguments", "dump"} <= set(checks)
    assert {"user wrap", "user rule", "user decode", "re-emission", "tap barrier", "kernel rundown"} <= set(checks)
    assert those_not_passed(checks) == UNENFORCED, checks


def test_names_each_assumption_that_is_wrong_and_still_works(wine, scratch):
    with Etw(wine.prefix, unconfirmed=Unconfirmed.harsh()) as etw:
        checks = selftest(wine, etw, scratch)
    wrong = {"old header", "switch loss", "absent provider", "bare request", "switch rundown", "kernel rundown"}
    wrong |= {"stack filter", "open files", "heap"} | UNENFORCED
    assert those_not_passed(checks) == wrong, checks
    assert all(checks[name]["handled"] for name in wrong)


def test_fails_when_sessions_do_not_start(wine, scratch):
    with Etw(wine.prefix) as etw:
        etw.fail("start_trace", 1450)
        checks = selftest(wine, etw, scratch, status=1)
    assert set(checks) - those_not_passed(checks) == {"sample rate", "dump"}
    assert "no free session" in checks["user start"]["finding"]
