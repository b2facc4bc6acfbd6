"""explain on real faults that were planted in real programs. docs/explain.md gives the method and the scores.

A finding is right when it has the planted kind, and the planted method or, with none on the stack, the planted call."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from e2e.test_compatibility import released, running  # noqa: F401
from harness.corpus import FIRST, LATER, explain, partner, record, start_faults
from harness.orders import dotnet_trace_command, eventpipe_sessions
from harness.program import PATIENCE, require_tracefs, wait_until
from harness.store import postgresql

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]


@pytest.fixture(scope="module")
def addresses():
    with partner() as partner_address, postgresql() as database:
        yield partner_address, database


@pytest.fixture(scope="module")
def findings(addresses):
    """Each fault with what explain finds."""
    require_tracefs()
    with tempfile.TemporaryDirectory(prefix="fr-") as folder:
        found = [(fault, explain(snapshot)) for fault, snapshot in record(FIRST + LATER, Path(folder), addresses)]
    assert not [each for _, document in found for each in document["missing"] if "analyser" in each]
    return [(fault, document["findings"]) for fault, document in found]


def test_nine_faults_in_ten_are_named(findings):
    faults = [(fault, found[:1]) for fault, found in findings if fault.kind]
    missed = {fault.name: first for fault, first in faults if not any(map(fault.is_named_by, first))}
    print(f"{len(faults) - len(missed)} of {len(faults)} were named; missed: {missed}")
    assert len(faults) >= 30 and len(missed) <= len(faults) / 10


def test_no_sure_finding_is_wrong(findings):
    assert not [(fault.name, each) for fault, found in findings for each in found if fault.misleads(each)]


def test_a_healthy_run_blames_nothing(findings):
    assert [found for fault, found in findings if not fault.kind] == [[], []]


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
