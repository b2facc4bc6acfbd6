"""export, and its reading by an importer that is not ours."""

import base64
import json
import signal

import pytest

from harness.browser import Browser
from harness.node import node_modules
from harness.program import PROGRAM, flightrec, require_data, wait_until
from harness.snapshots import event, request, stamp, write_lines, write_slow_request


def export(source):
    return json.loads(flightrec("export", source, "-o", "-").stdout)


def with_phase(document, phase):
    return [record for record in document["traceEvents"] if record["ph"] == phase]


def test_all_parts_are_on_one_timeline(scratch):
    document = export(write_slow_request(scratch / "s"))
    assert document["otherData"]["start"] == stamp(0)
    names = {(each["name"], each["pid"], each["tid"]): each["args"]["name"] for each in with_phase(document, "M")}
    assert names["process_name", 812, 812] == "orders" and names["thread_name", 812, 830] == "worker"

    slices = {each["name"]: each for each in with_phase(document, "X")}
    times = {name: (each["ts"], each["dur"]) for name, each in slices.items()}
    assert times["http.request GET /checkout → 200"] == (8e6, 2.5e6)
    assert times["http.request GET /hung (unfinished)"] == (10.2e6, 0.8e6)
    assert times['Acme-Db/Query sql="select * from stock"'] == (8.2e6, 2e6)
    assert times["running"] == times["orders"] == (8e6, 0.25e6)
    assert names["thread_name", slices["orders"]["pid"], slices["orders"]["tid"]] == "CPU 0"

    assert [(each["ts"], each["args"]["value"]) for each in with_phase(document, "C")][3] == (3e6, 6)
    instants = with_phase(document, "i")
    assert {each["cat"] for each in instants} == {"kernel", "user", "firing"}
    assert [(each["ts"], each["s"]) for each in instants if "took longer than 2s" in each["name"]] == [(10e6, "g")]
    assert any(each["args"].get("stack", [""] * 2)[1] == "Acme.Stock.Reserve" for each in instants)


def test_an_interrupted_export_leaves_nothing_unfinished(processes, scratch):
    (scratch / "long.jsonl").write_text((json.dumps(event(1, "A/B")) + "\n") * 300_000)
    process = processes.start(PROGRAM, "export", scratch / "long.jsonl", "-o", scratch / "trace.json")
    wait_until(lambda: list(scratch.glob("trace.json*")), "the export to begin")
    process.terminate()
    assert process.wait() in (-signal.SIGTERM, 0) and not list(scratch.glob("*.part"))


def test_spans_that_overlap_never_share_a_track(scratch):
    events = [line for number in range(100) for line in request(number, 80.5, f"/{number}")]
    document = export(write_lines(scratch / "a.jsonl", events))
    ends = {}
    for each in sorted(with_phase(document, "X"), key=lambda record: record["ts"]):
        assert each["ts"] >= ends.get(each["tid"], 0)
        ends[each["tid"]] = each["ts"] + each["dur"]
    begun, ended = ([each["id"] for each in with_phase(document, phase)] for phase in "be")
    assert begun == ended and len(begun) + len(with_phase(document, "X")) == 100


def test_a_real_windows_trace_has_its_spans(scratch):
    document = export(require_data("etl/perfview/gcevents.etl"))
    assert len(with_phase(document, "i")) == 71
    assert any(each["name"].startswith("dotnet.gc.pause") for each in with_phase(document, "X"))


@pytest.mark.slow
@pytest.mark.build_independent
def test_speedscope_loads_it(scratch):
    content = flightrec("export", write_slow_request(scratch / "s"), "-o", "-").stdout.encode()
    loader = scratch / "load.js"
    loader.write_text(f'speedscope.loadFileFromBase64("trace.json", "{base64.b64encode(content).decode()}")')
    page = node_modules() / "speedscope" / "dist" / "release" / "index.html"
    with Browser(scratch / "profile") as browser:
        browser.open(f"{page.as_uri()}#localProfilePath={loader}&view=sandwich")
        shown = ""
        for track in range(1, 6):
            wait_until(lambda: f"({track}/5)" in browser.text("body"), f"speedscope to show track {track}")
            shown += browser.text("body")
            browser.press("n")
    assert "http.request GET /checkout → 200" in shown and "2.50s" in shown and "CPU 0" in shown


def test_a_meters_instruments_are_counters(scratch):
    def published(kind, instrument, **fields):
        names = {"meterName": "Shop", "instrumentName": instrument, "tags": ""}
        return event(1, f"System.Diagnostics.Metrics/{kind}ValuePublished", names | fields)

    events = [published("Gauge", "oven.heat", lastValue="220.5"), published("UpDownCounterRate", "queue", value="4")]
    events += [published("CounterRate", "sold", rate="3", value="90", tags="kind=rye")]
    events += [published("Histogram", "wait", sum=9.0, count=2), published("Histogram", "idle", sum=0.0, count=0)]
    exported = json.loads(flightrec("export", write_lines(scratch / "a.jsonl", events), "-o", "-").stdout)
    counters = {each["name"]: [*each["args"].values()] for each in exported["traceEvents"] if each["ph"] == "C"}
    expected = {"oven.heat": [220.5], "queue": [4], "sold kind=rye": [3], "wait": [4.5]}
    assert counters == {f"counter/Shop/{name}": values for name, values in expected.items()}
