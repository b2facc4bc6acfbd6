"""What builds flightrec on Windows, as far as it can be checked without Windows."""

import json
import re
import subprocess

import pytest

from harness.conda import conda_prefix
from harness.program import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]


def test_actionlint():
    workflows = sorted((ROOT / ".github" / "workflows").glob("*.yml"))
    assert workflows
    actionlint = conda_prefix("actionlint") / "bin" / "actionlint"
    result = subprocess.run([actionlint, *workflows], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_vcpkg_supplies_each_library_that_cmake_looks_for():
    manifest = json.loads((ROOT / "vcpkg.json").read_text())
    entries = manifest["dependencies"] + manifest["features"]["tests"]["dependencies"]
    ports = {(entry["name"] if isinstance(entry, dict) else entry).removeprefix("lib") for entry in entries}
    cmake = (ROOT / "scripts" / "cmake" / "windows.cmake").read_text()
    ports = ports - {"cnats"} | {"nats", "ssl", "crypto"} if "cnats" in ports else ports  # It brings OpenSSL.
    assert ports == set(re.findall(r"^ *flightrec_import\((\w+)", cmake, re.MULTILINE))
