"""COMMAND starts, runs and ends as the same program does bare."""

import fcntl
import os
import pty
import resource
import shutil
import signal
import socket
import subprocess
import sys
import termios

import pytest

from harness import launch
from harness.faults import EVERY_CALL, LOOKUP, MKDIR, STALL, FaultyDisk, require_private_mounts, small_disk
from harness.launch import AS_SERVICE, EVERY_CAUSE, ask, children_of, finish, parent_of
from harness.orders import Orders, orders_command
from harness.program import PATIENCE, PROGRAM, dump, flightrec, wait_until
from harness.shop import Shop, shop_command
from harness.workers import has_ended, workers_of

SENTINEL = signal.SIGRTMAX
# It prints each signal that it gets, and exits with 7 at its input's end.
LISTENER = [
    sys.executable,
    "-c",
    """
import os, signal, sys, threading
if sys.argv[1:]:
    os.getpgrp() == os.getpid() or os.setpgid(0, 0)
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
threading.Thread(target=lambda: (sys.stdin.read(), os._exit(7))).start()
print(os.getpid(), flush=True)
while True:
    print(signal.sigwaitinfo(signal.valid_signals()).si_signo, flush=True)
""",
]
UNTIL_TOLD = ["sh", "-c", "echo $$; read line; exit 7"]


def recorded(scratch, *arguments):
    return launch.recorded(scratch, *EVERY_CAUSE, *arguments)


def signals_heard(process):
    """Up to now: signals are passed on in order."""
    process.send_signal(SENTINEL)
    return [int(line) for line in iter(process.stdout.readline, f"{SENTINEL:d}\n")]


# Signals.


@pytest.mark.parametrize(("launcher", "own_group"), [([], []), (AS_SERVICE, []), ([], ["yes"])])
def test_each_signal_arrives_once_however_it_is_sent(processes, scratch, launcher, own_group):
    names = "HUP INT QUIT USR1 USR2 TERM ALRM WINCH ABRT RTMIN".split()

    def try_all(*words):
        process = processes.start(*launcher, *words, *LISTENER, *own_group, start_new_session=True)
        process.stdout.readline()
        heard = []
        for number in (signal.Signals["SIG" + name] for name in names):
            for send in (os.kill, os.killpg):
                send(process.pid, number)
                heard.append([int(process.stdout.readline())] + signals_heard(process))
        return process, heard

    bare, expected = try_all()
    process, heard = try_all(*recorded(scratch))
    assert heard == expected and all(len(each) == 1 for each in heard)
    ask(scratch, "snapshot")
    assert finish(process) == finish(bare) == 7


def test_a_signal_to_each_process_of_a_service_arrives_once(processes, scratch):
    process = processes.start(*recorded(scratch), *LISTENER)
    pid = int(process.stdout.readline())
    for each in (process.pid, parent_of(pid), pid):
        os.kill(each, signal.SIGRTMIN)
    assert signals_heard(process) == [signal.SIGRTMIN] and finish(process) == 7


def test_a_terminal_interrupts_once_and_its_hangup_is_passed_on(processes, scratch):
    ours, its = pty.openpty()
    options = {"start_new_session": True, "preexec_fn": lambda: fcntl.ioctl(its, termios.TIOCSCTTY, 0)}
    process = processes.start(*recorded(scratch), *LISTENER, **options)
    process.stdout.readline()
    os.write(ours, b"\x03")
    assert [int(process.stdout.readline())] + signals_heard(process) == [signal.SIGINT]
    ask(scratch, "stop")  # The end of a terminal's leader would hang it up.
    assert signals_heard(process) == []
    os.close(ours)
    os.close(its)
    assert int(process.stdout.readline()) == signal.SIGHUP and finish(process) == 7


def change_what_is_inherited():
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGPIPE, signal.SIGCHLD):
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGTERM])
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, 4000))
    os.umask(0o027)
    os.close(0)


@pytest.mark.parametrize("preparation", [None, change_what_is_inherited])
def test_it_inherits_what_it_would_bare(scratch, preparation):
    facts = ["grep", "-hE", "^(Sig(Blk|Ign)|Umask|Max |NoNewPrivs)", "/proc/self/status", "/proc/self/limits"]
    for command in (facts, ["ls", "/proc/self/fd"]):
        options = {"capture_output": True, "check": True, "stdin": subprocess.DEVNULL, "preexec_fn": preparation}
        bare = subprocess.run(command, **options).stdout
        assert bare and subprocess.run([*recorded(scratch), *command], **options).stdout == bare


def test_the_agent_has_all_the_descriptors_it_may_and_a_hook_has_those_given(processes, scratch):
    hook = f"hook.limit.command=sh -c 'ulimit -n >{scratch}/limit'"
    agent = processes.agent("-s", hook, "-s", "snapshots.hook=limit", preexec_fn=change_what_is_inherited)
    assert resource.prlimit(agent.process.pid, resource.RLIMIT_NOFILE) == (4000, 4000)
    agent.snapshot()
    agent.stop()
    assert (scratch / "limit").read_text() == "200\n"


def test_a_pipe_that_it_closes_is_closed(processes, scratch):
    ours, its = os.pipe()
    command = ["bash", "-c", f"exec {its}>&- >&-; read line; exit 7"]
    process = processes.start(*recorded(scratch), *command, pass_fds=[its])
    os.close(its)
    with open(ours) as pipe:
        assert (pipe.read(), process.stdout.read(), finish(process)) == ("", "", 7)


def test_a_service_manager_s_variables_name_it_and_its_messages_come_from_the_main_process(processes, scratch):
    program = """
import os, socket
print(*(os.environ[name] == str(os.getpid()) for name in ("LISTEN_PID", "WATCHDOG_PID", "SYSTEMD_EXEC_PID")))
with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
    manager.connect(os.environ["NOTIFY_SOCKET"].replace("@", "\\0"))
    socket.send_fds(manager, [b"FDSTORE=1"], [1])
input()
"""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(scratch / "notify"))
        manager.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        manager.settimeout(PATIENCE)
        environment = os.environ | {"NOTIFY_SOCKET": str(scratch / "notify"), "WATCHDOG_USEC": "1000"}
        process = processes.start(*AS_SERVICE, *recorded(scratch), sys.executable, "-uc", program, env=environment)
        assert process.stdout.readline() == "True True True\n"
        heard = {text: extras for text, extras, _, _ in (manager.recvmsg(100, 200) for _ in range(2))}
        assert {text: len(extras) for text, extras in heard.items()} == {b"READY=1": 1, b"FDSTORE=1": 2}
        assert {int.from_bytes(extras[0][2][:4], "little") for extras in heard.values()} == {process.pid}
        ask(scratch, "stop")
        manager.setblocking(False)
        with pytest.raises(BlockingIOError):  # The watchdog is COMMAND's to feed, and the service is not stopping.
            manager.recv(100)


# The end.


def test_a_slow_shutdown_is_recorded_to_its_end(processes):
    script = 'trap \'sleep 1; "$0" mark drained; exit 3\' TERM; echo; while :; do sleep 0.05; done'
    arguments = ["-s", "snapshots.timeout=200ms", "-e", 'on("mark"):snapshot()']
    agent = processes.agent(*arguments, command=["sh", "-c", script, PROGRAM])
    agent.process.stdout.readline()
    agent.process.terminate()
    agent.process.terminate()
    assert agent.wait() == 3 and len(agent.snapshots()) == 1


def test_a_web_service_finishes_its_request_after_sigterm(processes, scratch):
    arguments = ["-s", "snapshots.timeout=200ms", "slow-request"]
    outcomes = []
    for words in ([], recorded(scratch, *arguments)):
        shop = Shop(processes.start(*words, *shop_command()))
        shop.get("/slow/1")
        request = shop.send("/slow/1500")
        shop.get("/slow/200")
        shop.process.terminate()
        outcomes.append((request.getresponse().status, shop.process.wait(PATIENCE)))
    assert outcomes[0] == outcomes[1] == (200, 0)


@pytest.mark.parametrize("ending", ["stop", "--for", "kill", "under a shell"])
def test_a_container_outlives_the_agent(processes, scratch, ending):
    require_private_mounts()
    container = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    if ending == "under a shell":
        container += ["sh", "-c", '"$@"; exit $?', "sh"]
    words = recorded(scratch, *(["--for", "1s"] if ending == "--for" else []))
    process = processes.start(*container, *words, *LISTENER)
    process.stdout.readline()

    [front] = children_of(process.pid)
    if ending == "under a shell":
        [front] = children_of(front)
    if ending == "kill":
        os.kill(children_of(front)[1], signal.SIGKILL)
    elif ending != "--for":
        ask(scratch, "stop")
    wait_until(lambda: len(children_of(front)) == 1, "the agent to end")
    os.kill(front, signal.SIGTERM)
    assert int(process.stdout.readline()) == signal.SIGTERM and finish(process) == 7


def test_a_stopped_agent_does_not_keep_a_service_from_ending(processes, scratch):
    process = processes.start(*AS_SERVICE, *recorded(scratch), *UNTIL_TOLD)
    process.stdout.readline()
    os.kill(children_of(process.pid)[1], signal.SIGSTOP)
    assert finish(process) == 7


def test_it_is_waited_for_when_the_folder_is_removed(processes):
    agent = processes.agent(command=LISTENER)
    agent.process.stdout.readline()
    shutil.rmtree(agent.folder)
    wait_until(lambda: "no longer recording" in agent.log(), "the agent to give up")
    agent.process.terminate()
    assert int(agent.process.stdout.readline()) == signal.SIGTERM and finish(agent.process) == 7


@pytest.mark.build_independent  # The leak checker waits at the exit for a thread that is stuck.
def test_it_is_waited_for_when_the_disk_hangs(processes, scratch):
    disk = FaultyDisk(scratch)
    arguments = ["-s", "snapshots.timeout=200ms", "-e", 'on("mark"):snapshot()']
    agent = processes.agent(*arguments, command=UNTIL_TOLD, env=disk.environment)
    disk.fail(EVERY_CALL, agent.folder / "snapshots", STALL)
    agent.ask("mark", "now")
    wait_until(disk.has_struck, "the snapshot to hang")
    processes.start(PROGRAM, "stop", "--dir", agent.folder)
    wait_until(lambda: "no longer recording" in agent.log(), "the agent to give up")
    assert finish(agent.process) == 7


# The start.


def assert_records_less(agent, folder, reason):
    def run(name, *arguments, **options):
        return flightrec(name, "--dir", folder, *arguments, **options).stdout

    assert agent.process.stdout.readline() == f"{folder}\n"
    assert reason in run("status", status=1) and reason in agent.log()
    run("mark", "recorded")
    assert dump(run("snapshot").strip(), "--event", "flightrec/mark") and finish(agent.process) == 7


SHOW_FOLDER = ["sh", "-c", "echo $FLIGHTREC_DIR; read line; exit 7"]


def test_rings_that_do_not_fit_are_kept_in_memory(processes, scratch):
    with small_disk(scratch / "agent", "2m"):
        agent = processes.agent(command=SHOW_FOLDER)
        assert_records_less(agent, agent.folder, "lower user.size")


@pytest.mark.parametrize("trouble", ["read-only", "already running", "no answer"])
def test_a_folder_that_cannot_be_used_is_replaced_by_a_temporary_one(processes, scratch, trouble):
    disk = FaultyDisk(scratch)
    with small_disk(scratch / "agent", "16m") as folder:
        if trouble == "read-only":
            subprocess.run(["mount", "-o", "remount,ro", folder], check=True)
        elif trouble == "already running":
            processes.agent()
        else:
            disk.fail(LOOKUP, folder / "agent.lock", STALL)
        environment = disk.environment | {"TMPDIR": str(scratch)}
        agent = processes.agent("-s", "snapshots.timeout=1s", command=SHOW_FOLDER, ready=False, env=environment)
        wait_until(lambda: "--dir" in agent.log(), "the agent to start")
        disk.repair()
        [temporary] = scratch.glob("flightrec-*")
        assert_records_less(agent, temporary, trouble)


@pytest.mark.parametrize("trouble", ["agent.until", "without being recorded"])
def test_it_runs_when_nothing_can_be_recorded(processes, scratch, trouble):
    (scratch / "agent").touch()
    arguments = ["-s", "agent.until=2020-01-01"] if trouble == "agent.until" else []
    environment = os.environ | {"TMPDIR": str(scratch / "agent")}
    agent = processes.agent(*arguments, command=LISTENER, ready=False, env=environment)
    agent.process.stdout.readline()
    agent.process.terminate()
    assert int(agent.process.stdout.readline()) == signal.SIGTERM
    assert finish(agent.process) == 7 and trouble in agent.log()
    assert processes.agent(*arguments, command=["/no/such/program"], ready=False, env=environment).wait() == 127


@pytest.mark.parametrize("launcher", [[], AS_SERVICE])
def test_mistakes_and_a_kernel_session_that_is_insisted_on_start_nothing(scratch, launcher):
    def status_with(*arguments, limits=()):
        words = [*limits, *launcher, *recorded(scratch, *arguments), "echo", "started"]
        result = subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE)
        assert not result.stdout
        return result.returncode

    assert status_with("--fro", "1s") == status_with("-s", "user.sise=1MB") == status_with("-e", "on(") == 2
    assert status_with("--pid", "4194304") == status_with("no-such-recipe") == 2
    require_private_mounts()
    powerless = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    shutil.chown(scratch, 65534)
    shutil.rmtree(scratch / "agent", ignore_errors=True)
    assert status_with("-s", "kernel.enabled=yes", limits=powerless) == 1


@pytest.mark.parametrize("fate", [signal.SIGKILL, pytest.param(signal.SIGSTOP, marks=pytest.mark.slow)])
def test_it_starts_whatever_becomes_of_a_starting_agent(processes, scratch, fate):
    disk = FaultyDisk(scratch)
    disk.fail(MKDIR, scratch / "agent" / "snapshots", STALL)
    agent = processes.agent(command=["echo", "started"], ready=False, env=disk.environment)
    wait_until(disk.has_struck, "the agent to make its folder")
    agent.process.send_signal(fate)
    assert agent.process.stdout.readline() == "started\n"
    agent.process.kill()


# Kills.


@pytest.mark.parametrize("version", [None, 8])
@pytest.mark.parametrize("victims", ["keeper", "all"])
def test_no_kill_leaves_a_descendant_waiting(processes, victims, version):
    agent = processes.agent(*EVERY_CAUSE, "--provider", "Acme-Orders", command=orders_command(version=version))
    app = Orders(agent.process)
    keeper = parent_of(app.pid)
    doomed = [keeper] if victims == "keeper" else [*workers_of(agent), agent.process.pid]
    for pid in doomed:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: has_ended(keeper), "the keeper to die")
    app.send("child note hello")
    assert app.wait_ready() != app.pid
    app.wait_done(), app.wait_done()
    app.send("exit 7")
    assert agent.wait() == (7 if victims == "keeper" else -signal.SIGKILL)


@pytest.mark.parametrize("launcher", [[], AS_SERVICE])
def test_signals_and_the_status_do_not_depend_on_the_keeper(processes, scratch, launcher):
    process = processes.start(*launcher, *recorded(scratch), *LISTENER)
    pid = int(process.stdout.readline())
    os.kill(parent_of(pid), signal.SIGKILL)
    wait_until(lambda: parent_of(pid) == process.pid, "its adoption")
    process.terminate()
    assert [int(process.stdout.readline())] + signals_heard(process) == [signal.SIGTERM]
    ask(scratch, "snapshot")
    assert finish(process) == 7
