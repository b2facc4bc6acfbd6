"""Microsoft's own .NET for Windows, under Wine, writing to the model of ETW. The providers here are not ours."""

import json
import shutil

import pytest

from harness import etl_files as etl
from harness.firings import assert_silent_after, reasons, replayed
from harness.orders import Orders, numbers
from harness.program import PATIENCE, dump, flightrec, manifest, wait_until
from harness.shop import Shop
from harness.windows_dotnet import start_windows_app
from harness.wine import unix_path
from windows.model import Etw

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]
BRIDGE = etl.provider_guid("Microsoft-Diagnostics-DiagnosticSource")
ROOMY = ("-s", "user.size=16MB")
NO_CAUSES = ("-s", "causes.record=none", "-s", "snapshots.collect=none")


class Machine:
    def __init__(self, wine, etw, processes):
        self.wine, self.etw, self.processes = wine, etw, processes

    def agent(self, *arguments):
        return self.wine.agent(self.processes.scratch / "agent", *arguments, environment=self.etw.environment)

    def orders(self):
        return Orders(start_windows_app(self.wine, self.etw, self.processes, "Orders"))

    def shop(self):
        return Shop(start_windows_app(self.wine, self.etw, self.processes, "Shop"))

    def session(self, role):
        with self.etw.changed:
            return next(one for name, one in self.etw.sessions.items() if name.endswith(f"-{role}"))


@pytest.fixture
def machine(wine, processes):
    with Etw(wine.prefix) as etw:
        yield Machine(wine, etw, processes)
        wine.end_agents()
        processes.end_all()
        assert etw.violations == []


def undecoded(snapshot):
    return json.loads(flightrec("verify", snapshot, "--json").stdout)["undecoded"]


def findings(snapshot):
    return json.loads(flightrec("explain", snapshot, "--json").stdout)["findings"]


def test_after_ten_wraps_the_runtime_sends_its_manifest_again_and_the_snapshot_decodes_alone(machine, scratch):
    orders = machine.orders()
    rule = 'on("Acme-Orders/Failed"):snapshot({ reason = "code {code}" })'
    agent = machine.agent("-e", rule, "--provider", "Acme-Billing", "-s", "user.manifest_cache=no", *NO_CAUSES)
    ticks = 0
    while machine.session("user").wraps < 10:
        orders.do("padded 100 8000")
        ticks += 100
    orders.do("types", "fail 7")
    (snapshot,) = agent.wait_snapshots()
    alone = shutil.copytree(snapshot, scratch / "elsewhere")
    assert reasons(alone) == ["code 7"] and undecoded(alone) == [] and not list(alone.rglob("*.manifest.xml"))
    assert numbers(dump(alone, "--event", "Acme-Orders/*"))[-20:] == list(range(ticks - 19, ticks + 1))
    (invoice,) = dump(alone, "--event", "Acme-Billing/Invoice")
    assert invoice["fields"] == {"overdue": True, "total": 12.5, "customer": {"name": "bo", "id": 4}}
    assert invoice["process"] == "Orders"

    # The history has no manifest left. Only the file that was written after the firing has.
    history = scratch / "history"
    history.mkdir()
    for log in alone.glob("trace.user-*.etl"):
        shutil.copy(log, history)
    assert "Padded" not in {event["event"] for event in dump(history)}
    assert "ManifestData" in {event["event"] for event in dump(alone / "trace.etl")}


def test_an_exception_has_named_frames_in_precompiled_code_too(machine):
    orders = machine.orders()
    agent = machine.agent("-e", 'on("dotnet.exception"):snapshot({ reason = "{type}" })', "--target", "Orders", *ROOMY)
    orders.do("threads 1 1", "background throw")
    (snapshot,) = agent.wait_snapshots()
    assert reasons(snapshot) == ["System.TimeoutException"]
    (thrown,) = dump(snapshot, "--event", "*/ExceptionThrown")
    assert {"Orders.Program.ThrowAndCatch", "Orders.Program.Obey"} <= set(thrown["stack"]), thrown["stack"]
    assert "System.Threading.Thread.StartCallback" in thrown["stack"]
    assert not [one for one in dump(snapshot, "--event", "Microsoft.AspNetCore*") if "stack" in one]


def test_a_crash_keeps_its_manifest_and_is_explained_from_the_event_log(machine, scratch):
    agent = machine.agent("crash", "--provider", "Acme-Orders", "--target", "Orders")
    orders = machine.orders()
    while machine.session("user").wraps < 2:
        orders.do("padded 100 8000")
    orders.send("crash")
    (snapshot,) = agent.wait_snapshots()
    assert reasons(snapshot) == [f"Orders (pid {orders.pid}) ended: crash"]

    # Where PerfView looks for it.
    assert len(list(snapshot.glob("EtwManifests/*.manifest.xml"))) == 1 and not list(snapshot.glob("*.xml"))
    flightrec("pack", snapshot, "-o", scratch / "sent.zip")
    largest = max(snapshot.glob("trace.user-*.etl"), key=lambda one: one.stat().st_size)
    for source in snapshot, scratch / "sent.zip", largest:
        assert numbers(dump(source, "--event", "Acme-Orders/*"))

    best = findings(scratch / "sent.zip")[0]
    assert (best["kind"], best["confidence"]) == ("crash", "high") and best["culprit"].startswith("Orders.Program")
    assert "System.InvalidOperationException: the orders are corrupt" in best["summary"]


def test_a_slow_kestrel_request_fires_and_a_quick_one_does_not(machine):
    """The application starts after the agent, so it finds its arguments in the registry."""
    rule = "slow-request", "--set", "limit=5s", "--set", "except=/call/*"
    lean = "-s", "snapshots.collect=none", "-s", "causes.record=calls", "-s", "user.stacks=no"
    agent = machine.agent(*rule, *ROOMY, *lean)
    shop = machine.shop()
    assert [shop.get(path)[0] for path in ("/call/ok", "/status/418")] == [200, 418]
    assert_silent_after(agent, "slow-request", 2)
    shop.send("/hang")
    (snapshot,) = agent.wait_snapshots()
    assert reasons(snapshot) == ["GET /hang took longer than 5s"] and undecoded(snapshot) == []
    spans = replayed(snapshot, 'span("http.request")', "{process} {path} {status}")
    assert spans == ["Shop /ok 200", "Shop /call/ok 200", "Shop /status/418 418"]
    calls = replayed(snapshot, 'span("http.client")', "{host} {port} {path} {status}")
    assert calls == [f"127.0.0.1 {shop.port} /ok 200"]


TEAPOT = 'span("http.request", { status = 418 }):snapshot({ reason = "{path}" })'


def test_requests_are_seen_again_when_another_tool_has_used_the_bridge(machine):
    shop, agent = machine.shop(), machine.agent("-e", TEAPOT, *NO_CAUSES)
    other = machine.etw.start_foreign("PerfViewSession")
    machine.etw.enable_foreign(other, BRIDGE, 0x2, FilterAndPayloadSpecs="SomeListener/SomeEvent")

    def complaints():
        return [problem for problem in agent.status()["problems"] if problem.startswith("Another ETW session")]

    assert "Microsoft-Diagnostics-DiagnosticSource" in wait_until(complaints, "the other tool to be seen")[0]
    machine.etw.stop(other.name)
    wait_until(lambda: not complaints(), "it to be gone")
    shop.get("/status/418")
    (snapshot,) = agent.wait_snapshots()
    assert reasons(snapshot) == ["/status/418"]
    assert "runtime" in {loss["fields"]["where"] for loss in dump(snapshot, "--event", "flightrec/loss")}


def test_a_reload_changes_the_keywords_and_arguments_of_a_source_that_runs(machine, scratch):
    script = scratch / "rules.lua"
    script.write_text('span("db.query"):snapshot()')
    shop = machine.shop()
    agent = machine.agent(script, "--provider", "System.Runtime:0x1:4", *NO_CAUSES)
    counter = 'metric("counter/System.Runtime/working-set", { every = "1s" }):above(0):snapshot({ reason = "counted" })'
    script.write_text(f"{TEAPOT}\n{counter}")
    agent.ask("reload")
    shop.get("/status/418")

    def fired():
        return {reason for snapshot in agent.snapshots() for reason in reasons(snapshot)}

    wait_until(lambda: fired() == {"/status/418", "counted"}, "both new rules to fire")


def test_triage_names_the_lock_that_held_a_request_up(machine):
    shop = machine.shop()
    assert shop.get("/ok")[0] == 200
    only_locks = "--set", "limit=1h", "--set", "lock=2s", "--set", "busy=99", "--set", "pause=1h"
    agent = machine.agent("triage", *only_locks, "--target", "Shop", *ROOMY)
    assert agent.status()["problems"] == []
    shop.send("/contend/600000")
    (snapshot,) = agent.wait_snapshots()
    assert manifest(snapshot)["warnings"] == [] and undecoded(snapshot) == []
    best = findings(snapshot)[0]
    assert (best["kind"], best["culprit"]) == ("lock", "Shop.Faults.WaitForLock"), best

    # The holder only sleeps, so no event tells where it is. Its stack at the firing does.
    (process,) = json.loads(flightrec("stacks", snapshot, "--json").stdout)["processes"]
    (holder,) = [one for one in process["groups"] if "Shop.Faults.WaitForLock" in one["stack"] and "owner" not in one]
    assert "System.Threading.Thread.Sleep" in holder["stack"]


def test_native_stacks_are_unwound_through_the_runtime(machine):
    orders = machine.orders()
    agent = machine.agent("--target", "Orders", *ROOMY)
    snapshot = agent.snapshot("--collect", "stacks")
    assert manifest(snapshot)["warnings"] == []
    stacks = [one["stack"] for one in dump(snapshot, "--event", "stacks/thread")]
    modules = [[frame.partition("+")[0] for frame in stack] for stack in stacks]
    # The finalizer's thread: from its wait, through the runtime, to where every thread starts.
    whole = [one for one in modules if one[-2:] == ["kernel32.dll", "ntdll.dll"]]
    assert any(one[0] == "ntdll.dll" and "coreclr.dll" in one for one in whole), stacks
    orders.do("ticks 1")


def test_the_runtime_is_dumped_and_goes_on(machine):
    """Wine's own writer of dumps takes some 20 s over it."""
    orders = machine.orders()
    agent = machine.agent("--target", "Orders", "-s", "snapshots.timeout=1h")
    snapshot = unix_path(agent.ask("snapshot", "--collect", "dump:mini", timeout=4 * PATIENCE).stdout)
    assert manifest(snapshot)["warnings"] == []
    (content,) = (path.read_bytes() for path in snapshot.glob("dumps/*.dmp"))
    assert content[:4] == b"MDMP" and "coreclr.dll".encode("utf-16-le") in content
    orders.do("ticks 1")
