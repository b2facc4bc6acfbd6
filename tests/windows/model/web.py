"""Simulated providers of a web service: ASP.NET Core behind the DiagnosticSource bridge, and HttpClient."""

import itertools
import struct
import uuid

from harness import etl_files as etl
from windows.model.providers import Provider

BRIDGE, CLIENT, HOSTING = "Microsoft-Diagnostics-DiagnosticSource", "System.Net.Http", "Microsoft.AspNetCore.Hosting"
FLOW_ACTIVITY_IDS = 0x80
TASKS = uuid.UUID("2e5dba47-a3d2-4d16-8ee0-6671ffdcd7b5")
SCHEMA_ITEM, TRAITS_ITEM = 11, 12


def sized(data):
    return struct.pack("<H", 2 + len(data)) + data


def wishes(process, guid):
    with process.etw.changed:
        return [one.enabled[guid] for one in process.etw.sessions.values() if guid in one.enabled]


def new_activity(process):
    """Events have activity ids only while the tasks' provider is asked to make them flow."""
    flows = any(wish.match_any & FLOW_ACTIVITY_IDS for wish in wishes(process, TASKS))
    return uuid.uuid4() if flows else uuid.UUID(int=0)


class Requests(Provider):
    """The bridge describes each event in the event itself, and writes only the properties that its filter names."""

    EVENTS = 0x2
    SCHEMA = b"\0Event\0SourceName\0\x01EventName\0\x01Arguments\0\xd8\x02Key\0\x01Value\0\x01"

    def __init__(self, process):
        super().__init__(process, etl.provider_guid(BRIDGE))
        self.ids = itertools.count(1)
        self.source = process.event_source(HOSTING, {"RequestStart": {"method": str, "path": str}, "RequestStop": {}})
        process.host(Provider(process, TASKS))

    def wanted(self, event):
        """The properties that the filter names for an event, or None if it does not name the event."""
        for wish in wishes(self.process, self.guid):
            words = wish.arguments.decode().split("\0")
            for line in dict(zip(words[::2], words[1::2])).get("FilterAndPayloadSpecs", "").split("\n"):
                name, _, properties = line.partition(":-")
                if name == f"Microsoft.AspNetCore/{event}":
                    return [each.split("=") for each in properties.split(";")]
        return None

    def write(self, event, activity, properties):
        if (wanted := self.wanted(event)) is None:
            return
        pairs = [etl.wide(key) + etl.wide(properties[path]) for key, path in wanted if path in properties]
        payload = etl.wide("Microsoft.AspNetCore") + etl.wide(event) + struct.pack("<H", len(pairs)) + b"".join(pairs)
        items = [(TRAITS_ITEM, sized(BRIDGE.encode() + b"\0")), (SCHEMA_ITEM, sized(self.SCHEMA))]
        self.write_record(id=2, level=4, keywords=self.EVENTS, items=items, payload=payload, activity=activity)

    def start(self, method, path):
        activity, properties = new_activity(self.process), {"httpContext.TraceIdentifier": f"0HN:{next(self.ids)}"}
        self.source.write("RequestStart", activity, method=method, path=path)
        self.write(f"{HOSTING}.BeginRequest", activity, properties)
        return activity, properties

    def stop(self, request, status):
        activity, properties = request
        self.write(f"{HOSTING}.EndRequest", activity, properties | {"httpContext.Response.StatusCode": str(status)})
        self.source.write("RequestStop", activity)


class Calls:
    EVENTS = {
        "RequestStart": {"scheme": str, "host": str, "port": int, "pathAndQuery": str},
        "RequestStop": {"statusCode": int},
        "RequestFailed": {"exceptionMessage": str},
    }

    def __init__(self, process):
        self.process = process
        self.source = process.event_source(CLIENT, self.EVENTS)
        process.host(Provider(process, TASKS))

    def start(self, host, port, path):
        activity = new_activity(self.process)
        self.source.write("RequestStart", activity, scheme="http", host=host, port=port, pathAndQuery=path)
        return activity

    def stop(self, activity, status):
        self.source.write("RequestStop", activity, statusCode=status)

    def fail(self, activity, message):
        self.source.write("RequestFailed", activity, exceptionMessage=message)
        self.stop(activity, -1)
