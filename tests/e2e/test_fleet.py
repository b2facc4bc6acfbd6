"""Several agents on a real NATS server."""

import datetime
import json
import signal
import time

import pytest

from harness.corpus import HISTORY, explain, ordinary_traffic, partner, start_faults
from harness.faults import emit_numbers, with_clock_set
from harness.kernel import nanoseconds
from harness.nats_accounts import make_accounts
from harness.program import dump, flightrec, manifest, wait_until
from harness.servers import ENVIRONMENT, Minio, Nats, Relay, Webhook, certificate, hook, settings
from harness.store import postgresql

REQUESTS = "flightrec.shop.requests.snapshot"


def rule(options=""):
    return ["-e", f'on("App/Fault"):snapshot({{ name = "fault", cooldown = "0", {options} }})']


@pytest.fixture
def nats(scratch):
    with Nats(scratch) as server:
        yield server


def wait_connected(*agents, connected=True):
    for agent in agents:
        wait_until(lambda: agent.status()["fleet"]["connected"] == connected, "the connection to change")


def start(processes, nats, name, *options, url=None, env=None, **more):
    return processes.agent(*nats.options(name, url), *options, folder=name, env=ENVIRONMENT | (env or {}), **more)


def join(*arguments, **more):
    agent = start(*arguments, **more)
    wait_connected(agent)
    return agent


def incidents(agent, count=1):
    return [manifest(each)["incident"] for each in agent.wait_snapshots(count)]


def stored_requests(nats):
    return nats.request("$JS.API.STREAM.INFO.flightrec_shop_requests")["state"]["messages"]


def request(number, **members):
    now = datetime.datetime.now(datetime.timezone.utc).isoformat()
    message = {"format": 1, "incident": f"{number:032x}", "host": "far", "rule": "slow", "time": now, "after_ms": 0}
    return json.dumps(message | members).encode()


def problem_of(agent):
    return wait_until(lambda: " ".join(agent.status()["problems"]), "a problem")


def test_one_firing_saves_every_host_and_the_packs_can_be_fetched(processes, scratch, nats):
    with Minio(scratch) as store, Webhook() as chat:
        hooks = [*store.options("shop"), *hook("chat", url=chat.origin), *hook("ran", command=f"mktemp -p {scratch}")]
        web, api = join(processes, nats, "web-1", *rule(), *hooks), join(processes, nats, "api-2", *hooks)
        other = processes.agent(*nats.options("far"), *settings(fleet__group="other"), folder="far")
        api.ask("mark", "before")
        web.ask("emit", "App/Fault", "password=hunter2-Zq81")
        own, joined = manifest(web.wait_snapshots()[0]), manifest(api.wait_snapshots()[0])
        assert own["incident"] == joined["incident"]
        assert [(each["host"], each["kind"]) for each in (own, joined)] == [("web-1", "trigger"), ("api-2", "fleet")]
        assert joined["firings"][0]["reason"].startswith("fault on web-1: ") and "hunter2" not in json.dumps(joined)
        assert dump(api.snapshots()[0], "--event", "flightrec/mark")[0]["fields"]["text"] == "before"

        wait_until(lambda: len(store.keys("shop")) == 2, "both uploads")
        files = api.ask("fleet", "fetch", own["incident"], "-o", scratch / "packs").stdout.split()
        assert [json.loads(flightrec("show", each, "--json").stdout)["host"] for each in files] == ["api-2", "web-1"]
        assert "holds no pack" in api.ask("fleet", "fetch", "0" * 32, cwd=scratch, status=1).stderr
        assert web.stop() == api.stop() == 0
    assert [each.body["host"] for each in chat.requests] == ["web-1"] and len(list(scratch.glob("tmp.*"))) == 1
    assert not other.snapshots()


def test_the_fleet_commands_list_and_save(processes, scratch, nats):
    laptop = ["--dir", scratch / "none", *nats.options("laptop")]
    assert "no agent has joined" in flightrec("fleet", "status", *laptop, status=1).stderr
    assert "give fleet.url" in flightrec("fleet", "status", *laptop[:2], status=2).stderr
    agents = [join(processes, nats, name) for name in ("b", "a", "gone")]
    agents.pop().stop()

    def states():
        hosts = json.loads(agents[0].ask("fleet", "status", "--json").stdout)["hosts"]
        return [(each["name"], each["state"]) for each in hosts]

    wait_until(lambda: states() == [("a", "healthy"), ("b", "healthy"), ("gone", "stopped")], "every report")
    incident = flightrec("fleet", "snapshot", "-m", "slow again", *laptop).stdout.strip()
    for agent in agents:
        (facts,) = map(manifest, agent.snapshots())
        assert (facts["incident"], facts["firings"][0]["reason"]) == (incident, "manual on laptop: slow again")
    assert flightrec("fleet", "status", *laptop).stdout.count(incident) == 2


def test_some_firings_stay_on_their_host(processes, nats):
    private = 'on("App/Private"):snapshot({ fleet = false })'
    web, api = join(processes, nats, "web", *rule(), "-e", private), join(processes, nats, "api")
    web.snapshot()
    web.ask("emit", "App/Private")
    web.wait_snapshots(2)
    tested = manifest(web.ask("fire", "fault").stdout.strip())
    assert incidents(api) == [tested["incident"]] and stored_requests(nats) == 1


def test_a_storm_is_one_incident(processes, nats):
    """Half of the hosts fire before any can hear of another, and the rest when they have."""
    agents = [start(processes, nats, f"host-{number}", *rule('after = "1h"')) for number in range(8)]
    wait_connected(*agents)
    nats.process.send_signal(signal.SIGSTOP)
    for agent in agents[:4]:
        agent.ask("emit", "App/Fault")
    for agent in agents[:4]:
        wait_until(lambda: "fault fired" in agent.log(), "the firing")
    nats.process.send_signal(signal.SIGCONT)
    for agent in agents[4:]:
        wait_until(lambda: "joining incident" in agent.log(), "the request")
        agent.ask("emit", "App/Fault")
    assert [agent.stop() for agent in agents] == [0] * 8
    saved = [[manifest(each) for each in agent.snapshots()] for agent in agents]
    assert {(len(each), each[0]["kind"], each[0]["firings"][0]["rule"]) for each in saved} == {(1, "trigger", "fault")}
    assert len({each[0]["incident"] for each in saved}) == stored_requests(nats) == 1


def test_the_server_is_killed_and_comes_back(processes, nats):
    web, api = join(processes, nats, "web", *rule()), join(processes, nats, "api")
    nats.kill()
    assert "cut off from the group shop" in problem_of(web)
    assert "have not been told yet" in web.ask("fire", "fault", status=1).stderr
    assert web.status()["fleet"]["unsent"] == 1
    nats.start()
    assert incidents(api) == incidents(web)
    wait_until(lambda: web.status()["healthy"], "health")
    web.ask("emit", "App/Fault")
    assert sorted(incidents(api, 2)) == sorted(incidents(web, 2)) and len(set(incidents(web))) == 2


def test_a_frozen_server_holds_up_neither_a_snapshot_nor_the_end(processes, nats):
    agent = join(processes, nats, "web", *rule())
    nats.process.send_signal(signal.SIGSTOP)
    agent.ask("emit", "App/Fault")
    agent.wait_snapshots()
    assert agent.stop() == 0 and "the other hosts were not told of 1 incident(s)" in agent.log()


def test_a_host_that_was_cut_off_joins_while_its_ring_reaches_back(processes, nats):
    relay = Relay(nats.port)
    web = join(processes, nats, "web", *rule())
    small = settings(user__size="1MB")
    quiet, busy = (join(processes, nats, name, *small, url=f"nats://127.0.0.1:{relay.port}") for name in ("q", "b"))
    relay.cut()
    wait_connected(quiet, busy, connected=False)
    web.ask("emit", "App/Fault")
    own = manifest(web.wait_snapshots()[0])
    emit_numbers(busy, range(1500), padding=2000)
    wait_until(lambda: busy.status()["sessions"]["user"]["wrapped"], "the wrap")
    late = join(processes, nats, "late")
    relay.is_cut = False
    joined = manifest(quiet.wait_snapshots()[0])
    assert joined["incident"] == own["incident"]
    assert abs(nanoseconds(joined["firings"][0]["time"]) - nanoseconds(own["firings"][0]["time"])) < 1e9
    wait_until(lambda: "the rings no longer reach back to it" in " ".join(busy.status()["notes"]), "the note")
    assert not busy.snapshots() and late.status()["fleet"]["joined"] == 0


def test_malformed_and_replayed_messages_save_nothing(processes, nats):
    agent = join(processes, nats, "api")
    bad = [b"", b"\xff\x00", b"[" * 4000, b"{}", request(1)[:-3], request(2, format=2), request(3, incident="../x")]
    bad += [request(4, after_ms=-1), request(5, after_ms=2**62), request(6, time="soon"), request(7, host=7)]
    greedy = request(8, collect=["dump:full"], attach=["/etc/passwd"], hooks=["x"], reason="\x1b[2J", rule="../../x")
    for message in *bad, greedy, greedy, request(9, time="2020-01-01T00:00:00Z"):
        assert "error" not in nats.request(REQUESTS, message)
    (snapshot,) = agent.wait_snapshots()
    assert snapshot.name.endswith("-fleet") and "\x1b" not in agent.log()
    assert {part["name"] for part in manifest(snapshot)["parts"]} <= {"sessions", "settings", "stacks"}
    counts = agent.status()["fleet"]
    assert (counts["malformed"], counts["joined"]) == (len(bad), 1) and agent.status()["healthy"]

    agent.stop()
    again = join(processes, nats, "api")
    for message in greedy, request(8), request(10, time="2200-01-01T00:00:00Z"):
        nats.request(REQUESTS, message)
    assert sorted(incidents(again, 2)) == [f"{8:032x}", f"{10:032x}"] and again.status()["fleet"]["joined"] == 1


def test_requests_have_their_own_limit(processes, nats):
    own = 'on("App/Fault"):snapshot({ name = "fleet", max = "1/day" })'
    agent = join(processes, nats, "api", "-e", own, *settings(fleet__max="2/day"))
    for number in range(5):
        nats.request(REQUESTS, request(number))
    nats.request(REQUESTS, request(5, rule="rare"))
    assert sorted(incidents(agent, 3)) == [f"{number:032x}" for number in (0, 1, 5)]
    assert agent.status()["fleet"]["declined"] == 3 and "fleet.max is used up" in agent.log()
    agent.ask("emit", "App/Fault")
    assert "trigger" in [manifest(each)["kind"] for each in agent.wait_snapshots(4)]


def test_requests_evict_nothing_of_the_host_itself(processes, nats):
    agent = join(processes, nats, "api", *settings(snapshots__max_total="1MB"))
    emit_numbers(agent, range(100), padding=2000)
    own = [agent.snapshot(), agent.snapshot()]
    for number in range(6):
        nats.request(REQUESTS, request(number))
    wait_until(lambda: agent.status()["snapshots"]["saved"] == 8, "every request")
    assert all(each.exists() for each in own) and len(agent.snapshots()) < 8
    while len(own) < len(agent.snapshots()):
        own.append(agent.snapshot())
    nats.request(REQUESTS, request(7))
    assert "this host's own" in problem_of(agent)
    assert agent.snapshots() == sorted(own)


def test_a_crash_loses_neither_the_request_nor_the_firing(processes, nats):
    api = join(processes, nats, "api")
    relay = Relay(nats.port)
    relay.cut()
    web = start(processes, nats, "web", *rule('after = "1h"'), url=f"nats://127.0.0.1:{relay.port}")
    web.ask("emit", "App/Fault")
    for agent, name in (web, "web"), (api, "api"):
        wait_until((agent.folder / "journal.json").exists, "the journal")
        agent.process.kill()
        agent.process.wait()
        start(processes, nats, name)
    assert incidents(api) == incidents(web)


@pytest.mark.build_independent  # The sanitizers' runtime and libfaketime cannot be loaded together.
@pytest.mark.parametrize("seconds", [30, -30])
def test_a_clock_that_is_30_seconds_off(processes, nats, seconds):
    right = join(processes, nats, "right", *rule())
    wrong = join(processes, nats, "wrong", *rule(), env=with_clock_set(f"{seconds:+}s"))
    for count, agent in enumerate((right, wrong), 1):
        agent.ask("emit", "App/Fault")
        ours, theirs = (manifest(each.wait_snapshots(count)[-1]) for each in (right, wrong))
        assert ours["incident"] == theirs["incident"]
        apart = nanoseconds(theirs["firings"][0]["time"]) - nanoseconds(ours["firings"][0]["time"])
        assert apart / 1e9 == pytest.approx(seconds, abs=1)


def test_credentials_and_certificates_are_checked(processes, scratch):
    tls, stranger = certificate(scratch, "nats"), certificate(scratch, "stranger")
    file = scratch / "credentials"
    file.write_text("NATS_USER=agent\nNATS_PASSWORD=wr0ng-pass\n")
    secure = ["--tls", "--tlscert", tls[0], "--tlskey", tls[1], "--user", "agent", "--pass", "r1ght-pass"]
    with Nats(scratch, *secure) as nats:
        other_name = f"tls://localhost:{nats.port}"
        right = {"NATS_USER": "agent", "NATS_PASSWORD": "r1ght-pass"}
        untrusting = start(processes, nats, "a", *settings(fleet__ca=stranger[0]), env=right)
        misnamed = start(processes, nats, "b", *settings(fleet__ca=tls[0]), env=right, url=other_name)
        mistaken = start(processes, nats, "c", *settings(fleet__ca=tls[0], fleet__credentials=file))
        assert "certificate" in problem_of(untrusting) and "mismatch" in problem_of(misnamed)
        assert "check fleet.credentials" in problem_of(mistaken)
        file.write_text("agent:r1ght-pass\n")
        good = join(processes, nats, "d", *rule(), env=right | {"SSL_CERT_FILE": str(readable(tls[0]))})
        wait_connected(mistaken)
        good.ask("emit", "App/Fault")
        assert incidents(good) == incidents(mistaken)
    for agent in processes.agents:
        kept = b"".join(path.read_bytes() for path in agent.folder.rglob("*") if path.is_file())
        assert b"-pass" not in kept + agent.log().encode()
    assert not untrusting.snapshots() and not misnamed.snapshots()


def test_a_creds_file_is_understood(processes, scratch):
    server_settings, credentials = make_accounts(scratch)
    with Nats(scratch, "--config", server_settings) as nats:
        assert "check fleet.credentials" in problem_of(start(processes, nats, "stranger"))
        join(processes, nats, "user", *settings(fleet__credentials=credentials))


def readable(path):
    """For the network process, which is another user."""
    path.parent.chmod(0o711)
    return path


def test_an_unfit_server_is_named(processes, scratch):
    with Nats(scratch, jetstream=False) as nats:
        assert "JetStream" in problem_of(start(processes, nats, "plain"))
        assert "Secure Connection not available" in problem_of(start(processes, nats, "s", url=f"tls{nats.url[4:]}"))


@pytest.mark.slow
def test_a_long_listing_is_read_to_its_end(scratch):
    (scratch / "pack").write_text("content")
    with Minio(scratch) as store:
        for name in "a[1-1000].txt", "web-0123abcd.zip":
            store.curl(f"traces/{'0' * 32}/{name}", "-T", scratch / "pack")
        options = store.options("")
        said = flightrec("fleet", "fetch", "0" * 32, "--dir", scratch, *options, cwd=scratch, env=ENVIRONMENT).stdout
    assert said == f"{'0' * 32}/web-0123abcd.zip\n" and (scratch / said.strip()).read_text() == "content"


@pytest.mark.slow
def test_a_slow_request_is_traced_to_the_second_service(processes, scratch, nats):
    """From the firing to the finding. The second service's agent has no rule."""
    with partner() as outside, postgresql() as database, Minio(scratch) as store:
        api = start_faults(processes, [outside, database])
        web = start_faults(processes, [f"http://127.0.0.1:{api.port}", database])
        options = [*store.options("shop"), *settings(user__size="32MB")]
        trap = ["slow-request", "--set=limit=1500ms", "--set=path=/relay/*"]
        first = join(processes, nats, "web-1", *trap, "--pid", web.pid, *options)
        second = join(processes, nats, "api-2", "--pid", api.pid, *options)
        first.wait_attached(web.pid)
        second.wait_attached(api.pid)
        with ordinary_traffic(web):
            time.sleep(HISTORY)
            web.send("/relay/report")
            (incident,) = incidents(second)
            api.get("/mend")
        wait_until(lambda: len(store.keys("shop")) == 2, "both uploads")
        packs = first.ask("fleet", "fetch", incident, "-o", scratch / "packs").stdout.split()
    finding = explain(*packs)["findings"][0]
    assert (finding["culprit"], finding["host"]) == ("Acme.Reports.Render", "api-2"), finding
    assert "web-1" in finding["summary"]
