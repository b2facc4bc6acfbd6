"""Names for the processes of a trace that has no kernel events."""

import pytest

from harness import etl_files as etl
from harness.program import dump, flightrec

ACME = etl.provider_guid("Acme")
HEADER, NEVER = "flightrec-processes 1\n", 2**63 - 1


def at(second):
    return (etl.START - etl.FILETIME_OF_1970 + second * etl.FREQUENCY) * 100


@pytest.fixture
def saved(scratch):
    records = [etl.Record(provider=ACME, id=1, pid=7, tid=8, time=second * etl.FREQUENCY) for second in range(1, 6)]
    etl.write_log(scratch / "a.etl", records)
    return scratch / "trace.processes.txt"


def test_a_pid_has_the_name_of_its_holder_at_the_time_whatever_the_order_of_the_lines(saved):
    lines = [(7, at(5), NEVER, "Second"), (7, at(2), at(3), "First"), (7, at(2), NEVER, "First"), (8, 0, NEVER, "Else")]
    saved.write_text(HEADER + "".join("\t".join(map(str, line)) + "\n" for line in lines))
    found = [event.get("process") for event in dump(saved.parent) if event.get("guid") == str(ACME)]
    assert found == [None, "First", "First", None, "Second"]


def test_a_damaged_line_is_reported_and_those_before_it_count(saved):
    saved.write_text(f"{HEADER}7\t0\t{NEVER}\tFirst\n7\tx\n")
    result = flightrec("dump", saved.parent, status=1)
    assert "line 3 is not a pid, two times and a name" in result.stderr and "First" in result.stdout
