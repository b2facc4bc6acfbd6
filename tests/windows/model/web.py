"""Simulated providers of a web service: ASP.NET Core behind the DiagnosticSource bridge, and HttpClient."""

import itertools
import struct
import uuid

from harness import etl_files as etl
from windows.model.providers import Provider

BRIDGE, CLIENT = "Microsoft-Diagnostics-DiagnosticSource", "System.Net.Http"
TASKS = uuid.UUID("2e5dba47-a3d2-4d16-8ee0-6671ffdcd7b5")
SCHEMA_ITEM, TRAITS_ITEM = 11, 12


def sized(data):
    return struct.pack("<H", 2 + len(data)) + data


def wishes(process, guid):
    with process.etw.changed:
        return [one.enabled[guid] for one in process.etw.sessions.values() if guid in one.enabled]


class Requests(Provider):
    """The bridge describes each event in the event itself, and writes only the properties that its filter names."""

    EVENTS, REQUEST = 0x2, "Microsoft.AspNetCore.Hosting.HttpRequestIn"
    SCHEMA = b"\0Event\0SourceName\0\x01EventName\0\x01Arguments\0\xd8\x02Key\0\x01Value\0\x01"

    def __init__(self, process):
        super().__init__(process, etl.provider_guid(BRIDGE))
        self.ids = itertools.count(1)

    def wanted(self, event):
        """The properties that the filter names for an event, or None if it does not name the event."""
        for wish in wishes(self.process, self.guid):
            words = wish.arguments.decode().split("\0")
            for line in dict(zip(words[::2], words[1::2])).get("FilterAndPayloadSpecs", "").split("\n"):
                name, _, properties = line.partition(":-")
                if name == f"Microsoft.AspNetCore/{event}":
                    return properties.split(";")
        return None

    def write(self, event, properties):
        if (wanted := self.wanted(event)) is None:
            return
        pairs = [etl.wide(path.split(".")[-1]) + etl.wide(properties[path]) for path in wanted if path in properties]
        payload = etl.wide("Microsoft.AspNetCore") + etl.wide(event) + struct.pack("<H", len(pairs)) + b"".join(pairs)
        items = [(TRAITS_ITEM, sized(BRIDGE.encode() + b"\0")), (SCHEMA_ITEM, sized(self.SCHEMA))]
        self.write_record(id=2, level=4, keywords=self.EVENTS, items=items, payload=payload)

    def start(self, method, path):
        trace_context = f"00-{next(self.ids):032x}-{1:016x}-00"
        request = {"Request.Method": method, "Request.Path": path, "*Activity.Id": trace_context}
        self.write(f"{self.REQUEST}.Start", request)
        return request

    def stop(self, request, status):
        self.write(f"{self.REQUEST}.Stop", request | {"Response.StatusCode": str(status)})


class Calls:
    """Its events have activity ids only while the tasks' provider is asked to make them flow."""

    FLOW_ACTIVITY_IDS = 0x80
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
        flows = any(wish.match_any & self.FLOW_ACTIVITY_IDS for wish in wishes(self.process, TASKS))
        activity = uuid.uuid4() if flows else uuid.UUID(int=0)
        self.source.write("RequestStart", activity, scheme="http", host=host, port=port, pathAndQuery=path)
        return activity

    def stop(self, activity, status):
        self.source.write("RequestStop", activity, statusCode=status)

    def fail(self, activity, message):
        self.source.write("RequestFailed", activity, exceptionMessage=message)
        self.stop(activity, -1)
