"""The .NET sources and their recipes on a real Kestrel server: a healthy run first, and then the fault."""

import json
import time

import pytest

from harness.firings import assert_silent_after, reasons, replayed, run_recipe
from harness.orders import eventpipe_sessions
from harness.program import dump, flightrec, json_lines, manifest, require_tracefs, wait_until
from harness.shop import Shop, on_each_runtime, shop_command


def watch(processes, shop, recipe, kernel=False, **params):
    # The group "disk" cannot be held to one process, so it stays off on this machine.
    choice = ["--pid", shop.pid, "-s", "kernel.events=process"]
    agent = run_recipe(processes, recipe, *choice, params=params, kernel=kernel)
    agent.wait_attached(shop.pid)
    return agent


@on_each_runtime
def test_slow_request_catches_one_that_never_ends(processes, shop):
    agent = watch(processes, shop, "slow-request", limit="2s")
    for path in ["/ok", "/slow/50", "/status/404", "/fail"]:
        shop.get(path)
    shop.send("/hang?token=secret")
    snapshot = agent.wait_snapshots()[0]
    assert reasons(snapshot) == ["GET /hang took longer than 2s"]
    finished = replayed(snapshot, 'span("http.request")', "{method} {path} {status}")
    assert sorted(finished) == ["GET /fail 500", "GET /ok 200", "GET /slow/50 200", "GET /status/404 404"]
    assert float(replayed(snapshot, 'span("http.request", { path = "/slow*" })', "{ms}")[0]) >= 45
    assert "secret" not in flightrec("dump", snapshot).stdout


def markers_seen(agent):
    types = json.loads(agent.ask("events", "--json", "*/ProcessInfo").stdout)
    return sum(each["count"] for each in types)


@on_each_runtime
def test_requests_are_seen_again_after_another_agents_session_ends(processes, shop):
    rule = ["--pid", shop.pid, "-e", 'span("http.request"):slower("1h"):snapshot()']
    agents = [processes.agent(*rule, folder=folder) for folder in ("one", "two")]

    def sees_requests(agent):
        before = agent.rule("inline")["seen"]
        wait_until(lambda: shop.get("/ok") and agent.rule("inline")["seen"] > before + 5, "requests to be seen")

    for _ in range(3):  # The third time, anchors have to be ended.
        processes.agent(*rule, folder="passing").stop()
        for agent in agents:
            sees_requests(agent)
    # The two do not go on answering each other: in an idle process their exchange dies out.
    agents[1].snapshot()
    counts = []
    wait_until(lambda: counts.append(markers_seen(agents[0])) or len(counts) > 40 and counts[-40] == counts[-1], "calm")
    assert counts[-1] >= 4
    agents[1].stop()
    sees_requests(agents[0])
    snapshot = agents[0].snapshot()
    assert "Another tool ended a session" in " ".join(manifest(snapshot)["warnings"])
    assert {event["pid"] for event in dump(snapshot, "--event", "flightrec/loss")} == {shop.pid}
    assert eventpipe_sessions(shop.pid) <= 6  # For events, stacks and names; two anchors; and one that is passing.


def test_overlapping_requests_each_keep_their_own_duration(processes, shop):
    agent = watch(processes, shop, "slow-request", limit="1h")
    delays = range(400, 0, -10)
    for connection in [shop.send(f"/slow/{delay}") for delay in delays]:
        connection.getresponse().read()
    assert_silent_after(agent, "slow-request", len(delays))
    snapshot = agent.snapshot()
    took = dict(line.split() for line in replayed(snapshot, 'span("http.request")', "{path} {ms}"))
    assert [delay for delay in delays if float(took[f"/slow/{delay}"]) < delay - 10] == []


def test_http_errors(processes, shop):
    agent = watch(processes, shop, "http-errors", limit=3)
    for path in ["/ok", "/status/404", "/status/404", "/status/404", "/status/503", "/status/500"]:
        shop.get(path)
    assert_silent_after(agent, "http-errors", 6)
    shop.get("/fail")
    assert reasons(agent.wait_snapshots()[0]) == ["3 failed requests within 1m, the last 500 for GET /fail"]


@pytest.mark.slow
def test_worst_requests(processes, shop):
    agent = watch(processes, shop, "worst-requests", keep=1, limit="1s")
    shop.get("/ok")
    assert_silent_after(agent, "worst-requests", 1)
    shop.get("/slow/1050")
    agent.wait_snapshots()
    shop.get("/slow/2500")
    assert agent.stop() == 0
    assert [reason.split(" took")[0] for each in agent.snapshots() for reason in reasons(each)] == ["GET /slow/2500"]


@pytest.mark.slow
def test_latency_regression(processes, shop):
    params = {"limit": 7, "percentile": 50, "period": "500ms", "baseline": "3s", "min": 1}
    agent = watch(processes, shop, "latency-regression", **params)
    healthy_until = time.monotonic() + 4
    while time.monotonic() < healthy_until:
        shop.get("/slow/60")
    assert agent.rule("latency-regression")["fired"] == 0
    wait_until(lambda: shop.send("/slow/1500") and agent.snapshots(), "the regression to be caught", timeout=20)
    assert "over 7 times the usual" in reasons(agent.snapshots()[0])[0]


def test_exception_burst(processes, shop):
    agent = watch(processes, shop, "exception-burst", limit=10, window="1m", type="*Timeout*")
    shop.get("/fail")
    shop.get("/throw/9")
    assert_silent_after(agent, "exception-burst", 9)
    shop.get("/throw/1")
    snapshot = agent.wait_snapshots()[0]
    assert reasons(snapshot)[0].endswith("the last System.TimeoutException: the warehouse did not answer (0)")
    assert "ThrowAndCatch" in str(dump(snapshot, "--event", "*/ExceptionThrown")[-1]["stack"])


@pytest.mark.slow
def test_gc_pause_comes_with_the_scheduler(processes, shop):
    require_tracefs()
    agent = watch(processes, shop, "gc-pause", kernel=True, limit="250ms")
    shop.get("/gc/0")
    assert_silent_after(agent, "gc-pause", 1)

    measured = float(shop.get("/gc/260")[1])
    snapshot = next(each for each in agent.wait_snapshots() if each.name.endswith("gc-pause"))
    pause = replayed(agent.snapshot(), 'span("dotnet.gc.pause")', "{generation} {reason} {ms}")[-1].split()
    assert pause[:2] == ["2", "induced"] and float(pause[2]) >= 0.9 * measured >= 0.9 * 260
    assert reasons(snapshot)[0] == "a GC paused Shop for longer than 250ms"
    assert dump(snapshot, "--event", "kernel/sched:sched_switch", "--pid", shop.pid)


def test_lock_contention_catches_a_wait_that_goes_on(processes, shop):
    agent = watch(processes, shop, "lock-contention", limit="2s")
    shop.get("/contend/20")
    assert_silent_after(agent, "lock-contention", 1)
    shop.send("/contend/600000")
    snapshot = agent.wait_snapshots()[0]
    assert len(reasons(snapshot)) == 1 and "waited longer than 2s" in reasons(snapshot)[0]
    assert replayed(snapshot, 'span("dotnet.contention"):where(function(e) return e.ms > 10 end)', "{process}")


def test_an_unhandled_exception_is_a_crash_with_its_history(processes):
    agent = processes.agent("crash", command=shop_command())
    shop = Shop(agent.process)
    shop.get("/throw/1")
    wait_until(lambda: "ExceptionThrown" in agent.ask("events").stdout, "the history to arrive")
    shop.send("/unhandled")
    assert agent.wait() == 128 + 6
    assert reasons(agent.snapshots()[0]) == [f"Shop (pid {shop.pid}) ended: crash"]
    assert "System.TimeoutException" in replayed(agent.snapshots()[0], 'on("dotnet.exception")', "{type}")


@on_each_runtime
def test_outgoing_calls_and_counters(processes, shop):
    counters = ["System.Runtime/working-set", "Microsoft.AspNetCore.Hosting/http.server.active_requests"]
    sources = [f'metric("counter/{name}", {{ every = "200ms" }})' for name in counters]
    script = " ".join(f'{source}:each(function(e) print(e.name .. "=" .. e.value) end)' for source in sources)
    script += ' span("http.client"):slower("1s"):snapshot({ reason = "{host} {path}" })'
    assert "interval" in flightrec("check", "-e", script).stdout
    assert "interval" not in flightrec("check", "slow-request", "gc-pause").stdout.lower()

    agent = processes.agent("-e", script, "--pid", shop.pid, "-s", "snapshots.cooldown=0")
    agent.wait_attached(shop.pid)
    shop.get("/call/status/418")
    shop.send("/call/hang")
    wait_until(lambda: "active_requests=2" in agent.log() and "working-set=" in agent.log(), "both counters")
    wait_until(lambda: any("127.0.0.1 /hang" in reasons(each) for each in agent.snapshots()), "the hung call")
    snapshot = agent.snapshot()
    assert replayed(snapshot, 'span("http.client")', "{port} {path} {status}") == [f"{shop.port} /status/418 418"]
    assert 10 < float(replayed(snapshot, sources[0], "{value}")[-1]) < 1000


def test_disk_during_request_needs_both_at_once(processes, shop, scratch):
    """The request is real and the disk's events are written here; test_sources_guest.py has the real slow disk."""
    agent = watch(processes, shop, "slow-request", limit="1h")
    shop.get("/slow/300")
    assert_silent_after(agent, "slow-request", 1)
    start, stop = dump(agent.snapshot(), "--event", "Microsoft.AspNetCore.Hosting/Request*")

    def firings(issued, completed):
        disk = {"session": "kernel", "provider": "kernel", "pid": shop.pid}
        disk["fields"] = {"dev": 8 << 20, "sector": 0, "nr_sector": 8, "rwbs": "R"}
        events = [start, stop, disk | {"event": "block:block_rq_issue", "time": issued}]
        events.append(disk | {"event": "block:block_rq_complete", "time": completed})
        (scratch / "both.jsonl").write_text("\n".join(map(json.dumps, sorted(events, key=lambda each: each["time"]))))
        arguments = ["disk-during-request", "--set", "request=200ms", "--from", scratch / "both.jsonl"]
        return [firing["reason"] for firing in json_lines(flightrec("replay", "--json", *arguments).stdout)]

    assert firings(start["time"], stop["time"]) == ["a read on disk 8:0 took longer than 100ms during a slow request"]
    assert firings(start["time"], start["time"]) == []
    assert firings("2200-01-01T00:00:00Z", "2200-01-01T00:00:05Z") == []
