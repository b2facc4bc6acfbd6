"""What a host feels of the agent: its idle cost, the delay to a firing, and a pause during a snapshot."""

import random
import statistics
import time

from bench.measure import MEGABYTE, column, interleave, memory_mb, number, report, stage
from bench.requests import NO_CAUSES, Server
from bench.tracers import GETPPID, Load, start_flightrec
from harness.kernel import nanoseconds
from harness.orders import start_orders
from harness.program import dump
from harness.quirks import attach_quirks

SETTLING_SECONDS, IDLE_SECONDS = 45, 60
FIRINGS = 200


def idle_cost():
    """They idle together. The time is chosen to lie between two rundowns, which come ever more rarely."""
    with stage() as processes:
        servers = {
            "no rule": Server(processes, "-s", "causes.record=none"),
            "slow-request, no causes": Server(processes, *NO_CAUSES),
            "triage": Server(processes, "triage"),
        }
        time.sleep(SETTLING_SECONDS)
        before = {name: server.usage() for name, server in servers.items()}
        time.sleep(IDLE_SECONDS)
        samples = {}
        for name, server in servers.items():
            _, cpu, written = ((now - then) / IDLE_SECONDS for now, then in zip(server.usage(), before[name]))
            samples[name] = [(cpu / 1e7, memory_mb(server.tracers, "Pss", "smaps_rollup"), written * 86400 / MEGABYTE)]
    report("Idle CPU in % of a core, with both sessions on one Kestrel server (target: 0.1)", column(samples, 0))
    report("Idle memory in MB, with shared pages divided among those who share them (target: 15)", column(samples, 1))
    report("Idle writes to disk, in MB a day (target: 50)", column(samples, 2))


def print_delays(name, agent, cause):
    """The rule notes its event's time, and the agent stamps a note as it does a firing: on arrival."""
    pace = random.Random(1)
    for _ in range(FIRINGS):
        cause()
        time.sleep(pace.uniform(0.02, 0.13))
    time.sleep(1)
    notes = dump(agent.snapshot(), "--event", "flightrec/note")
    delays = [(nanoseconds(note["time"]) - int(note["fields"]["text"])) / 1e6 for note in notes]
    assert len(delays) == FIRINGS
    percentiles = statistics.quantiles(delays, n=100, method="inclusive")
    print(f"  {name:<34}{number(percentiles[49]):>10}{number(percentiles[98]):>10}", flush=True)


def firing_delay():
    rule = 'on("%s"):each(function(e) note(tostring(e.time)) end)'
    print(f"\nMilliseconds from an event to its firing, p50 and p99 of {FIRINGS}")
    with stage() as processes:
        load = Load(processes)
        agent = start_flightrec(processes, load, GETPPID, "-e", rule % f"kernel/{GETPPID}")
        print_delays("kernel event (aim: 50)", agent, lambda: load.run("getppid 1"))
    with stage() as processes:
        orders = start_orders(processes)
        agent = processes.agent("--pid", orders.pid, "-e", rule % "Acme-Orders/Tick", kernel=True)
        print_delays("EventSource (aim: 100 + 250)", agent, lambda: orders.do("ticks 1"))
    with stage() as processes:
        agent = processes.agent("-e", rule % "App/Tick", kernel=True)
        print_delays("emit", agent, lambda: agent.ask("emit", "App/Tick"))


def snapshot_pause():
    def longest_gap(stacks, takes_snapshot):
        with stage() as processes:
            orders = start_orders(processes)
            options = ["--provider", "Acme-Orders", "-s", f"user.stacks={stacks}", "-s", "user.size=64MB"]
            agent = processes.agent("--pid", orders.pid, *options, kernel=True)
            orders.send("ticks 15000 5000")
            time.sleep(1.5)
            if takes_snapshot:
                agent.snapshot()
            orders.wait_done()
            times = [nanoseconds(each["time"]) for each in dump(agent.snapshot(), "--event", "Acme-Orders/Tick")][5000:]
            return max(later - earlier for earlier, later in zip(times, times[1:])) / 1e6

    contestants = {
        "no snapshot": lambda: longest_gap("no", False),
        "a snapshot": lambda: longest_gap("no", True),
        "a snapshot with method rundown": lambda: longest_gap("yes", True),
    }
    report("Longest ms between the events of a thread that writes 5,000 a second", interleave(contestants))

    def stacks_pause(threads):
        with stage() as processes:
            app, agent = attach_quirks(processes)
            app.do(f"park {threads}")
            events = dump(agent.snapshot())
            assert sum(each["event"] == "ThreadSample" for each in events) > threads
            signs = {"GCSuspendEEBegin": -1, "GCRestartEEEnd": 1}
            return sum(signs.get(each["event"], 0) * nanoseconds(each["time"]) for each in events) / 1e6

    contestants = {f"{count} threads": lambda count=count: stacks_pause(count) for count in (100, 1000)}
    report("The ms for which the runtime holds its threads for one round of their stacks", interleave(contestants))
