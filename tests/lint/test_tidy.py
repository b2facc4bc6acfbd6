"""clang-tidy, on all C that the native build compiles, and on what only Windows has."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wine
from harness.program import BUILD, ROOT, require_tool
from harness.sources import source_files

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]


def built_in(build):
    built = {entry["file"] for entry in json.loads((build / "compile_commands.json").read_text())}
    return {path for path in source_files(".c") if str(ROOT / path) in built}


def assert_tidy(build, files, *options):
    command = [require_tool("clang-tidy"), "--quiet", "-p", build, *options]

    def check(path):
        result = subprocess.run([*command, path], cwd=ROOT, capture_output=True, text=True)
        return result.stdout + result.stderr if result.returncode else ""

    assert files
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        findings = "".join(pool.map(check, sorted(files)))
    assert not findings, findings


def test_native_code():
    # clang does not know all of GCC's flags for link-time optimisation.
    assert_tidy(BUILD, built_in(BUILD), "--extra-arg=-Wno-ignored-optimization-argument")


def test_windows_code():
    wine.build("flightrec")
    # The compiler's own warnings are the cross build's business; clang misjudges mingw's printf formats.
    options = ["--extra-arg=--target=x86_64-w64-mingw32", "--extra-arg=-w"]
    assert_tidy(wine.WINDOWS_BUILD, built_in(wine.WINDOWS_BUILD) - built_in(BUILD), *options)
