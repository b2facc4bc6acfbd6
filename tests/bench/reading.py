"""What `explain` costs on a full ring of a real service."""

import contextlib
import subprocess
import time

from bench.measure import ROUNDS, column, cpu_of_command, family, interleave, memory_mb, report, stage
from harness.corpus import partner, start_faults
from harness.program import PROGRAM, manifest, require_tool
from harness.store import postgresql


def measure(snapshot):
    began = time.monotonic()
    cpu = cpu_of_command(PROGRAM, "explain", snapshot)
    elapsed, peaks = time.monotonic() - began, {}
    with subprocess.Popen([PROGRAM, "explain", snapshot], stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            with contextlib.suppress(OSError):  # It has just ended.
                peaks |= {pid: max(peaks.get(pid, 0), memory_mb([pid])) for pid in family(process.pid)}
        assert "Acme.Prices.Refresh held" in process.stdout.read() and len(peaks) > 1
    return elapsed, cpu, sum(peaks.values())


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
