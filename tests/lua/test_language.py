"""Matches, events, params and names; and what a script's mistakes are answered with."""

import json
import re

import pytest

from harness.program import ROOT, flightrec
from harness.timeline import event, nanoseconds

SAMPLE = event(
    1,
    "Acme/Failed",
    {"code": 503, "text": "503", "ratio": 0.5, "ok": False, "url": "/a/B.c", "pid": 9, "at": {"x": 1}, "tags": [1, 2]},
    pid=7,
    process="Orders",
)

MATCHES = {
    "code = 503": True,
    "code = 503.0": True,
    "code = 500": False,
    'code = "5*"': True,
    'code = "50?"': True,
    'code = "5"': False,
    "text = 503": True,
    "text = 50": False,
    "ratio = 0.5": True,
    'ratio = "0.5"': True,
    "ok = false": True,
    "ok = true": False,
    "ok = 0": False,
    'url = "/A*.C"': True,
    'url = "/a"': False,
    'url = "/a/[B].c"': False,
    "code = { 500, 503 }": True,
    'code = { 500, "4*" }': False,
    "code = {}": False,
    "code = 503, ok = true": False,
    "Code = 503": False,
    'absent = "*"': False,
    "absent = function() return true end": False,
    "code = function(code) return code > 500 end": True,
    "code = { 1, function(code) return code > 600 end }": False,
    "pid = 7": True,
    "pid = 9": False,
    "fields = { pid = 9 }": True,
    'process = "ord*", provider = "acme", event = { "Done", "FAILED" }': True,
    'event = "Done"': False,
    'tid = "*"': False,
    "at = { x = 1 }": True,
    "at = { x = 2 }": False,
}


@pytest.mark.parametrize("form", ['on("acme/f*", {{ {} }})', 'on("Acme/*"):by("pid"):where({{ {} }})'])
def test_matches_mean_the_same_in_the_agent_and_in_the_worker(timeline, form):
    script = "\n".join(f"{form.format(match)}:snapshot([=[{match} ]=])" for match in MATCHES)
    accepted = [each["reason"].strip() for each in timeline.firings(script, [SAMPLE])]
    assert accepted == [match for match, holds in MATCHES.items() if holds]


def test_an_event_of_no_process_has_pid_0(timeline):
    script = 'on("A/E"):each(function(e) note(e.pid .. ":" .. e.Id) snapshot() end)'
    assert timeline.notes(script, [event(0, Id=4)]) == ["0:4"]
    assert [each["reason"] for each in timeline.firings(script, [event(0, Id=4)])] == ["A/E"]


def test_the_default_reason_of_a_span_gives_its_key(timeline):
    script = 'span{ start = "A/Start", stop = "A/Stop", key = "Id" }:slower("1s"):snapshot()'
    [firing] = timeline.firings(script, [event(0, "A/Start", Id=4), event(2)])
    assert firing["reason"].endswith("after 1s (Id 4)")


def test_an_event_has_its_header_and_fields(timeline):
    script = """on("Acme/Failed"):each(function(e)
      note(e.time, e.provider, e.event, e.pid, e.tid, e.process, e.activity)
      note(e.code, e.ok, e.fields.pid, e.fields.process, e.at.x, e.tags[2], e.absent, math.type(e.code))
      local names = {}
      for name in pairs(e) do names[#names + 1] = name end
      note(table.concat(names, ","))
    end)"""
    assert timeline.notes(script, [SAMPLE]) == [
        f"{nanoseconds(1)} Acme Failed 7 nil Orders nil",
        "503 false 9 nil 1 2 nil integer",
        "at,code,event,ok,pid,process,provider,ratio,tags,text,time,url",
    ]


def test_a_table_is_printed_by_its_content(timeline):
    script = "local t = { 5, a = true } note(t) local loop = {} loop[1] = loop note(loop)"
    assert timeline.notes(script, [event(0)]) == ["{5, a=true}", "{{{{{...}}}}}"]


def test_a_kept_event_outlives_its_type(timeline):
    script = """local first on("A/*"):each(function(e)
      first = first or e
      if e.last then collectgarbage() note(first.event, first.text) end
    end)"""
    events = [event(0, "A/First", text="kept"), *(event(1, f"A/E{n}", n=n) for n in range(10_000)), event(2, last=True)]
    assert timeline.notes(script, events) == ["First kept"]


def test_a_reason_is_filled_in_once(timeline):
    events = [event(0, a="{b} 100%", b=1.5, c=[1, 2])]
    assert timeline.told('on("A/E")', "{a} {b} {c} {absent}", events) == [(0, "{b} 100% 1.5 {1, 2} {absent}")]


def test_a_handler_asks_for_snapshots_with_options_of_its_own(timeline):
    script = """on("A/E"):each(function(e) snapshot("n={n}", { name = "odd", cooldown = "2s" }) end)"""
    firings = timeline.firings(script, [event(n, n=n) for n in range(3)])
    assert [(each["rule"], each["reason"], each["suppressed"]) for each in firings] == [
        ("odd", "n=0", False),
        ("odd", "n=1", True),
        ("odd", "n=2", False),
    ]


def test_names_from_events_cannot_defeat_the_limits(timeline):
    script = 'on("A/E"):each(function(e) snapshot(nil, { name = "n" .. e.n, max = "1/day" }) end)'
    assert sum(not each["suppressed"] for each in timeline.firings(script, [event(n, n=n) for n in range(200)])) == 65


def test_rules_that_share_a_beginning_share_no_state(timeline):
    script = 'local twice = on("A/E"):count(2, "1m") twice:snapshot() twice:count(2, "1m"):snapshot()'
    firings = timeline.firings(script, [event(second) for second in range(4)])
    assert [each["rule"] for each in firings] == ["inline", "inline", "inline-2"]


def test_one_rule_may_have_two_actions(timeline):
    result = timeline.run('on("A/E"):each(function() note("first") end):snapshot()', [event(0)])
    assert "first" in result.stderr and json.loads(result.stdout)["rule"] == "inline"


def rule_names(*arguments):
    return [rule["name"] for rule in json.loads(flightrec("check", "--json", *arguments).stdout)["rules"]]


def test_rules_are_named_after_their_script(scratch):
    rule = 'on("A/E"):snapshot()\n'
    (scratch / "orders.lua").write_text(rule + 'on("A/E"):snapshot({ name = "own" })\n' + rule)
    assert rule_names(scratch / "orders.lua", "crash") == ["orders", "own", "orders-3", "crash"]
    assert rule_names("-e", rule * 2, "-e", rule) == ["inline", "inline-2", "inline-3"]


def test_params_are_typed_like_their_defaults(timeline):
    script = 'note(param("n", 1) + 1, param("on", false), param("s", "x"), param("list", { 1 })[2], param("d", "2s"))'
    settings = [word for each in ("n=41", "on=yes", "s=a=b", "list=3, 4") for word in ("--set", each)]
    assert timeline.notes(script, [event(0)], *settings) == ["42 true a=b 4 2s"]


@pytest.mark.parametrize(
    "setting, message",
    [("limit=soon", "must be a number"), ("limt=1", "did you mean limit?"), ("flag=2", "true or false")],
)
def test_a_bad_param_is_refused(setting, message):
    script = 'param("limit", 1) param("flag", true)'
    assert message in flightrec("check", "-e", script, "--set", setting, status=2).stderr


MISTAKES = [
    ('on("A/E"):snapshop()', "did you mean snapshot?"),
    ('on("A/E"):snapshot({ cooldwon = "1m" })', "did you mean cooldown?"),
    ('on("A/E"):snapshot({ after = 5 })', "has no unit"),
    ('on("A/E"):snapshot({ after = "30d" })', "after must be at most"),
    ('on("A/E"):snapshot({ max = 3 })', '"3/day"'),
    ('on("A/E"):snapshot({ hook = "upload" })', "[hook upload]"),
    ('on("A/E"):snapshot({ attach = "/etc/shadow" })', "triggers.allow_read"),
    ('on("A/E"):snapshot({ name = "a\\nb" })', "one line"),
    ('on("A/E"):snapshot({ name = "x" }) on("A/F"):snapshot({ name = "x" })', "already named"),
    ('tail("/etc/shadow"):snapshot()', "triggers.allow_read"),
    ('tail("logs/*.log"):snapshot()', "/logs/*.log (a relative path starts at the working folder)"),
    ('on("A/E")', "no action"),
    ('on("A/E"):count(3, "1m")', "no action"),
    ('on("A/E"):count(3, "60"):snapshot()', "unit"),
    ('on("A/E"):count(2.5, "1m"):snapshot()', "whole number"),
    ('on("A/E"):count(3):snapshot()', "duration"),
    ('on("A/E").snapshot()', "with a colon"),
    ('on("A/E") snapshot()', "with a colon"),
    ('on("A/E"):slower("1s"):snapshot()', "follows span()"),
    ('on("A/E"):above(5):snapshot()', ":value("),
    ('on("A/E"):each("text")', "needs a function"),
    ('on("A/E"):during("B/E"):snapshot()', "needs a source"),
    ('on("A/E"):during(on("B/E"):snapshot()):snapshot()', "an action of its own"),
    ('on("A/E", { 503 }):snapshot()', "field's name"),
    ('on("A/E"):missing("1s", { fromstart = true }):snapshot()', "did you mean from_start?"),
    ('on("process.exti"):snapshot()', "process.exit"),
    ('span("http.request"):slower(2):snapshot()', "has no unit"),
    ('span("http.request"):slower(2s):snapshot()', "in quotes"),
    ('span("http.request"):slower limit', "parentheses"),
    ('span("http.request", { status = "5*" }):slower("1s"):snapshot()', "only once a span has stopped"),
    ('span("http.request"):where({ status = 500 }):slower("1s"):snapshot()', "only once a span has stopped"),
    ('span("http.request"):percentile(101, "1m"):snapshot()', "from 0 to 100"),
    ('span{ start = "A/S", stpo = "A/E" }:snapshot()', "did you mean stop?"),
    ('span{ start = "A/S" }:snapshot()', "needs stop"),
    ('metric("host.cpu", { evry = "1s" }):snapshot()', "did you mean every?"),
    ('metric("host.cpu"):above("high"):snapshot()', "must be a number"),
    ('every("0"):snapshot()', "at least 1ms"),
    ('spam("http.request")', "did you mean span?"),
    ("os.exit()", "sandbox"),
    ("on(\u201cA/E\u201d):snapshot()", "curly quotes"),
    ("on(\u2018A/E\u2019):snapshot()", "curly quotes"),
    ('on("A/E\u201d):snapshot()', "curly quotes"),
    ('on("A/E",\u00a0{}):snapshot()', "no-break space"),
    ("if 1 != 2 then end", "~="),
    ("error({})", "table value"),
    ('on("A/E", { method = GET }):snapshot()', 'write "GET" in quotes'),
    ('on("A/E"):where({ ok = True,\n code = 1 }):snapshot()', "write true in small letters"),
    ('on("A/E", {\n cause = { "oom", crash } }):snapshot()', 'write "crash" in quotes'),
    ('on("A/E"):snapshot({ name = checkout })', 'write "checkout" in quotes'),
    ('span{ start = "A/S", stop = "A/E", key = Id }:snapshot()', 'write "Id" in quotes'),
    ("on(Acme/Failed):snapshot()", "a name goes in quotes"),
    ('on("A/E"):where(e.code > 1):snapshot()', "function(e)"),
    ('on("A/E"):where(e => e.code):snapshot()', "function(e)"),
    ('on("A/E", { code: 503 }):snapshot()', "written with ="),
    ('on("A/E", { "code": 503 }):snapshot()', "{ code = 503 }"),
    ('on("A/E", { Order.Id = 7 }):snapshot()', "{ Order = { Id = 7 } }"),
    ('if type("a != b") && 1 then end', "&& as and"),
    ("// A comment.", "begins with --"),
    ("# A comment.", "begins with --"),
    ('tail("C:\\logs\\app.log"):snapshot()', "[[C:\\logs\\app.log]]"),
    ('on("A/E", { gr\u00f6\u00dfe = 1 }):snapshot()', "only English letters"),
    ('span("http.request"):slower("2s"):worst(3):snapshot()', "as least"),
    ('span("http.request"):slower("2s"):above("3s"):snapshot()', "leave :slower() out"),
    ('span("http.request"):slower("2s"):by("pid"):percentile(95, "1m"):snapshot()', "leave :slower() out"),
]


@pytest.mark.parametrize("line, message", MISTAKES)
def test_a_mistake_is_named_with_file_and_line(scratch, line, message):
    path = scratch / ("a-name-that-is-longer-than-the-sixty-characters-that-lua-keeps" * 2 + ".lua")
    path.write_text(f"-- A rule.\n\n{line}\n", encoding="utf-8")
    result = flightrec("check", path, status=2)
    assert f"{path}:3: " in result.stderr and message in result.stderr and not result.stdout


def test_a_name_with_no_value_is_still_nil_outside_a_rules_arguments(timeline):
    script = """total = total or 0 on("A/E"):each(function() seen = (seen or total) + 1 note(seen) end)
    if verbose then note("loud") end
    on("A/F"):snapshot()"""
    assert timeline.notes(script, [event(0), event(1)]) == ["1", "2"]


@pytest.mark.parametrize(
    "start",
    [
        'on("A/E", { n = LIMIT or 5 })',
        'on("A/E", { n = nil == LIMIT and 5 })',
        'assert(io == nil and not os); local quiet = QUIET; on("A/E")',
        'local options = { QUIET }\non("A/E")',
    ],
)
def test_a_name_with_no_value_may_be_tested_beside_a_rule(timeline, start):
    assert timeline.notes(start + ":each(function(e) note(e.n) end)", [event(0, n=5)]) == ["5"]


@pytest.mark.parametrize(
    "chain, doubt",
    [
        ('on("A/E", { code = ">=500" })', "for a comparison write a function"),
        ('on("A/E", { url = "^/api" })', "only * and ? are special"),
        ('on("A/E", { url = { "/", "/api/.*" } })', "write * for any text"),
        ('on("A/E", { text = "%late%" })', "write * for any text"),
        ('on("A/E", { method = "GET|PUT" })', "write a list"),
        ('span("http.request", { status = "5xx" })', "write ? for any one character"),
        ('on("A/E", { code = {} })', "nothing matches"),
        ('span("http.request", { Path = "/" })', "did you mean path?"),
        ('span("http.request"):percentile(0.95, "1m")', "did you mean 95?"),
        ('on("A/E"):count(3, "1m"):by("pid")', ":by() changes only later steps"),
        ('on("A/E", { type = "System.*", file = "*/a.*", line = "a | b", share = "100%" })', None),
        ('on("A/E"):by("pid"):during(on("A/F"):by("pid"))', None),
    ],
)
def test_a_doubtful_rule_loads_with_a_warning(timeline, chain, doubt):
    warnings = timeline.run(chain + ":snapshot()", [event(0)]).stderr
    assert "warning: -e:1: " in warnings and doubt in warnings if doubt else not warnings


def test_a_mistake_within_a_chain_is_named_by_its_own_line():
    script = 'span("http.request")\n  :by("pid")\n  :slower(2)\n  :snapshot()'
    assert "-e:3: " in flightrec("check", "-e", script, status=2).stderr


def test_the_least_memory_is_enough_for_a_rule(timeline):
    events = [event(0, Id=key) for key in range(5000)]
    assert timeline.times('on("A/E"):count(5000, "1s")', events, "-s", "triggers.memory=1MB") == [0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_scripts_load_as_editors_save_them(scratch, encoding):
    path = scratch / "saved.lua"
    path.write_bytes('-- One.\r\non("A/E"):snapshot({ name = "caf\u00e9" })\r\n'.encode(encoding))
    [rule] = json.loads(flightrec("check", "--json", path).stdout)["rules"]
    assert (rule["name"], rule["line"]) == ("caf\u00e9", 2)


@pytest.mark.parametrize(
    "content, message",
    [(b"\x1bLuaT\0\x19\x93", "bytecode"), (b"-" * 2**21, "1MB"), (b"\0\1\2\0\0\3" * 9, "given.lua")],
    ids=["bytecode", "huge", "binary"],
)
def test_a_file_that_is_no_script_is_refused(scratch, content, message):
    (scratch / "given.lua").write_bytes(content)
    assert message in flightrec("check", scratch / "given.lua", status=2).stderr


def test_an_unknown_script_gets_the_closest_recipe():
    assert "did you mean the recipe slow-request?" in flightrec("check", "slow-requests", status=2).stderr


def documented_examples():
    """The rule scripts. What returns a function is an analyser, which the tests of `explain` run."""
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        text = page.read_text(encoding="utf-8") if page.exists() else ""
        scripts = re.findall(r"^ *```lua\n(.*?)^ *```", text, re.S | re.M) + re.findall(r" -e '([^']+)'", text)
        for number, script in enumerate(scripts, 1):
            if not re.search(r"^return function", script, re.M):
                yield pytest.param(script, id=f"{page.name}-{number}")


@pytest.mark.parametrize("script", documented_examples())
def test_every_rule_script_in_the_docs_loads(scratch, script):
    hooks = {name for text in re.findall(r'hook = (\{.*?\}|".*?")', script) for name in re.findall(r'"(.*?)"', text)}
    (scratch / "hooks.ini").write_text("".join(f"[hook {name}]\ncommand = true\n" for name in hooks))
    assert rule_names("-c", scratch / "hooks.ini", "-e", script)


def test_the_editor_definitions_cover_the_language(timeline):
    definitions = (ROOT / "lua" / "definitions" / "flightrec.lua").read_text()
    operators = re.search(r"there are (.*)", flightrec("check", "-e", 'on("A/E"):zzzzzz()', status=2).stderr)[1]
    assert sorted(re.findall(r"^function Stream:(\w+)", definitions, re.M)) == re.split(", | and ", operators)
    functions = re.findall(r"^function (\w+)\(", definitions, re.M)
    assert timeline.notes(f"note({', '.join(f'type({name})' for name in functions)})", [event(0)]) == [
        " ".join(["function"] * 9)
    ]
