using System.Diagnostics;
using System.Diagnostics.Metrics;
using System.Globalization;
using System.Runtime.CompilerServices;

namespace Quirks;

/// <summary>
/// Does what makes the runtime refuse, drop or garble events. It speaks as Orders does: "ready PID", and "done" after
/// each line of its standard input.
/// </summary>
internal static class Program
{
    private static readonly Meter Shop = new("Shop.Net");
    private static readonly Counter<int> Sales = Shop.CreateCounter<int>("sales");
    private static readonly Histogram<int> Waits = Shop.CreateHistogram<int>("wait.time");
    private static readonly DiagnosticListener Listener = new("Acme");
    private static MetricsListener? s_listener;
    private static volatile bool s_gaugeThrows;

    private static void Main()
    {
        _ = Shop.CreateObservableGauge("queue_depth", () => s_gaugeThrows ? throw new IOException("the queue is gone") : 5);
        _ = Shop.CreateObservableGauge("Shelf.Count", () => 7);
        Shop.CreateUpDownCounter<int>("stock").Add(3);
        _ = PlainSource.Log.IsEnabled() | BrokenSource.Log.IsEnabled() | DescribedSource.Log.IsEnabled();
        Console.WriteLine($"ready {Environment.ProcessId}");
        while (Console.ReadLine() is { } line)
        {
            Obey(line.Split(' '));
            Console.WriteLine("done");
        }
    }

    private static void Obey(string[] words)
    {
        int Number() => int.Parse(words[1], CultureInfo.InvariantCulture);
        Action action = words[0] switch
        {
            "culture" => () => Console.WriteLine(0.5),
            "sell" => () => Times(Number(), n => Sales.Add(1, new KeyValuePair<string, object?>("customer", n))), // TAGS
            "wait" => () => Times(Number(), n => Waits.Record(1, new KeyValuePair<string, object?>("customer", n))), // TAGS
            "gauge-throws" => () => s_gaugeThrows = words[1] == "yes",
            "listen" => () => s_listener = new MetricsListener(),
            "unlisten" => () => s_listener?.Dispose(),
            "reply" => () => PlainSource.Log.Reply(new string('x', Number()), 503), // CHARACTERS
            "throw" => () => ThrowAndCatch(new string('x', Number())), // CHARACTERS
            "ticks" => () => Times(Number(), n => PlainSource.Log.Tick(n)), // COUNT
            "nul" => () => PlainSource.Log.Reply("a\0bcd", 503),
            "described-nul" => () => DescribedSource.Log.Reply("a\0bcd", 503),
            "timed" => () => DescribedSource.Log.Timed(TimeSpan.FromSeconds(2), 503),
            "optional" => () => DescribedSource.Log.Optional(3, 503),
            "written" => () => DescribedSource.Log.Write("Written", new { took = TimeSpan.FromSeconds(2), code = 503 }),
            "diagnose" => () => Listener.Write("Checked", new Faulty()),
            "park" => () => Times(Number(), _ => new Thread(Park, 256 * 1024) { IsBackground = true }.Start()), // THREADS
            "rethrow" => () => CatchRethrown(Number()), // TIMES
            "hoard" => () => Hoard.Orders(Number()), // COUNT
            "chain" => () => Hoard.Chain(Number()), // COUNT
            "hold" => () => Hoard.OnStack(Number()), // INTEGERS
            "collections" => () => Console.WriteLine(GC.CollectionCount(2)),
            "late" => () => CompiledLate(),
            _ => throw new ArgumentException($"unknown command {words[0]}"),
        };
        action();
    }

    private static void Times(int count, Action<int> action)
    {
        for (int n = 1; n <= count; n++)
        {
            action(n);
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    private static void ThrowAndCatch(string message)
    {
        try
        {
            throw new TimeoutException(message);
        }
        catch (TimeoutException)
        {
        }
    }

    private static void CatchRethrown(int times)
    {
        try
        {
            Rethrow(times);
        }
        catch (TimeoutException)
        {
        }
    }

    private static void Rethrow(int times)
    {
        try
        {
            if (times == 1)
            {
                throw new TimeoutException("again");
            }
            Rethrow(times - 1);
        }
        catch (TimeoutException)
        {
            ThrowAndCatch("within");
            throw;
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization)]
    private static void CompiledLate() => ThrowAndCatch("late");

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization)]
    private static void Park() => Thread.Sleep(Timeout.Infinite);

    private sealed class Faulty
    {
        public string Name => throw new InvalidOperationException($"{GetType().Name} has no name");
    }
}
