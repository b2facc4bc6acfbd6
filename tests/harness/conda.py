"""Programs from conda-forge, installed into the test cache."""

import subprocess

from harness.dotnet import cached
from harness.program import require_tool


def conda_prefix(package):
    """The prefix that holds the package, which may carry a version: `dotnet-runtime=8`."""
    with cached(f"conda-{package.replace('=', '-')}") as (folder, empty):
        if empty:
            command = [require_tool("micromamba"), "create", "-q", "-y", "-p", folder / "prefix"]
            channel = ["--override-channels", "-c", "conda-forge"]
            result = subprocess.run([*command, *channel, package], capture_output=True, text=True)
            assert result.returncode == 0, result.stdout + result.stderr
    return folder / "prefix"
