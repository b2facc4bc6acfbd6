"""Scripts that run away, while they load and in a handler; and state that would grow for ever."""

import json
import re

import pytest

from harness.program import flightrec, wait_until
from harness.timeline import event
from harness.workers import status_of, workers_of

TIGHT = ["-s", "triggers.timeout=100ms", "-s", "triggers.memory=16MB"]
SLOW, BIG = "timed out", "out of memory"
SPIN = "function() while true do end end"

RUNAWAYS = {
    "loop": ("while true do end", SLOW),
    "looping pcall": (f"while true do pcall({SPIN}) end", SLOW),
    "looping xpcall handler": (f"while true do xpcall({SPIN}, {SPIN}) end", SLOW),
    "sort callback": (f"table.sort({{ 1, 2, 3 }}, {SPIN})", SLOW),
    "coroutines": ("local function f() while true do coroutine.wrap(f)() end end f()", "sandbox"),
    "looping __close": (f"do local x <close> = setmetatable({{}}, {{ __close = {SPIN} }}) end", SLOW),
    "looping __gc": (f"setmetatable({{}}, {{ __gc = {SPIN} }}) collectgarbage()", "cannot use __gc"),
    "huge rep": ('local s = string.rep("x", 1 << 30)', BIG),
    "caught huge rep": ('pcall(string.rep, "x", 1 << 30) local x = 1', BIG),
    "growing table": ('local t = {} while true do t[#t + 1] = ("x"):rep(1 << 16) end', BIG),
    "rep of nothing": ('string.rep("", 1 << 62)', SLOW),
    "huge move": ("table.move({}, 1, 1 << 62, 2)", SLOW),
    "lying __len": ("table.insert(setmetatable({}, { __len = function() return 1 << 62 end }), 1, 1)", SLOW),
    "stacked pattern": ('("a"):rep(40):find(("a*"):rep(20) .. "b")', SLOW),
    "everyday trim": ('("x" .. (" "):rep(1 << 18) .. "x"):match("^%s*(.-)%s*$")', SLOW),
    "plain find": ('("a"):rep(4 << 20):find(("a"):rep(2 << 20) .. "b", 1, true)', SLOW),
    "slow instructions": ('local s = ("x"):rep(1 << 20) while true do s:upper() end', SLOW),
    "bytecode": ('load("\\27Lua")()', "sandbox"),
    "dump through a string": ('(""). dump(print)', "nil value"),
    "recursion": ("local function f() return 1 + f() end f()", f"stack overflow|{BIG}|{SLOW}"),
    "recursion through C": ('local function f() ("x"):gsub(".", f) end f()', "stack overflow"),
    "endless notes": ('while true do note("x") end', SLOW),
}


def options_for(cause):
    """A case that is to run out of memory must not run out of time first."""
    return [*TIGHT, *(["-s", "triggers.timeout=20s"] if cause == BIG else [])]


@pytest.mark.parametrize("name", RUNAWAYS)
def test_a_runaway_while_loading_is_a_load_error(scratch, name):
    code, cause = RUNAWAYS[name]
    (scratch / "wild.lua").write_text(f"-- One.\n{code}\n")
    result = flightrec("check", scratch / "wild.lua", *options_for(cause), status=2)
    assert re.search(f"wild.lua:2: .*({cause})", result.stderr), result.stderr


@pytest.mark.parametrize("name", RUNAWAYS)
def test_a_runaway_in_a_handler_leaves_other_scripts_alone(timeline, name):
    code, cause = RUNAWAYS[name]
    script = f'on("A/E"):each(function()\n{code}\nend)'
    result = timeline.run(script, [event(0)], "-e", 'on("A/E"):snapshot()', *options_for(cause), status=1)
    assert re.search(f"-e:2: .*({cause})", result.stderr), result.stderr[-500:]
    assert json.loads(result.stdout)["rule"] == "inline"


def test_nothing_outside_is_within_reach(timeline):
    names = "io, os, debug, require, package, load, loadfile, dofile, coroutine, string.dump, _G.io"
    assert timeline.notes(f"note({names})", [event(0)]) == [" ".join(["nil"] * 11)]


def test_a_handler_cannot_declare_rules_or_change_events(timeline):
    script = 'on("A/E"):each(function() on("B/E") end) on("A/E"):each(function(e) e.x = 1 end)'
    errors = timeline.run(script, [event(0)], status=1).stderr
    assert "declared while the script loads" in errors and "cannot be changed" in errors


def test_two_replays_agree_on_order_and_chance(timeline):
    script = "local t = {} for i = 1, 50 do t['k' .. i] = i end for key in pairs(t) do note(key, math.random(99)) end"
    assert timeline.notes(script, [event(0)]) == timeline.notes(script, [event(0)])


@pytest.mark.parametrize(
    "script",
    [
        'span{ start = "A/E", stop = "A/Stop", key = "Id" }:snapshot()',
        'on("A/E"):by("Id"):count(2, "1h"):snapshot()',
        'on("A/E"):by("Id"):missing("1h"):snapshot()',
        'on("A/E"):by("Id"):value("Id"):above(-1, "1h"):snapshot()',
        'on("A/E"):by("Id"):value("Id"):percentile(50, "1h"):snapshot()',
        'on("A/E"):by("Id"):value("Id"):rises(2, "1h"):snapshot()',
        'on("A/E"):during(span{ start = "B/S", stop = "B/E", key = "Id" }:slower("1h")):snapshot()',
        'local seen = recent("1h") on("A/E"):each(function(e) seen[e.Id] = e end)',
    ],
)
def test_keyed_state_gives_way_before_memory_does(timeline, script):
    events = [event(0, Id=key, text="x" * 2000) for key in range(5000)]
    events += [event(1, Id=key) for key in range(5000, 12_000)]
    [rule] = timeline.why(script, events, "-s", "triggers.memory=4MB")
    assert rule["seen"] == 12_000 and rule["evicted"] > 4000 and rule["errors"] == 0


def spans_begun(agent):
    """None when the worker is too busy to say."""
    [rule] = json.loads(agent.ask("why", "--json").stdout)["rules"]
    return rule["steps"][0]["count"] if "steps" in rule else None


@pytest.mark.slow
@pytest.mark.build_independent
def test_a_million_spans_that_never_end_leave_memory_level(processes):
    agent = processes.agent("-e", 'span{ start = "A/Start", stop = "A/Stop", key = "Id" }:slower("1h"):snapshot()')
    resident = []
    for batch in range(10):
        keys = range(batch * 100_000, (batch + 1) * 100_000)
        line = '{"provider":"A","event":"Start","pid":5,"fields":{"Id":%d,"url":"/orders/checkout"}}\n'
        agent.ask("emit", "-", input="".join(line % key for key in keys))
        wait_until(lambda: spans_begun(agent) == keys.stop, "the worker to catch up")
        resident.append(int(status_of(workers_of(agent)[0])["VmRSS"].split()[0]) / 1024)
    print("resident MB:", resident)
    rule = agent.rule("inline")
    assert (rule["seen"], rule["dropped"]) == (1_000_000, 0) and rule["evicted"] > 850_000
    assert agent.status()["healthy"] and resident[-1] < max(resident[:5]) + 20 and max(resident) < 128
