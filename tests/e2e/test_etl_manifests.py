"""Manifests and self-describing events, in .etl files that the tests build."""

import os
import struct
import subprocess
import uuid
from dataclasses import replace

import pytest

from harness import etl_files as etl
from harness.dotnet import dotnet_app
from harness.etl_files import Record, wide
from harness.program import PATIENCE, dump, flightrec

ACME = etl.provider_guid("Acme")
SOME_GUID = uuid.UUID("01020304-0506-0708-090a-0b0c0d0e0f10")
SID = bytes([1, 1, 0, 0, 0, 0, 0, 5]) + struct.pack("<I", 18)
LOOPBACK6 = bytes(15) + b"\1"


def manifest(fields, symbol="Tick"):
    event = f'<events><event value="1" symbol="{symbol}" template="t"/></events>'
    return etl.manifest_xml("Acme", f'{event}<templates><template tid="t">{fields}</template></templates>')


def data(name, in_type, more=""):
    return f'<data name="{name}" inType="win:{in_type}" {more}/>'


def tick(payload, pid=1, **rest):
    return Record(provider=ACME, id=1, payload=payload, pid=pid, tid=pid, **rest)


def chunks(xml, pid=1, size=0xFF00, guid=ACME):
    return etl.manifest_chunks(guid, xml, size, pid=pid, tid=pid)


def read_back(scratch, records, file="test.etl"):
    """The events of records that are written in this order, less the header and the manifests."""
    etl.write_log(scratch / file, [replace(one, time=1 + at, cpu=at % 3) for at, one in enumerate(records)])
    return [event for event in dump(scratch) if event["event"] not in ("EventTrace", "ManifestData")]


@pytest.fixture(scope="module")
def real_sources(tmp_path_factory):
    """The manifests that the real EventSource makes, and its events as EventPipe gives them."""
    folder = tmp_path_factory.mktemp("manifests")
    tracing = {
        "DOTNET_EnableEventPipe": "1",
        "DOTNET_EventPipeOutputPath": str(folder / "events.nettrace"),
        "DOTNET_EventPipeConfig": "Test-Types:0xffffffffffffffff:5,TestLarge:0xffffffffffffffff:5",
        "DOTNET_EventPipeRundown": "0",
    }
    command = ["dotnet", dotnet_app("Manifests"), folder]
    subprocess.run(command, env=os.environ | tracing, check=True, timeout=PATIENCE)
    return folder, {event["event"]: event for event in dump(folder / "events.nettrace", "--event", "Test*/*")}


def test_a_real_source_reads_as_it_does_through_eventpipe(real_sources, scratch):
    folder, piped = real_sources
    guid, empty_array = etl.provider_guid("Test-Types"), bytes(4)
    payloads = {name: bytes.fromhex(event.get("raw", "")) for name, event in piped.items()}
    payloads |= {name: payloads[name + "AsBytes"].removesuffix(empty_array) for name in ("Numbers", "Others")}
    names = ["Numbers", "Others", "RequestStart", "RequestStop", "Renamed", "Blob"]
    records = [Record(provider=guid, id=piped[name]["id"], payload=payloads[name]) for name in names]
    *events, blob = read_back(scratch, records + chunks((folder / "types.xml").read_bytes(), guid=guid))

    def described(event):
        return event["provider"], event["event"], event["fields"]

    assert [described(event) for event in events] == [described(piped[name]) for name in names[:-1]]
    assert events[1]["fields"]["text"] == "naïve 😀" and events[0]["fields"]["h"] == "0xffffffffffffffff"
    assert described(blob) == ("Test-Types", "Blob", {"size": 1, "dataSize": 3, "data": "0102ff", "after": 7})
    assert "Blue" in flightrec("dump", scratch, "--event", "*/Others").stdout


def test_a_real_manifest_of_many_chunks_from_fifty_processes_at_once(real_sources, scratch):
    folder, piped = real_sources
    xml, guid = (folder / "large.xml").read_bytes(), etl.provider_guid("TestLarge")
    assert len(xml) > 500 * 1024
    senders = [chunks(xml, pid, guid=guid) for pid in range(1, 51)]
    for sender in senders[:-1]:
        sender[-2] = Record(provider=SOME_GUID)
    interleaved = [chunk for turn in zip(*senders) for chunk in turn]
    event = read_back(scratch, [Record(provider=guid, id=1200, payload=wide("last")), *interleaved])[0]
    assert event["fields"] == piped[event["event"]]["fields"] == {"text": "last"}


def test_every_type_of_a_manifest(scratch):
    cases = [
        (data("ansi", "AnsiString"), b"abc\0", "abc"),
        (data("fixed", "UnicodeString", 'length="3"'), wide("ab"), "ab"),
        (data("counted", "CountedUnicodeString"), b"\4\0h\0i\0", "hi"),
        (data("hex", "HexInt32"), struct.pack("<I", 0xABC), 0xABC),
        (data("pointer", "Pointer"), struct.pack("<I", 0x1234), "0x1234"),
        (data("when", "SYSTEMTIME"), struct.pack("<8H", 2026, 1, 5, 2, 3, 4, 5, 6), "2026-01-02T03:04:05.006000000Z"),
        (data("user", "SID"), SID, "S-1-5-18"),
        (data("port", "UInt16", 'outType="win:Port"'), b"\1\xbb", 443),
        (data("v4", "UInt32", 'outType="win:IPv4"'), bytes([127, 0, 0, 1]), "127.0.0.1"),
        (data("v6", "Binary", 'outType="win:IPv6"'), LOOPBACK6, "::1"),
        (data("n", "UInt8"), b"\2", 2),
        (data("list", "Int16", 'count="n"'), struct.pack("<hh", -1, 2), [-1, 2]),
        (f'<struct name="rows" count="2">{data("x", "UInt8")}</struct>', b"\5\6", [{"x": 5}, {"x": 6}]),
    ]
    fields, payloads, values = zip(*cases)
    (event,) = read_back(scratch, [tick(b"".join(payloads), pointer_size=4), *chunks(manifest("".join(fields)))])
    assert tuple(event["fields"].values()) == values


@pytest.mark.parametrize("count", [8, 9])
def test_more_lengths_ahead_than_the_limit_leave_the_event_raw_and_not_misread(scratch, count):
    fields = [data(f"n{n}", "UInt8") for n in range(count)]
    fields += [data(f"b{n}", "Binary", f'length="n{n}"') for n in range(count)]
    payload = bytes(range(count)) + b"".join(bytes([n]) * n for n in range(count))
    (event,) = read_back(scratch, [tick(payload), *chunks(manifest("".join(fields)))])
    assert event["fields"]["b3"] == "030303" if count == 8 else "raw" in event


def test_each_process_gets_the_version_that_it_sent(scratch):
    old, new, text = manifest(data("old", "Int32")), manifest(data("new", "Int32")), manifest(data("s", "AnsiString"))
    records = [tick(bytes(4), 1), tick(bytes(4), 2), tick(b"a\0", 9)]
    records += [*chunks(text, 3), *chunks(old, 1), *chunks(new, 2), *chunks(new, 1), tick(bytes(4), 1)]
    assert [list(event["fields"]) for event in read_back(scratch, records)] == [["old"], ["new"], ["s"], ["new"]]


def test_a_manifest_with_a_missing_chunk_is_not_used(scratch):
    parts = chunks(manifest(data("n", "Int32")) + b" " * 400, size=300)
    (event,) = read_back(scratch, [tick(b"\1\0\0\0"), *parts[:-2], parts[-1]])
    assert (event["event"], event["guid"], event["raw"]) == ("1", str(ACME), "01000000")


def test_one_files_manifest_serves_another(scratch):
    read_back(scratch, chunks(manifest(data("n", "Int8"))), "trace.etl")
    assert read_back(scratch, [tick(b"\7")], "trace.user-1.etl")[0]["fields"] == {"n": 7}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_manifest_saved_beside_the_log_is_used(scratch, encoding):
    text = '<?xml version="1.0" encoding="UTF-16"?>\r\n' + manifest(data("größe", "Int8")).decode()
    (scratch / "acme.manifest.xml").write_bytes(text.encode(encoding))
    assert read_back(scratch, [tick(b"\7")])[0]["fields"] == {"größe": 7}


def shared_template():
    events = "".join(f'<event value="{n}" template="t"/>' for n in range(5000))
    fields = "".join(data(f"f{n}", "Int8") for n in range(4000))
    return etl.manifest_xml("Acme", f'{events}<template tid="t">{fields}</template>')


@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda: b'<!DOCTYPE a [<!ENTITY b "c">]>' + manifest(""), "a DTD is not allowed"),
        (lambda: b"<a>" * 100_000, "limit of 32 levels"),
        (lambda: manifest("")[:-5], "line 1"),
        (lambda: manifest("") + b" " * (16 << 20), "limit of 16 MB"),
        (shared_template, "limit of 48 MB"),
        (lambda: b"<other/>", "no provider"),
    ],
)
def test_a_bad_manifest_is_named_and_the_log_is_still_read(scratch, make, cause):
    (scratch / "bad.manifest.xml").write_bytes(make())
    etl.write_log(scratch / "test.etl", [tick(b"")])
    result = flightrec("dump", scratch, status=1)
    assert "bad.manifest.xml" in result.stderr and cause in result.stderr and str(ACME) in result.stdout


def self_describing(fields, payload):
    return tick(payload, items=[(12, etl.sized(b"Acme\0")), (11, etl.sized(b"\x80\x01Tick\0" + fields))])


def test_every_type_of_tracelogging(scratch):
    cases = [
        (b"\x0b", struct.pack("<f", 1.5), 1.5),
        (b"\x0d", b"\1\0\0\0", True),
        (b"\x84\x03", b"\0", False),
        (b"\x0e", b"\2\0\xab\xcd", "abcd"),
        (b"\x19", b"\1\0\xef", "ef"),
        (b"\x13", SID, "S-1-5-18"),
        (b"\x14", struct.pack("<I", 7), 7),
        (b"\x16", b"\4\0h\0i\0", "hi"),
        (b"\x97\xa3\x81\x02", b"\2\0\xc3\xa9", "é"),
        (b"\x86\x07", b"\0\x50", 80),
        (b"\x8e\x09", b"\x10\0" + LOOPBACK6, "::1"),
        (b"\x8e\x0a", b"\x10\0\2\0\0\x50\x7f\0\0\1" + bytes(8), "127.0.0.1:80"),
        (b"\x23\2\0", b"\xff\1", [-1, 1]),
        (b"\x41", b"\2\0" + wide("a") + wide(""), ["a", ""]),
        (b"\xc4\x02", b"\2\0ok", "ok"),
        (b"\xc6\x02", b"\2\0o\0k\0", "ok"),
        (b"\x6e\1\0\x55", b"\1\0\x99", "99"),
        (b"\xd8\x02x\0\x04y\0\x98\x01z\0\x04", b"\2\0\1\2\3\4", [{"x": 1, "y": {"z": 2}}, {"x": 3, "y": {"z": 4}}]),
        (b"\x0f", SOME_GUID.bytes_le, str(SOME_GUID)),
    ]
    types, payloads, values = zip(*cases)
    fields = b"".join(b"f%d\0%b" % pair for pair in enumerate(types))
    (event,) = read_back(scratch, [self_describing(fields, b"".join(payloads))])
    assert (event["provider"], event["event"], tuple(event["fields"].values())) == ("Acme", "Tick", values)


def test_before_windows_10_the_metadata_begins_the_payload(scratch):
    traits, description = etl.sized(b"Old\0"), etl.sized(b"\0Tock\0n\0\4")
    records = [Record(provider=SOME_GUID, channel=11, payload=traits + description + b"\7")]
    records += [tick(traits + b"\x08", channel=12), tick(b"\x09", channel=12), *chunks(manifest(data("n", "Int8")))]
    events = read_back(scratch, records)
    assert [event["fields"]["n"] for event in events] == [7, 8, 9]
    assert (events[0]["provider"], events[0]["event"]) == ("Old", "Tock")


def test_an_event_with_no_symbol_has_its_name_or_else_its_task_and_opcode(scratch):
    events = '<event value="1" name="Own" task="Job"/><event value="2" task="Job" opcode="win:Stop"/>'
    records = [Record(provider=ACME, id=1), Record(provider=ACME, id=2), *chunks(etl.manifest_xml("Acme", events))]
    assert [event["event"] for event in read_back(scratch, records)] == ["Own", "JobStop"]


@pytest.mark.parametrize("fields", [b"s\0\x98\x01" * 2000 + b"n\0\x04", b"\0\x04" * 5000, b"n\0\x1f", b"n"])
def test_a_description_that_is_broken_or_past_a_limit_leaves_the_event_raw(scratch, fields):
    (event,) = read_back(scratch, [self_describing(fields, b"\1")])
    assert (event["provider"], event["raw"]) == ("Acme", "01")
