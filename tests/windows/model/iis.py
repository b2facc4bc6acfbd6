"""IIS and .NET Framework, neither of which runs under Wine. The events' ids and fields are from Microsoft's sources.

IIS's ids, version, levels and field names are those of its manifest on Server 2008 R2, as nasbench/EVTX-ETW-Resources
lists it. That list has no types, so those are from IIS's classic events. PerfView reads a context before them."""

import struct
import uuid

from harness import etl_files as etl
from windows.model.providers import EventSource, Provider

IIS = uuid.UUID("de4649c9-15e8-4fea-9d85-1cdda520c334")
FRAMEWORK = uuid.UUID("8e9f5090-2d75-4d03-8a81-e5afbf85daf1")
TYPES = {
    "GUID": lambda value: value.bytes_le,
    "UnicodeString": etl.wide,
    "AnsiString": lambda value: value.encode() + b"\0",
    "UInt16": struct.Struct("<H").pack,
    "Int32": struct.Struct("<i").pack,
    "Int64": struct.Struct("<q").pack,
    "Boolean": struct.Struct("<I").pack,
}
IN_TYPES = {"UnicodeString": 1, "AnsiString": 2, "UInt16": 6, "Int32": 7, "Int64": 9, "GUID": 15}
RELATED_ITEM = 1
PIPELINE = {
    1: (
        0,
        "SiteId:Int32 AppPoolId:UnicodeString ConnId:Int64 RawConnId:Int64 RequestURL:UnicodeString "
        "RequestVerb:AnsiString",
    ),
    2: (0, "BytesSent:Int32 BytesReceived:Int32 HttpStatus:Int32 HttpSubStatus:UInt16"),
    10: (0, "FileName:UnicodeString"),
    30: (4, "PhysicalPath:UnicodeString AccessPerms:Int32"),
}


class Tracing(Provider):
    """IIS's own provider. It is installed, so it sends no manifest, and only TDH can describe its events."""

    def __init__(self, process):
        super().__init__(process, IIS)
        self.layouts = {
            number: [field.split(":") for field in f"ContextId:GUID {fields}".split()]
            for number, (_, fields) in PIPELINE.items()
        }
        descriptions = [
            etl.event_info("Microsoft-Windows-IIS", IIS, number, "", 1, {name: IN_TYPES[kind] for name, kind in fields})
            for number, fields in self.layouts.items()
        ]
        process.etw.register("Microsoft-Windows-IIS", IIS, descriptions=descriptions)
        process.host(self)

    def write(self, number, *values):
        payload = b"".join(TYPES[kind](value) for (_, kind), value in zip(self.layouts[number], values))
        self.write_record(id=number, version=1, level=PIPELINE[number][0], payload=payload, activity=values[0])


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
        self.iis = Tracing(process) if has_tracing else None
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
            self.iis.write(1, context, 1, "Pool", 7, 0, f"http://shop.example:80{path}", method)
            self.iis.write(10, context, "C:\\site")
            self.iis.write(30, context, "C:\\site", 1)
            self.iis.write(2, context)  # The short kind, which ends nothing.
        if is_managed:
            self.aspnet.write(1, activity=context, items=[(RELATED_ITEM, own.bytes_le)])
            self.aspnet.write(2, method, path, own, activity=uuid.uuid4())  # As .NET 4.6 does while ids flow.
        return context, is_managed and own

    def stop(self, request, status):
        context, own = request
        if own:
            self.aspnet.write(3, activity=own)
        if self.iis:
            self.iis.write(2, context, 0, 0, status, 0)
