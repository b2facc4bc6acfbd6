"""Recording real .NET applications, read back with Microsoft's tools."""

import signal
from datetime import datetime

import pytest

from harness.orders import (
    Orders,
    dotnet_trace,
    eventpipe_sessions,
    numbers,
    only_log,
    orders_command,
    reference_read,
    start_impostor,
    start_orders,
)
from harness.program import dump, flightrec, manifest, require_tracefs, wait_until
from harness.shop import start_shop

ON_FAILURE = 'on("Acme-Orders/Failed", { code = 503 }):snapshot()'
# On a loaded machine an application may take longer to answer than a real one is given.
PATIENT = ["-s", "snapshots.timeout=60s"]
ORDERS = ["--provider", "Acme-Orders"]
RUNTIMES = pytest.mark.parametrize("version", [None, pytest.param(8, marks=pytest.mark.slow)])


def named(events, name):
    return [event for event in events if event["event"] == name]


def seconds(event, key="time"):
    return datetime.fromisoformat(event[key][:26]).timestamp()


def attach(processes, *arguments, version=None, **options):
    app = start_orders(processes, version)
    agent = processes.agent("--pid", app.pid, *PATIENT, *arguments, **options)
    agent.wait_attached(app.pid)
    return app, agent


def wait_recorded(agent, count):
    wait_until(lambda: sum(each["events"] for each in agent.status()["processes"]) >= count, f"{count} events")


@RUNTIMES
def test_after_ten_wraps_a_snapshot_decodes_alone(processes, version):
    settings = [*PATIENT, "-s", "user.size=1MB", "-s", "user.stacks=yes", "-s", "snapshots.after=3s"]
    agent = processes.agent(*settings, "-e", ON_FAILURE, command=orders_command(version=version))
    app = Orders(agent.process)
    app.do("fail 404", "padded 11000 500 20000", "ticks 100")
    app.do("fail 503", "ticks 100")
    snapshot = agent.wait_snapshots()[0]

    session = manifest(snapshot)["sessions"]["user"]
    assert session["wrapped"] and session["lost"] == 0
    theirs, lost = reference_read(only_log(snapshot), stacks=True)
    orders = [event for event in theirs if event["provider"] == "Acme-Orders"]
    assert lost == 0 and all(event["fields"] for event in orders)
    assert {event["event"] for event in orders} == {"Padded", "Tick", "Failed"}
    seen = numbers(orders)
    assert 9900 < seen[0] < 10600 and seen == list(range(seen[0], 11201))
    assert any("Orders.Program.Fail" in frame for frame in named(orders, "Failed")[0]["stack"])

    ours = dump(only_log(snapshot), "--event", "Acme-Orders/*")
    assert numbers(ours) == seen
    assert {(event["pid"], event["process"]) for event in ours} == {(app.pid, "Orders")}
    assert "Orders.Program.Fail" in named(ours, "Failed")[0]["stack"]
    assert named(ours, "Failed")[0]["time"] == manifest(snapshot)["firings"][0]["time"]
    flightrec("verify", snapshot)
    dotnet_trace("convert", only_log(snapshot), "--format", "Chromium", "-o", processes.scratch / "converted")
    assert next(processes.scratch.glob("converted*.json")).stat().st_size > 0


def test_after_a_hundred_wraps_the_ring_is_within_its_size_and_holds_the_newest(processes):
    app, agent = attach(processes, *ORDERS, "-s", "user.size=1MB")
    for done in range(1, 21):
        app.do("padded 270 10000")
        wait_recorded(agent, 270 * done)
    assert sum(path.stat().st_size for path in agent.folder.rglob("user*") if path.is_file()) < 1.1 * 2**20
    agent.snapshot()  # Waits for the disk, which may have lagged.
    app.do("padded 40 10000")
    seen = numbers(dump(agent.snapshot()))
    assert len(seen) > 30 and seen == list(range(seen[0], 5441))


def test_a_snapshot_holds_its_before_and_after(processes):
    rule = 'on("Acme-Orders/Failed"):snapshot({ before = "1s", after = "500ms" })'
    app, agent = attach(processes, "-e", rule)
    app.do("ticks 110 100", "background ticks 100000 100", "fail 503")
    snapshot = agent.wait_snapshots()[0]
    assert numbers(dump(snapshot))[:110] == list(range(1, 111))
    saved = manifest(snapshot)
    assert not saved["warnings"]
    assert saved["sessions"]["user"]["last"] >= saved["end"] > saved["firings"][0]["time"]


@RUNTIMES
def test_every_kind_of_payload_is_decoded(processes, version):
    app, agent = attach(processes, *ORDERS, "--provider", "Acme-Billing", version=version)
    app.do("types", "throw", "gc", "contend 20")
    events = dump(agent.snapshot())
    assert named(events, "Scalars")[0]["fields"] == {
        "yes": True,
        "small": 200,
        "negative": -3,
        "large": 4000000000,
        "huge": "0xffffffffffffffff",
        "half": 0.5,
        "real": -2.25,
        "guid": "01234567-89ab-cdef-0123-456789abcdef",
        "when": "2020-01-02T03:04:05.000000000Z",
        "text": "naïve 🛒",
        "day": 5,
    }
    assert named(events, "Blob")[0]["raw"] == "030000000102ff"
    assert named(events, "Basket")[0]["fields"] == {"paid": True, "items": [7, -8, 9], "owner": "ann"}
    invoice = {"overdue": True, "total": 12.5, "customer": {"name": "bo", "id": 4}}
    assert named(events, "Invoice")[0]["fields"] == invoice
    assert named(events, "ExceptionThrown")[0]["fields"]["ExceptionType"] == "System.TimeoutException"
    assert named(events, "GCStart")[-1]["fields"]["Depth"] == 2
    assert max(event["fields"]["DurationNs"] for event in named(events, "ContentionStop")) > 10e6
    assert {event["event"] for event in events if "stack" in event} == {"thread", "ThreadSample"}
    assert ("walks the stack" in agent.ask("status").stdout) == (version == 8)


def test_a_command_and_its_descendants_are_recorded_from_their_first_event(processes):
    agent = processes.agent("-e", ON_FAILURE, command=orders_command("child fail 503", "exit 7"), ready=False)
    assert agent.wait() == 7
    events = dump(agent.snapshots()[0])
    parent, child = named(events, "Note")
    assert parent["fields"] == child["fields"] == {"text": "started"} and parent["pid"] != child["pid"]
    assert named(events, "Failed")[0]["pid"] == child["pid"]


def test_a_system_call_lies_between_two_events_of_its_thread(processes):
    require_tracefs()
    app, agent = attach(processes, *ORDERS, "-s", "kernel.events=syscalls:sys_enter_getppid", kernel=True)
    app.do("syscall")
    events = [event for event in dump(agent.snapshot()) if event["event"] in ("Note", "syscalls:sys_enter_getppid")]
    assert [event["session"] for event in events] == ["user", "kernel", "user"]
    assert {(event["pid"], event["tid"]) for event in events} == {(app.pid, app.pid)}


def test_a_killed_application_still_decodes_with_its_method_names(processes):
    app, other = start_orders(processes), start_orders(processes)
    app.do("fail 1")
    rule = ["-e", 'on("Acme-Orders/Failed"):each(function() end)']
    agent = processes.agent("--pid", app.pid, "--pid", other.pid, *PATIENT, *rule, "-s", "user.stacks=yes")
    wait_until(lambda: all(list(agent.folder.glob(f"*/dotnet-{n}-rundown*")) for n in (1, 2)), "the early rundowns")
    app.do("ticks 1000", "fail 503")
    wait_until(lambda: agent.rule("inline")["seen"], "the last event")
    app.process.kill()
    wait_until(lambda: len(agent.status()["processes"]) == 1, "the end of the stream")

    snapshot = agent.snapshot()
    assert f"Orders (pid {app.pid}) ended abruptly" in " ".join(manifest(snapshot)["warnings"])
    events, lost = reference_read(snapshot / f"user-Orders-{app.pid}.nettrace", stacks=True)
    assert (numbers(events), lost) == (list(range(1, 1001)), 0)
    assert any("Orders.Program.Fail" in frame for frame in named(events, "Failed")[0]["stack"])


def test_a_script_that_loops_for_ever_costs_no_recorded_event(processes):
    app, agent = attach(processes, "-e", 'on("Acme-Orders/Tick"):each(function() while true do end end)')
    app.do("ticks 50000 100000")
    wait_until(lambda: "on the way to the rules" in agent.log(), "the script's loss to be told")
    snapshot = agent.snapshot()
    assert numbers(dump(snapshot, "--event", "*/Tick")) == list(range(1, 50001))
    assert reference_read(only_log(snapshot))[1] == 0
    for document in (manifest(snapshot), agent.status()):
        session = document["sessions"]["user"]
        assert session["lost_by"].pop("tap") > 0 and agent.rule("inline")["dropped"] > 0
        assert session["lost"] == 0 and not any(session["lost_by"].values())


@pytest.mark.slow
@pytest.mark.build_independent
def test_a_snapshot_holds_ten_seconds_before_and_five_after(processes):
    app, agent = attach(processes, "-e", 'on("Acme-Orders/Failed"):snapshot({ before = "10s", after = "5s" })')
    app.do("ticks 1", "background ticks 1000000 100", "sleep 12000", "fail 503")
    (snapshot,) = agent.wait_snapshots()
    flightrec("verify", snapshot)
    events = dump(snapshot, "--event", "Acme-Orders/*")
    (failure,) = named(events, "Failed")
    ticks = named(events, "Tick")
    assert seconds(ticks[0]) <= seconds(failure) - 10
    assert numbers(ticks) == list(range(numbers(ticks)[0], numbers(ticks)[-1] + 1))

    # No tick need fall at the window's very end, so a later snapshot says which ticks belong in it.
    later = dump(agent.snapshot(), "--event", "Acme-Orders/Tick")
    due = [tick for tick in later if seconds(failure) < seconds(tick) <= seconds(failure) + 5]
    assert due and set(numbers(due)) <= set(numbers(ticks))
    assert seconds(manifest(snapshot), "end") >= seconds(failure) + 5


@RUNTIMES
@pytest.mark.parametrize("afterwards", [0, 10])
def test_an_overload_is_counted_to_the_event(processes, version, afterwards):
    app, agent = attach(processes, *ORDERS, "-s", "user.memory=1MB", version=version)
    agent.process.send_signal(signal.SIGSTOP)
    app.do("ticks 100000")
    agent.process.send_signal(signal.SIGCONT)
    app.do(f"ticks {afterwards} 30")
    snapshot = agent.snapshot()
    events = dump(snapshot)
    missing = 100000 + afterwards - len(numbers(events))
    lost = manifest(snapshot)["sessions"]["user"]["lost"]
    # The runtime's own markers may be dropped as well.
    assert 0 < missing <= lost <= missing + 20
    assert sum(event["fields"]["count"] for event in named(events, "loss")) == lost
    assert missing <= reference_read(only_log(snapshot))[1] <= lost
    assert agent.status()["sessions"]["user"]["lost"] == lost


def test_a_snapshot_forces_no_collection(processes):
    app = start_orders(processes)
    before = app.do("collections")
    providers = ["--provider", "Microsoft-Windows-DotNETRuntime", "-s", "user.stacks=yes"]
    events = dump(processes.agent("--pid", app.pid, *PATIENT, *providers).snapshot())
    assert named(events, "MethodDCEndVerbose") and not named(events, "GCStart")
    assert app.do("collections") == before


@RUNTIMES
def test_a_reload_that_needs_a_new_provider_misses_and_doubles_nothing(processes, version):
    script = processes.scratch / "rules.lua"
    script.write_text(ON_FAILURE)
    app, agent = attach(processes, script, "-s", "user.size=16MB", version=version)
    app.send("threads 3 15000 10000")
    for extra in ("Acme-A/Thing", "Acme-B/Thing", "Acme-C/Thing", "Acme-D/Thing", "Acme-Billing/Charged"):
        script.write_text(f'{ON_FAILURE}\non("{extra}"):snapshot()')
        agent.ask("reload")
    app.wait_done()
    app.do("charge")
    snapshot = agent.wait_snapshots()[0]
    assert sorted(numbers(dump(snapshot, "--event", "*/Tick"))) == list(range(1, 45001))
    events, lost = reference_read(only_log(snapshot))
    assert (len(named(events, "Tick")), len(named(events, "Charged")), lost) == (45000, 1, 0)


def test_providers_keep_their_arguments_through_reloads_and_a_restart(processes):
    shop = start_shop(processes)
    script = processes.scratch / "rules.lua"
    script.write_text(ON_FAILURE)
    agent = processes.agent("--pid", shop.pid, *PATIENT, script)

    def assert_a_request_is_seen(path):
        shop.get(path)
        wait_until(lambda: any(path in str(manifest(each)["firings"]) for each in agent.snapshots()), path)

    for round_ in range(3):
        rule = f'span("http.request"):snapshot({{ name = "seen{round_}", cooldown = 0 }})'
        script.write_text(f'{rule} on("Acme-{round_}/Thing"):snapshot()')
        agent.ask("reload")
        assert_a_request_is_seen(f"/status/20{round_}")
    lasting = ["events", "events with stacks", "method names", "arguments"]
    wait_until(lambda: eventpipe_sessions(shop.pid) == len(lasting), "the replaced sessions to end")

    agent.process.kill()
    agent.process.wait()
    agent = processes.agent("--pid", shop.pid, *PATIENT, script)
    assert_a_request_is_seen("/status/203")
    agent.stop()
    wait_until(lambda: eventpipe_sessions(shop.pid) == 0, "all sessions to end")


@RUNTIMES
def test_a_reload_changes_a_counters_period(processes, version):
    script = processes.scratch / "rules.lua"
    rule = 'metric("counter/System.Runtime/threadpool-thread-count", { every = "%s" }):above(-1):snapshot()'
    script.write_text(rule % "1h")
    _, agent = attach(processes, script, version=version)
    script.write_text(rule % "1s")
    agent.ask("reload")
    agent.wait_snapshots()


SLOW_REQUEST = """span({ start = "Acme-Orders/RequestStart", stop = "Acme-Orders/RequestStop"%s })
    :slower("%s"):snapshot({ name = "slow" })"""


@RUNTIMES
def test_a_request_that_hangs_in_a_silent_process_fires_for_certain(processes, version):
    app, agent = attach(processes, "-s", "triggers.max_wait=10m", "-e", SLOW_REQUEST % ("", "500ms"), version=version)
    app.do("hang")
    firing = manifest(agent.wait_snapshots()[0])["firings"][0]
    assert not firing["uncertain"] and firing["evidence"][0]["fields"]["url"] == "/hang"


@pytest.mark.slow
def test_pairs_whose_delivery_is_held_up_never_look_slow(processes):
    rule = SLOW_REQUEST % (', key = "id"', "500ms")
    app = start_orders(processes)
    relay = start_impostor(processes, "delay", next(processes.scratch.glob("dotnet-diagnostic-*")))
    agent = processes.agent("--pid", relay.pid, "-s", "triggers.max_wait=10m", "-s", "snapshots.cooldown=0", "-e", rule)
    agent.wait_attached(relay.pid)
    app.do("pairs 250 10 40", "hang")
    wait_until(lambda: any("/hang" in str(manifest(each)["firings"]) for each in agent.snapshots()), "the hang")

    # On a stalled machine a request may really take that long.
    events = dump(agent.snapshots()[-1], "--event", "Acme-Orders/Request*")
    starts = {event["fields"]["id"]: seconds(event) for event in named(events, "RequestStart")}
    stops = named(events, "RequestStop")
    slow = [event for event in stops if seconds(event) - starts[event["fields"]["id"]] > 0.5]
    assert len(stops) == 10000
    assert agent.rule("slow")["fired"] == len(slow) + 1
