using System.Diagnostics.Tracing;

namespace Quirks;

[EventSource(Name = "Acme-Plain")]
internal sealed class PlainSource : EventSource
{
    public static readonly PlainSource Log = new();

    [Event(1)]
    public void Reply(string text, int code) => WriteEvent(1, text, code);

    [Event(2)]
    public void Tick(long n) => WriteEvent(2, n);
}

/// <summary>Two events share an id, so the runtime turns the whole source off.</summary>
[EventSource(Name = "Acme-Broken")]
internal sealed class BrokenSource : EventSource
{
    public static readonly BrokenSource Log = new();

    [Event(1)]
    public void First(int n) => WriteEvent(1, n);

    [Event(1)]
    public void Second(int n) => WriteEvent(1, n);
}

[EventSource(Name = "Acme-Described")]
internal sealed class DescribedSource() : EventSource(EventSourceSettings.EtwSelfDescribingEventFormat)
{
    public static readonly DescribedSource Log = new();

    [Event(1)]
    public void Timed(TimeSpan took, int code) => WriteEvent(1, took, code);

    [Event(2)]
    public void Optional(int? tries, int code) => WriteEvent(2, tries, code);

    [Event(3)]
    public void Reply(string text, int code) => WriteEvent(3, text, code);
}

/// <summary>Takes the process's one metrics session for itself, as an in-process exporter may.</summary>
internal sealed class MetricsListener : EventListener
{
    protected override void OnEventSourceCreated(EventSource eventSource)
    {
        if (eventSource.Name == "System.Diagnostics.Metrics")
        {
            Dictionary<string, string?> arguments = new() { ["SessionId"] = "in-process", ["Metrics"] = "Other" };
            EnableEvents(eventSource, EventLevel.Informational, (EventKeywords)2, arguments);
        }
    }
}
