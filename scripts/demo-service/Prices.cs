using System.Net;
using System.Net.Sockets;
using System.Runtime.CompilerServices;

namespace Acme;

internal static class Checkout
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    public static int Total() => 2 * Prices.Lookup();
}

internal static class Prices
{
    private static readonly object Table = new();
    private static readonly ManualResetEventSlim Refreshing = new();
    private static int price = 12;

    public static int Lookup()
    {
        lock (Table)
        {
            return price;
        }
    }

    // The supplier takes the connection and never answers.
    public static TcpListener BeginRefresh()
    {
        var supplier = new TcpListener(IPAddress.Loopback, 0);
        supplier.Start();
        new Thread(() => Refresh($"http://localhost:{((IPEndPoint)supplier.LocalEndpoint).Port}/feed")).Start();
        Refreshing.Wait();
        return supplier;
    }

    private static void Refresh(string feed)
    {
        using var client = new HttpClient(new SocketsHttpHandler { UseProxy = false }) { Timeout = TimeSpan.FromSeconds(3) };
        lock (Table)
        {
            Refreshing.Set();
            try
            {
                price = int.Parse(client.GetStringAsync(feed).GetAwaiter().GetResult());
            }
            catch (TaskCanceledException)
            {
                // The old price stays.
            }
        }
    }
}
