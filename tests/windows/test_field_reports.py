"""The whole Windows agent, under Wine on the model of ETW: what goes wrong for users of other tools must not here."""

import contextlib
import json
import uuid

import pytest

from harness import etl_files as etl
from harness.program import dump, flightrec, manifest, wait_until
from windows.model import Etw, Unconfirmed, win32
from windows.model.providers import RUNTIME

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]

EVENTS = {"Tick": {"n": int, "text": str}, "Failed": {"n": int}}
ACME = etl.provider_guid("Acme")
ON_FAILURE = ("-e", 'on("Acme/Failed"):snapshot({ cooldown = "0" })')
TASKS = "System.Threading.Tasks.TplEventSource"
TASKS_GUID = "2e5dba47-a3d2-4d16-8ee0-6671ffdcd7b5"
PAIRED_TRACE = "perfview/diaghub-dotnetcore3.1-win-x64-diagsession.zip!diaghub.user_paged.1.etl"


class Machine:
    """A modelled Windows, and the agents on it."""

    def __init__(self, wine, etw, folder):
        self.wine, self.etw, self.folder = wine, etw, folder

    def agent(self, *arguments):
        return self.wine.agent(self.folder, "--provider", "Acme", *arguments, environment=self.etw.environment)

    def source(self, image="Orders.exe", **options):
        return self.etw.start_process(image).event_source("Acme", EVENTS, **options)

    def recorder(self, is_kernel):
        with self.etw.changed:
            sessions = [one for one in self.etw.sessions.values() if not one.mode & win32.REAL_TIME]
        return next(one for one in sessions if bool(one.mode & win32.SYSTEM_LOGGER) == is_kernel)

    def records(self, provider):
        with self.etw.changed:
            return any(provider in one.enabled for one in self.etw.sessions.values() if one.path)

    def wrap(self, source, times=2):
        """Returns how many ticks that took."""
        session, count = self.recorder(is_kernel=False), 0
        goal = session.wraps + times
        while session.wraps < goal:
            source.write("Tick", n=count, text="x" * 2000)
            count += 1
        return count


@pytest.fixture
def boot(wine, scratch):
    """Starts a machine. Its agents must do nothing that Microsoft's documents warn against."""
    with contextlib.ExitStack() as stack:
        machines = []

        def start(**options):
            machines.append(Machine(wine, stack.enter_context(Etw(wine.prefix, **options)), scratch / "agent"))
            return machines[-1]

        yield start
        wine.end_agents()
        assert [violation for machine in machines for violation in machine.etw.violations] == []


def numbers(snapshot, event="Tick"):
    return [one["fields"]["n"] for one in dump(snapshot, "--event", f"Acme/{event}")]


def assert_decodes(snapshot):
    assert json.loads(flightrec("verify", snapshot, "--json").stdout)["undecoded"] == []


@pytest.mark.parametrize(
    "cache, sends_again, decodes", [("no", True, True), ("no", False, False), ("yes", False, True)]
)
def test_after_a_wrap_a_real_trace_decodes_only_by_re_emission_or_the_cache(boot, cache, sends_again, decodes):
    """The first two differ in nothing but whether the provider answers the snapshot's request."""
    machine = boot()
    rule = f'on("{TASKS}/TaskCompleted"):count(6, "1m"):snapshot()'
    providers = ("--provider", f"{TASKS}:0xff:5", "--provider", f"{RUNTIME}:0x10:5")
    agent = machine.agent(*providers, "-e", rule, "-s", f"user.manifest_cache={cache}")
    records = etl.read_records(etl.real_trace(PAIRED_TRACE))
    machine.etw.replay([one for one in records if one.id == etl.MANIFEST_ID or one.provider == RUNTIME])
    assert machine.recorder(is_kernel=False).wraps >= 2
    for source in machine.etw.machine.hosts(uuid.UUID(TASKS_GUID)):
        source.sends_again = sends_again
    machine.etw.replay([one for one in records if one.id != etl.MANIFEST_ID and str(one.provider) == TASKS_GUID])
    (snapshot,) = agent.wait_snapshots()

    names = {one["event"] for one in dump(snapshot) if one.get("guid") == TASKS_GUID}
    assert ("ManifestData" in names) == sends_again
    assert any(machine.folder.glob("flightrec-*/*.manifest.xml")) == (cache == "yes")
    assert any(snapshot.glob("EtwManifests/*.manifest.xml")) == (cache == "yes")
    named = {"TaskScheduled", "TaskStarted", "TaskCompleted"}
    assert names - {"ManifestData"} == (named if decodes else {"7", "8", "9"})
    warnings = " ".join(manifest(snapshot)["warnings"])
    assert (f"events of {TASKS} have no names or fields" in warnings) == (not decodes)


SIDES = {"likely": Unconfirmed(), "harsh": Unconfirmed.harsh()}
SIDES |= {f"{k}={v}": Unconfirmed(**side) for side in Unconfirmed.other_sides() for k, v in side.items()}


@pytest.mark.parametrize("side", SIDES)
def test_the_incident_is_saved_and_decodes_on_either_side_of_each_unconfirmed_point(boot, side):
    machine = boot(unconfirmed=SIDES[side])
    source = machine.source()
    agent = machine.agent(*ON_FAILURE)
    ticks = machine.wrap(source)
    while not machine.recorder(is_kernel=True).wraps:
        machine.etw.start_process("cmd.exe", "x" * 20_000).exit()
    source.write("Failed", n=1)
    (snapshot,) = agent.wait_snapshots()

    assert_decodes(snapshot)
    assert (numbers(snapshot)[-100:], numbers(snapshot, "Failed")) == (list(range(ticks - 100, ticks)), [1])
    assert {one.get("process") for one in dump(snapshot, "--event", "Acme/*")} == {"Orders"}
    assert manifest(snapshot)["sessions"]["user"]["wrapped"] and len(machine.etw.sessions) == 3


@pytest.mark.parametrize(
    "call", ["query", "update", "flush", "enable", "capture_state", "start_trace", "stop", "enumerate_guids"]
)
def test_the_incident_is_saved_whichever_call_fails_meanwhile(boot, call):
    machine = boot(unconfirmed=Unconfirmed(live_rundown="silent"))
    source = machine.source()
    agent = machine.agent()
    source.write("Failed", n=1)
    machine.etw.fail(call, win32.NO_SYSTEM_RESOURCES)
    snapshot = agent.snapshot()
    machine.etw.heal()
    assert [one["id"] for one in dump(snapshot) if one.get("guid") == str(ACME)].count(2) == 1
    wait_until(lambda: machine.records(ACME), "the recording to go on")
    source.write("Failed", n=2)
    assert numbers(agent.snapshot(), "Failed")[-1] == 2


def test_a_real_kernel_trace_drives_rules_through_the_tap(boot):
    machine = boot()
    # Of the trace's 60 processes, two may have the ids that Wine gave the agent and its worker, which rules never see.
    agent = machine.agent("-e", 'on("kernel/Process/Stop"):count(58, "1m"):snapshot()', "-s", "kernel.size=8MB")
    machine.etw.replay(etl.real_trace("etl-parser/ShutdownPerfDiagLogger.etl"))
    assert len(agent.wait_snapshots()) == 1
    snapshot = agent.snapshot()

    def stopped(source):
        return {(one["pid"], one["process"]) for one in dump(source, "--event", "kernel/Process/Stop")}

    assert stopped(snapshot) >= stopped(etl.real_trace("etl-parser/ShutdownPerfDiagLogger.etl"))


@pytest.mark.parametrize("mode", ["circular", "memory"])
def test_a_second_snapshot_soon_afterwards_still_has_its_history(boot, mode):
    machine = boot()
    source, agent = machine.source(), machine.agent("-s", f"agent.mode={mode}")
    source.write("Tick", n=1, text="")
    first = agent.snapshot()
    source.write("Tick", n=2, text="")
    assert (numbers(first), numbers(agent.snapshot())) == ([1], [1, 2])


def test_a_provider_that_never_answers_is_named_and_the_rest_is_saved(boot):
    machine = boot()
    source, silent = machine.source(), machine.etw.start_process("Hung.exe").event_source("Hung", EVENTS)
    silent.stuck = True
    agent = machine.agent("--provider", "Hung", "-s", "snapshots.timeout=5s")
    assert source.manifests_sent >= 1
    sent = source.manifests_sent
    silent.write("Tick", n=1, text="")
    source.write("Tick", n=2, text="")
    machine.etw.timeouts.clear()
    snapshot = agent.snapshot()
    # What the agent chose to wait, which a slow machine cannot lengthen.
    assert 0 < sum(machine.etw.timeouts) < 8
    assert source.manifests_sent > sent and numbers(snapshot) == [2]
    assert any("Hung" in warning for warning in manifest(snapshot)["warnings"])


def test_fifty_large_manifests_evict_nothing(boot):
    machine = boot()
    sources = [machine.source(padding=520_000) for _ in range(50)]
    agent = machine.agent()
    machine.wrap(sources[0], times=1)
    for n in range(200):
        sources[n % 50].write("Failed", n=n)
        sources[0].write("Tick", n=n, text="x" * 1000)
    snapshot = agent.snapshot()
    assert_decodes(snapshot)
    assert numbers(snapshot, "Failed") == list(range(200))


def test_a_dead_process_keeps_its_manifest_and_its_name(boot):
    machine = boot()
    agent = machine.agent("-e", 'on("process.exit", { process = "Orders" }):snapshot()')
    source = machine.source()
    ticks = machine.wrap(source)
    source.process.exit(0xC0000005)
    (snapshot,) = agent.wait_snapshots()
    assert_decodes(snapshot)
    assert numbers(snapshot)[-1] == ticks - 1 and list(snapshot.glob("EtwManifests/*.manifest.xml"))
    assert {one.get("process") for one in dump(snapshot, "--event", "Acme/*")} == {"Orders"}


def test_a_provider_that_only_windows_knows_fires_a_rule_and_decodes_elsewhere(boot):
    machine, guid = boot(), uuid.UUID(int=7)
    provider = machine.etw.register("Maker-Fan", guid, descriptions=[etl.event_info("Maker-Fan", guid, 3, "Stall")])
    agent = machine.agent("--provider", "Maker-Fan", "-e", 'on("Maker-Fan/Stall", { n = 2 }):snapshot()')
    for n in 1, 2:
        provider.write_record(id=3, payload=n.to_bytes(4, "little"))
    (snapshot,) = agent.wait_snapshots()
    assert [one["fields"] for one in dump(snapshot, "--event", "Maker-Fan/Stall")] == [{"n": 1}, {"n": 2}]


def test_rules_see_clumps_from_many_cpus_in_time_order(boot):
    machine = boot(cpus=16)
    source = machine.source()
    script = """
        local expected = 0
        on("Acme/Tick"):each(function(e)
          if e.n ~= expected or e.n == 299 then snapshot("expected " .. expected .. ", got " .. e.n) end
          expected = expected + 1
        end)"""
    agent = machine.agent("-e", script)
    for n in range(300):
        source.write("Tick", n=n, text="")
    assert manifest(agent.wait_snapshots()[0])["firings"][0]["reason"] == "expected 299, got 299"


def test_a_stalled_tap_costs_the_recording_nothing(boot):
    machine = boot(unconfirmed=Unconfirmed(backlog_buffers=8))
    source, agent = machine.source(), machine.agent("-e", 'on("Acme/Tick", { n = -1 }):snapshot()')
    machine.etw.holds_delivery = True
    statuses = {source.write("Tick", n=n, text="x" * 1000) for n in range(400)}
    machine.etw.holds_delivery = False
    snapshot = agent.snapshot()
    assert win32.LOG_FILE_FULL in statuses
    assert (numbers(snapshot), manifest(snapshot)["sessions"]["user"]["lost"]) == (list(range(400)), 0)


def type_names(snapshot):
    events = dump(snapshot, "--event", "*/GCSampledObjectAllocationHigh") + dump(snapshot, "--event", "*/Finalize*")
    return [one["fields"].get("TypeName") for one in events]


@pytest.mark.parametrize("ending", ["snapshot", "kill"])
def test_types_described_before_the_window_are_named_and_the_rest_are_counted(boot, ending):
    machine = boot()
    source, other = machine.source(), machine.etw.start_process("Other.exe").runtime()
    runtime = source.process.runtime()
    arguments = ("--provider", "Microsoft-Windows-DotNETRuntime:0x1280001:5")
    agent = machine.agent(*arguments)
    runtime.describe_type(0x7000, "Shop.Café")
    other.describe_type(0x7000, "Other.Thing")
    other.describe_type(0x8000, "Other.Last")
    cache = "flightrec-*/types-newer"
    wait_until(lambda: any(b"Last" in one.read_bytes() for one in machine.folder.glob(cache)), "types to be cached")
    machine.wrap(source)
    runtime.allocate(0x7000)
    other.allocate(0x7000)
    runtime.allocate(0x8000)
    runtime.finalize(0x7000)
    source.process.exit(0xC0000005)
    if ending == "kill":
        agent.kill()
    snapshot = machine.agent(*arguments).wait_snapshots()[0] if ending == "kill" else agent.snapshot()

    assert dump(snapshot, "--event", "*/BulkType") == []
    assert type_names(snapshot) == ["Shop.Café", "Other.Thing", None, "Shop.Café"]
    assert json.loads(flightrec("verify", snapshot, "--json").stdout)["unnamed_types"] == 1
    assert any(warning.startswith("1 events of .NET") for warning in manifest(snapshot)["warnings"])


def test_the_cache_of_types_is_bounded_and_keeps_the_newest(boot):
    machine = boot()
    source = machine.source()
    runtime = source.process.runtime()
    agent = machine.agent("--provider", "Microsoft-Windows-DotNETRuntime:0x1280001:5", "-s", "user.buffer_size=64KB")

    def is_cached(name):
        with contextlib.suppress(FileNotFoundError):
            return any(name.encode() in one.read_bytes() for one in machine.folder.glob("flightrec-*/types-newer"))

    long_name = "語" * 20_000
    for number in range(1, 301):
        runtime.describe_type(number, long_name)
        if number % 100 == 0:
            runtime.describe_type(1000 + number, f"Mark{number}")
            wait_until(lambda: is_cached(f"Mark{number}"), "types to be cached")
    machine.wrap(source)
    for type_id in 1, 250, 1300:
        runtime.allocate(type_id)
    snapshot = agent.snapshot()
    assert type_names(snapshot) == [None, long_name, "Mark300"]
    assert (snapshot / "trace.clrTypes.txt").stat().st_size <= 14 << 20


def test_exited_processes_and_reused_ids_have_the_right_names_after_a_wrap(boot):
    machine = boot()
    first, steady = machine.source("First.exe"), machine.source("Steady.exe")
    agent = machine.agent()
    while machine.recorder(is_kernel=True).wraps < 2:
        machine.etw.start_process("cmd.exe", "x" * 20_000).exit()
    first.write("Failed", n=1)
    first.process.disk_read("\\a")
    first.process.exit()
    second = machine.etw.start_process("Second.exe", pid=first.process.pid)
    second.event_source("Acme", EVENTS).write("Failed", n=2)
    second.disk_read("\\b")
    steady.write("Failed", n=3)
    steady.process.disk_read("\\c")
    snapshot = agent.snapshot()
    for event in "Acme/Failed", "kernel/DiskIO/Read":
        assert [one.get("process") for one in dump(snapshot, "--event", event)] == ["First", "Second", "Steady"]


def test_a_killed_agent_leaves_small_bounded_sessions_whose_history_is_recovered(boot):
    machine = boot(cpus=2)
    source, agent = machine.source(), machine.agent()
    agent.kill()
    ticks = machine.wrap(source, times=5)
    for session in machine.etw.sessions.values():
        assert session.buffer_size <= 64 << 10 and session.mode & win32.INDEPENDENT
        assert session.mode & win32.REAL_TIME or session.path.stat().st_size <= 1 << 20
    (snapshot,) = machine.agent().wait_snapshots()
    assert manifest(snapshot)["kind"] == "recovered" and numbers(snapshot)[-1] == ticks - 1


def test_a_hundred_kills_leave_as_many_sessions_as_one_start(boot):
    machine = boot()
    agent = machine.agent()
    names = set(machine.etw.sessions)
    for round_number in range(100):
        agent.kill()
        calls = len(machine.etw.calls) + 1 + round_number % 20
        agent = machine.wine.agent(machine.folder, environment=machine.etw.environment, ready=False)
        wait_until(lambda: len(machine.etw.calls) >= calls or agent.process.poll() is not None, "the next ETW call")
        assert agent.process.poll() is None and len(machine.etw.sessions) <= len(names) + 1
    agent.kill()
    machine.agent()
    assert set(machine.etw.sessions) == names


def test_sessions_lists_all_and_cleanup_stops_only_ours(boot):
    machine = boot()
    others = {"NT Kernel Logger", "flightrec-of-another-folder"}
    for name in others:
        machine.etw.start_foreign(name)
    agent = machine.agent()
    agent.kill()
    listing = agent.ask("sessions").stdout
    assert len(machine.etw.sessions) == 5 and all(name in listing for name in machine.etw.sessions)
    agent.ask("cleanup")
    assert set(machine.etw.sessions) == others
