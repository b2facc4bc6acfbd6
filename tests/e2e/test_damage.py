"""Damage is counted and named: in a ring's kept data, in a log, and in a manifest that passes its limits."""

import json
import re
import shutil
import struct
import subprocess
import zipfile

import pytest

from harness.faults import NUMBERED_CALLS, NUMBERED_EVENT, kill, mark_and_await_ring
from harness.orders import only_log, reference_read, start_orders
from harness.program import PROGRAM, dump, flightrec, manifest, require_tracefs, wait_until
from harness.snapshots import event, write_lines, write_snapshot

MEGABYTE = 1 << 20


def record_starts(path):
    data, at = path.read_bytes(), 0
    while at < len(data):
        yield at
        at += 16 + struct.unpack_from("<Q", data, at + 8)[0]


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x10
    path.write_bytes(data)


def recover_copy(processes, folder, name, damage):
    shutil.copytree(folder, processes.scratch / name, ignore=shutil.ignore_patterns("*.sock", "snapshots"))
    damage(processes.scratch / name)
    agent = processes.agent(folder=name)
    (snapshot,) = agent.snapshots()
    agent.stop()
    return snapshot


def accounted_events(snapshot, session):
    """Checks that the manifest counts just what decodes. Returns that, and the events that it calls lost."""
    verdict = json.loads(flightrec("verify", snapshot, "--strict", "--json").stdout)
    listed = manifest(snapshot)["sessions"][session]
    assert listed["events"] == verdict["sessions"].get(session, {"events": 0})["events"]
    return listed["events"], listed["lost"]


def check_each_record(processes, folder, session, count):
    """Flips a bit in the data, the checksum or the size of kept records. Returns the snapshots that lost events."""
    whole = count(recover_copy(processes, folder, "whole", lambda copy: None))
    by_age = sorted(folder.glob(f"{session}.kept/*"), key=lambda path: int(path.name.split("@")[1]))
    in_force = {path.name.split("@")[0]: path for path in by_age}.values()
    records = [(path, start) for path in in_force for start in record_starts(path)]
    flips = [(*record, 16) for record in records] + [(*records[1], 0), (*records[1], 12)]
    poorer = []
    for number, (path, start, within) in enumerate(flips):
        name = path.relative_to(folder)
        snapshot = recover_copy(processes, folder, f"copy{number}", lambda copy: flip(copy / name, start + within))
        _, lost = accounted_events(snapshot, session)
        assert count(snapshot) + lost == whole, (name, start)
        assert any(path.name in text and "damaged" in text for text in manifest(snapshot)["warnings"])
        poorer += [snapshot] * bool(lost)
    return poorer


def described_ticks(processes):
    """An agent whose process was described in at least two records, the Ticks in a later one."""
    orders = start_orders(processes)
    agent = processes.agent("--pid", orders.pid, "--provider", "Acme-Orders")
    agent.wait_attached(orders.pid)
    for command, word in [("fail 503", "Failed"), ("ticks 999", "Tick")]:
        orders.do(command)
        wanted = word.encode("utf-16-le")
        wait_until(lambda: any(wanted in path.read_bytes() for path in agent.folder.glob("user.kept/*")), word)
    orders.do("fail 504", "fail 504", "ticks 1")  # A chunk with both types, of which only one may be left described.
    wait_until(lambda: len(dump(agent.snapshot(), "--event", "*/Tick")) == 1000, "all Ticks")
    return agent


def count_unless_rundown(snapshot):
    return sum("Rundown" not in each["provider"] for each in dump(snapshot) if each["session"] == "user")


def test_damaged_descriptions_of_dotnet_events(processes):
    agent = described_ticks(processes)
    mark_and_await_ring(agent, "last words")
    kill(agent)
    poorer = check_each_record(processes, agent.folder, "user", count_unless_rundown)
    partial = next(snapshot for snapshot in poorer if dump(snapshot, "--event", "Acme-Orders/*"))
    theirs = [each for each in reference_read(only_log(partial))[0] if each["provider"] == "Acme-Orders"]
    assert len(theirs) == len(dump(partial, "--event", "Acme-Orders/*")) > 0


def test_descriptions_that_are_damaged_under_a_running_agent(processes):
    agent = described_ticks(processes)
    wanted = "Tick".encode("utf-16-le")
    path = next(path for path in agent.folder.glob("user.kept/*") if b"Acme" in path.read_bytes().replace(b"\0", b""))
    flip(path, path.read_bytes().index(wanted))
    snapshot = agent.snapshot()
    assert accounted_events(snapshot, "user")[1] >= 1000 and dump(snapshot, "--event", "Acme-Orders/Failed")


def test_damaged_formats_of_kernel_events(processes):
    require_tracefs()
    calls = processes.start(NUMBERED_CALLS, 1)
    options = ["-s", f"kernel.events={NUMBERED_EVENT}", "-s", "kernel.stacks=yes"]
    agent = processes.agent("--pid", calls.pid, *options, kernel=True)
    wait_until(lambda: dump(agent.snapshot(), "--event", f"kernel/{NUMBERED_EVENT}"), "the calls")
    mark_and_await_ring(agent, "last words")
    kill(agent)
    assert check_each_record(processes, agent.folder, "kernel", lambda each: accounted_events(each, "kernel")[0])


def reading_commands():
    """The arguments before INPUT of each command whose help says that it takes one."""
    for name in re.findall(r"^  ([a-z]+) +[A-Z]", flightrec("--help").stdout, re.MULTILINE):
        text = flightrec(name, "--help").stdout
        if "--from INPUT" in text:
            yield [name, *["crash"] * (name == "replay"), "--from"]
        elif "INPUT" in text.splitlines()[0]:
            yield [name, *["-o", f"{name}.out"] * ("-o FILE" in text.splitlines()[0])]


def test_every_reading_command_names_a_cut_file(scratch):
    path = write_lines(scratch / "cut.jsonl", [event(second, "A/B") for second in range(3)])
    path.write_bytes(path.read_bytes()[:-20])
    commands = list(reading_commands())
    assert {"events", "replay", "dump", "show", "verify", "report", "export", "pack"} <= {each[0] for each in commands}
    for command in commands:
        result = flightrec(*command, path, cwd=scratch, status=None)
        assert result.returncode == 1 and "cut.jsonl: offset" in result.stderr, (command, result.stderr)


def show_within(megabytes, source):
    """The peak is read from the kernel, since the sanitizers cannot run under a limit."""
    measure = "import resource, subprocess, sys; status = subprocess.call(sys.argv[1:]); " \
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(status)"
    result = subprocess.run(["python3", "-c", measure, PROGRAM, "show", source], capture_output=True, text=True)
    assert int(result.stdout.split()[-1]) < megabytes * 1024
    return result


@pytest.mark.build_independent
@pytest.mark.parametrize("item", ["{}", "[]", "0", '""', '{"a":0}'])
def test_a_manifest_past_the_memory_limit_is_refused(scratch, item):
    folder = write_snapshot(scratch / "s", [event(1, "A/B")], 1, padding="PADDING")
    text = (folder / "snapshot.json").read_text()

    def pad(count):
        (folder / "snapshot.json").write_text(text.replace('"PADDING"', f"[{','.join([item] * count)}]"))

    pad(15 * MEGABYTE // (len(item) + 1))
    with zipfile.ZipFile(scratch / "s.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path in folder.iterdir():
            archive.write(path, path.name)
    for source in (folder, scratch / "s.zip"):
        result = show_within(64, source)
        assert result.returncode == 1 and re.search(r"snapshot\.json: .* limit of 128MB of memory", result.stderr)
    pad(290_000)
    assert show_within(128 + 32, folder).returncode == 0


@pytest.mark.build_independent
def test_unbounded_evidence_from_an_earlier_release_opens(scratch):
    folder = write_snapshot(scratch / "s", [event(1, "A/B")], 1, evidence=[event(1, "A/B", {"rows": [{}] * 20000})])
    document = manifest(folder)
    document["firings"] *= 50
    (folder / "snapshot.json").write_text(json.dumps(document, indent=1))
    result = show_within(128 + 32, folder)
    assert result.returncode == 0 and "it broke" in result.stdout and "too large to read" in result.stdout


def test_the_agent_bounds_its_evidence_and_leaves_room_for_a_rare_rule(processes):
    rules = 'on("A/Noisy"):snapshot({ name = "noisy" }) on("A/Rare"):snapshot({ name = "rare", after = "0s" })'
    agent = processes.agent("-e", rules, "-s", "snapshots.cooldown=0", "-s", "snapshots.max=100/hour",
                            "-s", "snapshots.after=1h")
    fields = {"rows": [{}] * 10000}
    names = ["Noisy"] * 12 + ["Rare"]
    agent.ask("emit", "-", input="".join(json.dumps({"provider": "A", "event": name, "fields": fields}) + "\n"
                                         for name in names))
    wait_until(lambda: agent.rule("rare")["fired"], "the rare rule")
    agent.stop()
    (snapshot,) = agent.snapshots()
    has_evidence = [bool(firing["evidence"]) for firing in manifest(snapshot)["firings"]]
    assert has_evidence[0] and not has_evidence[-2] and has_evidence[-1] and len(has_evidence) == len(names)
    assert "listed without evidence" in flightrec("show", snapshot).stdout
