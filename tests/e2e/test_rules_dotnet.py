"""What rules must not miss or fire on, against a real Kestrel server."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.dotnet import renamed_app
from harness.orders import start_orders
from harness.program import dump, manifest, require_tool, wait_until
from harness.shop import Shop, on_each_runtime
from harness.store import start_store


def watch(processes, shop, *arguments):
    agent = processes.agent(*arguments, "--pid", shop.pid)
    agent.wait_attached(shop.pid)
    return agent


def all_firings(agent):
    agent.stop()
    return [firing for snapshot in agent.snapshots() for firing in manifest(snapshot)["firings"]]


@on_each_runtime
def test_a_long_poll_spends_only_its_own_limits_and_except_spends_none(processes, shop):
    limits = ["-s", "snapshots.max=2/day", "-s", "snapshots.cooldown=1ms"]
    agent = watch(processes, shop, "slow-request", "--set", "limit=300ms", "--set", "except=/contend/*", *limits)
    shop.get("/contend/400")
    for milliseconds in (400, 401, 402):
        shop.get(f"/slow/{milliseconds}")
    wait_until(lambda: agent.rule("slow-request")["suppressed"] == 1, "the poll to use up max")
    shop.send("/hang")
    wait_until(lambda: agent.rule("slow-request")["fired"] == 3, "the request that hangs")
    assert [each["reason"].split()[1] for each in all_firings(agent)] == ["/slow/400", "/slow/401", "/hang"]


@on_each_runtime
def test_a_request_that_hangs_survives_a_reload_and_one_that_ends_does_not_fire(processes, shop, scratch):
    rules = """span("http.request"):slower("%s"):snapshot("{path}")
    span("http.request"):each(function(e) print("answered " .. e.path, e.status) end)"""
    (script := scratch / "slow.lua").write_text(rules % "1h")
    agent = watch(processes, shop, script)
    shop.send("/hang")
    abandoned = shop.send("/call/hang")
    wait_until(lambda: "3 still running" in agent.ask("why").stdout, "the requests to begin")
    script.write_text("-- A comment\n" + rules % "1h")
    agent.ask("reload")
    assert "3 still running" in agent.ask("why").stdout
    shop.unfinished[0].close()
    wait_until(lambda: "answered /hang" in agent.log(), "a request from before the reload to end")
    script.write_text(rules % "100ms")
    agent.ask("reload")
    wait_until(lambda: agent.rule("slow")["fired"] + agent.rule("slow")["suppressed"] == 2, "the other two")
    assert sorted(each["reason"] for each in all_firings(agent)) == ["/call/hang", "/hang"]
    abandoned.close()


def test_one_services_crash_is_not_in_anothers_cooldown(processes, scratch):
    environment = os.environ | {"TMPDIR": str(scratch)}
    copies = [renamed_app("Shop", name, scratch) for name in ("Till", "Stock")]
    shops = [Shop(processes.start(require_tool("dotnet"), copy, env=environment)) for copy in [*copies, copies[0]]]
    survivor = processes.start("sleep", "1000")  # The agent would end with its last target.
    agent = processes.agent("crash", *(word for each in [*shops, survivor] for word in ("--pid", each.pid)))
    for count, shop in enumerate(shops, 1):
        shop.send("/unhandled")
        wait_until(lambda: sum(agent.rule("crash")[key] for key in ("fired", "suppressed")) == count, "the crash")
    assert [each["process"] for each in all_firings(agent)] == ["Till", "Stock"]


def test_triage_is_quiet_on_a_healthy_service_and_has_a_rule_for_each_symptom(processes, shop):
    """Two limits are raised, since other tests compete for the CPUs."""
    agent = watch(processes, shop, "triage", "--set", "limit=4s", "--set", "except=/contend/*", "--set", "pause=2s")
    for _ in range(100):
        shop.get("/ok")
    for path in ["/status/404", "/fail", "/slow/100", "/contend/50", "/throw/30"]:
        shop.get(path)
    wait_until(lambda: agent.rule("triage-failing-requests")["seen"] >= 105, "the healthy requests")
    wait_until(lambda: agent.rule("triage-busy-thread")["seen"] and agent.rule("triage-memory")["seen"], "samples")
    assert [rule["name"] for rule in agent.status()["rules"] if rule["fired"]] == []

    def wait_fired(name):
        wait_until(lambda: agent.rule(f"triage-{name}")["fired"] == 1, name)

    shop.send("/hang")
    for _ in range(5):
        shop.get("/status/503")
    wait_fired("failing-requests")
    shop.get("/contend/1500")
    wait_fired("lock")
    wait_fired("slow-request")
    shop.send("/unhandled")
    agent.wait()  # It ends with its target.
    assert "triage-crash fired" in agent.log()


@pytest.mark.slow
def test_triage_with_its_defaults_is_quiet_under_load(processes, shop):
    """The load lasts longer than the hold of the rule on a busy thread."""
    agent = watch(processes, shop, "triage", "-s", "user.size=128MB")
    paths = ["/ok", "/status/404", "/slow/20", "/call/ok", "/contend/5", "/throw/3"]
    end = time.monotonic() + 12

    def visit(_):
        rounds = 0
        while time.monotonic() < end:
            assert [shop.get(path)[0] for path in paths] == [200, 404, 200, 200, 200, 200]
            rounds += 1
        return rounds

    with ThreadPoolExecutor(8) as clients:
        requests = sum(clients.map(visit, range(8))) * len(paths)
    wait_until(lambda: agent.rule("triage-failing-requests")["seen"] >= requests, "every request")
    status = agent.status()
    assert requests > 200 and agent.rule("triage-lock")["seen"] and agent.rule("triage-busy-thread")["seen"] >= 10
    assert [rule for rule in status["rules"] if rule["fired"] or rule["dropped"]] == [] == status["problems"]


@pytest.mark.slow
def test_triage_fires_on_a_spinning_thread_a_gc_pause_and_memory(processes, shop):
    """The limit for a thread is low, since other tests compete for the CPUs."""
    params = ["except=*", "busy=10%", "hold=1s", "pause=100ms", "memory=200MB"]
    agent = watch(processes, shop, "triage", *(word for text in params for word in ("--set", text)))
    wait_until(lambda: agent.rule("triage-memory")["seen"], "a sample")
    assert agent.rule("triage-memory")["fired"] == agent.rule("triage-gc-pause")["fired"] == 0

    def has_fired(*names):
        return all(agent.rule(f"triage-{name}")["fired"] for name in names)

    wait_until(lambda: shop.get("/gc/600") and has_fired("gc-pause", "memory"), "the heap to grow")
    shop.send("/throw/2000000000")
    wait_until(lambda: has_fired("busy-thread"), "the thread that spins")
    subjects = {(each["rule"], each["pid"]) for each in all_firings(agent)}
    assert subjects == {(f"triage-{name}", shop.pid) for name in ("gc-pause", "memory", "busy-thread")}


def test_log_errors_turns_on_only_errors_and_fires_on_one_that_is_not_left_out(processes):
    store = start_store(processes, logs="usual")
    agent = watch(processes, store, "log-errors", "--set", "except=Chatty*", "-s", "causes.record=none")
    for path in ["Orders/Warning", "Chatty/Error", "Orders/Information", "Orders/Error"]:
        store.text(f"/log/{path}")
    agent.wait_snapshots()
    assert agent.rule("log-errors")["seen"] == 2
    assert [each["reason"] for each in all_firings(agent)] == ["Orders: order 7 is late"]


def test_record_turns_a_provider_on_after_a_symptom_and_then_off(processes):
    orders = start_orders(processes)
    agent = processes.agent("-e", 'on("mark"):record("3s", { provider = "Acme-Orders" })', "--pid", orders.pid)
    agent.wait_attached(orders.pid)

    def is_recording():
        return any("More is being recorded" in note for note in agent.status()["notes"])

    def ticks():
        orders.do("ticks 1")
        return [each["fields"]["n"] for each in dump(agent.snapshot(), "--event", "Acme-Orders/Tick")]

    assert ticks() == []
    wait_until(lambda: agent.ask("mark", "symptom") and ticks(), "the provider's events")
    wait_until(lambda: not is_recording(), "the time to pass")
    wait_until(lambda: ticks() == ticks(), "the provider to be off")
    assert 1 not in ticks()
