"""Microsoft's own .NET for 64-bit Windows, and the applications of tests/apps on it."""

import os
import shutil
import subprocess

from harness.dotnet import QUIET, cached, dotnet_app
from harness.program import require_tool
from harness.wine import NO_EXTRAS, WINDOWS_BUILD, build

FRAMEWORK = "net10.0"
PROJECT = f"""<Project Sdk="Microsoft.NET.Sdk.Web"><PropertyGroup>
  <TargetFramework>{FRAMEWORK}</TargetFramework>
  <RuntimeIdentifier>win-x64</RuntimeIdentifier>
  <SelfContained>true</SelfContained>
  <InvariantGlobalization>true</InvariantGlobalization>
  <ServerGarbageCollection>false</ServerGarbageCollection>
  <NuGetAudit>false</NuGetAudit>
</PropertyGroup></Project>"""


def runtime_folder():
    """The runtime and ASP.NET Core, from NuGet, as a program that does nothing brings them along."""
    with cached(f"win-x64-{FRAMEWORK}") as (folder, empty):
        if empty:
            (folder / "Empty.csproj").write_text(PROJECT)
            (folder / "Program.cs").write_text("return;")
            command = [require_tool("dotnet"), "publish", folder, "-o", folder / "out", "--disable-build-servers"]
            result = subprocess.run(command, env=os.environ | QUIET, capture_output=True, text=True)
            assert result.returncode == 0, result.stdout + result.stderr
    return folder / "out"


def windows_app(name, folder):
    """Puts an application into a new folder, with the runtime, and the launcher that joins it to the model of ETW
    as NAME.exe. Returns that."""
    runtime = runtime_folder()
    build("dotnet-on-model")
    folder.mkdir()
    for library in runtime.glob("*.dll"):
        (folder / library.name).symlink_to(library)
    shutil.copy(dotnet_app(name), folder)
    shutil.copy(runtime / "Empty.runtimeconfig.json", folder / f"{name}.runtimeconfig.json")
    return shutil.copy(WINDOWS_BUILD / "dotnet-on-model.exe", folder / f"{name}.exe")


def start_windows_app(wine, etw, processes, name, *arguments):
    folder = processes.scratch / name
    program = folder / f"{name}.exe" if folder.exists() else windows_app(name, folder)
    # .NET's libraries import mscoree, though they never call it.
    environment = wine.environment | etw.environment | {"WINEDLLOVERRIDES": f"{NO_EXTRAS}=d"}
    environment = {key: value for key, value in environment.items() if not key.startswith("DOTNET_")}
    return processes.start(*wine.line(program, *arguments), env=environment)
