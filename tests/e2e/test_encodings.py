"""Every reader of text takes the same encodings, and refuses the rest with the file, the line and the remedy."""

import json

import pytest

from harness.program import dump, flightrec, json_lines
from harness.snapshots import event

WORD = "Заказы"
MARK = "\ufeff"
READ = {
    "utf-8": lambda text: text.encode(),
    "utf-8 with a mark": lambda text: (MARK + text).encode(),
    "little-endian": lambda text: (MARK + text).encode("utf-16-le"),
    "big-endian": lambda text: (MARK + text).encode("utf-16-be"),
}
# The word is on line 2 of each file.
REFUSED = {
    "cyrillic": (lambda text: text.encode("cp1251"), 2),
    "japanese": (lambda text: text.replace(WORD, "注文").encode("shift_jis"), 2),
    "western": (lambda text: text.replace(WORD, "café").encode("cp1252"), 2),
    "half a pair": (lambda text: text.replace(WORD, "\ud83d").encode("utf-16", "surrogatepass"), 2),
    "little-endian without a mark": (lambda text: text.encode("utf-16-le"), 1),
    "big-endian without a mark": (lambda text: text.encode("utf-16-be"), 1),
    "utf-32": (lambda text: text.encode("utf-32"), 1),
}
LINES = "".join(json.dumps(event(1, "A/B", {"n": n}), ensure_ascii=False) + "\r\n" for n in ["plain", WORD])
FILES = {
    "a.ini": (f"[agent]\r\ntarget = {WORD}\r\n", ["settings", "--json", "-c"]),
    "a.lua": (f'-- One.\r\non("A/E"):snapshot({{ name = "{WORD}" }})\r\n', ["check", "--json"]),
    "a.jsonl": (LINES, ["dump", "--json"]),
}


def read(scratch, name, encode, status):
    text, command = FILES[name]
    (scratch / name).write_bytes(encode(text))
    return flightrec(*command, scratch / name, status=status)


@pytest.mark.parametrize("name", FILES)
def test_a_declared_encoding_is_read(scratch, name):
    for form, encode in READ.items():
        assert repr(WORD) in repr(json_lines(read(scratch, name, encode, 0).stdout)), form


@pytest.mark.parametrize("name", FILES)
def test_any_other_is_named_with_its_line(scratch, name):
    for form, (encode, line) in REFUSED.items():
        result = read(scratch, name, encode, None)
        assert result.returncode in (1, 2), form
        assert all(words in result.stderr for words in (name, f"line {line}: ", "save it as UTF-8")), result.stderr


def test_the_other_event_lines_are_still_read(scratch):
    result = read(scratch, "a.jsonl", REFUSED["cyrillic"][0], 1)
    assert [each["fields"] for each in json_lines(result.stdout)] == [{"n": "plain"}]


def test_standard_input_is_read_likewise(processes, scratch):
    agent = processes.agent()

    def emit(encode, status):
        (scratch / "lines").write_bytes(encode(LINES))
        with open(scratch / "lines", "rb") as file:
            return agent.ask("emit", "-", stdin=file, status=status).stderr

    for encode in READ.values():
        emit(encode, 0)
    for encode, line in REFUSED.values():
        message = emit(encode, 2)
        assert f"standard input, line {line}: " in message and "save it as UTF-8" in message
    words = [each["fields"]["n"] for each in dump(agent.snapshot(), "--event", "A/B")]
    assert [word for word in words if word != "plain"] == [WORD] * len(READ)
