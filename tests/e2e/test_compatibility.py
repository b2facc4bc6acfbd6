"""What the released program stored opens whole, and what its manual taught still loads."""

import contextlib
import json
import re
import shlex
import shutil
import subprocess

import pytest

import harness.agent
import harness.program
from harness.dotnet import cached
from harness.faults import NUMBERED_CALLS, NUMBERED_EVENT, kill, mark_and_await_ring, numbers_in, of_kind
from harness.firings import replayed
from harness.orders import start_orders
from harness.program import ROOT, dump, flightrec, manifest, require_tool, require_tracefs, wait_until
from harness.shop import start_shop

RELEASE = "7dab308"
RULE = 'on("Acme-Orders/Failed"):snapshot({ name = "failed", cooldown = "1h" })'

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]


@pytest.fixture(scope="module")
def released():
    """The release's source, with its program in build/."""
    git = [require_tool("git"), "-c", "safe.directory=*", "-C", ROOT]
    archive = subprocess.run([*git, "archive", RELEASE], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this clone lacks the released commit {RELEASE}")
    with cached(f"release-{RELEASE}") as (folder, empty):
        if empty:
            if subprocess.run(["pkg-config", "--exists", "libtracefs"]).returncode:
                pytest.skip("the released commit needs libtracefs-dev")
            subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
            subprocess.run(["cmake", "-S", folder, "-B", folder / "build", "-DCMAKE_BUILD_TYPE=None"], check=True)
            subprocess.run(["cmake", "--build", folder / "build", "--parallel", "2"], check=True)
    return folder


@contextlib.contextmanager
def running(released):
    with pytest.MonkeyPatch.context() as patch:
        for module in (harness.agent, harness.program):
            patch.setattr(module, "PROGRAM", released / "build" / "flightrec")
        yield


def assert_holds(source, events):
    """Each event that the release read is still there, with its fields and named frames. More may be known of it."""
    flightrec("verify", source, "--strict")
    today = {}
    for each in dump(source):
        today.setdefault((each["time"], each["provider"], each["event"], each.get("tid")), []).append(each)
    for old in events:
        alike = today.get((old["time"], old["provider"], old["event"], old.get("tid")), [])
        names = {frame for frame in old.get("stack", []) if not frame.startswith("0x")}
        assert any(
            old["fields"].items() <= new["fields"].items() and old.get("pid") == new.get("pid")
            and names <= set(new.get("stack", [])) for new in alike
        ), (old, alike)
    assert {"Tick", "Failed", NUMBERED_EVENT} <= {each["event"] for each in events}
    assert any("Orders.Program.Fail" in each.get("stack", []) for each in events)


def test_a_snapshot_a_killed_ring_and_limits(released, processes, scratch):
    require_tracefs()
    orders, calls = start_orders(processes), processes.start(NUMBERED_CALLS, 1)
    options = ["--pid", orders.pid, "--pid", calls.pid, "-e", RULE, "-s", f"kernel.events={NUMBERED_EVENT}"]
    options += ["-s", "user.stacks=yes", "-s", "user.size=32MB", "-s", "kernel.size=32MB"]
    with running(released):
        agent = processes.agent(*options, kernel=True)
        agent.wait_attached(orders.pid)
        orders.do("ticks 100", "fail 503")
        (snapshot,) = agent.wait_snapshots()
        flightrec("pack", snapshot, "-o", scratch / "packed.zip")
        orders.do("ticks 100")
        wait_until(lambda: len(numbers_in(agent.snapshot(), "Acme-Orders/Tick")) == 200, "all Ticks")
        mark_and_await_ring(agent, "last words")
        kill(agent)
        shutil.copytree(agent.folder, scratch / "copy", ignore=shutil.ignore_patterns("*.sock", "snapshots"))
        assert processes.agent(folder="copy").stop() == 0
        (recovered_then,) = of_kind(scratch / "copy", "recovered")
        stored, left = dump(snapshot), dump(recovered_then)

    agent = processes.agent(*options, kernel=True)
    for source in (snapshot, scratch / "packed.zip"):
        assert_holds(source, stored)
        assert "code=503" in flightrec("show", source).stdout
        flightrec("report", source, "-o", scratch / "report.html")
    assert of_kind(agent.folder, "trigger") == [snapshot]

    (recovered,) = of_kind(agent.folder, "recovered")
    assert_holds(recovered, left)
    assert numbers_in(recovered, "Acme-Orders/Tick") == list(range(1, 201))
    for name, then in manifest(recovered_then)["sessions"].items():
        now = manifest(recovered)["sessions"][name]
        assert (now["events"], now["lost"]) == (then["events"], then["lost"])

    agent.wait_attached(orders.pid)
    orders.do("fail 503")
    wait_until(lambda: agent.rule("failed")["suppressed"], "the stored cooldown to suppress the rule")
    assert agent.rule("failed")["fired"] == 0


def test_its_requests_replay(released, processes):
    shop = start_shop(processes)
    with running(released):
        agent = processes.agent("slow-request", "--set", "limit=1h", "--pid", shop.pid)
        agent.wait_attached(shop.pid)
        shop.send("/hang")
        shop.get("/status/503")
        shop.get("/slow/300")
        snapshot = agent.snapshot()
    assert replayed(snapshot, 'span("http.request")', "{path} {status}") == ["/status/503 503", "/slow/300 200"]
    assert "/hang" in replayed(snapshot, 'span("http.request"):slower("200ms")', "{path}")


def test_its_recipes_load_by_name_with_their_parameters_and_as_copies(released):
    with running(released):
        recipes = json.loads(flightrec("recipes", "--json").stdout)
    assert len(recipes) == 15
    for recipe in recipes:
        values = [word for param in recipe["params"] for word in ("--set", f"{param['name']}={param['default']}")]
        flightrec("check", recipe["name"], *values)
        flightrec("check", released / "triggers" / f"{recipe['name']}.lua")


def test_its_documented_examples_load(released, scratch):
    text = "".join(page.read_text() for page in [released / "README.md", *sorted(released.glob("docs/*.md"))])
    scripts = re.findall(r"^ *```lua\n(.*?)^ *```", text, re.S | re.M) + re.findall(r" -e '([^']+)'", text)
    files = re.findall(r"^```ini\n(.*?)^```", text, re.S | re.M) + [(released / "config/flightrec.ini").read_text()]
    lines = re.findall(r"^(?:\$ )?flightrec (?:run|check|install) (.*)", text.replace("\\\n", " "), re.M)
    assert min(len(scripts), len(lines)) > 10 and len(files) == 3
    for script in scripts:
        hooks = re.findall(r'"(.*?)"', "".join(re.findall(r'hook = (\{.*?\}|".*?")', script)))
        (scratch / "hooks.ini").write_text("".join(f"[hook {name}]\ncommand = true\n" for name in set(hooks)))
        flightrec("check", "-c", scratch / "hooks.ini", "-e", script)
    for content in files:
        (scratch / "flightrec.ini").write_text(content)
        flightrec("settings", "-c", scratch / "flightrec.ini")
    for name in ("rules.lua", "orders.lua"):
        (scratch / name).write_text(RULE)
    # `check` takes the words of `run` and `install`, less the command and how long to run.
    for line in lines:
        words = shlex.split(re.sub(r" -- .*| --for \w+", "", line.replace("/etc/", "")), comments=True)
        flightrec("check", *words, cwd=scratch)
