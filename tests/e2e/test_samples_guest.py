"""Sampling a whole machine, and an older kernel."""

import json

import pytest

from harness.guest import Guest
from harness.program import PROGRAM, dump
from harness.samples import BURNERS, folded, group_in, has_run, thread_groups

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]

SCRIPT = """
small="-s kernel.size=1MB -s user.size=4MB -s snapshots.min_free=0 -s snapshots.after=0 -s kernel.events=process"
sampled="-s causes.record=samples,output,metrics -s causes.sample_rate=99 -s causes.budget=100%"
sleep 9999 &
mkfifo commands
burner_bare < commands > answers &
exec 3> commands
flightrec run --dir /tmp/all $small $sampled 3>&- &
wait_for flightrec snapshot --dir /tmp/all
echo "burn 1000" >&3
wait_for grep done answers
burner_framed "burn 1000" exit
echo segfault >&3
wait %2 || true
cp -r $(flightrec snapshot --dir /tmp/all) /out/machine
flightrec stop --dir /tmp/all

flightrec run --dir /tmp/off $small $sampled -s kernel.enabled=no &
wait_for flightrec snapshot --dir /tmp/off
flightrec status --dir /tmp/off --json > /out/off || true
flightrec stop --dir /tmp/off
"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return Guest(tmp_path_factory.mktemp("samples"), [PROGRAM, *BURNERS.values()]).run(SCRIPT)


def test_with_no_target_old_and_new_processes_are_sampled_but_not_the_agent(out):
    stacks = folded(out / "machine")
    for name in ("burner_bare", "burner_framed"):
        own = {stack: count for stack, count in stacks.items() if stack[0] == name}
        whole = sum(count for stack, count in own.items() if has_run(stack, "main", "obey", "burn"))
        assert whole >= 0.8 * sum(own.values()) > 20
    assert not any("recorder_run" in stack or "take_turn" in stack for stack in stacks)


def test_with_no_target_a_crash_has_its_stack(out):
    assert group_in(thread_groups(out / "machine"), "corrupt")["signal"] == 11


def test_with_no_target_a_process_at_rest_has_no_metrics_after_its_first(out):
    counts = [each for each in dump(out / "machine", "--event", "flightrec/metric") if "threads" in str(each["fields"])]
    oldest_sleeper = min(each["pid"] for each in counts if each["process"] == "sleep")
    assert sum(each["pid"] == oldest_sleeper for each in counts) == 1
    assert sum(each["process"] == "burner_bare" for each in counts) > 1


def test_without_the_kernel_session_the_machine_is_left_alone(out):
    assert any("kernel.enabled = no" in note for note in json.loads((out / "off").read_text())["notes"])
