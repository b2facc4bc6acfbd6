"""Finding .NET processes wherever they are, and leaving nothing in them."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness.agent import unique_name
from harness.dotnet import renamed_app
from harness.orders import Orders, eventpipe_sessions, numbers, only_log, orders_command, reference_read, start_orders
from harness.program import PROGRAM, dump, flightrec, require_tool, require_tracefs, wait_until

ORDERS = ["--provider", "Acme-Orders", "-s", "snapshots.timeout=60s"]


def start_as(processes, program, **variables):
    return Orders(processes.start("dotnet", program, env=os.environ | {"TMPDIR": str(processes.scratch)} | variables))


def as_nobody():
    if os.geteuid() != 0:
        pytest.skip("changing user needs root")
    return [require_tool("setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups"]


def attached(agent):
    return {each["pid"] for each in agent.status()["processes"]}


def listed(pid):
    return next(each for each in json.loads(flightrec("ps", "--json").stdout) if each["pid"] == pid)


def test_a_target_covers_present_and_future_processes_up_to_the_limit(processes):
    name = unique_name("orders")
    program = renamed_app("Orders", name, processes.scratch)
    first = start_as(processes, program)
    agent = processes.agent("--target", f"{name[:-1]}*", "-s", "agent.max_processes=2", *ORDERS)
    assert attached(agent) == {first.pid}
    second = start_as(processes, program)
    agent.wait_attached(second.pid)
    third = start_as(processes, program)
    wait_until(lambda: f"{name} (pid {third.pid}) is not recorded" in str(agent.status()["problems"]), "the limit")

    first.do("ticks 1")
    first.send("exit")
    agent.wait_attached(third.pid)
    second.do("ticks 2")
    third.do("ticks 3")
    assert agent.status()["healthy"]
    snapshot = agent.snapshot()
    for count, app in enumerate([first, second, third], 1):
        assert len(numbers(dump(snapshot / f"user-{name}-{app.pid}.nettrace"))) == count


def test_with_no_target_every_dotnet_process_is_attached(processes):
    """A pid namespace stands in for the machine."""
    if os.geteuid() != 0:
        pytest.skip("a pid namespace needs root")
    folder = processes.scratch / "agent"
    settings = "-s kernel.enabled=no -s user.size=1MB -s snapshots.min_free=0 -s snapshots.timeout=60s"
    script = f'"{PROGRAM}" run --dir "{folder}" {settings} --provider Acme-Orders </dev/null & "$@"'
    line = [require_tool("unshare"), "--fork", "--kill-child", "--pid", "--mount-proc", "sh", "-c", script, "sh"]
    app = Orders(processes.start(*line, *orders_command(), env=os.environ | {"TMPDIR": str(processes.scratch)}))

    def ask(name, *arguments):
        return flightrec(name, "--dir", folder, *arguments, status=None).stdout

    wait_until(lambda: json.loads(ask("status", "--json") or "{}").get("processes"), "the attachment")
    app.do("ticks 3")
    assert numbers(dump(ask("snapshot").strip(), "--pid", app.pid)) == [1, 2, 3]


def test_ps_and_status_say_why_a_process_cannot_be_attached(processes):
    program = renamed_app("Orders", unique_name("orders"), processes.scratch)
    willing = start_as(processes, program)
    unwilling = start_as(processes, program, DOTNET_EnableDiagnostics="0")
    assert listed(willing.pid)["attachable"] and listed(willing.pid)["name"] == Path(program).stem
    assert listed(willing.pid)["sessions"] == 0 and re.match(r"\d+\.\d+", listed(willing.pid)["runtime"])
    assert "DOTNET_EnableDiagnostics=0" in listed(unwilling.pid)["reason"]
    assert re.search(rf"{unwilling.pid} .* no: it was started with", flightrec("ps").stdout)
    agent = processes.agent("--pid", unwilling.pid)
    wait_until(lambda: "DOTNET_EnableDiagnostics=0" in str(agent.status()["problems"]), "the reason")


def test_sessions_lists_the_one_that_began_with_the_command(processes):
    agent = processes.agent(command=orders_command())
    [app] = wait_until(lambda: agent.status()["processes"], "the attachment")
    sessions = json.loads(agent.ask("sessions", "--json", status=None).stdout)
    assert [each["ours"] for each in sessions if each.get("pid") == app["pid"]][:1] == [True]


def test_a_socket_whose_path_was_cut_is_found_and_may_then_be_removed(processes):
    folder = processes.scratch / ("t" * (80 - len(str(processes.scratch))))
    folder.mkdir()
    app = start_orders(processes, env=os.environ | {"TMPDIR": str(folder)})
    agent = processes.agent("--pid", app.pid, *ORDERS)
    (socket,) = folder.glob("dotnet-diagnostic-*")
    assert not socket.name.endswith("-socket")
    socket.unlink()
    app.do("ticks 5")
    assert numbers(dump(agent.snapshot())) == [1, 2, 3, 4, 5]


def test_a_process_in_a_container_has_the_hosts_ids_and_clock(processes):
    require_tracefs()
    private = processes.scratch / "private"
    private.mkdir()
    namespaces = ["--pid", "--mount", "--mount-proc", "--time", "--monotonic", 5000, "--boottime", 7000]
    script = 'mount -t tmpfs none "$TMPDIR" && exec "$@"'
    line = [require_tool("unshare"), "--fork", "--kill-child", *namespaces, "sh", "-c", script, "sh"]
    app = Orders(processes.start(*line, *orders_command(), env=os.environ | {"TMPDIR": str(private)}))
    pid = int(Path(f"/proc/{app.process.pid}/task/{app.process.pid}/children").read_text())
    assert app.pid == 1 and not list(private.iterdir()) and listed(pid)["container"]

    agent = processes.agent("--pid", pid, *ORDERS, "-s", "kernel.events=syscalls:sys_enter_getppid", kernel=True)
    app.do("syscall", "background ticks 1000 10")
    wait_until(lambda: numbers(dump(agent.snapshot())), "an event of the second thread")
    snapshot = agent.snapshots()[-1]
    events = [event for event in dump(snapshot) if event["event"] in ("Note", "syscalls:sys_enter_getppid")]
    assert [(event["session"], event["pid"], event["tid"]) for event in events] == [
        (session, pid, pid) for session in ("user", "kernel", "user")
    ]
    tick = next(event for event in reference_read(only_log(snapshot))[0] if event["event"] == "Tick")
    assert tick["pid"] == pid != tick["tid"] and Path(f"/proc/{pid}/task/{tick['tid']}").exists()


@pytest.mark.parametrize("version", [None, pytest.param(8, marks=pytest.mark.slow)])
def test_sessions_of_a_killed_agent_are_removed_and_those_of_others_stay(processes, version):
    app = start_orders(processes, version)
    other = processes.agent("--pid", app.pid, *ORDERS, folder="other")

    def wait_sessions(count):
        wait_until(lambda: eventpipe_sessions(app.pid) == count, f"{count} session(s)")

    for _ in range(3):
        agent = processes.agent("--pid", app.pid, "-s", "snapshots.timeout=60s")
        wait_sessions(2)
        agent.process.kill()
        agent.process.wait()
    sessions = json.loads(agent.ask("sessions", "--json", status=None).stdout)
    assert sorted(each["ours"] for each in sessions if each.get("pid") == app.pid) == [False, True]
    assert f"(pid {app.pid})" in agent.ask("cleanup", "-s", "snapshots.timeout=60s").stdout
    wait_sessions(1)

    app.do("ticks 3")
    assert numbers(dump(other.snapshot())) == [1, 2, 3]
    other.stop()
    wait_sessions(0)


def test_a_killed_agents_events_are_recovered(processes):
    app = start_orders(processes)
    agent = processes.agent("--pid", app.pid, *ORDERS)
    app.do("ticks 500")
    agent.snapshot()
    agent.process.kill()
    agent.process.wait()
    recovered = processes.agent().wait_snapshots(2)
    events, lost = reference_read(only_log(next(each for each in recovered if "recovered" in each.name)))
    assert (numbers(events), lost) == (list(range(1, 501)), 0)


def test_an_ended_process_is_forgotten_once_its_events_have_left_the_ring(processes):
    app, ended = start_orders(processes), start_orders(processes)
    settings = ["-s", "user.size=1MB", "-s", "user.stacks=yes"]
    agent = processes.agent("--pid", app.pid, "--pid", ended.pid, *ORDERS, *settings)

    def kept():
        return {path.name.split(".")[0] for path in agent.folder.glob("*.kept/dotnet-*")}

    ended.do("fail 1")
    ended.send("exit")
    wait_until(lambda: attached(agent) == {app.pid}, "its end")
    failed = dump(agent.snapshot(), "--event", "*/Failed")
    assert "Orders.Program.Fail" in failed[0]["stack"] and len(kept()) == 4
    app.do("padded 100 10000")
    wait_until(lambda: agent.snapshot() and len(kept()) == 2, "its metadata and rundown to go")
    assert only_log(agent.snapshot()).name == f"user-Orders-{app.pid}.nettrace"


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[1])


def port_of(pid):
    return Path(re.search(r"DOTNET_DiagnosticPorts=([^\0,]*)", Path(f"/proc/{pid}/environ").read_text())[1])


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_child_starts_whatever_became_of_the_agent(processes, fate):
    agent = processes.agent(command=orders_command())
    app = Orders(agent.process)
    port = port_of(app.pid)
    agent.process.send_signal(fate)
    app.send("child note hello")
    assert app.wait_ready() != app.pid
    agent.process.kill()
    app.send("exit")
    agent.process.stdout.read()
    wait_until(lambda: not port.parent.exists(), "the keeper to clear up")


def test_the_keeper_holds_nothing_open_and_outlives_ctrl_c(processes):
    script = 'trap "" INT; echo $$; exec >&-; read line; exec "$@"'
    command = ["sh", "-c", script, "sh", *orders_command("exit")]
    agent = processes.agent(command=command, start_new_session=True)
    pid = int(agent.process.stdout.readline())
    keeper, port = parent_of(pid), port_of(pid)
    os.killpg(agent.process.pid, signal.SIGINT)
    os.kill(keeper, signal.SIGTERM)
    agent.process.kill()
    agent.process.wait()
    assert agent.process.stdout.read() == ""
    processes.agent().stop()  # The folder's lock is free.
    assert parent_of(pid) == keeper
    agent.process.stdin.close()
    wait_until(lambda: not port.parent.exists(), "the application to run and end")


def test_a_descendant_that_changes_user_is_recorded_from_its_first_event(processes):
    processes.scratch.chmod(0o755)
    program = renamed_app("Orders", "Orders", processes.scratch)
    rule = 'on("Acme-Orders/Note", { text = "started" }):snapshot()'
    agent = processes.agent("-e", rule, command=[*as_nobody(), "dotnet", program, "exit"], ready=False, cwd="/")
    assert agent.wait() == 0 and len(agent.snapshots()) == 1


def test_root_that_may_not_look_into_a_process_finds_it_in_tmp(processes):
    processes.scratch.chmod(0o755)
    program = renamed_app("Orders", "Orders", processes.scratch)
    app = Orders(processes.start(*as_nobody(), "dotnet", program, cwd="/", env=os.environ | {"TMPDIR": "/tmp"}))
    line = ["setpriv", "--bounding-set=-sys_ptrace,-sys_admin,-perfmon", PROGRAM, "ps", "--json"]
    seen = json.loads(subprocess.run(line, capture_output=True, check=True).stdout)
    app.process.stdin.close()
    app.process.wait()
    assert [(each["attachable"], each["runtime"]) for each in seen if each["pid"] == app.pid] == [(True, None)]


@pytest.mark.parametrize("provider", ["acme-orders", "acme-ORDERS"])
def test_a_provider_typed_in_another_case_is_found(processes, provider):
    rule = f'on("{provider}/failed"):snapshot()'
    agent = processes.agent("-e", rule, command=orders_command("fail 1", "exit"), ready=False)
    assert agent.wait() == 0 and len(agent.snapshots()) == 1


def test_a_command_gets_the_signal_dispositions_that_the_agent_was_given(scratch):
    show = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    plain = subprocess.run(show, capture_output=True, text=True, check=True).stdout
    settings = ["-s", "kernel.enabled=no", "-s", "user.size=1MB", "-s", "snapshots.min_free=0"]
    given = flightrec("run", "--dir", scratch / "agent", *settings, "--", *show).stdout
    # The C library keeps two signals above the standard ones to itself.
    assert [line[-7:] for line in given.split()] == [line[-7:] for line in plain.split()]
