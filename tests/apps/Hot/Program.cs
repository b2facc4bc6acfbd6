// Uses the CPU and blocks in the kinds of method that the compiler renames. It answers as Orders does.
using System.Diagnostics;
using System.Globalization;
using System.Net;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Acme;

internal static class Program
{
    private static void Main()
    {
        Console.WriteLine($"ready {Environment.ProcessId}");
        while (Console.ReadLine()?.Split(' ') is [string command, string argument])
        {
            int number = int.Parse(argument, CultureInfo.InvariantCulture);
            Action action = command switch
            {
                "burn" => () => Orders.Load(number).Wait(), // MS
                "loop" => () => Orders.Reconcile(number), // MILLIONS
                "segfault" => () => Console.WriteLine(Codec.Decode(number)), // ADDRESS
                "serve" => () => Console.WriteLine(Serve()),
                "deadlock" => Accounts.Deadlock,
                "idle" => () => Accounts.Idle(number), // THREADS
                "pauses" => () => Console.WriteLine(LongestPause(number)), // MS
                _ => throw new ArgumentException($"unknown command {command}"),
            };
            action();
            Console.WriteLine("done");
        }
    }

    private static int Serve()
    {
        WebApplicationBuilder builder = WebApplication.CreateSlimBuilder();
        builder.Logging.ClearProviders();
        builder.WebHost.ConfigureKestrel(kestrel => kestrel.Listen(IPAddress.Loopback, 0));
        WebApplication app = builder.Build();
        app.MapGet("/load/{milliseconds}", Orders.Load);
        app.Start();
        return new Uri(app.Urls.First()).Port;
    }

    private static string LongestPause(int milliseconds)
    {
        TimeSpan longest = TimeSpan.Zero, last = TimeSpan.Zero;
        for (var clock = Stopwatch.StartNew(); last.TotalMilliseconds < milliseconds;)
        {
            TimeSpan now = clock.Elapsed;
            longest = now - last > longest ? now - last : longest;
            last = now;
        }
        return longest.TotalMilliseconds.ToString(CultureInfo.InvariantCulture);
    }
}

internal static class Orders
{
    private static long s_sink;

    public static async Task Load(int milliseconds)
    {
        await Task.Yield();
        using FileStream zeros = File.OpenRead("/dev/zero");
        byte[] bytes = new byte[1 << 22];
        Action price = [MethodImpl(MethodImplOptions.NoInlining)] () => s_sink += Mix(300_000);
        for (TimeSpan end = Used() + TimeSpan.FromMilliseconds(milliseconds); Used() < end;)
        {
            for (int i = 0; i < 20; i++)
            {
                price();
                Parse();
                s_sink += Cache<string>.Get();
                s_sink += zeros.Read(bytes);
            }
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Parse() => s_sink += Mix(600_000);
    }

    // Its one call is compiled again while the loop runs.
    public static void Reconcile(int millions)
    {
        for (long i = 0; i < millions * 1_000_000L; i++)
        {
            s_sink += i % 7;
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static long Mix(int rounds)
    {
        long sum = 1;
        for (int i = 0; i < rounds; i++)
        {
            sum = (sum * 31) ^ i;
        }
        return sum;
    }

    private static TimeSpan Used() => Process.GetCurrentProcess().TotalProcessorTime;
}

internal static class Cache<T>
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    public static long Get() => Orders.Mix(150_000) + typeof(T).Name.Length;
}

internal static class Codec
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    public static long Decode(nint address) => Length(address);

    [DllImport("libc", EntryPoint = "strlen")]
    private static extern nint Length(nint text);
}

internal static class Accounts
{
    public static void Deadlock()
    {
        object first = new(), second = new();
        var bothHoldOne = new Barrier(2);
        long before = Monitor.LockContentionCount;
        new Thread(() => Transfer(first, second, bothHoldOne)) { IsBackground = true, Name = "charge" }.Start();
        new Thread(() => Transfer(second, first, bothHoldOne)) { IsBackground = true, Name = "refund" }.Start();
        SpinWait.SpinUntil(() => Monitor.LockContentionCount >= before + 2);
    }

    public static void Idle(int threads)
    {
        for (int i = 0; i < threads; i++)
        {
            new Thread(Rest) { IsBackground = true }.Start();
        }
    }

    private static void Rest() => Thread.Sleep(Timeout.Infinite);

    [MethodImpl(MethodImplOptions.NoInlining)]
    private static void Transfer(object from, object to, Barrier bothHoldOne)
    {
        lock (from)
        {
            bothHoldOne.SignalAndWait();
            lock (to)
            {
                Console.WriteLine("no deadlock");
            }
        }
    }
}
