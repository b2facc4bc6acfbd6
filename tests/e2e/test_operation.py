"""doctor, sessions, cleanup, and running as a systemd service."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from harness.agent import unique_name
from harness.faults import (
    NUMBERED_CALLS, NUMBERED_EVENT, assert_unbroken, in_order, kill, mark_and_await_ring, numbers_in, of_kind,
    require_private_mounts, small_disk,
)
from harness.orders import Orders, orders_command
from harness.program import PATIENCE, PROGRAM, dump, flightrec, manifest, require_tool, require_tracefs, wait_until
from harness.systemd_guest import SystemdGuest

MODEST = ["-s", "kernel.enabled=no", "-s", "snapshots.min_free=0", "-s", "user.size=4MB"]
AWKWARD_SCRIPT = 'on("mark"):snapshot({ reason = "100% of $HOME \\\\ \'%n\' ; @DIR@", after = "0" })\n-- é'


def failed_checks(folder, *options):
    result = flightrec("doctor", "--dir", folder, "--json", *MODEST, *options, status=None)
    failed = {check["check"]: check for check in json.loads(result.stdout)["checks"] if not check["ok"]}
    assert result.returncode == bool(failed) and all(check["fix"] for check in failed.values())
    return failed


def test_doctor_finds_nothing_wrong_and_makes_nothing(scratch):
    assert not failed_checks(scratch / "new" / "agent")
    assert not list(scratch.iterdir())


def test_doctor_gives_a_fix_for_each_fault(scratch):
    (scratch / "open").mkdir()
    (scratch / "open").chmod(0o777)
    (scratch / "file").touch()
    assert failed_checks(scratch / "open").keys() == {"folder"}
    assert "ring folder" in failed_checks(scratch / "new", "-s", f"agent.ring_dir={scratch}/file/rings")
    assert failed_checks(scratch / "new", "-s", "snapshots.max_total=2MB").keys() == {"retention"}
    assert failed_checks(scratch / "new", "-s", "snapshots.min_free=1000000GB").keys() == {"disk space"}
    assert "fix: " in flightrec("doctor", "--dir", scratch / "open", *MODEST, status=1).stdout


def sessions(folder):
    return {each["name"]: each for each in json.loads(flightrec("sessions", "--dir", folder, "--json").stdout)}


def ours(folder):
    return [name for name, session in sessions(folder).items() if session["ours"]]


@pytest.fixture
def foreign_instance(scratch):
    """Another tool's tracefs instance. It enables no event."""
    require_tracefs()
    require_private_mounts()
    mount = scratch / "tracefs"
    mount.mkdir()
    subprocess.run(["mount", "-t", "tracefs", "tracefs", mount], check=True)
    instance = mount / "instances" / unique_name("other-tool-")
    try:
        instance.mkdir()
        yield instance
        instance.rmdir()
    finally:
        subprocess.run(["umount", "--lazy", mount], check=True)


def test_cleanup_removes_only_its_own_dead_agents_sessions(processes, foreign_instance):
    options = ["-s", "kernel.events=process"]
    dead, alive = (processes.agent(*options, kernel=True, folder=folder) for folder in ("dead", "alive"))
    names = ours(dead.folder)
    assert names and not set(names) & set(ours(alive.folder))
    assert not sessions(dead.folder)[foreign_instance.name]["ours"]
    assert foreign_instance.name in dead.ask("sessions").stdout
    assert str(dead.process.pid) in dead.ask("cleanup", status=1).stderr

    memory = sessions(dead.folder)[names[0]]["memory"]
    kill(dead)
    wait_until(lambda: sessions(dead.folder)[names[0]]["memory"] < memory / 10, "the kernel's memory to come back")
    outcome = json.loads(dead.ask("cleanup", "--json").stdout)
    assert names[0] in " ".join(outcome["removed"]) and len(outcome["kept"]) == 2
    assert not ours(dead.folder) and ours(alive.folder)
    assert (foreign_instance / "tracing_on").read_text() == "1\n"
    flightrec("verify", alive.snapshot())


def test_cleanup_keeps_the_history_unless_told(processes, scratch):
    agent = processes.agent()
    saved = agent.snapshot()
    mark_and_await_ring(agent, "last words")
    kill(agent)
    (agent.folder / "snapshots" / ".unfinished-1").mkdir()
    printed = agent.ask("cleanup", "-s", "snapshots.max_total=1MB").stdout
    assert "removed 1 unfinished" in printed and "kept the user session's history" in printed
    assert "removed the user session's history" in agent.ask("cleanup", "--rings").stdout
    assert agent.ask("cleanup").stdout == "nothing to remove\n"
    assert processes.agent().snapshots() == [saved]
    flightrec("cleanup", "--dir", scratch / "never")
    assert not (scratch / "never").exists()


def test_the_manager_hears_of_readiness_life_and_the_end(processes, scratch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(scratch / "notify"))
        manager.settimeout(PATIENCE)

        def hear(word):
            while word not in manager.recv(4096).decode().split("\n"):
                pass

        environment = os.environ | {"NOTIFY_SOCKET": str(scratch / "notify"), "WATCHDOG_USEC": "1500000"}
        agent = processes.agent(env=environment, ready=False)
        hear("READY=1")
        assert "user" in agent.status()["sessions"]
        hear("WATCHDOG=1")
        hear("WATCHDOG=1")
        agent.process.terminate()
        hear("STOPPING=1")
    assert agent.wait() == 0


def test_the_unit_passes_systemds_checks(scratch):
    (scratch / "my rule.lua").write_text('on("mark"):snapshot()')
    (scratch / "my.ini").write_text("[agent]\nmode = memory\n")
    options = ["--dir", "state 100%", "-c", "my.ini", "-s", "agent.ring_dir=rings", "-e", AWKWARD_SCRIPT]
    unit = flightrec("install", "--print", *options, "--target", "Orders", "my rule.lua", "crash", cwd=scratch).stdout
    assert not (scratch / "rings").exists()
    for rest in ('state 100%%"', "my.ini", "rings", 'my rule.lua" crash'):
        assert f"{scratch}/{rest}" in next(line for line in unit.split("\n") if line.startswith("ExecStart="))
    path = scratch / "flightrec.service"
    path.write_text(unit)
    result = subprocess.run([require_tool("systemd-analyze"), "verify", path], capture_output=True, text=True)
    assert result.returncode == 0 and "flightrec" not in result.stderr, result.stderr


def test_install_refuses_what_could_not_run(scratch):
    options = ["install", "--print", "--dir", scratch / "agent"]
    assert "snapshot" in flightrec(*options, "-e", 'on("mark"):snapshoot()', status=2).stderr
    assert "--target" in flightrec(*options, "--pid", os.getpid(), status=2).stderr
    assert "--name" in flightrec(*options, "--name", "../sshd", status=2).stderr


def test_a_unit_of_someone_else_is_left_alone(scratch):
    require_tool("systemctl")
    with small_disk(Path("/etc/systemd/system"), "1m") as units:
        name = unique_name("theirs")
        (units / f"{name}.service").write_text("[Service]\n")
        for command in ("install", "uninstall"):
            assert "not written by" in flightrec(command, "--dir", scratch / "agent", "--name", name, status=1).stderr
        assert (units / f"{name}.service").read_text() == "[Service]\n"
        assert "not installed" in flightrec("uninstall", status=1).stderr


def test_the_units_capabilities_are_enough_for_another_users_application(processes, scratch):
    require_tracefs()
    unit = flightrec("install", "--print", "--dir", scratch / "agent").stdout
    names = next(line for line in unit.split("\n") if line.startswith("CapabilityBoundingSet=")).split("=")[1].split()
    allowed = ",".join(f"+{name.removeprefix('CAP_').lower()}" for name in names)
    home = scratch / "home"
    shutil.copytree(Path(orders_command()[1]).parent, home)
    shutil.chown(home, 65534)
    scratch.chmod(0o755)
    environment = os.environ | {"TMPDIR": str(home)}
    orders = Orders(processes.start("dotnet", home / "Orders.dll", env=environment, user=65534, group=65534))
    confined = [require_tool("setpriv"), "--no-new-privs", f"--bounding-set=-all,{allowed}", PROGRAM, "run"]
    options = ["--dir", scratch / "agent", "--pid", orders.pid, "-s", "snapshots.min_free=0", "-s", "snapshots.after=0"]
    options += ["-s", "kernel.enabled=yes", "-s", "kernel.events=syscalls:sys_enter_getppid"]
    agent = processes.start(*confined, *options, "-e", 'on("Acme-Orders/Failed"):snapshot()')
    try:
        wait_until(lambda: "Orders" in flightrec("status", "--dir", scratch / "agent", status=None).stdout, "Orders")
        orders.do("syscall", "fail 503")
        (snapshot,) = wait_until(lambda: in_order(scratch / "agent"), "a snapshot")
    finally:
        agent.terminate()
        assert agent.wait(PATIENCE) == 0
    assert {"sys_enter_getppid", "Failed"} <= {event["event"].split(":")[-1] for event in dump(snapshot)}


UNDER_SYSTEMD = f"""
numbered_calls 1 &
flightrec install --dir '/var/lib/flight rec' -s snapshots.min_free=0 -s kernel.enabled=yes -s kernel.size=1MB \\
    -s user.size=1MB -s kernel.events={NUMBERED_EVENT} --target numbered_calls -e "$(cat /rule.lua)"
export FLIGHTREC_DIR='/var/lib/flight rec'
systemctl is-active flightrec
systemctl is-enabled flightrec
systemctl reload flightrec
wait_for sh -c 'flightrec dump "$(flightrec snapshot)" | grep lseek'
flightrec mark now
wait_for sh -c 'flightrec list | grep inline'
flightrec status
systemctl kill --kill-whom=main --signal=KILL flightrec
wait_for sh -c 'flightrec list | grep recovered'
wait_for flightrec mark again
flightrec uninstall
[ ! -e /etc/systemd/system/flightrec.service ] && ! systemctl is-active flightrec || exit 1
flightrec sessions --json > /out/sessions
cp -r "$FLIGHTREC_DIR/snapshots" /out/
"""


@pytest.mark.slow
@pytest.mark.build_independent  # With the sanitizers, each command takes many seconds in an emulated guest.
def test_installed_under_a_real_systemd(scratch):
    (scratch / "rule.lua").write_text(AWKWARD_SCRIPT)
    guest = SystemdGuest(scratch, programs=[PROGRAM, NUMBERED_CALLS], files={"/rule.lua": scratch / "rule.lua"})
    out = guest.run(UNDER_SYSTEMD)
    assert not any(session["ours"] for session in json.loads((out / "sessions").read_text()))
    (fired,) = of_kind(out, "trigger")
    assert manifest(fired)["firings"][0]["reason"] == "100% of $HOME \\ '%n' ; @DIR@"
    for snapshot in (fired, *of_kind(out, "recovered")):
        assert_unbroken(numbers_in(snapshot, f"kernel/{NUMBERED_EVENT}", "offset"))


def test_another_user_is_told_who_may_reach_the_agent_and_its_snapshots(processes, scratch):
    if os.geteuid() != 0:
        pytest.skip("changing user needs root")
    agent = processes.agent()
    scratch.chmod(0o755)
    program = shutil.copy(PROGRAM, scratch)
    for command, folder, remedy in (("list", agent.folder, "as the user who runs"), ("status", "/no/such", "sudo")):
        result = subprocess.run([program, command, "--dir", folder], user=65534, capture_output=True, text=True)
        assert remedy in result.stderr
