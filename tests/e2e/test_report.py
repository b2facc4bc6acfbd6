"""The report, in headless Chromium."""

import json
import re
import subprocess
import sys
import tempfile
import zipfile

import pytest

from harness.browser import Browser
from harness.corpus import explain
from harness.orders import Orders, orders_command
from harness.program import PROGRAM, flightrec, require_data, wait_until
from harness.shop import Shop, shop_command
from harness.snapshots import CLR, event, exception, request, write_lines, write_slow_request, write_snapshot

in_browser = pytest.mark.slow
LIMIT = 10_000_000


@pytest.fixture(scope="module")
def chromium():
    with tempfile.TemporaryDirectory(prefix="fr-", ignore_cleanup_errors=True) as profile, Browser(profile) as browser:
        yield browser


@pytest.fixture
def view(chromium, scratch):
    """Opens an input's report. Whatever the test then does must cause no error and no request."""
    page = scratch / "report.html"

    def open_report(source, **options):
        flightrec("report", source, "-o", page)
        assert page.stat().st_size < LIMIT
        chromium.open(page.as_uri(), **options)
        return chromium

    yield open_report
    chromium.wait_painted()
    assert chromium.errors == [] and [url for url in chromium.requests if url != "data:,"] == [page.as_uri()]


def page_data(source):
    page = flightrec("report", source, "-o", "-").stdout
    assert len(page.encode()) < LIMIT
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


def picture(browser):
    browser.wait_painted()
    return browser.on("#timeline", "toDataURL()")


def count(browser, selector):
    return browser.evaluate(f"document.querySelectorAll({json.dumps(selector)}).length")


def track_names(browser):
    return browser.texts("#timeline li")


def painted(browser, method):
    """The arguments of each call of one of a canvas's methods, when the timeline is painted again."""
    return browser.evaluate(f"""(async () => {{
        const [calls, context] = [[], document.querySelector("#timeline").getContext("2d")];
        context.{method} = (...each) => calls.push(each);
        dispatchEvent(new Event("resize"));
        await new Promise(requestAnimationFrame);
        delete context.{method};
        return calls;
    }})()""")


def activity(number):
    return f"{number:08x}-0000-0000-0000-000000000001"


def tied_request(start, length, path, number, status=200, tid=830):
    """With an activity id, which ties other events to it."""
    text = json.dumps(request(start, length, path)).replace('"200"', f'"{status}"').replace('"00-', f'"{number}-')
    return [line | {"activity": activity(number), "tid": tid} for line in json.loads(text)]


def call(start, length, path, number):
    header, fields = {"activity": activity(number)}, {"host": "bank", "port": 80, "pathAndQuery": path}
    begin = event(start, "System.Net.Http/RequestStart", fields, stack=["Acme.Bank.Pay"], **header)
    sent = event(start, "System.Net.Http/RequestHeadersStart", **header)
    return [begin, sent, event(start + length, "System.Net.Http/RequestStop", {"statusCode": 200}, **header)]


def query(start, length, text, number):
    begin = event(start, "Npgsql.Sql/CommandStart", {"sql": text}, activity=activity(number))
    return [begin, event(start + length, "Npgsql.Sql/CommandStop", activity=activity(number))]


def samples(start, end, stack, step=0.02, **header):
    times = (start + step * (n + 0.5) for n in range(round((end - start) / step)))
    return [event(at, "perf/sample", {"period": int(step * 1e9)}, stack=stack, **header) for at in times]


def take_up(at, number, tid):
    return event(at, "System.Threading.Tasks.TplEventSource/SetActivityId", {"NewId": activity(number)}, tid=tid)


def write_incident(folder, events, fired, cited, **more):
    evidence = [event(at, f"flightrec/{name}") for at, name in cited]
    return write_snapshot(folder, sorted(events, key=lambda each: each["time"]), fired, evidence=evidence, **more)


def write_checkout(folder):
    """/checkout takes 4 s: 0.4 in a call, 0.4 in 20 queries, 0.4 running, and 2.8 on a lock that thread 9 holds."""
    events = [line for n in range(20) for line in tied_request(n / 4, 0.004, "/checkout", 100 + n)]
    events += tied_request(6, 4, "/checkout", 1) + [take_up(6, 1, 830)] + call(6, 0.4, "/pay", 1)
    events += [line for n in range(20) for line in query(6.4 + n / 50, 0.0199, "select price", 1)]
    events += samples(6.8, 7.2, ["System.Linq.Sum", "Acme.Cart.Total", "System.Threading.Run"])
    wait = {"LockID": "0x10", "LockOwnerThreadID": 9}
    stack = ["System.Threading.Monitor.Enter", "Acme.Prices.Lookup"]
    events += [event(7.2, f"{CLR}/ContentionStart", wait, stack=stack, activity=activity(1))]
    within = [(7.3, "Start", {"WaitSource": 0, "AssociatedObjectID": "0x0"}), (9.9, "Stop", {})]
    events += [event(at, f"{CLR}/WaitHandleWait{end}", fields, activity=activity(1)) for at, end, fields in within]
    events += [event(9.999, f"{CLR}/ContentionStop", activity=activity(1))]
    events += samples(7, 10, ["Acme.Prices.Rebuild"], tid=9) + samples(0, 10, ["Acme.Cache.Sweep"], 0.1, tid=10)
    events += tied_request(8, 1, "/other", 2, tid=11) + call(8, 0.5, "/elsewhere", 2)
    events += [exception(1, "System.Net.Sockets.SocketException", "Connection refused", stack=["Acme.Bank.Connect"])]
    events += [event(at, "flightrec/metric", {"name": "process.busiest_thread", "value": at}) for at in range(10)]
    for tid, frames in [(830, stack), (831, stack), (9, ["Acme.Prices.Rebuild"]), (12, ["System.Threading.Idle"])]:
        fields = {"name": "worker", "state": "sleeping", "syscall": "futex"} if tid != 9 else {"state": "running"}
        events += [event(8.1, "stacks/thread", fields, tid=tid, stack=frames)]
    return write_incident(folder, events, 8, [(6, "http.request")], reason="GET /checkout took longer than 2s")


def assert_says_what_explain_says(page, source):
    found, said = explain(source), page.text("#verdict")
    assert page.text("h1") == found["findings"][0]["summary"] and page.text("h1") in flightrec("explain", source).stdout
    for finding in found["findings"]:
        assert f"{finding['confidence']} confidence" in said
        assert all(words in said for words in (finding["summary"], finding["advice"], *finding["details"]))
    assert all(sentence.lower() in said.lower() for sentence in found["missing"])
    return found


@in_browser
def test_it_opens_with_the_finding_and_where_the_time_went(view, scratch):
    page = view(source := write_checkout(scratch / "s"))
    assert assert_says_what_explain_says(page, source)["findings"][0]["culprit"] == "Acme.Prices.Rebuild"
    assert "GET /checkout took longer than 2s" in page.text("#occasion") and "; usually " in page.text("#account")
    shares = [text.split(",")[0] for text in page.texts("#account .key")]
    assert shares[0] == "70% locks" and sorted(shares[1:]) == ["10% calls", "10% queries", "10% running"]
    assert page.box(".shares span")["width"] / page.box(".shares")["width"] == pytest.approx(0.7, abs=0.01)
    assert page.box("#account")["bottom"] < 450


def test_the_finding_is_there_without_a_script_and_so_is_the_lack_of_one(scratch):
    healthy = write_lines(scratch / "a.jsonl", request(1, 0.01, "/a"))
    for source, opening in [(write_checkout(scratch / "s"), "GET /checkout waited"), (healthy, "Nothing is blamed")]:
        heading = re.search("<h1.*?>(.*)</h1>", flightrec("report", source, "-o", "-").stdout)[1]
        assert heading.startswith(opening) and flightrec("explain", source).stdout.startswith(heading)


@in_browser
def test_the_lists_and_lanes(view, scratch):
    page = view(write_slow_request(scratch / "s"))
    assert {"orders (812)", "cron (900)", "http.request", "Query", "sched", "process.cpu"} <= set(track_names(page))
    assert "3 × System.TimeoutException" in page.text("#exceptions") and "800 ms, unfinished" in page.text("#spans")
    assert "lost 17 events" in page.text("#verdict") and page.on("#summarised", "hidden")
    assert page.on("#flame-section", "hidden") and page.on("#threads-section", "hidden")


@in_browser
def test_a_burst_is_shown_whole_with_the_mark_within_it(view, scratch):
    events = [event(0, "A/B"), event(21, "flightrec/mark", {"text": "deploy"}, pid=None, tid=None, process=None)]
    events += [line for at in (20, 24, 30) for line in request(at, 0.001, "/pay")]
    page = view(write_incident(scratch / "s", events, 30.001, [(at + 0.001, "http.request") for at in (20, 24, 30)]))
    assert "from −15.3 s" in page.text("#range") and track_names(page)[0] == "marks and log lines"


@in_browser
def test_the_waterfall_has_a_requests_own_work_where_it_happened(view, scratch):
    page = view(write_checkout(scratch / "s"))
    names = ["GET /checkout → 200", "Call bank/pay → 200", "20 × Query select price", "Running", "Wait for a lock"]
    assert page.texts("#waterfall .name") == names and "in Acme.Prices.Lookup" in page.text("#waterfall")
    assert "dotnet.wait" in track_names(page)  # It is part of the wait for the lock, and so has no row.
    whole, wait = (page.box(f".step:nth-child({row}) .bars span") for row in (1, 5))
    shares = [(wait["x"] - whole["x"]) / whole["width"], wait["width"] / whole["width"]]
    assert shares == pytest.approx([0.3, 0.7], 0.01)
    assert count(page, ".step:nth-child(3) .bars span") == 20 and "Left out" not in page.text("#waterfall")
    page.choose("#requests", page.on("#requests", "options[1].value"))
    assert page.texts("#waterfall .name") == ["GET /other → 200", "Call bank/elsewhere → 200"]


@in_browser
def test_the_incidents_work_outlasts_thinning_and_a_thinned_request_says_so(view, scratch):
    events = tied_request(0, 1, "/old", 3) + [line for n in range(100) for line in query(n / 100, 1e-5, "old", 3)]
    events += tied_request(2, 30, "/slow", 1)
    events += [line for n in range(100) for line in query(2 + n / 100, 1e-5, "own", 1)]
    events += [line for n in range(12500) for line in query(20 + n / 2000, 1e-4, "noise", 2)]
    page = view(write_incident(scratch / "s", events, 30, [(2, "http.request")]))
    assert page.texts("#waterfall .name")[:2] == ["GET /slow → 200", "100 × Query own"]
    page.choose("#requests", page.on("#requests", "options[1].value"))
    assert "Left out: 100 more spans" in page.text("#waterfall")


@in_browser
def test_the_flame_graph_of_the_incident_a_request_a_span_and_a_range(view, scratch):
    def methods():
        return {cells[0]: cells[1:] for cells in zip(*[iter(page.texts("#methods td"))] * count(page, "#methods th"))}

    page = view(write_checkout(scratch / "s"))
    assert methods() == {
        "Acme.Prices.Rebuild": ("150", "75%", "0%"),
        "Acme.Cache.Sweep": ("40", "100%", "101%"),
        "Acme.Cart.Total": ("20", "10%", "0%"),
    }
    assert page.texts("#flame .own.risen") == ["Acme.Prices.Rebuild", "Acme.Cart.Total"]
    rebuild = "#flame .own.risen"
    assert page.box(rebuild)["width"] / page.box("#flame .frame")["width"] == pytest.approx(3 / 7.4, 0.01)
    page.click(rebuild)
    assert page.texts("#flame .frame") == ["All", "orders (812)", "Acme.Prices.Rebuild"]
    page.click("#compare")
    assert not count(page, ".risen") and len(methods()["Acme.Cart.Total"]) == 2
    page.choose("#scope", "request")
    assert page.texts("#flame .frame")[2:] == ["Acme.Cart.Total", "System.Linq.Sum"]
    page.click("#every-frame")
    assert page.texts("#flame .frame")[2:] == ["System.Threading.Run", "Acme.Cart.Total", "System.Linq.Sum"]
    page.click(".step:nth-child(5) .name")
    assert page.text("#flame-scope").startswith("0 samples of thread 830 during dotnet.contention")
    page.click("#selection .close")
    page.on("#overview", "scrollIntoView()")
    strip = page.box("#overview")
    for kind, x in [("Pressed", 250), ("Moved", 500), ("Released", 500)]:
        page.mouse(kind, strip["x"] + x, strip["y"] + 10, button="left")
    page.wait_painted()
    assert page.on("#scope", "value") == "range" and list(methods()) == ["Acme.Cache.Sweep"]


@in_browser
def test_the_threads_at_the_firing(view, scratch):
    page = view(write_checkout(scratch / "s"))
    titles = page.texts("#threads > div > details > summary")
    assert "Thread 830 (worker) in Acme.Prices.Lookup sleeping in futex for a lock that thread 9 holds" in titles
    assert "Thread 9 in Acme.Prices.Rebuild running" in titles
    assert titles[-1] == "1 thread in none of the application's code"
    assert "System.Threading.Monitor.Enter" in page.on("#threads", "innerText")


@pytest.mark.slow
def test_no_sample_is_dropped_or_moved_out_of_the_incident_however_many_there_are(scratch):
    events = request(30, 10, "/slow")
    for tid in range(70):
        events += samples(0, 50, [f"Acme.Work.Part{tid % 7}", "Acme.Work.Run"], 0.05, tid=tid + 1)
    data = page_data(write_incident(scratch / "s", events, 32, [(30, "http.request")]))
    within = [row for row in data["samples"] if row[0] >= -2e9 and row[0] + row[1] <= 8e9]
    assert len(data["samples"]) <= 30_000 and sum(row[2] for row in data["samples"]) == 70_000
    assert sum(row[2] for row in within) == 14_000 and sum(row[3] for row in within) == 700e6


@in_browser
def test_a_real_windows_trace_keeps_every_sample_and_idle_is_not_busy(view):
    page = view(source := require_data("etl/perfview/net.4.5.2.x64.etl.zip"))
    assert page.texts("#busiest td")[:3] == ["Test.x64 (3676)", "5,129", "83%"] and "Idle" not in page.text("#busiest")
    assert page.texts("#methods td")[0] == "Test.Program.Main" and "Test.Program.Main" in page.text("#account")
    assert page.box("#flame")["top"] < page.box("#timeline")["top"]
    page.press("0")
    page.wait_painted()
    assert "\n5,129 samples" in page.on("#flame .called .frame", "title")
    assert 0 not in [each["pid"] for each in json.loads(flightrec("show", source, "--json").stdout)["processes"]]


@pytest.mark.slow
def test_methods_are_counted_over_all_events_and_not_only_the_listed(scratch):
    events = [event(n / 1000, "A/B", stack=["Acme.Old.Run" if n < 35000 else "Acme.New.Run"]) for n in range(65000)]
    data = page_data(write_snapshot(scratch / "s", events, 65))
    named = [(count, data["frames"][data["stacks"][stack][0]][0]) for count, _, _, stack in data["call_sites"]]
    assert named == [(35000, "Acme.Old.Run"), (30000, "Acme.New.Run")]


@in_browser
def test_hung_requests_count_in_the_percentiles(view, scratch):
    events = [line for n in range(100) for line in request(n / 100, 0.003, "/quick")] + [event(5, "A/B")]
    events += [line for n in range(25) for line in request(2 + n / 1000, None, "/hung")]
    page = view(write_lines(scratch / "a.jsonl", events))
    name, total, median, p99, unfinished = page.texts("#spans div > table td")
    assert (name, total, unfinished) == ("http.request", "125", "25")
    assert re.fullmatch(r"≥ (3|2\.9\d|3\.0\d) ms", median)
    assert re.fullmatch(r"≥ (3|2\.9\d) s", p99) and "counts with its length so far" in page.text("#spans")


@in_browser
@pytest.mark.parametrize("depth", [60, 1000])
def test_a_deep_stack_keeps_the_applications_frame_and_marks_any_cut(view, scratch, depth):
    stack = [f"System.Inner.F{n}" for n in range(depth)] + ["Acme.Only.Frame"] + ["System.Outer.Run"] * 100
    events = [exception(1, "Deep", "", stack=stack), *samples(1, 1.1, stack), event(2, "stacks/thread", stack=stack)]
    page = view(source := write_lines(scratch / "a.jsonl", events))
    shown = page.texts("#exceptions li:not(:has(details))")
    assert shown == json.loads(flightrec("show", source, "--json").stdout)["exceptions"][0]["stack"]
    assert shown == page.texts("#threads li:not(:has(details))")
    cuts = [int(frame[1:].split()[0]) for frame in shown if "left out" in frame]
    assert len(shown) - len(cuts) + sum(cuts) == len(stack) and bool(cuts) == (depth > 200)
    assert page.texts("#exceptions .own") == page.texts("#flame .own") == ["Acme.Only.Frame"]


@pytest.mark.slow
def test_when_stacks_fill_the_page_the_rest_keep_the_applications_frame_and_a_mark(scratch):
    def stack(number):
        return ["System.Leaf", f"Acme.M{number}.Run", *(f"System.N{number}.F{depth}" for depth in range(40))]

    data = page_data(write_lines(scratch / "a.jsonl", [event(n, "A/B", stack=stack(n)) for n in range(2000)]))
    frame, callers = data["stacks"][data["rows"][1900][6]]
    assert data["frames"][frame] == ["Acme.M1900.Run", 1]
    assert "left out" in data["frames"][data["stacks"][callers][0]][0]


@in_browser
def test_a_failed_request_is_marked_and_shown_with_its_own_exception(view, scratch):
    events = tied_request(1, 0.5, "/fine", 2) + tied_request(5, 1, "/pay", 1, status=500)
    events += [exception(5.2, "Refused", "its own", stack=["Acme.Pay.Charge"], activity=activity(1))]
    events += [exception(5.9, kind, "a bystander's", tid=7, stack=["Acme.Poll.Run"]) for kind in ("Refused", "Other")]
    page = view(write_incident(scratch / "s", events, 6, [(6, "http.request")]))
    assert "its own" in page.text("h1") and "bystander" not in page.text("#verdict") + page.text("#waterfall")
    assert page.texts("#waterfall .name") == ["GET /pay → 500", "Refused: its own"]
    assert page.text("#waterfall .alarming") == "1 s, failed"
    first = page.text("#exceptions details")
    assert "2 × Refused its own" in first and "from GET /pay" in first and "Acme.Pay.Charge" in first
    page.press("0")
    labels = [text for text, *_ in painted(page, "fillText")]
    assert [text[:5] for text in labels if "✕" in text] == ["✕ 1 s"]


def test_the_metric_that_fired_comes_first_however_many_there_are(scratch):
    samples = [event(1, "flightrec/metric", {"name": f"counter/A/n{n}", "value": n}) for n in range(40)]
    data = page_data(write_snapshot(scratch / "s", samples, 1, evidence=samples[-1:]))
    assert data["metrics"][0]["name"] == "counter/A/n39"


@in_browser
def test_zoom_by_button_key_and_wheel(view, scratch):
    page = view(write_slow_request(scratch / "s"))
    opening, first_picture = page.text("#range"), picture(page)
    assert opening.startswith("4.42 s")
    page.on("#zoom-in", "click()")
    assert page.text("#range").startswith("2.21 s") and picture(page) != first_picture
    page.on("#timeline", "focus()")
    page.press("0")
    assert page.text("#range").startswith("11.2 s")
    page.press("+")
    before = page.text("#range")
    page.press("ArrowLeft")
    assert page.text("#range") != before and page.text("#range").startswith("5.61 s")
    box = page.box("#timeline")
    page.click_at(box["x"] + 600, box["y"] + 10)
    page.mouse("Wheel", box["x"] + 600, box["y"] + 10, deltaX=0, deltaY=-200)
    wait_until(lambda: page.text("#range").startswith("2.81 s"), "the wheel to zoom in")
    page.press("f")
    assert page.text("#range") == opening
    page.press("n")
    assert "GET /checkout" in page.text("#selection")


@in_browser
def test_pointing_tells_of_spans_and_of_loss(view, scratch):
    page = view(write_slow_request(scratch / "s"))
    page.on("#timeline", "scrollIntoView()")
    box = page.box("#timeline")
    told = set()
    for x in range(220, int(box["width"]) - 120, 60):
        page.mouse("Moved", box["x"] + x, box["y"] + 75)
        told.add(page.text("#tooltip"))
    assert any("2.5 s" in text and "GET /checkout" in text for text in told)
    assert "17 user events lost (runtime)" in told


@in_browser
@pytest.mark.parametrize("size", [(1280, 600), (390, 700)], ids=str)
def test_a_selection_is_outlined_and_described_within_the_window(view, scratch, size):
    def assert_both_are_seen():
        [(_, y, width, height)], panel = painted(page, "strokeRect"), page.box("#selection")
        top = page.box("#timeline")["top"] + y
        assert 0 <= top < top + height <= panel["top"] < panel["bottom"] - 50 <= size[1] - 50
        return width

    page = view(write_checkout(scratch / "s"), width=size[0], height=size[1])
    assert not painted(page, "strokeRect")
    page.click("#finding .link")
    assert assert_both_are_seen() > 200 and "Acme.Prices.Lookup" in page.text("#selection")
    page.click("#exceptions .link")
    assert assert_both_are_seen() < 20 and "Connection refused" in page.text("#selection")
    page.press("f")
    _, x, y = next(each for each in painted(page, "fillText") if "GET /checkout" in each[0])
    page.evaluate(f"scrollBy(0, {page.box('#timeline')['top'] + y - size[1] + 15})")
    page.click_at(page.box("#timeline")["x"] + x, page.box("#timeline")["top"] + y)
    assert assert_both_are_seen() > 100 and "GET /checkout" in page.text("#selection")


@in_browser
def test_after_a_button_the_wheel_scrolls_and_the_arrows_move(view, scratch):
    page = view(write_checkout(scratch / "s"))
    page.click("#finding .link")
    shown, scrolled = page.text("#range"), page.evaluate("scrollY")
    page.mouse("Wheel", 700, page.box("#timeline")["y"] + 60, deltaX=0, deltaY=-50)
    wait_until(lambda: page.evaluate("scrollY") == scrolled - 50, "the page to scroll")
    assert page.text("#range") == shown
    for control in ("#zoom-in", "#theme", "#compare"):
        page.click(control)
        shown = page.text("#range")
        page.press("ArrowLeft")
        assert page.text("#range") != shown, control


@in_browser
def test_n_and_p_visit_each_of_the_spans_that_start_together(view, scratch):
    events = [line for n in range(20) for line in request(n / 10, 0.001, "/quick")]
    events += [line for n in (1, 2, 3) for line in tied_request(5, n, f"/{n}", n, tid=n)]
    page = view(write_lines(scratch / "a.jsonl", sorted(events, key=lambda each: each["time"])))
    seen = []
    for key in "nnnpp":
        page.press(key)
        seen.append(re.search(r"GET /(\d)", page.text("#selection"))[1])
    assert "".join(seen) == "32123"


@in_browser
def test_back_and_forward_retrace_the_steps(view, scratch):
    def state():
        page.wait_painted()
        return [page.text(place) for place in ("#range", "#selection", "#waterfall", "#flame")]

    page = view(write_checkout(scratch / "s"))
    steps = [lambda: page.click("#flame .own"), lambda: page.click("#finding .link")]
    steps += [lambda: [page.press(key) for key in "++-+"], lambda: page.click("#zoom-all")]
    steps += [lambda: page.choose("#requests", page.on("#requests", "options[1].value"))]
    states = [state()]
    for step in steps:
        step()
        assert state() not in states
        states.append(state())
    for way, wanted in [*(("back", each) for each in reversed(states[:-1])), ("forward", states[1])]:
        page.evaluate(f"new Promise((done) => (onpopstate = () => done(), history.{way}()))")
        assert state() == wanted


@in_browser
def test_search_finds_the_words_that_the_page_shows(view, scratch):
    page = view(write_checkout(scratch / "s"))
    labels = [text for text, *_ in painted(page, "fillText") if " · " in text and "…" not in text]
    shown = [*labels, *page.texts("#waterfall .name"), page.text("h1"), *page.texts("#flame .frame")[1:]]
    assert any("owner=9" in text for text in labels)
    for words in [*shown, "http.request", "owner=", "db.query", "process.busiest_thread", "sleeping in futex"]:
        page.type("#search", words)
        assert count(page, "#events tbody tr"), words
    page.type("#search", "dotnet.contention owner=")
    page.click("#events .link")
    assert "2.8 s" in page.text("#selection")


@in_browser
def test_search(view, scratch):
    page = view(write_slow_request(scratch / "s"))
    assert page.text("#matches") == "124 events" and count(page, "#events .firing") == 1
    page.press("/")
    assert page.evaluate("document.activeElement.id") == "search"
    searches = [("STOCK select", 1, 1), ("acme.stock.reserve", 3, 3), ("cron", 1, 0), ("no such thing", 0, 0)]
    for words, found, others in searches:
        page.type("#search", words)
        assert page.text("#matches").startswith(f"{found} of 124 events")
        assert count(page, "#events tbody tr") == found + others


BROKEN_OR_OFF_THE_EDGE = r"""(() => {
    const [found, range] = [[], new Range()];
    const nodes = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
    for (let node; (node = nodes.nextNode()); ) {
        if (node.parentElement.closest(".frame, .shares, select, canvas")) continue;
        for (const word of node.data.matchAll(/\b\w{2,24}\b/g)) {
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            const boxes = range.getClientRects();
            if (boxes.length > 1 || boxes[0]?.right > innerWidth) found.push(word[0]);
        }
    }
    return found;
})()"""


@in_browser
def test_at_390_pixels_words_and_lanes_are_whole_and_nothing_is_off_the_edge(view, scratch):
    page = view(write_checkout(scratch / "s"), width=390)
    page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    assert page.evaluate(BROKEN_OR_OFF_THE_EDGE) == []
    for place in ("html", "#events", "#flame"):
        assert page.on(place, "scrollWidth") <= page.on(place, "clientWidth"), place
    assert set(track_names(page)) <= {text for text, *_ in painted(page, "fillText")}
    assert min(page.box(f"{place} td")["width"] for place in ("#spans", "#methods", "#busiest")) > 300


@in_browser
def test_printing_from_dark_mode_is_dark_on_white(view, scratch):
    source = write_checkout(scratch / "s")
    light = picture(view(source))
    page = view(source, dark=True)
    dark = picture(page)
    looks = "[getComputedStyle(document.body).color, document.querySelector('#timeline').toDataURL()]"
    page.evaluate(f"addEventListener('beforeprint', () => (window.printed = {looks}))")
    page.call("Page.printToPDF", pageRanges="1")
    ink, timeline = page.evaluate("printed")
    assert int(re.search(r"\d+", ink)[0]) < 50 and timeline == light and picture(page) == dark != light


@in_browser
def test_light_and_dark(view, scratch):
    folder = write_slow_request(scratch / "s")
    colours = "(({color, backgroundColor}) => [color, backgroundColor])(getComputedStyle(document.body))"
    for dark in (False, True):
        page = view(folder, dark=dark, width=400)
        ink, paper = (int(re.search(r"\d+", colour)[0]) for colour in page.evaluate(colours))
        assert (ink - paper if dark else paper - ink) > 200
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
    before = picture(page)
    page.on("#theme", "click()")
    assert picture(page) != before


@in_browser
def test_text_stays_text(view, scratch):
    evil = "</script><img src=x onerror=alert(1)><!--<script>{{data}}</title>&amp;"
    header = {"process": evil, "stack": [evil]}
    events = [event(1, f"Acme/{evil}", {evil: evil}, **header), exception(1, evil, evil, **header)]
    events += [*tied_request(0, 3, evil, 1), *query(0, 3, evil, 1), *samples(0, 1, [evil])]
    events += [event(1, "flightrec/metric", {"name": evil, "value": 1})]
    events += [event(1, "stacks/thread", {"name": evil, "state": evil, "file": evil}, **header)]
    stated = {"reason": evil, "host": evil, "warnings": [evil]}
    page = view(write_incident(scratch / "s", events, 2, [(0, "http.request")], **stated))
    page.press("n")
    assert count(page, "img") == 0 and count(page, "script") == 2
    places = "title h1 #identity #occasion #account #warnings #waterfall #requests #flame #methods #threads #exceptions"
    for place in [*places.split(), "#spans", "#busiest", "#events", "#selection"]:
        assert evil in page.text(place), place


@in_browser
@pytest.mark.parametrize("events", [[], [event(1, "A/B", pid=None, tid=None, process=None)]], ids=["none", "one"])
def test_next_to_no_events(view, scratch, events):
    page = view(write_lines(scratch / "a.jsonl", events))
    page.press("+")
    assert "No rule fired" in page.text("#firing") and count(page, "#events tbody tr") == len(events)


def write_noise(folder, seconds):
    """A thousand ticks a second, a firing 5 s before the end, and one rare event at the start."""
    folder.mkdir()
    line = json.dumps(event(0, "Acme/Tick", {"n": "N"}, time="T")).replace('"T"', "%d").replace('"N"', "%d") + "\n"
    ticks = "".join(line % (1767323045_000000000 + tick * 10**6, tick) for tick in range(seconds * 1000))
    return write_snapshot(folder / "s", [event(0, "Acme/Rare")], seconds - 5, extras={"ticks.jsonl": ticks})


@in_browser
def test_a_large_input_is_summarised_away_from_the_firing(view, scratch):
    folder = write_noise(scratch / "large", 100)
    page = view(folder)
    assert "30,000 of 100,001 events" in page.text("#summarised") and count(page, "#events tbody tr") < 200
    for words, found in [("Acme/Rare", 1), ("n=95000", 1), ("n=50000", 0)]:
        page.type("#search", words)
        assert count(page, "#events tbody tr") == found
    assert sum(amount for amount in page_data(folder)["lanes"][0]["user"] if amount > 0) == 100_001


@pytest.mark.slow
def test_long_texts_cannot_pass_the_size_limit(scratch):
    events = [event(tick / 1000, "A/B", {"text": "<" * 900}) for tick in range(5000)]
    data = page_data(write_snapshot(scratch / "s", events, 2.5))
    assert 500 < len(data["rows"]) < 5000 and data["rows"][0][0] < 0 < data["rows"][-1][0]


@pytest.mark.slow
def test_long_labels_do_not_crowd_out_the_incident(scratch):
    events = tied_request(0, 60, "/slow", 1) + query(1, 0.001, "own", 1)
    events += [line for n in range(8000) for line in query(50 + n / 1000, 1e-4, "<" * 190, 2)]
    labels = [span[6] for span in page_data(write_incident(scratch / "s", events, 55, [(0, "http.request")]))["spans"]]
    assert labels[:2] == ["GET /slow → 200", "own"] and len(labels) < 8000


def peak_memory(*arguments):
    """In bytes. A small process starts it, since a child's figure begins at its parent's."""
    script = "import os, sys; print(os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], {}), 0)[2].ru_maxrss)"
    result = subprocess.run([sys.executable, "-S", "-c", script, PROGRAM, *arguments], capture_output=True, text=True)
    assert not result.stderr
    return 1024 * int(result.stdout.split()[-1])


@pytest.mark.slow
@pytest.mark.build_independent
def test_memory_does_not_grow_with_the_input(scratch):
    small, large = write_noise(scratch / "small", 40), write_noise(scratch / "large", 400)
    for command in (["verify"], ["show"], *([name, "-o", scratch / "out"] for name in ("report", "export", "pack"))):
        assert peak_memory(*command, large) < peak_memory(*command, small) + 4_000_000, command


@in_browser
def test_a_real_slow_request(view, processes):
    rule = 'span("http.request", { path = "/contend/*" }):slower("300ms"):snapshot({ after = "1h" })'
    settings = ["-s", "user.stacks=yes", "-s", "user.size=128MB", "-s", "snapshots.timeout=1m"]
    agent = processes.agent("-e", rule, *settings, command=shop_command())
    shop = Shop(agent.process)
    shop.get("/ok")
    shop.get("/contend/1500")
    wait_until(lambda: agent.rule("inline")["fired"], "the rule to fire")
    agent.stop()
    agent.process.stdin.close()
    page = view(snapshot := agent.wait_snapshots()[0])
    assert assert_says_what_explain_says(page, snapshot)["findings"][0]["kind"] == "lock"
    assert "Wait for a lock in Shop.Faults" in page.text("#waterfall") and "locks" in page.text("#account")
    assert "Shop.Faults" in page.text("#threads")


@in_browser
def test_a_real_crash(view, processes):
    agent = processes.agent("crash", command=orders_command())
    Orders(agent.process).send("crash")
    page = view(snapshot := agent.wait_snapshots()[0], dark=True)
    assert assert_says_what_explain_says(page, snapshot)["findings"][0]["kind"] == "crash"


@in_browser
def test_the_real_windows_pair(view, scratch):
    (scratch / "pair").mkdir()
    with zipfile.ZipFile(require_data("etl/perfview/diaghub-dotnetcore3.1-win-x64-diagsession.zip")) as archive:
        for name in archive.namelist():
            if name.endswith(("kernel.1.etl", "user_paged.1.etl")):
                (scratch / "pair" / name.split("/")[-1]).write_bytes(archive.read(name))
    page = view(scratch / "pair")
    assert "16,334" in page.text("#sessions") and "22,036" in page.text("#sessions")
    folded = track_names(page)
    page.on("#every-lane", "click()")
    assert "Kernel activity" in folded and len(track_names(page)) > len(folded) + 10
    page.type("#search", "was killed")
    assert "was killed with code 0xC000013A (Ctrl-C" in page.text("#events")
