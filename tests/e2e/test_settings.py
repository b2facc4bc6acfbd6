"""Settings files as people save them, and what is said about wrong ones."""

import configparser
import json
import os
import re

import pytest

from harness.program import ROOT, flightrec

CLEAN = """[agent]
dir = state
target = Orders
target = w3wp*

[user]
size = 64MB
stacks = yes
provider = Acme:0x10:4:Filter="a ; b";Depth=2

[snapshots]
max = 3/day
hook = upload

[hook upload]
command = bin/upload --note "a # b" 'it''s'
timeout = 90s
"""


def load(folder, content, *arguments, status=0):
    path = folder / "flightrec.ini"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    environment = {name: value for name, value in os.environ.items() if name != "FLIGHTREC_DIR"}
    result = flightrec("settings", "--json", "-c", path, *arguments, status=status, env=environment, cwd="/")
    return result.stderr if status else json.loads(result.stdout)


def test_values_are_read(tmp_path):
    settings = load(tmp_path, CLEAN)
    assert settings["agent"]["dir"] == settings["agent"]["ring_dir"] == str(tmp_path / "state")
    assert settings["agent"]["target"] == ["Orders", "w3wp*"]
    assert settings["user"]["size"] == "64MB"
    assert settings["user"]["provider"] == ['Acme:0x10:4:Filter="a ; b";Depth=2']
    assert settings["snapshots"]["max"] == "3/day"
    command = [str(tmp_path / "bin/upload"), "--note", "a # b", "it's"]
    given = {key: value for key, value in settings["hook upload"].items() if value}
    assert given == {"command": command, "timeout": "90s", "grace": "20s"}
    assert settings["kernel"]["events"] == ["process", "disk"]


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


SAVED_AS = {
    "bom": CLEAN.encode("utf-8-sig"),
    "notepad": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "cr only": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "indented": each_line(lambda line: " \t " + line),
    "inline ;": each_line(lambda line: line + " ; size = 1MB"),
    "inline #": each_line(lambda line: line + "\t# it's [user]"),
    "quoted": re.sub(r"= ([\w/*]+)$", r'= "\1"', CLEAN, flags=re.M),
    "upper case": re.sub(r"^(\w+|\[\w+)", lambda word: word[0].upper(), CLEAN, flags=re.M).replace("yes", "TRUE"),
    "spaced unit": CLEAN.replace("64MB", "64 mb"),
    "no-break spaces": CLEAN.replace(" = ", "\xa0=\xa0"),
    "colons": CLEAN.replace(" = ", ": "),
    "spaced header": CLEAN.replace("[user]", "[ user ]"),
    "list on one line": CLEAN.replace("Orders\ntarget = ", "Orders , "),
    "long comment": CLEAN.replace("[user]", "[user]\n;" + " " * 197 + "memory = 1MB" * 40),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, form):
    assert load(tmp_path, SAVED_AS[form]) == load(tmp_path, CLEAN)


def test_a_long_value_is_whole_and_makes_no_phantom_key(tmp_path):
    spec = "Acme:1:4:Key=" + "x" * 5000 + ";size=1MB"
    settings = load(tmp_path, f"[user]\nprovider = {spec}\n")
    assert (settings["user"]["provider"], settings["user"]["size"]) == ([spec], "128MB")


def test_windows_paths_are_kept_as_written(tmp_path):
    paths = [r"C:\logs\new;old\*.log", "\\\\server\\share\\"]
    program = r"C:\Program Files\up.exe"
    text = f'[triggers]\nallow_read = {paths[0]}\nallow_read = "{paths[1]}"\n[hook up]\ncommand = "{program}"\n'
    settings = load(tmp_path, text)
    assert (settings["triggers"]["allow_read"], settings["hook up"]["command"]) == (paths, [program])


def test_a_wholly_quoted_command_is_still_split(tmp_path):
    assert load(tmp_path, '[hook a]\ncommand = "logger -t x"')["hook a"]["command"] == ["logger", "-t", "x"]


@pytest.mark.parametrize(
    "text, line, words",
    [
        ("[user]\n\nsise = 1MB", 3, "did you mean size?"),
        ("[agent]\ncooldown = 1m", 2, "did you mean cooldown in [snapshots]?"),
        ("\n[snapshot]\n", 2, "did you mean [snapshots]?"),
        ("[user]\nsize = 1MB\n[kernel]\n[USER]\nSize = 2MB", 5, "line 2 sets it too"),
        ("[user]\nsize = 512KB", 2, "at least 1MB"),
        ("[snapshots]\nafter = 5", 2, "unit"),
        ("[user]\nsize =", 2, "missing"),
        ("size = 1MB", 1, "before any section"),
        ("[user]\nsize 1MB\nstacks = no", 2, "KEY = VALUE"),
        ("[user]\nstacks", 2, "KEY = VALUE"),
        ("[user\nsize = 1MB", 1, "closing ]"),
        ("[user] size = 1MB", 1, "line of its own"),
        ("[agent]\nmode = ring", 2, "circular or memory"),
        ("[agent]\nmax_processes = -1", 2, "whole number"),
        ("[agent]\nuntil = 01/02/2030", 2, "01/02/2030"),
        ("[agent]\ndir = C:\\flightrec", 2, "Windows path"),
        ("[agent]\ndir = ~/flightrec", 2, "whole path"),
        ('[agent]\ndir = "/a b', 2, "never closed"),
        ("[agent]\ndir = \u201c/a b\u201d", 2, "curly"),
        ("[kernel]\nevents = process, shed", 2, "did you mean sched?"),
        ("[user]\nprovider = Acme:many", 2, "hex"),
        ("[user]\nprobe = python3", 2, "FILE:PROVIDER:NAME"),
        ("[snapshots]\nhook = uplaod\n[hook upload]\ncommand = x", 2, "did you mean upload?"),
        ("\n[hook a]\ntimeout = 1s", 2, "no command"),
        ("[hook]\ncommand = x", 1, "name"),
        ("[agent]\ntarget = " + "x" * 40000, 2, "longer than 32KB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, line, words):
    message = load(tmp_path, text, status=2)
    assert f"flightrec.ini:{line}: " in message and words in message


def test_what_is_no_settings_file_is_refused(tmp_path):
    assert "flightrec.ini" in load(tmp_path, b"\x7fELF\2\1\1" + bytes(range(256)), status=2)
    assert "1MB" in load(tmp_path, ";\n" * 600_000, status=2)
    assert "absent.ini" in flightrec("settings", "-c", tmp_path / "absent.ini", status=2).stderr


def test_overrides_replace_the_files_values_but_add_providers(tmp_path):
    overrides = ["user.size=2MB", "user.size=3MB", "agent.target=a", "agent.target=b", "user.provider=More"]
    overrides += ["kernel.events=", "agent.ring_dir=rings", "hook upload.timeout=1s", "hook.b.command=true"]
    settings = load(tmp_path, CLEAN, *(word for override in overrides for word in ("-s", override)))
    assert settings["user"]["size"] == "3MB"
    assert settings["agent"]["target"] == ["a", "b"]
    assert settings["user"]["provider"][1:] == ["More"]
    assert settings["kernel"]["events"] == []
    assert settings["agent"]["ring_dir"] == "/rings"
    assert (settings["hook upload"]["timeout"], settings["hook b"]["command"]) == ("1s", ["true"])
    assert "SECTION.KEY=VALUE" in load(tmp_path, "", "-s", "size=1MB", status=2)


def test_the_folder_comes_from_the_option_before_the_environment():
    def folder(*arguments):
        result = flightrec("settings", "--json", *arguments, env=os.environ | {"FLIGHTREC_DIR": "/from/environment"})
        return json.loads(result.stdout)["agent"]["dir"]

    assert (folder(), folder("--dir", "/from/option")) == ("/from/environment", "/from/option")


def test_a_script_is_a_path_unless_it_can_be_a_recipe(tmp_path):
    scripts = load(tmp_path, "[triggers]\nscript = crash\nscript = mine.lua")["triggers"]["script"]
    assert scripts == ["crash", str(tmp_path / "mine.lua")]


def test_the_settings_in_force_load_to_the_same_values(tmp_path):
    more = '[agent]\nuntil = 2031-02-03T04:05:06.7Z\ntarget = "a, ""b"" ;c", d\n[kernel]\nevents =\nsize = 1048577B\n'
    settings = load(tmp_path, CLEAN + more + "[snapshots]\nafter = 1.0005s\n[user]\nprobe = lib/a b.so:app:hit\n")
    assert settings["agent"]["target"][2] == 'a, "b" ;c'
    assert load(tmp_path, flightrec("settings", "-c", tmp_path / "flightrec.ini").stdout) == settings


def test_the_example_file_and_the_manual_agree_with_the_table(tmp_path):
    example = flightrec("new", "settings").stdout
    defaults = load(tmp_path, "[hook upload]\ncommand = true")
    uncommented = re.sub(r"^;(?=\S)", "", example, flags=re.M)
    assert load(tmp_path, example) == load(tmp_path, "")
    unset = r"^(\w*dir|target|url|group|name|credentials|ca|upload|endpoint) =$"
    complete = re.sub(unset, "", uncommented, flags=re.M).replace("command =", "command = true")
    assert load(tmp_path, complete) == defaults

    parsed = configparser.ConfigParser()
    parsed.read_string(uncommented)
    assert {name: set(parsed[name]) for name in parsed.sections()} == {name: set(defaults[name]) for name in defaults}
    manual = (ROOT / "docs" / "settings.md").read_text()
    names = [f"`{section}.{key}`" for section, keys in defaults.items() for key in keys if section != "hook upload"]
    assert [name for name in names if name not in manual] == []


@pytest.mark.parametrize("setting", ['agent.target=" a"b', 'kernel.events=x:y=" a"b'])
def test_a_name_with_a_space_is_written_back_whole(scratch, setting):
    written = flightrec("settings", "-s", setting).stdout
    (scratch / "again.ini").write_text(written)
    assert " ab" in written and flightrec("settings", "-c", scratch / "again.ini").stdout == written


@pytest.mark.parametrize("line", ["\fmore", "\vtarget = b"])
def test_a_line_that_would_continue_the_key_before_it_is_refused(scratch, line):
    (scratch / "a.ini").write_text(f"[agent]\ntarget = a\n{line}")
    assert "a.ini:3: the line has a control" in flightrec("settings", "-c", scratch / "a.ini", status=2).stderr


@pytest.mark.parametrize(
    "arguments, caution",
    [
        (["-s", "user.size=3GB"], "would be refused, since snapshots.max_total is 2GB"),
        (["--target", "Orders.dll"], "will match nothing"),
        (["--target", "/usr/sbin/orders"], "will match nothing"),
        (["--target", "dotnet"], "entry assembly"),
        (["--target", "812"], "use --pid"),
        (["-s", "agent.until=2020-01-01"], "has passed"),
    ],
)
def test_check_cautions_against_settings_that_would_miss_the_incident(arguments, caution):
    [found] = json.loads(flightrec("check", "--json", "--target", "Acme.Orders", *arguments).stdout)["cautions"]
    assert caution in found


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["check", "--target", ""], "--target is empty"),
        (["check", "slow-request", "limit=2s"], "put --set before it"),
        (["check", "user.size=8MB"], "put -s before it"),
        (["check", "conf/flightrec.ini"], "put -c before it"),
        (["replay", "crash", "fault.jsonl"], "put --from before it"),
        (["run", "--target", "no-such-name", "crash", "dotnet", "Orders.dll"], "dotnet is not a script; put -- before"),
    ],
)
def test_a_slip_on_the_command_line_is_refused_with_its_remedy(arguments, message):
    assert message in flightrec(*arguments, status=2).stderr


@pytest.mark.parametrize("value", ["", " ; later", '""', ","])
def test_an_empty_target_is_refused(scratch, value):
    (scratch / "flightrec.ini").write_text(f"[agent]\ntarget = {value}\n")
    refusal = flightrec("settings", "-c", scratch / "flightrec.ini", status=2).stderr
    assert "flightrec.ini:2: agent.target" in refusal and "leave the key out" in refusal
    flightrec("settings", "-s", "agent.target=", status=2)


@pytest.mark.parametrize("setting, advice", [
    ("causes.record=sample", "samples, waits"), ("causes.record=none,logs", "beside other words"),
    ("snapshots.collect=dump", "dump:mini"), ("causes.budget=3", "such as 2.5%"), ("causes.budget=101%", "up to 100%"),
])
def test_a_wrong_cause_or_share_is_refused_with_the_choices(setting, advice):
    assert advice in flightrec("settings", "-s", setting, status=2).stderr
