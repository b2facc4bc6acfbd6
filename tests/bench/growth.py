"""Ten times the ring, the rules, the processes, the live keys, the threads, the requests and the snapshot."""

import json
import time

from bench.measure import ROUNDS, column, cpu_ns, cpu_of_command, family, interleave, memory_mb, report, stage
from bench.requests import Server, paced, warm_up
from bench.tracers import DRAIN_SECONDS, GETPPID, Load, assert_nothing_lost, start_flightrec
from harness.agent import unique_name
from harness.dotnet import renamed_app
from harness.orders import Orders
from harness.program import PROGRAM, wait_until
from harness.samples import start_hot


def ring(megabytes):
    with stage() as processes:
        load = Load(processes)
        agent = start_flightrec(processes, load, GETPPID, size=f"{megabytes}MB")
        load.run(f"getppid {megabytes * 55_000}")
        before = cpu_ns(agent.process.pid)
        log = agent.snapshot() / "kernel.dat"
        used = cpu_ns(agent.process.pid) - before
        copying = cpu_of_command("sh", "-c", 'cp "$0" "$1" && sync "$1"', log, processes.scratch / "copy")
        return used / 1e6, memory_mb(family(agent.process.pid)), copying * 1000


def rules(count):
    script = "\n".join(f'on("kernel/{GETPPID}", {{ __syscall_nr = {-n} }}):snapshot()' for n in range(1, count + 1))
    with stage() as processes:
        load = Load(processes)
        agent = start_flightrec(processes, load, GETPPID, "-e", script)
        used = load.cpu_during("getppid 500000 250000", agent.process.pid)
        assert_nothing_lost(agent)
        return used / 1e6, memory_mb(family(agent.process.pid))


def attached(count):
    with stage() as processes:
        name = unique_name("Orders")
        program = renamed_app("Orders", name, processes.scratch)
        apps = [Orders(processes.start("dotnet", program)) for _ in range(count)]
        rule = 'on("Acme-Orders/Tick", { n = -1 }):snapshot()'
        agent = processes.agent("--target", name, "-s", "agent.max_processes=20", "-e", rule)
        wait_until(lambda: len(agent.status()["processes"]) == count, "every attachment")
        pids = family(agent.process.pid)
        before = cpu_ns(*pids)
        for app in apps:
            app.send("ticks 30000 10000")
        for app in apps:
            app.wait_done()
        time.sleep(DRAIN_SECONDS)
        assert assert_nothing_lost(agent)["rules"][0]["seen"] == 30000 * count
        return (cpu_ns(*pids) - before) / 1e6, memory_mb(pids)


def keys(count):
    rule = 'span({ start = "App/Start", stop = "App/Stop", key = "id" }):slower("1h"):snapshot()'
    with stage() as processes:
        agent = processes.agent("-e", rule)
        pids = family(agent.process.pid)
        before = cpu_ns(*pids)
        for first in range(0, count, 5000):
            starts = ({"provider": "App", "event": "Start", "fields": {"id": n}} for n in range(first, first + 5000))
            agent.ask("emit", "-", input="\n".join(map(json.dumps, starts)))
        wait_until(lambda: agent.rule("inline")["seen"] == count, "every start")
        assert assert_nothing_lost(agent)["healthy"]
        return (cpu_ns(*pids) - before) / 1e6, memory_mb(pids)


def threads(count):
    with stage() as processes:
        hot = start_hot(processes)
        hot.do(f"idle {count}")
        agent = processes.agent("triage", "--pid", hot.pid, kernel=True)
        agent.wait_attached(hot.pid)
        pids = family(agent.process.pid)
        before = cpu_ns(*pids)
        hot.do("burn 3000")
        agent.snapshot()
        return (cpu_ns(*pids) - before) / 1e6, memory_mb(pids)


def request_rate(rate):
    with stage() as processes:
        server = Server(processes, "triage")
        warm_up(server, "/work/1")
        _, _, used, _ = server.usage_during(lambda: paced(server, "/work/1", 3, rate))
        assert_nothing_lost(server.agent)
        return used / 1e6, memory_mb(server.tracers)


def reading(requests):
    with stage() as processes:
        server = Server(processes, "triage")
        paced(server, "/work/1", requests / 10_000, 10_000)
        snapshot = server.agent.snapshot()
        commands = [["explain"], ["verify"], *([name, "-o", processes.scratch / name] for name in ("report", "pack"))]
        return (sum(cpu_of_command(PROGRAM, *command, snapshot) for command in commands) * 1000,)


def growth():
    for measure, small, unit, work, memory_bound in (
        (ring, 32, "MB of ring", "CPU ms for a snapshot, whose wall time is the disk's", 1.25),
        (rules, 10, "rules", "CPU ms for 500,000 events", 10),
        (attached, 2, "processes", "CPU ms for 30,000 events from each process", 10),
        (keys, 10_000, "live keys", "CPU ms to open the spans", 10),
        (threads, 100, "threads", "CPU ms with triage for 3 s of one busy thread, and a snapshot", 10),
        (request_rate, 500, "requests a second", "CPU ms with triage for 3 s of requests", 10),
        (reading, 5_000, "requests in a snapshot", "CPU ms for explain, verify, report and pack", None),
    ):
        few, many = f"{small:,} {unit}", f"{10 * small:,} {unit}"
        samples = interleave({few: lambda: measure(small), many: lambda: measure(10 * small)}, min(ROUNDS, 3))
        report(work, column(samples, 0), (many, "<=", 10, few))
        if memory_bound:
            report("Peak resident MB in the same runs", column(samples, 1), (many, "<=", memory_bound, few))
        if measure is ring:
            report("CPU ms for cp and sync of the same logs", column(samples, 2), (many, "<=", None, few))
