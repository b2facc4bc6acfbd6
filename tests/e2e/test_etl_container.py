"""The .etl container and the kernel's events, on files that the tests build since no public trace has them."""

import json
import resource
import struct
import uuid
from dataclasses import replace

import pytest

from harness import etl_files as etl
from harness.etl_files import DC_STOP, START_OPCODE, STOP_OPCODE, Record, kernel, wide
from harness.program import dump, flightrec, json_lines

GUID = uuid.UUID("01020304-0506-0708-090a-0b0c0d0e0f10")
SMALL = 1024


def numbered(count):
    return [Record(provider=GUID, id=n, time=1 + n, cpu=n % 3) for n in range(count)]


def read_back(scratch, records, **header):
    timed = [replace(one, time=one.time or 1 + at) for at, one in enumerate(records)]
    return dump(etl.write_log(scratch / "test.etl", timed, **header))[1:]


def dump_damaged(scratch, data):
    (scratch / "test.etl").write_bytes(data)
    result = flightrec("dump", scratch / "test.etl", "--json", status=1)
    return json_lines(result.stdout), result.stderr


@pytest.mark.parametrize("pointer_size", [4, 8])
@pytest.mark.parametrize("kind", etl.KINDS)
def test_every_kind_of_record(scratch, kind, pointer_size):
    image = uuid.UUID("2cb15d1d-5fc1-11d2-abe1-00a0c911f518")
    record = Record(kind, (0xABC).to_bytes(pointer_size, "little"), pid=7, tid=9, pointer_size=pointer_size)
    record = replace(record, provider=image, group=etl.IMAGE, opcode=33, version=2, flags=0x100)
    (event,) = read_back(scratch, [record])
    assert (event["event"], event["fields"]) == ("Image/KernelBase", {"ImageBase": "0xabc"})
    assert (event.get("pid"), event.get("tid")) == ((None, None) if kind == "perfinfo" else (7, 9))


def test_counters_messages_text_and_unknown_groups(scratch):
    with_counters = kernel(etl.IMAGE, 33, 0x8202, bytes(24) + struct.pack("<Q", 0xABC), time=1)
    message = struct.pack("<HBBHH16sqII", 42, 0, 0x90, 17, 0x2A, GUID.bytes_le, 2, 9, 7) + b"hi" + bytes(6)
    rest = [Record(provider=GUID, flags=4, payload=wide("said"), time=3), kernel(0x42, 5, 2, b"\1", time=4)]
    content = with_counters.pack() + message + b"".join(record.pack() for record in rest)
    (scratch / "test.etl").write_bytes(etl.LogHeader(buffers_written=2).buffer() + etl.pack_buffer(content))
    _, base, wpp, text, unknown = dump(scratch / "test.etl")
    assert (base["fields"], text["fields"]) == ({"ImageBase": "0xabc"}, {"Message": "said"})
    assert (wpp["guid"], wpp["id"], wpp["pid"], wpp["raw"]) == (str(GUID), 17, 7, b"hi".hex())
    assert (unknown["provider"], unknown["event"], unknown["raw"]) == ("kernel", "Group66/5", "01")


def test_a_failed_write_and_a_filler_buffer_are_no_damage(scratch):
    first, last = (record.pack() for record in numbered(2))
    failed = struct.pack("<HBB", 100, 0x0D, 0xC0).ljust(104, b"\xee")
    filler = struct.pack("<I48xHH", SMALL, 0x40, 6).ljust(SMALL, b"\0")
    data = etl.LogHeader(SMALL, buffers_written=3).buffer() + filler + etl.pack_buffer(first + failed + last, SMALL)
    (scratch / "test.etl").write_bytes(data)
    assert [event["event"] for event in dump(scratch / "test.etl")[1:]] == ["0", "LostEvent", "1"]


def test_a_group_with_no_layouts_has_its_name_and_guid(scratch):
    (event,) = read_back(scratch, [kernel(0x0E, 32, 2, b"\1")])
    assert (event["event"], event["guid"]) == ("Pool/32", "0268a8b6-74fd-4302-9dd0-6e8f1795c0cf")


def test_activity_ids_and_stacks(scratch):
    related = uuid.UUID(int=5)
    items = [(1, related.bytes_le), (99, b"odd"), (5, struct.pack("<QII", 0, 0x1010, 0x9000))]
    sample = kernel(etl.PROFILE, 46, 2, struct.pack("<QII", 0x1020, 9, 1), time=50, pid=7, tid=9)
    records = [Record(provider=GUID, pid=7, activity=GUID, items=items), sample]
    records += [etl.stack_record(sample, [0xF008]), etl.stack_record(sample, [0x1020])]
    records += [etl.image_record(DC_STOP, 7, 0x1000, 0x100, "\\a\\app.exe", time=60)]
    records += [etl.image_record(DC_STOP, 0, 0xF000, 0x100, "\\disk.sys", time=60)]
    event, sampled, *_ = read_back(scratch, [*records, etl.thread_record(DC_STOP, 7, 9, time=60)])
    assert (event["activity"], event["related_activity"]) == (str(GUID), str(related))
    assert (event["stack"], sampled["stack"]) == (["app.exe+0x10", "0x9000"], ["disk.sys+0x8", "app.exe+0x20"])


def test_the_user_half_of_a_stack_may_come_later_and_on_another_cpu(scratch):
    def sample(tid, cpu):
        return kernel(etl.PROFILE, 46, 2, struct.pack("<QII", 0, tid, 1), time=50, tid=tid, cpu=cpu)

    first, other = sample(9, 0), sample(10, 1)
    late = replace(etl.stack_record(first, [0xB]), time=900, cpu=2)
    events = read_back(scratch, [first, etl.stack_record(first, [0xA]), other, late])
    samples = [event for event in events if event["event"] == "PerfInfo/Sample"]
    assert {event["tid"]: event.get("stack") for event in samples} == {9: ["0xa", "0xb"], 10: None}


def test_a_cached_stack_is_what_its_key_meant_at_the_time(scratch):
    records = []
    for time, opcode, frame in (10, 35, 0xA), (20, 36, 0xB):
        records.append(kernel(etl.PROFILE, 46, 2, bytes(16), time=time))
        records.append(kernel(etl.STACK, 37, 2, struct.pack("<qIIQ", time, 7, 9, 5), time=time + 1))
        records.append(kernel(etl.STACK, opcode, 2, struct.pack("<QQ", 5, frame), time=time + 2))
    assert [event["stack"] for event in read_back(scratch, records) if "stack" in event] == [["0xa"], ["0xb"]]


@pytest.mark.parametrize("item, pointer", [(17, "I"), (18, "Q")])
def test_a_cached_stack_of_a_user_event(scratch, item, pointer):
    event = Record(provider=GUID, items=[(item, struct.pack(f"<Q{pointer}", 0, 5).ljust(16, b"\xee"))])
    frames = kernel(etl.STACK, 36, 2, struct.pack(f"<3{pointer}", 5, 0xA, 0xB), pointer_size=struct.calcsize(pointer))
    assert read_back(scratch, [event, frames])[0]["stack"] == ["0xa", "0xb"]


def test_the_runtimes_stack_joins_the_last_event_of_its_own_thread(scratch):
    def runtime(number, tid, payload=b""):
        return Record(provider=etl.RUNTIME, id=number, tid=tid, payload=payload, pointer_size=4)

    walk = runtime(82, 1, struct.pack("<4xIII", 2, 0xA, 0xB))
    events = read_back(scratch, [runtime(80, 1), runtime(80, 1), runtime(80, 2), walk, walk])
    assert [event.get("stack") for event in events] == [None, ["0xa", "0xb"], None, None, None]


@pytest.mark.parametrize(
    "header, ticks_a_second",
    [
        ({"clock": 1, "frequency": 3_117_777, "raw_start": 10**15}, 3_117_777),
        ({"clock": 2, "frequency": 3_117_777, "raw_start": etl.START}, 10**7),
        ({"clock": 3, "megahertz": 3192, "raw_start": 10**15}, 3192 * 10**6),
    ],
)
def test_each_clock_holds_for_a_year(scratch, header, ticks_a_second):
    (event,) = read_back(scratch, [Record(time=header["raw_start"] + 365 * 86400 * ticks_a_second)], **header)
    assert event["time"] == "2027-01-01T00:00:00.000000000Z"


@pytest.mark.parametrize("clock", [1, 2, 3])
def test_a_disk_request_is_timed_by_the_performance_counter_under_any_clock(scratch, clock):
    read = kernel(etl.DISK, 10, 3, struct.pack("<40xQI", 3000, 9), time=etl.START + 1)
    (event,) = read_back(scratch, [read], clock=clock, frequency=1_000_000, raw_start=etl.START)
    assert event["fields"]["ElapsedTimeMSec"] == 3


def test_files_of_one_boot_keep_their_order_when_the_wall_clock_drifts(scratch):
    week = 7 * 86400 * etl.FREQUENCY
    etl.write_log(scratch / "old.etl", [Record(id=1, time=week - 1)])
    etl.write_log(scratch / "new.etl", [Record(id=2, time=week + 1)], raw_start=week, start=etl.START + week - 10**8)
    assert [event["id"] for event in dump(scratch)] == [0, 1, 0, 2]


def test_order_holds_however_buffers_and_records_lie(scratch):
    records = numbered(600)
    records[100:110] = records[100:110][::-1]
    buffers = etl.into_buffers(records, SMALL)
    (scratch / "test.etl").write_bytes(etl.LogHeader(SMALL).buffer() + b"".join(buffers[::-1]))
    assert [event["id"] for event in dump(scratch / "test.etl")[1:]] == list(range(600))


@pytest.mark.build_independent  # A sanitizer keeps freed memory.
@pytest.mark.parametrize("overlaps", [False, True])
def test_memory_does_not_grow_with_the_file(scratch, overlaps):
    with open(scratch / "large.etl", "wb") as file:
        file.write(etl.LogHeader().buffer())
        for n in range(2048):
            times = (1, 2) if overlaps else (n, n + 1)
            content = b"".join(Record(payload=bytes(32000), time=time).pack() for time in times)
            file.write(etl.pack_buffer(content, sequence=n, cpu=n % 4))

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (64 << 20, 64 << 20))

    result = flightrec("verify", scratch / "large.etl", preexec_fn=limit_memory)
    assert "4,097 events" in result.stdout and ("out of order" in result.stderr) == overlaps


def test_a_file_that_was_never_closed_is_read_to_its_end(scratch):
    data = etl.log_bytes(numbered(100), buffer_size=SMALL, end=0, buffers_written=1, mode=etl.CIRCULAR)
    (scratch / "test.etl").write_bytes(data + bytes(3 * SMALL))
    result = flightrec("dump", scratch / "test.etl", "--json")
    assert len(json_lines(result.stdout)) == 101 and "never closed" in result.stderr


def test_a_wrapped_file_is_complete_from_its_cpus_latest_wrap_point(scratch):
    """CPU 1 was idle for long, so its oldest record lies far behind what CPU 0 still has."""

    def buffer(sequence, cpu, *seconds):
        records = b"".join(Record(time=second * etl.FREQUENCY).pack() for second in seconds)
        return etl.pack_buffer(records, 256 << 10, sequence, cpu, flushed=seconds[-1] * etl.FREQUENCY)

    header = etl.LogHeader(256 << 10, mode=etl.CIRCULAR, max_megabytes=1, buffers_written=9).buffer()
    (scratch / "test.etl").write_bytes(header + buffer(8, 0, 41, 50) + buffer(2, 1, 1, 45) + buffer(7, 0, 30, 40))
    session = json.loads(flightrec("show", scratch / "test.etl", "--json").stdout)["sessions"]["user"]
    assert (session["wrapped"], session["first"]) == (True, "2026-01-01T00:00:30.000000000Z")


def test_lost_events_are_counted(scratch):
    etl.write_log(scratch / "user.etl", numbered(1), events_lost=12, buffers_lost=2)
    etl.write_log(scratch / "kernel.etl", [], events_lost=5, mode=etl.SYSTEM_LOGGER)
    result = flightrec("verify", scratch, "--json")
    sessions = json_lines(result.stdout)[0]["sessions"]
    assert (sessions["user"]["lost"], sessions["kernel"]["lost"]) == (12, 5) and "2 whole buffers" in result.stderr


@pytest.mark.parametrize("lost, mode, uncertain", [(0, 1, False), (3, 1, True), (3, etl.SYSTEM_LOGGER, False)])
def test_a_loss_in_the_rules_session_makes_a_replayed_firing_uncertain(scratch, lost, mode, uncertain):
    etl.write_log(scratch / "events.etl", numbered(1))
    etl.write_log(scratch / "lossy.etl", [], events_lost=lost, mode=mode)
    result = flightrec("replay", "--json", "--from", scratch, "-e", f'on("{GUID}/*"):snapshot()')
    assert [each.get("uncertain", False) for each in json_lines(result.stdout)] == [uncertain]


@pytest.mark.parametrize(
    "at, damage, cause",
    [
        (0, struct.pack("<I", 0), "smaller than its own header"),
        (0, struct.pack("<I", 1 << 30), "limit of 16 MB"),
        (0, struct.pack("<I", SMALL + 8), "wrong size"),
        (0x30, struct.pack("<I", SMALL + 1), "more content"),
        (0x30, struct.pack("<IH", 8 << 20, 0x40), "limit of 1024 times"),
        (0x34, struct.pack("<H", 0x40), "does not expand"),
        (72, b"\xff" * 8, "broken record"),
        (72, bytes(2), "broken record"),
        (0, bytes(SMALL), "partly blank"),
    ],
)
def test_a_damaged_buffer_costs_no_other(scratch, at, damage, cause):
    data = bytearray(etl.log_bytes(numbered(100), buffer_size=SMALL))
    struct.pack_into(f"{len(damage)}s", data, 2 * SMALL + at, damage)
    events, warning = dump_damaged(scratch, data)
    assert len(events) >= 101 - 11 and f"offset {2 * SMALL}: " in warning and cause in warning


def test_a_hopeless_file_does_not_spoil_its_folder(scratch):
    etl.write_log(scratch / "bad.etl", [], frequency=0)
    assert "offset 0: the header describes no usable clock" in flightrec("dump", scratch, status=1).stderr
    etl.write_log(scratch / "good.etl", numbered(5))
    assert len(json_lines(flightrec("dump", scratch, "--json", status=1).stdout)) == 6


def test_ids_are_named_by_who_had_them_at_the_time(scratch):
    def switch():
        return kernel(etl.THREAD, 36, 2, struct.pack("<IIbb6BII", 9, 3, 8, -1, 0, 0, 6, 1, 5, 0, 20, 0))

    def life(opcode, pid, image, command_line=""):
        return [etl.process_record(opcode, pid, image, command_line), etl.thread_record(opcode, pid, 9)]

    records = [switch(), *life(STOP_OPCODE, 7, "first.exe")]
    records += [*life(START_OPCODE, 8, "dotnet.exe", '"C:\\a b\\dotnet.exe" exec "C:\\c d\\Orders.dll" x'), switch()]
    records += [*life(START_OPCODE, 7, "AVeryLongProgr", "C:\\AVeryLongProgramName.exe"), switch()]
    switches = [event for event in read_back(scratch, records) if event["event"] == "Thread/CSwitch"]
    subjects = [(event["pid"], event["tid"], event["process"]) for event in switches]
    assert subjects == [(7, 9, "first"), (8, 9, "Orders"), (7, 9, "AVeryLongProgramName")]
    assert switches[0]["fields"].items() >= {"OldThreadID": 3, "OldThreadState": 5, "NewThreadWaitTime": 20}.items()


@pytest.mark.parametrize("pointer", ["I", "Q"])
@pytest.mark.parametrize("version", [2, 3])
def test_file_operations_name_their_file_and_process(scratch, version, pointer):
    def operation(opcode, layouts, rest=b""):
        layout, *values = layouts[version - 2]
        payload = struct.pack("<" + layout.replace("P", pointer), *values) + rest
        return kernel(etl.FILE, opcode, version, payload, pointer_size=struct.calcsize(pointer))

    records = [
        operation(64, [("PPPIII", 1, 9, 2, 0, 0, 3), ("PPIIII", 1, 2, 9, 0, 0, 3)], wide("\\new.txt")),
        operation(68, [("qPPPPII", 512, 1, 9, 2, 5, 64, 0), ("qPPPIIII", 512, 1, 2, 5, 9, 64, 0, 0)]),
        operation(67, [("qPPPPII", 0, 1, 9, 4, 6, 32, 0), ("qPPPIII", 0, 1, 4, 6, 9, 32, 0)]),
        operation(70, [("PPPPPI", 1, 9, 4, 6, 1, 13), ("PPPPII", 1, 4, 6, 1, 9, 13)]),
        operation(66, [("PPPP", 1, 9, 2, 5), ("PPPI", 1, 2, 5, 9)]),
        operation(76, [("PPI", 1, 64, 0xC0000034)] * 2),
        operation(36, [("P", 6)] * 2, wide("\\old.txt")),
        etl.thread_record(DC_STOP, 7, 9),
    ]
    *operations, end, _, _ = read_back(scratch, records)
    assert [(e["event"][7:], e["pid"], e["fields"]["FileName"], e["fields"].get("IoSize")) for e in operations] == [
        ("Create", 7, "\\new.txt", None),
        ("Write", 7, "\\new.txt", 64),
        ("Read", 7, "\\old.txt", 32),
        ("Delete", 7, "\\old.txt", None),
        ("Close", 7, "\\new.txt", None),
    ]
    assert end["fields"] == {"IrpPtr": "0x1", "ExtraInfo": 64, "NtStatus": 0xC0000034}


def test_registry_operations_name_their_key(scratch):
    def operation(opcode, name):
        return kernel(etl.REGISTRY, opcode, 2, struct.pack("<qIIQ", 10_000, 0, 0, 5) + wide(name), time=30_000)

    opened, written, _ = read_back(scratch, [operation(11, "Acme"), operation(14, "Port"), operation(25, "\\HKLM")])
    assert (opened["fields"]["KeyName"], opened["fields"]["ElapsedTimeMSec"]) == ("\\HKLM\\Acme", 2.0)
    assert written["fields"].items() >= {"KeyName": "\\HKLM", "ValueName": "Port"}.items()


def test_old_versions_that_traceevent_does_not_read(scratch):
    def old(group, opcode, version, layout, *values, rest=b""):
        return kernel(group, opcode, version, struct.pack(layout, *values) + rest, pointer_size=4)

    connect, _, value = read_back(
        scratch,
        [
            old(etl.TCP, 12, 0, "<4B4B4BII", 127, 0, 0, 2, 127, 0, 0, 1, 1, 187, 0, 9, 0, 7),
            old(etl.REGISTRY, 22, 1, "<IIqI", 0, 5, 0, 0, rest=wide("\\HKLM")),
            old(etl.REGISTRY, 14, 1, "<IIqI", 2, 5, 0, 0, rest=wide("Port")),
        ],
    )
    assert (connect["pid"], connect["fields"]["daddr"], connect["fields"]["dport"]) == (7, "127.0.0.2", 443)
    assert value["fields"].items() >= {"Status": 2, "KeyName": "\\HKLM", "ValueName": "Port"}.items()


def test_a_tcp_connection(scratch):
    ends = struct.pack("<II", 7, 0) + bytes([127, 0, 0, 2, 127, 0, 0, 1]) + struct.pack(">HH", 443, 50000)
    (event,) = read_back(scratch, [kernel(etl.TCP, 12, 2, ends + struct.pack("<4HIhhIQ", 1460, *bytes(6), 11, 0))])
    assert (event["event"], event["pid"]) == ("TcpIp/Connect", 7)
    assert event["fields"].items() >= {"daddr": "127.0.0.2", "dport": 443, "mss": 1460, "seqnum": 11}.items()
