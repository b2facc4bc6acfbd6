"""Planted secrets are in no byte of what pack, report and export write, and the logs stay valid."""

import gzip
import json
import os
import struct
import subprocess
import zipfile

import pytest

from harness import etl_files as etl
from harness import nettrace, nettrace6, tracedat
from harness.dotnet import dotnet_app
from harness.kernel import assert_trace_cmd_agrees, settings, trace_cmd_report
from harness.orders import only_log, reference_read
from harness.program import dump, flightrec, manifest, require_data, require_tool, require_tracefs
from harness.sharing import leaks, outline, places_of, share
from harness.shop import Shop
from harness.snapshots import event, exception, request, write_lines, write_snapshot

MODES = pytest.mark.parametrize("options", [[], ["--redact"]], ids=["default", "redact"])
PERSON = "Zaphodia"


def planted(*names):
    return {name: f"{name.title()}7xQ{len(name)}zW" for name in names}


def assert_only_redacting_hides(texts, written, options):
    assert set(leaks(texts, written)) == (set() if options else set(texts))


def test_a_real_service_with_a_hook(processes, scratch):
    spilt = planted("QUERY", "LOGGED", "SQL", "BYTES", "THROWN", "PRINTED")
    given = planted("argument", "bearer", "webhook", "script", "param", "attached", "incoming")
    (scratch / "app.log").write_text(f"{PERSON} set api_key={given['attached']}\n", encoding="utf-16")
    (scratch / "rule.lua").write_text(
        f'local token = "{given["script"]}"\nlocal password = param("password", "")\n'
        f'span("http.request"):slower("1h"):snapshot()\nspan("http.client"):slower("1h"):snapshot()\n'
        f'on("dotnet.exception"):snapshot({{ attach = "{scratch}/app.log", after = "1s" }})\n'
    )
    (scratch / "agent.ini").write_text(
        f"[triggers]\nallow_read = {scratch}/app.log\n"
        f'[hook tell]\ncommand = true -H "Authorization: Bearer {given["bearer"]}" '
        f'https://chat.invalid/{given["webhook"]}\n'
    )
    providers = ["Leaky-Spills", "Microsoft-Extensions-Logging:0xE:4"]
    agent = processes.agent(
        *[scratch / "rule.lua", "-c", scratch / "agent.ini", "--set", f"password={given['param']}"],
        *(word for provider in providers for word in ("--provider", provider)),
        command=[require_tool("dotnet"), dotnet_app("Leaky"), "--password", given["argument"]],
        env=os.environ | {f"LEAKY_{name}": value for name, value in spilt.items()} | {"TMPDIR": str(scratch)},
    )
    service = Shop(agent.process)
    agent.wait_attached(service.pid)
    assert service.get(f"/customers/{PERSON}/checkout?code={given['incoming']}") == (200, "done")
    snapshot = agent.wait_snapshots()[0]
    secrets = [*spilt.values(), *given.values()]
    before = {path: path.read_bytes() for path in snapshot.rglob("*") if path.is_file()}

    _, written = share(snapshot, scratch / "verbatim", "--verbatim")
    never_recorded = {spilt["QUERY"], given["incoming"], spilt["PRINTED"]}
    missing = set(secrets) - set(leaks(secrets, written))
    assert missing <= never_recorded
    assert all(written[str(path.relative_to(snapshot))] == content for path, content in before.items())
    theirs, lost = reference_read(only_log(snapshot), stacks=True)
    for options in ([], ["--redact"]):
        packed, written = share(snapshot, scratch / f"mode{len(options)}", *options)
        assert not leaks(secrets, written)
        assert_only_redacting_hides([PERSON], written, options)
        flightrec("verify", packed)
        events = dump(packed)
        assert outline(events) == outline(dump(snapshot))
        (thrown,) = [each for each in events if "Password" in each["fields"].get("ExceptionMessage", "").title()]
        assert thrown["fields"]["ExceptionType"] == "System.InvalidOperationException"
        assert any("Leaky.Program.OpenLedger" in frame for frame in thrown["stack"])
        assert "/checkout" in flightrec("show", packed).stdout
        for each in events:
            json.loads(each["fields"].get("ArgumentsJson") or "{}")
        assert b"Welcoming " in flightrec("dump", packed).stdout.encode()
        copy, lost_in_copy = reference_read(only_log(packed.parent / "unpacked"), stacks=True)
        assert [(e["event"], e.get("stack")) for e in copy] == [(e["event"], e.get("stack")) for e in theirs]
        assert lost_in_copy == lost
    assert before == {path: path.read_bytes() for path in snapshot.rglob("*") if path.is_file()}


def test_the_real_kernel(processes, scratch):
    require_tracefs()
    secrets = planted("written", "opened")
    script = f"read go; echo {secrets['written']}; true <'/home/{PERSON}/token={secrets['opened']}'; echo; read end"
    events = "kernel.events=process,syscalls:sys_enter_write,syscalls:sys_enter_openat"
    agent = processes.agent(*settings(events, "kernel.scope=target"), kernel=True, command=["bash", "-c", script])
    print("go", file=agent.process.stdin, flush=True)
    assert [agent.process.stdout.readline() for _ in range(2)] == [secrets["written"] + "\n", "\n"]
    snapshot = agent.snapshot()
    original = dump(snapshot / "kernel.dat")
    # Older kernels copy neither the bytes nor the name.
    if any("__buf_val" in each["fields"] for each in original):
        assert all(places_of(text, {"": (snapshot / "kernel.dat").read_bytes()}) for text in secrets.values())
    for options in ([], ["--redact"]):
        packed, written = share(snapshot, scratch / f"mode{len(options)}", *options)
        assert not leaks([*secrets.values(), *[PERSON] * len(options)], written)
        ours, _ = assert_trace_cmd_agrees(packed.parent / "unpacked" / "kernel.dat")
        assert outline(ours) == outline(original)


@pytest.mark.parametrize("compression, options", [("none", []), ("none", ["--redact"]), ("zstd", [])])
def test_a_file_of_trace_cmds_stays_one(scratch, compression, options):
    original = require_data("tracedat/trappy-trace.dat").read_bytes()
    (scratch / "6.dat").write_bytes(original.replace(b"exynos-therm", b"pwd=Abc12345"))
    command = [require_tool("trace-cmd"), "convert", "--file-version", "7", "--compression", compression]
    subprocess.run([*command, "-i", scratch / "6.dat", "-o", scratch / "7.dat"], check=True, capture_output=True)
    flightrec("pack", scratch / "7.dat", "-o", scratch / "a.zip", *options)
    with zipfile.ZipFile(scratch / "a.zip") as archive:
        copy = archive.extract("7.dat", scratch / "copy")
    assert outline(dump(copy)) == outline(dump(scratch / "7.dat"))
    theirs, expected = trace_cmd_report(copy), trace_cmd_report(scratch / "7.dat")
    assert "Abc12345" in expected and "Abc12345" not in theirs and theirs.count("\n") == expected.count("\n")
    assert options or theirs == expected.replace("Abc12345", "********")


def page_with(path, discarded, slack):
    def record(code, text):
        body = struct.pack("<HHIHH", 7, 0, 11, 12, len(text) + 1) + text.encode() + b"\0"
        body += bytes(-len(body) % 4)
        return struct.pack("<II", code | 32, len(body) + 4) + body

    records = record(29, discarded) + record(0, path)
    return (struct.pack("<QQ", 1000, len(records)) + records + slack.encode()).ljust(tracedat.PAGE, b"\0")


@pytest.mark.parametrize("compression", ["none", "zlib", "zstd"])
def test_a_page_keeps_nothing_beside_its_events(scratch, compression):
    secrets = planted("path", "discarded", "slack")
    page = page_with(f"/a?b={secrets['path']}", secrets["discarded"], secrets["slack"])
    (scratch / "a.dat").write_bytes(tracedat.version_7(compression, [(tracedat.PAGE, {0: [page] * 2})]))
    packed, written = share(scratch / "a.dat", scratch / "out")
    assert "a.dat" in written and not leaks(secrets.values(), written)
    assert [each["fields"]["path"] for each in dump(packed)] == ["/a?b=" + "*" * len(secrets["path"])] * 2


@MODES
def test_etl_records_of_every_kind(scratch, options):
    secrets = planted("command", "thrown", "described", "raw", "wide", "string", "slack", "broken")
    thrown = etl.wide("System.Exception") + etl.wide(f"{PERSON}: Pwd={secrets['thrown']};") + bytes(16)
    data = '<data name="Password" inType="win:AnsiString"/><data name="Who" inType="win:UnicodeString"/>'
    templates = f'<templates><template tid="t">{data}</template></templates>'
    xml = etl.manifest_xml("Acme", f'<events><event value="1" symbol="In" template="t"/></events>{templates}')
    acme, unknown = etl.provider_guid("Acme"), etl.provider_guid("Unknown")
    sid = bytes([1, 5, 0, 0, 0, 0, 0, 5, 21, 0, 0, 0]) + b"DomainOfTheirs!!"
    raw = b"\1" + f"token={secrets['raw']}\0".encode() + b"".join(map(etl.wide, ["Password", secrets["wide"], PERSON]))
    records = [
        etl.process_record(etl.START_OPCODE, 812, "shop.exe", f"shop.exe /password:{secrets['command']} {PERSON}"),
        etl.Record(provider=etl.RUNTIME, id=80, version=1, payload=thrown, items=[etl.stack_item([0x1000])]),
        etl.Record(provider=acme, id=1, payload=secrets["described"].encode() + b"\0" + etl.wide(PERSON)),
        etl.Record(provider=unknown, id=2, payload=raw, items=[(2, sid)]),
        etl.Record(provider=unknown, flags=4, payload=etl.wide(f"Bearer {secrets['string']}")),
        *etl.manifest_chunks(acme, xml),
    ]
    for number, record in enumerate(records):
        record.time, record.pid, record.tid = number + 1, 812, 830
    data = etl.log_bytes(records, buffer_size=4096)
    path = scratch / "trace.etl"
    path.write_bytes(data[:-100] + secrets["slack"].encode().ljust(100))
    packed, written = share(path, scratch / "out", *options)
    assert not leaks(secrets.values(), written)
    assert_only_redacting_hides([PERSON, "DomainOfTheirs"], written, options)
    assert outline(dump(packed)) == outline(dump(path))
    copied = etl.read_records(packed.parent / "unpacked" / "trace.etl")
    assert [len(each.payload) for each in copied] == [len(each.payload) for each in etl.read_records(path)]

    path.write_bytes(data + secrets["broken"].encode().ljust(4096, b"x"))
    packed, written = share(path, scratch / "damaged", *options, status=1)
    assert not leaks(secrets.values(), written) and "DAMAGED" in flightrec("verify", packed, status=1).stdout


@MODES
@pytest.mark.parametrize("name", ["krabsetw/powershell.etl", "perfview/SelfDescribingSingleEvent.etl"])
def test_real_etl_files_read_as_before(scratch, name, options):
    path = etl.real_trace(name)
    flightrec("pack", path, "-o", scratch / "a.zip", *options)
    events, original = dump(scratch / "a.zip"), dump(path)
    # The first is the header, which no longer says that the file is compressed.
    assert outline(events) == outline(original) and (options or events[1:] == original[1:])


@pytest.mark.slow
@MODES
def test_a_zipped_and_compressed_etl_file(scratch, options):
    source = require_data("etl/perfview/net.4.5.2.x64.etl.zip")
    flightrec("pack", source, "-o", scratch / "a.zip", *options)
    events, original = dump(scratch / "a.zip"), dump(source)
    assert outline(events) == outline(original)
    with zipfile.ZipFile(scratch / "a.zip") as archive:
        copy = archive.extract("net.4.5.2.x64.etl", scratch)
        written = {name: archive.read(name) for name in archive.namelist()}
    assert len(etl.read_records(copy)) == len(original)
    machine = next(each["fields"]["ComputerName"] for each in original if "ComputerName" in each["fields"])
    assert_only_redacting_hides([machine], written, options)


@MODES
def test_damage_in_a_nettrace_file_is_blanked_and_still_shows(scratch, options):
    secrets = planted("whole", "between", "cut", "undescribed")
    stream = nettrace.Stream()
    data = stream.head() + stream.metadata(nettrace.description(1, "Acme", "In", [(nettrace.STRING, "secret")]))
    data += stream.count(secrets["between"].encode())
    data += stream.events((1, 1, nettrace.text(secrets["whole"])), (9, 2, f"pwd={secrets['undescribed']}".encode()))
    (scratch / "a.nettrace").write_bytes(data + stream.events((1, 3, nettrace.text(secrets["cut"])))[:-2])
    packed, written = share(scratch / "a.nettrace", scratch / "out", *options, status=1)
    assert not leaks(secrets.values(), written)
    assert "1 events can still be read" in flightrec("verify", packed, status=1).stdout


@MODES
def test_version_6_of_nettrace(scratch, options):
    path = scratch / "a.nettrace"
    secrets = planted("located", "label", "later")
    *blocks, end = nettrace6.sample()
    text = f"{PERSON} pwd={secrets['located']}".encode()
    blocks += [
        nettrace6.block(99, secrets["later"].encode()),
        nettrace6.metadata(nettrace6.row(5, "Acme", "Far", nettrace6.fields(n=b"\x15", message=b"\x19\x17"))),
        nettrace6.labels([(5, nettrace6.string("token") + nettrace6.string(secrets["label"]))]),
        nettrace6.events((5, 3, 3, 7000, 1, b"\x81\1" + struct.pack("<HH", 6, len(text)) + text)),
    ]
    path.write_bytes(b"".join([*blocks, end]))
    packed, written = share(path, scratch / "out", *options)
    assert not leaks(secrets.values(), written)
    assert_only_redacting_hides([PERSON, "web-1"], written, options)
    events = dump(packed)
    assert outline(events) == outline(dump(path)) and (options or events[:-1] == dump(path)[:-1])
    assert events[-1]["fields"]["n"] == 129 and len(written["a.nettrace"]) == path.stat().st_size


@MODES
def test_the_manifest_settings_scripts_and_attachments(scratch, options):
    s = planted(*"reason evidence raw warning url upload repeated lua call json be mixed pem named gz dump".split())
    evidence = [exception(1, "System.Exception", f"{PERSON} has Password={s['evidence']}")]
    evidence += [event(1, "Acme/7", raw=f"\0secret={s['raw']}\0".encode("utf-16-le").hex())]
    extras = {
        "settings.ini": f"[hook a]\nurl = https://chat.example/{s['url']}\ntimeout = 1m\n"
        f"[hook b]\ncommand = /bin/send {s['upload']} {s['repeated']}\n[user]\nsize = 64MB\n",
        "scripts/a.lua": f'local api_key = "{s["lua"]}" -- for {PERSON}\n'
        f'local token = e.token or param("token", "{s["call"]}")\n',
        "agent.log": f"send: {s['repeated']} was refused\n",
        "attachments/app.json": json.dumps({"Secrets": {"Mail": s["json"]}, "Port": 25}),
        f"attachments/{PERSON}.log": f"-----BEGIN PRIVATE KEY-----\n{s['pem']}\n-----END PRIVATE KEY-----\n",
        "attachments/db_password": s["named"],
        "core.txt": s["dump"],
    }
    parts = [{"name": "dump", "outcome": "saved", "sensitivity": "memory", "files": ["core.txt"]}]
    more = {"warnings": [f"cannot reach https://bob:{s['warning']}@example.com"], "parts": parts, "host": "ganymede"}
    reason = f"GET /users/{PERSON}?t={s['reason']} took longer than 2s"
    folder = write_snapshot(scratch / "s", request(0, 1, f"/users/{PERSON}"), 1, reason, evidence, extras, **more)
    (folder / "attachments/be.log").write_bytes(f"\ufeffpwd={s['be']} é\n".encode("utf-16-be"))
    (folder / "attachments/mixed.log").write_bytes(b"plain\n" * 99 + f"pwd={s['mixed']}\n".encode("utf-16-le"))
    (folder / "attachments/old.gz").write_bytes(gzip.compress(s["gz"].encode(), 0))

    assert len(leaks(s.values(), share(folder, scratch / "verbatim", "--verbatim")[1])) == len(s)
    packed, written = share(folder, scratch / "out", *options)
    assert not leaks(s.values(), written)
    assert_only_redacting_hides([PERSON, "ganymede"], written, options)
    flightrec("verify", packed)
    assert b"timeout = 1m\n" in written["settings.ini"] and b"size = 64MB\n" in written["settings.ini"]
    assert b"local token = e.token or param(" in written["scripts/a.lua"]
    copy = manifest(packed.parent / "unpacked")
    path = dump(packed)[0]["fields"]["Arguments"][1]["Value"]
    assert copy["firings"][0]["reason"].startswith(f"GET {path}?t=*") and copy["parts"][0]["files"] == []

    result = flightrec("pack", folder, "-o", scratch / "again.zip", "--json", *options)
    account = json.loads(result.stdout)
    left_out = {each["name"] for each in account["left_out"]}
    assert len(left_out) == 3 + len(options) and "core.txt" in left_out
    assert "core.txt" in result.stderr and any("core.txt" in warning for warning in copy["warnings"])
    assert account["removed"]["hooks' arguments and addresses"] == 2 and "removed: passwords" in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_event_lines_with_comments_and_bad_lines(scratch, encoding):
    secrets = planted("field", "comment", "bad")
    line = json.dumps(event(1, "A/B", {"token": secrets["field"]}))
    (scratch / "a.jsonl").write_text(f"{line}\n# {secrets['comment']}\n{{{secrets['bad']}\n", encoding=encoding)
    packed, written = share(scratch / "a.jsonl", scratch / "out", status=1)
    assert not leaks(secrets.values(), written)
    assert "line 3" in flightrec("report", scratch / "a.jsonl", "-o", "-", status=1).stderr
    flightrec("verify", packed, status=1)


def test_a_file_that_was_changed_still_fails_its_checksum(scratch):
    folder = write_snapshot(scratch / "s", [event(1, "A/B")], 1, extras={"attachments/a.log": "one"})
    (folder / "attachments/a.log").write_text("two")
    flightrec("pack", folder, "-o", scratch / "a.zip", status=1)
    assert "a.log: its checksum" in flightrec("verify", scratch / "a.zip", status=1).stderr


def test_the_two_options_exclude_each_other(scratch):
    path = write_lines(scratch / "a.jsonl", [event(1, "A/B")])
    assert "one of them" in flightrec("export", path, "-o", scratch / "x", "--redact", "--verbatim", status=2).stderr
    assert not list(scratch.glob("x*"))
