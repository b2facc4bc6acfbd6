"""Where things are, and running the program once."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("FLIGHTREC_BUILD", ROOT / "build"))
PROGRAM = Path(os.environ.get("FLIGHTREC_PROGRAM", BUILD / "flightrec"))
# Downloads and built test applications, shared by all builds.
CACHE = Path(os.environ.get("FLIGHTREC_TEST_CACHE", ROOT / "build" / "cache"))
DATA = Path(os.environ.get("FLIGHTREC_TEST_DATA", ROOT.parent / "shared" / "data"))
# Only a failing test waits this long.
PATIENCE = int(os.environ.get("FLIGHTREC_PATIENCE", 90))


def flightrec(*arguments, status=0, **options):
    """Runs the program to its end and checks its exit status, unless that is None."""
    options.setdefault("timeout", PATIENCE)
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run([PROGRAM, *map(str, arguments)], capture_output=True, text=True, **options)
    assert "Sanitizer" not in result.stderr and "runtime error:" not in result.stderr, result.stderr
    assert status in (None, result.returncode), f"exit status {result.returncode}: {result.stderr}"
    return result


def succeeds(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def dump(source, *options):
    return json_lines(flightrec("dump", source, "--json", *options).stdout)


def manifest(snapshot):
    return json.loads((Path(snapshot) / "snapshot.json").read_text())


def wait_until(condition, what, timeout=PATIENCE):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.03)
    return value


def require_tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def require_data(name):
    if not (DATA / name).exists():
        pytest.skip("the public traces are not at FLIGHTREC_TEST_DATA")
    return DATA / name


def require_tracefs():
    if os.geteuid() != 0:
        pytest.skip("kernel tracing needs root")
    if "tracefs" not in Path("/proc/filesystems").read_text():
        pytest.skip("this kernel has no tracefs")
