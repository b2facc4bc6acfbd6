using System.Net;
using System.Net.WebSockets;
using Microsoft.AspNetCore.Http.Connections;
using Microsoft.AspNetCore.SignalR;
using Microsoft.AspNetCore.SignalR.Client;

namespace Store;

internal sealed class Chat : Hub
{
    public string Echo(string text)
    {
        return $"{Context.ConnectionId} {text}";
    }
}

/// <summary>Requests that are long by design.</summary>
internal static class Streams
{
    public static void Map(WebApplication app)
    {
        app.MapHub<Chat>("/chat");
        app.Map("/socket", async (HttpContext context) =>
        {
            using var socket = await context.WebSockets.AcceptWebSocketAsync();
            await socket.ReceiveAsync(new byte[1], context.RequestAborted);
        });
        app.MapGet("/events/{topic}", async (HttpContext context) =>
        {
            context.Response.ContentType = "text/event-stream; charset=utf-8";
            await context.Response.WriteAsync("data: hello\n\n");
            await Task.Delay(Timeout.Infinite, context.RequestAborted);
        });
    }

    public static async Task Visit(int port, int http2Port)
    {
        var held = new List<object>();
        using var invoker = new HttpMessageInvoker(new SocketsHttpHandler { UseProxy = false });
        foreach (var (version, at) in new[] { (HttpVersion.Version11, port), (HttpVersion.Version20, http2Port) })
        {
            var socket = new ClientWebSocket();
            socket.Options.HttpVersion = version;
            socket.Options.HttpVersionPolicy = HttpVersionPolicy.RequestVersionExact;
            await socket.ConnectAsync(new Uri($"ws://127.0.0.1:{at}/socket"), invoker, CancellationToken.None);
            held.Add(socket);
        }
        HttpTransportType[] transports =
            [HttpTransportType.WebSockets, HttpTransportType.ServerSentEvents, HttpTransportType.LongPolling];
        foreach (var transport in transports)
        {
            var hub = new HubConnectionBuilder().WithUrl($"http://127.0.0.1:{port}/chat", transport).Build();
            await hub.StartAsync();
            await hub.InvokeAsync<string>("Echo", "hello");
            held.Add(hub);
        }
        Console.WriteLine($"holding {held.Count}");
        await Console.In.ReadToEndAsync();
        GC.KeepAlive(held);
    }
}
