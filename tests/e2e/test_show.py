"""show, and the findings that it shares with report and export."""

import contextlib
import json
import os
import pty
import re
import subprocess
import time

import pytest

from harness.program import PATIENCE, PROGRAM, flightrec, require_data
from harness.snapshots import BRIDGE, CLR, event, request, stamp, write_lines, write_slow_request, write_snapshot


def summary(source):
    return json.loads(flightrec("show", source, "--json").stdout)


def spans_of(scratch, events):
    slowest = summary(write_lines(scratch / "a.jsonl", events))["slowest_spans"]
    return [(span["label"], span["ms"], span["ending"]) for span in slowest]


def test_one_screen_says_it_all(scratch):
    text = flightrec("show", write_slow_request(scratch / "s", warnings=["a step timed out"])).stdout
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert len(lines) <= 40
    for expected in [
        "Fired GET /checkout took longer than 2s",
        'Evidence -2s orders[812] flightrec/http.request method="GET" path="/checkout"',
        "Warnings a step timed out",
        "Exceptions -1s orders[812] 3 x System.TimeoutException: no answer at 9",
        "Slowest 2.5s orders[812] http.request GET /checkout → 200",
        "800ms orders[812] (unfinished) http.request GET /hung",
        "Processes 122 orders[812]",
        "-500ms cron[900] Acme-Cron/Tick",
    ]:
        assert expected in lines, text
    assert "122 events, 17 lost" in text and "no answer at 10.5" not in text


def test_the_summary_as_json(scratch):
    stated = {"user": {"first": stamp(3), "last": stamp(11), "lost": 40, "wrapped": True}}
    found = summary(write_slow_request(scratch / "s", sessions=stated))
    user = found["sessions"]["user"]
    assert (user["history_seconds"], user["lost"], user["wrapped"], found["both_from"]) == (8, 40, True, stamp(8))
    requests = next(kind for kind in found["spans"] if kind["name"] == "http.request")
    assert (requests["count"], requests["unfinished"], requests["max_ms"]) == (52, 1, 2500)
    assert requests["median_ms"] == pytest.approx(4, rel=0.02)
    assert found["exceptions"][0]["stack"] == ["System.Net.Socket.Wait", "Acme.Stock.Reserve", "0x7f00"]
    assert [(group["type"], group["count"]) for group in found["exceptions"]][1] == ("System.FormatException", 1)


def test_starts_and_stops_pair_by_activity_across_threads(scratch):
    one, two = (f"0000001{digit}-0000-0000-0000-000000000000" for digit in "12")
    events = [event(0, "A/JobStart", {"x": 1}, activity=one), event(1, "A/JobStart", {"x": 2}, activity=two)]
    events += [event(2, "A/JobStop", activity=one), event(6, "A/JobStop", {"ok": True}, activity=two, tid=5)]
    assert spans_of(scratch, events) == [("x=2 → ok=true", 5000, "stopped"), ("x=1", 2000, "stopped")]


def test_starts_and_stops_pair_by_id_and_an_orphan_stop_closes_nothing(scratch):
    events = [event(0, "A/JobStart", {"jobId": 1}), event(1, "A/JobStart", {"jobId": 2})]
    events += [event(2, "A/JobStop", {"jobId": 1}, tid=5), event(4, "A/JobStop", {"jobId": 99})]
    assert spans_of(scratch, events) == [("jobId=2", 3000, "open"), ("jobId=1", 2000, "stopped")]


def test_starts_and_stops_nest_on_a_thread(scratch):
    events = [event(0, "A/JobStart", {"x": 1}), event(1, "A/JobStart", {"x": 2}), event(1, "A/JobStop", tid=5)]
    events += [event(2, "A/JobStop"), event(5, "A/JobStop")]
    assert spans_of(scratch, events) == [("x=1", 5000, "stopped"), ("x=2", 1000, "stopped")]


def test_events_that_are_merely_named_start_make_no_spans(scratch):
    assert spans_of(scratch, [event(second, "A/ColdStart") for second in range(20)]) == []


@pytest.mark.parametrize(
    "start, stop, name",
    [
        ("gc__start", "gc__done", "A/gc"),
        ("call__entry", "call__return", "A/call"),
        ("start", "stop", "A"),
        ("QueryBegin", "QueryEnd", "A/Query"),
        ("Restart", "Append", None),
        ("CacheEntry", "CacheReturn", None),
    ],
)
def test_other_words_for_start_and_stop(scratch, start, stop, name):
    found = summary(write_lines(scratch / "a.jsonl", [event(0, f"A/{start}"), event(2, f"A/{stop}")]))
    assert [(span["name"], span["ms"]) for span in found["slowest_spans"]] == ([(name, 2000)] if name else [])


def test_bridged_work_goes_by_its_own_name_and_what_never_stops_is_no_span(scratch):
    def bridged(seconds, phase, work, number):
        fields = {"SourceName": "Db", "EventName": f"Db.Command.{work}"}
        return event(seconds, f"{BRIDGE}/Activity2{phase}", fields, activity=f"{number:08}-0000-0000-0000-{0:012}")

    events = []
    for n in range(1, 11):
        events += [bridged(n, "Start", "Creating", 2 * n), bridged(n, "Start", "Executing", 2 * n + 1)]
        events += [bridged(n + 0.5, "Stop", "Disposing", 2 * n + 1)] * (n < 10)
    [kind] = summary(write_lines(scratch / "a.jsonl", events))["spans"]
    assert (kind["name"], kind["count"], kind["unfinished"]) == ("Db/Executing", 10, 1)


def test_the_busiest_events_are_not_the_rundown(scratch):
    events = [event(0, "A/B"), *[event(1, f"{CLR}Rundown/MethodDCEndVerbose")] * 5]
    assert [each["events"] for each in summary(write_lines(scratch / "a.jsonl", events))["event_types"]] == [1, 5]


def test_an_exit_ends_its_spans_and_is_explained(scratch):
    events = request(0, None, "/a") + [event(1, "flightrec/process.exit", {"cause": "crash", "signal": 11})]
    assert spans_of(scratch, [*events, event(9, "A/B")]) == [("GET /a", 1000, "exited")]
    assert "crash: signal 11 (SIGSEGV)" in flightrec("show", scratch / "a.jsonl").stdout


def test_a_real_windows_trace():
    found = summary(require_data("etl/perfview/net.4.5.2.x64.etl.zip"))
    assert found["events"] == 179_474 and set(found["sessions"]) == {"kernel", "user"}
    assert {"disk.io", "dotnet.gc.pause"} <= {kind["name"] for kind in found["spans"]}
    assert found["exceptions"][0]["type"] == "System.IO.FileNotFoundException"


def read_terminal(ours):
    printed = b""
    # A terminal whose other end has closed says so with an error.
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while more := terminal.read(65536):
            printed += more
    return printed


def on_a_terminal(*arguments, **environment):
    ours, theirs = pty.openpty()
    inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    with subprocess.Popen([PROGRAM, *arguments], stdout=theirs, env=inherited | {"TERM": "xterm"} | environment) as run:
        os.close(theirs)
        printed = read_terminal(ours)
        assert run.wait(PATIENCE) == 0
    return printed


@pytest.mark.parametrize("open_channel", [pty.openpty, os.pipe])
def test_long_work_shows_progress_on_a_terminal_only(open_channel):
    ours, theirs = open_channel()
    line = json.dumps(event(1, "A/B")).encode() + b"\n"
    with subprocess.Popen([PROGRAM, "show", "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=theirs) as run:
        os.close(theirs)
        # This is more than a pipe holds, so the work has begun when the pause that makes it long does.
        run.stdin.write(line * 20_000)
        time.sleep(0.4)
        assert b"20,000 events" in run.communicate(timeout=PATIENCE)[0]
    shown = read_terminal(ours)
    assert re.fullmatch(rb"(Reading: \d+%\r +\r)+" if open_channel is pty.openpty else b"", shown)
    # It reads the input three times, and the figure is of all three.
    figures = [int(each) for each in re.findall(rb"\d+", shown)]
    assert figures == sorted(figures) and all(first <= 33 for first in figures[:1])


def test_colour_is_for_terminals_and_no_text_is_an_escape(scratch):
    hostile = "\x1b]0;title\x07\x9b2J"
    folder = write_snapshot(scratch / "s", [event(1, f"A/{hostile}", {hostile: hostile}, process=hostile)], 1, hostile)
    assert b"\x1b[1m" in on_a_terminal("show", folder)
    for printed in (on_a_terminal("show", folder, NO_COLOR="1").decode(), flightrec("show", folder).stdout):
        assert "title" in printed and not set(printed) & set("\x1b\x07\x9b")


ODD_MANIFESTS = [
    {"firings": [], "end": 7},
    {"firings": [7, {"time": "never", "evidence": [1, None]}], "sessions": [], "warnings": [3], "id": None},
    {"firings": [{"time": "1700-01-01T00:00:00Z"}], "end": "2260-01-01T00:00:00Z"},
    {"sessions": {"user": {"first": "2260-01-01T00:00:00Z", "last": "1700-01-01T00:00:00Z", "lost": -5}}},
]


@pytest.mark.parametrize("members", ODD_MANIFESTS)
def test_odd_manifests_and_far_times_harm_no_command(scratch, members):
    events = [event(0, "A/JobStart", time="1700-01-01T00:00:00Z"), event(0, "A/JobStop", time="2260-01-01T00:00:00Z")]
    for folder in (write_snapshot(scratch / f"s{count}", events[:count], 1, **members) for count in (0, 2)):
        assert "Sessions" in flightrec("show", folder).stdout
        assert json.loads(flightrec("export", folder, "-o", "-").stdout)["traceEvents"]
        assert flightrec("report", folder, "-o", "-").stdout.endswith("</html>\n")
