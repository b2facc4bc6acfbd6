"""The .NET applications in tests/apps, built once for each version of their source."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import subprocess

from harness.program import CACHE, ROOT, require_tool

QUIET = {"DOTNET_NOLOGO": "1", "DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_EnableDiagnostics": "0"}


@contextlib.contextmanager
def cached(name):
    """Yields a folder in the cache and whether it still has to be filled, with other test runs kept out."""
    CACHE.mkdir(parents=True, exist_ok=True)
    folder = CACHE / name
    with open(CACHE / f"{name}.lock", "w", encoding="utf-8") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        empty = not (folder / ".complete").exists()
        if empty:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        yield folder, empty
        (folder / ".complete").touch()


def dotnet_app(name):
    """The path of NAME.dll, built from tests/apps/NAME. Analyzer and style warnings fail the build."""
    require_tool("dotnet")
    apps = ROOT / "tests" / "apps"
    files = [apps / "Directory.Build.props", *sorted(path for path in (apps / name).iterdir() if path.is_file())]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]
    with cached(f"{name}-{digest}") as (folder, empty):
        if empty:
            shutil.copytree(apps / name, folder / name)
            shutil.copy(files[0], folder)
            command = ["dotnet", "build", folder / name, "-c", "Release", "-o", folder / "out"]
            result = subprocess.run(
                [*command, "--disable-build-servers"], env=os.environ | QUIET, capture_output=True, text=True
            )
            assert result.returncode == 0, result.stdout + result.stderr
    return folder / "out" / f"{name}.dll"


def renamed_app(name, new_name, folder):
    """A copy of an application without packages whose process name is new_name, for --target."""
    built = dotnet_app(name)
    shutil.copy(built.with_suffix(".runtimeconfig.json"), folder / f"{new_name}.runtimeconfig.json")
    return shutil.copy(built, folder / f"{new_name}.dll")
