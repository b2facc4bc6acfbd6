// The faults that the analysers were written against.
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Text.RegularExpressions;

namespace Acme;

static class Planted
{
    // Keeps a method in the stack, with what it inlines.
    public const MethodImplOptions Own = MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization;
    // Keeps a method in the stack even when it ends with a call.
    public const MethodImplOptions Kept = MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization;
    public const int Long = 60;

    public static void Map(WebApplication app)
    {
        app.MapGet("/report", Reports.Monthly);
        app.MapGet("/search", Search.Validate);
        app.MapGet("/reindex", () => World.Background(() => Indexer.Rebuild()));
        app.MapGet("/refresh", Prices.BeginRefresh);
        app.MapGet("/checkout", Checkout.Total);
        app.MapGet("/compact", Sessions.BeginCompact);
        app.MapGet("/login", Sessions.Touch);
        app.MapGet("/debit", Accounts.Debit);
        app.MapGet("/credit", Accounts.Credit);
        app.MapGet("/legacy", Legacy.Poll);
        app.MapGet("/export", Exports.Admit);
        app.MapGet("/profile", Profiles.Load);
        app.MapGet("/ship", Shipping.Quote);
        app.MapGet("/pay", Payments.Charge);
        app.MapGet("/tax/hold", Taxes.Hold);
        app.MapGet("/tax", Taxes.Rate);
        app.MapGet("/history", Orders.History);
        app.MapGet("/lines", Orders.Lines);
        app.MapGet("/invoice", Invoices.ReadTemplate);
        app.MapGet("/graph", Graph.Build);
        app.MapGet("/trim", Graph.Trim);
        app.MapGet("/thumbnails", () => World.Background(Thumbnails.Resize));
        app.MapGet("/audit", () => World.Background(Audit.Remember));
        app.MapGet("/coupon", Coupons.Apply);
        app.MapGet("/mail", Mailer.Send);
        app.MapGet("/nightly", () => World.Background(Nightly.Settle));
        app.MapGet("/ledger", Ledger.Verify);
        app.MapGet("/tree", () => Tree.Depth(0));
        app.MapGet("/codec", Codec.Decode);
        app.MapGet("/approval", Approvals.Await);
        app.MapGet("/resize", Batch.Work);
    }
}

static class Reports
{
    public static async Task<double> Monthly()
    {
        await Task.Delay(5);
        return Render();
    }

    [MethodImpl(Planted.Own)]
    static double Render() => World.Compute(Planted.Long);
}

static class Search
{
    [MethodImpl(Planted.Kept)]
    public static bool Validate() => Regex.IsMatch(new string('a', 40) + "!", @"^(\w+\s?)*$");
}

static class Indexer
{
    [MethodImpl(Planted.Own)]
    public static double Rebuild() => World.Compute(Planted.Long);
}

static class Prices
{
    static readonly object Table = new();
    static readonly ManualResetEventSlim Held = new();

    public static void BeginRefresh()
    {
        World.Background(Refresh);
        Held.Wait();
    }

    [MethodImpl(Planted.Kept)]
    static void Refresh()
    {
        lock (Table)
        {
            Held.Set();
            Task.WaitAny(World.Http.GetStringAsync("/feed?wait=60", World.Mended));
        }
    }

    [MethodImpl(Planted.Kept)]
    public static int Lookup()
    {
        lock (Table)
        {
            return 42;
        }
    }
}

static class Checkout
{
    [MethodImpl(Planted.Kept)]
    public static int Total() => Prices.Lookup() + 1;
}

static class Sessions
{
    static readonly object Store = new();
    static readonly ManualResetEventSlim Held = new();

    public static void BeginCompact()
    {
        World.Background(() => Compact());
        Held.Wait();
    }

    [MethodImpl(Planted.Own)]
    static double Compact()
    {
        lock (Store)
        {
            Held.Set();
            return World.Compute(Planted.Long);
        }
    }

    [MethodImpl(Planted.Kept)]
    public static string Touch()
    {
        lock (Store)
        {
            return "welcome";
        }
    }
}

static class Accounts
{
    static readonly object From = new(), To = new();
    static readonly Barrier Both = new(2);

    [MethodImpl(Planted.Kept)]
    public static void Debit()
    {
        lock (From)
        {
            Both.SignalAndWait();
            Monitor.Enter(To);
        }
    }

    [MethodImpl(Planted.Kept)]
    public static void Credit()
    {
        lock (To)
        {
            Both.SignalAndWait();
            Monitor.Enter(From);
        }
    }
}

static class Legacy
{
    [MethodImpl(Planted.Kept)]
    public static void Poll() => Thread.Sleep(Planted.Long * 1000);
}

static class Exports
{
    static readonly SemaphoreSlim Slots = new(0);

    [MethodImpl(Planted.Kept)]
    public static void Admit() => Slots.Wait(World.Mended);
}

static class Profiles
{
    [MethodImpl(Planted.Kept)]
    public static string Load() => Fetch().Result;

    static async Task<string> Fetch()
    {
        for (int i = 0; i < 10; i++)
        {
            await Task.Delay(20);
        }
        return "profile";
    }
}

static class Shipping
{
    public static async Task<string> Quote() => await World.Http.GetStringAsync("/quote?wait=60", World.Mended);
}

static class Payments
{
    public static async Task Charge()
    {
        var mended = World.Mended;
        while (!(await World.Http.GetAsync("/charge?status=503&wait=0.02", mended)).IsSuccessStatusCode)
        {
            await Task.Delay(30);
        }
    }
}

static class Taxes
{
    static readonly HttpClient Narrow = new(new SocketsHttpHandler { UseProxy = false, MaxConnectionsPerServer = 1 });
    static readonly List<HttpResponseMessage> Forgotten = [];

    // The response is never read or disposed, so its connection never returns to the pool.
    public static async Task Hold() => Forgotten.Add(
        await Narrow.GetAsync(new Uri(World.Partner, "/tables?size=90000"), HttpCompletionOption.ResponseHeadersRead));

    public static async Task<string> Rate() => await Narrow.GetStringAsync(new Uri(World.Partner, "/rate"), World.Mended);
}

static class Orders
{
    public static async Task History()
    {
        await using var command = World.Database.CreateCommand("SELECT pg_sleep(20) AS order_history");
        await command.ExecuteScalarAsync(World.Mended);
    }

    public static async Task Lines()
    {
        var mended = World.Mended;
        for (int line = 0; !mended.IsCancellationRequested; line++)
        {
            await using var command = World.Database.CreateCommand("SELECT pg_sleep(0.002), $1 AS order_line");
            command.Parameters.AddWithValue(line);
            await command.ExecuteScalarAsync();
        }
    }
}

static class Invoices
{
    // A named pipe that nobody writes to.
    [MethodImpl(Planted.Kept)]
    public static string ReadTemplate() => File.ReadAllText(Path.Combine(World.Folder, "template.html"));
}

static class Graph
{
    sealed class Node(Node? next)
    {
        public Node? Next => next;
    }

    static Node? head;

    public static void Build()
    {
        for (int i = 0; i < 4_000_000; i++)
        {
            head = new Node(head);
        }
    }

    [MethodImpl(Planted.Kept)]
    public static void Trim()
    {
        for (var mended = World.Mended; !mended.IsCancellationRequested; Thread.Sleep(100))
        {
            GC.Collect(2, GCCollectionMode.Forced, blocking: true, compacting: true);
        }
    }
}

static class Thumbnails
{
    public static byte[]? Last { get; private set; }

    [MethodImpl(Planted.Kept)]
    public static void Resize()
    {
        System.Runtime.GCSettings.LatencyMode = System.Runtime.GCLatencyMode.Batch;
        for (var mended = World.Mended; !mended.IsCancellationRequested; Thread.Sleep(5))
        {
            Last = new byte[4 << 20];
        }
    }
}

static class Audit
{
    static readonly List<char[]> Entries = [];

    [MethodImpl(Planted.Kept)]
    public static void Remember()
    {
        for (int i = 0; i < 12_000; i++)
        {
            Entries.Add(new char[20_000]);
            Array.Fill(Entries[^1], 'x');
            if (i % 30 == 0)
            {
                Thread.Sleep(10);
            }
        }
    }
}

static class Coupons
{
    public static async Task<int> Apply()
    {
        await Task.Delay(200);
        return Discount("SPRING");
    }

    [MethodImpl(Planted.Kept)]
    static int Discount(string code) => new Dictionary<string, int>()[code];
}

static class Mailer
{
    [MethodImpl(Planted.Kept)]
    public static void Send() => World.Logs.CreateLogger("Acme.Mailer").LogError("The relay refused {Count} messages", 3);
}

static class Nightly
{
    [MethodImpl(Planted.Kept)]
    public static void Settle() => throw new InvalidOperationException("the batch is already closed");
}

static class Ledger
{
    [MethodImpl(Planted.Kept)]
    public static void Verify() => Environment.FailFast("the ledger does not balance");
}

static class Tree
{
    [MethodImpl(Planted.Kept)]
    public static int Depth(int level) => level < 0 ? 0 : Depth(level + 1) + 1;
}

static class Codec
{
    [DllImport("libc", EntryPoint = "strlen")]
    static extern nint Length(nint text);

    [MethodImpl(Planted.Kept)]
    public static long Decode(bool broken) => Length(broken ? 8 : Marshal.StringToHGlobalAnsi("frame"));
}

static class Approvals
{
    public static async Task Await() => await new TaskCompletionSource().Task;
}

static class Batch
{
    // A fixed amount of work, which is slow only when the thread gets no CPU.
    [MethodImpl(Planted.Own)]
    public static double Work()
    {
        double sum = 0;
        for (int i = 1; i < 20_000_000; i++)
        {
            sum += Math.Sqrt(i + sum * 1e-9);
        }
        return sum;
    }
}
