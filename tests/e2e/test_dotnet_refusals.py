"""What .NET refuses, drops or cannot give is mended, or else `status` and `why` tell the true reason."""

import json
import re
import shutil
import signal

import pytest

from harness.dotnet import dotnet_app
from harness.firings import assert_told, rules_on
from harness.orders import dotnet_host, eventpipe_sessions
from harness.program import dump, flightrec, manifest, wait_until
from harness.quirks import RUNTIMES, attach_quirks, dotnet_counters, native_quirks, start_quirks

QUEUE = "Shop.Net/queue_depth"
DOTNET_SOURCES = [
    'span("http.request")',
    'span("http.client")',
    'span("db.query")',
    'span("dotnet.wait")',
    'on("dotnet.log")',
    'on("dotnet.starvation")',
    'metric("counter/System.Runtime/cpu-usage")',
    'on("Acme-Plain/Reply")',
]
RUNTIME_SOURCES = [
    'on("dotnet.exception")',
    'span("dotnet.gc.pause")',
    'span("dotnet.contention")',
    'on("dotnet.allocation")',
]


def reading(name, every="1s"):
    """A rule that prints each sample."""
    printing = f'function(e) print("sample", "{name}", e.value, e.interval) end'
    return ["-e", f'metric("counter/{name}", {{ every = "{every}" }}):each({printing})']


def samples(agent, name):
    """(value, interval) of each so far."""
    lines = [line.split() for line in agent.log().splitlines() if "sample" in line]
    return [(float(words[-2]), float(words[-1])) for words in lines if words[-3:-2] == [name]]


def wait_samples(agent, name, count=1):
    before = len(samples(agent, name))
    wait_until(lambda: len(samples(agent, name)) >= before + count, f"{count} more of {name}")
    return samples(agent, name)[before:]


def wait_healthy(agent):
    try:
        wait_until(lambda: agent.status()["healthy"], "health")
    except AssertionError:
        assert agent.status()["problems"] == []


@RUNTIMES
def test_an_instrument_is_found_however_it_is_spelt(processes, version):
    names = {"Shop.Net/queue_depth": 5, "shop.net/SHELF.count": 7}
    rules = [word for name in [*names, "Shop.Net/queue_dept"] for word in reading(name)]
    _, agent = attach_quirks(processes, *rules, version=version)
    assert {name: wait_samples(agent, name)[0][0] for name in names} == names
    assert_told(agent, [("has no counter/Shop.Net/queue_dept", "did you mean counter/Shop.Net/queue_depth?")])


def test_an_up_down_counter_is_said_to_count_from_attaching(processes):
    _, agent = attach_quirks(processes, *reading("Shop.Net/stock"))
    assert_told(agent, [("Shop.Net/stock is an UpDownCounter", "counts from attaching")], "notes")


def assert_shows_the_queue(monitor):
    printed = monitor.communicate()[0]
    assert re.search(r"queue_depth +5 ", printed) and "rror" not in printed, printed


@pytest.mark.slow
@pytest.mark.parametrize("version", [None, 8])
def test_dotnet_counters_shares_with_a_meter_rule_whichever_came_first(processes, version):
    app = start_quirks(processes, version)
    monitor = dotnet_counters(processes, "monitor", app.pid, 8, "--refresh-interval", 2, "--maxTimeSeries", 7)
    wait_until(lambda: eventpipe_sessions(app.pid), "dotnet-counters to attach")
    agent = processes.agent("--pid", app.pid, *reading(QUEUE))
    assert wait_samples(agent, QUEUE)[-1][0] == 5 and monitor.poll() is None
    assert_told(agent, [(QUEUE, "every 2s, not every 1s")])
    assert_shows_the_queue(monitor)
    wait_until(lambda: round(samples(agent, QUEUE)[-1][1]) == 1, "the rule's own interval")

    assert_shows_the_queue(dotnet_counters(processes, "monitor", app.pid, 3))
    wait_samples(agent, QUEUE, 2)
    wait_healthy(agent)


@pytest.mark.slow
def test_a_tool_that_will_not_share_is_named_and_outwaited_or_refused_without_harm(processes):
    app = start_quirks(processes)
    collect = dotnet_counters(processes, "collect", app.pid, 59)
    wait_until(lambda: eventpipe_sessions(app.pid), "dotnet-counters to attach")
    agent = processes.agent("--pid", app.pid, *reading(QUEUE))
    assert_told(agent, [(f"cannot report counter/{QUEUE}", "does not share it")])
    collect.send_signal(signal.SIGINT)
    assert wait_samples(agent, QUEUE)[0][0] == 5
    assert "already in progress" in dotnet_counters(processes, "collect", app.pid, 1).communicate()[0]
    wait_samples(agent, QUEUE, 2)
    wait_healthy(agent)


@pytest.mark.slow
@pytest.mark.parametrize("version", [None, 8])
def test_a_listener_that_holds_the_meters_is_named_and_outwaited(processes, version):
    app = start_quirks(processes, version)
    app.do("listen")
    agent = processes.agent("--pid", app.pid, *reading(QUEUE))
    assert_told(agent, [("cannot report counter/Shop.Net/queue_depth", '"in-process"')])
    app.do("unlisten")
    assert wait_samples(agent, QUEUE)[0][0] == 5
    wait_healthy(agent)


@RUNTIMES
def test_errors_and_limits_that_providers_report(processes, version):
    rules = [*reading(QUEUE), *reading("Shop.Net/sales"), *reading("Shop.Net/wait.time")]
    bridge = "Microsoft-Diagnostics-DiagnosticSource:0x803:4:FilterAndPayloadSpecs=Acme/Checked:-Name"
    broken = rules_on('on("Acme-Broken/First")')
    app, agent = attach_quirks(processes, *rules, "-e", broken, "--provider", bridge, version=version)
    wait_samples(agent, QUEUE)
    app.do("wait 11", "sell 1001", "gauge-throws yes", "diagnose")
    expected = [
        ("limit of time series", "MaxTimeSeries"),
        ("limit of histograms", "MaxHistograms"),
        ("callback failed", "the queue is gone"),
        ("Acme-Broken reports", "already in use"),
        ("Microsoft-Diagnostics-DiagnosticSource reports", "Name"),
    ]
    assert_told(agent, expected)
    warnings = " ".join(manifest(agent.snapshot())["warnings"])
    assert [parts for parts in expected if parts[0] not in warnings] == []


@pytest.mark.parametrize(
    "culture, version", [("de_DE", None), pytest.param("fr_FR", 8, marks=pytest.mark.slow)]
)
def test_half_a_second_means_that_in_any_culture(processes, culture, version):
    names = ["System.Runtime/threadpool-queue-length", "Shop.Net/queue_depth"]
    rules = [word for name in names for word in reading(name, "500ms")]
    app, agent = attach_quirks(processes, *rules, version=version, LC_ALL=f"{culture}.UTF-8")
    assert app.do("culture") == ["0,5"]
    for name in names:
        wait_until(lambda name=name: any(0.4 < interval < 0.6 for _, interval in samples(agent, name)), name)


@pytest.mark.slow
def test_an_application_built_without_event_sources(processes, scratch):
    built = shutil.copytree(dotnet_app("Quirks").parent, scratch / "built")
    config = json.loads((built / "Quirks.runtimeconfig.json").read_text())
    config["runtimeOptions"]["configProperties"]["System.Diagnostics.Tracing.EventSource.IsSupported"] = False
    (built / "Quirks.runtimeconfig.json").write_text(json.dumps(config))
    app = start_quirks(processes, command=[dotnet_host(), built / "Quirks.dll"])
    for number, source in enumerate(DOTNET_SOURCES):
        agent = processes.agent("--pid", app.pid, "-e", rules_on(source), folder=f"agent{number}")
        assert_told(agent, [(f"Quirks (pid {app.pid})", "EventSourceSupport=false")])
        agent.stop()

    agent = processes.agent("--pid", app.pid, "-e", 'on("dotnet.exception"):snapshot()')
    agent.wait_attached(app.pid)
    app.do("throw 1")
    assert "EventSourceSupport=false" in " ".join(manifest(agent.wait_snapshots()[0])["warnings"])
    assert agent.status()["healthy"]


@pytest.mark.slow
def test_a_native_aot_program(processes):
    app = start_quirks(processes, command=[native_quirks()])
    agent = processes.agent("--pid", app.pid, "exception-burst")
    assert_told(agent, [(f"(pid {app.pid}) is not recorded", "NativeAOT", "EventSourceSupport=true")])


@pytest.mark.parametrize("fault", ["not .NET", "no diagnostics", "stopped"])
def test_a_target_that_can_feed_no_dotnet_source(processes, fault):
    if fault == "not .NET":
        pid, reason = processes.start("sleep", 1000).pid, "is not a .NET process"
    elif fault == "no diagnostics":
        pid, reason = start_quirks(processes, DOTNET_EnableDiagnostics="0").pid, "DOTNET_EnableDiagnostics=0"
    else:
        app, reason = start_quirks(processes), "does not answer"
        app.process.send_signal(signal.SIGSTOP)
        pid = app.pid
    sources = DOTNET_SOURCES + RUNTIME_SOURCES
    chosen = [[each] for each in sources] if fault == "not .NET" else [sources]
    agents = [
        processes.agent("--pid", pid, "-s", "snapshots.timeout=1s", "-e", rules_on(*each), folder=f"agent{number}")
        for number, each in enumerate(chosen)
    ]
    for agent in agents:
        assert_told(agent, [(f"(pid {pid})", reason)])


def test_a_request_rule_on_a_program_without_aspnet(processes):
    _, agent = attach_quirks(processes, "slow-request")
    assert_told(agent, [("does not use ASP.NET Core", "http.request")])


@pytest.mark.slow
def test_what_dotnet_8_cannot_give_is_named_in_the_snapshot(processes):
    app, agent = attach_quirks(processes, "-s", "causes.record=waits", version=8, DOTNET_EventPipeEnableStackwalk="0")
    warnings = " ".join(manifest(agent.snapshot())["warnings"])
    assert "no events for waits on tasks" in warnings and "DOTNET_EventPipeEnableStackwalk=0" in warnings
    assert agent.status()["healthy"]
    waiting = processes.agent("--pid", app.pid, "-e", rules_on('span("dotnet.wait")'), folder="waiting")
    assert_told(waiting, [("runs on .NET 8", "dotnet.wait")])


@pytest.mark.parametrize("version", [None, *(pytest.param(each, marks=pytest.mark.slow) for each in (8, 9))])
def test_events_too_large_to_send_are_counted_and_rethrows_are_not(processes, version):
    app, agent = attach_quirks(processes, "--provider", "Acme-Plain", version=version)

    def lost(*commands):
        app.do(*commands, "reply 1")
        return manifest(agent.snapshot())["sessions"]["user"]["lost"]

    assert lost() == 0
    assert lost("rethrow 5", "reply 30000", "throw 30000") == 0
    assert lost("reply 33000") == 1
    assert lost("throw 40000") == 2


@RUNTIMES
def test_code_compiled_after_the_rundown_has_its_name_though_the_process_is_killed(processes, version):
    keeper = processes.start("sleep", 1000)
    app, agent = attach_quirks(processes, "--pid", keeper.pid, "-s", "user.stacks=yes", version=version)
    agent.snapshot()
    for command in ("late", "throw 1", "throw 1"):  # Names come in a session of their own, within a batch of these.
        seen = agent.status()["processes"][0]["events"]
        app.do(command)
        wait_until(lambda seen=seen: agent.status()["processes"][0]["events"] > seen, "the next batch")
    app.process.kill()
    wait_until(lambda: not agent.status()["processes"], "its end")
    thrown = [event for event in dump(agent.snapshot()) if event["event"] == "ExceptionThrown"]
    assert any("CompiledLate" in frame for frame in thrown[0]["stack"])


@RUNTIMES
def test_a_payload_that_does_not_fit_is_never_read_shifted(processes, version):
    names = ["Acme-Plain/Reply", *(f"Acme-Described/{name}" for name in ("Reply", "Timed", "Optional", "Written"))]
    rules = " ".join(f'on("{name}", {{ code = 503 }}):each(function() end)' for name in names)
    app, agent = attach_quirks(processes, "-e", rules, version=version)
    app.do("nul", "described-nul", "timed", "optional", "written", "reply 2")
    events = [event for event in dump(agent.snapshot()) if event["provider"].startswith("Acme")]
    assert len(events) == 6 and events[-1]["fields"] == {"text": "xx", "code": 503}
    undecoded = [f"{event['provider']}/{event['event']}" for event in events if "raw" in event]
    assert {"Acme-Described/Timed", "Acme-Described/Optional"} <= set(undecoded)
    assert {event["fields"]["code"] for event in events if "raw" not in event} == {503}
    assert_told(agent, [(name, "undecoded") for name in undecoded])


@pytest.mark.parametrize(
    "typed, sent",
    [
        ("A", [("A", "0xffffffffffffffff", 5, None)]),
        ("A::Warning", [("A", "0xffffffffffffffff", 3, None)]),
        ("A:FFFFFFFFFFFFFFFF:9, B:0X10:informational:", [("A", "0xffffffffffffffff", 5, None), ("B", "0x10", 4, None)]),
        ("A:1:LogAlways:k=v;", [("A", "0x1", 5, "k=v")]),
        (
            r'A:3:4:FilterAndPayloadSpecs=\"x/y:-a;b=c\r\nz\"',
            [("A", "0x3", 4, 'FilterAndPayloadSpecs="x/y:-a;b=c\r\nz"')],
        ),
        (r"A:1:4:k=\u0041\x42\.", [("A", "0x1", 4, "k=AB.")]),
        (
            r"A:2:4:Metrics=M\requests,N;RefreshInterval=.25",
            [("A", "0x2", 4, r"Metrics=M\requests,N;RefreshInterval=250e-3")],
        ),
    ],
)
def test_check_shows_dotnet_traces_forms_as_they_will_be_sent(typed, sent):
    providers = json.loads(flightrec("check", "--json", "--provider", typed).stdout)["records"]["providers"]
    ours = [each for each in providers if each["name"] in "AB"]
    assert [(each["name"], each["keywords"], each["level"], each.get("arguments")) for each in ours] == sent
    printed = flightrec("check", "--provider", typed).stdout
    assert all(line in printed for line in (sent[0][3] or "").splitlines())
