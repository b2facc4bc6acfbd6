"""The `output` cause: the end of standard error, wherever it goes, and a relayed stream that acts as the bare one."""

import ctypes
import fcntl
import json
import os
import pty
import random
import signal
import socket
import struct
import subprocess
import sys
import termios
from pathlib import Path

import pytest

from harness.faults import require_private_mounts
from harness.launch import AS_SERVICE, ask, children_of, finish, parent_of, recorded
from harness.orders import orders_command, start_orders
from harness.program import PATIENCE, flightrec, manifest, require_tool, wait_until
from harness.sharing import leaks, share
from harness.workers import has_ended

OUTPUT = ["-s", "causes.record=output"]
ON_EXIT = ["-e", 'on("process.exit"):snapshot()']
PYTHON_FAULT = """
import sys
def settle(): raise KeyError("the ledger is closed")
print("ready", flush=True)
sys.stdin.readline()
settle()
"""
DIES_WHEN_TOLD = [sys.executable, "-c", PYTHON_FAULT]
NODE_FAULT = 'function settle() { throw new TypeError("the ledger is closed") }; settle()'
# Each line of its input goes to standard error.
ECHO = ["sh", "-c", "echo $$; cat >&2; exit 7"]


def only_snapshot(scratch):
    (snapshot,) = (scratch / "agent" / "snapshots").glob("[!.]*")
    return snapshot


def output_of(snapshot):
    (path,) = snapshot.glob("output/*")
    return path.read_text()


def snapshot_now(scratch):
    return Path(ask(scratch, "snapshot").stdout.strip())


def first_finding(snapshot):
    return json.loads(flightrec("explain", "--json", snapshot).stdout)["findings"][0]


def run(*words, **options):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run(list(map(str, words)), text=True, timeout=PATIENCE, **options)


def without_the_log(text):
    return "".join(line for line in text.splitlines(True) if not line.startswith("flightrec: "))


def await_line(stream, wanted):
    assert wanted in iter(stream.readline, "")


# Last words.


@pytest.mark.parametrize("version", [None, pytest.param(8, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("fault", "culprit", "words"),
    [
        ("crash", "Orders.Program.Obey", "InvalidOperationException: the orders are corrupt"),
        ("failfast the ledger is closed", "Orders.Program.Obey", "the ledger is closed"),
        ("overflow", "Orders.Program.Descend", "stack overflow"),
    ],
)
def test_a_dotnet_crash_is_explained_in_its_own_words(scratch, version, fault, culprit, words):
    result = run(*recorded(scratch, "crash"), *orders_command(fault, version=version))
    snapshot = only_snapshot(scratch)
    assert result.returncode == 128 + signal.SIGABRT and output_of(snapshot) == without_the_log(result.stderr)
    assert (snapshot / "output" / f"{result.stdout.split()[1]}-Orders.txt").exists()
    finding = first_finding(snapshot)
    assert finding["culprit"].startswith(culprit) and words in finding["summary"] and finding["confidence"] == "high"


@pytest.mark.parametrize("language", ["python", "node"])
def test_so_is_a_script_s(scratch, language):
    command = DIES_WHEN_TOLD if language == "python" else [require_tool("node"), "-e", NODE_FAULT]
    assert run(*recorded(scratch, *ON_EXIT), *command, stderr=subprocess.DEVNULL).returncode == 1
    finding = first_finding(only_snapshot(scratch))
    assert finding["culprit"] == "settle" and "the ledger is closed" in finding["summary"]


def test_a_file_is_left_alone_and_gives_only_what_command_wrote(scratch):
    log = scratch / "log"
    log.write_text("Unhandled exception. System.Exception: last week's\n")
    with open(log, "a") as stream:
        result = run(*recorded(scratch, *ON_EXIT), "sh", "-c", "readlink /proc/$$/fd/2; echo now >&2", stderr=stream)
    assert result.stdout == f"{log}\n" and output_of(only_snapshot(scratch)) == "now\n"


def watch_its_death(processes, scratch, app, **options):
    """Returns the snapshot of that."""
    assert app.stdout.readline() == "ready\n"
    agent = processes.agent("--pid", app.pid, *ON_EXIT, **options)
    alive = agent.snapshot()
    app.stdin.close()
    assert agent.wait() == 0
    (snapshot,) = set(agent.snapshots()) - {alive}
    return alive, snapshot


def test_the_file_of_a_running_process_is_read_after_its_death_even_if_deleted(processes, scratch):
    with open(scratch / "log", "a") as stream:
        print("earlier", file=stream, flush=True)
        app = processes.start(*DIES_WHEN_TOLD, stderr=stream)
    (scratch / "log").unlink()
    alive, dead = watch_its_death(processes, scratch, app)
    assert output_of(alive) == "earlier\n"
    assert output_of(dead).startswith("Traceback") and output_of(dead).endswith("KeyError: 'the ledger is closed'\n")


def test_the_recipe_explains_the_crash_of_a_service_that_was_already_running(processes, scratch):
    with open(scratch / "log", "w") as stream:
        app = start_orders(processes, stderr=stream)
    agent = processes.agent("crash", "--pid", app.pid)
    agent.wait_attached(app.pid)
    app.send("failfast the ledger is closed")
    assert agent.wait() == 0 and "the ledger is closed" in first_finding(only_snapshot(scratch))["summary"]


@pytest.mark.parametrize(("access", "reason"), [(None, "goes to a pipe"), (os.O_PATH, "not open for writing")])
def test_what_cannot_be_read_is_named(processes, scratch, access, reason):
    (scratch / "private").write_text("not its output\n")
    stream = os.open(scratch / "private", access) if access else subprocess.PIPE
    app = processes.start("sh", "-c", "echo ready; read line", stderr=stream)
    if access:
        os.close(stream)
    alive, dead = watch_its_death(processes, scratch, app)
    assert not [*alive.glob("output/*"), *dead.glob("output/*")] and reason in json.dumps(manifest(alive)["parts"])
    assert reason in " ".join(manifest(dead)["warnings"]) and reason not in " ".join(manifest(alive)["warnings"])


def test_secrets_in_it_do_not_leave(scratch):
    secrets = ["hunter2hunter2", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjMifQ.c2lnbmF0dXJlLWJ5dGVz"]
    fault = f"raise OSError('no way to Host=db;Password={secrets[0]};Port=1 with Bearer {secrets[1]}')"
    (scratch / "fault.py").write_text(fault)
    run(*recorded(scratch, *ON_EXIT), sys.executable, scratch / "fault.py")
    snapshot = only_snapshot(scratch)
    assert all(secret in output_of(snapshot) for secret in secrets)
    for mode in ([], ["--redact"]):
        _, written = share(snapshot, scratch / f"shared{len(mode)}", *mode)
        assert not leaks(secrets, written) and any(name.startswith("output/") for name in written)


# The journal.


@pytest.fixture
def journal(processes):
    """A real journald in mounts of its own. Gives the options that start a process among them."""
    require_private_mounts()
    script = """mount -t tmpfs none /run && mount -t tmpfs none /var/log && mkdir -p /run/systemd/journald.conf.d &&
        printf '[Journal]\nReadKMsg=no\nAudit=\nRuntimeMaxUse=16M\n' >/run/systemd/journald.conf.d/test.conf &&
        { [ -s /etc/machine-id ] || { printf '%032d\n' 1 >/run/id && mount --bind /run/id /etc/machine-id; }; } &&
        exec /lib/systemd/systemd-journald"""
    require_tool("journalctl")
    daemon = processes.start("unshare", "--mount", "--net", "sh", "-c", script)
    wait_until(lambda: list(Path(f"/proc/{daemon.pid}/root/run/log/journal").glob("*/*")), "journald to start")
    with open(f"/proc/{daemon.pid}/ns/mnt") as mounts:
        yield {"preexec_fn": lambda: ctypes.CDLL(None).setns(mounts.fileno(), 0)}


def test_the_journal_is_read_and_its_stream_left_alone(scratch, journal):
    check = "import os; s = os.fstat(2); assert os.environ['GIVEN'] == str(s.st_ino), 'relayed'"
    launcher = ["systemd-cat", "sh", "-c", 'GIVEN=$(stat -Lc %i /proc/$$/fd/2) exec "$@"', "sh"]
    run(*launcher, *recorded(scratch, *ON_EXIT), sys.executable, "-c", check + PYTHON_FAULT, **journal)
    text = output_of(only_snapshot(scratch))
    assert text.startswith("ready\nTraceback") and text.endswith("KeyError: 'the ledger is closed'\n")


def test_the_journal_of_a_running_service_is_read(processes, scratch, journal):
    only_errors = """exec 3>&1; exec systemd-cat sh -c 'exec "$@" >&3' sh "$@" """
    app = processes.start("sh", "-c", only_errors, "sh", *DIES_WHEN_TOLD, **journal)
    _, dead = watch_its_death(processes, scratch, app, **journal)
    assert output_of(dead).endswith("KeyError: 'the ledger is closed'\n")


# The relay.


@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_both_streams_keep_their_order_and_the_end_is_kept_in_whole_lines(processes, scratch, kind):
    numbers = random.Random(1)
    lines = "".join(f"{n} {'x' * numbers.randrange(400)}\n" for n in range(20000))
    (scratch / "lines").write_text(lines)
    program = "import os, sys\nfor n, line in enumerate(open(sys.argv[1], 'rb')): os.write(1 + n % 2, line)"
    ours, its = os.pipe() if kind == "pipe" else (each.detach() for each in socket.socketpair())
    words = recorded(scratch, *ON_EXIT)
    process = processes.start(*words, sys.executable, "-c", program, scratch / "lines", stdout=its, stderr=its)
    os.close(its)
    with open(ours) as stream:
        assert without_the_log(stream.read()) == lines and process.wait(PATIENCE) == 0
    end = output_of(only_snapshot(scratch))
    assert len(end) > 150_000 and lines.endswith("\n" + end)


def test_without_the_cause_the_stream_is_not_touched(processes, scratch):
    process = processes.start(*recorded(scratch), "readlink", "/proc/self/fd/2", stderr=subprocess.PIPE)
    assert process.stdout.readline() == f"pipe:[{os.fstat(process.stderr.fileno()).st_ino}]\n"


def test_it_learns_that_its_reader_has_gone(processes, scratch):
    process = processes.start(*recorded(scratch, *OUTPUT), "yes", stderr=subprocess.STDOUT)
    await_line(process.stdout, "y\n")
    process.stdout.close()
    assert process.wait(PATIENCE) == 128 + signal.SIGPIPE


def test_a_stalled_reader_holds_up_neither_the_snapshot_nor_the_end_and_loses_nothing(processes, scratch):
    program = "import os, time\nfor _ in range(20): os.write(2, b'x' * 4095 + b'\\n'); time.sleep(0.005)" + PYTHON_FAULT
    options = {"stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    process = processes.start(*recorded(scratch, *ON_EXIT), sys.executable, "-c", program, **options)
    assert process.wait(PATIENCE) == 1
    kept = output_of(only_snapshot(scratch))
    assert kept.endswith("closed'\n") and kept == without_the_log(process.stderr.read())


KILLS = [(victims, "KILL") for victims in ("keeper", "agent front", "keeper front", "keeper agent")]


@pytest.mark.parametrize(("victims", "fate"), [*KILLS, ("keeper", "STOP"), ("agent", "STOP")])
def test_it_flows_while_any_of_the_recorder_s_processes_lives(processes, scratch, victims, fate):
    process = processes.start(*AS_SERVICE, *recorded(scratch, *OUTPUT), *ECHO, stderr=subprocess.PIPE)
    pid = int(process.stdout.readline())
    ask(scratch, "snapshot")
    pids = dict(zip(["front", "keeper", "agent"], [process.pid, *children_of(process.pid)]))
    assert pids["keeper"] == parent_of(pid)
    for name in victims.split():
        os.kill(pids[name], signal.Signals["SIG" + fate])
    try:
        for number in range(100):  # More than a pipe holds.
            line = f"{number:02000}\n"
            print(line, end="", file=process.stdin, flush=True)
            assert next(each for each in process.stderr if not each.startswith("flightrec: ")) == line
        if "agent" not in victims:
            assert output_of(snapshot_now(scratch)).endswith(line)
            ask(scratch, "stop")
    finally:
        if fate == "STOP":
            os.kill(pids[victims], signal.SIGCONT)
    assert finish(process) == (-signal.SIGKILL if "front" in victims else 7)


def test_when_all_are_killed_a_write_fails_and_does_not_wait(processes, scratch):
    script = "trap '' PIPE; echo $$; read line; head -c 1000000 /dev/zero >&2; echo $?"
    process = processes.start(*recorded(scratch, *OUTPUT), "sh", "-c", script, stderr=subprocess.PIPE)
    os.kill(parent_of(int(process.stdout.readline())), signal.SIGKILL)
    process.kill()
    finish(process)
    assert process.stdout.readline() == "1\n"


@pytest.mark.parametrize("is_interactive", [False, True])
def test_a_terminal_stays_one(processes, scratch, is_interactive):
    program = "import os; print(*os.get_terminal_size(2), os.ttyname(1) == os.ttyname(2), os.ttyname(2)); os.abort()"
    ours, its = pty.openpty()
    fcntl.ioctl(its, termios.TIOCSWINSZ, struct.pack("4H", 31, 97, 0, 0))
    streams = {"stdin": its if is_interactive else subprocess.DEVNULL, "stdout": its, "stderr": its}
    process = processes.start(*recorded(scratch, "crash"), sys.executable, "-uc", program, **streams)
    assert process.wait(PATIENCE) == 128 + signal.SIGABRT
    with open(ours, "rb") as screen:
        line = next(each for each in screen if not each.startswith(b"flightrec: ")).decode()
        assert line.startswith("97 31 True /dev/pts/") and line.endswith("\r\n") and line.count("\r") == 1
        assert (line.split()[-1] == os.ttyname(its)) == is_interactive
    os.close(its)
    if is_interactive:
        assert "goes to a terminal" in " ".join(manifest(only_snapshot(scratch))["warnings"])
    else:
        assert output_of(only_snapshot(scratch)) == line.replace("\r", "")


# As a container's entry point.


def test_as_pid_1_it_reaps_orphans_and_ends_after_the_snapshot_of_a_crash(processes, scratch):
    require_private_mounts()
    container = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    command = ["sh", "-c", '(sleep 1000 &); read line; exec "$@"', "sh", *orders_command("crash")]
    words = recorded(scratch, "-s", "snapshots.after=1m", "triage")
    process = processes.start(*container, *words, *command, stderr=subprocess.PIPE)
    [front] = wait_until(lambda: children_of(process.pid), "pid 1")
    keeper = wait_until(lambda: children_of(front), "the keeper")[0]
    [orphan] = wait_until(lambda: children_of(keeper)[1:], "the keeper to adopt an orphan")
    # What `docker exec` leaves behind falls to pid 1 itself.
    run("nsenter", "--target", front, "--pid", "sh", "-c", "sleep 1000 &", stdout=None, stderr=None)
    [stranger] = children_of(front)[2:]
    for pid in (orphan, stranger):
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda pid=pid: not Path(f"/proc/{pid}").exists(), "an orphan to be reaped")

    assert finish(process) == 128 + signal.SIGABRT and has_ended(keeper)
    snapshot = only_snapshot(scratch)
    flightrec("verify", snapshot)
    assert "the orders are corrupt" in first_finding(snapshot)["summary"]
    assert without_the_log(process.stderr.read()) == output_of(snapshot)
