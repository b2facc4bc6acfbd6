"""Event lines and snapshots that tests build themselves, to know every value in them."""

import ctypes
import ctypes.util
import json
from datetime import datetime, timedelta

START = datetime(2026, 1, 2, 3, 4, 5)
CLR = "Microsoft-Windows-DotNETRuntime"
BRIDGE = "Microsoft-Diagnostics-DiagnosticSource"


def stamp(seconds):
    return f"{START + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S.%f}000Z"


def nanoseconds(seconds):
    return int((START - datetime(1970, 1, 1)).total_seconds()) * 10**9 + round(seconds * 10**9)


def event(seconds, name, fields=None, **header):
    """An event of the process orders[812], unless the header says otherwise. None leaves a key out."""
    provider, short_name = name.split("/", 1)
    line = {"time": stamp(seconds), "session": "kernel" if provider == "kernel" else "user", "provider": provider}
    line |= {"event": short_name, "pid": 812, "tid": 830, "process": "orders", "fields": fields or {}} | header
    return {key: value for key, value in line.items() if value is not None}


def request(start, length, path):
    """An ASP.NET Core request; with no length, one that never ends."""

    def bridged(seconds, phase, **more):
        pairs = {"Method": "GET", "Path": path, "Id": f"00-{start}", **more}
        fields = {"SourceName": "Microsoft.AspNetCore"}
        fields["EventName"] = f"Microsoft.AspNetCore.Hosting.HttpRequestIn.{phase}"
        fields["Arguments"] = [{"Key": key, "Value": value} for key, value in pairs.items()]
        return event(seconds, f"{BRIDGE}/Event", fields)

    return [bridged(start, "Start")] + ([bridged(start + length, "Stop", StatusCode="200")] if length else [])


def exception(seconds, kind, message, **header):
    return event(seconds, f"{CLR}/ExceptionThrown", {"ExceptionType": kind, "ExceptionMessage": message}, **header)


def switch(seconds, leaving, coming):
    """On CPU 0. Thread 830 is the one of orders, and 0 is idle."""
    names = {0: "swapper/0", 830: "worker"}
    fields = {"prev_comm": names[leaving], "prev_pid": leaving, "next_comm": names[coming], "next_pid": coming}
    header = {"pid": 812, "process": "orders"} if leaving else {"pid": 0, "process": None}
    return event(seconds, "kernel/sched:sched_switch", fields, cpu=0, tid=leaving, **header)


def write_lines(path, events):
    with open(path, "w", encoding="utf-8") as file:
        file.writelines(json.dumps(each) + "\n" for each in events)
    return path


def xxh3(content):
    library = ctypes.CDLL(ctypes.util.find_library("xxhash"))
    library.XXH3_64bits.restype = ctypes.c_uint64
    return f"{library.XXH3_64bits(content, ctypes.c_size_t(len(content))):016x}"


def write_snapshot(folder, events, fired, reason="it broke", evidence=(), extras=None, **more):
    """`extras` maps the names of further files to their text, and `more` overrides members of the manifest."""
    folder.mkdir(parents=True)
    write_lines(folder / "user.jsonl", events)
    for name, text in (extras or {}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    contents = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    firing = {"time": stamp(fired), "rule": "slow", "reason": reason, "uncertain": False, "evidence": list(evidence)}
    document = {"format": 1, "id": folder.name, "host": "web-1", "kind": "trigger", "end": stamp(fired + 1)}
    document |= {"firings": [firing], "sessions": {}, "warnings": []}
    document["files"] = [{"name": name, "bytes": len(data), "xxh3": xxh3(data)} for name, data in contents.items()]
    (folder / "snapshot.json").write_text(json.dumps(document | more))
    return folder


def write_slow_request(folder, **more):
    """50 requests of 4 ms; then /checkout takes 2.5 s, 2 s of it in a query, and a rule fires after 2 s of it."""
    events = [line for number in range(50) for line in request(number / 10, 0.004, "/cart")]
    events += request(8, 2.5, "/checkout") + request(10.2, None, "/hung")
    events += [event(8.2, "Acme-Db/QueryStart", {"sql": "select * from stock"}), event(10.2, "Acme-Db/QueryStop")]
    stack = ["System.Net.Socket.Wait", "Acme.Stock.Reserve", "0x7f00"]
    events += [exception(at, "System.TimeoutException", f"no answer at {at}", stack=stack) for at in (1, 9, 10.5)]
    events += [exception(2, "System.FormatException", "not a number")]
    events += [switch(8, 0, 830), switch(8.25, 830, 0)]
    events += [event(at, "flightrec/metric", {"name": "process.cpu", "value": at * 2}, tid=None) for at in range(11)]
    loss = {"session": "user", "where": "runtime", "count": 17, "from": nanoseconds(7), "to": nanoseconds(7.5)}
    events += [event(7, "flightrec/loss", loss), event(9.5, "Acme-Cron/Tick", pid=900, tid=900, process="cron")]
    evidence = [event(8, "flightrec/http.request", {"method": "GET", "path": "/checkout"})]
    events.sort(key=lambda each: each["time"])
    return write_snapshot(folder, events, 10, "GET /checkout took longer than 2s", evidence, **more)
