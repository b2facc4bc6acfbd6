namespace Store;

/// <summary>Does one thing many times, so that a benchmark can tell what recording it costs.</summary>
internal static class Loops
{
    private static readonly HttpClient Client = new(new SocketsHttpHandler { UseProxy = false });
    private static byte[] latest = [];

    public static void Map(WebApplication app, Dictionary<string, Func<string, Task>> clients)
    {
        var loop = app.MapGroup("/loop/{times}");
        loop.MapGet("/await", (int times) => Repeat(times, async () => await Task.Yield()));
        loop.MapGet("/call/{port}", (int times, int port) =>
            Repeat(times, () => Client.GetStringAsync($"http://127.0.0.1:{port}/ok")));
        loop.MapGet("/query/{client}", (int times, string client) => Repeat(times, () => clients[client]("select 1")));
        loop.MapGet("/log", (int times) => Repeat(times, () => app.Logger.LogWarning("order {Number} is late", 7)));
        loop.MapGet("/allocate", (int times) => Repeat(times * 1024, () => GC.KeepAlive(latest = new byte[1000])));
        loop.MapGet("/wait", TakeTurns);
    }

    private static async Task Repeat(int times, Func<Task> work)
    {
        for (var i = 0; i < times; i++)
        {
            await work();
        }
    }

    private static void Repeat(int times, Action work)
    {
        for (var i = 0; i < times; i++)
        {
            work();
        }
    }

    private static void TakeTurns(int times)
    {
        using AutoResetEvent ping = new(false), pong = new(false);
        var other = new Thread(() => Repeat(times / 2, () =>
        {
            pong.Set();
            ping.WaitOne();
        }));
        other.Start();
        Repeat(times / 2, () =>
        {
            pong.WaitOne();
            ping.Set();
        });
        other.Join();
    }
}
