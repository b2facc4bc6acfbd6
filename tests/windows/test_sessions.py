"""The agent on the model of ETW: what it asks of Windows, and what it does when Windows refuses."""

import json
import shutil
import uuid

import pytest

from harness import etl_files
from harness.faults import small_disk
from harness.program import json_lines, manifest, wait_until
from harness.wine import ON_MODEL, PROTECT_KEYS, windows_path
from windows.model import Etw, providers, win32

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]

EVENTS = {"Tick": {"n": int, "text": str}, "WorkStart": {"id": int}, "WorkStop": {"id": int}}
ORDERS = etl_files.provider_guid("Acme-Orders")
PUBLISHERS = r"HKLM\Software\Microsoft\Windows\CurrentVersion\Winevt\Publishers"


class Machine:
    """The model, with one application on it."""

    def __init__(self, wine, etw, folder):
        self.wine, self.etw, self.folder = wine, etw, folder
        self.app = etw.start_process("Orders.exe")
        self.source = self.app.event_source("Acme-Orders", EVENTS)

    def start(self, *arguments, **options):
        arguments = ("--provider", "Acme-Orders", *arguments)
        return self.wine.agent(self.folder, *arguments, environment=self.etw.environment, **options)

    def refusal(self, *arguments, status=1):
        agent = self.start(*arguments, ready=False)
        assert agent.wait() == status, agent.log()
        return agent.log()

    def run(self, *arguments, **options):
        return self.wine.run(ON_MODEL, *arguments, environment=self.etw.environment, **options)

    def session(self, role):
        with self.etw.changed:
            return next((one for name, one in self.etw.sessions.items() if name.endswith(f"-{role}")), None)

    def tick(self, numbers, size=10):
        for number in numbers:
            self.source.write("Tick", n=number, text="x" * size)

    def dump(self, snapshot, event):
        return json_lines(self.run("dump", snapshot, "--json", "--event", event).stdout)

    def ticks_in(self, snapshot):
        return [event["fields"]["n"] for event in self.dump(snapshot, "Acme-Orders/Tick")]


@pytest.fixture
def machine(wine, scratch):
    with Etw(wine.prefix) as etw:
        yield Machine(wine, etw, scratch / "agent")
        wine.end_agents()
        assert not etw.violations


def warnings_of(snapshot):
    return " ".join(manifest(snapshot)["warnings"])


def test_sessions_follow_the_settings_and_go_at_a_stop(machine):
    settings = ["user.per_cpu=no", "user.paged=yes", "user.buffer_size=32KB", "kernel.stacks=yes"]
    settings += ["kernel.events=registry", "kernel.events=samples", "kernel.events=memory", "kernel.events=file"]
    provider = 'Acme-Orders:0x6:4:Interval=5;Specs="a=b;c"'
    agent = machine.start(*(word for text in settings for word in ("-s", text)), "--provider", provider)
    kernel, user, tap = map(machine.session, ("kernel", "user", "tap"))
    assert len(machine.etw.sessions) == 3
    assert all(one.mode & win32.INDEPENDENT and one.clock == 1 for one in (kernel, user, tap))
    kinds = win32.CIRCULAR | win32.REAL_TIME | win32.SYSTEM_LOGGER | win32.PAGED | win32.ONE_BUFFER
    assert kernel.mode & kinds == win32.CIRCULAR | win32.SYSTEM_LOGGER
    assert user.mode & kinds == win32.CIRCULAR | win32.PAGED | win32.ONE_BUFFER
    assert tap.mode & kinds == win32.REAL_TIME | win32.SYSTEM_LOGGER
    assert (kernel.buffer_size, user.buffer_size) == (64 << 10, 32 << 10)
    assert kernel.enable_flags == 0x17022307 and tap.enable_flags == 0x10000003
    assert 46 in {opcode for _, opcode in kernel.stack_walks}
    assert user.enabled[ORDERS].arguments == b"Interval\x005\0Specs\0a=b;c\0EtwSessionKeyword\x0047\0"
    assert tap.enabled[ORDERS].ids == (True, (0xFFFE,)) and providers.RUNTIME not in tap.enabled

    key = [f"{PUBLISHERS}\\{{{ORDERS}}}", "/reg:32"]
    assert f"ControllerData_Session_{user.handle}" in machine.wine.run("reg", "query", *key).stdout
    assert agent.stop() == 0
    assert not machine.etw.sessions and not list(machine.folder.glob("flightrec-*"))
    machine.wine.run("reg", "query", *key, status=1)


def test_arguments_that_the_registry_refuses_are_told_of(machine):
    """Wine enforces the access list of a key."""
    bridge = etl_files.provider_guid("Microsoft-Diagnostics-DiagnosticSource")
    keys = [f"{PUBLISHERS}\\{{{guid}}}" for guid in (ORDERS, bridge)]
    paths = [key.removeprefix("HKLM\\") for key in (*keys, PUBLISHERS)]
    options = "--provider", "Acme-Orders:0:5:Key=Value"
    machine.wine.run(PROTECT_KEYS, "D:(A;;KRWD;;;WD)", *paths)
    try:
        said = machine.run("check", "--dir", machine.folder, *options).stdout
        assert "cannot write the arguments of Acme-Orders to the registry" in " ".join(said.split())
        # These are too long for a filter, and without them the bridge would log everything.
        refusal = machine.refusal("slow-request")
        assert "DiagnosticSource" in refusal and "go through the registry, so use an elevated prompt" in refusal
        (problem,) = machine.start(*options).status()["problems"]
        assert "writing the arguments of Acme-Orders to the registry" in problem and "elevated" in problem
        assert machine.session("user").enabled[ORDERS].arguments.startswith(b"Key\0Value\0")
    finally:
        machine.wine.run(PROTECT_KEYS, "D:(A;;KA;;;WD)", *paths)
        for key in keys:
            machine.wine.run("reg", "delete", key, "/f", "/reg:32")


def test_says_what_windows_granted_and_lists_every_session(machine):
    machine.etw.cpus = 512
    machine.etw.start_foreign("Another tool")
    agent = machine.start("-s", "kernel.enabled=no")
    assert machine.session("kernel") is None and not machine.session("tap").mode & win32.SYSTEM_LOGGER
    assert any("-user 1024 to 1024 buffers" in note for note in agent.status()["notes"])
    listed = json.loads(agent.ask("sessions", "--json").stdout)
    kinds = sorted((one["mode"], one["ours"]) for one in listed)
    assert kinds == [("circular", True), ("real-time", False), ("real-time", True)]
    assert ".open.etl" in agent.ask("sessions").stdout


def test_each_refusal_says_what_to_do_and_leaves_nothing(machine):
    etw = machine.etw
    etw.rights = None
    assert "Run as administrator" in machine.refusal()
    etw.rights, etw.free_disk = "administrator", 100 << 20
    assert "200MB more on the system drive" in machine.refusal()
    etw.free_disk = 1 << 40
    for call, advice in (("start_trace", "no free session"), ("open_trace", "reading the ETW session")):
        etw.fail(call, 1450, session="tap" if call == "start_trace" else "")
        assert advice in machine.refusal()
        etw.heal()
    etw.fail("enable", 1450, session="user")
    assert "a provider serves 8 sessions" in machine.refusal()
    etw.heal()
    etw.register("Old-Driver", uuid.uuid4(), classic=True)
    assert "classic provider" in machine.refusal("-e", 'on("Old-Driver/*"):snapshot()', status=2)
    assert not etw.sessions and not list(machine.folder.glob("snapshots/*"))


def test_goes_on_without_the_kernel_unless_told_not_to(machine):
    machine.etw.rights = "log user"
    assert "Run as administrator" in machine.refusal("-s", "kernel.enabled=yes")
    agent = machine.start("-e", 'on("Acme-Orders/Tick"):snapshot()')
    assert any("Kernel events are not being recorded" in problem for problem in agent.status()["problems"])
    machine.tick([1])
    assert machine.ticks_in(agent.wait_snapshots()[0]) == [1]


def test_a_session_that_is_stopped_comes_back_and_the_gap_is_told(machine):
    agent = machine.start("-e", 'on("Acme-Orders/Tick", { n = 2 }):snapshot()')
    machine.tick([1])
    for role in ("kernel", "user", "tap"):
        machine.etw.stop(machine.session(role).name)
    wait_until(lambda: sum("started again" in note for note in agent.status()["notes"]) == 3, "three restarts")
    machine.tick([2])
    snapshot = agent.wait_snapshots()[0]
    assert machine.ticks_in(snapshot) == [1, 2]
    assert "The user session was not running" in warnings_of(snapshot)
    assert {event["fields"]["where"] for event in machine.dump(snapshot, "flightrec/loss")} == {"kernel", "tap"}


def test_kernel_events_that_are_turned_off_come_back(machine):
    agent = machine.start()
    kernel = machine.session("kernel")
    with machine.etw.changed:
        wanted, kernel.enable_flags = kernel.enable_flags, 0
    wait_until(lambda: kernel.enable_flags == wanted and not agent.status()["healthy"], "the flags and a report")


def test_a_switch_that_fails_still_saves_the_incident(machine):
    agent = machine.start()
    machine.tick([1])
    machine.etw.fail("update", 87)
    assert machine.ticks_in(agent.snapshot()) == [1]
    machine.etw.heal()
    machine.tick([2])
    machine.etw.free_disk = 0
    snapshot = agent.snapshot()
    assert machine.ticks_in(snapshot) == [1, 2] and "could not be closed" in warnings_of(snapshot)
    assert len(machine.etw.sessions) == 3


IMPATIENT = ("-s", "snapshots.timeout=1500ms")


def is_waiting(agent):
    return any("Windows has not finished" in problem for problem in agent.status()["problems"])


@pytest.mark.parametrize(
    "call, step",
    [("update", "updating"), ("query", "querying"), ("capture_state", "asking for the state of Acme-Orders")],
)
def test_a_call_that_hangs_is_named_and_the_rest_is_saved(machine, call, step):
    agent = machine.start(*IMPATIENT)
    machine.tick([1])
    machine.etw.fail(call, None, session="user")
    snapshot = agent.snapshot()
    assert machine.ticks_in(snapshot) == [1] and machine.dump(snapshot, "kernel/Process/DCStop")
    assert f"Windows has not finished {step}" in warnings_of(snapshot) and is_waiting(agent)
    assert machine.etw.hanging <= 2  # Not one for each try.

    # The call now takes effect, long after the agent gave it up.
    machine.tick([2])
    machine.etw.heal()
    wait_until(lambda: not is_waiting(agent), "the call to return")
    machine.tick([3])
    snapshot = agent.snapshot()
    assert machine.ticks_in(snapshot) == [1, 2, 3] and not manifest(snapshot)["warnings"]


def test_a_memory_ring_that_cannot_be_had_costs_no_other_log(machine):
    agent = machine.start(*IMPATIENT, "-s", "agent.mode=memory")
    machine.tick([1])
    machine.etw.fail("flush", None, session="kernel")
    snapshot = agent.snapshot()
    assert machine.ticks_in(snapshot) == [1]
    assert "The kernel events at the firing are not in this snapshot" in warnings_of(snapshot)


def test_stop_ends_the_agent_and_names_the_session_that_windows_holds_on_to(machine):
    agent = machine.start(*IMPATIENT)
    machine.etw.fail("stop", None, session="kernel")
    machine.etw.fail("flush", None, session="tap")
    agent.stop()
    (left,) = machine.etw.sessions
    assert f"stopping the ETW session {left}: Windows did not answer" in agent.log()


def test_a_session_that_starts_after_the_agent_gave_it_up_blocks_no_later_start(machine):
    agent = machine.start(*IMPATIENT)
    machine.etw.fail("start_trace", None, session="user")
    machine.etw.stop(machine.session("user").name)
    wait_until(lambda: is_waiting(agent), "the start to be given up")
    machine.etw.heal()
    wait_until(lambda: (user := machine.session("user")) and ORDERS in user.enabled, "the recording to go on")


@pytest.mark.parametrize("call, session", [("capture_state", "user"), ("update", "kernel")])
def test_a_firing_is_pinned_at_once_while_an_earlier_snapshot_is_held_up(machine, processes, call, session):
    agent = machine.start("-s", "snapshots.timeout=1h", "-e", 'on("Acme-Orders/WorkStop"):snapshot()')
    user = machine.session("user")
    file_at_start = user.path
    machine.etw.fail(call, None, session=session)
    line = machine.wine.line(ON_MODEL, "snapshot", "--dir", agent.folder)
    processes.start(*line, env=machine.wine.environment)
    wait_until(lambda: machine.etw.hanging and user.path != file_at_start, "the first snapshot to be held up")

    file_at_firing = user.path
    machine.source.write("WorkStop", id=7)
    wait_until(lambda: user.path != file_at_firing, "the firing to be pinned")
    while user.wraps < 2:
        machine.tick([0], size=20_000)
    machine.etw.heal()
    snapshot = next(each for each in agent.wait_snapshots(2) if manifest(each)["kind"] == "trigger")
    assert [event["fields"] for event in machine.dump(snapshot, "Acme-Orders/WorkStop")] == [{"id": 7}]


def test_loss_is_counted_apart_for_the_recording_and_the_tap(machine):
    agent = machine.start("-e", 'on("Acme-Orders/Tick"):snapshot()')
    with machine.etw.changed:
        machine.session("user").lose(7)
        machine.session("tap").lose(5)

    def losses():
        found = [event["fields"] for event in machine.dump(snapshots[-1], "flightrec/loss")]
        return {place: sum(one["count"] for one in found if one["where"] == place) for place in ("kernel", "tap")}

    snapshots = []
    wait_until(lambda: snapshots.append(agent.snapshot()) or losses() == {"kernel": 7, "tap": 5}, "both losses")
    assert manifest(snapshots[0])["sessions"]["user"]["lost"] == 7
    assert agent.status()["sessions"]["user"]["lost"] == 7


def test_a_late_stop_is_no_hang_and_a_real_hang_fires(machine):
    machine.etw.latency = 1
    rule = 'span({ start = "Acme-Orders/WorkStart", stop = "Acme-Orders/WorkStop", key = "id" }):slower("200ms")'
    agent = machine.start("-e", rule + ':snapshot({ reason = "{id}" })', "-s", "triggers.max_wait=1m")
    for number in range(50):
        with machine.etw.at_once():
            machine.source.write("WorkStart", id=number)
            machine.source.write("WorkStop", id=number)
    machine.source.write("WorkStart", id=99)
    firings = manifest(agent.wait_snapshots()[0])["firings"]
    assert [(firing["reason"], firing["uncertain"]) for firing in firings] == [("99", False)]


@pytest.mark.parametrize("mode", ["circular", "memory"])
def test_snapshots_in_a_row_share_history_with_no_repeats_and_disk_stays_bounded(machine, mode):
    agent = machine.start("-s", f"agent.mode={mode}", "-s", "user.size=2MB")
    assert mode == "circular" or not list(machine.folder.glob("flightrec-*/*.etl"))
    machine.tick(range(100))
    assert machine.ticks_in(agent.snapshot()) == list(range(100))
    machine.tick(range(100, 200))
    second = agent.snapshot()
    assert machine.ticks_in(second) == list(range(200))
    assert not manifest(second)["sessions"]["user"]["wrapped"] and not manifest(second)["warnings"]

    machine.tick(range(200, 1200), size=2000)
    third = agent.snapshot()
    assert manifest(third)["sessions"]["user"]["wrapped"]
    first = manifest(third)["sessions"]["user"]["first"]
    ticks = machine.dump(third, "Acme-Orders/Tick")
    complete = [event["fields"]["n"] for event in ticks if event["time"] >= first]
    assert complete == list(range(complete[0], 1200)) and ticks[0]["fields"]["n"] > 200 and len(complete) > 300
    wait_until(lambda: len(list(machine.folder.glob("flightrec-*/user-*.etl"))) <= 3, "old files to go")
    machine.run("verify", third, "--strict")


@pytest.mark.parametrize("ending", ["kill", "kill in memory", "cleanup in memory", "power loss"])
def test_a_dead_agent_s_history_is_recovered(machine, ending):
    mode = ["-s", "agent.mode=memory"] if "memory" in ending else []
    agent = machine.start(*mode)
    machine.tick(range(600), size=2000)
    wait_until(lambda: list(machine.folder.glob("flightrec-*/*.manifest.xml")), "the manifest to be cached")
    agent.kill()
    machine.tick(range(600, 610))
    if ending == "power loss":
        with machine.etw.changed:
            for session in machine.etw.sessions.values():
                session.flush()
                if session.log:
                    session.log.close(finalise=False)
            machine.etw.sessions.clear()
        machine.app.exit()
    elif "cleanup" in ending:
        agent.ask("cleanup")
        assert not machine.etw.sessions
    (snapshot,) = machine.start(*mode).snapshots()
    assert manifest(snapshot)["kind"] == "recovered" and len(machine.etw.sessions) == 3
    ticks = machine.dump(snapshot, "Acme-Orders/Tick")
    assert [event["fields"]["n"] for event in ticks][-100:] == list(range(510, 610))
    assert {event["process"] for event in ticks} == {"Orders"}


@pytest.mark.parametrize("mode", ["circular", "memory"])
def test_a_dead_agent_s_history_waits_beside_the_new_sessions_until_it_can_be_saved(machine, mode):
    agent = machine.start("-s", f"agent.mode={mode}")
    in_the_way = agent.snapshot()
    (in_the_way / "filler").write_bytes(bytes(8 << 20))
    machine.tick([1])
    agent.kill()
    agent = machine.start("-s", f"agent.mode={mode}", "-s", "snapshots.max_total=8MB")
    assert any("waits to be saved" in problem for problem in agent.status()["problems"])
    machine.tick([2])
    sessions = list(machine.etw.sessions.values())
    shutil.rmtree(in_the_way)
    (snapshot,) = agent.wait_snapshots()
    assert manifest(snapshot)["kind"] == "recovered" and machine.ticks_in(snapshot) == [1]
    wait_until(lambda: not list(machine.folder.glob("flightrec-*crash")), "what was set aside to go")
    assert list(machine.etw.sessions.values()) == sessions and machine.ticks_in(agent.snapshot()) == [2]


def test_of_a_history_that_waits_the_oldest_gives_way_to_the_new_rings(machine, scratch):
    with small_disk(scratch / "rings", "16m") as disk:
        options = ("-s", f"agent.ring_dir={windows_path(disk)}", "-s", "kernel.enabled=no", "-s", "user.size=4MB")
        agent = machine.start(*options)
        machine.tick(range(50), size=10_000)
        agent.snapshot()
        machine.tick([50])
        agent.kill()
        # Stopping the session writes out a little more, and the first file is larger than that.
        floor = shutil.disk_usage(disk).free - (4 << 20)
        agent = machine.start(*options, "-s", "snapshots.max_total=1KB", "-s", f"snapshots.min_free={floor}B")
        assert "gives way to the new rings" in agent.log() and agent.stop() == 0
        agent = machine.start(*options)
        assert machine.ticks_in(agent.snapshots()[-1]) == [50] and agent.stop() == 0


def test_rings_of_a_newer_release_are_kept(machine):
    machine.start().kill()
    (marker,) = machine.folder.glob("flightrec-*/format")
    marker.write_text("2\n")
    assert "newer flightrec" in machine.refusal()
    assert machine.session("user").path.exists()


def test_a_ring_file_that_someone_holds_stops_no_start_and_is_no_crash(machine, processes):
    brief = "-s", "snapshots.timeout=3s"  # Each agent waits that long for the file.
    agent = machine.start(*brief)
    agent.snapshot()
    held = min(machine.folder.glob("flightrec-*/user-*[0-9].etl"))
    line = machine.wine.line("cmd", "/c", f"cmd /c set /p word=holding 2>>{windows_path(held)}")
    holder = processes.start(*line, env=machine.wine.environment)
    assert holder.stdout.read(7) == "holding"
    assert agent.stop() == 0 and held.exists()
    agent = machine.start(*brief)
    machine.tick([1])
    snapshot = agent.snapshot()
    holder.communicate("go\n")
    assert machine.ticks_in(snapshot) == [1] and not manifest(snapshot)["sessions"]["user"]["wrapped"]
    assert [manifest(each)["kind"] for each in agent.snapshots()] == ["manual", "manual"]


def test_reload_changes_what_is_recorded_and_read(machine, scratch):
    script = scratch / "rules.lua"
    script.write_text('on("Acme-Other/*"):snapshot()')
    agent = machine.start(script, "--target", "Orders")
    other = etl_files.provider_guid("Acme-Other")
    assert other in machine.session("user").enabled
    machine.tick([1])
    script.write_text('span("disk.io"):snapshot({ reason = "{file}" })')
    agent.ask("reload")
    assert other not in machine.session("user").enabled
    machine.etw.start_process("Stranger.exe").disk_read("\\theirs.db")
    machine.app.disk_read("\\ours.db")
    snapshot = agent.wait_snapshots()[0]
    assert [firing["reason"] for firing in manifest(snapshot)["firings"]] == ["\\ours.db"]
    assert machine.ticks_in(snapshot) == [1]


def test_a_provider_that_is_not_running_yet_takes_a_new_level(machine, scratch):
    script = scratch / "rules.lua"
    script.write_text('on("mark"):snapshot()')
    machine.app.exit()
    agent = machine.start(script)
    script.write_text('on("Acme-Orders/Tick"):snapshot()')
    agent.ask("reload")
    assert machine.session("tap").enabled[ORDERS].level == 5
    machine.etw.start_process("Orders.exe").event_source("Acme-Orders", EVENTS).write("Tick", n=1, text="")
    assert machine.ticks_in(agent.wait_snapshots()[0]) == [1]


@pytest.mark.parametrize("ending", ["snapshot", "kill"])
def test_without_the_kernel_processes_still_have_their_names(machine, processes, ending):
    """The agent asks Windows and not ETW for them, so these are processes of Wine's that the model writes for."""

    def source_in(pid):
        return machine.etw.start_process("Unheard.exe", pid=pid).event_source("Acme-Orders", EVENTS)

    def cached_pids():
        caches = machine.folder.glob("flightrec-*/processes-newer")
        return [int(line.split()[0]) for cache in caches for line in cache.read_text().splitlines()]

    arguments = ("-s", "kernel.enabled=no", "-s", "kernel.scope=machine", "--target", "cmd")
    agent = machine.start(*arguments)
    target = processes.start(*machine.wine.line("cmd"), env=machine.wine.environment)
    of_target = source_in(wait_until(cached_pids, "the target to be seen")[0])
    of_target.write("Tick", n=1, text="")
    target.communicate("exit\n")
    wait_until(lambda: len(cached_pids()) == 2, "its end to be seen")
    of_target.write("Tick", n=2, text="from whoever has its pid next")

    known = set(machine.etw.machine.processes)
    machine.etw.fail("query_all_traces", None)
    line = machine.wine.line(ON_MODEL, "sessions", "-s", "snapshots.timeout=1h")
    processes.start(*line, env=machine.wine.environment | machine.etw.environment)
    (stranger,) = wait_until(lambda: set(machine.etw.machine.processes) - known, "a process that is no target")
    source_in(stranger).write("Tick", n=3, text="")
    if ending == "kill":
        agent.kill()
    snapshot = machine.start(*arguments).snapshots()[0] if ending == "kill" else agent.snapshot()
    names = [event.get("process") for event in machine.dump(snapshot, "Acme-Orders/Tick")]
    assert names == ["cmd", None, "flightrec-model"]


def test_status_names_what_fills_a_ring_that_no_rule_reads(machine):
    agent = machine.start("-s", "snapshots.before=1h")
    machine.tick(range(600), size=2000)
    wait_until(lambda: any("less of Acme-Orders" in problem for problem in agent.status()["problems"]), "the warning")


def test_watch_sees_what_no_rule_reads_and_only_meanwhile(machine, processes):
    agent = machine.start()
    line = machine.wine.line(ON_MODEL, "watch", "--dir", agent.folder, "Acme-Orders/Tick", "--json", "--count", 1)
    watch = processes.start(*line, env=machine.wine.environment)
    wait_until(lambda: machine.session("tap").enabled[ORDERS].ids is None, "the tap to widen")
    machine.tick([5])
    assert json.loads(watch.stdout.readline())["fields"]["n"] == 5
    wait_until(lambda: machine.session("tap").enabled[ORDERS].ids, "the tap to narrow")


def test_ps_lists_the_hosts_of_the_runtime(machine):
    machine.app.runtime()
    assert [one["pid"] for one in json.loads(machine.run("ps", "--json").stdout)] == [machine.app.pid]


def test_a_crash_runs_the_hook(machine, scratch):
    told = scratch / "told"
    (scratch / "hook.ini").write_text(f"[hook tell]\ncommand = cmd /c set FLIGHTREC_RULE>{windows_path(told)}\n")
    agent = machine.start("-c", scratch / "hook.ini", "-s", "snapshots.hook=tell", "--target", "Orders", "crash")
    machine.etw.start_process("Stranger.exe").exit(0xC0000005)
    machine.app.exit(0xC0000005)
    (firing,) = manifest(agent.wait_snapshots()[0])["firings"]
    assert firing["evidence"][0]["process"] == "Orders"
    wait_until(lambda: told.exists() and firing["rule"] in told.read_text(), "the hook")


def test_a_command_s_descendants_are_targets_however_short_their_lives(machine):
    agent = machine.start("-e", 'on("process.exit"):snapshot({ reason = "{code}" })', "--", "cmd", "/c", "set /p word=")
    command = machine.dump(agent.snapshot(), "flightrec/process.start")[0]["pid"]
    with machine.etw.changed:
        for pid, parent in ((2_000_000, 4), (2_000_004, command), (2_000_008, 2_000_004)):
            machine.etw.machine.write(etl_files.process_record(1, pid, "child.exe", "child", parent=parent))
        for pid, status in ((2_000_000, 1), (2_000_008, 3)):
            machine.etw.machine.write(etl_files.process_record(2, pid, "child.exe", "child", status=status))
    snapshot = next(each for each in agent.wait_snapshots(2) if manifest(each)["kind"] == "trigger")
    assert [firing["reason"] for firing in manifest(snapshot)["firings"]] == ["3"]
    agent.process.communicate("go\n")


def test_a_command_has_the_agent_s_streams_and_gives_its_status(machine):
    agent = machine.start("--", "cmd", "/c", "set /p word=& echo said& exit 7")
    assert agent.process.communicate("go\n")[0].strip() == "said"
    assert agent.wait() == 7 and not machine.etw.sessions
    assert "no-such-program" in machine.refusal("--", "no-such-program", status=127)
