// An ASP.NET Core service on a free loopback port, with a path for each fault that the recipes catch.
// It prints "ready PID PORT", and ends when its standard input does.
using System.Net;
using Shop;

var builder = WebApplication.CreateSlimBuilder(args);
builder.Logging.ClearProviders();
builder.WebHost.ConfigureKestrel(kestrel => kestrel.Listen(IPAddress.Loopback, 0));
var app = builder.Build();
using var client = new HttpClient(new SocketsHttpHandler { UseProxy = false });

app.MapGet("/ok", () => "ok");
app.MapGet("/status/{code}", (int code) => Results.StatusCode(code));
app.MapGet("/slow/{milliseconds}", (int milliseconds) => Task.Delay(milliseconds));
app.MapGet("/work/{microseconds}", Faults.Work);
app.MapGet("/hang", (CancellationToken aborted) => Task.Delay(Timeout.Infinite, aborted));
app.MapGet("/fail", string () => throw new InvalidOperationException("out of stock"));
app.MapGet("/call/{**path}", async (string path) => (int)(await client.GetAsync($"{app.Urls.First()}/{path}")).StatusCode);
app.MapGet("/throw/{count}", Faults.ThrowAndCatch);
app.MapGet("/gc/{milliseconds}", Faults.PauseForCollection);
app.MapGet("/contend/{milliseconds}", Faults.WaitForLock);
app.MapGet("/save/{kilobytes}", Faults.WriteToDisk);
app.MapGet("/unhandled", () => new Thread(() => throw new InvalidOperationException("nobody catches this")).Start());

await app.StartAsync();
Console.WriteLine($"ready {Environment.ProcessId} {new Uri(app.Urls.First()).Port}");
await Task.WhenAny(app.WaitForShutdownAsync(), Task.Factory.StartNew(Console.In.ReadToEnd, TaskCreationOptions.LongRunning));
