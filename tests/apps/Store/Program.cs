// An ASP.NET Core service with OpenTelemetry, SignalR and databases, on free loopback ports.
// It prints "ready PID PORT", and ends when its standard input does.
//   --logs none|quiet|usual   No loggers; the EventSource logger alone, which is off; or that and one that is on.
//   --traces none|own|all     OpenTelemetry on the application's own source, or on ASP.NET Core and HttpClient too.
//   --postgres CONNECTION
//   --visit PORT              Be a client of another Store instead: hold one connection of each kind open.
using System.Net;
using Microsoft.AspNetCore.Server.Kestrel.Core;
using Store;

var builder = WebApplication.CreateSlimBuilder(args);
var options = builder.Configuration;
if (options["visit"] is { } port)
{
    await Streams.Visit(int.Parse(port), int.Parse(options["http2"]!));
    return;
}

builder.Logging.ClearProviders();
if (options["logs"] != "none")
{
    builder.Logging.SetMinimumLevel(options["logs"] == "usual" ? LogLevel.Critical : LogLevel.None).AddEventSourceLogger();
}
if (options["logs"] == "usual")
{
    builder.Logging.AddConsole(console => console.LogToStandardErrorThreshold = 0);
}
builder.Services.AddSignalR();
builder.WebHost.ConfigureKestrel(kestrel =>
{
    kestrel.Listen(IPAddress.Loopback, 0);
    kestrel.Listen(IPAddress.Loopback, 0, listen => listen.Protocols = HttpProtocols.Http2);
});
var app = builder.Build();
using var tracing = Telemetry.Start(options["traces"]);

app.UseWebSockets();
app.MapGet("/ok", () => "ok");
app.MapGet("/http2", () => new Uri(app.Urls.Last()).Port);
app.MapGet("/slow/{milliseconds}", (int milliseconds) => Task.Delay(milliseconds));
Telemetry.Map(app);
Streams.Map(app);
Faults.Map(app);
Queries.Map(app, options["postgres"]);

await app.StartAsync();
Console.WriteLine($"ready {Environment.ProcessId} {new Uri(app.Urls.First()).Port}");
await Task.WhenAny(app.WaitForShutdownAsync(), Task.Factory.StartNew(Console.In.ReadToEnd, TaskCreationOptions.LongRunning));
