// The faults that were written after the analysers.
using System.Collections.Concurrent;
using System.Runtime.CompilerServices;
using Npgsql;

namespace Acme;

static class Later
{
    public static void Map(WebApplication app)
    {
        app.MapGet("/ticket", Tickets.Issue);
        app.MapGet("/transfers", Transfers.Begin);
        app.MapGet("/balance", Transfers.Balance);
        app.MapGet("/subscribers", Newsletter.Count);
        app.MapGet("/recount", Inventory.BeginRecount);
        app.MapGet("/available", Inventory.Available);
        app.MapGet("/enrol", Loyalty.Enrol);
        app.MapGet("/points", Loyalty.Points);
        app.MapGet("/screen", Fraud.Screen);
        app.MapGet("/reload", Rates.BeginReload);
        app.MapGet("/convert", Rates.Convert);
        app.MapGet("/notify", Outbox.Enqueue);
        app.MapGet("/watch", () => World.Background(Watchers.Attach));
    }
}

// No one holds the lock for long, but all need it.
static class Tickets
{
    static readonly object Printer = new();

    [MethodImpl(Planted.Kept)]
    public static Task Issue() => Task.Factory.StartNew(Print, TaskCreationOptions.LongRunning);

    [MethodImpl(Planted.Kept)]
    static void Print()
    {
        lock (Printer)
        {
            Thread.Sleep(200);
        }
    }
}

// Three jobs deadlock. The request only wants one of their locks.
static class Transfers
{
    static readonly object[] Books = [new(), new(), new()];
    static readonly Barrier All = new(4);

    public static void Begin()
    {
        foreach (int book in Enumerable.Range(0, 3))
        {
            World.Background(() => Move(book));
        }
        All.SignalAndWait();
    }

    [MethodImpl(Planted.Kept)]
    static void Move(int book)
    {
        lock (Books[book])
        {
            All.SignalAndWait();
            Monitor.Enter(Books[(book + 1) % 3]);
        }
    }

    [MethodImpl(Planted.Kept)]
    public static int Balance()
    {
        lock (Books[0])
        {
            return 0;
        }
    }
}

// Quadratic work, on another thread than the request's, inside the framework.
static class Newsletter
{
    public static async Task<int> Count() => await Task.Run(Deduplicate);

    [MethodImpl(Planted.Kept)]
    static int Deduplicate()
    {
        var seen = new List<string>();
        for (var mended = World.Mended; !mended.IsCancellationRequested;)
        {
            var address = $"reader{seen.Count:D9}@example.com";
            if (!seen.Contains(address))
            {
                seen.Add(address);
            }
        }
        return seen.Count;
    }
}

static class Inventory
{
    static readonly object Shelves = new();
    static readonly ManualResetEventSlim Held = new();

    public static void BeginRecount()
    {
        World.Background(Recount);
        Held.Wait();
    }

    [MethodImpl(Planted.Kept)]
    static void Recount()
    {
        using var command = World.Database.CreateCommand("SELECT pg_sleep(30) AS recount");
        lock (Shelves)
        {
            Held.Set();
            command.ExecuteScalar();
        }
    }

    [MethodImpl(Planted.Kept)]
    public static int Available()
    {
        lock (Shelves)
        {
            return 7;
        }
    }
}

// Enrol never gives its connection back.
static class Loyalty
{
    static readonly NpgsqlDataSource Small = NpgsqlDataSource.Create(World.ConnectionString + ";Maximum Pool Size=2");
    static readonly List<NpgsqlConnection> Forgotten = [];

    public static void Enrol() => Forgotten.Add(Small.OpenConnection());

    [MethodImpl(Planted.Kept)]
    public static int Points()
    {
        using var connection = Small.OpenConnection();
        return connection.ProcessID;
    }
}

// The service that it calls is failing.
static class Fraud
{
    public static async Task<string> Screen() => await World.Http.GetStringAsync("/score?status=502");
}

static class Rates
{
    static readonly ReaderWriterLockSlim Table = new();
    static readonly ManualResetEventSlim Held = new();

    public static void BeginReload()
    {
        World.Background(Reload);
        Held.Wait();
    }

    [MethodImpl(Planted.Kept)]
    static void Reload()
    {
        Table.EnterWriteLock();
        Held.Set();
        World.Mended.WaitHandle.WaitOne();
        Table.ExitWriteLock();
    }

    [MethodImpl(Planted.Kept)]
    public static int Convert()
    {
        Table.EnterReadLock();
        Table.ExitReadLock();
        return 3;
    }
}

// A bounded queue whose consumer has died.
static class Outbox
{
    static readonly BlockingCollection<string> Messages = new(1) { "first" };

    [MethodImpl(Planted.Kept)]
    public static void Enqueue() => Messages.Add("next", World.Mended);
}

// Small objects that a static event keeps alive.
static class Watchers
{
    sealed class Watcher
    {
        readonly long[] seen = new long[250];

        public void Tell() => seen[0]++;
    }

    static readonly List<Action> Changed = [];

    [MethodImpl(Planted.Kept)]
    public static void Attach()
    {
        for (int i = 0; i < 150_000; i++)
        {
            Changed.Add(new Watcher().Tell);
            if (i % 1000 == 0)
            {
                Thread.Sleep(10);
            }
        }
    }
}
