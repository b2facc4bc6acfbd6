using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Runtime.ExceptionServices;

namespace Store;

/// <summary>One path for each cause. Each awaits first, so that its work is not on the request's first stack.</summary>
internal static class Faults
{
    private static readonly HttpClient OneAtATime =
        new(new SocketsHttpHandler { UseProxy = false, MaxConnectionsPerServer = 1 });
    private static readonly object Gate = new();
    private static byte[][] kept = [];

    public static void Map(WebApplication app)
    {
        app.MapGet("/awaits/{depth}/{times}", (int depth, int times) => Repeat(times, () => ThroughAwaits(depth)));
        app.MapGet("/ready/{depth}/{times}", (int depth, int times) => Repeat(times, () => ThroughReadyTasks(depth)));
        app.MapGet("/hops/{depth}/{times}", (int depth, int times) => Repeat(times, () => ThroughThreads(depth)));
        app.MapGet("/rethrows/{depth}/{times}", (int depth, int times) => Repeat(times, () => ThroughCatches(depth)));
        app.MapGet("/dispatches/{depth}/{times}", (int depth, int times) => Repeat(times, () => Dispatched(depth)));
        app.MapGet("/alike/{times}", (int times) => Repeat(times, FromTwoPlaces));
        app.MapGet("/wrapped/{times}", (int times) => Repeat(times, Wrapped));
        app.MapGet("/unthrown/{times}", (int times) => Repeat(times, async () =>
            await Task.FromException(new TimeoutException("the shelf did not answer"))));

        app.MapGet("/pool/{milliseconds}", (int milliseconds) => Task.WhenAll(
            OneAtATime.GetAsync($"{app.Urls.First()}/slow/{milliseconds}"), OneAtATime.GetAsync($"{app.Urls.First()}/ok")));
        app.MapGet("/log/{category}/{level}", async (ILoggerFactory loggers, string category, LogLevel level) =>
        {
            await Task.Yield();
            var failure = level >= LogLevel.Error ? new TimeoutException("the \"shelf\" is \u00e9mpty") : null;
            loggers.CreateLogger(category).Log(level, failure, "order {Number} is late", 7);
        });
        app.MapGet("/lock/{milliseconds}", (int milliseconds) => Later(() => WaitForLock(milliseconds)));
        app.MapGet("/block/{milliseconds}", (int milliseconds) => Later(() => BlockOnTask(milliseconds)));
        app.MapGet("/spin/{milliseconds}", (int milliseconds) => Later(() => Spin(milliseconds)));
        app.MapGet("/allocate/{megabytes}", (int megabytes) => Later(() => Allocate(megabytes)));
        app.MapGet("/starve/{milliseconds}", (int milliseconds) => Task.WhenAll(
            Enumerable.Range(0, ThreadPool.ThreadCount + Environment.ProcessorCount + 2)
                .Select(_ => Later(() => BlockOnTask(milliseconds)))));
    }

    /// <summary>Returns the id that the kernel has for the thread that did the work.</summary>
    private static async Task<string> Later(Action work)
    {
        await Task.Delay(1);
        work();
        return Path.GetFileName(new DirectoryInfo("/proc/thread-self").LinkTarget!);
    }

    private static async Task Repeat(int times, Func<Task> work)
    {
        for (var i = 0; i < times; i++)
        {
            try
            {
                await work();
            }
            catch (Exception)
            {
                // The runtime's events are all that is wanted.
            }
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    private static void ReadShelf()
    {
        throw new TimeoutException("the shelf did not answer");
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    private static void ReadOtherShelf()
    {
        throw new TimeoutException("the shelf did not answer");
    }

    private static async Task ThroughAwaits(int depth)
    {
        if (depth == 0)
        {
            await Task.Yield();
            ReadShelf();
        }
        await ThroughAwaits(depth - 1);
    }

    private static async Task ThroughReadyTasks(int depth)
    {
        if (depth == 0)
        {
            ReadShelf();
        }
        await ThroughReadyTasks(depth - 1);
    }

    private static async Task ThroughThreads(int depth)
    {
        if (depth == 0)
        {
            ReadShelf();
        }
        await Task.Run(() => ThroughThreads(depth - 1)).ConfigureAwait(ConfigureAwaitOptions.ForceYielding);
    }

    private static Task ThroughCatches(int depth)
    {
        if (depth == 0)
        {
            ReadShelf();
        }
        try
        {
            return ThroughCatches(depth - 1);
        }
        catch (TimeoutException)
        {
            throw;
        }
    }

    private static Task Dispatched(int depth)
    {
        if (depth == 0)
        {
            ReadShelf();
        }
        try
        {
            return Dispatched(depth - 1);
        }
        catch (TimeoutException failure)
        {
            ExceptionDispatchInfo.Throw(failure);
            return Task.CompletedTask;
        }
    }

    private static Task FromTwoPlaces()
    {
        try
        {
            ReadShelf();
        }
        catch (TimeoutException)
        {
            // The second shelf is tried instead.
        }
        ReadOtherShelf();
        return Task.CompletedTask;
    }

    private static async Task Wrapped()
    {
        try
        {
            await ThroughAwaits(2);
        }
        catch (TimeoutException failure)
        {
            throw new InvalidOperationException("out of stock", failure);
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    private static void WaitForLock(int milliseconds)
    {
        var isHeld = false;
        var waiter = Thread.CurrentThread;
        new Thread(() =>
        {
            lock (Gate)
            {
                Volatile.Write(ref isHeld, true);
                SpinWait.SpinUntil(() => waiter.ThreadState.HasFlag(System.Threading.ThreadState.WaitSleepJoin));
                Thread.Sleep(milliseconds);
            }
        }).Start();
        while (!Volatile.Read(ref isHeld))
        {
            Thread.Yield();
        }
        lock (Gate)
        {
            Debug.Assert(Monitor.IsEntered(Gate));
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization)]
    private static void BlockOnTask(int milliseconds)
    {
        Task.Delay(milliseconds).Wait();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    private static void Spin(int milliseconds)
    {
        for (var watch = Stopwatch.StartNew(); watch.ElapsedMilliseconds < milliseconds;)
        {
            Thread.SpinWait(1000);
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    private static void Allocate(int megabytes)
    {
        kept = [.. Enumerable.Range(0, megabytes * 256).Select(_ => new byte[4096])];
        GC.Collect();
        GC.KeepAlive(kept);
    }
}
