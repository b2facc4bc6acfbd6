"""The files in config/, checked by Kubernetes' own API server and by Docker Compose. No container is started."""

import http.client
import json
import socket
import ssl
import subprocess

import pytest
import yaml

from harness.conda import conda_prefix
from harness.program import PATIENCE, ROOT, require_tool, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def create(processes, scratch):
    """Posts a document to an API server on loopback, and returns the status and the answer."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    store, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    key, tokens = scratch / "key.pem", scratch / "tokens.csv"
    subprocess.run([require_tool("openssl"), "genrsa", "-out", key], check=True, **quiet)
    tokens.write_text("test,test,test,system:masters\n")
    processes.start(
        conda_prefix("etcd") / "bin/etcd", f"--data-dir={scratch}/etcd", f"--listen-client-urls={store}",
        f"--advertise-client-urls={store}", f"--listen-peer-urls={peers}", **quiet)
    processes.start(
        conda_prefix("kubernetes-server") / "bin/kube-apiserver", f"--etcd-servers={store}", f"--cert-dir={scratch}",
        "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}",
        "--endpoint-reconciler-type=none", "--service-account-issuer=test", f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}", f"--token-auth-file={tokens}",
        "--disable-admission-plugins=ServiceAccount", **quiet)

    def ask(method, path, body=None):
        context = ssl.create_default_context(cafile=scratch / "apiserver.crt")
        connection = http.client.HTTPSConnection("127.0.0.1", port, context=context, timeout=PATIENCE)
        connection.request(method, path, body, {"Authorization": "Bearer test", "Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, response.read().decode() + response.getheader("Warning", "")

    def is_ready():
        try:
            return ask("GET", "/readyz")[0] == 200
        except OSError:
            return False

    wait_until(is_ready, "the API server")
    return lambda path, document: ask("POST", f"{path}?fieldValidation=Strict", json.dumps(document))


def documents(name):
    return list(yaml.safe_load_all((ROOT / "config" / name).read_text()))


def test_kubernetes_accepts_the_daemonset_and_admits_the_sidecar_as_restricted(create):
    (namespace, daemonset), (sidecar,) = documents("daemonset.yaml"), documents("sidecar.yaml")
    restricted = {"metadata": {"name": "strict", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    node_pod = {"metadata": {"name": "agent"}, "spec": daemonset["spec"]["template"]["spec"]}
    for path, document in [
        ("/api/v1/namespaces", namespace),
        ("/api/v1/namespaces", restricted),
        ("/apis/apps/v1/namespaces/flightrec/daemonsets", daemonset),
        ("/api/v1/namespaces/flightrec/pods", node_pod),
        ("/api/v1/namespaces/strict/pods", sidecar),
    ]:
        status, answer = create(path, document)
        assert status == 201 and "299 -" not in answer, answer

    assert "violates PodSecurity" in create("/api/v1/namespaces/strict/pods", node_pod)[1]
    sidecar["spec"]["sharePids"] = True
    assert "unknown field" in create("/api/v1/namespaces/flightrec/pods", sidecar)[1]


def test_docker_compose_accepts_the_compose_file():
    def check(text):
        line = [conda_prefix("docker-compose") / "bin/docker-compose", "-p", "shop", "-f", "-", "config", "--quiet"]
        return subprocess.run(line, input=text, capture_output=True, text=True)

    text = (ROOT / "config/compose.yaml").read_text()
    result = check(text)
    assert (result.returncode, result.stderr) == (0, "")
    assert check(text.replace("cap_drop", "cap_lose")).returncode != 0
