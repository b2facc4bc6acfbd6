"""What each cause adds to the thing that it records. agent/builtin/causes.c takes its figures from here."""

import os
import statistics

from bench.measure import interleave, number, stage
from bench.requests import Server
from harness.store import Store, postgresql, store_command

VERSION = os.environ.get("FLIGHTREC_BENCH_DOTNET")
UNLIMITED = ["-s", "causes.budget=100%", "-s", "user.size=1GB"]


def cause_costs():
    """One service is traced with each cause in turn, and one never."""
    print("\nCPU us that a cause adds                     untraced   service     agent")
    with postgresql() as postgres, stage() as processes:
        command = store_command(VERSION, logs="quiet", postgres=postgres)
        plain, traced = (Server(processes, command=command, kind=Store) for _ in range(2))
        other = Server(processes).shop.port
        for cause, loops in {
            "samples": {"an await": ("/loop/%d/await", 100_000)},
            "waits": {"a blocking wait": ("/loop/%d/wait", 10_000)},
            "calls": {
                "an HTTP call": (f"/loop/%d/call/{other}", 2000),
                "an Npgsql query": ("/loop/%d/query/npgsql", 2000),
                "an EF Core query": ("/loop/%d/query/ef-npgsql", 1000),
            },
            "logs": {"a warning": ("/loop/%d/log", 20_000), "an exception": ("/alike/%d", 4000)},
            "allocations": {"a megabyte": ("/loop/%d/allocate", 1000)},
        }.items():
            traced.attach(processes, "-s", f"causes.record={cause}", *UNLIMITED)
            for name, (path, times) in loops.items():
                print_cost(f"{cause}: {name}", plain, traced, path % times, times * (2 if "alike" in path else 1))
            traced.agent.stop()


def print_cost(name, plain, traced, path, times):
    def run(server):
        _, service, agent, _ = server.usage_during(lambda: server.shop.text(path))
        return service / times / 1000, agent / times / 1000

    contestants = {"plain": lambda: run(plain), "traced": lambda: run(traced)}
    interleave(contestants, 2)  # Until the runtime has compiled everything.
    medians = ([statistics.median(each) for each in zip(*runs)] for runs in interleave(contestants).values())
    (alone, _), (service, agent) = medians
    print(f"  {name:<40}" + "".join(f"{number(each):>10}" for each in (alone, service - alone, agent)), flush=True)
