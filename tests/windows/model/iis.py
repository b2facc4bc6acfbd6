"""IIS and .NET Framework, neither of which runs under Wine. The events' ids and fields are from Microsoft's sources.
No manifest of IIS is public, so its layout is that of its classic events."""

import struct
import uuid

from harness import etl_files as etl
from windows.model.providers import EventSource

IIS = uuid.UUID("de4649c9-15e8-4fea-9d85-1cdda520c334")
FRAMEWORK = uuid.UUID("8e9f5090-2d75-4d03-8a81-e5afbf85daf1")
TYPES = {
    "GUID": lambda value: value.bytes_le,
    "UnicodeString": etl.wide,
    "AnsiString": lambda value: value.encode() + b"\0",
    "Int32": struct.Struct("<i").pack,
    "Int64": struct.Struct("<q").pack,
    "Boolean": struct.Struct("<I").pack,
}
RELATED_ITEM = 1


class Source(EventSource):
    """`events` gives each id's level, keywords and fields, as "Name:Type Name:Type"."""

    def __init__(self, process, name, events, guid=None):
        self.layouts = {number: [field.split(":") for field in each[2].split()] for number, each in events.items()}
        body = "".join(
            f'<event value="{number}" symbol="Event{number}" template="t{number}"/><template tid="t{number}">'
            + "".join(f'<data name="{field}" inType="win:{kind}"/>' for field, kind in fields)
            + "</template>"
            for number, fields in self.layouts.items()
        )
        super().__init__(process, guid or etl.provider_guid(name), etl.manifest_xml(name, body, guid), events)
        process.host(self)

    def write(self, number, *values, **parts):
        payload = b"".join(TYPES[kind](value) for (_, kind), value in zip(self.layouts[number], values))
        level, keywords = self.events[number][:2]
        self.write_record(id=number, level=level, keywords=keywords, payload=payload, **parts)


class Worker:
    """A w3wp.exe. With `has_tracing`, IIS's feature of that name is installed."""

    def __init__(self, process, has_tracing=True):
        self.process = process
        start = "ContextId:GUID SiteId:Int32 AppPoolId:UnicodeString RequestURL:UnicodeString RequestVerb:AnsiString"
        stop = "ContextId:GUID BytesSent:Int32 HttpStatus:Int32"
        pipeline = {1: (1, 0, start), 2: (1, 0, stop), 30: (4, 0x100, "ContextId:GUID")}
        self.iis = Source(process, "Microsoft-Windows-IIS", pipeline, IIS) if has_tracing else None
        started = "HttpVerb:UnicodeString FullUrl:UnicodeString RequestCorrelationId:GUID"
        self.aspnet = Source(process, "Microsoft-Windows-ASPNET", {1: (4, 0, ""), 2: (4, 0, started), 3: (4, 0, "")})
        calls = {
            140: (4, 0x4, "id:Int64 uri:UnicodeString success:Boolean synchronous:Boolean"),
            141: (4, 0x4, "id:Int64 success:Boolean synchronous:Boolean statusCode:Int32"),
        }
        self.calls = Source(process, "System.Diagnostics.Eventing.FrameworkEventSource", calls, FRAMEWORK)
        commands = {
            1: (4, 0x1, "objectId:Int32 dataSource:UnicodeString database:UnicodeString commandText:UnicodeString"),
            2: (4, 0x1, "objectId:Int32 compositeState:Int32 sqlExceptionNumber:Int32"),
        }
        self.sql = Source(process, "Microsoft-AdoNet-SystemData", commands)

    def start(self, method, path, is_managed=True):
        context, own = uuid.uuid4(), uuid.uuid4()
        if self.iis:
            self.iis.write(1, context, 1, "Pool", f"http://shop.example:80{path}", method, activity=context)
            self.iis.write(30, context, activity=context)
            self.iis.write(2, context, activity=context)  # The short kind, which ends nothing.
        if is_managed:
            self.aspnet.write(1, activity=context, items=[(RELATED_ITEM, own.bytes_le)])
            self.aspnet.write(2, method, path, own, activity=uuid.uuid4())  # As .NET 4.6 does while ids flow.
        return context, is_managed and own

    def stop(self, request, status):
        context, own = request
        if own:
            self.aspnet.write(3, activity=own)
        if self.iis:
            self.iis.write(2, context, 0, status, activity=context)
