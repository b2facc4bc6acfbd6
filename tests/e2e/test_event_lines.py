"""dump, and files of event lines as people type and save them."""

import json
import math
import random
import subprocess

import pytest

from harness.program import PATIENCE, PROGRAM, dump, flightrec, json_lines
from harness.snapshots import event, nanoseconds, stamp, write_lines

EXAMPLE = (
    '{"time":"2026-01-02T03:04:05.123456789Z","session":"user","provider":"Acme-Orders","event":"RequestStart",'
    '"id":4,"pid":812,"tid":830,"process":"orders","fields":{"url":"/a"}}\n'
)
EVENTS = [event(1, "Acme/A", {"city": "Zürich", "n": 1}), event(2, "Acme/B", {"price": "5 €"}), event(3, "Acme/C")]
TEXT = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in EVENTS)


def test_the_documented_line_comes_back_byte_for_byte():
    assert flightrec("dump", "-", "--json", input=EXAMPLE).stdout == EXAMPLE


def test_text_form(scratch):
    fields = {"url": "/a", "note": 'say "hi"\x1b[2J', "list": [1, {"x": 2.5}], "none": None}
    line = event(1, "Acme/A", fields, stack=["Acme.Main", "0x7f00"])
    first, *stack = flightrec("dump", write_lines(scratch / "a.jsonl", [line])).stdout.splitlines()
    assert first.split()[:5] == [stamp(1), "user", "orders[812/830]", "Acme/A", "url=/a"]
    assert 'note="say \\"hi\\"' in first and first.endswith(" list=[1, {x=2.5}] none=null") and "\x1b" not in first
    assert [frame.split() for frame in stack] == [["at", "Acme.Main"], ["at", "0x7f00"]]


SAVED_FORMS = {
    "bom": TEXT.encode("utf-8-sig"),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "no final line end": TEXT.rstrip().encode(),
    "blank lines": ("\n \n" + TEXT.replace("\n", "\n\t\n")).encode(),
    "comments": TEXT.replace("\n", "\n# a note\n  // another\n").encode(),
    "joined files": "".join("\ufeff" + line for line in TEXT.splitlines(True)).encode(),
    "utf-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + TEXT).encode("utf-16-be"),
    "reversed": "".join(reversed(TEXT.splitlines(True))).encode(),
    "keys in capitals": TEXT.replace('"time"', '"Time"').replace('"provider"', '"PROVIDER"').encode(),
    "quoted pid": TEXT.replace("812", '"812"').encode(),
    "trailing comma": TEXT.replace("}}", "},}").encode(),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_read_like_the_clean_file(scratch, form):
    (scratch / "events.txt").write_bytes(SAVED_FORMS[form])
    assert dump(scratch / "events.txt") == EVENTS


@pytest.mark.parametrize(
    "time",
    ["2026-01-02T03:04:06.5Z", "2026-01-02 03:04:06.500", "2026-01-02T04:04:06.5000000+01:00", nanoseconds(1.5)],
)
def test_time_spellings(scratch, time):
    assert dump(write_lines(scratch / "a.jsonl", [event(0, "A/B", time=time)]))[0]["time"] == stamp(1.5)


def test_the_deepest_nesting_and_pythons_odd_numbers(scratch):
    deep = json.loads("[" * 15 + "]" * 15)
    path = write_lines(scratch / "a.jsonl", [event(1, "A/B", {"deep": deep, "odd": [math.nan, -math.inf, -1]})])
    assert dump(path)[0]["fields"] == {"deep": deep, "odd": ["NaN", "-Infinity", -1]}


BAD_LINES = {
    '{"time":"2026-01-02T03:04:05Z","provider":"A"}': '"event" is missing',
    '{"provider":"A","event":"B"}': '"time" is missing',
    '{"time":"01/02/2026 03:04","provider":"A","event":"B"}': "01/02/2026",
    '{"time":1767323045,"provider":"A","event":"B"}': "nanoseconds since 1970",
    '{"time":"2026-01-02T03:04:05Z","provider":"A","event":"B","feilds":{}}': 'did you mean "fields"',
    '{"time":"2026-01-02T03:04:05Z","provider":"A","event":"B","fields":{"p":"C:\\dir"}}': "a backslash is written",
    '{"time":"2026-01-02T03:04:05Z","provider":"A","event":"B","fields":{"a":': "the line ends",
    "{'time':'2026-01-02T03:04:05Z'}": "column 2: expected text in straight double quotes",
    json.dumps(event(1, "A/B", {"deep": json.loads("[" * 16 + "]" * 16)})): "nested more than 16 deep",
    '{"time":9223372036854775807,"provider":"A","event":"B"}': "within 1679 to 2260",
    "hello": "one JSON object on each line",
}


@pytest.mark.parametrize("line", BAD_LINES, ids=BAD_LINES.values())
def test_a_bad_line_is_named_and_the_rest_is_read(scratch, line):
    first, *rest = TEXT.splitlines(True)
    (scratch / "a.jsonl").write_text(first + line + "\n" + "".join(rest))
    result = flightrec("dump", scratch / "a.jsonl", "--json", status=1)
    assert json_lines(result.stdout) == EVENTS
    assert f"a.jsonl: offset {len(first.encode())}: line 2: " in result.stderr and BAD_LINES[line] in result.stderr


def test_a_line_past_the_limit_ends_the_file(scratch):
    path = write_lines(scratch / "a.jsonl", [EVENTS[0], event(2, "A/B", {"text": "x" * 3_000_000})])
    result = flightrec("dump", path, "--json", status=1)
    assert json_lines(result.stdout) == EVENTS[:1] and "line 2: the line is longer than the limit" in result.stderr


def test_a_shuffled_file_of_many_blocks_is_sorted_and_ties_keep_their_order(scratch):
    seeded = random.Random(1)
    events = [event(seeded.randrange(3000), "A/B", {"n": number}) for number in range(10_000)]
    assert dump(write_lines(scratch / "a.jsonl", events)) == sorted(events, key=lambda each: each["time"])


def test_filters(scratch):
    events = [*EVENTS, event(4, "Other/A", pid=9)]
    path = write_lines(scratch / "a.jsonl", events)
    assert dump(path, "--event", "acme/*") == EVENTS
    assert dump(path, "--event", "B", "--event", "Other/A") == [events[1], events[3]]
    assert dump(path, "--event", "*/A", "--pid", "9") == [events[3]]
    assert "--pid takes a process id" in flightrec("dump", path, "--pid", "nine", status=2).stderr


def test_a_reader_that_leaves_is_no_failure_but_a_full_disk_is(scratch):
    path = write_lines(scratch / "a.jsonl", EVENTS * 5000)
    with subprocess.Popen([PROGRAM, "dump", path], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert b"Acme/A" in process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait(PATIENCE)) == (b"", 0)
    with open("/dev/full", "wb") as full:
        result = subprocess.run([PROGRAM, "dump", path], stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1 and result.stderr.count("No space left") == 1


def test_a_pid_that_is_not_a_number_is_refused(scratch):
    path = write_lines(scratch / "a.jsonl", [event(1, "A/B"), event(2, "A/B") | {"pid": math.nan}])
    assert "a whole number" in flightrec("dump", path, status=1).stderr
