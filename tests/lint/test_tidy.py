"""clang-tidy, on all C that the native build compiles and on the fuzz targets."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.program import BUILD, ROOT, require_tool
from harness.sources import source_files

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]


def test_clang_tidy():
    tidy = require_tool("clang-tidy")
    built = {entry["file"] for entry in json.loads((BUILD / "compile_commands.json").read_text())}
    files = [path for path in source_files(".c") if str(ROOT / path) in built or path.startswith("tests/fuzz/")]
    assert len(files) > 100

    def check(path):
        result = subprocess.run([tidy, "--quiet", "-p", BUILD, path], cwd=ROOT, capture_output=True, text=True)
        return result.stdout + result.stderr if result.returncode else ""

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        findings = "".join(pool.map(check, files))
    assert not findings, findings
