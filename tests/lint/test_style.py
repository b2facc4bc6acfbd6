"""The linters and type checkers, and the rules of the project's layout."""

import collections
import graphlib
import os
import re
import subprocess
import sys

import pytest

from harness.conda import conda_prefix
from harness.dotnet import QUIET
from harness.program import ROOT, require_tool
from harness.sources import source_files

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]

# A folder may include only itself and those before it.
LAYERS = re.findall(r"^\| `(?:agent/)?(\w+)/` \|", (ROOT / "docs" / "architecture.md").read_text(), re.MULTILINE)


def passes(*command, **options):
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_clang_format():
    passes(require_tool("clang-format"), "--dry-run", "--Werror", *source_files(".c", ".h"))


def test_luacheck():
    passes(require_tool("luacheck"), "--no-color", "--quiet", *source_files(".lua"))


def test_lua_types(scratch):
    server = conda_prefix("lua-language-server") / "bin" / "lua-language-server"
    options = [f"--logpath={scratch}", f"--metapath={scratch / 'meta'}", f"--configpath={ROOT / '.luarc.json'}"]
    for folder in ("lua", "triggers"):
        assert "no problems found" in passes(server, f"--check={ROOT / folder}", "--checklevel=Warning", *options)


def test_shellcheck():
    scripts = [path for path in source_files("") if re.match(rb"#!.*\b(ba)?sh\b", (ROOT / path).read_bytes())]
    passes(require_tool("shellcheck"), "--external-sources", *scripts, *source_files(".sh", ".bash"))


def test_flake8():
    pytest.importorskip("flake8")
    passes(sys.executable, "-m", "flake8", *source_files(".py"))


@pytest.mark.parametrize("folder", ["tests/apps", "scripts/demo-service"])
def test_csharp_format(folder):
    command = [require_tool("dotnet"), "format", "whitespace", folder, "--folder", "--verify-no-changes"]
    passes(*command, env=os.environ | QUIET)


def test_includes_point_down_the_layers():
    assert {folder.name for folder in (ROOT / "agent").iterdir() if folder.is_dir()} <= set(LAYERS)
    faults = []
    for path in source_files(".c", ".h"):
        own = path.removeprefix("agent/").split("/")[0]
        if own in LAYERS:
            used = re.findall(r'^#include "(\w+)/', (ROOT / path).read_text(), re.MULTILINE)
            faults += [f"{path} includes {other}/" for other in used if LAYERS.index(other) > LAYERS.index(own)]
    assert not faults


def test_modules_do_not_include_each_other_in_a_circle():
    """A module is a header with the source file of the same name."""
    uses = collections.defaultdict(set)
    for path in source_files(".c", ".h"):
        module = path.removeprefix("agent/")[:-2]
        if module.startswith(("script/", "incident/", "control/", "recorder/")):
            uses[module] |= set(re.findall(r'^#include "(.+)\.h"', (ROOT / path).read_text(), re.MULTILINE)) - {module}
    assert len(uses) > 20
    graphlib.TopologicalSorter(uses).prepare()


def test_platform_conditionals_stay_in_the_os_folder():
    conditional = re.compile(r"^#\s*(if|elif).*(_WIN32|__linux__)", re.MULTILINE)
    product = [path for path in source_files(".c", ".h") if not path.startswith(("agent/os/", "tests/"))]
    assert not [path for path in product if conditional.search((ROOT / path).read_text())]
