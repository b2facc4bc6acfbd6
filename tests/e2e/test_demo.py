"""scripts/demo, with each of its services."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.program import PROGRAM, ROOT, dump, flightrec, manifest, require_tool, require_tracefs

pytestmark = pytest.mark.slow
CULPRITS = {"dotnet": "Acme.Prices.Refresh held", "probes": "reprice_everything", "lines": "reprice_everything"}


def run_demo(scratch, service, prefix=()):
    environment = os.environ | {"FLIGHTREC": str(PROGRAM), "TMPDIR": str(scratch), "DEMO_SERVICE": service}
    result = subprocess.run([*prefix, ROOT / "scripts" / "demo"], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    ending = r"Snapshots: (.*)\n +(.*)\nReport: +(.*)\n\n== flightrec explain\n((?s:.*))"
    snapshot, triaged, report, explained = re.search(ending, result.stdout).groups()
    assert explained == flightrec("explain", triaged).stdout
    assert CULPRITS[service] in explained.splitlines()[0]
    flightrec("verify", snapshot)
    assert manifest(snapshot)["firings"][0]["reason"].endswith("got 503")
    assert CULPRITS[service] in Path(report).read_text()
    return result.stdout, snapshot


@pytest.mark.parametrize(("service", "words"), [("dotnet", "real ASP.NET Core"), ("probes", "real USDT probes")])
def test_both_logs_show_the_fault(scratch, service, words):
    require_tracefs()
    if service == "dotnet":
        require_tool("dotnet")
    output, snapshot = run_demo(scratch, service)
    assert words in output
    assert re.search(r" kernel .*sys_exit_openat.*ret=-2", output)
    assert re.search(r" user .*orders/failed", output, re.IGNORECASE)
    assert any("unlink" in event["event"] for event in dump(snapshot))


def test_works_without_the_right_to_trace(scratch):
    # Root owns a tracefs that is mounted already, and needs no capability to use it.
    unmounted = ["unshare", "--mount", "sh", "-c", 'umount --all --lazy --types tracefs,debugfs; exec "$@"', "sh"]
    powerless = [*unmounted, require_tool("setpriv"), "--bounding-set=-all", "--inh-caps=-all"]
    output, snapshot = run_demo(scratch, "lines", powerless if os.geteuid() == 0 else ())
    assert "No kernel session here" in output and "flightrec emit" in output
    assert list(manifest(snapshot)["sessions"]) == ["user"]
