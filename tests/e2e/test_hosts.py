"""One incident on several hosts: on inputs whose every value is known, and on two real services."""

import json
import random
import re
import time

import pytest

from e2e.test_bounds import with_clock_set
from harness import perfetto
from harness.corpus import HISTORY, explain, ordinary_traffic, partner, start_faults
from harness.program import flightrec, json_lines, manifest, require_tracefs, wait_until
from harness.snapshots import BRIDGE, event, stamp, write_snapshot
from harness.store import postgresql

HOSTING = "Microsoft.AspNetCore.Hosting"


class Host:
    """Times are given by the true clock. Every host has the same pid and tids, as containers do."""

    def __init__(self, name, ahead=0):
        self.name, self.ahead, self.events, self.count = name, ahead, [], 0

    def add(self, at, name, fields=None, **header):
        self.events.append(event(at + self.ahead, name, fields, **header))
        return self.events[-1]

    def bridged(self, at, name, pairs, **header):
        arguments = [{"Key": key, "Value": value} for key, value in pairs.items()]
        self.add(at, f"{BRIDGE}/Event", {"EventName": f"{HOSTING}.{name}", "Arguments": arguments}, **header)

    def request(self, start, end, path, call=None, trace="", status=200, method=None, address="10.0.0.9"):
        """It calls another path, or runs in a method, for all but 0.2 ms."""
        self.count += 1
        number = f"{self.count:02x}"
        own = f"00{number}1c11-0000-0000-0000-000000000000"
        header = {"tid": 830 + self.count, "activity": own}
        self.add(start - 1e-5, "System.Threading.Tasks.TplEventSource/SetActivityId", {"NewId": own}, tid=header["tid"])
        self.add(start, f"{HOSTING}/RequestStart", {"method": "GET", "path": path}, **header)
        self.bridged(start, "BeginRequest", {"Key": number, "Trace": trace, "Span": "1" * 16}, **header)
        if call:
            fields = {"host": address, "port": 80, "pathAndQuery": call}
            self.add(start + 1e-4, "System.Net.Http/RequestStart", fields, **header)
            self.add(start + 1e-4, "System.Net.Http/RequestHeadersStart", **header)
        for step in range(1, int(((end or 11) - start) / 0.02) if method else 0):
            self.add(start + step * 0.02, "perf/sample", {"period": 20_000_000}, tid=header["tid"], stack=[method])
        if end and call:
            self.add(end - 1e-4, "System.Net.Http/RequestStop", {"statusCode": status}, **header)
        if end:
            self.bridged(end, "EndRequest", {"Key": number, "Status": str(status)}, **header)

    def write(self, scratch, slow_from=None, fired=10, **more):
        cited = [event(slow_from + self.ahead, "flightrec/http.request")] if slow_from else []
        events = sorted(self.events, key=lambda each: each["time"])
        return write_snapshot(scratch / self.name, events, fired + self.ahead, evidence=cited, host=self.name, **more)


def trade(caller, callee, times, path="/price"):
    for at in times:
        caller.request(at, at + 0.005, "/cart", path)
        callee.request(at + 0.001, at + 0.004, path)


def at_random(seed, count=40):
    chance = random.Random(seed)
    return [chance.uniform(1, 7) for _ in range(count)]


def slow_price(scratch, ahead=30, times=at_random(1), trace="", **more):
    web, api = Host("web-1"), Host("api-2", ahead)
    trade(web, api, times)
    web.request(8, None, "/checkout", "/price?sku=7&token=hunter2", trace)
    api.request(8.002, None, "/price", trace=trace, method="Acme.Pricing.Rebuild")
    return web.write(scratch, 8), api.write(scratch, **more)


@pytest.mark.parametrize("ahead", [30, -30, 0.25, 0, 86400])
def test_a_wait_is_followed_across_and_the_clock_is_found(scratch, ahead):
    found = explain(*slow_price(scratch, ahead))
    first, clock = found["findings"][0], found["hosts"][1]
    assert re.fullmatch(r"GET /checkout on web-1 waited for GET /price on api-2, which spent 9\d% in "
                        r"Acme\.Pricing\.Rebuild\.", first["summary"])
    assert [first[key] for key in ("kind", "culprit", "confidence", "host")] == [
        "cpu", "Acme.Pricing.Rebuild", "high", "api-2"]
    assert abs(clock["offset_seconds"] - ahead) <= clock["error_seconds"] < 0.003
    assert "address, path and time" in first["details"][-1]


def test_the_order_of_the_inputs_chooses_only_the_clock(scratch):
    web, api = slow_price(scratch)
    found = explain(api, web)
    assert found["findings"][0]["summary"] == explain(web, api)["findings"][0]["summary"]
    assert found["hosts"][1]["offset_seconds"] == pytest.approx(-30, abs=0.003)


def test_steady_traffic_alone_tells_no_offset(scratch):
    web, api = Host("web-1"), Host("api-2", 30)
    trade(web, api, [1 + step / 10 for step in range(60)])
    found = explain(web.write(scratch), api.write(scratch))
    assert found["hosts"][1]["error_seconds"] is None and "taken to agree" in found["missing"][0]


def test_a_replica_that_got_other_calls_is_not_blamed(scratch):
    web, api, replica = Host("web-1"), Host("api-2", 30), Host("api-3", -5)
    trade(web, api, at_random(1))
    trade(Host("web-9"), replica, at_random(2))
    replica.request(7, None, "/price", method="Acme.Other.Work")
    web.request(8, None, "/checkout", "/price")
    api.request(8.002, None, "/price", method="Acme.Pricing.Rebuild")
    found = explain(web.write(scratch, 8), replica.write(scratch), api.write(scratch))
    assert [each["culprit"] for each in found["findings"]] == ["Acme.Pricing.Rebuild"]


def test_in_a_tree_of_hosts_with_like_traffic_no_clock_is_found_by_chance(scratch):
    chance = random.Random(5)
    hosts = [Host(f"h{number}", chance.uniform(-40, 40) if number else 0) for number in range(40)]
    for number in range(1, len(hosts)):
        trade(hosts[(number - 1) // 2], hosts[number], at_random(number))
    clocks = explain(*(host.write(scratch) for host in hosts))["hosts"]
    for host, clock in zip(hosts, clocks):
        assert abs(clock["offset_seconds"] - host.ahead) <= clock["error_seconds"] < 0.02, host.name


def test_trace_context_tells_two_like_requests_apart(scratch):
    def first(folder, ours, theirs):
        web, api = Host("web-1"), Host("api-2", 30)
        trade(web, api, at_random(1))
        web.request(8, None, "/checkout", "/price", ours)
        api.request(8.0015, None, "/price", trace=theirs, method="Acme.Other.Work")
        api.request(8.002, None, "/price", trace=ours, method="Acme.Pricing.Rebuild")
        return explain(web.write(folder, 8), api.write(folder))["findings"][0]

    traced = first(scratch / "a", "a" * 32, "b" * 32)
    assert (traced["culprit"], traced["confidence"]) == ("Acme.Pricing.Rebuild", "high")
    assert "trace context" in traced["details"][-1]
    assert first(scratch / "b", "", "")["confidence"] == "medium"


def test_an_address_that_names_another_host_rules_one_out(scratch):
    web, api, other = Host("web-1"), Host("api-2"), Host("api-3")
    web.request(8, None, "/checkout", "/price", address="API-3.shop.internal")
    api.request(8.001, None, "/price", method="Acme.Other.Work")
    other.request(8.02, None, "/price", method="Acme.Pricing.Rebuild")
    first = explain(web.write(scratch, 8), api.write(scratch), other.write(scratch))["findings"][0]
    assert (first["culprit"], first["host"]) == ("Acme.Pricing.Rebuild", "api-3")


def test_a_chain_of_three(scratch):
    web, api, store = Host("web-1"), Host("api-2", 30), Host("store-3", -12)
    trade(web, api, at_random(1))
    trade(api, store, at_random(2), "/café rows")
    web.request(8, None, "/checkout", "/price")
    api.request(8.002, None, "/price", "/caf%C3%A9%20rows")
    store.request(8.004, None, "/café rows", method="Acme.Rows.Scan")
    found = explain(web.write(scratch, 8), store.write(scratch), api.write(scratch))
    assert found["findings"][0]["summary"].startswith(
        "GET /checkout on web-1 waited for GET /price on api-2, which waited for GET /café rows on store-3, which")
    assert found["hosts"][1]["offset_seconds"] == pytest.approx(-12, abs=found["hosts"][1]["error_seconds"])


def test_a_quick_answer_is_not_blamed_for_a_slow_way(scratch):
    web, api = Host("web-1"), Host("api-2", 30)
    trade(web, api, at_random(1))
    web.request(8, 10.5, "/checkout", "/price")
    api.request(10.2, 10.4, "/price", method="Acme.Pricing.Look")
    first = explain(web.write(scratch, 8), api.write(scratch))["findings"][0]
    assert first["kind"] == "downstream" and "GET /price on api-2, which took only 200 ms" in first["details"][-2]


def test_a_failure_that_was_answered_is_not_blamed_on_its_slow_connection(scratch):
    web = Host("web-1")
    web.request(8, 8.5, "/checkout", "/price", status=502)
    next(each for each in web.events if each["event"] == "RequestHeadersStart")["time"] = stamp(8.49)
    assert [each["kind"] for each in explain(web.write(scratch, 8))["findings"]] == ["downstream"]


def test_a_crash_on_the_other_host(scratch):
    web, api = Host("web-1"), Host("api-2", 30)
    trade(web, api, at_random(1))
    web.request(8, 10.5, "/checkout", "/price", status=-1)
    api.request(8.002, None, "/price")
    api.add(10.4, "flightrec/process.exit", {"cause": "crash", "signal": 6})
    words = {"output/812-orders.txt": "Unhandled exception. A.BadException: no\n   at Acme.Pricing.Load()\n"}
    first = explain(web.write(scratch, 8), api.write(scratch, extras=words))["findings"][0]
    assert first["summary"].endswith("whose process died of an unhandled exception in Acme.Pricing.Load: "
                                     "A.BadException: no.")


def test_a_later_snapshot_does_not_lengthen_what_was_unfinished(scratch):
    web, api = Host("web-1"), Host("api-2")
    web.request(8, None, "/checkout")
    api.request(500, 500.1, "/other")
    assert explain(web.write(scratch, 8), api.write(scratch, fired=600))["symptom"]["seconds"] == pytest.approx(3)


def test_findings_name_the_container_and_pod(scratch):
    api = Host("node-4")
    api.request(8, None, "/price", method="Acme.Pricing.Rebuild")
    (first,) = explain(api.write(scratch, 8, container={"id": "f00d", "name": "api", "pod": "shop-7"}))["findings"]
    assert first["summary"].startswith("GET /price in container api of pod shop-7 ran for")
    assert (first["host"], first["container"], first["pod"]) == ("node-4", "api", "shop-7")


def test_show_and_dump(scratch):
    inputs = slow_price(scratch)
    shown = flightrec("show", *inputs).stdout
    assert shown.startswith("Cause      GET /checkout on web-1 waited for GET /price on api-2")
    assert re.search(r"api-2: its clock is 30\.000\d s ahead of that of web-1, to within 0\.00\d\d s; 41 ", shown)
    assert "orders@api-2" in shown and "orders@web-1" in shown
    result = flightrec("dump", *inputs, "--json", "--event", "RequestStart", "--since=-2.1s", "--pid", 812)
    events = json_lines(result.stdout)
    assert [(each["host"], each["provider"], each["pid"], each["process"]) for each in events] == [
        ("web-1", HOSTING, 812, "orders"), ("web-1", "System.Net.Http", 812, "orders"),
        ("api-2", HOSTING, 812, "orders")]
    assert events[2]["time"][:20] == stamp(8)[:20] and "30.000" in result.stderr
    assert {line.split()[0] for line in flightrec("dump", *inputs).stdout.splitlines() if line[0] != " "} == {
        "web-1", "api-2"}


@pytest.mark.parametrize("how", [(), ("--redact",), ("--verbatim",)])
def test_report_and_export(scratch, how):
    inputs = slow_price(scratch)
    page = flightrec("report", *inputs, "-o", "-", *how).stdout
    trace = flightrec("export", *inputs, "-o", "-", *how).stdout
    assert ("hunter2" in trace) == (how == ("--verbatim",)) and ("hunter2" not in page or how == ("--verbatim",))
    assert re.search(r"waited for GET \S+ on \S+, which spent 9\d% in Acme.Pricing.Rebuild", page)
    records = json.loads(trace)["traceEvents"]
    hung = [each for each in records if each["ph"] == "X" and re.match(r"http.request.*unfinished", each["name"])]
    assert len({each["pid"] for each in hung}) == 2 and abs(hung[0]["ts"] - hung[1]["ts"]) < 5000


@pytest.mark.slow
def test_perfetto_draws_an_arrow_from_each_call_to_its_request(scratch):
    trace = flightrec("export", *slow_price(scratch), "-o", "-").stdout.encode()
    arrows = "a.name, b.name from flow join slice a on a.id = slice_out join slice b on b.id = slice_in order by a.ts"
    found = perfetto.query(trace, arrows=arrows)["arrows"]
    assert len(found) == 41
    assert found[-1] == ["http.client 10.0.0.9/price (unfinished)", "http.request GET /price (unfinished)"]


def test_samples_are_exported_by_host(scratch):
    folded = flightrec("export", *slow_price(scratch), "--format", "folded", "-o", "-").stdout
    assert folded == "orders@api-2;Acme.Pricing.Rebuild 148\n"


def test_wrong_inputs(scratch):
    web, api = slow_price(scratch)
    assert "give each once" in flightrec("explain", web, api, f"{web}/", status=2).stderr
    assert "at most 100" in flightrec("show", *[web] * 101, status=2).stderr
    assert "part of the input" in flightrec("export", web, api, "-o", api / "user.jsonl", status=2).stderr
    odd = {"firings": [7, {"evidence": [None, {"pid": "x"}]}], "sessions": {"user": 3}, "container": 5, "host": 1}
    (api / "snapshot.json").write_text(json.dumps(manifest(api) | odd))
    assert "Acme.Pricing.Rebuild" in flightrec("show", web, api).stdout
    (api / "user.jsonl").write_text("")
    for command in ("explain",), ("report", "-o", scratch / "a.html"):
        assert "user.jsonl" in flightrec(*command, web, api, status=1).stderr


def on_host(snapshot, name):
    (snapshot / "snapshot.json").write_text(json.dumps(manifest(snapshot) | {"host": name}))
    return snapshot


def record_two_services(processes, addresses, is_traced):
    """The second is slow, and then fails. Its agent has no rule that fires, and a clock that is 30 s ahead."""
    api = start_faults(processes, addresses, is_traced=is_traced)
    web = start_faults(processes, [f"http://127.0.0.1:{api.port}", addresses[1]], is_traced=is_traced)
    sizes = ["-s", "user.size=32MB", "-s", "snapshots.after=500ms"]
    agents = [
        processes.agent("triage", "--set=limit=1500ms", "--set=path=/relay/*", "--set=errors=1", "--pid", web.pid,
                        *sizes, folder="web"),
        processes.agent("slow-request", "--set=limit=1h", "--pid", api.pid, *sizes, folder="api",
                        env=with_clock_set("+30")),
    ]
    for agent, service in zip(agents, (web, api)):
        agent.wait_attached(service.pid)
    incidents = []
    with ordinary_traffic(web):
        time.sleep(HISTORY)
        for path, rule in ("/relay/report", "slow-request"), ("/relay/coupon", "failing-requests"):
            web.send(path)
            ours = wait_until(lambda: [each for each in agents[0].snapshots() if each.name.endswith(rule)], rule)
            incidents.append((on_host(ours[0], "web-1"), on_host(agents[1].snapshot(), "api-2")))
            api.get("/mend")
    return incidents


@pytest.mark.slow
@pytest.mark.build_independent  # The sanitizers' runtime and libfaketime cannot be loaded together.
@pytest.mark.parametrize(("is_traced", "means"), [(True, "trace context"), (False, "address, path and time")])
def test_two_real_services(processes, is_traced, means):
    require_tracefs()
    with partner() as address, postgresql() as database:
        slow, failing = record_two_services(processes, [address, database], is_traced)
    assert explain(slow[0])["findings"][0]["kind"] == "downstream"
    found = explain(*slow)
    first, clock = found["findings"][0], found["hosts"][1]
    assert re.fullmatch(r"GET /relay/report on web-1 waited for GET /report on api-2, which spent \d+% in "
                        r"Acme\.Reports\.Render\.", first["summary"])
    assert means in first["details"][-1]
    assert abs(clock["offset_seconds"] - 30) <= clock["error_seconds"] < 0.25
    first = explain(*failing)["findings"][0]
    assert (first["kind"], first["culprit"], first["host"]) == ("exception", "Acme.Coupons.Discount", "api-2")
    assert "Acme.Reports.Render" in flightrec("report", *slow, "-o", "-").stdout
    folded = flightrec("export", *slow, "--format", "folded", "-o", "-").stdout
    assert re.search(r"^Faults@api-2;.*Acme.Reports.Render", folded, re.MULTILINE) and "Faults@web-1;" in folded
