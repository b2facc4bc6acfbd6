"""What keeps a rule from firing on something healthy: except, units and shares."""

import pytest

from harness.program import flightrec, json_lines
from harness.timeline import UNLIMITED, event, write_lines

CALLS = [event(n, path=path, code=code) for n, (path, code) in enumerate([("/a", 1), ("/b", 1), ("/b", 2), ("/c", 3)])]


@pytest.mark.parametrize(
    "match, kept",
    [
        ('{ except = { path = "/B" } }', [0, 3]),
        ('{ except = { path = "/b", code = 1 } }', [0, 2, 3]),
        ('{ code = 1, except = { path = { "/a", "/c" } } }', [1]),
        ('{ except = { { path = "/a" }, { code = 2 } } }', [1, 3]),
        ("{ except = { code = function(n) return n > 1 end } }", [0, 1]),
        ('{ except = { path = "*", except = { code = 3 } } }', [3]),
        ('{ except = { absent = "*" } }', [0, 1, 2, 3]),
        ("{ except = { path = {} } }", [0, 1, 2, 3]),
        ("{ except = {} }", [0, 1, 2, 3]),
    ],
)
def test_except_leaves_out_what_it_matches(timeline, match, kept):
    assert timeline.times(f'on("A/E", {match})', CALLS) == kept


def test_a_payloads_field_named_except_is_under_fields(timeline):
    events = [event(0, fields={"except": 1}), event(1, fields={"except": 2})]
    assert timeline.times('on("A/E", { fields = { except = 2 } })', events) == [1]


def test_check_restates_except_and_doubts_its_fields():
    checked = flightrec("check", "slow-request", "--set", "except=/health, /poll*").stdout
    assert 'not (path = "/health" or "/poll*")' in checked
    checked = flightrec("check", "-e", 'span("http.request", { except = { pth = "/" } }):snapshot()').stdout
    assert "did you mean path?" in checked


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["-e", 'on("A/E", { except = "/health" }):snapshot()'], "except takes a match"),
        (["-e", 'span("http.request", { except = { status = 200 } }):slower("1s"):snapshot()'], "has stopped"),
        (["high-memory", "--set", "limit=2s"], 'a size such as "2GB", not "2s"'),
        (["high-memory", "--set", "limit=180%"], "between 0% and 100%"),
        (["high-memory", "--set", "limit=0.8"], "a whole number or a size"),
        (["high-cpu", "--set", "limit=2s"], "percentage"),
        (["high-cpu", "--set", "limit=2GB"], "percentage"),
        (["busy-thread", "--set", "limit=500ms"], "percentage"),
        (["worst-requests", "--set", "limit=80%"], "duration"),
        (["worst-requests", "--set", "limit=2GB"], "duration"),
        (["slow-request", "--set", "limit=80%"], "80%"),
        (["exception-burst", "--set", "limit=80%"], "must be a number"),
        (["-e", 'metric("process.threads"):above("80%"):snapshot()'], "no unit"),
        (["-e", 'metric("process.handles"):above("2GB"):snapshot()'], "no unit"),
        (["-e", 'metric("host.disk_free"):below("10%"):snapshot()'], "size"),
        (["-e", 'metric("process.memory"):percentile(50, "1m"):above("80%"):snapshot()'], "size"),
        (["-e", 'metric("process.memory"):worst(3, { least = "80%" }):snapshot()'], "size"),
    ],
)
def test_what_cannot_be_meant_is_refused(arguments, message):
    assert message in flightrec("check", *arguments, status=2).stderr


def test_a_percentage_may_have_its_sign_and_a_bare_size_is_doubted():
    assert "above 80% for" in flightrec("check", "high-cpu", "--set", "limit=80%").stdout
    assert '500 means bytes; for more, write a unit, as in "500MB"' in (
        flightrec("check", "high-memory", "--set", "limit=500").stdout
    )


@pytest.mark.parametrize(
    "recipe, setting, advice",
    [
        ("high-cpu", "limit=0.9", 'write "90%"'),
        ("busy-thread", "limit=200%", "never passed"),
        ("slow-request", "path=checkout", "a path begins with /"),
        ("slow-request", "path=", "nothing matches"),
        ("slow-request", 'except="/a","/b"', "a path begins with /"),
        ("triage", "except=/a;/b", "with commas"),
        ("http-errors", "path=/search?q=a", "query string"),
        ("high-cpu", "limit=0.9%", None),
        ("slow-request", "path=*.aspx,/a?/b", None),
    ],
)
def test_a_value_that_cannot_work_as_meant_gets_advice(recipe, setting, advice):
    printed = flightrec("check", recipe, "--set", setting).stdout
    assert advice in printed if advice else "Advice" not in printed


@pytest.mark.parametrize(
    "recipe, setting, restated",
    [
        ("slow-request", "path=/a,\t/b , ,\r", 'path = "/a" or "/b",'),
        ("http-errors", "status=500,503", 'status = "500" or "503"'),
        ("exception-burst", "type=*Timeout*, *Sql*", 'type = "*Timeout*" or "*Sql*"'),
        ("exception-burst", "message=no, thanks", 'message = "no, thanks"'),
        ("log-errors", "category=Acme.*,Shop", 'category = "Acme.*" or "Shop"'),
        ("event-log", "id=1000,1026", 'id = "1000" or "1026"'),
    ],
)
def test_a_recipe_takes_a_list_of_names(recipe, setting, restated):
    assert restated in flightrec("check", recipe, "--set", setting).stdout


def test_a_share_of_memory_is_of_each_samples_own_limit(scratch):
    sizes = [(1, 700, 1000), (2, 700, 800), (3, 10**9, None), (1, 801, 1000)]
    samples = [
        event(n, "flightrec/metric", pid=pid, name="process.memory", value=value, **({"limit": limit} if limit else {}))
        for n, (pid, value, limit) in enumerate(sizes)
    ]
    log = write_lines(scratch / "memory.jsonl", samples)
    printed = flightrec("replay", "high-memory", "--set", "limit=80%", *UNLIMITED, "--json", "--from", log).stdout
    assert [each["reason"].split()[2] for each in json_lines(printed)] == ["700", "801"]
