using System.Diagnostics.Tracing;

namespace Orders;

/// <summary>A manifest-style source, whose bools take four bytes.</summary>
[EventSource(Name = "Acme-Orders")]
internal sealed class OrdersSource : EventSource
{
    public static readonly OrdersSource Log = new();

    [Event(1)]
    public void Tick(long n) => WriteEvent(1, n);

    [Event(2)]
    public void Failed(int code) => WriteEvent(2, code);

    [Event(3)]
    public void Note(string text) => WriteEvent(3, text);

    [Event(4)]
    public void RequestStart(long id, string url) => WriteEvent(4, id, url);

    [Event(5)]
    public void RequestStop(long id) => WriteEvent(5, id);

    [Event(6)]
    public void Scalars(
        bool yes, byte small, short negative, uint large, ulong huge, float half, double real, Guid guid,
        DateTime when, string text, DayOfWeek day) =>
        WriteEvent(6, yes, small, negative, large, huge, half, real, guid, when, text, day);

    /// <summary>The runtime describes no fields for an event with a byte array.</summary>
    [Event(7)]
    public void Blob(byte[] data) => WriteEvent(7, data);

    [Event(8)]
    public void Padded(long n, string padding) => WriteEvent(8, n, padding);
}

/// <summary>A self-describing source, whose bools take one byte.</summary>
[EventSource(Name = "Acme-Billing")]
internal sealed class BillingSource() : EventSource(EventSourceSettings.EtwSelfDescribingEventFormat)
{
    public static readonly BillingSource Log = new();

    [Event(1)]
    public void Charged(long n) => WriteEvent(1, n);

    [Event(2)]
    public void Basket(bool paid, int[] items, string owner) => WriteEvent(2, paid, items, owner);
}
