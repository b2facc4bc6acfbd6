"""explain on inputs whose every value is known, on a released snapshot, and on real Windows traces."""

import json
import random
import re
import sys

import pytest

from harness.corpus import explain
from harness.program import ROOT, flightrec, require_data, wait_until
from harness.snapshots import (CLR, event, exception, nanoseconds, request, write_lines, write_slow_request,
                               write_snapshot)


def named(source):
    return [(each["kind"], each["culprit"], each["confidence"]) for each in explain(source)["findings"]]


def samples(start, end, stack, step=0.02, **header):
    count = round((end - start) / step)
    return [
        event(start + step * (n + 1), "perf/sample", {"period": int(step * 1e9)}, stack=stack, **header)
        for n in range(count)
    ]


def lock_wait(start, end, tid, owner, method, lock="0x10"):
    fields = {"LockID": lock, "LockOwnerThreadID": owner}
    begin = event(start, f"{CLR}/ContentionStart", fields, tid=tid, stack=["System.Threading.Monitor.Enter", method])
    return [begin] + ([event(end, f"{CLR}/ContentionStop", tid=tid)] if end else [])


def snapshot_of(scratch, events, cited, fired=10, **more):
    return write_snapshot(scratch / "s", sorted(events, key=lambda each: each["time"]), fired, evidence=cited, **more)


def slow_lock(scratch, events):
    """Thread 1 has waited since 8 s."""
    return snapshot_of(scratch, events, [event(8, "flightrec/dotnet.contention", tid=1)])


def crash(scratch, text, signal=6, events=(), cause="crash"):
    fields = {"cause": cause, "signal": signal} if signal else {"cause": "error", "code": 1}
    end = event(10, "flightrec/process.exit", fields)
    return snapshot_of(scratch, [*events, end], [end], extras={"output/812-orders.txt": text})


def test_a_holder_that_waits_for_another_lock_is_followed(scratch):
    events = lock_wait(8, None, 1, 2, "Acme.A.Read") + lock_wait(7, None, 2, 3, "Acme.B.Write", "0x20")
    (finding,) = explain(slow_lock(scratch, events + samples(7, 11, ["Acme.C.Sort"], tid=3)))["findings"]
    assert (finding["kind"], finding["culprit"], finding["confidence"]) == ("lock", "Acme.C.Sort", "high")
    assert all(name in finding["summary"] for name in ["Acme.A.Read", "Acme.B.Write", "Acme.C.Sort"])
    assert finding["evidence"][0]["time"] == events[0]["time"]


def test_a_lock_that_changed_hands_blames_its_longest_holder(scratch):
    events = lock_wait(8, None, 1, 2, "Acme.A.Read") + lock_wait(7.9, 8.1, 3, 2, "Acme.C.Sort")
    events += samples(7, 11, ["Acme.B.Innocent"], tid=2) + samples(8.1, 11, ["Acme.C.Sort"], tid=3)
    assert named(slow_lock(scratch, events)) == [("lock", "Acme.C.Sort", "high")]


def test_waits_that_ended_are_no_deadlock(scratch):
    events = lock_wait(8, 10.5, 1, 2, "Acme.A.Read") + lock_wait(8, 10.5, 2, 1, "Acme.B.Write", "0x20")
    assert [kind for kind, _, _ in named(slow_lock(scratch, events))] == ["lock"]


def test_lost_events_lower_the_confidence(scratch):
    loss = {"session": "user", "where": "runtime", "count": 3, "from": nanoseconds(9), "to": nanoseconds(9.1)}
    events = lock_wait(8, None, 1, 2, "Acme.A.Read") + samples(7, 11, ["Acme.C.Sort"], tid=2)
    found = explain(slow_lock(scratch, [*events, event(9.1, "flightrec/loss", loss)]))
    assert found["findings"][0]["confidence"] == "medium" and "lost" in found["missing"][0]


def test_what_always_runs_is_not_blamed_for_a_rise(scratch):
    events = samples(0, 11, ["Acme.Steady.Work"], tid=1) + samples(0, 11, ["Acme.Steady.Work"], tid=2)
    events += samples(7, 11, ["System.Array.Sort", "Acme.New.Work", "Acme.Main"], tid=3)
    cited = [event(at, "flightrec/process.cpu", {"name": "process.cpu", "interval": 1}, tid=None) for at in (8, 10)]
    assert named(snapshot_of(scratch, events, cited))[0][:2] == ("cpu", "Acme.New.Work")


def test_a_call_that_only_overlaps_is_of_low_confidence(scratch):
    call = {"activity": "00000011-0000-0000-0000-000000000000", "tid": 9}
    events = request(8, 2.5, "/a") + [
        event(8.1, "System.Net.Http/RequestStart", {"host": "h", "port": 80, "pathAndQuery": "/b"}, **call),
        event(10.4, "System.Net.Http/RequestStop", {"statusCode": 200}, **call),
    ]
    assert named(snapshot_of(scratch, events, [event(8, "flightrec/http.request")])) == [("downstream", "h/b", "low")]


def test_with_no_cause_recorded_it_says_what_to_record(scratch):
    snapshot = write_slow_request(scratch / "s")
    found = explain(snapshot)
    assert found["findings"] == [] and any("causes.record=samples" in each for each in found["missing"])
    assert found["symptom"]["name"] == "GET /checkout" and found["symptom"]["seconds"] == pytest.approx(2.5)
    assert flightrec("explain", snapshot).stdout.startswith("The recording does not show the cause.")


def test_thinned_samples_keep_their_shares(scratch):
    events = samples(0, 30, ["Acme.A.Most"], 0.001, tid=1) + samples(0, 30, ["Acme.B.Some"], 0.004, tid=1)
    (finding,) = explain(write_lines(scratch / "a.jsonl", sorted(events, key=lambda each: each["time"])))["findings"]
    assert finding["share"] == pytest.approx(0.5, abs=0.05)
    assert 90 <= int(re.search(r"used (\d+)% of a core", finding["summary"])[1]) <= 110


def test_a_quota_is_blamed_in_place_of_the_code(scratch):
    events = [line for at in (1, 2, 3) for line in request(at, 0.3, "/a")]
    events += request(8, None, "/a") + samples(8, 11, ["Acme.A.Work"], tid=830)[::10]
    events += [event(10.1, "stacks/thread", {"round": 1, "state": "running"})]
    for at in (9, 10, 11):
        events += [event(at, "flightrec/metric", {"name": "process.throttled", "value": 100}, tid=None)]
        events += [event(at, "flightrec/metric", {"name": "process.cpu", "value": 100, "limit": 0.1}, tid=None)]
    (finding,) = explain(snapshot_of(scratch, events, [event(8, "flightrec/http.request")]))["findings"]
    assert (finding["kind"], finding["culprit"]) == ("throttled", "the CPU quota") and "0.1 cores" in finding["summary"]


def test_a_loop_on_a_busy_host_is_not_excused(scratch):
    events = request(8, None, "/a") + samples(8, 11, ["Acme.A.Work"], tid=830)[::10]
    events += [event(10.1, "stacks/thread", {"round": 1, "state": "running"})]
    found = named(snapshot_of(scratch, events, [event(8, "flightrec/http.request")]))
    assert found == [("cpu", "Acme.A.Work", "medium"), ("throttled", "other processes", "medium")]


def test_a_thread_that_was_stopped_to_be_looked_at_is_not_blocked(scratch):
    events = request(8, None, "/a") + samples(8, 11, ["Acme.A.Work"], tid=830)[::10]
    events += [event(10.1, "stacks/thread", {"round": 1, "state": "sleeping", "syscall": "futex"})]
    events += [event(10.11, "Microsoft-DotNETCore-SampleProfiler/ThreadSample", {"Type": 1},
                     stack=["Acme.A.Work", "System.Threading.Tasks.Task.Run"])]
    assert named(snapshot_of(scratch, events, [event(8, "flightrec/http.request")]))[0][:2] == ("cpu", "Acme.A.Work")


def activity(number):
    return f"000000{number}1-0000-0000-0000-000000000000"


def take_up(at, number, tid):
    new_id = activity(number) if number else "00000000-0000-0000-0000-000000000000"
    return event(at, "System.Threading.Tasks.TplEventSource/SetActivityId", {"NewId": new_id}, tid=tid)


@pytest.mark.parametrize(("is_recorded", "expected"), [(True, ("cpu", "Acme.A.Own", "high")),
                                                       (False, ("cpu", "Acme.B.Other", "medium"))])
def test_a_request_is_followed_across_threads_while_that_is_recorded(scratch, is_recorded, expected):
    events = [take_up(1, 0, 1), *samples(8.1, 11, ["Acme.B.Other"], tid=1), *samples(8.1, 11, ["Acme.A.Own"], tid=2)]
    events += [take_up(7.999, 1, 1), take_up(8.05, 0, 1), take_up(8.06, 1, 2)] if is_recorded else []
    start = {"method": "GET", "path": "/a"}
    events += [event(8, "Microsoft.AspNetCore.Hosting/RequestStart", start, tid=1, activity=activity(1))]
    assert named(snapshot_of(scratch, events, [event(8, "flightrec/http.request")]))[0] == expected


ENDINGS = {
    "inner": (
        "Unhandled exception. System.AggregateException: outer\r\n ---> System.IO.IOException: disk full\r\n"
        "   at System.IO.File.Write(String path)\r\n   at Acme.Store.<>c.<Save>b__1_0() in /src/Store.cs:line 3\r\n"
        "   --- End of inner exception stack trace ---\r\n   at Acme.Program.Main()\r\n",
        6, "Acme.Store.Save (lambda)", "IOException: disk full"),
    "the last of two": (
        "Unhandled exception. A.OldException: old\n   at Acme.Old.Run()\nProcess terminated. no config\n"
        "   at System.Environment.FailFast(System.String)\n   at Acme.Boot.Check()\n",
        6, "Acme.Boot.Check", "FailFast in Acme.Boot.Check: no config"),
    "node": (
        "/app/a.js:2\n  x.y;\n    ^\n\nTypeError: x is undefined\n    at price (/app/a.js:2:5)\n"
        "    at node:internal/main:1:1\n\nNode.js v18\n",
        None, "price", "TypeError: x is undefined"),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_last_words(scratch, name):
    text, signal, culprit, says = ENDINGS[name]
    snapshot = crash(scratch, text, signal)
    (finding,) = explain(snapshot)["findings"]
    assert (finding["kind"], finding["culprit"], finding["confidence"]) == ("crash", culprit, "high")
    assert says in finding["summary"]
    shown = flightrec("show", snapshot).stdout
    assert shown.startswith(f"Cause      {finding['summary']}\n") and "output/812-orders.txt" in shown


def test_older_words_do_not_explain_a_segmentation_fault(scratch):
    assert named(crash(scratch, ENDINGS["inner"][0], 11)) == [("crash", None, "low")]


def test_a_routine_exception_does_not_explain_an_abort(scratch):
    events = [exception(at, "System.FormatException", "no", stack=["Acme.A.Parse"]) for at in (1, 5, 9.9)]
    assert named(crash(scratch, "", events=events)) == [("crash", None, "low")]


def test_the_oom_killer(scratch):
    (finding,) = explain(crash(scratch, "", 9, cause="oom"))["findings"]
    assert "killed for lack of memory" in finding["summary"]


def test_any_standard_error_and_any_fields_are_safe(scratch):
    chance = random.Random(7)
    pieces = [line for text, *_ in ENDINGS.values() for line in text.splitlines(True)]
    pieces += ["\0", "\x1b[2J", "   at ", "<" * 500, " " * 70000, "Assertion " * 500, "é" * 300, "Stack overflow."]
    values = [None, "text", -1, 1e308, True, [1], {"a": 1}, "nan"]
    for number in range(12):
        odd = [
            event(chance.uniform(7, 11), name, {key: chance.choice(values) for key in keys.split()} | fixed,
                  tid=chance.choice([1, 2, None]))
            for name, keys, fixed in 4 * [
                ("stacks/thread", "state file syscall owner cpu", {}),
                ("perf/sample", "period", {}),
                (f"{CLR}/ContentionStart", "LockID LockOwnerThreadID", {}),
                (f"{CLR}/ExceptionThrown", "ExceptionType ExceptionMessage", {}),
                ("flightrec/metric", "value limit", {"name": chance.choice(["process.cpu", "process.memory"])}),
            ]
        ]
        text = "".join(chance.choices(pieces, k=12))
        for snapshot in crash(scratch / f"a{number}", text, events=odd), snapshot_of(scratch / f"b{number}", odd, []):
            printed = flightrec("explain", snapshot).stdout
            assert "\x1b" not in printed and "failed:" not in printed, printed


def test_show_leaves_out_the_runtimes_housekeeping(scratch):
    events = [event(1, "Acme/Order"), *(event(2 + n / 100, f"{CLR}/MethodLoadVerbose") for n in range(20))]
    lead_up = json.loads(flightrec("show", snapshot_of(scratch, events, []), "--json").stdout)["lead_up"]
    assert [each["name"] for each in lead_up] == ["Acme/Order"]


def test_the_documented_analyser(scratch):
    page = (ROOT / "docs" / "explain.md").read_text()
    source, printed = re.search(r"```lua\n(.*?)```\s+```\n\$ [^\n]*\n(.*?)```", page, re.DOTALL).groups()
    (scratch / "stock.lua").write_text(source)
    result = flightrec("explain", write_slow_request(scratch / "s"), "--analyser", scratch / "stock.lua")
    assert result.stdout.startswith(printed)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("return function(case)\n  case.nothing()\nend", "a.lua:2: attempt to call a nil value"),
        ("return function(", "a.lua:1: "),
        ("local x = 1", "must end with: return function(case)"),
        ("return function(case)\n\n  case:report({ kind = 'x' })\nend", "a.lua:3: report needs"),
        ("return function() io.open('/etc/passwd') end", "global 'io'"),
        ("return function()\n  local t = {} for i = 1, 1e9 do t[i] = ('x'):rep(1e6) .. i end\nend",
         "a.lua:2: out of memory"),
        pytest.param("return function()\n  while true do end\nend", "a.lua:2: timed out", marks=pytest.mark.slow),
    ],
)
def test_a_faulty_analyser_is_named_with_its_line(scratch, source, message):
    (scratch / "a.lua").write_text(source)
    result = flightrec("explain", write_slow_request(scratch / "s"), "--analyser", scratch / "a.lua", status=2)
    assert message in result.stderr and not result.stdout


def test_a_hook_gets_the_finding(processes, scratch):
    (scratch / "hook").write_text('printf "%s\\n" "$FLIGHTREC_KIND" "$FLIGHTREC_CULPRIT" "$FLIGHTREC_FINDING" '
                                  f">{scratch}/a\nmv {scratch}/a {scratch}/told\n")
    (scratch / "a.ini").write_text(f"[snapshots]\nhook = tell\n[hook tell]\ncommand = /bin/sh {scratch}/hook\n")
    program = "def settle():\n    raise KeyError('order 7')\ninput()\nsettle()"
    rule = 'on("process.exit"):snapshot()'
    agent = processes.agent("-c", scratch / "a.ini", "-e", rule, command=[sys.executable, "-c", program])
    print(file=agent.process.stdin, flush=True)
    wait_until((scratch / "told").exists, "the hook")
    (finding,) = explain(agent.snapshots()[0])["findings"]
    assert (scratch / "told").read_text().splitlines() == ["crash", "settle", finding["summary"]]
    assert "KeyError: 'order 7'" in finding["summary"]


def test_a_real_windows_trace_of_a_busy_program():
    first = explain(require_data("etl/perfview/net.4.5.2.x64.etl.zip"))["findings"][0]
    assert (first["kind"], first["culprit"]) == ("cpu", "Test.Program.Main") and "Test.x64" in first["summary"]


@pytest.mark.parametrize("name", ["perfview/gcevents.etl", "krabsetw/powershell.etl", "etl-parser/lxcore_kernel.etl"])
def test_real_windows_traces_without_a_fault(name):
    assert explain(require_data(f"etl/{name}")) == {"findings": [], "missing": [], "symptom": None}
