"""Every built-in layout of the kernel and the .NET runtime, in each version and pointer size, against TraceEvent."""

import random
import re
import subprocess
import uuid
from dataclasses import replace

import pytest

from harness import etl_files as etl
from harness import nettrace
from harness.dotnet import dotnet_app
from harness.etl_files import Record
from harness.program import dump, json_lines

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]

CLASSIC, POINTER_FLAGS = 0x100, {4: 0x20, 8: 0x40}
ADDED_BY_MERGING = ["9b79ee91-b5fd-41c0-a243-4248e266e9d0", "b3e675d7-2554-4f18-830b-2762732560de"]

# Where the two may differ, as patterns for "EVENT FIELD vVERSION POINTER_SIZE".
EXPECTED_DIFFERENCES = {
    "is worked out from other records, or from the clock": [
        r"\S+ (ElapsedTimeMSec|KeyName) ",
        r"(DiskIO/|Memory/|FileIO/(?!Create|Name|File))\S+ FileName ",
        r"SystemConfig/Services ProcessName ",
    ],
    "TraceEvent keeps only some of its bits": [
        r"\S+ (IrpFlags|CreateOptions|MethodFlags|ImageSize|Vector|CompactMechanisms|ExpandMechanisms) ",
        r"ImageID/DbgPPDB \w+Version ",
    ],
    "TraceEvent leaves it empty": [
        r"Registry/\w+ (Status|Index|KeyHandle v1|ValueName v1) ",
        r"Process/\w+ (PageDirectoryBase|ImageFileName) v1 ",
        r"Image/Load FileName v0 ",
        r"ImageID (ProcessID|pid) ",
        r"GCDynamicEvent ",
    ],
    "we follow the kernel's MOF classes": [
        r"TcpIp/\w+ (connid|seqnum) ",
        r"TcpIp/\w+ \w+ v0 ",
        r"SystemConfig/IRQ IRQNum ",
        r"DiskIO/(FlushBuffers tid|\w+ tid v[012]) ",
        r"Object/HandleDCEnd pid ",
    ],
    "we follow the runtime's manifest": [
        r"MethodDetails (TypeParameterCount|LoaderModuleID) ",
        r"MethodJitTailCallFailedAnsi FailReason ",
        r"GCStart Reason v0 ",
    ],
    "TraceEvent takes 64-bit pointers for granted": [r"(ContentionStart|ContentionLockCreated|Thread/Enqueue) .* 4$"],
}


def payload():
    """Differs at every offset. After the longest run of numbers it has NULs, so that strings end."""
    source = random.Random(1)
    return bytes(source.randrange(0x21, 0x7F) if at < 120 or at % 24 > 3 else 0 for at in range(3000))


def read_by_us(scratch, records):
    timed = [replace(record, time=1 + at) for at, record in enumerate(records)]
    return dump(etl.write_log(scratch / "test.etl", timed))[1:]


def every_known_type(scratch):
    groups = read_by_us(scratch, [etl.kernel(group, 255, 0, b"") for group in range(0x1F)])
    classes = [uuid.UUID(text) for text in [event["guid"] for event in groups] + ADDED_BY_MERGING]
    records = [Record(provider=guid, opcode=n, flags=CLASSIC, version=9) for guid in classes for n in range(140)]
    records += [Record(provider=guid, id=n, version=9) for guid in (etl.RUNTIME, etl.RUNDOWN) for n in range(400)]
    return [record for record, event in zip(records, read_by_us(scratch, records)) if "raw" not in event]


def plain_values(event):
    """Without lists, and without dates, of which TraceEvent refuses most."""
    values = event.get("fields", {}).items()
    values = {name: v for name, v in values if not isinstance(v, list) and not re.match(r"\d+-\d\d-\d\dT", str(v))}
    return {name: int(v, 16) if re.fullmatch("0x[0-9a-f]+", str(v)) else v for name, v in values.items()}


def read_by_traceevent(scratch, records, events):
    (scratch / "empty.nettrace").write_bytes(nettrace.Stream().head() + nettrace.END)
    headers = (record.event_header(0, record.flags | POINTER_FLAGS[record.pointer_size]) for record in records)
    lines = (" ".join([(h + r.payload).hex(), *plain_values(e)]) + "\n" for h, r, e in zip(headers, records, events))
    command = ["dotnet", dotnet_app("ReferenceReader"), scratch / "empty.nettrace", "--etw"]
    return json_lines(subprocess.run(command, input="".join(lines), text=True, capture_output=True, check=True).stdout)


def compare(record, ours, theirs):
    """Whether each value that both have is the same. A kernel event also has a name, and a process or thread."""
    values, expected = plain_values(ours), theirs["fields"]
    if expected and record.flags & CLASSIC:
        values |= {key: ours.get(key) for key in ("event", "pid", "tid")}
        expected |= {key: theirs[key] for key in ("pid", "tid") if theirs[key] != -1}
        expected["event"] = {"FileIO": "FileIO/Name"}.get(theirs["event"], theirs["event"])
    label = f"{ours['event']} %s v{record.version} {record.pointer_size}"
    return {label % name: values[name] == value for name, value in expected.items()}


def test_fields_are_where_traceevent_finds_them(scratch):
    forms = [{"version": v, "pointer_size": size, "payload": payload()} for v in range(6) for size in POINTER_FLAGS]
    records = [replace(record, **form) for record in every_known_type(scratch) for form in forms]
    events = read_by_us(scratch, records)
    verdicts = {}
    for each in zip(records, events, read_by_traceevent(scratch, records, events), strict=True):
        verdicts |= compare(*each)
    expected = re.compile("|".join(pattern for group in EXPECTED_DIFFERENCES.values() for pattern in group))
    wrong = [label for label, is_same in verdicts.items() if not is_same and not expected.match(label)]
    assert not wrong, ", ".join(wrong)
    assert sum(verdicts.values()) > 15000
