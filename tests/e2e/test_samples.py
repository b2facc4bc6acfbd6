"""CPU samples and the stacks of native crashes, on the real kernel, beside perf and Google's description of pprof."""

import collections
import contextlib
import gzip
import http.client
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness.agent import SMALL
from harness.faults import kill, of_kind, ring_contents
from harness.kernel import settings
from harness.orders import Orders
from harness.program import PATIENCE, PROGRAM, dump, flightrec, manifest, require_tool, wait_until
from harness.samples import (
    BURNERS,
    folded,
    group_in,
    require_root,
    sampling,
    share,
    shared_processes,
    start_burner,
    start_hot,
    thread_groups,
)

PPROF_PROTO = Path("/usr/share/gocode/src/github.com/google/pprof/proto/profile.proto")
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
VERSIONS = [None, pytest.param(8, marks=pytest.mark.slow)]
LIGHT = "Acme::Prices::light"


@pytest.fixture(autouse=True)
def root():
    require_root()


def perf_beside(processes, app, call_graph):
    """Has it burn 4 s of CPU under perf record, and returns its stacks as `folded` does."""
    data, (control, steer), (answers, answer) = processes.scratch / "perf.data", os.pipe(), os.pipe()
    options = ["-e", "cpu-clock", "-F", 887, "--call-graph", call_graph, "--no-buildid-cache", "-m", "32M", "-D", -1]
    options += ["--control", f"fd:{control},{answer}", "-p", app.pid, "-o", data]
    perf = processes.start(require_tool("perf"), "record", "-q", *options, pass_fds=(control, answer))
    os.close(answer)
    os.write(steer, b"enable\n")
    assert os.read(answers, 16).startswith(b"ack")
    app.do(*["burn 1000"] * 4)
    perf.send_signal(signal.SIGINT)
    perf.wait(PATIENCE)
    for descriptor in (control, steer, answers):
        os.close(descriptor)
    script = ["perf", "script", "-i", data, "-F", "ip,sym", "--no-inline"]
    text = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    stacks = [re.findall(r"^\s+[0-9a-f]+ (.*)$", sample, re.MULTILINE) for sample in text.split("\n\n")]
    return collections.Counter(tuple(reversed(stack)) for stack in stacks if stack)


def samples_in(snapshot):
    return dump(snapshot, "--event", "perf/sample")


@pytest.fixture(scope="module")
def burnt():
    """A snapshot of a program without frame pointers, whose file is gone."""
    require_root()
    with shared_processes() as processes:
        program = shutil.copy(BURNERS["bare"], processes.scratch / "pricer")
        burner = Orders(processes.start(program))
        agent = processes.agent("--pid", burner.pid, *sampling(299))
        burner.do("burn 500", "thread 300")
        snapshot = agent.snapshot()
        processes.end_all()
        os.remove(program)
        yield snapshot


def test_one_stack_holds_the_program_the_library_and_the_kernel(burnt):
    stacks = folded(burnt)
    assert share(stacks, "main", "obey", "burn") + share(stacks, "burn_in_thread", "burn") >= 95
    assert share(stacks, "burn", "heavy", "mix") > share(stacks, "burn", LIGHT, "mix") > 0
    reading = [stack for stack in stacks if "read_zero" in stack]
    assert reading and all(stack.index("in_kernel") < stack.index("vfs_read") for stack in reading)


def test_a_thread_that_starts_later_is_sampled(burnt):
    assert share(folded(burnt), "burn_in_thread", "burn") > 10


def test_modules_are_stored_with_their_build_ids(burnt):
    notes = subprocess.run([require_tool("readelf"), "-n", BURNERS["bare"]], capture_output=True, text=True).stdout
    modules = {each["fields"]["name"]: each["fields"] for each in dump(burnt, "--event", "perf/module")}
    assert modules["pricer"]["build_id"] == re.search(r"Build ID: (\w+)", notes)[1]
    assert modules["libc.so.6"]["system"] and not modules["pricer"]["system"]
    assert manifest(burnt)["warnings"] == []
    flightrec("verify", burnt)


def pprof_messages(text, name):
    bodies = re.findall(rf"^{name} {{\n(.*?)^}}", text, re.MULTILINE | re.DOTALL)
    return [re.findall(r"(\w+): (\S+)", body) for body in bodies]


def test_pprof_holds_the_same_stacks_as_read_by_protoc(burnt, scratch):
    if not PPROF_PROTO.exists():
        pytest.skip("golang-github-google-pprof-dev is not installed")
    flightrec("export", burnt, "--format", "pprof", "-o", scratch / "cpu.pprof")
    decode = [require_tool("protoc"), "--decode=perftools.profiles.Profile", f"-I{PPROF_PROTO.parent}", PPROF_PROTO]
    encoded = gzip.decompress((scratch / "cpu.pprof").read_bytes())
    text = subprocess.run(decode, input=encoded, capture_output=True, check=True).stdout.decode()
    strings = re.findall(r'^string_table: "(.*)"$', text, re.MULTILINE)
    functions = {each["id"]: strings[int(each["name"])] for each in map(dict, pprof_messages(text, "function"))}
    locations = {each["id"]: functions[each["function_id"]] for each in map(dict, pprof_messages(text, "location"))}
    stacks = collections.Counter()
    for sample in pprof_messages(text, "sample"):
        count, cpu = [int(value) for key, value in sample if key == "value"]
        stacks[tuple(locations[value] for key, value in reversed(sample) if key == "location_id")] += count
        assert cpu == count * (10**9 // 299)
    assert stacks == folded(burnt) and stacks.total() == len(samples_in(burnt))
    assert strings[0] == "" and strings[int(dict(pprof_messages(text, "mapping")[0])["filename"])] == "pricer"


def test_a_cleaned_copy_keeps_the_stacks(burnt, scratch):
    assert folded(burnt, "--redact") == folded(burnt, "--verbatim") == folded(burnt)
    flightrec("pack", burnt, "--redact", "-o", scratch / "pack.zip")
    assert folded(scratch / "pack.zip") == folded(burnt)


@pytest.mark.parametrize("format", ["folded", "pprof"])
def test_they_are_made_from_the_cleaned_copy(scratch, format):
    head = {"time": "2026-01-02T03:04:05Z", "pid": 7, "tid": 7}
    lines = [head | {"provider": "perf", "event": "sample", "stack": ["Acme.Orders.Load"]}]
    lines += [head | {"provider": "Acme", "event": "Connect", "fields": {"password": "hunter2"}}]
    (scratch / "in.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    export = ["export", scratch / "in.jsonl", "--format", format, "-o", scratch / "out"]
    assert "removed: passwords" in flightrec(*export).stderr
    assert "removed" not in flightrec(*export, "--verbatim").stderr


def test_export_says_what_it_cannot_write(processes, scratch):
    snapshot, out = processes.agent().snapshot(), scratch / "out"
    assert "trace, folded or pprof" in flightrec("export", snapshot, "--format", "svg", "-o", out, status=2).stderr
    assert "causes.record = samples" in flightrec("export", snapshot, "--format", "pprof", "-o", out, status=1).stderr
    assert not out.exists()


def test_a_cut_log_gives_what_is_whole_and_says_where_it_ends(burnt, scratch):
    whole = (burnt / "cpu.samples").read_bytes()
    (scratch / "cpu.samples").write_bytes(whole[:-3])
    result = flightrec("dump", scratch / "cpu.samples", "--json", "--event", "perf/sample", status=1)
    assert "damaged or cut" in result.stderr and result.stdout.count("\n") == len(samples_in(burnt)) - 1


@pytest.mark.slow
@pytest.mark.parametrize("kind", BURNERS)
def test_native_shares_agree_with_perf(processes, kind):
    burner = start_burner(processes, kind)
    agent = processes.agent("--pid", burner.pid, *sampling(997))
    theirs = perf_beside(processes, burner, "dwarf,4096")
    ours = folded(agent.snapshot())
    assert share(ours, "main", "obey", "burn") >= 95
    for function in ("heavy", LIGHT, "in_kernel"):
        print(function, share(ours, "burn", function), share(theirs, "burn", function))
        assert share(ours, "burn", function) > 1
        assert share(ours, "burn", function) == pytest.approx(share(theirs, "burn", function), abs=5)


def test_frame_pointers_lead_on_where_the_copy_of_the_stack_ends(processes):
    burner = start_burner(processes, "framed")
    agent = processes.agent("--pid", burner.pid, *sampling(199))
    burner.do("deep 300")
    assert share(folded(agent.snapshot()), "main", "obey", *["descend"] * 61, "heavy", "mix") > 90


def test_bad_rules_for_unwinding_cut_the_stack_and_no_more(processes):
    burner = start_burner(processes)
    agent = processes.agent("--pid", burner.pid, *sampling(199))
    burner.do("misdescribed 200")
    assert share(folded(agent.snapshot()), "misdescribed", "burn") > 90


def test_a_child_that_executes_another_program_is_sampled_as_that(processes):
    burner = start_burner(processes)
    agent = processes.agent("--pid", burner.pid, *sampling(199))
    burner.do("burn 100", f"child {BURNERS['framed']}")

    def has_child():
        return any(stack[0] == "burner_framed" and "heavy" in stack for stack in folded(agent.snapshot()))

    wait_until(has_child, "the child's samples")


def in_application(stacks):
    """Without the runtime's own threads, which compile and send events."""
    return collections.Counter({stack: n for stack, n in stacks.items() if any("Acme." in frame for frame in stack)})


@pytest.mark.parametrize("version", VERSIONS)
def test_managed_frames_read_as_written_and_no_caller_is_missing(processes, version):
    hot = start_hot(processes, version)
    agent = processes.agent("--pid", hot.pid, *sampling(299))
    agent.wait_attached(hot.pid)
    hot.do("burn 1500", "loop 100")
    snapshot = agent.snapshot()
    stacks = in_application(folded(snapshot))
    callers = ["Acme.Orders.Load (lambda)", "Acme.Orders.Load.Parse", "Acme.Cache.Get"]
    whole = [share(stacks, "Acme.Orders.Load", caller, "Acme.Orders.Mix") for caller in callers]
    assert all(whole) and sum(whole) >= 0.95 * share(stacks, "Acme.Orders.Mix") > 30
    looping = share(stacks, "Acme.Program.Main", "Acme.Program.Main (lambda)", "Acme.Orders.Reconcile")
    assert looping >= 0.95 * share(stacks, "Acme.Orders.Reconcile") > 0
    assert any({"Acme.Orders.Load", "SystemNative_PRead", "read_zero"} <= set(stack) for stack in stacks)
    # Whatever lies in no native file is the runtime's product, and must have its method's name.
    leaves = [each["stack"][0] for each in samples_in(snapshot)]
    unnamed, named = (sum(leaf.startswith(start) for leaf in leaves) for start in ("0x", "Acme."))
    print("named", named, "unnamed", unnamed)
    assert named >= 0.95 * (named + unnamed)


@pytest.mark.slow
@pytest.mark.parametrize("version", [None, 8])
def test_managed_shares_agree_with_perf(processes, version):
    hot = start_hot(processes, version, DOTNET_PerfMapEnabled="3", DOTNET_EnableWriteXorExecute="0")
    try:
        hot.do("burn 1000")
        agent = processes.agent("--pid", hot.pid, *sampling(997))
        agent.wait_attached(hot.pid)
        theirs = perf_beside(processes, hot, "fp")
    finally:
        for name in ("perf", "perfinfo"):
            Path(f"/tmp/{name}-{hot.pid}.map").unlink(missing_ok=True)
    ours = in_application(folded(agent.snapshot()))
    for written, exact in [("Acme.Orders.Mix", "::Mix("), ("Acme.Orders.Load.Parse", "g__Parse"), ("vfs_read",) * 2]:
        expected = 100 * sum(n for stack, n in theirs.items() if exact in "".join(stack)) / theirs.total()
        print(written, share(ours, written), expected)
        assert expected > 1 and share(ours, written) == pytest.approx(expected, abs=5)


OWN_SAMPLES = """
return function(case)
  local counts = { ["Acme.Orders.Mix"] = 0, ["Acme.Orders.Reconcile"] = 0 }
  for _, sample in ipairs(case:own("sample")) do
    local name = sample.stack[1] and sample.stack[1].name
    if counts[name] then counts[name] = counts[name] + 1 end
  end
  case:lacks(("tied %d %d"):format(counts["Acme.Orders.Mix"], counts["Acme.Orders.Reconcile"]))
end
"""


@pytest.mark.parametrize("version", VERSIONS)
def test_samples_belong_to_their_request_after_an_await_and_a_bystanders_do_not(processes, scratch, version):
    hot = start_hot(processes, version)
    (port,) = hot.do("serve 0")
    rule = 'span("http.request"):snapshot()'
    agent = processes.agent("--pid", hot.pid, "-e", rule, *sampling(199))
    agent.wait_attached(hot.pid)
    hot.send("loop 100000")
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
        connection.request("GET", "/load/1500")
        assert connection.getresponse().status == 200
    (snapshot,) = agent.wait_snapshots()
    (scratch / "own.lua").write_text(OWN_SAMPLES)
    told = flightrec("explain", snapshot, "--analyser", scratch / "own.lua", "--json").stdout
    mixing, reconciling = map(int, re.search(r"tied (\d+) (\d+)", told).groups())
    taken = collections.Counter(each["stack"][0] for each in samples_in(snapshot))
    assert mixing >= 0.95 * taken["Acme.Orders.Mix"] > 10 and reconciling == 0 < taken["Acme.Orders.Reconcile"]


def periods(snapshot):
    return {each["fields"]["period"] for each in samples_in(snapshot)}


def test_the_kernel_group_turns_them_on_at_the_default_rate_with_names(processes):
    hot = start_hot(processes)
    options = settings("kernel.events=samples", "causes.record=none", "snapshots.collect=none")
    agent = processes.agent("--pid", hot.pid, *options, kernel=True)
    agent.wait_attached(hot.pid)
    hot.do("burn 600")
    snapshot = agent.snapshot()
    assert periods(snapshot) == {10**9 // 49} and share(folded(snapshot), "Acme.Orders.Mix") > 0


def test_a_rule_raises_the_rate_for_its_time(processes):
    burner = start_burner(processes)
    rule = 'on("Test/Look"):record("3s", { sample_rate = 200 })'
    agent = processes.agent("--pid", burner.pid, "-e", rule, *sampling(50))
    burner.do("burn 200", "spin")
    agent.ask("emit", "Test/Look")
    for rate in (200, 50):
        wait_until(lambda: agent.status()["details"]["samples"]["rate"] == rate, f"{rate} samples a second")
    burner.do("burn 200")
    seen = [each["fields"]["period"] // 10**6 for each in samples_in(agent.snapshot())]
    assert [period for period, before in zip(seen, [0, *seen]) if period != before] == [20, 5, 20]


def test_none_are_taken_unless_wanted(processes):
    burner = start_burner(processes)
    agent = processes.agent("--pid", burner.pid, "high-cpu", "-s", "causes.record=none")
    assert not any("perf_event" in os.readlink(path) for path in Path(f"/proc/{agent.process.pid}/fd").iterdir())


def wait_for_method_names(agent):
    name = "Acme.Program".encode("utf-16-le")

    def are_kept():
        with contextlib.suppress(FileNotFoundError):  # A file is replaced by its next generation.
            return any(name in path.read_bytes() for path in agent.folder.glob("*.kept/*"))

    wait_until(are_kept, "the first rundown")


def test_a_killed_agents_samples_keep_their_names(processes, scratch):
    hot = start_hot(processes)
    hot.do("burn 100")
    agent = processes.agent("--pid", hot.pid, *sampling(199))
    wait_for_method_names(agent)
    hot.do("burn 500")
    wait_until(lambda: b"SystemNative_PRead" in ring_contents(agent.folder / "user.ring"), "samples in the ring")
    kill(agent)
    hot.process.kill()
    processes.agent().stop()
    (recovered,) = of_kind(agent.folder, "recovered")
    assert any({"Acme.Orders.Load", "SystemNative_PRead", "read_zero"} <= set(stack) for stack in folded(recovered))


def test_names_outlast_the_wrapping_of_the_ring(processes):
    burner = start_burner(processes)
    agent = processes.agent("--pid", burner.pid, *sampling(199), "-s", "user.size=1MB")
    burner.do("burn 200")
    line = json.dumps({"provider": "Test", "event": "Filler", "fields": {"pad": os.urandom(2000).hex()}}) + "\n"
    wait_until(lambda: b"in_kernel" in ring_contents(agent.folder / "user.ring"), "samples in the ring")
    while not agent.status()["sessions"]["user"]["wrapped"]:
        agent.ask("emit", "-", input=line * 100)
    burner.do("burn 200")
    assert share(folded(agent.snapshot()), "main", "obey", "burn") >= 95


def test_samples_that_the_kernel_drops_are_counted(processes):
    burner = start_burner(processes)
    agent = processes.agent("--pid", burner.pid, *sampling(1000))
    agent.process.send_signal(signal.SIGSTOP)
    try:
        burner.do(f"burn {200 * os.cpu_count()}")
    finally:
        agent.process.send_signal(signal.SIGCONT)
    wait_until(lambda: burner.do("burn 50") == [] and agent.status()["sessions"]["user"]["lost"], "the kernel's count")
    snapshot = agent.snapshot()
    assert manifest(snapshot)["sessions"]["user"]["lost_by"]["kernel"] > 0
    assert dump(snapshot, "--event", "flightrec/loss")


@pytest.mark.parametrize("kind", BURNERS)
@pytest.mark.parametrize("command, number, callers", [("segfault", 11, ["corrupt", "obey"]), ("abort", 6, ["abort"])])
def test_a_native_crash_has_its_faulting_stack(processes, kind, command, number, callers):
    agent = processes.agent("crash", command=[BURNERS[kind], command], ready=False)
    agent.wait()
    (snapshot,) = agent.snapshots()
    (group,) = thread_groups(snapshot)
    assert (group["state"], group["signal"]) == ("crashed", number) and {*callers, "main"} <= set(group["stack"])


@pytest.mark.parametrize("version", VERSIONS)
def test_a_crash_in_native_code_names_its_managed_caller(processes, version):
    hot = start_hot(processes, version)
    agent = processes.agent("--pid", hot.pid, "crash")
    wait_for_method_names(agent)
    hot.send("segfault 8")
    (snapshot,) = agent.wait_snapshots()
    group = group_in(thread_groups(snapshot), "Acme.Program.Main")
    assert group["state"] == "crashed" and re.search("libc|strlen", group["stack"][0])


def test_without_root_it_takes_what_is_allowed_and_the_snapshot_names_the_rest(processes, scratch):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) != 2:
        pytest.skip("kernel.perf_event_paranoid is not the kernel's default")
    scratch.chmod(0o777)
    program, burner = shutil.copy(PROGRAM, scratch), shutil.copy(BURNERS["bare"], scratch)
    own, foreign = Orders(processes.start(*AS_NOBODY, burner)), start_burner(processes)
    options = ["--dir", scratch / "agent", *settings(*SMALL, "kernel.enabled=no"), *sampling(199)]
    agent = processes.start(*AS_NOBODY, program, "run", *options, "--pid", own.pid, "--pid", foreign.pid)
    ask = [*AS_NOBODY, program, "status", "--dir", scratch / "agent"]
    wait_until(lambda: subprocess.run(ask, capture_output=True).returncode != 3, "the agent to record")
    own.do("burn 300")
    ask[-3] = "snapshot"
    snapshot = subprocess.run(ask, capture_output=True, text=True, check=True).stdout.strip()
    agent.terminate()
    assert agent.wait(PATIENCE) == 0
    stacks, warnings = folded(snapshot), " ".join(manifest(snapshot)["warnings"])
    assert share(stacks, "main", "obey", "burn") >= 95 and share(stacks, "vfs_read") == 0
    assert "leave out the time spent in the kernel" in warnings and "A native crash will not have its stack" in warnings
    assert f"({foreign.pid}) are not sampled: sampling another user's process needs root" in warnings
    assert f"Native stacks of burner_bare ({foreign.pid}) are missing" in warnings
