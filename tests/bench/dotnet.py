"""The user session beside dotnet-trace and TraceEvent."""

import contextlib
import os
import signal
import subprocess
import time

from bench.measure import column, cpu_ns, cpu_of_command, family, interleave, memory_mb, report, stage
from bench.tracers import DRAIN_SECONDS, assert_nothing_lost
from harness.dotnet import dotnet_app
from harness.orders import dotnet_trace_command, eventpipe_sessions, only_log, start_orders
from harness.program import PROGRAM, wait_until

EVENTS = 5_000_000
WARM_UP = 500_000


def without_stacks(processes):
    return os.environ | {"TMPDIR": str(processes.scratch), "DOTNET_EventPipeEnableStackwalk": "0"}


@contextlib.contextmanager
def dotnet_trace_on(processes, pid, providers, *options):
    line = [*dotnet_trace_command(), "collect", "-p", pid, "--providers", providers, *options]
    environment = without_stacks(processes) | {"DOTNET_ROLL_FORWARD": "Major", "DOTNET_EnableDiagnostics": "0"}
    output = processes.scratch / f"{pid}.nettrace"
    tool = processes.start(*line, "-o", output, env=environment, stdout=subprocess.DEVNULL)
    wait_until(lambda: eventpipe_sessions(pid), "dotnet-trace's session")
    yield tool
    assert tool.poll() is None
    tool.send_signal(signal.SIGINT)
    tool.wait()


def cost_of_ticks(orders, pid):
    """CPU ns for one event and peak MB, of a recorder and its children, once it is warm."""
    orders.do(f"ticks {WARM_UP} 1000000")
    time.sleep(DRAIN_SECONDS)
    pids = family(pid)
    before = cpu_ns(*pids)
    orders.do(f"ticks {EVENTS} 1000000")
    # It may lag behind the application, so wait until it has gone quiet.
    used = cpu_ns(*pids)
    while time.sleep(DRAIN_SECONDS) or cpu_ns(*pids) - used > 0.1 * DRAIN_SECONDS * 1e9:
        used = cpu_ns(*pids)
    return (used - before) / EVENTS, memory_mb(pids)


def eventsource_cost():
    def of_flightrec():
        with stage() as processes:
            orders = start_orders(processes, env=without_stacks(processes))
            rule = 'on("Acme-Orders/Tick", { n = -1 }):snapshot()'
            agent = processes.agent("--pid", orders.pid, "-s", "user.size=128MB", "-e", rule)
            cost = cost_of_ticks(orders, agent.process.pid)
            assert assert_nothing_lost(agent)["rules"][0]["seen"] == WARM_UP + EVENTS
            return cost

    def of_dotnet_trace():
        stopping = ["--stopping-event-provider-name", "Acme-Orders", "--stopping-event-event-name", "Tick"]
        with stage() as processes:
            orders = start_orders(processes, env=without_stacks(processes))
            options = [*stopping, "--stopping-event-payload-filter", "n:-1"]
            with dotnet_trace_on(processes, orders.pid, "Acme-Orders", *options) as tool:
                return cost_of_ticks(orders, tool.pid)

    samples = interleave({"dotnet-trace collect": of_dotnet_trace, "flightrec": of_flightrec})
    target = ("flightrec", "<=", 0.25, "dotnet-trace collect")
    report("Recorder CPU ns for one EventSource event at 1,000,000 a second, with a rule", column(samples, 0), target)
    report("Peak resident MB in the same runs", column(samples, 1), target)


def verify_speed():
    with stage() as processes:
        orders = start_orders(processes, env=without_stacks(processes))
        agent = processes.agent("--pid", orders.pid, "-s", "user.size=256MB", "--provider", "Acme-Orders")
        orders.do("ticks 10000000 1000000")
        log = only_log(agent.snapshot())
        assert_nothing_lost(agent)
        agent.stop()
        contestants = {
            "TraceEvent": lambda: cpu_of_command("dotnet", dotnet_app("ReferenceReader"), log, "--count"),
            "flightrec verify": lambda: cpu_of_command(PROGRAM, "verify", log),
        }
        samples = interleave(contestants)
    report("CPU seconds to read a .nettrace of 10,000,000 events", samples, ("TraceEvent", ">=", 3, "flightrec verify"))
