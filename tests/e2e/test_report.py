"""The report, in headless Chromium."""

import json
import re
import subprocess
import sys
import tempfile
import zipfile

import pytest

from harness.browser import Browser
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
    return browser.evaluate("[...document.querySelectorAll('#timeline li')].map((item) => item.textContent)")


@in_browser
def test_the_cause_is_at_the_top(view, scratch):
    page = view(write_slow_request(scratch / "s"))
    assert page.text("h1") == "GET /checkout took longer than 2s"
    findings = page.text("#findings")
    assert "GET /checkout → 200 in orders (812) took 2.5 s; the median of 52 http.request spans is 4" in findings
    assert '80% of that time overlaps Acme-Db/Query sql="select * from stock" of 2 s' in findings
    assert "10% of one CPU" in findings and "no answer at 9 in Acme.Stock.Reserve" in findings
    assert {"orders (812)", "cron (900)", "http.request", "Query", "sched", "process.cpu"} <= set(track_names(page))
    assert "3 × System.TimeoutException" in page.text("#exceptions") and "still running" in page.text("#spans")
    assert "17" in page.text("#sessions") and page.on("#summarised", "hidden")


@in_browser
def test_a_burst_is_shown_whole_with_the_exception_and_the_mark_within_it(view, scratch):
    events = [event(0, "A/B"), event(21, "flightrec/mark", {"text": "deploy"}, pid=None, tid=None, process=None)]
    events += [line for at in (20, 24, 30) for line in request(at, 0.001, "/pay")] + [exception(24, "Refused", "no")]
    evidence = [event(at + 0.001, "flightrec/http.request") for at in (20, 24, 30)]
    page = view(write_snapshot(scratch / "s", events, 30.001, evidence=evidence))
    assert "3 http.request spans of the last 10 s, 3 of them GET /pay" in page.text("#findings")
    assert "threw Refused" in page.text("#findings") and "from −16.4 s" in page.text("#range")
    assert track_names(page)[0] == "marks and log lines"


@in_browser
def test_a_lock_wait_names_its_place_and_the_holder_and_a_call_is_called_one(view, scratch):
    lock = {"ContentionFlags": 0, "LockID": "0x10", "LockOwnerThreadID": 830}
    events = [*request(1, 4, "/holder"), event(2, f"{CLR}/ContentionStart", lock, tid=9, stack=["Acme.Cart.Add"])]
    call = {"tid": 7, "activity": "00000011-0000-0000-0000-000000000000"}
    events += [event(2, "System.Net.Http/RequestStart", {"host": "bank", "port": 80, "pathAndQuery": "/pay"}, **call)]
    events += [event(4, "System.Net.Http/RequestStop", {"statusCode": 200}, **call)]
    page = view(write_snapshot(scratch / "s", events, 3, evidence=[event(2, "flightrec/dotnet.contention", tid=9)]))
    assert "Thread 9 waited in Acme.Cart.Add. Thread 830 held the lock during GET /holder" in page.text("#findings")
    assert "overlaps the outgoing call bank/pay" in page.text("#findings")


def test_the_metric_that_fired_comes_first_however_many_there_are(scratch):
    samples = [event(1, "flightrec/metric", {"name": f"counter/A/n{n}", "value": n}) for n in range(40)]
    data = page_data(write_snapshot(scratch / "s", samples, 1, evidence=samples[-1:]))
    assert data["metrics"][0]["name"] == "counter/A/n39"


@in_browser
def test_zoom_by_button_key_and_wheel(view, scratch):
    page = view(write_slow_request(scratch / "s"))
    opening, first_picture = page.text("#range"), picture(page)
    assert opening.startswith("4.37 s")
    page.on("#zoom-in", "click()")
    assert page.text("#range").startswith("2.18 s") and picture(page) != first_picture
    page.on("#timeline", "focus()")
    page.press("0")
    assert page.text("#range").startswith("11.2 s")
    page.press("+")
    before = page.text("#range")
    page.press("ArrowLeft")
    assert page.text("#range") != before and page.text("#range").startswith("5.61 s")
    box = page.on("#timeline", "getBoundingClientRect().toJSON()")
    page.mouse("Wheel", box["x"] + 600, box["y"] + 60, deltaX=0, deltaY=-200)
    wait_until(lambda: page.text("#range").startswith("2.81 s"), "the wheel to zoom in")
    page.press("f")
    assert page.text("#range") == opening
    page.press("n")
    assert "GET /checkout" in page.text("#selection")


@in_browser
def test_pointing_tells_of_spans_and_of_loss(view, scratch):
    page = view(write_slow_request(scratch / "s"))
    box = page.on("#timeline", "getBoundingClientRect().toJSON()")
    told = set()
    for x in range(220, int(box["width"]) - 120, 60):
        page.mouse("Moved", box["x"] + x, box["y"] + 75)
        told.add(page.text("#tooltip"))
    assert any("2.5 s" in text and "GET /checkout" in text for text in told)
    assert "17 user events lost (runtime)" in told


@in_browser
def test_search(view, scratch):
    page = view(write_slow_request(scratch / "s"))
    assert page.text("#matches") == "124 events" and count(page, "#events .firing") == 1
    page.press("/")
    assert page.evaluate("document.activeElement.id") == "search"
    for words, found in [("STOCK select", 1), ("acme.stock.reserve", 3), ("cron", 1), ("no such thing", 0)]:
        page.type("#search", words)
        assert (page.text("#matches"), count(page, "#events tbody tr")) == (f"{found} of 124 events", found)


@in_browser
def test_light_dark_and_narrow(view, scratch):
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
    events += [*request(0, 2, evil), event(1, "flightrec/metric", {"name": evil, "value": 1})]
    page = view(write_snapshot(scratch / "s", events, 1, evil, events[:1], host=evil, warnings=[evil]))
    page.press("n")
    assert page.text("h1") == evil and count(page, "img") == 0 and count(page, "script") == 2
    for place in ("title", "#identity", "#findings", "#warnings", "#exceptions", "#spans", "#busiest", "#events"):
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
    settings = ["-s", "user.stacks=yes", "-s", "user.size=32MB", "-s", "snapshots.timeout=1m"]
    agent = processes.agent("-e", rule, *settings, command=shop_command())
    shop = Shop(agent.process)
    shop.get("/ok")
    shop.get("/contend/1500")
    wait_until(lambda: agent.rule("inline")["fired"], "the rule to fire")
    agent.stop()
    agent.process.stdin.close()
    page = view(agent.wait_snapshots()[0])
    findings = page.text("#findings")
    assert re.search(r"GET /contend/1500.* in Shop .* overlaps a lock wait .* in Shop.Faults", findings)
    assert "Thread" in findings and "held the lock" in findings


@in_browser
def test_a_real_crash(view, processes):
    agent = processes.agent("crash", command=orders_command())
    Orders(agent.process).send("crash")
    page = view(agent.wait_snapshots()[0], dark=True)
    assert re.search(r"Orders \(\d+\) crashed with signal \d+ \(SIG", page.text("#findings"))


@in_browser
def test_the_real_windows_pair(view, scratch):
    (scratch / "pair").mkdir()
    with zipfile.ZipFile(require_data("etl/perfview/diaghub-dotnetcore3.1-win-x64-diagsession.zip")) as archive:
        for name in archive.namelist():
            if name.endswith(("kernel.1.etl", "user_paged.1.etl")):
                (scratch / "pair" / name.split("/")[-1]).write_bytes(archive.read(name))
    page = view(scratch / "pair")
    assert "was killed with code 0xC000013A (Ctrl-C" in page.text("#findings")
    assert "16,334" in page.text("#sessions") and "22,036" in page.text("#sessions")
    folded = track_names(page)
    page.on("#every-lane", "click()")
    assert "Kernel activity" in folded and len(track_names(page)) > len(folded) + 10
