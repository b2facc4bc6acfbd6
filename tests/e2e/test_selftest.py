"""`selftest` on Linux. It traces only itself."""

import json
import os

from harness.program import flightrec, require_tracefs


def results(*options, status=0):
    report = json.loads(flightrec("selftest", "--json", *options, status=status).stdout)
    assert report["ok"] == (status == 0)
    return {check["check"]: check["result"] for check in report["checks"]}


def test_passes_every_step_and_leaves_nothing(scratch):
    require_tracefs()
    steps = ("start", "rule", "wrap", "decode", "stop")
    assert results("--in", scratch) == {f"{session} {step}": "pass" for session in ("user", "kernel") for step in steps}
    assert not os.listdir(scratch)


def test_a_folder_that_cannot_be_made_is_named(scratch):
    (scratch / "file").touch()
    assert str(scratch / "file") in flightrec("selftest", "--in", scratch / "file", status=1).stderr
