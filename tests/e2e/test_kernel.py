"""The kernel session on this machine's kernel. It records only processes that the test starts."""

import os
import re
import signal
import struct
from pathlib import Path

import pytest

from harness.agent import unique_name
from harness.kernel import CALL, WORKLOAD, Workload, assert_trace_cmd_agrees, calls_in, in_tracefs, instances_named
from harness.kernel import numbers_in, sessions_of, settings, trace_cmd_report, workload_named
from harness.orders import Orders, orders_command
from harness.program import dump, flightrec, manifest, require_tracefs, wait_until
from harness.ring import ring_contents

MEGABYTE = 1 << 20
CALL_BYTES = 44
CPU = min(os.sched_getaffinity(0))
CALLS = settings(f"kernel.events={CALL}")


@pytest.fixture(autouse=True)
def needs_tracefs():
    require_tracefs()


def record(processes, *arguments, **options):
    """The harness turns on the group `process`."""
    return processes.agent(*arguments, kernel=True, **options)


def record_workload(processes, *arguments):
    agent = record(processes, *arguments, command=[WORKLOAD])
    return agent, Workload(agent.process)


def instance_of(agent):
    return agent.status()["details"]["tracefs"]["instance"]


def call_without_loss(agent, workload, count):
    """Makes the calls in batches that the smallest default buffer holds, and waits for each to be drained."""
    for done in range(0, count, 8000):
        before = agent.status()["sessions"]["kernel"]["last"]
        workload.do(f"calls {min(8000, count - done)}", "signal 0")
        wait_until(lambda: agent.status()["sessions"]["kernel"]["last"] > before, "a drain")


def test_trace_cmd_agrees_after_ten_wraps(processes):
    agent, workload = record_workload(processes, *CALLS, *settings("kernel.size=1MB"))
    count = 11 * MEGABYTE // CALL_BYTES
    workload.do("standby")
    call_without_loss(agent, workload, count)
    workload.do("threads 3 100", "wake", "calls 1")
    snapshot = agent.snapshot()

    ours, theirs = assert_trace_cmd_agrees(snapshot / "kernel.dat")
    numbers = sorted(numbers_in(ours))
    assert numbers == list(range(numbers[0], count + 303))
    assert 0.8 * MEGABYTE < len(numbers) * CALL_BYTES < 1.1 * MEGABYTE
    assert {(event["pid"], event["process"]) for event in ours} == {(workload.pid, "workload")}
    assert {line["comm"] for line in theirs} == {"workload", "helper", "standby"}
    session = manifest(snapshot)["sessions"]["kernel"]
    assert (session["wrapped"], session["lost"], session["events"]) == (True, 0, len(ours))
    assert session["first"] <= ours[0]["time"] and session["last"] == ours[-1]["time"]
    flightrec("verify", snapshot)


def test_ring_keeps_to_its_size_and_each_session_tells_its_own_history(processes):
    agent, workload = record_workload(processes, *CALLS, *settings("kernel.size=1MB"))
    count = 100 * MEGABYTE // CALL_BYTES
    workload.do(f"calls {count}")
    agent.snapshot()
    workload.do("calls 1")
    agent.ask("mark", "late")
    assert (agent.folder / "kernel.ring").stat().st_size <= MEGABYTE + 8192
    snapshot = agent.snapshot()
    assert numbers_in(dump(snapshot))[-1] == count + 1
    for report in (agent.status(), manifest(snapshot)):
        kernel, user = report["sessions"]["kernel"], report["sessions"]["user"]
        assert kernel["wrapped"] and not user["wrapped"]
        assert user["first"] < kernel["first"] < kernel["last"]
        assert report["overlap"]["first"] == kernel["first"]


def test_exited_processes_keep_their_names_in_a_file_that_stands_alone(processes, scratch):
    names = ["first", "a-name-longer-than-a-comm", "with space"]
    script = "; ".join(f"'{workload_named(scratch, name)}' 'threads 2 1'" for name in names)
    agent = record(processes, *CALLS, command=["sh", "-c", f"{script}; echo done; read line"])
    assert agent.process.stdout.readline() == "done\n"
    alone = scratch / "alone.dat"
    (agent.snapshot() / "kernel.dat").rename(alone)

    calls = calls_in(dump(alone))
    assert [call["process"] for call in calls] == [name for name in names for _ in range(2)]
    assert len({call["pid"] for call in calls}) == 3 and len({call["tid"] for call in calls}) == 6
    assert all(call["pid"] != call["tid"] for call in calls)


def test_system_call_lies_between_two_eventsource_events(processes):
    call = "syscalls:sys_enter_getppid"
    agent = record(processes, "--provider", "Acme-Orders", *settings(f"kernel.events={call}"), command=orders_command())
    orders = Orders(agent.process)
    orders.do(*["syscall"] * 20)
    events = [event for event in dump(agent.snapshot()) if event["event"] in ("Note", call)]
    events = events[[list(event["fields"].values()) for event in events].index(["before"]) :]
    assert [event["session"] for event in events] == ["user", "kernel", "user"] * 20
    assert {(event["pid"], event["tid"], event["process"]) for event in events} == {(orders.pid, orders.pid, "Orders")}


def test_overload_is_counted_exactly(processes):
    agent, workload = record_workload(processes, *CALLS, *settings("kernel.memory=1MB", "kernel.size=32MB"))
    workload.do(f"pin {CPU}")
    agent.snapshot()
    for _ in range(2):
        agent.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: ") T " in Path(f"/proc/{agent.process.pid}/stat").read_text(), "the agent to stop")
        workload.do("calls 40000")
        agent.process.send_signal(signal.SIGCONT)
        snapshot = agent.snapshot()

    events = dump(snapshot)
    numbers = numbers_in(events)
    lost = manifest(snapshot)["sessions"]["kernel"]["lost"]
    assert numbers == sorted(numbers) and numbers[-1] == 80000
    assert 0 < lost == 80000 - len(numbers) == agent.status()["sessions"]["kernel"]["lost"]
    gaps = [after - before - 1 for before, after in zip([0, *numbers], numbers) if after != before + 1]
    assert list(map(int, re.findall(r"(\d+) EVENTS DROPPED", trace_cmd_report(snapshot / "kernel.dat")))) == gaps
    losses = [event["fields"] for event in events if (event["provider"], event["event"]) == ("flightrec", "loss")]
    assert losses[0]["where"] == "kernel" and losses[0]["count"] == gaps[0]


def test_rule_fires_on_a_kernel_event(processes):
    rule = f'on("kernel/{CALL}", {{ fd = 0xFFFFFFFE, offset = 503 }}):snapshot({{ reason = "code {{offset}}" }})'
    agent, workload = record_workload(processes, "-e", rule)
    workload.do("calls 600", "signal 502", "signal 503")
    (snapshot,) = agent.wait_snapshots()
    (firing,) = manifest(snapshot)["firings"]
    assert firing["reason"] == "code 503" and firing["evidence"][0]["process"] == "workload"
    assert numbers_in(dump(snapshot)) == list(range(1, 601))


def test_rule_sees_each_event_of_a_burst_once_and_as_it_was_recorded(processes):
    rule = f'on("kernel/{CALL}", {{ fd = 0xFFFFFFFF }}):count(5000, "1m"):snapshot()'
    agent, workload = record_workload(processes, "-e", rule)
    workload.do("calls 5010")
    (snapshot,) = agent.wait_snapshots()
    recorded = {call["fields"]["offset"]: call for call in calls_in(dump(snapshot))}
    evidence = manifest(snapshot)["firings"][0]["evidence"]
    assert sorted(recorded) == list(range(1, 5011)) and max(numbers_in(evidence)) == 5000
    for event in evidence:
        twin = recorded[event["fields"]["offset"]]
        assert all(event[key] == twin[key] for key in ("time", "pid", "tid", "process"))


def test_reload_turns_events_on_and_off(processes, scratch):
    script = scratch / "rule.lua"
    script.write_text('on("mark"):each(function() end)')
    agent, workload = record_workload(processes, script)
    for source in (f"kernel/{CALL}", "mark"):
        workload.do("calls 2")
        script.write_text(f'on("{source}"):each(function() end)')
        agent.ask("reload")
    instance = instance_of(agent)
    wait_until(lambda: CALL not in in_tracefs(f"cat instances/{instance}/set_event"), "the event to be turned off")
    workload.do("calls 2")
    assert numbers_in(dump(agent.snapshot())) == [3, 4]


def test_only_targets_are_recorded_with_all_their_threads(processes, scratch):
    name = unique_name("shop")
    stranger = Workload(processes.start(WORKLOAD))
    early = Workload(processes.start(workload_named(scratch, name)))
    early.do("standby")
    agent = record(processes, *CALLS, "--target", name)
    early.do("wake", "threads 1 1", "calls 1")
    stranger.do("calls 5")
    early.process.kill()
    early.process.wait()
    stranger.do("calls 5")

    late = Workload(processes.start(scratch / name))
    included = f"cat instances/{instance_of(agent)}/set_event_pid"
    wait_until(lambda: str(late.pid) in in_tracefs(included).split(), "the new target to be followed")
    late.do("calls 1")
    calls = calls_in(dump(agent.snapshot()))
    assert [call["pid"] for call in calls] == [early.pid] * 3 + [late.pid]
    assert len({call["tid"] for call in calls}) == 4 and {call["process"] for call in calls} == {name}


def test_nothing_is_recorded_while_no_target_runs(processes):
    agent = record(processes, *CALLS)
    Workload(processes.start(WORKLOAD)).do("calls 10")
    assert dump(agent.snapshot() / "kernel.dat") == []


def test_stacks_join_their_events_and_have_names(processes):
    agent, workload = record_workload(processes, *CALLS, *settings("kernel.stacks=yes"))
    workload.do("calls 50")
    log = agent.snapshot() / "kernel.dat"
    calls = calls_in(dump(log))
    assert numbers_in(calls) == list(range(1, 51))
    assert all(any("syscall" in frame.lower() for frame in call["stack"]) for call in calls)
    report = trace_cmd_report(log)
    assert all(f"=> {frame} (" in report for frame in calls[0]["stack"] if not frame.startswith("0x"))
    assert log.stat().st_size < MEGABYTE // 2, "only the symbols that it needs"


def test_quiet_workload_wastes_no_space(processes):
    agent, workload = record_workload(processes, *CALLS)
    workload.do(f"pin {CPU}")
    empty = (agent.snapshot() / "kernel.dat").stat().st_size
    workload.do("calls 150 10000")
    assert (agent.snapshot() / "kernel.dat").stat().st_size - empty <= 3 * 4096


@pytest.mark.parametrize("command", ["check", "run"])
def test_unknown_event_is_refused_with_a_suggestion(scratch, command):
    arguments = ["--dir", scratch / "agent", "--target", unique_name("nobody")]
    arguments += settings("kernel.events=sched:sched_swich", "kernel.size=1MB", "snapshots.min_free=0")
    assert "did you mean sched:sched_switch?" in flightrec(command, *arguments, status=2).stderr
    assert not any(session["ours"] for session in sessions_of(scratch / "agent").values())


def test_globs_and_groups_select_events(processes):
    agent = record(processes, *settings("kernel.events=SYSCALLS:sys_*_lseek", "kernel.events=sched"))
    enabled = in_tracefs(f"cat instances/{instance_of(agent)}/set_event").split()
    assert {CALL, "syscalls:sys_exit_lseek", "sched:sched_switch"} <= set(enabled)
    assert "syscalls:sys_enter_read" not in enabled


def test_command_sees_no_new_mount_and_stop_leaves_nothing(processes):
    before = sum("tracefs" in line for line in Path("/proc/self/mountinfo").read_text().splitlines())
    agent = record(processes, command=["sh", "-c", "read line; grep -c tracefs /proc/self/mountinfo; read line"])
    print(file=agent.process.stdin, flush=True)
    assert int(agent.process.stdout.readline()) == before
    name = instance_of(agent)
    assert "[mono]" in in_tracefs(f"cat instances/{name}/trace_clock")
    assert agent.stop() == 0
    assert instances_named(name) == []


def test_killed_agent_stops_tracing_and_its_history_is_recovered(processes):
    workload = Workload(processes.start(WORKLOAD))
    agent = record(processes, *CALLS, "--pid", workload.pid)
    name = instance_of(agent)
    workload.do("calls 1000")
    last_call = re.compile(b"\xff{4}.{4}" + re.escape(struct.pack("<Q", 1000)), re.DOTALL)
    wait_until(lambda: last_call.search(ring_contents(agent.folder / "kernel.ring")), "the ring to be written")
    agent.ask("status", status=None)
    agent.process.kill()
    agent.process.wait()
    is_on, kilobytes = in_tracefs(f"cd instances/{name}; cat tracing_on per_cpu/cpu{CPU}/buffer_size_kb").split()
    assert is_on == "0" and int(kilobytes) < 256

    (snapshot,) = record(processes, "--pid", workload.pid).wait_snapshots()
    assert manifest(snapshot)["kind"] == "recovered"
    ours, _ = assert_trace_cmd_agrees(snapshot / "kernel.dat")
    assert numbers_in(ours) == list(range(1, 1001)) and ours[0]["process"] == "workload"


@pytest.mark.slow
def test_kills_and_restarts_leak_no_instance(processes):
    counts = set()
    for _ in range(int(os.environ.get("FLIGHTREC_RESTARTS", 10))):
        agent = record(processes, *settings("agent.mode=memory"))
        counts.add(len(instances_named(instance_of(agent))))
        agent.process.kill()
        agent.process.wait()
    assert counts == {1}
    processes.agent(kernel=False)
    assert not any(session["ours"] for session in sessions_of(agent.folder).values())


def test_cleanup_removes_only_its_own(processes):
    other = unique_name("other-tool")
    in_tracefs(f"mkdir instances/{other}")
    try:
        dead, alive = (record(processes, folder=folder) for folder in ("dead", "alive"))
        dead_name, alive_name = instance_of(dead), instance_of(alive)
        dead.process.kill()
        dead.process.wait()
        listed = sessions_of(dead.folder)
        assert [listed[name]["ours"] for name in (dead_name, alive_name, other)] == [True, False, False]
        assert listed[alive_name]["memory"] > listed[dead_name]["memory"]

        assert dead_name in dead.ask("cleanup").stdout
        assert [len(instances_named(name)) for name in (dead_name, alive_name, other)] == [0, 1, 1]
        assert in_tracefs(f"cat instances/{other}/tracing_on instances/{alive_name}/tracing_on").split() == ["1", "1"]
    finally:
        in_tracefs(f"rmdir instances/{other}")


def test_instance_stopped_by_another_program_is_a_problem(processes):
    agent = record(processes)
    in_tracefs(f"echo 0 > instances/{instance_of(agent)}/tracing_on")
    assert any("has stopped the tracefs instance" in problem for problem in agent.status()["problems"])
