using System.Diagnostics;

namespace Shop;

internal static class Faults
{
    private const int MostNodes = 40_000_000;

    private sealed class Node(Node? next)
    {
        public Node? Next { get; } = next;
    }

    /// <summary>Computes for this long. Time taken from it, as by a sampler's interrupt, comes on top.</summary>
    public static void Work(int microseconds)
    {
        var microsecond = Stopwatch.Frequency / 1_000_000;
        for (long left = microseconds * microsecond, last = Stopwatch.GetTimestamp(); left > 0;)
        {
            var now = Stopwatch.GetTimestamp();
            left -= now - last < microsecond ? now - last : 0;
            last = now;
        }
    }

    public static void ThrowAndCatch(int count)
    {
        for (var i = 0; i < count; i++)
        {
            try
            {
                throw new TimeoutException($"the warehouse did not answer ({i})");
            }
            catch (TimeoutException)
            {
                // The runtime's event is all that is wanted.
            }
        }
    }

    /// <summary>Grows the heap until a forced collection pauses for this long. Returns that pause in ms.</summary>
    public static double PauseForCollection(int milliseconds)
    {
        Node? list = null;
        var pause = TimeSpan.Zero;
        for (int nodes = 0, wanted = 1000; wanted <= MostNodes; wanted = wanted * 3 / 2 + 500_000)
        {
            for (; nodes < wanted; nodes++)
            {
                list = new Node(list);
            }
            var before = GC.GetTotalPauseDuration();
            GC.Collect(2, GCCollectionMode.Forced, blocking: true, compacting: true);
            pause = GC.GetTotalPauseDuration() - before;
            if (pause.TotalMilliseconds >= milliseconds)
            {
                break;
            }
        }
        GC.KeepAlive(list);
        return pause.TotalMilliseconds;
    }

    /// <summary>Writes a file in the working folder, and waits until it is on the disk.</summary>
    public static void WriteToDisk(int kilobytes)
    {
        using var file = File.Create("orders.bin");
        file.Write(new byte[kilobytes * 1024]);
        file.Flush(flushToDisk: true);
    }

    /// <summary>Holds a lock for this long after another thread has begun to wait for it.</summary>
    public static void WaitForLock(int milliseconds)
    {
        var gate = new object();
        var waiter = new Thread(() =>
        {
            lock (gate)
            {
                Debug.Assert(Monitor.IsEntered(gate));
            }
        });
        lock (gate)
        {
            waiter.Start();
            while (!waiter.ThreadState.HasFlag(System.Threading.ThreadState.WaitSleepJoin))
            {
                Thread.Sleep(1);
            }
            Thread.Sleep(milliseconds);
        }
        waiter.Join();
    }
}
