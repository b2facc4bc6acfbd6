"""Requests, streams, rethrows and the causes, on a real ASP.NET Core service of each runtime."""

import contextlib
import http.server
import json
import re
import threading
import urllib.parse
from collections import Counter

import pytest

from harness.firings import reasons, replayed
from harness.program import dump, flightrec, json_lines, wait_until
from harness.store import Store, postgresql, start_store, store_command

TRACE = "0af7651916cd43dd8448eb211c80319c"
CONTEXT = {"traceparent": f"00-{TRACE}-b7ad6b7169203331-01", "baggage": "customer=7"}
TASKS = "System.Threading.Tasks.TplEventSource"


def on_runtimes(*older):
    return pytest.mark.parametrize("version", [None, *(pytest.param(each, marks=pytest.mark.slow) for each in older)])


@pytest.fixture(scope="module")
def postgres():
    with postgresql() as connection:
        yield connection


@pytest.fixture
def downstream():
    """A server that keeps the path and headers of each request, with new ids made equal."""

    class Keeper(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            headers = re.sub(f"(?!{TRACE})\\b[0-9a-f]{{16,32}}\\b", "ID", str(sorted(self.headers.items())))
            self.server.received.append(f"{self.path} {headers}")
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Keeper) as server:
        server.received = []
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


def watch(processes, store, *arguments):
    agent = processes.agent(*arguments, "--pid", store.pid, "-s", "user.size=32MB")
    agent.wait_attached(store.pid)
    return agent


def query(client, *texts, together=False):
    return f"/{'queries' if together else 'query'}/{client}?" + urllib.parse.urlencode({"sql": texts}, doseq=True)


def printed(log, source, *fields):
    """The fields of each event or finished span."""
    lines = replayed(log, source, "|".join(f"{{{field}}}" for field in fields))
    return [tuple(line.split("|")) for line in lines]


@on_runtimes(8)
@pytest.mark.parametrize("logs, traces", [("none", "own"), ("quiet", "own"), ("usual", "none"), ("usual", "all")])
def test_the_application_sends_and_exports_the_same(processes, downstream, postgres, version, logs, traces):
    store = start_store(processes, version, logs=logs, traces=traces, postgres=postgres)
    order = f"/order/{downstream.server_port}"

    def behaviour():
        downstream.received.clear()
        earlier = len(json.loads(store.text("/exported")))
        had_activity = [store.text(order, headers) for headers in [{}] * 10 + [CONTEXT]]
        store.text(f"{order}?unsampled=true", CONTEXT)
        store.text(query("ef-npgsql", "select 1"))
        return had_activity, downstream.received.copy(), Counter(json.loads(store.text("/exported"))[earlier:])

    before = behaviour()
    everything = "causes.record=samples waits calls logs allocations metrics"
    agent = watch(processes, store, "slow-request", "--set", "limit=1h", "-s", everything)
    during = behaviour()
    snapshot = agent.snapshot()
    assert agent.stop() == 0
    assert before == during == behaviour()

    assert len(before[1]) == 24
    assert sum(count for span, count in before[2].items() if span.startswith("Store")) >= (traces != "none") * 10
    ids = replayed(snapshot, 'span("http.request", { path = "/order/*" })', "{status} {id}.")
    assert len(ids) == 12
    assert re.fullmatch(f"200 00-{TRACE}-[0-9a-f]{{16}}-01." if logs == "usual" else "200 .", ids[10])


@on_runtimes(8, 9)
def test_streams_do_not_fire_and_a_slow_request_among_them_does(processes, version):
    store = start_store(processes, version, logs="none")
    http2 = store.text("/http2")
    agent = watch(processes, store, "slow-request", "--set", "limit=1h", "-s", "causes.record=none")
    # Nothing marks a browser's first event stream until it has ended.
    with contextlib.closing(store.send("/events/1")) as first:
        first.getresponse()
    wait_until(lambda: "slowest" in agent.ask("why").stdout, "the first event stream to end")
    store.send("/events/2").getresponse()
    visitor = processes.start(*store_command(version, visit=store.port, http2=http2))
    assert visitor.stdout.readline() == "holding 5\n"
    store.send("/events/news", {"Last-Event-ID": "7"}).getresponse()
    store.send("/slow/600000")
    store.text("/slow/1500")

    snapshot = agent.snapshot()
    slow = replayed(snapshot, 'span("http.request", { method = { "GET", "CONNECT" } }):slower("1s")', "{path}")
    assert [path for path in slow if path != "/events/1"] == ["/slow/600000", "/slow/1500"]
    streams = replayed(snapshot, 'span("http.request", { stream = true }):slower("1s")', "{method} {path}")
    assert Counter(streams) >= Counter(
        {"GET /socket": 1, "CONNECT /socket": 1, "GET /chat": 3, "GET /events/2": 1, "GET /events/news": 1}
    )


@on_runtimes(8, 9)
def test_a_request_ends_whatever_becomes_of_its_activity(processes, version):
    store = start_store(processes, version, logs="usual", traces="all")
    agent = watch(processes, store, "slow-request", "--set", "limit=1h")
    b3 = {"X-B3-TraceId": TRACE, "X-B3-SpanId": "b7ad6b7169203331", "X-B3-Sampled": "1"}
    visits = [("/ok", CONTEXT | {"tracestate": "a=1, b=2"}), ("/ok", b3), ("/ok", {"Request-Id": "|a.b."})]
    visits += [(path, CONTEXT) for path in ("/leave-activity", "/rename", "/leave-scope", "/stray-scope")]
    for path, headers in visits * 2:
        store.text(path, headers)
    wait_until(lambda: agent.rule("slow-request")["seen"] == 2 * len(visits), "all to start")
    wait_until(lambda: not re.search(r"(and|miss:) \d+ still running", agent.ask("why").stdout), "all to end")
    ended = replayed(agent.snapshot(), 'span("http.request")', "{path} {status}")
    assert sorted(ended) == sorted(f"{path} 200" for path, _ in visits * 2)


@on_runtimes(8, 9)
def test_a_rethrown_exception_counts_once(processes, version):
    store = start_store(processes, version, logs="none")
    agent = watch(processes, store, "exception-burst", "--set", "limit=10000")
    singles = ["/awaits/25/1", "/awaits/60/1", "/ready/25/1", "/hops/1/1", "/rethrows/25/1", "/dispatches/25/1"]
    exact = dict.fromkeys([*singles, "/unthrown/1"], 1) | {"/wrapped/1": 2}
    loops = {"/awaits/0/300": 300, "/ready/3/300": 300, "/alike/200": 400}
    for path in [*exact] * 3 + [*loops]:
        store.text(path)
    snapshot = agent.snapshot()
    paths = dict(printed(snapshot, 'span("http.request")', "activity", "path"))
    counts = Counter(paths[activity] for (activity,) in printed(snapshot, 'on("dotnet.exception")', "activity"))
    assert {path: counts[path] / 3 for path in exact} == exact
    # Each time that a method of a loop is compiled anew, its stack changes, which can cost one either way.
    assert {path: counts[path] for path in loops} == pytest.approx(loops, abs=10)
    wait_until(lambda: agent.rule("exception-burst")["seen"] == sum(counts.values()), "the live rule to agree")
    assert "Store.Faults.ReadShelf" in dump(snapshot, "--event", "*/ExceptionThrown")[0]["stack"]


def is_within(events, activity, request):
    """Whether an activity is the request's or was started by it, by the runtime's own related ids."""
    parents = {event["activity"]: event["related_activity"] for event in events if "related_activity" in event}
    while activity != request and activity in parents:
        activity = parents.pop(activity)
    return activity == request


@on_runtimes(8, 9)
def test_slow_request_alone_records_each_cause_under_its_request(processes, version):
    store = start_store(processes, version, logs="usual")
    visits = ["/lock/300", "/block/300", "/pool/300", "/log/Shop/Warning", "/log/Shop/Error", "/allocate/20"]
    visits += ["/spin/500", "/starve/1500"]
    for path in "/lock/1", "/pool/1", "/spin/1":
        store.text(path)  # Compiling them would wait too.
    agent = watch(processes, store, "slow-request", "--set", "limit=1h", "-s", "causes.budget=100%")
    threads = {path: store.text(path) for path in visits}
    store.text("/log/Shop/Information")
    snapshot = agent.snapshot()
    events = dump(snapshot)
    requests = dict(printed(snapshot, 'span("http.request")', "path", "activity"))

    def within(path, source, *fields):
        found = printed(snapshot, source, "activity", *fields)
        return [tuple(rest) for activity, *rest in found if is_within(events, activity, requests[path])]

    def has_stack(name, path, frame):
        named = [event for event in events if event["event"] == name and event.get("activity") == requests[path]]
        return any(frame in each for event in named for each in event["stack"])

    locks = within("/lock/300", 'span("dotnet.contention")', "ms", "tid", "owner")
    ((_, waiter, owner),) = [each for each in locks if float(each[0]) > 250]
    assert waiter == threads["/lock/300"] and owner.isdigit() and owner != waiter
    assert has_stack("ContentionStart", "/lock/300", "WaitForLock")
    if version != 8:
        waits = within("/block/300", 'span("dotnet.wait")', "ms", "tid")
        assert [tid for ms, tid in waits if float(ms) > 100] == [threads["/block/300"]]
        assert has_stack("WaitHandleWaitStart", "/block/300", "BlockOnTask")
    assert "blocking" in replayed(snapshot, 'on("dotnet.starvation")', "{reason}")
    assert not any(event.get("stack") for event in events if event["event"].startswith("ThreadPool"))

    calls = within("/pool/300", 'span("http.client")', "path", "ms", "queued")
    calls = {path: (float(ms), float(queued)) for path, ms, queued in calls}
    assert calls["/slow/300"][0] - calls["/slow/300"][1] >= 290
    assert calls["/ok"][0] > calls["/ok"][1] >= 250
    assert float(dict(within("/pool/300", 'span("http.client.queue")', "path", "ms"))["/ok"]) >= 250

    logged = [within(path, 'on("dotnet.log")', "level", "message", "exception") for path in requests if "/log/" in path]
    failure = 'System.TimeoutException: the "shelf" is \u00e9mpty'
    assert logged == [[("warning", "order 7 is late", "")], [("error", "order 7 is late", failure)], []]

    allocated = within("/allocate/20", 'on("dotnet.allocation", { type = "System.Byte[]" })', "bytes")
    assert sum(int(size) for (size,) in allocated) == pytest.approx(20 << 20, rel=0.1)
    assert has_stack("GCAllocationTick", "/allocate/20", "Allocate")
    assert max(map(int, replayed(snapshot, 'on("dotnet.heap")', "{bytes}"))) > 20 << 20

    # A sample has no activity, and belongs to the one that its thread took up last.
    working_for, spinning = {}, Counter()
    for event in events:
        if event["event"] == "SetActivityId":
            (working_for[event["tid"]],) = event["fields"].values()
        elif event["event"] == "sample" and "Store.Faults.Spin" in event.get("stack", []):
            spinning[working_for.get(event["tid"])] += 1
    assert list(spinning) == [requests["/spin/500"]]

    metrics = {event["fields"]["name"] for event in events if event["event"] == "metric"}
    assert metrics >= {"process.cpu", "process.memory", "process.threads", "host.cpu"}


@pytest.mark.parametrize(
    "recipe, source, wanted",
    [
        ("slow-request", 'span("http.request")', "samples waits calls logs allocations metrics"),
        ("http-errors", 'span("http.request", { status = "5*" })', "calls logs"),
        ("high-cpu", 'metric("process.cpu")', "samples metrics"),
        ("busy-thread", 'metric("process.busiest_thread")', "samples"),
        ("high-memory", 'metric("process.memory")', "allocations metrics"),
        ("gc-pause", 'span("dotnet.gc.pause")', "allocations metrics"),
        ("lock-contention", 'span("dotnet.contention")', "waits samples"),
        ("exception-burst", 'on("dotnet.exception")', "calls logs"),
        ("log-errors", 'on("dotnet.log")', "calls"),
        ("crash", 'on("process.crash")', "logs allocations metrics"),
        ("heartbeat", 'on("App/Heartbeat"):missing("1m")', "samples waits calls"),
    ],
)
def test_a_recipe_and_a_rule_on_its_source_record_the_same_causes(recipe, source, wanted):
    def recorded(*arguments):
        (checked,) = json_lines(flightrec("check", "--json", *arguments).stdout)
        providers = {each["name"]: each for each in checked["records"]["providers"]}
        runtime = providers["Microsoft-Windows-DotNETRuntime"]
        signs = {
            "samples": int(providers.get(TASKS, {}).get("keywords", "0"), 16) & 0x40000,
            "waits": int(runtime["keywords"], 16) & 0x40000000000,
            "calls": "System.Net.Http" in providers and "Npgsql.Sql" in providers,
            "logs": "Microsoft-Extensions-Logging" in providers,
            "allocations": runtime["level"] == 5,
            "metrics": "process.threads" in json.dumps(checked["reads"]),
        }
        return {cause for cause, is_on in signs.items() if is_on}

    assert recorded(recipe) == recorded("-e", f"{source}:snapshot()") >= set(wanted.split())
    assert recorded(recipe, "-s", "causes.record=none") <= {"logs"}


def test_the_scheduler_is_recorded_for_pauses_but_not_beside_requests():
    assert "Kernel events: sched" in flightrec("check", "gc-pause").stdout
    assert "Kernel events: sched" not in flightrec("check", "triage").stdout


@on_runtimes(8)
def test_queries_of_each_client_and_one_that_hangs(processes, postgres, version):
    store = start_store(processes, version, logs="quiet", postgres=postgres)
    for client in "ef-sqlite", "ef-npgsql", "sqlclient":
        store.text(query(client, "select 0"))  # The first is slow.
    rule = 'span("db.query"):slower("2s"):snapshot({ reason = "{system}: {text}", cooldown = "0" })'
    agent = watch(processes, store, "-e", rule)
    assert store.text(query("ef-sqlite", "select 1", "nonsense")) == "1"
    assert store.text(query("ef-npgsql", "select 2", "select 1/0")) == "1"
    assert store.text(query("npgsql", "select pg_sleep(0.2)", "nonsense", "select 3")) == "1"
    assert store.text(query("sqlclient", "select 4")) == "1"
    store.text(query("npgsql", *["select 5"] * 3, together=True))
    store.send(query("npgsql", "select pg_sleep(601)"))
    store.send(query("ef-npgsql", "select pg_sleep(602)"))
    wait_until(lambda: store.text(query("npgsql", "select 6")) and agent.rule("inline")["fired"] >= 2, "both to fire")

    snapshot = agent.snapshot()
    fired = sorted(reason for each in agent.snapshots() for reason in reasons(each) if ": select" in reason)
    assert fired == ["postgresql: select pg_sleep(601)", "postgresql: select pg_sleep(602)"]
    queries = printed(snapshot, 'span("db.query")', "system", "text", "ms", "activity")
    assert [f"{system} {text}" for system, text, *_ in queries if text != "select 6"] == [
        *["sqlite select 1", "sqlite nonsense", "postgresql select 2", "postgresql select 1/0"],
        *["postgresql select pg_sleep(0.2)", "postgresql nonsense", "postgresql select 3", "sqlserver select 4"],
        *["postgresql select 5"] * 3,
    ]
    assert float(queries[4][2]) >= 200
    errors = dict(printed(snapshot, 'span("db.query"):where(function(e) return e.error end)', "system", "error"))
    assert "syntax error" in errors["sqlite"] and "division by zero" in errors["postgresql"]
    assert "open and available Connection" in errors["sqlserver"]
    requests = [activity for (activity,) in printed(snapshot, 'span("http.request")', "activity")]
    events = dump(snapshot)
    for position, request in [(0, 0), (2, 1), (4, 2), (7, 3), (8, 4)]:
        assert is_within(events, queries[position][3], requests[request])


def test_a_rule_on_logs_turns_on_only_what_it_matches(processes):
    store = start_store(processes, logs="quiet")
    matches = [
        '{ level = "error", category = "Shop.Orders*" }',
        '{ level = { "information", "critical" }, category = { "shop.*", "Bank" } }',
        '{ level = "critical" }',
    ]
    script = " ".join(f'on("dotnet.log", {match}):each(function() end)' for match in matches)
    agent = watch(processes, store, "-e", script, "-s", "causes.record=none")
    for category in "Shop.Orders", "Bank", "Other":
        for level in "Debug", "Information", "Error", "Critical":
            store.text(f"/log/{category}/{level}")
    messages = [each["fields"] for each in dump(agent.snapshot(), "--event", "*/MessageJson")]
    recorded = [(fields["LoggerName"], fields["Level"]) for fields in messages]
    assert recorded == [*((name, level) for name in ("Shop.Orders", "Bank") for level in (2, 4, 5)), ("Other", 5)]


@on_runtimes(8, 9)
def test_providers_take_their_arguments_when_the_session_begins_before_the_application(processes, version):
    command = store_command(version, logs="quiet")
    agent = processes.agent("log-errors", "slow-request", "--set", "log-errors.limit=1000", command=command)
    store = Store(agent.process)
    wait_until(lambda: store.text("/log/Shop/Error") == "" and agent.rule("log-errors")["seen"] > 20, "errors")
    for path in "/log/Shop/Information", "/log/Shop/Warning", query("ef-sqlite", "select 1"):
        store.text(path)
    snapshot = agent.snapshot()
    assert set(replayed(snapshot, 'on("dotnet.log", { category = "Shop" })', "{level}")) == {"warning", "error"}
    assert replayed(snapshot, 'span("db.query")', "{text}") == ["select 1"]
    assert set(replayed(snapshot, 'span("http.request")', "{status} {id}.")) == {"200 ."}


def test_the_cause_leaves_the_users_own_logging_provider_its_level(processes):
    store = start_store(processes, logs="quiet")
    agent = watch(processes, store, "--provider", "Microsoft-Extensions-Logging:0x4:4", "-s", "causes.record=logs")
    for level in "Debug", "Information":
        store.text(f"/log/Shop/{level}")
    messages = [each["fields"] for each in dump(agent.snapshot(), "--event", "*/FormattedMessage")]
    assert [fields["Level"] for fields in messages if fields["LoggerName"] == "Shop"] == [2]


@pytest.mark.parametrize(
    "match, advice",
    [('level = "fatal"', "error or critical"), ('category = "Microsoft.AspNetCore.Hosting.Diagnostics"', "headers")],
)
def test_a_log_that_cannot_come_is_refused(match, advice):
    assert advice in flightrec("check", "-e", f'on("dotnet.log", {{ {match} }}):snapshot()', status=2).stderr
