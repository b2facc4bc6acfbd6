"""Conversations as a worker holds them (lua/wire.h)."""

import json
import struct

LOADED, FAULT, STATE, FIRING, NOTE, EXPLAINED, RECORD = range(64, 71)


def message(kind, *parts):
    body = b"".join(part if isinstance(part, bytes) else part.encode() + b"\0" for part in parts)
    return struct.pack("<IB", len(body), kind) + body


def declaration(options, source):
    match = [{"name": "code", "payload": False, "any": [503, "5*", 1.5, True]}]
    rule = {"line": 1, "english": "Watch.", "saves": True, "worst": 2, "subscriptions": [0], "seen_by": 0}
    record = {"duration": 10**9, "provider": ["A:0x1:4"], "kernel": ["sched"], "sample_rate": 99}
    document = {
        "subscriptions": [{"line": 1, "match": match, "wanted": [match, []], **source}],
        "rules": [{**rule, "options": options, "record": record, "advice": ["Look."]}, rule],
        "params": [{"name": "limit", "value": "2s", "is_set": True}],
        "notes": ["Loaded."],
        "activity_ids": True,
    }
    return message(LOADED, json.dumps(document).encode())


def firing(options):
    return message(FIRING, struct.pack("<qqdHHI", 9, 5, 1.0, 0, 1, 7), "why", json.dumps(options), '[{"pid":7}]')


def seeds(folder):
    sources = [
        {"kind": "on", "name": "A/E"},
        {"kind": "on", "name": "A/E", "provider": "A:0x4:3:a=b"},
        {"kind": "on", "name": "dotnet.log"},
        {"kind": "span", "name": "http.request"},
        {"kind": "metric", "name": "host.cpu", "every": 10**9},
        {"kind": "tail", "name": "/etc/passwd"},
    ]
    own = {"name": "own", "after": 5, "max": "3/day", "collect": "stacks,heap"}
    options = [own, {"hook": ["upload"]}, {"attach": ["/etc/*"]}]
    counts = b"".join(struct.pack("<IIQ", counter, 0, 3) for counter in range(7))
    state = message(STATE, struct.pack("<QQQqqqqQ", 0, 0, 0, 5, 5, 3, 4, 1), counts)
    faults = [message(FAULT, struct.pack("<IHH", 3, 0, is_fatal), "broken") for is_fatal in (0, 1)]
    rest = b"".join([*map(firing, options), message(NOTE, "text"), message(RECORD, bytes(2)), state, *faults])
    for number, source in enumerate(sources):
        (folder / f"source-{number}").write_bytes(declaration({}, source) + rest)
    for number, each in enumerate(options):
        (folder / f"options-{number}").write_bytes(declaration(each, sources[0]) + rest)
