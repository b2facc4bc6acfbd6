"""The native workload, the state of tracefs, and trace-cmd as an independent reader of what the agent saves."""

import calendar
import json
import re
import shutil
import subprocess
import time
from pathlib import Path

from harness.orders import Orders
from harness.program import BUILD, dump, flightrec, require_tool, require_tracefs

WORKLOAD = BUILD / "tests" / "apps" / "workload" / "workload"
CALL = "syscalls:sys_enter_lseek"
REPORT_LINE = re.compile(
    r"(?:\w+: +)? *(?P<comm>.*)-(?P<tid>\d+) +\[(?P<cpu>\d+)\] +"
    r"(?P<seconds>\d+)\.(?P<nanoseconds>\d{9}): (?P<name>\w+): *(?P<rest>.*)"
)


class Workload(Orders):
    """Talks to the workload, which answers as Orders does. Its commands are listed in workload.c."""


def settings(*texts):
    return [word for text in texts for word in ("-s", text)]


def workload_named(folder, name):
    return shutil.copy(WORKLOAD, Path(folder) / name)


def calls_in(events):
    """The workload's numbered calls."""
    return [event for event in events if event["event"] == CALL and event["fields"].get("fd") == 0xFFFFFFFF]


def numbers_in(events):
    return [event["fields"]["offset"] for event in calls_in(events)]


def nanoseconds(text):
    return calendar.timegm(time.strptime(text[:19], "%Y-%m-%dT%H:%M:%S")) * 10**9 + int(text[20:29])


def trace_cmd_report(path, *options):
    result = subprocess.run(
        [require_tool("trace-cmd"), "report", *options, "-i", path], capture_output=True, text=True, errors="replace"
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def trace_cmd_events(path):
    lines = trace_cmd_report(path, "-t", "-R").splitlines()
    return [match for match in map(REPORT_LINE.fullmatch, lines) if match and not match["name"].endswith("_stack")]


def is_spelling_of(printed, value):
    """trace-cmd picks the base by a field's print format, and shows a system call's arguments as whole registers."""
    readings = [int(printed, 16), *([int(printed)] if re.fullmatch(r"-?\d+", printed) else [])]
    return any(reading % 2**32 == value % 2**32 or reading - 2**16 == value for reading in readings)


def assert_trace_cmd_agrees(path):
    """Compares every event's time, CPU, thread, name and plain fields. Returns both readers' events."""
    ours, theirs = dump(path), trace_cmd_events(path)
    assert len(ours) == len(theirs) > 0
    for event, line in zip(ours, theirs):
        assert nanoseconds(event["time"]) == int(line["seconds"] + line["nanoseconds"]), (event, line[0])
        assert (event["cpu"], event["tid"]) == (int(line["cpu"]), int(line["tid"])), (event, line[0])
        assert event["event"].split(":")[-1] == line["name"], (event, line[0])
        for name, value in event["fields"].items():
            printed = re.search(rf"(?:^| ){name}=(.*?)(?= \w+=|$)", line["rest"])[1]
            if isinstance(value, int):
                assert is_spelling_of(printed, value), (name, event, line[0])
            elif isinstance(value, str) and not value.startswith("0x"):
                assert printed.strip() == value.strip(), (event, line[0])
    return ours, theirs


def in_tracefs(script):
    """Runs a shell script inside tracefs, mounted where only that script sees it."""
    require_tracefs()
    mount = "mountpoint -q /sys/kernel/tracing || mount -t tracefs tracefs /sys/kernel/tracing"
    command = ["unshare", "--mount", "sh", "-ec", f"{mount}; cd /sys/kernel/tracing; {script}"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def sessions_of(folder):
    """What `flightrec sessions` lists, by name."""
    listed = json.loads(flightrec("sessions", "--dir", folder, "--json").stdout)
    return {session["name"]: session for session in listed}


def instances_named(stem):
    return [name for name in in_tracefs("ls instances").split() if name.startswith(stem)]
