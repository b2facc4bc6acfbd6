"""The Windows build delivers to real servers, and is in one fleet with a Linux agent."""

import re

import pytest

from harness.program import manifest, wait_until
from harness.servers import ENVIRONMENT, Minio, Nats, Webhook, certificate, hook, settings
from harness.wine import unix_path, windows_path
from windows.model import Etw

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]

RULE = ["-e", 'on("App/Fault"):snapshot({ name = "fault" })']
NO_CAUSES = settings(causes__record="none")


def test_an_incident_is_shared_told_and_uploaded(wine, processes, scratch):
    tls, stranger = certificate(scratch, "ours"), certificate(scratch, "stranger")
    secure = ["--tls", "--tlscert", tls[0], "--tlskey", tls[1], "--auth", "t0ken"]
    with Etw(wine.prefix) as etw, Nats(scratch, *secure) as nats, Minio(scratch) as store, Webhook() as chat:
        token = {"NATS_TOKEN": "t0ken"}
        linux = processes.agent(*nats.options("linux"), *settings(fleet__ca=tls[0]), *RULE, env=ENVIRONMENT | token)
        options = [*nats.options("windows"), *settings(fleet__ca=windows_path(tls[0])), *RULE, *NO_CAUSES]
        options += [*store.options("w", credentials=windows_path(store.credentials)), *hook("chat", url=chat.origin)]
        agent = wine.agent(scratch / "windows", *options, environment=etw.environment | token)
        for each in agent, linux:
            wait_until(lambda: each.status()["fleet"]["connected"], "the connection")

        incident = manifest(unix_path(agent.ask("fire", "fault").stdout))["incident"]
        assert manifest(linux.wait_snapshots()[0])["incident"] == chat.requests[0].body["incident"] == incident
        pack = unix_path(agent.ask("fleet", "fetch", incident, "-o", scratch / "packs").stdout)
        assert pack.read_bytes() == store.curl(f"traces/{store.keys('w')[0]}")
        linux.ask("emit", "App/Fault")
        assert manifest(agent.wait_snapshots(2)[1])["incident"] == manifest(linux.wait_snapshots(2)[1])["incident"]

        doubting = [*nats.options("a"), *settings(fleet__ca=windows_path(stranger[0]))]
        assert "certificate" in agent.ask("fleet", "status", *doubting, status=1).stderr
        assert agent.stop() == 0


def test_a_webhook_must_have_the_right_certificate(wine, scratch):
    tls, stranger = certificate(scratch, "ours", "DNS:localhost"), certificate(scratch, "stranger", "DNS:localhost")
    with Etw(wine.prefix) as etw, Webhook(tls=tls) as chat:
        url = f"https://localhost:{chat.server_port}"
        options = [*hook("good", url=f"{url}/good", ca=windows_path(tls[0])), *hook("plain", url=url, grace="0")]
        options += hook("other", url=url, ca=windows_path(stranger[0]), grace="0")
        options += hook("misnamed", url=chat.origin, ca=windows_path(tls[0]), grace="0")
        agent = wine.agent(scratch / "windows", *options, *RULE, environment=etw.environment)
        said = agent.ask("fire", "fault", status=1).stderr
        assert sorted(re.findall(r"hook (\w+) could not.*certificate", said)) == ["misnamed", "other", "plain"], said
        assert [each.path for each in chat.requests] == ["/good"]
        assert agent.stop() == 0
