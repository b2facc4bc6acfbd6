"""explain on real faults that were planted in real programs. docs/explain.md gives the method."""

import os
import subprocess

import pytest

from e2e.test_compatibility import released, running  # noqa: F401
from harness.agent import Processes
from harness.corpus import FIRST, HEALTHY, LATER, explain, partner, record, start_faults
from harness.orders import dotnet_trace_command, eventpipe_sessions
from harness.program import PATIENCE, require_tracefs, wait_until
from harness.store import postgresql

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]


@pytest.fixture(scope="module")
def addresses():
    with partner() as partner_address, postgresql() as database:
        yield partner_address, database


def findings_for(fault, folder, addresses):
    folder.mkdir()
    processes = Processes(folder)
    try:
        found = explain(record(processes, fault, *addresses))
    finally:
        processes.end_all()
    assert not [each for each in found["missing"] if "analyser" in each]
    return found["findings"]


def test_nine_faults_in_ten_are_named_and_no_sure_finding_is_wrong(scratch, addresses):
    require_tracefs()
    faults, missed, misleading = FIRST + LATER, {}, {}
    for number, fault in enumerate(faults):
        findings = findings_for(fault, scratch / str(number), addresses)
        if not findings or not fault.is_named_by(findings[0]):
            missed[fault.name] = findings[:1]
        misleading |= {fault.name: each for each in findings if fault.misleads(each)}
    print(f"{len(faults) - len(missed)} of {len(faults)} were named; missed: {missed}")
    assert len(faults) >= 30 and len(missed) <= len(faults) / 10
    assert not misleading


@pytest.mark.parametrize("run", HEALTHY, ids=lambda run: run.name)
def test_a_healthy_run_blames_nothing(scratch, addresses, run):
    require_tracefs()
    assert findings_for(run, scratch / "run", addresses) == []


def test_a_bare_trace_by_dotnet_trace(processes, scratch, addresses):
    shop = start_faults(processes, addresses)
    shop.get("/browse")
    providers = "Microsoft-DotNETCore-SampleProfiler,Microsoft-Windows-DotNETRuntime:0x4018:4"
    collect = ["collect", "-p", shop.pid, "--providers", providers, "--duration", "00:00:00:05", "-o", "a.nettrace"]
    tracer = processes.start(*dotnet_trace_command(), *collect, cwd=scratch, stdout=subprocess.DEVNULL,
                             env=os.environ | {"TMPDIR": str(scratch), "DOTNET_ROLL_FORWARD": "Major"})
    wait_until(lambda: eventpipe_sessions(shop.pid) > 0, "dotnet-trace to attach")
    shop.get("/compact")
    shop.send("/login")
    assert tracer.wait(PATIENCE) == 0
    first = explain(scratch / "a.nettrace")["findings"][0]
    assert (first["kind"], first["culprit"]) == ("lock", "Acme.Sessions.Compact")


def test_a_snapshot_by_the_released_program(released, processes, addresses):  # noqa: F811
    shop = start_faults(processes, addresses)
    with running(released):
        agent = processes.agent("lock-contention", "--pid", shop.pid)
        agent.wait_attached(shop.pid)
        shop.send("/debit")
        shop.send("/credit")
        snapshot = agent.wait_snapshots()[0]
    first = explain(snapshot)["findings"][0]
    assert first["kind"] == "deadlock" and "Acme.Accounts.Debit" in first["summary"]
    assert "Acme.Accounts.Credit" in first["summary"]
