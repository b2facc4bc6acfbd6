"""A hundred agents on one NATS server, all on this machine, so that they share a clock."""

import concurrent.futures
import os
import signal
import statistics
import time

from bench.measure import cpu_ns, family, memory_mb, number, stage
from harness.kernel import nanoseconds
from harness.program import PROGRAM, manifest, wait_until
from harness.servers import ENVIRONMENT, Nats, settings

AGENTS = int(os.environ.get("FLIGHTREC_BENCH_AGENTS", 100))
INCIDENTS = 10
IDLE_SECONDS = 30  # One report of each agent.
RULES = """
on("App/One"):snapshot({ name = "one", cooldown = "0", max = "unlimited" })
on("App/All"):snapshot({ name = "all", after = "20s" })
"""


def start_hosts(processes, nats):
    """Each sees only its own processes, as a host would. Otherwise all would keep looking through each other's."""
    apart = processes.scratch / "apart"
    apart.write_text(f'#!/bin/sh\nexec unshare --pid --mount-proc --kill-child "{PROGRAM}" "$@"\n')
    apart.chmod(0o755)
    options = ["-e", RULES, *settings(user__size="1MB", fleet__max="unlimited", causes__record="none")]
    names = [f"host-{each}" for each in range(AGENTS)]
    return [
        processes.agent(*nats.options(name), *options, folder=name, env=ENVIRONMENT, executable=apart) for name in names
    ]


def await_saved(agents, count):
    for agent in agents:
        while len(agent.snapshots()) < count:
            assert agent.process.poll() is None, agent.log()
            time.sleep(0.2)
    return [manifest(agent.snapshots()[-1]) for agent in agents]


def pin_delays(agents, round_number):
    """From the event on one host to the pin on each of the others, in milliseconds."""
    agents[round_number % len(agents)].ask("emit", "App/One")
    saved = await_saved(agents, round_number + 1)
    assert len({each["incident"] for each in saved}) == 1
    (fired,) = [nanoseconds(each["firings"][0]["time"]) for each in saved if each["kind"] == "trigger"]
    return [(nanoseconds(each["pinned"]) - fired) / 1e6 for each in saved if each["kind"] == "fleet"]


def fleet():
    with stage() as processes, Nats(processes.scratch) as nats:
        empty = memory_mb([nats.process.pid], "VmRSS")
        agents = start_hosts(processes, nats)
        for agent in agents:
            wait_until(lambda: agent.status()["fleet"]["connected"], "the connection")
        one = family(family(agents[0].process.pid)[1])
        before, own_before = cpu_ns(nats.process.pid), cpu_ns(*one)
        time.sleep(IDLE_SECONDS)
        own_cpu = (cpu_ns(*one) - own_before) / IDLE_SECONDS / 1e7
        idle_cpu = (cpu_ns(nats.process.pid) - before) / IDLE_SECONDS / 1e7
        server_memory = memory_mb([nats.process.pid], "VmRSS") - empty
        memory = memory_mb(one, "Pss", "smaps_rollup")

        before = cpu_ns(nats.process.pid)
        delays = [delay for each in range(INCIDENTS) for delay in pin_delays(agents, each)]
        server_cpu = (cpu_ns(nats.process.pid) - before) / len(delays) / 1e3

        with concurrent.futures.ThreadPoolExecutor(len(agents)) as pool:
            list(pool.map(lambda agent: agent.ask("emit", "App/All"), agents))
        storm = await_saved(agents, INCIDENTS + 1)
        for agent in agents:
            wait_until(lambda: not agent.status()["snapshots"]["pending"], "the last snapshot")
        storm_snapshots = sum(len(agent.snapshots()) - INCIDENTS for agent in agents)
        for agent in agents:
            os.kill(family(agent.process.pid)[1], signal.SIGTERM)
            agent.wait()
    cuts = statistics.quantiles(delays, n=100, method="inclusive")
    print(f"\n{AGENTS} agents, {INCIDENTS} incidents; load average {os.getloadavg()[1]:.1f}")
    print(f"  Milliseconds from an event to another host's pin, of {len(delays)} (target: 1,000)")
    print(f"    p50 {number(cuts[49])}, p99 {number(cuts[98])}, the most {number(max(delays))}")
    print(f"  All fire at once: {storm_snapshots} snapshots, {len({each['incident'] for each in storm})} incident(s)")
    print(f"  The server: {number(server_cpu)} us of CPU for each host and incident, its report included")
    print(f"  The idle server: {number(idle_cpu)}% of a core, and {number(server_memory)} MB more than with no agent")
    print(f"  One idle agent and its children: {number(own_cpu)}% of a core, {number(memory)} MB (PSS)")
