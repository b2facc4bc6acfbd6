"""The image and the three set-ups, under Podman and crun, with a real .NET service that has a memory and a CPU limit.
No cluster runs: each agent gets the arguments, rights and mounts that its file in config/ gives it, and the kubelet's
link to a log is imitated."""

import json
import socket
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from harness.agent import SMALL, unique_name
from harness.corpus import explain
from harness.dotnet import dotnet_app
from harness.kernel import require_tracefs
from harness.podman import Podman
from harness.program import ROOT, dump, flightrec, manifest, require_tool, wait_until
from harness.static import static_program

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]

USER = 1654
MEMORY = 512 << 20
# The default group `disk` watches every process's requests, which is for a guest machine.
SETTINGS = [word for text in [*SMALL, "snapshots.after=1s", "kernel.events=process"] for word in ("-s", text)]


def load(name):
    return list(yaml.safe_load_all((ROOT / "config" / name).read_text()))[-1]


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    podman = Podman()
    try:
        podman.build("flightrec", ROOT / "config/Containerfile", static_program("x86_64").parent)
        podman.import_machine("machine", tmp_path_factory.mktemp("image"))
        yield podman
    finally:
        podman.close()


@pytest.fixture
def podman(runtime):
    yield runtime
    runtime.remove_all()
    runtime("volume", "rm", "--all")


class Service:
    """tests/apps/Faults. `wrapper` goes before its command."""

    def __init__(self, podman, *options, wrapper=()):
        self.podman, self.name, self.requests = podman, unique_name("app"), []
        dotnet = Path(require_tool("dotnet")).resolve()
        mounts = [f"--volume={folder}:{folder}:ro" for folder in ("/usr", dotnet.parent)]
        mounts.append(f"--volume={dotnet_app('Faults').parent}:/app:ro")
        limits = [f"--memory={MEMORY}", "--cpus=0.75", f"--user={USER}:{USER}", "--cap-drop=all"]
        self.partner = socket.create_server(("127.0.0.1", 0))
        port = self.partner.getsockname()[1]
        command = [dotnet, "/app/Faults.dll", f"http://127.0.0.1:{port}", f"Host=127.0.0.1;Port={port}", "/tmp"]
        words = ["--detach", "--interactive", f"--name={self.name}", "--stop-signal=KILL"]
        words.append("--env=DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1")
        self.id = podman.run(*words, *mounts, *limits, *options, "machine", *wrapper, *command).stdout.strip()
        self.port = int(wait_until(lambda: podman("logs", self.name).stdout.split(), "the service to start")[2])

    def send(self, path):
        self.requests.append(socket.create_connection(("127.0.0.1", self.port)))
        self.requests[-1].sendall(f"GET {path} HTTP/1.1\r\nHost: shop\r\n\r\n".encode())


class Recorder:
    """The agent in the container `name`, whose folder is in the volume `state`."""

    def __init__(self, podman, name):
        self.podman, self.name = podman, name

    def ask(self, *words):
        return self.podman("exec", self.name, "/usr/bin/flightrec", *words, status=None).stdout

    def status(self):
        return json.loads(self.ask("status", "--json") or '{"processes": []}')

    def wait_attached(self):
        try:
            return wait_until(lambda: (status := self.status())["processes"] and status, "an attachment")
        except AssertionError:
            raise AssertionError(self.podman("logs", self.name).stderr + self.ask("status")) from None

    def wait_snapshot(self, rule):
        folder = self.podman.root / "var/lib/containers/storage/volumes/state/_data/agent/snapshots"
        return wait_until(lambda: list(folder.glob(f"[!.]*{rule}*")), f"a snapshot of {rule}")[0]


def start(podman, options, arguments):
    name = unique_name("agent")
    podman.run("--detach", f"--name={name}", *options, "flightrec", *arguments, *SETTINGS)
    return Recorder(podman, name)


def pod_options(pod, container):
    """What a kubelet would make of the container, but for its environment and the namespaces that a pod shares."""
    rights = pod.get("securityContext", {}) | container["securityContext"]
    assert rights["capabilities"]["drop"] == ["ALL"] and rights["readOnlyRootFilesystem"]
    options = [f"--user={rights['runAsUser']}:{rights['runAsGroup']}", "--cap-drop=all", "--read-only"]
    options += ["--read-only-tmpfs=false", "--security-opt=no-new-privileges"]
    options += [f"--memory={container['resources']['limits']['memory'].replace('Mi', 'm')}"]
    options += [f"--cap-add={name}" for name in rights["capabilities"].get("add", [])]
    options += ["--security-opt=seccomp=unconfined"] * (rights["seccompProfile"]["type"] == "Unconfined")
    options += ["--pid=host"] * pod.get("hostPID", False)
    sources = {each["name"]: each.get("hostPath", {}).get("path", each["name"]) for each in pod["volumes"]}
    sources["state"] = "state"
    for mount in container["volumeMounts"]:
        options.append(f"--volume={sources[mount['name']]}:{mount['mountPath']}{':ro' * mount.get('readOnly', False)}")
    return options


def daemonset():
    require_tracefs()
    pod = load("daemonset.yaml")["spec"]["template"]["spec"]
    return SimpleNamespace(options=pod_options(pod, pod["containers"][0]), arguments=pod["containers"][0]["args"])


def replaced(words, old, new):
    assert old in words
    return [new if word == old else word for word in words]


def link_log(podman, service, pod):
    link = podman.root / f"var/log/containers/{pod}_default_app-{service.id}.log"
    link.parent.mkdir(exist_ok=True)
    link.symlink_to(f"/var/log/{pod}.log")


def best_finding(snapshot):
    found = explain(snapshot)
    assert found["findings"], found
    return found["findings"][0]


def limits_in(snapshot):
    readings = [each["fields"] for each in dump(snapshot, "--event", "flightrec/metric")]
    return {each["name"]: each["limit"] for each in readings if "limit" in each}


def test_on_the_node_a_pod_is_chosen_and_its_faults_are_explained(podman):
    pod, node = f"shop-{uuid.uuid4().hex[:8]}", daemonset()
    other = Service(podman)
    agent = start(podman, node.options, replaced(node.arguments, "pod:shop-*/app", f"pod:{pod[:-1]}*/app"))
    service = Service(podman, f"--log-opt=path=/var/log/{pod}.log")
    wait_until(lambda: "No running container matches" in str(agent.status().get("notes")), "the target to be missed")
    link_log(podman, service, pod)
    status = agent.wait_attached()
    container = {"id": service.id, "name": "app", "pod": pod}
    pid = podman.inspect(service.name)["State"]["Pid"]
    assert [(each["pid"], each["container"]) for each in status["processes"]] == [(pid, container)]
    assert status["problems"] == [] and "kernel" in status["sessions"]
    assert f"Faults ({pid}) in {pod}/app" in agent.ask("status") and f"{pod}/app" in agent.ask("ps")
    assert [each["where"] for each in json.loads(agent.ask("ps", "--json")) if each["pid"] == pid] == [container]

    service.send("/search")
    snapshot = agent.wait_snapshot("slow-request")
    found = explain(snapshot)["findings"]
    assert ("cpu", "Acme.Search.Validate") in [(each["kind"], each["culprit"]) for each in found], found
    assert manifest(snapshot)["container"] == container and (found[0]["container"], found[0]["pod"]) == ("app", pod)
    assert limits_in(snapshot) == {"process.memory": MEMORY, "process.cpu": 0.75}
    assert dump(snapshot, "--pid", podman.inspect(other.name)["State"]["Pid"]) == []

    service.send("/nightly")
    snapshot = agent.wait_snapshot("crash")
    assert best_finding(snapshot)["culprit"] == "Acme.Nightly.Settle" and manifest(snapshot)["container"] == container


def test_a_container_is_chosen_by_its_runtime_s_name_or_by_id(podman):
    first, second, third = Service(podman), Service(podman), Service(podman)
    targets = ["--target", f"container:{first.name}", "--target", f"container:{second.id[:12]}"]
    # Docker's record is imitated.
    record = podman.root / f"var/lib/docker/containers/{third.id}/config.v2.json"
    record.parent.mkdir(parents=True)
    record.write_text(json.dumps({"ID": third.id, "Name": f"/docked-{third.name}"}))
    third.name = f"docked-{third.name}"
    targets += ["--target", f"container:{third.name}"]
    records = [f"--volume=/var/lib/{name}:/var/lib/{name}:ro" for name in ("containers", "docker")]
    agent = start(podman, [*daemonset().options, *records], ["run", *targets])
    containers = [each["container"] for each in agent.wait_attached()["processes"]]
    assert {each["id"]: each["name"] for each in containers} == {one.id: one.name for one in (first, second, third)}


def test_doctor_names_each_right_that_the_daemonset_loses(podman):
    link_log(podman, Service(podman), "shop")
    options = daemonset().options

    def failures(without=None):
        kept = [option for option in options if not without or without not in option]
        doctor = ["doctor", "--json", "--target", "pod:shop", *SETTINGS]
        checks = json.loads(podman.run("--rm", *kept, "flightrec", *doctor, status=None).stdout)
        return " ".join(f"{each['finding']} {each['fix']}" for each in checks["checks"] if not each["ok"])

    assert failures() == ""
    for option in options:
        if option.startswith("--cap-add"):
            assert option.replace("=", " ") in failures(option)
    assert "a seccomp profile refuses" in failures("seccomp")
    assert "mount the host's /sys/kernel/tracing" in failures("/sys/kernel/tracing")
    assert "Mount the host's /var/log" in failures("/var/log")


def test_a_sidecar_that_shares_pids_explains_a_deadlock_and_a_crash(podman):
    pod = load("sidecar.yaml")["spec"]
    sidecar = pod["initContainers"][0]
    pause = podman.run("--detach", "--volume=/usr:/usr:ro", "--stop-signal=KILL", "machine", "/bin/sleep", "inf")
    pids = f"--pid=container:{pause.stdout.strip()}"
    names = [f"--env={each['name']}={each.get('value', 'shop')}" for each in sidecar["env"]]
    agent = start(podman, [*pod_options(pod, sidecar), *names, pids], replaced(sidecar["args"], "Shop", "Faults"))
    service = Service(podman, pids, "--volume=tmp:/tmp")
    status = agent.wait_attached()
    assert status["problems"] == [] and len(status["processes"]) == 1
    assert "no kernel session" in str(status["notes"]) and "a seccomp profile refuses" in str(status["notes"])

    service.send("/debit")
    service.send("/credit")
    snapshot = agent.wait_snapshot("triage")
    assert best_finding(snapshot)["kind"] == "deadlock"
    assert manifest(snapshot)["container"] == {"id": service.id, "name": "app", "pod": "shop"}
    assert limits_in(snapshot)["process.memory"] == MEMORY
    service.send("/nightly")
    assert best_finding(agent.wait_snapshot("crash"))["kind"] == "crash"


def test_a_sidecar_that_shares_only_the_socket_explains_a_deadlock(podman):
    sidecar = load("compose.yaml")["services"]["flightrec"]
    options = [f"--user={sidecar['user']}", f"--memory={sidecar['mem_limit']}", "--cap-drop=all", "--read-only"]
    options += [f"--volume={each}" for each in sidecar["volumes"]]
    options += [f"--env={name}={value}" for name, value in sidecar["environment"].items()]
    agent = start(podman, options, replaced(sidecar["command"], "Shop", "Faults"))
    service = Service(podman, "--volume=tmp:/tmp")
    status = agent.wait_attached()
    (process,) = status["processes"]
    assert status["problems"] == [] and "the causes samples and output" in str(status["notes"])
    assert process["name"] == "Faults" and process["pid"] % 10_000_000 == 1
    assert [each["pid"] for each in json.loads(agent.ask("ps", "--json"))] == [process["pid"]]
    stranger = podman.run("--rm", "--user=1655", "--volume=tmp:/tmp", "flightrec", "doctor", status=1)
    assert f"belongs to user {USER}" in stranger.stdout

    service.send("/debit")
    service.send("/credit")
    snapshot = agent.wait_snapshot("triage")
    finding = best_finding(snapshot)
    assert finding["kind"] == "deadlock" and "Acme.Accounts.Debit" in finding["summary"]
    assert manifest(snapshot)["container"] == {"name": "app"} and "socket alone" in str(manifest(snapshot)["warnings"])
    flightrec("verify", snapshot)

    # SIGKILL leaves the socket's file, and the next process is pid 1 again.
    podman("kill", service.name)
    assert "ended with an unknown status" in best_finding(agent.wait_snapshot("crash"))["summary"]
    service = Service(podman, "--volume=tmp:/tmp")
    assert [each["name"] for each in agent.wait_attached()["processes"]] == ["Faults"]

    # An orderly end is no crash, and a rule that needs the kernel is not healthy here.
    rules = 'on("process.crash"):snapshot({ name = "crash" }) on("process.gone"):snapshot({ name = "gone" })'
    podman("rm", "--force", agent.name)
    agent = start(podman, options, ["run", "slow-disk", "--target", "Faults", "-e", rules])
    (problem,) = agent.wait_attached()["problems"]
    assert "slow-disk cannot fire" in problem
    podman("kill", "--signal=TERM", service.name)
    (firing,) = manifest(agent.wait_snapshot("gone"))["firings"]
    assert firing["evidence"][0]["fields"]["cause"] == "unknown"


def test_as_the_entry_point_a_crash_is_saved_before_the_container_ends(podman):
    podman.run("--rm", "--volume=state:/var/lib/flightrec", "flightrec", "version")  # Which gives the volume its owner.
    program = f"--volume={static_program('x86_64')}:/flightrec:ro"
    wrapper = ["/flightrec", "run", "triage", "--dir=/var/lib/flightrec/agent", *SETTINGS, "--"]
    service = Service(podman, program, "--volume=state:/var/lib/flightrec", wrapper=wrapper)
    status = podman("exec", service.name, "/flightrec", "status", "--dir=/var/lib/flightrec/agent", "--json")
    assert json.loads(status.stdout)["processes"]
    service.send("/nightly")
    assert podman("wait", service.name).stdout == "134\n"
    snapshot = Recorder(podman, service.name).wait_snapshot("crash")
    finding = best_finding(snapshot)
    assert finding["culprit"] == "Acme.Nightly.Settle" and "the batch is already closed" in finding["summary"]
    assert limits_in(snapshot)["process.memory"] == MEMORY
