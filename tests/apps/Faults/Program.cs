// A shop with planted faults, for the corpus in tests/e2e/test_explain_corpus.py.
// Arguments: the address of the service that it calls, a PostgreSQL connection string, and a scratch folder.
// It prints "ready PID PORT", and ends when its standard input does.
using System.Diagnostics;
using System.Net;
using Acme;

var builder = WebApplication.CreateSlimBuilder();
builder.Logging.ClearProviders().AddEventSourceLogger();
builder.WebHost.ConfigureKestrel(kestrel => kestrel.Listen(IPAddress.Loopback, 0));
// As a tracing library does. With it, requests have trace context and calls send it on.
if (Environment.GetEnvironmentVariable("FAULTS_TRACED") == "1")
{
    ActivitySource.AddActivityListener(new()
    {
        ShouldListenTo = source => source.Name == "Microsoft.AspNetCore",
        Sample = (ref ActivityCreationOptions<ActivityContext> _) => ActivitySamplingResult.AllData,
    });
}
var app = builder.Build();
World.Open(args[0], args[1], args[2], app.Services.GetRequiredService<ILoggerFactory>());

app.MapGet("/browse", Catalog.Browse);
app.MapGet("/stock", Catalog.Stock);
app.MapGet("/reviews", Catalog.Reviews);
app.MapGet("/rows", Catalog.Rows);
app.MapGet("/relay/{**path}", Catalog.Relay);
app.MapGet("/mend", World.Mend);
Planted.Map(app);
Later.Map(app);

await app.StartAsync();
Innocent.Start();
Console.WriteLine($"ready {Environment.ProcessId} {new Uri(app.Urls.First()).Port}");
await Task.WhenAny(app.WaitForShutdownAsync(), Task.Factory.StartNew(Console.In.ReadToEnd, TaskCreationOptions.LongRunning));
