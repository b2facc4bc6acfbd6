"""The agent's helper processes. Above all, an agent that stands still must not hold up a .NET process."""

import os
import pwd
import shutil
import signal
import subprocess

import pytest

from harness.agent import unique_name
from harness.launch import EVERY_CAUSE
from harness.orders import Orders, numbers, orders_command, start_orders
from harness.program import PATIENCE, dump, manifest, wait_until
from harness.shop import Shop, shop_command
from harness.workers import has_ended, status_of, workers_of

ORDERS = ["--provider", "Acme-Orders", *EVERY_CAUSE]
MORE_THAN_A_SOCKET_HOLDS = "padded 200 10000"


def watchdog_of(agent, other_than=None):
    def find():
        children = [pid for pid in workers_of(agent) if pid != other_than]
        return next((pid for pid in children if status_of(pid)["Name"] == "flightrec-watch"), None)

    pid = wait_until(find, "the watchdog")
    wait_until(lambda: len(os.listdir(f"/proc/{pid}/fd")) > 3, "it to hold a socket")
    return pid


@pytest.mark.parametrize(("version", "way"), [(None, "--pid"), (8, "command")])
def test_a_process_can_exit_while_the_agent_is_stopped(processes, version, way):
    if way == "command":
        agent = processes.agent(*ORDERS, command=orders_command(version=version))
        app = Orders(agent.process)
    else:
        app = start_orders(processes, version)
        agent = processes.agent(way, app.pid, *ORDERS)
    agent.wait_attached(app.pid)
    watchdog_of(agent)
    agent.process.send_signal(signal.SIGSTOP)
    try:
        app.do(MORE_THAN_A_SOCKET_HOLDS)
        app.send("exit")
        wait_until(lambda: has_ended(app.pid), "it to exit")
    finally:
        agent.process.send_signal(signal.SIGCONT)
    assert agent.wait() == 0


@pytest.mark.slow
def test_a_service_that_is_chosen_by_name_answers_and_ends_while_the_agent_is_stopped(processes, scratch):
    name = unique_name("Shop")
    host, assembly = shop_command()
    shutil.copytree(assembly.parent, scratch / "app")
    for ending in (".dll", ".runtimeconfig.json"):
        shutil.copy(scratch / "app" / f"Shop{ending}", scratch / "app" / f"{name}{ending}")
    shop = Shop(processes.start(host, scratch / "app" / f"{name}.dll"))
    agent = processes.agent("--target", name, "slow-request", "exception-burst")
    agent.wait_attached(shop.pid)
    watchdog_of(agent)
    agent.process.send_signal(signal.SIGSTOP)
    try:
        assert {shop.get(path)[0] for path in ["/ok"] * 300 + ["/throw/500"]} == {200}
        shop.process.terminate()
        assert shop.process.wait(PATIENCE) == 0
    finally:
        agent.process.send_signal(signal.SIGCONT)


def test_the_gap_is_reported_and_recording_goes_on_even_after_the_watchdog_was_killed(processes):
    app = start_orders(processes)
    agent = processes.agent("--pid", app.pid, *ORDERS)
    killed = watchdog_of(agent)
    os.kill(killed, signal.SIGKILL)
    watchdog = watchdog_of(agent, other_than=killed)
    app.do("ticks 3")
    assert not manifest(agent.snapshot())["warnings"]

    agent.process.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: len(os.listdir(f"/proc/{watchdog}/fd")) == 3, "it to let go")
        app.do("ticks 3")
    finally:
        agent.process.send_signal(signal.SIGCONT)
    wait_until(lambda: "stood still" in agent.ask("status", status=None).stdout, "the loss to show")
    agent.wait_attached(app.pid)
    app.do("ticks 3")
    snapshot = agent.snapshot()
    assert numbers(dump(snapshot)) == [1, 2, 3, 7, 8, 9]
    assert dump(snapshot, "--event", "flightrec/loss")
    assert "the agent stood still" in " ".join(manifest(snapshot)["warnings"])


def test_each_worker_has_a_user_that_nothing_else_has(processes):
    if os.geteuid() != 0:
        pytest.skip("changing user needs root")
    agent = processes.agent("-e", 'on("A/E"):snapshot()', "-e", 'on("A/F"):snapshot({ name = "other" })')
    users = {int(user) for worker in workers_of(agent) for user in status_of(worker)["Uid"].split()}
    assert len(users) == 2 and not users & {account.pw_uid for account in pwd.getpwall()}
    signalled = subprocess.run(["sh", "-c", f"kill -STOP {workers_of(agent)[0]}"], user=65534, capture_output=True)
    assert b"not permitted" in signalled.stderr
