"""What `explain` costs on a full ring of a real service."""

import contextlib
import os
import re
import subprocess
import time
from pathlib import Path

from bench.measure import ROUNDS, column, interleave, report, stage
from harness.corpus import partner, start_faults
from harness.program import PROGRAM, manifest, require_tool
from harness.store import postgresql


def measure(snapshot):
    began, spent, peaks = time.monotonic(), sum(os.times()[2:4]), {}
    with subprocess.Popen([PROGRAM, "explain", snapshot], stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            with contextlib.suppress(OSError, TypeError):  # It has just ended.
                for pid in [process.pid, *Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()]:
                    peaks[pid] = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
            time.sleep(0.005)
        assert "Acme.Prices.Refresh held" in process.stdout.read() and len(peaks) > 1
    return time.monotonic() - began, sum(os.times()[2:4]) - spent, sum(peaks.values())


def explain_cost():
    with stage() as processes, partner() as address, postgresql() as database:
        shop = start_faults(processes, [address, database])
        agent = processes.agent("triage", "--pid", shop.pid, "-s", "user.size=128MB", "-s", "snapshots.after=1s")
        agent.wait_attached(shop.pid)
        load = [require_tool("wrk"), "-t1", "-c8", "-d5s", f"http://127.0.0.1:{shop.port}/browse"]
        while not agent.status()["sessions"]["user"]["wrapped"]:
            subprocess.run(load, check=True, capture_output=True)
        known = len(agent.snapshots())
        shop.get("/refresh")
        shop.send("/checkout")
        snapshot = agent.wait_snapshots(known + 1)[-1]
        agent.stop()

        size = sum(each["bytes"] for each in manifest(snapshot)["files"]) / 2**20
        samples = interleave({f"{size:.0f} MB": lambda: measure(snapshot)}, min(ROUNDS, 3))
    report("Seconds that explain takes (aim: 5)", column(samples, 0))
    report("Its CPU seconds", column(samples, 1))
    report("Peak resident MB, with its worker (aim: 200)", column(samples, 2))
