"""The kernel session on Debian's kernel in a guest: the whole machine, disks, namespaces, and trace-cmd's own files."""

import json
import subprocess
import warnings

import pytest

from harness.guest import Guest
from harness.kernel import CALL, WORKLOAD, assert_trace_cmd_agrees, calls_in, numbers_in
from harness.program import PROGRAM, dump, flightrec, manifest, require_tool

# With the sanitizers, each command takes many seconds in an emulated guest.
pytestmark = [pytest.mark.slow, pytest.mark.build_independent]

SCRIPT = """
start() {
    name=$1 && shift
    export FLIGHTREC_DIR=$PLACE/$name
    $WRAPPER flightrec run -s snapshots.min_free=0 -s snapshots.after=0 -s kernel.enabled=yes -s kernel.size=4MB \\
        -s user.size=1MB "$@" 4>&- &
    agent=$!
    wait_for answers
}
answers() { flightrec status || [ $? != 3 ]; }
finish() {
    cp -r "$(flightrec snapshot)" /out/$name
    flightrec status --json > /out/$name.status || true
    flightrec stop
    wait $agent
}
run_as_pid() {
    until echo $(($1 - 1)) > /proc/sys/kernel/ns_last_pid && sh -c '[ $$ = $0 ] && exec "$@"' "$@"; do sleep 0.1; done
}
write_direct() { dd if=/dev/zero of=/disk/$1 bs=$2 count=$3 oflag=direct conv=fsync 2>/dev/null; }
top_level() { (cd /run/tracing; cat tracing_on buffer_size_kb trace_clock trace_options set_event set_event_pid); }
for name in alpha beta elder; do cp /usr/local/bin/workload /tmp/$name; done
PLACE=/tmp/agents

mkfifo elder.in go gone
./elder < elder.in > /dev/null &
elder=$!
exec 4> elder.in
start machine -s kernel.size=1MB -s kernel.memory=32MB -s kernel.events=process -s kernel.events=CALL
grep -c tracefs /proc/mounts > /out/mounts || true
workload "calls 250000"
echo "calls 1" >&4 && exec 4>&- && wait $elder
run_as_pid 9000 ./alpha "calls 1" "threads 1 1"
run_as_pid 9000 ./beta "calls 1" "threads 1 1"
finish

mkdir /run/tracing && mount -t tracefs tracefs /run/tracing
top_level > /out/top.before
PLACE=/disk
start feedback -s kernel.events=sched -s kernel.events=disk -s 'kernel.events=raw_syscalls:*' -s kernel.scope=machine \\
    -s triggers.timeout=30s -e 'on("mark"):snapshot()' -- \\
    sh -c 'read word < go; ./alpha "calls 1"; echo > gone; read word < go'
pidof flightrec > /out/feedback.pids
echo > go && read word < gone
write_direct seen 12k 3
flightrec snapshot > /dev/null
top_level > /out/top.during
finish
echo > go

PLACE=/tmp/agents
sync
start target -s kernel.events=disk -s kernel.events=CALL -s user.probe=/tmp/beta:shop:order -- sh -c '
    read word < go
    dd if=/dev/zero of=/disk/own bs=20k count=10 oflag=direct
    ./beta "orders 2" "calls 3"
    echo > gone
    read word < go'
echo > go
write_direct stranger 28k 10
./beta "orders 5" "calls 5"
read word < gone
finish
echo > go

start newcomer --target alpha -s kernel.events=CALL -s triggers.timeout=30s \\
    -e 'on("process.crash"):each(function() end)'
kill -STOP $agent
./beta "calls 1" && ./alpha "threads 1 1" "unknown" || true
kill -CONT $agent
wait_for sh -c 'flightrec status --json | grep -E "seen.: ?[1-9]"'
finish

start overload -s kernel.memory=1MB -s kernel.events=CALL
kill -STOP $agent && workload "pin 0" "calls 30000" && kill -CONT $agent
finish

WRAPPER="unshare -p -f --mount-proc"
$WRAPPER flightrec run --dir /tmp/refused -s kernel.enabled=yes -s kernel.size=1MB -s user.size=1MB \\
    -s snapshots.min_free=0 -- true 2> /out/refused || true
start namespace -s kernel.events=CALL
run_as_pid 9100 ./alpha "calls 2"
finish

cat /run/tracing/uprobe_events > /out/left && ls /run/tracing/instances >> /out/left
# Now and then trace-cmd saves nothing of a buffer. Its own report shows that.
try_thrice() {
    for try in 1 2 3; do
        "$@" > said 2>&1 && return
        echo "try $try of $* failed: $(cat said)" | tee -a /out/retries
    done
    return 1
}
record_both() {
    trace-cmd record --file-version $1 -o /out/foreign-$1.dat -e sched:sched_switch \\
        -e sched:sched_process_exec -B second -e CALL ./alpha "calls 5000" &&
        trace-cmd report -i /out/foreign-$1.dat > report &&
        grep -q sched_switch report && [ $(grep -c sys_enter_ report) -ge 5000 ]
}
try_thrice record_both 6
try_thrice record_both 7
record_dropping() {
    trace-cmd record -o /out/dropping.dat -b 8 -s 60000000 -O nooverwrite -e CALL ./alpha "calls 5000" &&
        trace-cmd report -i /out/dropping.dat | grep -q sys_enter_
}
try_thrice record_dropping
""".replace("CALL", CALL)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    programs = [PROGRAM, WORKLOAD, require_tool("trace-cmd")]
    folder = Guest(tmp_path_factory.mktemp("kernel"), programs, disk="96M").run(SCRIPT)
    if (folder / "retries").exists():
        warnings.warn((folder / "retries").read_text(), stacklevel=1)
    return folder


def requests_in(events, step):
    return [event for event in events if event["event"] == f"block:block_rq_{step}"]


def sectors_written(events, step):
    """In direct writes of file data, as opposed to the journal's and the file system's own."""
    requests = [event["fields"] for event in requests_in(events, step)]
    return sum(request["nr_sector"] for request in requests if request["rwbs"] == "WS")


def test_machine_scope_names_old_exited_and_reused_ids_after_ten_wraps(out):
    ours, _ = assert_trace_cmd_agrees(out / "machine" / "kernel.dat")
    assert manifest(out / "machine")["sessions"]["kernel"]["wrapped"]
    calls = calls_in(ours)
    assert {call["process"] for call in calls} == {"workload", "elder", "alpha", "beta"}
    reused = [(call["process"], call["tid"] == 9000) for call in calls if call["pid"] == 9000]
    assert reused == [("alpha", True), ("alpha", False), ("beta", True), ("beta", False)]


def test_no_mount_appears_and_the_top_level_is_left_alone(out):
    assert (out / "mounts").read_text() == "0\n"
    assert (out / "top.before").read_text() == (out / "top.during").read_text()
    assert (out / "left").read_text() == ""


def test_agent_does_not_record_itself(out):
    events = dump(out / "feedback" / "kernel.dat")
    own = set(map(int, (out / "feedback.pids").read_text().split()))
    assert len(own) >= 2, "the agent and its helpers"
    assert any(event.get("process") == "alpha" for event in events), "COMMAND is no helper"
    assert {"raw_syscalls:sys_enter", "sched:sched_switch"} <= {event["event"] for event in events}
    # A switch to another thread, and a wake-up of one, are part of that thread's story.
    by_agent = [event for event in events if event["pid"] in own and not event["event"].startswith("block:")]
    assert all(event["event"].startswith("sched:") for event in by_agent)
    assert all(event["fields"].get("next_pid") != 0 for event in by_agent)
    assert sectors_written(events, "complete") >= 3 * 12 * 2
    assert not [event for event in requests_in(events, "insert") if event["pid"] in own]


def test_target_scope_keeps_the_targets_completions_and_no_strangers_requests(out):
    events = dump(out / "target" / "kernel.dat")
    issued, completed = (sectors_written(events, step) for step in ("issue", "complete"))
    assert issued == completed == 10 * 20 * 2
    assert numbers_in(events) == [1, 2, 3]


def test_target_that_crashes_before_it_is_noticed_is_recorded(out):
    events = dump(out / "newcomer")
    (ending,) = [event for event in events if event["event"] == "process.exit"]
    assert (ending["process"], ending["fields"]["cause"], ending["fields"]["signal"]) == ("alpha", "crash", 6)
    kernel = [event for event in events if event["session"] == "kernel"]
    assert {event["pid"] for event in kernel} == {ending["pid"]}
    assert {"sched:sched_process_exec", "task:task_newtask", "signal:signal_deliver"} <= {e["event"] for e in kernel}


def test_probes(out):
    assert [event["fields"]["arg2_text"] for event in dump(out / "target" / "user.dat")] == ["/orders/1", "/orders/2"]


def test_overload_is_counted(out):
    numbers = numbers_in(dump(out / "overload" / "kernel.dat"))
    assert numbers[-1] == 30000
    # The count includes any process events that were overwritten with the calls.
    assert 0 < 30000 - len(numbers) <= manifest(out / "overload")["sessions"]["kernel"]["lost"] < 30050 - len(numbers)


def test_pid_namespace_is_explained_and_never_filtered(out):
    assert "pid namespace" in (out / "refused").read_text()
    assert any("pid namespace" in text for text in json.loads((out / "namespace.status").read_text())["problems"])
    calls = calls_in(dump(out / "namespace" / "kernel.dat"))
    assert [(call["process"], call["pid"]) for call in calls] == [("alpha", 9100)] * 2


@pytest.mark.parametrize("version", [6, 7])
def test_file_recorded_by_trace_cmd(out, version):
    log = out / f"foreign-{version}.dat"
    assert (b"zstd" in log.read_bytes()[:32]) == (version == 7)
    ours, _ = assert_trace_cmd_agrees(log)
    assert numbers_in(ours) == list(range(1, 5001)) and calls_in(ours)[0]["process"] == "alpha"
    assert "sched:sched_switch" in {event["event"] for event in ours}
    flightrec("verify", log)


def test_events_that_trace_cmds_buffer_dropped_are_counted(out):
    session = json.loads(flightrec("verify", out / "dropping.dat", "--json").stdout)["sessions"]["kernel"]
    assert session["lost"] > 0 and session["events"] + session["lost"] >= 5000


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_our_file_reads_the_same_once_converted_to_version_7(out, scratch, compression):
    log, converted = out / "machine" / "kernel.dat", scratch / "converted.dat"
    options = ["--file-version", "7", "--compression", compression, "-i", log, "-o", converted]
    subprocess.run(["unshare", "--mount", "trace-cmd", "convert", *options], check=True)
    assert dump(converted) == dump(log)
