"""What needs a kernel that no tool has traced yet, and one that is locked down."""

import json

import pytest

from harness.guest import Guest
from harness.program import PROGRAM

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]

SCRIPT = """
small="-s kernel.size=1MB -s user.size=1MB -s snapshots.min_free=0"
mkdir /run/tracing && mount -t tracefs tracefs /run/tracing
cat /run/tracing/buffer_size_kb > /out/size.before
flightrec run --dir /tmp/first $small -s kernel.enabled=yes -- true
echo 1 > /run/tracing/events/sched/sched_process_exec/enable
cat /run/tracing/buffer_size_kb > /out/size.after
echo 0 > /run/tracing/events/enable

mount -t securityfs securityfs /sys/kernel/security
echo confidentiality > /sys/kernel/security/lockdown
flightrec run --dir /tmp/locked $small -- sh -c 'flightrec status --dir /tmp/locked --json > /out/status || true'
flightrec check $small high-cpu > /out/check
flightrec run --dir /tmp/insists $small -s kernel.enabled=yes -- true 2> /out/refused || echo $? > /out/refused.status
"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return Guest(tmp_path_factory.mktemp("tracefs"), [PROGRAM]).run(SCRIPT)


def test_the_next_tool_gets_the_whole_top_level_buffer(out):
    before = (out / "size.before").read_text()
    assert "expanded: " in before
    assert int((out / "size.after").read_text()) >= int(before.split("expanded: ")[1].strip(")\n"))


def test_lockdown_degrades_unless_the_kernel_session_is_insisted_on(out):
    (problem,) = [text for text in json.loads((out / "status").read_text())["problems"] if "no kernel session" in text]
    assert "locked down" in problem
    assert (out / "refused.status").read_text() == "1\n" and "locked down" in (out / "refused").read_text()
