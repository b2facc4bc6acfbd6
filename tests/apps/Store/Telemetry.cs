using System.Collections.Concurrent;
using System.Diagnostics;
using OpenTelemetry;
using OpenTelemetry.Trace;

namespace Store;

/// <summary>What the application sends and exports, and the ways in which it changes its request's identity.</summary>
internal static class Telemetry
{
    private static readonly ActivitySource Source = new("Store");
    private static readonly ConcurrentQueue<string> Exported = new();
    private static readonly HttpClient Client = new(new SocketsHttpHandler { UseProxy = false });

    private sealed class Exporter : BaseExporter<Activity>
    {
        public override ExportResult Export(in Batch<Activity> batch)
        {
            foreach (var span in batch)
            {
                Exported.Enqueue($"{span.Source.Name} {span.DisplayName} parent={span.ParentSpanId != default}");
            }
            return ExportResult.Success;
        }
    }

    public static TracerProvider? Start(string? traces)
    {
        if (traces is null or "none")
        {
            return null;
        }
        var tracing = Sdk.CreateTracerProviderBuilder().AddSource(Source.Name);
        if (traces == "all")
        {
            tracing.AddAspNetCoreInstrumentation().AddHttpClientInstrumentation().AddSource("Npgsql");
        }
        return tracing.AddProcessor(new SimpleActivityExportProcessor(new Exporter())).Build();
    }

    public static void Map(WebApplication app)
    {
        app.MapGet("/exported", () => Exported.Where(span => !span.Contains("/exported")).ToArray());
        app.MapGet("/order/{port}", async (int port, bool? unsampled) =>
        {
            var hadActivity = Activity.Current is not null;
            if (unsampled == true && Activity.Current is { } request)
            {
                request.ActivityTraceFlags = ActivityTraceFlags.None;
            }
            await Client.GetStringAsync($"http://127.0.0.1:{port}/outside");
            using var span = Source.StartActivity("order");
            app.Logger.LogWarning("ordering");
            await Client.GetStringAsync($"http://127.0.0.1:{port}/inside");
            return hadActivity;
        });
        app.MapGet("/leave-activity", () => new Activity("left running").Start().OperationName);
        app.MapGet("/rename", (HttpContext context) => context.TraceIdentifier = "the caller's");
        app.MapGet("/leave-scope", () => app.Logger.BeginScope("left open")?.ToString());
        app.MapGet("/stray-scope", async () => (await BeginScopeElsewhere(app.Logger))?.Dispose());
    }

    private static async Task<IDisposable?> BeginScopeElsewhere(ILogger logger)
    {
        await Task.Yield();
        return logger.BeginScope("stray");
    }
}
