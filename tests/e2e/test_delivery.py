"""Webhooks and uploads, and the process that sends them."""

import io
import json
import os
import re
import signal
import time
import zipfile
from pathlib import Path

import pytest

from harness.faults import emit_numbers
from harness.program import dump, flightrec, manifest, wait_until
from harness.servers import ACCESS_KEY, ENVIRONMENT, SECRET_KEY, Minio, Webhook, certificate, free_port, hook, settings

RULE = ["-e", 'on("App/Fault"):snapshot({ name = "fault", cooldown = "0", max = "unlimited" })']
TOKEN = "T0123/B0456/x9Kq2mVb7LpZ"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    with Minio(folder, certificate(folder, "store")) as server:
        yield server


def start(processes, *options, env=None, **more):
    return processes.agent(*RULE, *options, env=ENVIRONMENT | (env or {}), **more)


def queue(agent):
    return agent.status()["deliveries"][0]


def children(agent):
    tasks = Path(f"/proc/{agent.process.pid}/task").glob("*/children")
    return [Path("/proc", pid) for task in tasks for pid in task.read_text().split()]


def network_process(agent):
    return next((each for each in children(agent) if b"\0network" in (each / "cmdline").read_bytes()), None)


def network_sockets(process):
    tables = "".join((process / "net" / name).read_text() for name in ("tcp", "tcp6", "udp", "udp6"))
    links = [os.readlink(each) for each in (process / "fd").iterdir()]
    return [link for link in links if link.startswith("socket:") and f" {link[8:-1]} " in tables]


def test_with_no_address_there_is_no_network_code(processes):
    agent = start(processes)
    agent.ask("fire", "fault")
    for process in Path(f"/proc/{agent.process.pid}"), *children(agent):
        assert not network_sockets(process)
        assert not re.search("libcurl|libnats|libssl", (process / "maps").read_text())
    assert not network_process(agent)
    assert agent.status()["deliveries"] == [] and agent.status()["fleet"] is None


def test_a_firing_is_told_and_uploaded_without_secrets(processes, scratch, store):
    tls = certificate(scratch, "chat")
    (scratch / "chat").write_text("authorization = Bearer h3ader-s3cret\n")
    with Webhook(tls=tls) as chat:
        (scratch / "a.ini").write_text(f"[hook chat]\nurl = {chat.origin}/{TOKEN}\nca = chat.crt\ncredentials = chat\n")
        options = ["-c", scratch / "a.ini", *store.options("told"), *settings(snapshots__hook="chat")]
        rule = 'on("App/Say"):each(function(e) snapshot({ name = "say", reason = e.text }) end)'
        agent = start(processes, *options, *settings(fleet__name="web 1"), "-e", rule)
        emit_numbers(agent, range(300), padding=2000)  # More than one chunk.
        text = "<!channel> @all `x` [a](b) & password=hunter2-Zq81\nnext"
        agent.ask("emit", "App/Say", f"text={text}")
        (request,) = chat.wait()
    (snapshot,) = agent.snapshots()
    body, facts = request.body, manifest(snapshot)
    assert (request.path, request.headers["Authorization"]) == (f"/{TOKEN}", "Bearer h3ader-s3cret")
    assert request.headers["Content-Type"] == "application/json"
    assert (body["host"], body["snapshot"], body["incident"]) == ("web 1", str(snapshot), facts["incident"])
    assert (facts["host"], body["rule"]) == ("web 1", facts["firings"][0]["rule"])
    assert body["reason"].startswith("<!channel> @all `x` [a](b) & password=***") and b"hunter2" not in request.raw
    assert "\nReason: `&lt;!channel&gt; @\u200ball 'x' [a](b) &amp; password=***" in body["text"]
    assert all(line.count("`") % 2 == 0 for line in body["text"].split("\n"))

    (key,) = wait_until(lambda: store.keys("told"), "the upload")
    assert body["upload"] == f"s3://traces/{key}" and key.startswith(f"told/{facts['incident']}/web_1-")
    pack = store.curl(f"traces/{key}")
    (scratch / "pack.zip").write_bytes(pack)
    assert len(pack) > 400_000 and len(dump(scratch / "pack.zip", "--event", "Test/Number")) == 300
    with zipfile.ZipFile(io.BytesIO(pack)) as archive:
        packed = b"".join(archive.read(name) for name in archive.namelist())
    assert b"hunter2" not in packed
    wait_until(lambda: not network_process(agent) and not any((agent.folder / "outbox").iterdir()), "the end")
    kept = b"".join(path.read_bytes() for path in agent.folder.rglob("*") if path.is_file())
    shown = agent.log() + json.dumps(agent.status()) + flightrec("settings", *options).stdout
    for secret in TOKEN, SECRET_KEY, "h3ader-s3cret":
        assert secret.encode() not in packed + kept + shown.encode()
    assert "Delivery:  store has 1 delivered, 0 waiting" in agent.ask("status").stdout


def test_the_network_process_has_no_privileges_and_holds_up_nothing(processes):
    with Webhook([None]) as chat:
        agent = start(processes, *hook("chat", url="$CHAT_URL"), env={"CHAT_URL": f"{chat.origin}/{TOKEN}"})
        agent.snapshot()
        chat.wait()
        child = network_process(agent)
        facts = dict(line.split(":\t") for line in (child / "status").read_text().splitlines() if ":\t" in line)
        assert "0" not in facts["Uid"].split() and int(facts["CapEff"], 16) == 0 and facts["NoNewPrivs"] == "1"
        if os.geteuid() == 0:
            assert network_sockets(child) and TOKEN.encode() not in (child / "environ").read_bytes()
        assert not network_sockets(Path(f"/proc/{agent.process.pid}"))
        agent.snapshot()
        assert queue(agent)["waiting"] == 2

        os.kill(int(child.name), signal.SIGKILL)
        assert [each.body["snapshot"] for each in chat.wait(3)[1:]] == [str(each) for each in agent.snapshots()]
    assert "the network process was ended by signal 9" in agent.log()


def test_failures_are_retried_when_the_server_says(processes):
    with Webhook([(500, {}), (429, {"Retry-After": "3"})]) as chat:
        agent = start(processes, *hook("chat", url=f"{chat.origin}/{TOKEN}"))
        assert "hook chat could not yet deliver" in agent.ask("fire", "fault", status=1).stderr
        wait_until(lambda: "answered 429" in " ".join(agent.status()["problems"]) or chat.requests[2:], "the problem")
        first, second, third = chat.wait(3)
    assert second.time - first.time >= 0.5 and third.time - second.time >= 3
    assert first.body == third.body and first.body["kind"] == "test"
    wait_until(lambda: agent.status()["healthy"], "health")
    assert queue(agent) == {"hook": "chat", "waiting": 0, "delivered": 1, "given_up": 0, "failure": None}
    assert "answered 500" in agent.log() and TOKEN not in agent.log()


def test_a_message_that_is_refused_for_good_does_not_block_the_next(processes):
    with Webhook([(400, {})]) as chat:
        agent = start(processes, *hook("chat", url=chat.origin))
        assert "gave up on" in agent.ask("fire", "fault", status=1).stderr
        assert not agent.status()["healthy"]
        agent.ask("fire", "fault")
    assert len(chat.requests) == 2 and queue(agent)["given_up"] == 1


@pytest.mark.parametrize("fault", ["authority", "name"])
def test_a_wrong_certificate_is_refused(processes, scratch, fault):
    tls = certificate(scratch, "chat", "DNS:other.invalid" if fault == "name" else "IP:127.0.0.1")
    with Webhook(tls=tls) as chat:
        agent = start(processes, *hook("chat", url=chat.origin, **({"ca": tls[0]} if fault == "name" else {})))
        assert "certificate" in agent.ask("fire", "fault", status=1).stderr
    assert not chat.requests
    agent.process.kill()


def test_wrong_credentials_are_named_and_can_be_mended_while_running(processes, scratch, store):
    file = scratch / "credentials"
    file.write_text(f"AWS_ACCESS_KEY_ID={ACCESS_KEY}\nAWS_SECRET_ACCESS_KEY=wr0ng-s3cret\n")
    agent = start(processes, *store.options("mended", credentials=file))
    assert "403 SignatureDoesNotMatch; check the credentials" in agent.ask("fire", "fault", status=1).stderr
    assert "wr0ng" not in agent.log() + json.dumps(agent.status()) and not store.keys("mended")
    profile = f"[other]\naws_access_key_id = no\n[default]\naws_access_key_id = {ACCESS_KEY}\n"
    file.write_text(f"{profile}aws_secret_access_key = {SECRET_KEY}\n", encoding="utf-16", newline="\r\n")
    wait_until(lambda: store.keys("mended"), "the upload")


def test_an_upload_outlives_the_store_and_the_agent(processes, store):
    agent = start(processes, *store.options("outlives"))
    store.kill()
    try:
        snapshot = agent.snapshot()
        wait_until(lambda: queue(agent)["failure"], "a failure")
        agent.process.kill()
        agent.process.wait()
        again = start(processes, *store.options("outlives"))
        wait_until(lambda: queue(again)["failure"], "a failure")
    finally:
        store.start()
    incidents = [manifest(each)["incident"] for each in again.snapshots()]
    assert len(incidents) == 2 and manifest(snapshot)["incident"] in incidents  # The other is the recovered one.
    wait_until(lambda: queue(again)["delivered"] == 2, "both uploads")
    assert sorted(key.split("/")[1] for key in store.keys("outlives")) == sorted(incidents)


def test_what_waits_for_upload_is_evicted_last(processes, store):
    owed = {"upload": "s3://traces", "endpoint": f"http://127.0.0.1:{free_port()}", "credentials": store.credentials}
    options = settings(snapshots__max_total="700KB", **{f"hook store__{key}": value for key, value in owed.items()})
    rules = ["-e", 'on("App/Twin"):snapshot({ name = "twin", cooldown = "0", hook = "store" })']
    agent = start(processes, *options, *rules, *settings(**{"hook store__grace": "0"}))
    emit_numbers(agent, range(50), padding=2000)
    for count in 1, 2:
        agent.ask("emit", "App/Twin")
        waiting = agent.wait_snapshots(count)
    first_plain = agent.snapshot()
    for _ in range(8):
        agent.snapshot()
    assert not first_plain.exists() and all(each.exists() for each in waiting)


def test_an_ending_agent_uploads_first(processes, store):
    keys = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY, "TMPDIR": "/proc"}
    options = hook("store", upload="s3://traces/ending/", endpoint=store.url, ca=store.tls[0], grace="80s")
    agent = start(processes, "crash", *options, env=keys, command=["sh", "-c", "kill -SEGV $$"], ready=False)
    assert agent.wait() == 139
    assert len(store.keys("ending")) == 1


def test_an_ending_agent_gives_up_in_time_and_the_next_goes_on(processes):
    with Webhook([None]) as chat:
        options = hook("chat", url=chat.origin, grace="1s", timeout="1h")
        agent = start(processes, *options)
        snapshot = agent.snapshot()
        chat.wait()
        began = time.monotonic()
        assert agent.stop() == 0 and time.monotonic() - began >= 1
        assert "hook chat has 1 snapshot(s) left to deliver" in agent.log()
        start(processes, *options)
        assert chat.wait(2)[1].body["snapshot"] == str(snapshot)


def test_hooks_learn_the_process_and_the_finding(processes, scratch):
    (scratch / "save").write_text(f"#!/bin/sh\nenv -0 >{scratch}/seen\n")
    (scratch / "save").chmod(0o755)
    with Webhook() as chat:
        options = [*hook("save", command=scratch / "save"), *hook("chat", url=chat.origin, grace="80s")]
        command = ["sh", "-c", "echo $$; read line; kill -SEGV $$"]
        agent = start(processes, "crash", *options, env={"FLIGHTREC_PID": "stale"}, command=command)
        pid = agent.process.communicate("\n")[0].strip()
    seen = [each.split("=", 1) for each in (scratch / "seen").read_text().split("\0") if each.startswith("FLIGHTREC_")]
    variables, body = dict(seen), chat.requests[0].body
    assert len(seen) == len(variables)
    assert variables["FLIGHTREC_PID"] == str(body["pid"]) == pid
    assert variables["FLIGHTREC_PROCESS"] == body["process"] == "sh"
    assert variables["FLIGHTREC_INCIDENT"] == body["incident"]
    assert variables["FLIGHTREC_KIND"] == body["finding"]["kind"] == "crash"
    assert variables["FLIGHTREC_FINDING"] == body["finding"]["summary"] and "Likely cause: `" in body["text"]


@pytest.mark.parametrize(
    "lines, words",
    [
        ("[hook a]\nurl = ftp://127.0.0.1/s3cret", "write https://HOST or http://HOST"),
        ('[hook a]\nurl = "https://127.0.0.1/s3cret', "never closed"),
        ("[hook a]\nurl = https://me:s3cret@127.0.0.1/", "holds credentials"),
        ("[hook a]\nurl = https://127.0.0.1/s3cret\ncommand = true", "more than one of"),
        ("[hook a]\nurl = https://127.0.0.1/s3cret\nendpoint = http://127.0.0.1", "only for an upload"),
        ("[hook a]\nupload = traces/x", "write s3://BUCKET"),
        ("[hook a]\nupload = s3://traces/../x", "begin none with a dot"),
        ("[hook a]\nupload = s3://traces\nendpoint = http://127.0.0.1/traces", "no path"),
        ("[fleet]\ngroup = a\nurl = nats://me:s3cret@127.0.0.1", "holds credentials"),
        ("[fleet]\ngroup = a\nurl = tls://127.0.0.1, nats://127.0.0.2", "all servers or none"),
        ("[fleet]\ngroup = a.>\nurl = nats://127.0.0.1", "letters, digits"),
        ("[fleet]\nurl = nats://127.0.0.1", "go together"),
    ],
)
def test_a_bad_address_is_refused_and_not_repeated(scratch, lines, words):
    (scratch / "a.ini").write_text(lines)
    said = flightrec("settings", "-c", scratch / "a.ini", status=2).stderr
    assert words in said and "a.ini:" in said and "s3cret" not in said
