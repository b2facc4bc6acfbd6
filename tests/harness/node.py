"""The npm packages in tests/page/package.json, installed once for each version of that file."""

import hashlib
import shutil
import subprocess

from harness.dotnet import cached
from harness.program import ROOT, require_tool

TOOLS = ROOT / "tests" / "page"


def node_modules():
    wanted = TOOLS / "package.json"
    with cached(f"npm-{hashlib.sha256(wanted.read_bytes()).hexdigest()[:12]}") as (folder, empty):
        if empty:
            shutil.copy(wanted, folder)
            command = [require_tool("npm"), "install", "--ignore-scripts", "--no-audit", "--no-fund"]
            result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            assert result.returncode == 0, result.stdout + result.stderr
    return folder / "node_modules"
