using System.Runtime.CompilerServices;

namespace Quirks;

/// <summary>Keeps a known number of objects alive in each of the ways that a heap walk must tell apart.</summary>
internal static class Hoard
{
    private static readonly List<Order> s_orders = [];
    private static readonly ConditionalWeakTable<Order, Receipt> s_receipts = [];
    private static Link? s_chain;

    public static void Orders(int count)
    {
        for (int n = 0; n < count; n++)
        {
            s_orders.Add(new Order(new byte[1000]));
            GC.KeepAlive(new Garbage(new byte[1000]));
        }
        s_receipts.Add(s_orders[^1], new Receipt(new long[100_000]));
    }

    public static void Chain(int count)
    {
        for (int n = 0; n < count; n++)
        {
            s_chain = new Link(s_chain);
        }
    }

    public static void OnStack(int count)
    {
        Basket basket = new(new int[count]);
        new Thread(Hold) { IsBackground = true }.Start(basket);
    }

    private static void Hold(object? basket)
    {
        Thread.Sleep(Timeout.Infinite);
        GC.KeepAlive(basket);
    }
}

internal sealed record Order(byte[] Lines);

internal sealed record Garbage(byte[] Lines);

internal sealed record Receipt(long[] Sums);

internal sealed record Link(object? Next);

internal sealed record Basket(int[] Items);
