"""The kernel session beside a bare tracefs instance, perf and trace-cmd."""

import os
import subprocess
import time

from bench.measure import MEGABYTE, ROUNDS, cpu_of_command, interleave, report, stage
from bench.tracers import GETPPID, LOAD_CPU, SWITCH, TOOLS, Load
from bench.tracers import assert_nothing_lost, bare_instance, perf_record, start_flightrec
from harness.program import PROGRAM, manifest, require_tool
from harness.ring import FRAME, chunks_in

EVENTS = 3_000_000
PACED = f"getppid {EVENTS} 1000000"
# Enough to wrap a 16 MB file, so that the first touch of its pages is not what is measured.
WARM_UP = 1_000_000
HANDLER = "function(e) if e.__syscall_nr == -1 then snapshot() end end"


def slowdown():
    def under(tracer, event, command, count):
        def run():
            with stage() as processes:
                load = Load(processes)
                if tracer == "bare":
                    with bare_instance(processes, load, event, 65280):
                        return load.run(command) / count
                if tracer == "perf":
                    with perf_record(processes, load, event, "--overwrite", "-m", "64M"):
                        return load.run(command) / count
                agent = start_flightrec(processes, load, event) if tracer else None
                taken = load.run(command)
                if agent:
                    assert_nothing_lost(agent)
                return taken / count

        return run

    names = {"untraced": None, "bare instance": "bare", "perf record --overwrite": "perf", "flightrec": "flightrec"}
    for word, event, count, bound in (("getppid", GETPPID, 2_000_000, 1.10), ("pingpong", SWITCH, 100_000, None)):
        contestants = {name: under(tracer, event, f"{word} {count}", count) for name, tracer in names.items()}
        targets = [("flightrec", "<=", bound, "bare instance"), ("flightrec", "<=", bound and 1, list(names)[2])]
        report(f"The workload's ns for one {word}", interleave(contestants, 2 * ROUNDS - 1), *targets)


def when_warm(load, pid):
    load.cpu_during(f"getppid {WARM_UP} 1000000", pid)
    return load.cpu_during(PACED, pid)


def recorder_cpu():
    def flightrec(*arguments):
        with stage() as processes:
            load = Load(processes)
            agent = start_flightrec(processes, load, GETPPID, *arguments, size="16MB")
            used = when_warm(load, agent.process.pid)
            assert all(rule["seen"] == WARM_UP + EVENTS for rule in assert_nothing_lost(agent)["rules"])
            return used / EVENTS

    def bare_loop():
        with stage() as processes:
            load = Load(processes)
            with bare_instance(processes, load, GETPPID, 8192) as instance:
                pipe = instance / f"per_cpu/cpu{LOAD_CPU}/trace_pipe_raw"
                drain = processes.start(TOOLS / "bench_bare_drain", pipe, processes.scratch / "ring")
                used = when_warm(load, drain.pid)
                assert drain.poll() is None
                drain.kill()
                drain.wait()
                return used / EVENTS

    def perf():
        with stage() as processes:
            load = Load(processes)
            with perf_record(processes, load, GETPPID) as recorder:
                return when_warm(load, recorder.pid) / EVENTS

    source = f'on("kernel/{GETPPID}"'
    bare_lua = [TOOLS / "bench_bare_lua", f"return {HANDLER}"]
    samples = interleave(
        {
            "bare read-and-write loop": bare_loop,
            "perf record": perf,
            "flightrec": flightrec,
            "flightrec, a match rejects": lambda: flightrec("-e", source + ", { __syscall_nr = -1 }):snapshot()"),
            "flightrec, a Lua handler": lambda: flightrec("-e", f"{source}):each({HANDLER})"),
            "bare lua_pcall loop": lambda: float(subprocess.check_output(bare_lua)),
        }
    )
    report(
        "Recorder CPU ns for one kernel event at 1,000,000 a second, with none lost",
        samples,
        ("flightrec", "<=", 2, "bare read-and-write loop"),
        ("flightrec", "<=", 0.5, "perf record"),
        ("flightrec, a match rejects", "<=", 1.5, "flightrec"),
        ("flightrec, a Lua handler", "<=", 3, "bare lua_pcall loop"),
    )


def timed(action):
    start = time.monotonic()
    result = action()
    return (time.monotonic() - start) * 1000, result


def snapshot_time():
    samples = {"flightrec snapshot": [], "cp and sync": []}
    with stage() as processes:
        load = Load(processes)
        agent = start_flightrec(processes, load, GETPPID)
        load.run("getppid 4000000 1000000")
        load.process.stdin.write("getppid 1000000000 10000\n")
        load.process.stdin.flush()
        for index in range(2 * ROUNDS - 1):
            os.sync()
            taken, snapshot = timed(agent.snapshot)
            samples["flightrec snapshot"].append(taken)
            assert (snapshot / "kernel.dat").stat().st_size > 60 * MEGABYTE
            copy = ["sh", "-c", 'cp "$0" "$1" && sync "$1"', snapshot / "kernel.dat", processes.scratch / str(index)]
            os.sync()
            samples["cp and sync"].append(timed(lambda: subprocess.run(copy, check=True))[0])
        assert_nothing_lost(agent)
    report("Wall ms to a synced 64 MB kernel snapshot", samples, ("flightrec snapshot", "<=", 1.5, "cp and sync"))


def history():
    def of_flightrec(event, command):
        with stage() as processes:
            load = Load(processes)
            agent = start_flightrec(processes, load, event, size="1MB")
            load.run(command)
            kernel = manifest(agent.snapshot())["sessions"]["kernel"]
            # A slow load would take minutes to wrap the ring, so the part that it filled is measured.
            filled = sum(FRAME.size + len(chunk.data) for chunk in chunks_in(agent.folder / "kernel.ring"))
            return kernel["events"] * (1 if kernel["wrapped"] else MEGABYTE / filled)

    def of_perf(event, command, kilobytes):
        with stage() as processes:
            load = Load(processes)
            with perf_record(processes, load, event, "--overwrite", "-m", f"{kilobytes}K"):
                load.run(command)
            script = ["perf", "script", "-F", "tid", "-i", processes.scratch / "perf.data"]
            return subprocess.check_output(script, stderr=subprocess.DEVNULL).count(b"\n") * 1024 / kilobytes

    for title, event, command, kilobytes, bound in (
        ("getppid events at 100 a second", GETPPID, "getppid 1000 100", 32, 3),
        ("getppid events at 1,000,000 a second", GETPPID, "getppid 1000000 1000000", 1024, 3),
        ("sched_switch events", SWITCH, "pingpong 100000", 1024, None),
    ):
        contestants = {
            "perf record --overwrite": lambda: of_perf(event, command, kilobytes),
            "flightrec": lambda: of_flightrec(event, command),
        }
        samples = interleave(contestants, min(ROUNDS, 3))
        report(f"History in one MB: {title}", samples, ("flightrec", ">=", bound, "perf record --overwrite"))


def dump_speed():
    with stage() as processes:
        load = Load(processes)
        agent = start_flightrec(processes, load, GETPPID)
        load.run(PACED)
        snapshot = agent.snapshot()
        agent.stop()
        assert manifest(snapshot)["sessions"]["kernel"]["events"] >= EVENTS
        contestants = {
            "trace-cmd report": lambda: cpu_of_command(require_tool("trace-cmd"), "report", snapshot / "kernel.dat"),
            "flightrec dump": lambda: cpu_of_command(PROGRAM, "dump", snapshot / "kernel.dat"),
        }
        samples = interleave(contestants)
    report("CPU seconds to print 3,000,000 kernel events", samples, ("trace-cmd report", ">=", 4, "flightrec dump"))
