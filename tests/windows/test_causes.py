"""What explains an incident on Windows, and whose events are handed over, on the model of ETW."""

import json
import re
import struct
import subprocess
import uuid

import pytest

from harness import etl_files as etl
from harness.program import dump, flightrec, manifest, require_tool, wait_until
from harness.windows_dotnet import runtime_folder
from harness.wine import windows_path
from windows.model import Etw, Unconfirmed, win32

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]
USUAL_INTERVAL, LOW_INTERVAL = 10_000, 10**7 // 49
SAMPLES = ("-s", "causes.record=samples")
EVENTS = {"Tick": {"n": int}}


@pytest.fixture
def etw(wine):
    with Etw(wine.prefix, unconfirmed=Unconfirmed(switch_keeps_stacks=False)) as model:
        yield model
        wine.end_agents()
        assert model.violations == []


@pytest.fixture
def start(wine, etw, scratch):
    folder = scratch / "agent"
    return lambda *arguments, **options: wine.agent(folder, *arguments, environment=etw.environment, **options)


def session_of(etw, role):
    with etw.changed:
        return next((one for name, one in etw.sessions.items() if name.endswith(f"-{role}")), None)


def findings(source):
    return json.loads(flightrec("explain", source, "--json").stdout)["findings"]


def test_samples_come_with_stacks_at_a_low_rate_that_is_put_back(etw, start):
    shop = etw.start_process("Shop.exe")
    runtime = shop.runtime()
    frames = [runtime.jit("Shop.Prices", "Spin"), runtime.jit("Shop.Cart", "Checkout")]
    agent = start("high-cpu", "--set", "hold=1h")  # Wine's own processes can be busy.
    assert etw.sampling_interval == LOW_INTERVAL
    agent.snapshot()
    assert runtime.rundown.requests[0] == 0x108  # Modules come first: a rundown cut short of them names nothing.
    kernel = session_of(etw, "kernel")
    wait_until(lambda: {opcode for _, opcode in kernel.stack_walks} == {46}, "the stacks to outlast the switch")
    for _ in range(49):
        shop.sample(frames)
    snapshot = agent.snapshot()
    folded = flightrec("export", snapshot, "--format", "folded", "-o", "-").stdout
    assert folded == "Shop.Cart.Checkout;Shop.Prices.Spin 49\n"
    periods = {one["fields"]["period"] for one in dump(snapshot, "--event", "kernel/PerfInfo/Sample")}
    assert periods == {100 * LOW_INTERVAL}

    # Another tool's rate stands while it samples, and not after.
    other = etw.start_foreign("NT Kernel Logger", flags=win32.SAMPLES)
    etw.sampling_interval = 1221
    wait_until(lambda: any("its rate" in note for note in agent.status()["notes"]), "the other tool to be seen")
    assert etw.sampling_interval == 1221
    etw.stop(other.name)
    wait_until(lambda: etw.sampling_interval == LOW_INTERVAL, "the low rate again")
    assert agent.stop() == 0 and etw.sampling_interval == USUAL_INTERVAL


def test_the_rate_is_put_back_after_a_kill(etw, start):
    start(*SAMPLES).kill()
    agent = start(*SAMPLES)
    agent.kill()
    assert etw.sampling_interval == LOW_INTERVAL
    agent.ask("cleanup")
    assert etw.sampling_interval == USUAL_INTERVAL and not etw.sessions


def test_images_have_the_ids_that_a_symbol_server_wants(etw, start):
    library = runtime_folder() / "coreclr.dll"
    command = [require_tool("x86_64-w64-mingw32-objdump"), "-p", library]
    headers = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    size, checksum = (int(re.search(rf"{name}\s+(\w+)", headers)[1], 16) for name in ("SizeOfImage", "CheckSum"))
    signature, age, pdb = re.search(r"RSDS signature (\w+) age (\d+) pdb (\S+)\)", headers).groups()
    busy, idle = etw.start_process("Shop.exe"), etw.start_process("Idle.exe")
    path = "\\??\\" + windows_path(library)
    for process in busy, idle:
        process.load(0x10000000, size, path, checksum)
    busy.load(0x20000000, size, path, checksum + 1)  # It has been replaced since.
    agent = start(*SAMPLES)
    busy.sample([0x10001000])
    snapshot = agent.snapshot()
    ids = dump(snapshot, "--event", "KernelTraceControl/ImageID/DbgID_RSDS")
    keys = "ImageBase", "GuidSig", "Age", "PDBFileName"
    found = {(one["pid"], *(one["fields"][key] for key in keys)) for one in ids}
    assert found == {(busy.pid, "0x10000000", str(uuid.UUID(signature)), int(age), pdb)}
    images = {(one["time"], one["pid"]) for one in dump(snapshot, "--event", "kernel/Image/*")}
    assert {(one["time"], one["pid"]) for one in ids} <= images
    image = library.read_bytes()
    (timestamp,) = struct.unpack_from("<I", image, struct.unpack_from("<I", image, 0x3C)[0] + 8)
    stamps = {one["fields"]["TimeDateStamp"] for one in dump(snapshot, "--event", "KernelTraceControl/ImageID")}
    assert stamps == {timestamp} and not manifest(snapshot)["warnings"]


@pytest.mark.parametrize("ending", ["snapshot", "kill"])
def test_only_the_targets_events_are_handed_over(etw, start, scratch, ending):
    fan = uuid.UUID(int=7)
    system = etw.register("Maker-Fan", fan, descriptions=[etl.event_info("Maker-Fan", fan, 3, "Stall")])
    shop = etw.start_process("Shop.exe", "Shop.exe ours")
    hosted = etw.start_process("dotnet.exe", "dotnet Payroll.dll theirs")
    stranger = etw.start_process("Payroll.exe", "Payroll.exe theirs")
    sources = [process.event_source("Acme", EVENTS) for process in (shop, hosted, stranger)]
    agent = start("--target", "Shop", "--provider", "Acme", "--provider", "Maker-Fan", *SAMPLES)
    for number, source in enumerate(sources):
        source.write("Tick", n=number)
        source.process.disk_read("\\theirs.db" if number else "\\ours.db")
        source.process.sample([0x1000 + number])
    system.write_record(id=3, payload=bytes(4))
    shop.exit()
    etw.start_process("Payroll.exe", "Payroll.exe theirs again", shop.pid)
    if ending == "kill":
        agent.kill()
    snapshot = start().snapshots()[0] if ending == "kill" else agent.snapshot()

    # ETW itself keeps out all but what may host a target.
    assert [one["fields"]["n"] for one in dump(snapshot, "--event", "Acme/Tick")] == [0, 1]
    said = flightrec("pack", snapshot, "-o", scratch / "sent.zip")
    assert "events of other processes" in said.stdout + said.stderr
    flightrec("verify", scratch / "sent.zip", "--strict")
    sent = dump(scratch / "sent.zip")
    assert not [one for one in sent if re.search("theirs|Payroll", json.dumps(one))]
    assert {one["event"] for one in sent if one.get("pid") in (hosted.pid, stranger.pid)} <= {"ManifestData"}
    kept = {one["event"]: one for one in sent}
    assert kept["Tick"]["process"] == "Shop" and kept["DiskIO/Read"]["fields"]["FileName"] == "\\ours.db"
    assert kept["PerfInfo/Sample"]["stack"] == ["0x1000"] and "Stall" in kept
    assert kept["Process/Stop"]["fields"]["CommandLine"] == "Shop.exe ours"
    flightrec("pack", snapshot, "--verbatim", "-o", scratch / "all.zip")
    assert "theirs again" in json.dumps(dump(scratch / "all.zip"))


def test_the_whole_machine_is_recorded_and_handed_over_when_that_is_asked_for(etw, start, scratch):
    source = etw.start_process("Payroll.exe").event_source("Acme", EVENTS)
    agent = start("--target", "Shop", "--provider", "Acme", "-s", "kernel.scope=machine")
    source.write("Tick", n=1)
    flightrec("pack", agent.snapshot(), "-o", scratch / "sent.zip")
    assert [one["process"] for one in dump(scratch / "sent.zip", "--event", "Acme/Tick")] == ["Payroll"]


def test_the_framework_takes_arguments_beside_another_tool_s_session(etw, start):
    source = etw.start_process("w3wp.exe").event_source("Acme", EVENTS, framework=True)
    other = etw.start_foreign("Other")
    etw.enable_foreign(other, source.guid, 0)
    other.enabled[source.guid].match_all = 1 << 47
    agent = start("--provider", "Acme:0xFF:5:Key=Value", "-e", 'on("Acme/Tick"):snapshot()')
    assert source.arguments == {"Key": "Value"}

    def bits():
        return [session_of(etw, role).enabled[source.guid].match_all >> 44 for role in ("tap", "user")]

    before = bits()
    source.write("Tick", n=1)
    assert len(dump(agent.wait_snapshots()[0], "--event", "Acme/Tick")) == 1 and before == bits() == [4, 2]


def test_a_native_crash_is_explained_from_its_own_entry_in_the_application_log(wine, etw, start, processes):
    entry = "Faulting application name: {}.exe, version: 1.0\r\nFaulting module name: {}, version: 2.0"
    etw.report_event("Application Error", 1000, entry.format("cmd", "earlier.dll"))
    real = processes.start(*wine.line("cmd"), env=wine.environment)
    (pid,) = wait_until(lambda: wine.pids_of("cmd.exe"), "cmd")
    victim = etw.start_process("cmd.exe", pid=pid)
    agent = start("crash", "--target", "cmd")
    etw.report_event("Application Error", 1000, entry.format("cmd", "codec.dll"))
    etw.report_event("Application Error", 1000, entry.format("Payroll", "theirs.dll"))
    with etw.changed:
        victim.exit(0xE0434F4D)
        real.communicate("exit\n")
    (snapshot,) = agent.wait_snapshots()
    assert [path.read_text().count("Faulting module") for path in snapshot.glob("output/*")] == [1]
    assert findings(snapshot)[0]["summary"] == f"cmd (pid {pid}) crashed in a native module: codec.dll."


def test_any_process_can_be_dumped_and_goes_on(wine, start, processes):
    real = processes.start(*wine.line("cmd"), env=wine.environment)
    wait_until(lambda: wine.pids_of("cmd.exe"), "cmd")
    snapshot = start("--target", "cmd").snapshot("--collect", "dump:mini")
    assert manifest(snapshot)["warnings"] == []
    (content,) = (path.read_bytes() for path in snapshot.glob("dumps/*.dmp"))
    assert content[:4] == b"MDMP" and "cmd.exe".encode("utf-16-le") in content
    assert "alive" in real.communicate("echo alive\nexit\n")[0]


def test_heap_allocations_that_were_not_freed_are_explained(wine, etw, start, processes):
    assert start("-s", "kernel.events=heap", ready=False).wait() == 2
    agent = start("-s", "kernel.events=heap", "--target", "cmd", "-s", "snapshots.collect=none")
    assert not session_of(etw, "heap")
    real = processes.start(*wine.line("cmd"), env=wine.environment)
    (pid,) = wait_until(lambda: session_of(etw, "heap"), "the heap session").heap_pids
    shop = etw.start_process("cmd.exe", pid=pid)
    runtime = shop.runtime()
    leaky, tidy, growing, doomed = ([runtime.jit("Shop.Codec", name)] for name in ("Leak", "Tidy", "Grow", "Doomed"))
    shop.allocate(0x500, 10, growing)
    for n in range(50):
        shop.allocate(0x100000 + 0x1000 * n, 4000, leaky)
        shop.allocate(0x900, 10**6, tidy)
        shop.free(0x900)
        shop.reallocate(0x500 + n, 0x501 + n, 1000 * n, growing)
        shop.allocate(0x900000 + n, 10**6, doomed, heap=0x2000)
    shop.destroy_heap(0x2000)
    snapshot = agent.snapshot()
    best = findings(snapshot)[0]
    assert (best["kind"], best["culprit"], best["share"]) == ("memory", "Shop.Codec.Leak", 0.8)
    assert "50 blocks" in best["summary"] and not manifest(snapshot)["warnings"]

    with etw.changed:
        session_of(etw, "heap").lose(9)
    wait_until(lambda: any("lost 9 events" in one for one in agent.status()["problems"]), "the loss")
    assert any("kernel.buffer_size" in warning for warning in manifest(agent.snapshot())["warnings"])
    agent.kill()
    agent.ask("cleanup")
    assert not etw.sessions
    real.communicate("exit\n")
