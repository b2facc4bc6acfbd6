"""The report's script and styles: formatter, linter and type checker."""

import re
import shutil
import subprocess

import pytest

from harness.node import TOOLS, node_modules
from harness.program import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]

PAGE = ROOT / "agent" / "report" / "page"


@pytest.mark.parametrize(
    "command",
    [
        ["prettier", "--check", "--print-width=120", "page/*.{js,ts,css}"],
        ["eslint", "--max-warnings=0", "page"],
        ["tsc", "--project", "tsconfig.json"],
    ],
    ids=lambda command: command[0],
)
def test_tool(command, scratch):
    shutil.copytree(TOOLS, scratch, dirs_exist_ok=True)
    shutil.copytree(PAGE, scratch / "page")
    (scratch / "node_modules").symlink_to(node_modules())
    program = scratch / "node_modules" / ".bin" / command[0]
    result = subprocess.run([program, *command[1:]], cwd=scratch, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_page_lists_each_module_after_those_it_imports():
    order = re.findall(r"\{\{(\w+\.js)\}\}", (PAGE / "report.html").read_text())
    assert sorted(order) == sorted(path.name for path in PAGE.glob("*.js"))
    for place, name in enumerate(order):
        assert set(re.findall(r'from "\./(\w+\.js)"', (PAGE / name).read_text())) <= set(order[:place]), name
