"""Fixtures and the rules for skips, for every pytest suite."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from harness.agent import Processes


def pytest_collection_modifyitems(config, items):
    left_out = set()
    if not os.environ.get("FLIGHTREC_SLOW"):
        left_out.add("slow")
    if os.environ.get("FLIGHTREC_SANITIZED"):
        left_out.add("build_independent")
    unwanted = [item for item in items if any(item.get_closest_marker(name) for name in left_out)]
    config.hook.pytest_deselected(items=unwanted)
    items[:] = [item for item in items if item not in unwanted]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if not report.skipped:
        return
    reason = report.longrepr[2].removeprefix("Skipped: ")
    if os.environ.get("FLIGHTREC_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"would be skipped: {reason}"
    elif log := os.environ.get("FLIGHTREC_SKIP_LOG"):
        with open(log, "a", encoding="utf-8") as file:
            file.write(f"{item.nodeid}: {reason}\n")


@pytest.fixture
def scratch():
    """A new folder with a short path, since a Unix socket's path is limited."""
    folder = Path(tempfile.mkdtemp(prefix="fr-"))
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def processes(scratch):
    """Starts agents and applications, and ends those that a test leaves running."""
    started = Processes(scratch)
    yield started
    started.end_all()
