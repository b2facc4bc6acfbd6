"""export, and its reading by an importer that is not ours."""

import base64
import json
import signal

import pytest

from harness import perfetto
from harness.browser import Browser
from harness.node import node_modules
from harness.program import PROGRAM, flightrec, require_data, require_tracefs, wait_until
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


def in_perfetto(source, **selections):
    """Perfetto must have understood all of it."""
    trace = flightrec("export", source, "-o", "-").stdout.encode()
    faults = "name, value from stats where value > 0 and (severity != 'info' or name like 'mismatched%')"
    found = perfetto.query(trace, faults=faults, **selections)
    assert found.pop("faults") == []
    return found


TURNS = "cpu, tid, ts, dur, end_state from sched join thread using (utid) where tid != 0 and dur > 0 order by ts"


@pytest.mark.slow
@pytest.mark.build_independent
def test_perfetto_gets_turns_and_states_whatever_threads_are_called_and_none_for_a_gap(scratch):
    def switch(at, leaving, coming, state):
        name = 'a-1 [2] prev_pid=3 "\\\né'
        fields = {"prev_comm": name, "prev_pid": leaving, "prev_state": state, "next_pid": coming}
        return event(at, "kernel/sched:sched_switch", fields, cpu=1, tid=leaving, pid=812 if leaving else 0)

    events = [*request(0, 9, "/a"), switch(1, 0, 830, 0), switch(2, 830, 831, 2)]
    events += [event(2.5, "kernel/sched:sched_waking", {"pid": 830}, cpu=1, tid=831)]
    events += [switch(3, 831, 830, 256), switch(4, 830, 77, 1), switch(7, 78, 830, 1), switch(8, 830, 0, 1)]
    found = in_perfetto(
        write_lines(scratch / "a.jsonl", events),
        turns=TURNS,
        states="state, dur / 1e9 from thread_state join thread using (utid) where tid = 830 and dur > 0 order by ts",
        owner="pid, process.name, thread.name from thread join process using (upid) where tid = 830",
        spans="ts, dur from slice where name like 'http.request GET /a%'",
    )
    turns = [(830, 1, "D"), (831, 2, "R+"), (830, 3, "S"), (830, 7, "S")]
    assert found["turns"] == [[1, tid, start * 10**9, 10**9, state] for tid, start, state in turns]
    assert found["states"] == [["Running", 1], ["D", 0.5], ["R", 0.5], ["Running", 1], ["S", 3], ["Running", 1]]
    assert found["owner"] == [[812, "orders", "a-1__2]_prev_pid_3____é"]] and found["spans"] == [[0, 9 * 10**9]]


@pytest.mark.slow
@pytest.mark.build_independent
def test_perfetto_gets_windows_switches(scratch):
    def switch(at, leaving, coming, state):
        fields = {"OldThreadID": leaving, "NewThreadID": coming, "OldThreadState": state, "NewThreadPriority": 9}
        return event(at, "kernel/Thread/CSwitch", fields, cpu=0, tid=coming, pid=812 if coming else 0)

    ready = event(2.75, "kernel/Dispatcher/ReadyThread", {"AwakenedThreadID": 4}, cpu=0, tid=8)
    events = [switch(0, 0, 4, 2), switch(2, 4, 8, 5), ready, switch(3, 8, 4, 1), switch(4, 4, 0, 5)]
    states = "state, dur / 1e9 from thread_state join thread using (utid) where tid = 4 and dur > 0 order by ts"
    found = in_perfetto(write_lines(scratch / "a.jsonl", events), turns=TURNS, states=states)
    assert [(tid, state) for _, tid, _, _, state in found["turns"]] == [(4, "S"), (8, "R"), (4, "S")]
    assert found["states"] == [["Running", 2], ["S", 0.75], ["R", 0.25], ["Running", 1]]


def assert_perfetto_has_each_turn(source):
    slices = [each for each in with_phase(export(source), "X") if each["name"] != "running" and each["cat"] == "sched"]
    ours = sorted((each["args"]["cpu"], each["args"]["tid"], each["ts"], each["dur"]) for each in slices if each["dur"])
    theirs = sorted(in_perfetto(source, turns=TURNS)["turns"])
    assert len(ours) > 20 and [tuple(turn[:2]) for turn in theirs] == [turn[:2] for turn in ours]
    times = [nanoseconds / 1000 for turn in theirs for nanoseconds in turn[2:4]]
    assert times == pytest.approx([time for turn in ours for time in turn[2:]], abs=0.003, rel=0)


@pytest.mark.slow
@pytest.mark.build_independent
def test_perfetto_gets_a_real_kernels_scheduling(processes):
    require_tracefs()
    command = ["sh", "-c", "for n in $(seq 40); do sleep 0.001; done; echo done; read line"]
    agent = processes.agent("-s", "kernel.events=sched", command=command, kernel=True)
    assert agent.process.stdout.readline() == "done\n"
    assert_perfetto_has_each_turn(agent.snapshot())
