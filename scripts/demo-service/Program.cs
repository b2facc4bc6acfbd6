// A flaky service for scripts/demo. It serves on loopback, sends itself orders for a few seconds, and ends.
// The first fault: a background job replaces the price list by deleting it first, so a checkout finds none.
// The second, in Prices.cs: a job holds a lock while it calls a slow supplier, so checkouts hang.
using System.Diagnostics.Tracing;
using System.Net;
using Acme;

var priceList = Path.Combine(args[0], "prices.txt");
File.WriteAllText(priceList, "12");

var builder = WebApplication.CreateSlimBuilder();
builder.Logging.ClearProviders();
builder.WebHost.ConfigureKestrel(server => server.Listen(IPAddress.Loopback, 0));
await using var app = builder.Build();
app.MapGet("/checkout/{order:int}", (int order) =>
{
    try
    {
        var price = File.ReadAllText(priceList);
        OrderEvents.Log.Placed(order);
        return Results.Text(price);
    }
    catch (FileNotFoundException)
    {
        OrderEvents.Log.Failed(order, 503);
        return Results.StatusCode(503);
    }
});
app.MapGet("/checkout", Checkout.Total);
await app.StartAsync();

using var client = new HttpClient(new SocketsHttpHandler { UseProxy = false }) { BaseAddress = new Uri(app.Urls.First()) };
using var orderFailed = new ManualResetEventSlim();
var refresher = new Thread(() =>
{
    File.Delete(priceList);
    orderFailed.Wait(TimeSpan.FromSeconds(5));
    File.WriteAllText(priceList, "13");
})
{ Name = "price-refresh" };

for (var order = 1; order <= 100; order++)
{
    if (order == 60)
    {
        refresher.Start();
    }
    await Task.Delay(25);
    using var response = await client.GetAsync($"/checkout/{order}");
    if (!response.IsSuccessStatusCode)
    {
        orderFailed.Set();
    }
}
refresher.Join();

await Task.Delay(1000);
using var supplier = Prices.BeginRefresh();
await Task.WhenAll(Enumerable.Range(0, 3).Select(_ => client.GetStringAsync("/checkout")));
await app.StopAsync();

[EventSource(Name = "Acme-Orders")]
internal sealed class OrderEvents : EventSource
{
    public static readonly OrderEvents Log = new();

    [Event(1)]
    public void Placed(int order) => WriteEvent(1, order);

    [Event(2)]
    public void Failed(int order, int code) => WriteEvent(2, order, code);
}
