"""What `explain` costs on a full ring of a real service."""

import subprocess

from bench.measure import ROUNDS, column, interleave, report, stage
from harness.corpus import partner, start_faults
from harness.program import PROGRAM, manifest, require_tool
from harness.store import postgresql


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

        def run():
            """GNU time gives the larger of the program's and its worker's memory."""
            result = subprocess.run(["time", "-f", "%e %U %S %M", PROGRAM, "explain", snapshot], capture_output=True,
                                    text=True, check=True)
            assert "Acme.Prices.Refresh held" in result.stdout, result.stdout
            elapsed, user, system, kilobytes = map(float, result.stderr.split()[-4:])
            return elapsed, user + system, kilobytes / 1024

        size = sum(each["bytes"] for each in manifest(snapshot)["files"]) / 2**20
        samples = interleave({f"{size:.0f} MB": run}, min(ROUNDS, 3))
    report("Seconds that explain takes (aim: 5)", column(samples, 0))
    report("Its CPU seconds", column(samples, 1))
    report("Peak MB of the larger of its two processes (aim: 200 together)", column(samples, 2))
