using System.Reflection;
using System.Runtime.InteropServices;
using Microsoft.Diagnostics.Tracing;
using Microsoft.Diagnostics.Tracing.Parsers;
using Microsoft.Diagnostics.Tracing.Parsers.Clr;

namespace ReferenceReader;

/// <summary>
/// Gives single ETW records to TraceEvent's parsers for the kernel and the .NET runtime. TraceEvent opens .etl files
/// only on Windows, so the records go in through its internal members, as ProcessTrace's would.
/// </summary>
internal sealed unsafe class EtwRecords : IDisposable
{
    private const int HeaderSize = 80, LengthOffset = 86, PayloadOffset = 96, RecordSize = 112;
    private const int Room = 1 << 24; // TraceEvent follows a 16-bit count without checking it.
    private const BindingFlags Hidden = BindingFlags.Instance | BindingFlags.NonPublic;

    private static readonly MethodInfo Lookup = typeof(TraceEventDispatcher).GetMethod("Lookup", Hidden)!;
    private static readonly MethodInfo Fixup = typeof(TraceEvent).GetMethod("FixupData", Hidden)!;

    private readonly byte* record = (byte*)NativeMemory.AllocZeroed(RecordSize + Room);
    private readonly EventPipeEventSource source;

    /// <param name="anyNettrace">Only gives the parsers a source to belong to.</param>
    public EtwRecords(string anyNettrace)
    {
        source = new EventPipeEventSource(anyNettrace);
        TraceEventParser[] parsers =
        [
            new KernelTraceEventParser(source, KernelTraceEventParser.ParserTrackingOptions.None),
            new SymbolTraceEventParser(source),
            source.Clr,
            new ClrRundownTraceEventParser(source),
            new ClrPrivateTraceEventParser(source),
        ];
        foreach (TraceEventParser parser in parsers)
        {
            parser.All += _ => { };
        }
    }

    /// <summary>Takes an EVENT_HEADER and its payload. The result lasts until the next call.</summary>
    public TraceEvent Decode(ReadOnlySpan<byte> bytes)
    {
        new Span<byte>(record + RecordSize, ushort.MaxValue).Clear();
        bytes[..HeaderSize].CopyTo(new Span<byte>(record, HeaderSize));
        bytes[HeaderSize..].CopyTo(new Span<byte>(record + RecordSize, Room));
        *(ushort*)(record + LengthOffset) = (ushort)(bytes.Length - HeaderSize);
        *(byte**)(record + PayloadOffset) = record + RecordSize;
        var decoded = (TraceEvent)Lookup.Invoke(source, [Pointer.Box(record, Lookup.GetParameters()[0].ParameterType)])!;
        if (decoded.IsClassicProvider)
        {
            Fixup.Invoke(decoded, null); // Takes the process and thread from the payload.
        }
        return decoded;
    }

    public void Dispose()
    {
        source.Dispose();
        NativeMemory.Free(record);
    }
}
