"""`triage` on a busy service, with process churn, spans that never end, constant firing and reloads. Memory and
descriptors are sampled."""

import itertools
import json
import os
import threading
import time
from pathlib import Path

from bench.measure import family, memory_mb, stage
from bench.requests import Server, paced
from harness.agent import unique_name
from harness.dotnet import renamed_app
from harness.orders import Orders
from harness.program import flightrec

STEADY = """
on("Acme-Orders/Failed"):snapshot({ name = "failed", cooldown = "0", max = "unlimited", after = "100ms" })
span({ start = "App/Start", stop = "App/Stop", key = "id" }):slower("10h"):snapshot({ name = "endless" })
on("dotnet.exception"):by("pid"):count(1000, "10h"):snapshot({ name = "burst" })
metric("process.memory"):above("100GB"):snapshot({ name = "large" })
"""
CHANGING = 'on("Extra-%d/Event"):snapshot({ name = "changing" })'
SAMPLES, REQUESTS_A_SECOND, SECONDS_A_TURN = 12, 200, 2


def churn_once(processes, agent, program, turn):
    app = Orders(processes.start("dotnet", program, env=os.environ | {"TMPDIR": str(processes.scratch)}))
    agent.wait_attached(app.pid)
    app.do("ticks 50000", "throw", "gc", "fail 503")
    ids = range(turn * 5000, (turn + 1) * 5000)
    starts = ({"provider": "App", "event": "Start", "fields": {"id": n}} for n in ids)
    agent.ask("emit", "-", input="\n".join(map(json.dumps, starts)))
    (processes.scratch / "changing.lua").write_text(CHANGING % (turn % 50))
    agent.ask("reload")
    if turn % 3 == 0:
        app.process.kill()
    app.process.communicate()
    processes.others.remove(app.process)


def serve_until(server, is_over):
    while not is_over.is_set():
        paced(server, "/work/100", 1, REQUESTS_A_SECOND)


def print_sample(agent, minutes, turn):
    pids = family(agent.process.pid)
    descriptors = sum(len(list(Path(f"/proc/{pid}/fd").iterdir())) for pid in pids)
    disk = sum(path.stat().st_size for path in agent.folder.glob("*.*") if path.is_file())
    own, workers = memory_mb(pids[:1], "VmRSS"), memory_mb(pids[1:], "VmRSS")
    saved = agent.status()["snapshots"]["saved"]
    print(f"{minutes:7.1f}{turn:11}{saved:11}{own:10.1f}{workers:12.1f}{descriptors:13}{disk >> 20:10}", flush=True)


def soak(minutes):
    with stage() as processes:
        name = unique_name("Orders")
        program = renamed_app("Orders", name, processes.scratch)
        (processes.scratch / "changing.lua").write_text(CHANGING % 0)
        server, is_over = Server(processes), threading.Event()
        options = ["--target", name, "--pid", server.shop.pid, "-s", "snapshots.max_total=200MB"]
        agent = processes.agent(*options, "triage", "-e", STEADY, processes.scratch / "changing.lua", kernel=True)
        client = threading.Thread(target=serve_until, args=(server, is_over), daemon=True)
        client.start()
        print("Minutes  Processes  Snapshots  Agent MB  Workers MB  Descriptors  Rings MB")
        start, sample = time.monotonic(), 1
        for turn in itertools.count(1):
            churn_once(processes, agent, program, turn)
            time.sleep(max(start + turn * SECONDS_A_TURN - time.monotonic(), 0))
            elapsed = (time.monotonic() - start) / 60
            if elapsed >= minutes * sample / SAMPLES:
                # Sampled at rest, so that a snapshot under way does not count as growth.
                agent.snapshot()
                print_sample(agent, elapsed, turn)
                sample += 1
            if elapsed >= minutes:
                break
        assert client.is_alive()
        is_over.set()
        client.join()
        print("Requests seen:", agent.rule("triage-slow-request")["seen"])
        print(agent.ask("why", "endless").stdout, *agent.status()["problems"], sep="\n")
        assert agent.stop() == 0
        for snapshot in agent.snapshots():
            flightrec("verify", snapshot)
