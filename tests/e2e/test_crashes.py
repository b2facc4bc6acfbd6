"""What a killed agent, or a machine that lost power, leaves behind.

FLIGHTREC_KILLS sets the number of kills, and FLIGHTREC_SEED the moments.
"""

import json
import os
import random
import re
import shutil
import struct
import subprocess
import time
from datetime import datetime
from pathlib import Path

import pytest

from harness.faults import (
    NUMBERED_CALLS, NUMBERED_EVENT, assert_unbroken, bytes_in, emit_numbers, in_order, kill, mark_and_await_ring,
    numbers_in, of_kind, unfinished,
)
from harness.guest import Guest
from harness.orders import eventpipe_sessions, start_orders
from harness.program import PROGRAM, dump, flightrec, manifest, require_tracefs, wait_until
from harness.ring import chunks_in, ring_contents

KERNEL_EVENT = f"kernel/{NUMBERED_EVENT}"


def own_sessions(folder):
    sessions = json.loads(flightrec("sessions", "--dir", folder, "--json").stdout)
    return [session["name"] for session in sessions if session["ours"]]


def footprint(agent, orders):
    """Descriptors come and go with clients, so only those of the folder's files and of tracefs count."""
    links = []
    for descriptor in Path(f"/proc/{agent.process.pid}/fd").iterdir():
        try:
            links.append(os.readlink(descriptor))
        except OSError:
            pass  # It has just been closed.
    return {
        "sessions": len(own_sessions(agent.folder)),
        "EventPipe threads": eventpipe_sessions(orders.pid),
        "descriptors": sum(str(agent.folder) in link or "/instances/" in link for link in links),
        "ring bytes": sum(path.stat().st_size for path in agent.folder.glob("*.ring")),
    }


def is_within(footprint_now, first):
    return all(footprint_now[name] <= first[name] for name in first)


def check_history(snapshot, caller):
    flightrec("verify", snapshot)
    assert_unbroken(numbers_in(snapshot, "Acme-Orders/Tick"))
    assert_unbroken([event["fields"]["offset"] for event in dump(snapshot, "--event", KERNEL_EVENT, "--pid", caller)])


def await_events_in(ring):
    wait_until(lambda: len(ring_contents(ring)) > 16000, f"events in {ring}")


def seconds_missing(snapshot, killed_at):
    sessions = manifest(snapshot)["sessions"].values()
    return max(killed_at - datetime.fromisoformat(each["last"][:26] + "+00:00").timestamp() for each in sessions)


def test_kills_at_random_moments_under_load(processes):
    require_tracefs()
    moments = random.Random(os.environ.get("FLIGHTREC_SEED", "1"))
    orders = start_orders(processes)
    untraced = eventpipe_sessions(orders.pid)
    calls = processes.start(NUMBERED_CALLS, 10)
    orders.do("background ticks 2000000000 10000")
    options = ["--pid", orders.pid, "--pid", calls.pid, "--provider", "Acme-Orders"]
    options += ["-s", f"kernel.events={NUMBERED_EVENT}", "-s", "kernel.size=1MB", "-s", "user.size=1MB"]

    def start():
        agent = processes.agent(*options, kernel=True)
        agent.wait_attached(orders.pid)
        for ring in ("kernel.ring", "user.ring"):
            await_events_in(agent.folder / ring)
        return agent

    agent = start()
    after_one_start = footprint(agent, orders)
    missing = []
    for round_number in range(int(os.environ.get("FLIGHTREC_KILLS", "10"))):
        time.sleep(moments.uniform(0, 0.4))
        if round_number % 2:
            asking = processes.start(PROGRAM, "snapshot", "--dir", agent.folder, stderr=subprocess.DEVNULL)
            while not unfinished(agent.folder) and asking.poll() is None:
                time.sleep(0.001)
            time.sleep(moments.uniform(0, 0.03))
        killed_at = time.time()
        kill(agent)
        orders.do("note still running")
        known = set(agent.snapshots())
        agent = start()
        (recovered,) = set(agent.snapshots()) - known
        assert manifest(recovered)["kind"] == "recovered" and not unfinished(agent.folder)
        missing.append(seconds_missing(recovered, killed_at))

    print(f"at most {max(missing):.2f} s were missing before a kill")
    wait_until(lambda: is_within(footprint(agent, orders), after_one_start), f"no more than {after_one_start}")
    assert agent.stop() == 0
    calls.kill()
    assert not own_sessions(agent.folder) and not list(agent.folder.glob("*.ring"))
    wait_until(lambda: eventpipe_sessions(orders.pid) == untraced, "the application's sessions to end")
    orders.process.kill()
    for snapshot in agent.snapshots():
        check_history(snapshot, calls.pid)


def killed_agent(processes, *options):
    agent = processes.agent(*options)
    emit_numbers(agent, range(1, 20001), padding=300)
    mark_and_await_ring(agent, "last words")
    kill(agent)
    return agent


def test_a_wrapped_ring_is_recovered_up_to_its_last_event(processes):
    killed_agent(processes)
    agent = processes.agent()
    (recovered,) = agent.snapshots()
    numbers, user = numbers_in(recovered), manifest(recovered)["sessions"]["user"]
    assert_unbroken(numbers)
    assert numbers[0] > 1 and numbers[-1] == 20000
    assert user["wrapped"] and user["lost"] == 0 and user["events"] == len(dump(recovered))
    assert user["first"] == dump(recovered)[0]["time"]
    assert agent.stop() == 0
    assert processes.agent().snapshots() == [recovered]


def test_a_session_that_is_switched_off_since_is_recovered_once(processes):
    require_tracefs()
    kill(processes.agent(kernel=True))
    for _ in range(2):
        agent = processes.agent()
        assert agent.stop() == 0
    (recovered,) = agent.snapshots()
    assert "kernel" in manifest(recovered)["sessions"]


def test_torn_chunks_are_skipped_and_counted(processes):
    folder = killed_agent(processes, "-s", "user.size=16MB").folder
    chunks = chunks_in(folder / "user.ring")
    with open(folder / "user.ring", "r+b") as ring:
        for chunk in chunks[len(chunks) // 4], chunks[len(chunks) // 2]:
            ring.seek(chunk.offset + 100)
            ring.write(bytes(4096))
    (recovered,) = processes.agent().snapshots()
    flightrec("verify", recovered)
    numbers = numbers_in(recovered)
    assert (numbers[0], numbers[-1]) == (1, 20000)
    assert manifest(recovered)["sessions"]["user"]["lost"] == 20000 - len(numbers) > 0
    assert any("torn" in warning for warning in manifest(recovered)["warnings"])


def test_events_whose_formats_are_gone_are_counted_as_lost(processes):
    require_tracefs()
    calls = processes.start(NUMBERED_CALLS, 1)
    agent = processes.agent("--pid", calls.pid, "-s", f"kernel.events={NUMBERED_EVENT}", kernel=True)
    await_events_in(agent.folder / "kernel.ring")
    mark_and_await_ring(agent, "last words")
    kill(agent)
    shutil.rmtree(agent.folder / "kernel.kept")
    (recovered,) = processes.agent("--pid", calls.pid, kernel=True).snapshots()
    kernel = manifest(recovered)["sessions"]["kernel"]
    assert kernel["events"] == 0 and kernel["lost"] > 0
    assert dump(recovered, "--event", "flightrec/mark")


def test_a_ring_with_a_damaged_header_is_reported_and_replaced(processes):
    folder = killed_agent(processes).folder
    with open(folder / "user.ring", "r+b") as ring:
        ring.write(b"rubbish")
    agent = processes.agent()
    assert "could not be recovered" in agent.log() + str([manifest(each) for each in agent.snapshots()])
    flightrec("verify", agent.snapshot())


def test_a_ring_of_a_newer_format_is_refused_and_kept(processes):
    folder = killed_agent(processes).folder
    with open(folder / "user.ring", "r+b") as ring:
        ring.seek(8)
        ring.write(struct.pack("<I", 3))
    before = (folder / "user.ring").read_bytes()
    agent = processes.agent(ready=False)
    assert agent.wait() == 1 and "format 3" in agent.log()
    assert "format 3" in agent.ask("doctor", status=1).stdout
    assert "format 3" in agent.ask("cleanup", "--rings", status=1).stderr
    assert (folder / "user.ring").read_bytes() == before


def test_a_crash_loop_evicts_no_incident(processes):
    options = ["-s", "user.size=1MB", "-s", "snapshots.max_total=3500KB"]
    agent = processes.agent(*options, "-e", 'on("Test/Rare"):snapshot()')
    emit_numbers(agent, range(3000), padding=300)
    agent.ask("emit", "Test/Rare")
    (incident,) = agent.wait_snapshots()
    for crash in range(5):
        emit_numbers(agent, range(3000), padding=300)
        mark_and_await_ring(agent, f"crash {crash}")
        kill(agent)
        agent = processes.agent(*options)
        assert bytes_in(agent.folder / "snapshots") <= 3500 * 1024
    assert in_order(agent.folder)[0] == incident
    marks = [dump(each, "--event", "flightrec/mark")[-1] for each in of_kind(agent.folder, "recovered")]
    assert [mark["fields"]["text"] for mark in marks] == ["crash 0", "crash 4"]


def test_memory_mode_writes_no_ring_and_recovers_nothing(processes):
    agent = processes.agent("-s", "agent.mode=memory")
    emit_numbers(agent, range(1, 20001), padding=300)
    assert bytes_in(agent.folder) < 20000
    saved = agent.snapshot()
    numbers = numbers_in(saved)
    assert_unbroken(numbers)
    assert numbers[-1] == 20000
    kill(agent)
    assert processes.agent().snapshots() == [saved]


RECORD = f"""
numbered_calls 2 &
flightrec run --dir /disk/agent --pid $! -s kernel.enabled=yes -s kernel.events={NUMBERED_EVENT} -s kernel.size=1MB \\
    -s user.size=1MB -s snapshots.min_free=0 -s agent.sync=200ms &
wait_for flightrec mark --dir /disk/agent started
"""

# With the kernel's own write-back off, only what the agent syncs reaches the disk.
BEFORE_THE_CUT = "echo 0 > /proc/sys/vm/dirty_writeback_centisecs" + RECORD + """
echo "finished: $(flightrec snapshot --dir /disk/agent)"
for number in $(seq 9999); do flightrec mark --dir /disk/agent "tick-$number."; sleep 0.2; done
"""

AFTER_THE_CUT = RECORD + """
flightrec stop --dir /disk/agent
cp -r /disk/agent/snapshots /out/
"""


def ticks_on_disk(guest):
    return {int(number) for number in re.findall(rb"tick-(\d+)\.", (guest.folder / "disk.img").read_bytes())}


@pytest.mark.slow
@pytest.mark.build_independent  # With the sanitizers, each command takes many seconds in an emulated guest.
def test_power_loss(scratch):
    with Guest(scratch, programs=[PROGRAM, NUMBERED_CALLS], disk="16M") as guest:
        guest.start(BEFORE_THE_CUT).wait_console("-manual")
        synced = max(wait_until(lambda: ticks_on_disk(guest), "a sync"))
        # Syncs do not overlap, so that one is complete once later ones have been under way.
        for _ in range(3):
            newest = max(ticks_on_disk(guest))
            wait_until(lambda: max(ticks_on_disk(guest)) > newest, "another sync")
        guest.cut_power()
        finished = re.search(r"finished: /\S+/(\S+)", guest.console())[1]
        out = guest.run(AFTER_THE_CUT)
    saved, recovered = in_order(out)
    assert saved.name == finished and manifest(recovered)["kind"] == "recovered"
    for snapshot in (saved, recovered):
        flightrec("verify", snapshot)
    marks = [event["fields"]["text"] for event in dump(recovered, "--event", "flightrec/mark")]
    assert marks[: synced + 1] == ["started", *(f"tick-{number}." for number in range(1, synced + 1))]
    numbers = numbers_in(recovered, KERNEL_EVENT, "offset")
    assert numbers and numbers[-1] - numbers[0] + 1 - len(numbers) <= manifest(recovered)["sessions"]["kernel"]["lost"]
