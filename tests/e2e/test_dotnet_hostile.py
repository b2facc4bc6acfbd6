"""A frozen or hostile target costs a timeout at most, and costs the others nothing."""

import signal

import pytest

from harness.orders import eventpipe_sessions, numbers, only_log, reference_read, start_impostor, start_orders
from harness.program import dump, flightrec, manifest, wait_until

ON_FAILURE = 'on("Acme-Orders/Failed"):snapshot()'
REASONS = {
    "babble": "not in .NET's diagnostics protocol",
    "garbage": "no block begins here",
    "future": "time lies outside the session",
    "pose": "poses as one of the agent's own",
    "huge": "a block claims 2MB",
    "metadata": "event types take more than",
}


def problem_of(agent, pid):
    return wait_until(lambda: " ".join(each for each in agent.status()["problems"] if f"(pid {pid})" in each), pid)


def test_a_broken_stream_ends_that_stream_only(processes):
    app = start_orders(processes)
    impostors = {mode: start_impostor(processes, mode) for mode in REASONS}
    pids = [word for each in [app, *impostors.values()] for word in ("--pid", each.pid)]
    agent = processes.agent(*pids, "-s", "snapshots.timeout=60s", "-e", ON_FAILURE)
    for mode, impostor in impostors.items():
        assert REASONS[mode] in problem_of(agent, impostor.pid)
    app.do("ticks 1000", "fail 503")
    snapshot = agent.wait_snapshots()[0]

    flightrec("verify", snapshot)
    assert numbers(dump(snapshot, "--pid", app.pid)) == list(range(1, 1001))
    assert numbers(dump(snapshot, "--pid", impostors["garbage"].pid)) == [1, 2, 3]
    assert sum("break off" in each for each in manifest(snapshot)["warnings"]) == len(REASONS) - 1


def test_a_stream_cut_within_a_block_keeps_its_whole_blocks(processes):
    impostor, bystander = start_impostor(processes, "torn"), processes.start("cat")
    agent = processes.agent("--pid", impostor.pid, "--pid", bystander.pid)
    assert impostor.stdout.readline() == "served\n"
    agent.wait_attached(impostor.pid)
    impostor.kill()
    wait_until(lambda: not agent.status()["processes"], "the end of the stream")
    snapshot = agent.snapshot()
    assert numbers(reference_read(only_log(snapshot))[0]) == [1, 2, 3]
    assert "ended abruptly" in " ".join(manifest(snapshot)["warnings"])


@pytest.mark.parametrize("is_attached", [True, False])
def test_a_frozen_process_is_named_and_waited_for_only_so_long(processes, is_attached):
    app, frozen = start_orders(processes), start_orders(processes)
    if not is_attached:
        frozen.process.send_signal(signal.SIGSTOP)
    rule = ["-e", ON_FAILURE, "-s", "triggers.max_wait=500ms"]
    agent = processes.agent("--pid", app.pid, "--pid", frozen.pid, "-s", "snapshots.timeout=500ms", *rule)
    agent.wait_attached(app.pid)
    if is_attached:
        agent.wait_attached(frozen.pid)
        frozen.process.send_signal(signal.SIGSTOP)
    app.do("ticks 100", "fail 503")
    snapshot = agent.wait_snapshots()[0]
    assert numbers(dump(snapshot)) == list(range(1, 101))
    assert "does not answer" in problem_of(agent, frozen.pid)
    assert f"(pid {frozen.pid}) did not answer" in " ".join(manifest(agent.snapshot())["warnings"])
    agent.stop()

    frozen.process.send_signal(signal.SIGCONT)
    frozen.do("ticks 1")
    agent.ask("cleanup", "-s", "snapshots.timeout=60s")
    wait_until(lambda: eventpipe_sessions(frozen.pid) == 0, "its sessions to end")
    frozen.send("exit 4")
    assert frozen.process.wait(60) == 4


def test_a_frozen_process_holds_up_only_its_own_deadlines(processes):
    app, frozen = start_orders(processes), start_orders(processes)
    rules = """
    on("Acme-Orders/Tick"):by("pid"):missing("500ms"):snapshot()
    span({ start = "Acme-Orders/Tick", stop = "Acme-Orders/Failed", key = "pid" }):slower("500ms"):snapshot()
    """
    options = ["--pid", app.pid, "--pid", frozen.pid, "--dry-run", "-s", "triggers.max_wait=1h"]
    agent = processes.agent(*options, "-e", rules)
    for each in (app, frozen):
        agent.wait_attached(each.pid)
    frozen.process.send_signal(signal.SIGSTOP)
    app.do("ticks 1")
    wait_until(lambda: agent.log().count(" fired") == 2, "both rules to fire")
    frozen.process.send_signal(signal.SIGCONT)
    assert "uncertain" not in agent.log()


def test_a_deadline_in_the_frozen_process_itself_is_uncertain(processes):
    frozen = start_orders(processes)
    rule = 'on("Acme-Orders/Tick"):by("pid"):missing("1s"):snapshot()'
    agent = processes.agent("--pid", frozen.pid, "--dry-run", "-s", "triggers.max_wait=500ms", "-e", rule)
    frozen.do("background ticks 1000000 100")
    wait_until(lambda: agent.rule("inline")["seen"], "a tick")
    frozen.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: "fired (uncertain)" in agent.log(), "the firing")
    frozen.process.send_signal(signal.SIGCONT)
