using System.Diagnostics;
using System.Globalization;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Orders;

/// <summary>
/// An application to trace. It prints "ready PID", obeys its arguments and then the lines of its standard input,
/// and prints "done" after each. Events are numbered from 1 across commands.
/// </summary>
internal static class Program
{
    private static readonly OrdersSource Log = OrdersSource.Log;
    private static long s_ticks;
    private static long s_requests;
    private static long s_charges;

    private static void Main(string[] arguments)
    {
        Log.Note("started");
        _ = BillingSource.Log.IsEnabled();
        Console.WriteLine($"ready {Environment.ProcessId}");
        foreach (string line in arguments.Concat(InputLines()))
        {
            Obey(line.Split(' '));
            Console.WriteLine("done");
        }
    }

    private static IEnumerable<string> InputLines()
    {
        while (Console.ReadLine() is { } line)
        {
            yield return line;
        }
    }

    private static void Obey(string[] words)
    {
        int Number(int index, int otherwise = 0) =>
            index < words.Length ? int.Parse(words[index], CultureInfo.InvariantCulture) : otherwise;
        string rest = string.Join(' ', words[1..]);
        Action action = words[0] switch
        {
            "ticks" => () => Repeat(Number(1), Number(2), Tick), // COUNT [A-SECOND]
            "padded" => () => Padded(Number(1), Number(2), Number(3)), // COUNT CHARACTERS [A-SECOND]
            "threads" => () => OnThreads(Number(1), () => Repeat(Number(2), Number(3), Tick)), // THREADS COUNT [A-SECOND]
            "background" => () => new Thread(() => Obey(words[1..])) { IsBackground = true }.Start(), // COMMAND...
            "fail" => () => Fail(Number(1)), // CODE
            "note" => () => Log.Note(rest), // TEXT
            "charge" => () => BillingSource.Log.Charged(++s_charges),
            "pairs" => () => OnThreads(Number(3, 1), () => Repeat(Number(1), 0, () => Request(Number(2)))), // COUNT MS [THREADS]
            "awaited" => () => Task.WaitAll([.. Enumerable.Range(0, Number(1)).Select(_ => AwaitedRequest(Number(2)))]), // COUNT MS
            "hang" => () => Task.Run(() => Log.RequestStart(Interlocked.Increment(ref s_requests), "/hang")).Wait(),
            "syscall" => () => SystemCallBetweenNotes(),
            "types" => () => WriteEveryType(),
            "throw" => () => Repeat(Number(1, 1), 0, ThrowAndCatch), // [COUNT]
            "gc" => () => GC.Collect(),
            "collections" => () => Console.WriteLine(GC.CollectionCount(0)),
            "contend" => () => Contend(Number(1)), // MS
            "sleep" => () => Thread.Sleep(Number(1)), // MS
            "child" => () => RunChild(rest), // COMMAND...
            "crash" => () => throw new InvalidOperationException("the orders are corrupt"),
            "source" => () => new System.Diagnostics.Tracing.EventSource(rest).Dispose(), // NAME
            "failfast" => () => Environment.FailFast(rest), // TEXT
            "overflow" => () => Descend(0),
            "segfault" => () => Marshal.WriteInt32(Copy(0, 8, 64), 0),
            "exit" => () => Environment.Exit(Number(1)), // [STATUS]
            _ => throw new ArgumentException($"unknown command {words[0]}"),
        };
        action();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    private static long Descend(long depth) => depth < 0 ? 0 : Descend(depth + 1) + 1;

    private static void Tick() => Log.Tick(Interlocked.Increment(ref s_ticks));

    private static void Padded(int count, int characters, int perSecond)
    {
        string padding = new('x', characters);
        Repeat(count, perSecond, () => Log.Padded(Interlocked.Increment(ref s_ticks), padding));
    }

    /// <summary>Time lost to a stall is not made up for in a burst. A rate of 0 is flat out.</summary>
    private static void Repeat(int count, int perSecond, Action action)
    {
        var clock = Stopwatch.StartNew();
        int burst = Math.Max(1, perSecond / 1000);
        double due = 0;
        for (int done = 1; done <= count; done++)
        {
            action();
            if (perSecond > 0 && done % burst == 0)
            {
                double now = clock.Elapsed.TotalMilliseconds;
                due = Math.Max(due + (1000.0 * burst / perSecond), now - 20);
                if (due - now >= 1)
                {
                    Thread.Sleep((int)(due - now));
                }
            }
        }
    }

    private static void OnThreads(int count, Action action)
    {
        List<Thread> threads = [.. Enumerable.Range(0, count).Select(_ => new Thread(() => action()))];
        threads.ForEach(thread => thread.Start());
        threads.ForEach(thread => thread.Join());
    }

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization)]
    private static void Fail(int code) => Log.Failed(code);

    private static void Request(int milliseconds)
    {
        long id = Interlocked.Increment(ref s_requests);
        Log.RequestStart(id, "/checkout");
        Thread.Sleep(milliseconds);
        Log.RequestStop(id);
    }

    private static async Task AwaitedRequest(int milliseconds)
    {
        long id = Interlocked.Increment(ref s_requests);
        Log.RequestStart(id, "/awaited");
        await Task.Delay(milliseconds);
        Log.RequestStop(id);
    }

    private static void SystemCallBetweenNotes()
    {
        Log.Note("before");
        _ = ParentId();
        Log.Note("after");
    }

    private static void WriteEveryType()
    {
        Log.Scalars(
            true, 200, -3, 4_000_000_000, ulong.MaxValue, 0.5f, -2.25, new Guid("01234567-89ab-cdef-0123-456789abcdef"),
            new DateTime(2020, 1, 2, 3, 4, 5, DateTimeKind.Utc), "naïve 🛒", DayOfWeek.Friday);
        Log.Blob([1, 2, 255]);
        BillingSource.Log.Basket(true, [7, -8, 9], "ann");
        BillingSource.Log.Write("Invoice", new { overdue = true, total = 12.5, customer = new { name = "bo", id = 4 } });
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    private static void ThrowAndCatch()
    {
        try
        {
            throw new TimeoutException("the warehouse did not answer");
        }
        catch (TimeoutException)
        {
        }
    }

    private static void Contend(int milliseconds)
    {
        object gate = new();
        var waiter = new Thread(() => Monitor.Enter(gate));
        lock (gate)
        {
            long before = Monitor.LockContentionCount;
            waiter.Start();
            SpinWait.SpinUntil(() => Monitor.LockContentionCount > before);
            Thread.Sleep(milliseconds);
        }
        waiter.Join();
    }

    private static void RunChild(string command)
    {
        using var child = Process.Start(Environment.ProcessPath!, [Environment.GetCommandLineArgs()[0], command, "exit"]);
        child.WaitForExit();
    }

    [DllImport("libc", EntryPoint = "getppid")]
    private static extern int ParentId();

    [DllImport("libc", EntryPoint = "memcpy")]
    private static extern nint Copy(nint to, nint from, nint size);
}
