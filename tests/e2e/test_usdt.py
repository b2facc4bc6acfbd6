"""USDT probes. A probe reaches every process that runs its file, so each test probes a copy of its own."""

import shutil
from pathlib import Path

import pytest

from harness.kernel import WORKLOAD, Workload, assert_trace_cmd_agrees, in_tracefs, instances_named, settings
from harness.kernel import workload_named
from harness.program import dump, flightrec, manifest

PYTHON = Path("/usr/bin/python3")


@pytest.fixture
def shop(scratch):
    if "uprobe_events" not in in_tracefs("ls").split():
        pytest.skip("this kernel has no uprobes")
    return workload_named(scratch, "shop")


def probes_on(path):
    return [line for line in in_tracefs("cat uprobe_events").splitlines() if f" {path}:" in line]


def test_probe_has_its_arguments_and_fires_a_rule(processes, shop):
    rule = 'on("shop/order", { path = "/orders/3" }):snapshot()'
    probes = settings(f"user.probe={shop}:shop:order(number, path:string)", f"user.probe={shop}:shop:tally")
    agent = processes.agent(*probes, "-e", rule, command=[shop])
    workload = Workload(agent.process)
    workload.do("orders 4")
    (fired,) = agent.wait_snapshots()
    assert manifest(fired)["firings"][0]["evidence"][0]["fields"]["number"] == 3

    events, _ = assert_trace_cmd_agrees(agent.snapshot() / "user.dat")
    assert {(event["session"], event["provider"], event["pid"], event["process"]) for event in events} == {
        ("user", "shop", workload.pid, "shop")
    }
    expected = []
    for number in range(1, 5):
        expected.append(("order", {"number": number, "path": f"/orders/{number}", "arg3": -number}))
        expected.append(("tally", {"arg1": 42, "arg2": number}))
    assert [(event["event"], event["fields"]) for event in events] == expected


def test_semaphore_and_probes_are_gone_after_stop(processes, shop):
    workload, stranger = (Workload(processes.start(shop)) for _ in range(2))
    assert workload.do("watched") == ["0"]
    agent = processes.agent(*settings(f"user.probe={shop}:shop:*"), "--pid", workload.pid)
    assert workload.do("orders 1", "watched") != ["0"] and len(probes_on(shop)) == 2
    stranger.do("orders 5")
    events = dump(agent.snapshot() / "user.dat")
    assert [(event["pid"], event["event"]) for event in events] == [(workload.pid, "order"), (workload.pid, "tally")]
    assert events[0]["fields"]["arg2_text"] == "/orders/1"
    assert agent.stop() == 0
    assert workload.do("watched") == ["0"] and probes_on(shop) == []


@pytest.mark.parametrize("remedy", ["cleanup", "restart"])
def test_probes_are_removed_after_a_crash(processes, shop, remedy):
    workload = Workload(processes.start(shop))
    agent = processes.agent(*settings(f"user.probe={shop}:shop:order"), "--pid", workload.pid)
    instance = agent.status()["details"]["usdt"]["instance"]
    agent.process.kill()
    agent.process.wait()
    assert len(probes_on(shop)) == 1
    if remedy == "cleanup":
        assert "USDT probe" in agent.ask("cleanup").stdout
    else:
        processes.agent()
    assert workload.do("watched") == ["0"] and probes_on(shop) == [] and instances_named(instance) == []


def test_path_may_hold_spaces_and_colons(processes, shop, scratch):
    odd = workload_named(scratch, "my shop:#1")
    agent = processes.agent(*settings(f"user.probe={odd}:shop:tally"), command=[odd])
    Workload(agent.process).do("orders 1")
    assert [event["process"] for event in dump(agent.snapshot() / "user.dat")] == ["my shop:#1"]


def test_python_imports(processes, shop, scratch):
    if not PYTHON.exists() or b"import__find__load__start" not in PYTHON.read_bytes():
        pytest.skip("Debian's python3, which has USDT probes, is not installed")
    python = shutil.copy(PYTHON, scratch / "python3")
    agent = processes.agent(
        *settings(f"user.probe={python}:python:import__find__load__start(module:string)"),
        "-e",
        'on("python/import__find__load__start", { module = "colorsys" }):snapshot()',
        command=[python, "-I", "-S", "-c", "import colorsys; input()"],
    )
    (snapshot,) = agent.wait_snapshots()
    events = dump(snapshot / "user.dat")
    assert events[-1]["fields"] == {"module": "colorsys"} and events[-1]["process"] == "python3"


@pytest.mark.parametrize(
    "probe, message",
    [
        (f"{WORKLOAD}:shop:ordre", 'did you mean "shop:order"?'),
        (f"{WORKLOAD}:bank:withdrawal", "it has shop:"),
        (f"{WORKLOAD}:shop:tally(a, b, c)", "the probe has 2 argument(s)"),
        (f"{WORKLOAD}:shop:tally(a b)", "is not an argument's name"),
        (f"{WORKLOAD}.missing:shop:order", "the file cannot be opened"),
        (f"{__file__}:shop:order", "not an ELF program"),
        ("/bin/sh:shop:order", "has no USDT probes"),
    ],
)
def test_bad_probe_is_refused(scratch, probe, message):
    assert message in flightrec("check", "--dir", scratch, "-s", f"user.probe={probe}", status=2).stderr
