"""trace_printk's events read as trace-cmd prints them."""

import pytest

from harness.kernel import REPORT_LINE, trace_cmd_report
from harness.printk import printk_file
from harness.program import dump, require_data


def assert_printed_alike(log):
    lines = filter(None, map(REPORT_LINE.fullmatch, trace_cmd_report(log, "-t").splitlines()))
    theirs = [line["rest"] for line in lines if line["name"] in ("bprint", "bputs", "print")]
    fields = [event["fields"] for event in dump(log) if event["event"].startswith("ftrace:")]
    ours = [f"{each['ip']}: {each['text'] if 'text' in each else each['buf'].rstrip()}" for each in fields]
    assert ours == theirs
    return ours


def test_a_real_file_of_a_32_bit_kernel():
    assert "0xc044504c: cpu_load: cpu: 3 freq: 800000 load: 0" in assert_printed_alike(
        require_data("tracedat/trappy-trace.dat")
    )


@pytest.mark.parametrize("long_size", [4, 8])
def test_each_kind_of_argument(scratch, long_size):
    (scratch / "test.dat").write_bytes(printk_file(long_size))
    printed = assert_printed_alike(scratch / "test.dat")
    assert printed[0] == "first: cpu=-3 load=7 bytes=1099511627776 mask=0x00ab 100%"
    assert printed[2:] == ["first: from second and first+0x10", "first: no arguments", "first: plain text"]
