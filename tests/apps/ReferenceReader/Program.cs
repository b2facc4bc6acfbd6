using System.Globalization;
using System.Text.Json;
using Microsoft.Diagnostics.Tracing;
using Microsoft.Diagnostics.Tracing.Etlx;

namespace ReferenceReader;

/// <summary>
/// Reads a .nettrace file with Microsoft's TraceEvent: ReferenceReader FILE [--stacks | --count].
/// Prints a JSON line for each event, and then {"lost": N}; or only how many there are.
/// With --etw it answers each line of its input, an ETW record in hex and some field names, with that event.
/// </summary>
internal static class Program
{
    private static readonly StreamWriter Output = new(Console.OpenStandardOutput(), bufferSize: 1 << 16);

    private static void Main(string[] arguments)
    {
        if (arguments.Contains("--count"))
        {
            Console.WriteLine(Count(arguments[0]));
            return;
        }
        if (arguments.Contains("--etw"))
        {
            DecodeEtwRecords(arguments[0]);
            return;
        }
        int lost = arguments.Contains("--stacks") ? ReadWithStacks(arguments[0]) : Read(arguments[0]);
        Output.WriteLine(JsonSerializer.Serialize(new { lost }));
        Output.Flush();
    }

    private static void DecodeEtwRecords(string anyNettrace)
    {
        using var records = new EtwRecords(anyNettrace);
        while (Console.ReadLine()?.Split(' ') is [var hex, .. var names])
        {
            TraceEvent each = records.Decode(Convert.FromHexString(hex));
            var fields = each.PayloadNames.Intersect(names).ToDictionary(name => name, name => Plain(each.PayloadByName(name)));
            Output.WriteLine(JsonSerializer.Serialize(new { @event = each.EventName, pid = each.ProcessID, tid = each.ThreadID, fields }));
        }
        Output.Flush();
    }

    private static long Count(string path)
    {
        long count = 0;
        using var source = new EventPipeEventSource(path);
        source.AllEvents += _ => count++;
        source.Process();
        return count;
    }

    private static int Read(string path)
    {
        using var source = new EventPipeEventSource(path);
        _ = source.Clr;
        _ = new Microsoft.Diagnostics.Tracing.Parsers.Clr.ClrRundownTraceEventParser(source);
        source.Clr.All += _ => { };
        source.Dynamic.All += _ => { };
        source.AllEvents += each => Print(each, []);
        source.Process();
        return source.EventsLost;
    }

    private static int ReadWithStacks(string path)
    {
        string converted = Path.GetTempFileName();
        try
        {
            using var log = new TraceLog(TraceLog.CreateFromEventPipeDataFile(path, converted));
            foreach (TraceEvent each in log.Events)
            {
                Print(each, [.. Frames(each.CallStack())]);
            }
            return log.EventsLost;
        }
        finally
        {
            File.Delete(converted);
        }
    }

    private static IEnumerable<string> Frames(TraceCallStack? frame)
    {
        for (; frame != null; frame = frame.Caller)
        {
            yield return frame.CodeAddress.FullMethodName;
        }
    }

    private static void Print(TraceEvent each, string[] stack) => Output.WriteLine(JsonSerializer.Serialize(new
    {
        time = each.TimeStamp.ToUniversalTime().ToString("O", CultureInfo.InvariantCulture),
        provider = each.ProviderName,
        @event = each.EventName,
        id = (int)each.ID,
        pid = each.ProcessID,
        tid = each.ThreadID,
        fields = each.PayloadNames.Distinct().ToDictionary(name => name, name => Plain(each.PayloadByName(name))),
        stack,
    }));

    private static object? Plain(object? value) => value switch
    {
        null or bool or string or byte or short or ushort or int or uint or long or ulong => value,
        double real when double.IsFinite(real) => real,
        Enum choice => Convert.ToInt64(choice, CultureInfo.InvariantCulture),
        _ => Convert.ToString(value, CultureInfo.InvariantCulture),
    };
}
