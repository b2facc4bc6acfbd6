using System.Diagnostics.Tracing;
using System.Text;

namespace Leaky;

/// <summary>
/// A service that is careless with what it is given: Leaky --password X. It prints "ready PID PORT".
/// GET /customers/NAME/checkout spills the name, and the secrets in its environment, wherever a real service might.
/// GET /crash ends it with one of them in the message.
/// </summary>
internal static partial class Program
{
    private static readonly HttpClient Client = new(new SocketsHttpHandler { UseProxy = false });

    private static string Secret(string name) => Environment.GetEnvironmentVariable($"LEAKY_{name}") ?? "";

    private static async Task Main()
    {
        WebApplicationBuilder builder = WebApplication.CreateSlimBuilder();
        builder.Logging.ClearProviders().AddEventSourceLogger();
        builder.WebHost.UseUrls("http://127.0.0.1:0");
        WebApplication app = builder.Build();
        app.MapGet("/stock", () => "some");
        app.MapGet("/customers/{name}/checkout", (string name) => Checkout(app, name));
        app.MapGet("/crash", () => new Thread(Crash).Start());
        await app.StartAsync();
        Console.WriteLine($"ready {Environment.ProcessId} {new Uri(app.Urls.First()).Port}");
        await app.WaitForShutdownAsync();
    }

    private static async Task<string> Checkout(WebApplication app, string name)
    {
        await Client.GetStringAsync(new Uri($"{app.Urls.First()}/stock?code={Secret("QUERY")}"));
        LogSignIn(app.Logger, name, Secret("LOGGED"));
        Spills.Log.Query($"UPDATE people SET password = '{Secret("SQL")}' WHERE name = '{name}'");
        Spills.Log.Sent(name, Encoding.UTF8.GetBytes($"Authorization: Bearer {Secret("BYTES")}\r\n"));
        await Console.Error.WriteLineAsync($"{name} uses amqp://shop:{Secret("PRINTED")}@broker/");
        try
        {
            OpenLedger(name);
        }
        catch (InvalidOperationException failure)
        {
            LogFailure(app.Logger, failure);
        }
        return "done";
    }

    private static void OpenLedger(string name) =>
        throw new InvalidOperationException($"Cannot open \"Host=db;Password={Secret("THROWN")};Pooling=true\" for {name}");

    private static void Crash() => throw new InvalidOperationException($"Refused api_key={Secret("CRASH")}");

    [LoggerMessage(Level = LogLevel.Warning, Message = "Welcoming {Customer}, who typed {Password}")]
    private static partial void LogSignIn(ILogger logger, string customer, string password);

    [LoggerMessage(Level = LogLevel.Error, Message = "The ledger is closed")]
    private static partial void LogFailure(ILogger logger, Exception failure);
}

[EventSource(Name = "Leaky-Spills")]
internal sealed class Spills : EventSource
{
    public static readonly Spills Log = new();

    [Event(1)]
    public void Query(string sql) => WriteEvent(1, sql);

    [Event(2)]
    public void Sent(string receiver, byte[] content) => WriteEvent(2, receiver, content);
}
