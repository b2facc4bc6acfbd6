// What the shop does when nothing is wrong. None of it may be blamed for a fault.
using System.Diagnostics;
using System.Runtime.CompilerServices;
using Npgsql;

namespace Acme;

static class World
{
    static CancellationTokenSource mending = new();

    public static HttpClient Http { get; private set; } = null!;
    public static Uri Partner { get; private set; } = null!;
    public static string ConnectionString { get; private set; } = "";
    public static NpgsqlDataSource Database { get; private set; } = null!;
    public static string Folder { get; private set; } = "";
    public static ILoggerFactory Logs { get; private set; } = null!;

    public static void Open(string partner, string database, string folder, ILoggerFactory logs)
    {
        (Partner, ConnectionString, Folder, Logs) = (new Uri(partner), database, folder, logs);
        Http = new HttpClient(new SocketsHttpHandler { UseProxy = false }) { BaseAddress = Partner };
        Database = NpgsqlDataSource.Create(database);
    }

    // One process has many faults, one after another. Each lasts until it is mended.
    public static CancellationToken Mended => mending.Token;

    public static void Mend() => Interlocked.Exchange(ref mending, new()).Cancel();

    public static void Background(Action work) => new Thread(work.Invoke) { IsBackground = true }.Start();

    public static long In(double seconds) => Stopwatch.GetTimestamp() + (long)(seconds * Stopwatch.Frequency);

    // Inlined, so that its time is its caller's.
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static double Compute(double seconds)
    {
        double sum = 0;
        var mended = Mended;
        for (long end = In(seconds); Stopwatch.GetTimestamp() < end && !mended.IsCancellationRequested;)
        {
            for (int i = 1; i < 20_000; i++)
            {
                sum += Math.Sqrt(i + sum * 1e-9);
            }
        }
        return sum;
    }
}

static class Catalog
{
    public static string Browse() => string.Join(',', Enumerable.Range(0, 200).Select(each => $"item {each}"));

    public static async Task<string> Stock() => await World.Http.GetStringAsync("/stock");

    public static async Task<string> Relay(string path) => await World.Http.GetStringAsync("/" + path, World.Mended);

    public static async Task<string> Reviews()
    {
        await Task.Delay(30);
        return "five stars";
    }

    public static async Task<string> Rows()
    {
        await using var command = World.Database.CreateCommand("SELECT count(*) FROM pg_class");
        return $"{await command.ExecuteScalarAsync()}";
    }
}

static class Innocent
{
    static readonly object Counters = new();
    static readonly SemaphoreSlim Jobs = new(0);

    public static void Start()
    {
        Repeat(() => Aggregate(), 90);
        Repeat(() => Aggregate(), 90);
        Repeat(Count, 20);
        Repeat(Count, 20);
        Repeat(Probe, 150);
        Repeat(Grumble, 400);
        World.Background(AwaitJobs);
        _ = Task.Run(Subscribe);
    }

    static void Repeat(Action work, int pause) => World.Background(() =>
    {
        for (; ; Thread.Sleep(pause))
        {
            work();
        }
    });

    [MethodImpl(Planted.Own)]
    static double Aggregate() => World.Compute(0.008);

    static void Count()
    {
        lock (Counters)
        {
            Thread.Sleep(15);
        }
    }

    static void Probe()
    {
        try
        {
            _ = int.Parse("unset");
        }
        catch (FormatException)
        {
        }
    }

    static void Grumble() => World.Logs.CreateLogger("Acme.Innocent").LogWarning("The cache is cold");

    static void AwaitJobs() => Jobs.Wait();

    // A long poll, which is always under way.
    static async Task Subscribe()
    {
        for (; ; )
        {
            await World.Http.GetStringAsync("/subscribe?wait=3");
        }
    }
}
