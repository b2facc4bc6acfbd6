"""What watching requests costs: under a steady load, and under wrk."""

import contextlib
import os
import re
import select
import socket
import statistics
import subprocess
import time

from bench.dotnet import dotnet_trace_on
from bench.measure import MEGABYTE, SECONDS, column, cpu_ns, family, interleave, report, stage, written_bytes
from bench.tracers import DRAIN_SECONDS, assert_nothing_lost
from harness.program import flightrec, json_lines, require_tool
from harness.shop import Shop, shop_command

RATE, WORK_MICROSECONDS, CONNECTIONS = 1000, 1000, 8
RING_MEGABYTES = 128
DEFAULT_RINGS = ["-s", f"kernel.size={RING_MEGABYTES}MB", "-s", f"user.size={RING_MEGABYTES}MB"]
NO_CAUSES = ["slow-request", "-s", "causes.record=none"]


class Server:
    """A service of its own for each contestant, so that the runtime has compiled what that one makes it run."""

    def __init__(self, processes, *arguments, command=None, kind=Shop, stack_walk="1"):
        environment = os.environ | {"TMPDIR": str(processes.scratch), "DOTNET_EventPipeEnableStackwalk": stack_walk}
        self.shop = kind(processes.start(*(command or shop_command()), env=environment))
        self.agent, self.tracers = None, []
        if arguments:
            self.attach(processes, *arguments)

    def attach(self, processes, *arguments):
        options = {"kernel": True, "folder": f"agent{self.shop.pid}"}
        self.agent = processes.agent("--pid", self.shop.pid, *DEFAULT_RINGS, *arguments, **options)
        self.agent.wait_attached(self.shop.pid)
        self.tracers = family(self.agent.process.pid)

    def usage(self):
        return cpu_ns(self.shop.pid), cpu_ns(*self.tracers), written_bytes(*self.tracers)

    def usage_during(self, load):
        """What the load returns; the CPU ns of the service and of its tracer; and the bytes that the tracer wrote."""
        before = self.usage()
        result = load()
        time.sleep(DRAIN_SECONDS)
        return result, *(after - earlier for after, earlier in zip(self.usage(), before))

    def paused_causes(self):
        notes = " ".join(assert_nothing_lost(self.agent)["notes"])
        return re.findall(r"cause `(\w+)` (?:is|was) paused", notes)


def wrk(server, path, seconds):
    """How many requests were answered."""
    line = [require_tool("wrk"), "-t1", "-c16", f"-d{seconds}s", f"http://127.0.0.1:{server.shop.port}{path}"]
    output = subprocess.check_output(line, text=True)
    assert "Non-2xx" not in output, output
    return int(re.search(r"(\d+) requests in", output).group(1))


def paced(server, path, seconds, rate=RATE):
    """Each request's latency in ms, from when it was due. The answers have no body."""
    idle = [socket.create_connection(("127.0.0.1", server.shop.port)) for _ in range(CONNECTIONS)]
    request, count = f"GET {path} HTTP/1.1\r\nHost: shop\r\n\r\n".encode(), int(seconds * rate)
    waiting, latencies, start = {}, [], time.perf_counter()
    while len(latencies) < count:
        sent = len(latencies) + len(waiting)
        due = start + sent / rate
        pause = max(due - time.perf_counter(), 0) if idle and sent < count else None
        for connection in select.select(waiting, [], [], pause)[0]:
            assert connection.recv(4096).startswith(b"HTTP/1.1 200")
            latencies.append((time.perf_counter() - waiting.pop(connection)) * 1000)
            idle.append(connection)
        if idle and sent < count and time.perf_counter() >= due:
            waiting[idle[0]] = due
            idle.pop(0).sendall(request)
    for connection in idle:
        connection.close()
    return latencies


def warm_up(server, path):
    """The runtime compiles a method twice more, each time after 30 calls and a quiet spell."""
    for _ in range(3):
        paced(server, path, 0.5)
        time.sleep(0.3)


def steady_load():
    def run(server):
        latencies, service, tracer, written = server.usage_during(
            lambda: paced(server, f"/work/{WORK_MICROSECONDS}", SECONDS)
        )
        count = len(latencies)
        median, p99 = statistics.median(latencies), statistics.quantiles(latencies, n=100)[98]
        return (service + tracer) / count / 1000, tracer / count / 1000, median, p99, written / count

    with stage() as processes:
        servers = {
            "no tracing": Server(processes),
            "slow-request, no causes": Server(processes, *NO_CAUSES),
            "triage": Server(processes, "triage"),
        }
        for server in servers.values():
            warm_up(server, "/work/1")
        samples = interleave({name: lambda server=server: run(server) for name, server in servers.items()})
        assert not servers["triage"].paused_causes()
        history = seconds_of_history(servers["triage"])
    print(f"\n{RATE:,} requests a second, of {WORK_MICROSECONDS:,} us of work each")
    others = ("slow-request, no causes", "<=", None, "no tracing")
    report("CPU us for a request, service and agent", column(samples, 0), ("triage", "<=", 1.02, "no tracing"), others)
    report("Median latency, ms", column(samples, 2), ("triage", "<=", None, "no tracing"))
    report("p99 latency, ms", column(samples, 3), ("triage", "<=", 1.03, "no tracing"))
    del samples["no tracing"]
    report("The agent's part of that CPU, us", column(samples, 1))
    report("Bytes written to disk for a request (target with triage: 100 at most)", column(samples, 4))
    report("Seconds of history that each default ring holds with triage (target: 180 at least)", history)


def seconds_of_history(server):
    """From how fast each session's logs grow, since a ring holds its size of them."""

    def log_sizes():
        snapshot = server.agent.snapshot("--collect", "none")
        endings = {"user": (".nettrace", ".jsonl"), "kernel": (".dat", ".samples")}
        return {name: sum(each.stat().st_size for each in snapshot.rglob("*") if each.suffix in ends)
                for name, ends in endings.items()}

    before = log_sizes()
    paced(server, f"/work/{WORK_MICROSECONDS}", SECONDS)
    return {name: [RING_MEGABYTES * MEGABYTE * SECONDS / (size - before[name])] for name, size in log_sizes().items()}


def providers_of(*arguments):
    [checked] = json_lines(flightrec("check", *arguments, "--json").stdout)
    parts = ("name", "keywords", "level", "arguments")
    specs = [[each[part] for part in parts if part in each] for each in checked["records"]["providers"]]
    return ",".join(":".join(map(str, spec)) for spec in specs)


def kestrel_throughput():
    """Unless the application's environment forbids it, dotnet-trace has the runtime walk a stack for each event.
    Its sampling is busy even in an idle process, so that alone is started anew for each round."""

    def run(server, providers=None):
        with contextlib.ExitStack() as tools:
            if providers:
                server.tracers = [tools.enter_context(dotnet_trace_on(processes, server.shop.pid, providers)).pid]
            wrk(server, "/ok", 1)
            count, service, tracer, written = server.usage_during(lambda: wrk(server, "/ok", SECONDS))
        return count / SECONDS, tracer / service, tracer / count / 1000, written / count

    plain, sampling = "dotnet-trace, stack walks off", "dotnet-trace, CPU sampling"
    with stage() as processes, contextlib.ExitStack() as lasting:
        unwalked = Server(processes, stack_walk="0")
        tool = dotnet_trace_on(processes, unwalked.shop.pid, providers_of(*NO_CAUSES))
        unwalked.tracers = [lasting.enter_context(tool).pid]
        runs = {
            "no tracing": [Server(processes)],
            plain: [unwalked],
            "slow-request, no causes": [Server(processes, *NO_CAUSES)],
            sampling: [Server(processes), providers_of("triage") + ",Microsoft-DotNETCore-SampleProfiler"],
            "triage": [Server(processes, "triage")],
            "triage, no budget": [Server(processes, "triage", "-s", "causes.budget=100%", "-s", "user.size=1GB")],
        }
        contestants = {name: lambda arguments=arguments: run(*arguments) for name, arguments in runs.items()}
        interleave(contestants, 1)  # Until the runtime has compiled everything.
        samples = interleave(contestants)
        paused = {name: server.paused_causes() for name, (server, *_) in runs.items() if server.agent}
    report(
        "Kestrel's requests a second under wrk, for an empty handler",
        column(samples, 0),
        ("slow-request, no causes", ">=", 1, plain),
        ("triage", ">=", 1, sampling),
        ("triage, no budget", ">=", None, sampling),
        ("slow-request, no causes", ">=", None, "no tracing"),
        ("triage", ">=", None, "no tracing"),
    )
    del samples["no tracing"]
    report("The tracer's CPU over the server's (targets: 0.05 with no causes, 0.10 with triage)", column(samples, 1))
    report("The tracer's CPU us for a request", column(samples, 2))
    report("Bytes that it wrote to disk for a request", column(samples, 3))
    for name, causes in paused.items():
        print(f"  Causes that paused with {name}: {' '.join(causes) or 'none'}")
