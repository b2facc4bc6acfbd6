"""Version 7 of trace.dat on built files, for what trace-cmd here cannot write. Its own are in test_kernel_guest.py."""

import struct

import pytest

from harness.program import dump, flightrec, json_lines
from harness.tracedat import PAGE, block, page, version_7

COMPRESSIONS = ["none", "zlib", "zstd"]


def written(scratch, data):
    (scratch / "test.dat").write_bytes(data)
    return scratch / "test.dat"


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_each_instance_has_its_own_page_size_and_cpus(scratch, compression):
    instances = [(PAGE, {0: [page()] * 2, 5: []}), (4 * PAGE, {2: [page(size=4 * PAGE)] * 3})]
    events = dump(written(scratch, version_7(compression, instances)))
    assert sorted(event["cpu"] for event in events) == [0] * 4 + [2] * 6
    assert {(e["event"], e["process"], e["fields"]["path"]) for e in events} == {("demo:tick", "helper", "abc")}
    assert events[0]["stack"] == ["first"]


@pytest.mark.parametrize("compression", COMPRESSIONS[1:])
@pytest.mark.parametrize(
    "at, damage, cause, pages_left",
    [
        (8, b"\xff\xff", "does not expand", 3),
        (4, struct.pack("<I", PAGE + 1), "does not expand", 3),
        (4, struct.pack("<I", 1 << 30), "expands past the limit of 64KB", 3),
        (0, struct.pack("<I", 1 << 30), "cut short", 2),
        (0, bytes(4), "impossible size", 2),
    ],
)
def test_a_damaged_block_costs_no_other_cpu(scratch, compression, at, damage, cause, pages_left):
    marked = page()[:-1] + b"!"
    data = bytearray(version_7(compression, [(PAGE, {0: [page(), marked, page()], 1: [page()]})]))
    offset = data.index(block(compression, marked))
    struct.pack_into(f"{len(damage)}s", data, offset + at, damage)
    result = flightrec("dump", written(scratch, data), "--json", status=1)
    assert f"offset {offset}: " in result.stderr and cause in result.stderr
    assert len(json_lines(result.stdout)) == 2 * pages_left


def test_what_cannot_be_read_is_refused_with_its_cause(scratch):
    whole = version_7("zlib", [(PAGE, {0: [page()]})])
    in_a_circle = whole[:-8] + whole[25:33]
    for data, cause in [
        (whole[:400], "offset 400: the file is cut short"),
        (whole.replace(b"zlib", b"lzma"), "trace-cmd convert --compression none"),
        (whole.replace(b"tracing7", b"tracing8"), "version 8"),
        (in_a_circle, "more than 1,024 sections"),
        (version_7("none", [], [(22, bytes(10))]), "latency tracer"),
    ]:
        assert cause in flightrec("dump", written(scratch, data), status=1).stderr
