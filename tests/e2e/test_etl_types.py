"""Names for the .NET types that events give only by id."""

import json
import struct
import uuid

import pytest

from harness import etl_files as etl
from harness.program import dump, flightrec

RUNTIME = uuid.UUID("e13c0d23-ccbc-4e12-931b-d9cc2eee27e4")
HEADER = "flightrec-clr-types 1\n"


def described(second, payload):
    return etl.Record(provider=RUNTIME, id=15, pid=7, tid=8, time=second * etl.FREQUENCY, payload=payload)


def finalized(second, type_id):
    payload = struct.pack("<QQH", type_id, 0x1000, 0)
    return etl.Record(provider=RUNTIME, id=29, pid=7, tid=8, time=second * etl.FREQUENCY, payload=payload)


def names(source):
    return [one["fields"].get("TypeName") for one in dump(source, "--event", "*/FinalizeObject")]


def unnamed(source):
    return json.loads(flightrec("verify", source, "--json").stdout)["unnamed_types"]


def test_a_real_trace_has_the_names_that_perfview_gives():
    found = names(etl.real_trace("perfview/net.4.5.2.x64.etl.zip"))
    assert len(found) == 54 and all(found)
    assert found[0].startswith("System.Runtime.Compi") and found[1] == "SubtreeFinalizer"


def test_a_real_trace_with_no_descriptions_is_counted():
    trace = etl.real_trace("perfview/gcevents.etl")
    assert (names(trace), unnamed(trace)) == ([None] * 6, 6)
    assert "6 .NET events without a type's name" in flightrec("verify", trace).stdout


def test_an_id_that_is_used_again_has_the_name_of_its_time(scratch):
    records = [described(1, etl.bulk_type({1: "First"})), finalized(2, 1), finalized(3, 1)]
    trace = etl.write_log(scratch / "a.etl", [*records, described(3, etl.bulk_type({1: "Second"})), finalized(4, 1)])
    assert names(trace) == ["First", "Second", "Second"]


def test_an_empty_or_cut_name_is_no_name(scratch):
    payload = etl.bulk_type({1: "", 2: "Whole", 3: "Cut short"})[:-20]
    trace = etl.write_log(scratch / "a.etl", [described(1, payload), *(finalized(1 + n, n) for n in (1, 2, 3))])
    assert (names(trace), unnamed(trace)) == ([None, "Whole", None], 2)


@pytest.mark.parametrize("encoding, newline", [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_saved_names_are_read_in_any_order(scratch, encoding, newline):
    etl.write_log(scratch / "a.etl", [finalized(1, 0x10)])
    text = f"{HEADER}7\t0x10\t20\tNewer\n7\t0x10\t10\tOlder\n"
    (scratch / "trace.clrTypes.txt").write_text(text, encoding, newline=newline)
    assert names(scratch) == ["Newer"]


@pytest.mark.parametrize(
    "text, cause",
    [("flightrec-clr-types 2\n", "newer flightrec"), (HEADER + "7\tx\n", "line 2 is not"), (HEADER + "7", "cut short")],
)
def test_damaged_saved_names_are_reported(scratch, text, cause):
    etl.write_log(scratch / "a.etl", [finalized(1, 0x10)])
    (scratch / "trace.clrTypes.txt").write_text(text)
    result = flightrec("dump", scratch, status=1)
    assert cause in result.stderr and "FinalizeObject" in result.stdout
