"""Measures flightrec beside its peers. Run it through scripts/bench."""

import argparse
import os
import platform
import re
from pathlib import Path

import pytest

from bench import causes, dotnet, feel, fleet, growth, kernel, machine, reading, requests, samples
from bench.soak import soak

MEASURES = {
    "slowdown": kernel.slowdown,
    "kernel-cpu": kernel.recorder_cpu,
    "snapshot": kernel.snapshot_time,
    "history": kernel.history,
    "dump": kernel.dump_speed,
    "eventsource": dotnet.eventsource_cost,
    "verify": dotnet.verify_speed,
    "steady": requests.steady_load,
    "kestrel": requests.kestrel_throughput,
    "causes": causes.cause_costs,
    "idle": feel.idle_cost,
    "delay": feel.firing_delay,
    "pause": feel.snapshot_pause,
    "explain": reading.explain_cost,
    "samples": samples.sample_cost,
    "samples-idle": samples.idle_cost,
    "stacks": samples.stacks_pause,
    "growth": growth.growth,
    "machine": machine.machine_scope,
    "fleet": fleet.fleet,
}


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__.split(".")[0])
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=f"by default all of: {' '.join(MEASURES)}")
    parser.add_argument("--soak", type=float, metavar="MINUTES", help="run the soak instead")
    arguments = parser.parse_args()
    if unknown := set(arguments.measures) - set(MEASURES):
        parser.error(f"no such measure: {' '.join(unknown)}")
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{os.cpu_count()} x {model.group(1) if model else platform.machine()}, Linux {platform.release()}")
    if arguments.soak:
        soak(arguments.soak)
        return
    print("Each figure is a median, with the least and the most in parentheses.")
    for name in arguments.measures or MEASURES:
        try:
            MEASURES[name]()
        except pytest.skip.Exception as reason:
            print(f"\n{name} is skipped: {reason}")


main()
