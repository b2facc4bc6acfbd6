"""The man page, completion, and the program as it is installed."""

import os
import re
import shutil
import tempfile
import zipfile
from pathlib import Path

import pytest

from harness import wine
from harness.conda import conda_prefix
from harness.orders import orders_command
from harness.program import PROGRAM, ROOT, flightrec, require_tool, succeeds
from harness.snapshots import event, write_snapshot

INSTALLED = [
    "bin/flightrec",
    "share/man/man1/flightrec.1",
    "share/bash-completion/completions/flightrec",
    "share/flightrec/flightrec.ini",
    "share/flightrec/lua/flightrec.lua",
    "share/doc/flightrec/docs/reading.md",
]


def command_names():
    return re.findall(r"^  ([a-z]+) +[A-Z]", flightrec("--help").stdout, re.MULTILINE)


def options_of(command):
    return re.findall(r"^  (?:-\w,|   ) (--[a-z-]+)", flightrec(command, "--help").stdout, re.MULTILINE)


def test_the_man_page_has_every_command_and_option():
    result = succeeds(require_tool("groff"), "-man", "-ww", "-Tascii", "-P-cbou", input=flightrec("manual").stdout)
    assert not result.stderr and "snapshots.max_total = 2GB" in result.stdout and len(command_names()) > 20
    for command in command_names():
        assert re.search(rf"^       {command}\b", result.stdout, re.MULTILINE), command
        assert not [option for option in options_of(command) if option != "--help" and option not in result.stdout]


def complete(*words, **options):
    script = 'source <("$1" completion); COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _flightrec; echo "${COMPREPLY[@]}"'
    result = succeeds("bash", "-c", script, "bash", PROGRAM, *words, **options)
    assert not result.stderr
    return result.stdout.split()


def test_completion(scratch):
    assert sorted(complete("")) == sorted(command_names())
    assert sorted(complete("run", "--")) == sorted(options_of("run"))
    assert complete("new", "slow-r") == ["slow-request"] and complete("run", "-s", "user.si") == ["user.size="]
    assert complete("run", "--", "--") == complete("report", "-o", "la") == []
    snapshot = write_snapshot(scratch / "snapshots" / "20260102T030405Z-slow", [event(1, "A/B")], 1)
    assert complete("show", "--dir", scratch, "", cwd=scratch) == ["latest", snapshot.name, "snapshots"]


def copy_sources(destination):
    if (ROOT / ".git").exists():
        succeeds(require_tool("git"), "-c", "safe.directory=*", "clone", "--quiet", ROOT, destination)
    else:
        shutil.copytree(ROOT, destination, ignore=shutil.ignore_patterns("build", "build-asan"))


@pytest.fixture(scope="module")
def products():
    """What a fresh clone installs and packages. The clone is gone before any of it runs."""
    with tempfile.TemporaryDirectory(prefix="fr-") as name:
        folder = Path(name)
        build = folder / "clone" / "build"
        copy_sources(build.parent)
        # Unoptimised, which builds in half the time.
        succeeds("cmake", "-S", build.parent, "-B", build, "-DCMAKE_BUILD_TYPE=None")
        succeeds("cmake", "--build", build, "--parallel", "2")
        succeeds("cmake", "--install", build, "--prefix", folder / "prefix")
        succeeds("cpack", "-B", folder / "packages", cwd=build)
        shutil.rmtree(build.parent)
        yield folder


def does_its_main_job(prefix, scratch):
    assert not [name for name in INSTALLED if not (prefix / name).is_file() or not (prefix / name).stat().st_size]
    program, place = prefix / "bin" / "flightrec", ["--dir", scratch / "agent"]
    settings = ["kernel.enabled=no", "user.size=4MB", "snapshots.min_free=0", "snapshots.after=0"]
    options = ["-c", prefix / "share/flightrec/flightrec.ini", *(word for text in settings for word in ("-s", text))]
    rule = 'on("Acme-Orders/Failed", { code = 503 }):snapshot()'
    command = [program, "run", *place, *options, "-e", rule, "crash", "--", *orders_command()]
    succeeds(*command, input="fail 503\n", cwd="/")
    assert "code=503" in succeeds(program, "show", "latest", *place, cwd="/").stdout
    assert "<canvas" in succeeds(program, "report", "latest", *place, "-o", "-", cwd="/").stdout


@pytest.mark.slow
@pytest.mark.build_independent
def test_installed_from_a_fresh_clone(products, scratch):
    does_its_main_job(products / "prefix", scratch)


@pytest.mark.slow
@pytest.mark.build_independent
def test_unpacked_from_the_deb(products, scratch):
    (package,) = (products / "packages").glob("flightrec_*.deb")
    needed = succeeds(require_tool("dpkg-deb"), "--field", package, "Depends").stdout
    assert "liblua5.4" in needed and "libzip" in needed
    succeeds("dpkg-deb", "--extract", package, scratch / "root")
    does_its_main_job(scratch / "root" / "usr", scratch)


def make_library_root(root):
    """It has the build's packages, and no header of this machine's C library or kernel."""
    packages = succeeds("bash", "-c", '. scripts/lib/packages.sh && echo "${build_packages[@]}"', cwd=ROOT).stdout
    for path in succeeds(require_tool("dpkg"), "--listfiles", *set(packages.split()) - {"libc6-dev"}).stdout.split():
        if path.startswith("/usr/include/") and path.endswith(".h"):
            (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, root / path[1:])
    (root / "usr/lib").symlink_to("/usr/lib")


@pytest.mark.slow
@pytest.mark.build_independent
def test_it_builds_against_glibc_2_28(scratch):
    sysroot = conda_prefix("sysroot_linux-64=2.28") / "x86_64-conda-linux-gnu" / "sysroot"
    make_library_root(scratch)
    flags = f"--sysroot={sysroot} -B{sysroot}/usr/lib64 -L{sysroot}/usr/lib64"
    flags += f" -isystem {scratch}/usr/include -isystem {scratch}/usr/include/x86_64-linux-gnu"
    options = [f"-DCMAKE_C_FLAGS={flags}", "-DCMAKE_BUILD_TYPE=None", "-DCMAKE_LIBRARY_ARCHITECTURE=x86_64-linux-gnu"]
    # The other libraries are this machine's, and want its own glibc.
    options += ["-DCMAKE_EXE_LINKER_FLAGS=-Wl,--allow-shlib-undefined", "-DFLIGHTREC_WERROR=ON"]
    environment = os.environ | {"PKG_CONFIG_SYSROOT_DIR": str(scratch)}
    succeeds("cmake", "-S", ROOT, "-B", scratch, "-G", "Ninja", *options, env=environment)
    succeeds("cmake", "--build", scratch, "--parallel", "2", "--", "-k", "0")
    headers = succeeds("ninja", "-C", scratch, "-t", "deps").stdout
    assert f"{sysroot}/usr/include/stdio.h" in headers
    assert not re.search(r" /usr/include/(\S+-gnu/)?(linux|bits|sys)/", headers)
    versions = re.findall(r"GLIBC_2\.(\d+)", succeeds("readelf", "--version-info", scratch / "flightrec").stdout)
    assert max(map(int, versions)) <= 28
    assert succeeds(scratch / "flightrec", "check", "crash").stdout.startswith("Script crash")


@pytest.mark.slow
@pytest.mark.build_independent
def test_the_windows_zip(scratch):
    wine.build("flightrec")
    succeeds("flock", ".lock", "cpack", "-B", scratch, cwd=wine.WINDOWS_BUILD)
    (package,) = scratch.glob("flightrec-*-windows-x64.zip")
    with zipfile.ZipFile(package) as archive:
        archive.extractall(scratch)
    folder = package.with_suffix("")
    assert (folder / "flightrec.ini").is_file() and (folder / "lua" / "flightrec.lua").is_file()

    snapshot = write_snapshot(scratch / "s", [event(1, "Acme/Failed", {"code": 503})], 1)
    with wine.Wine(scratch / "wine") as windows:
        windows.run(folder / "flightrec.exe", "pack", snapshot, "-o", scratch / "a.zip")
        shown = windows.run(folder / "flightrec.exe", "show", scratch / "a.zip").stdout
        assert "==== lua5.4.txt ====" in windows.run(folder / "flightrec.exe", "licences").stdout
    assert (folder / "licences" / "lua5.4.txt").is_file()
    assert shown == flightrec("show", snapshot).stdout == flightrec("show", scratch / "a.zip").stdout
