using Microsoft.Data.SqlClient;
using Microsoft.EntityFrameworkCore;
using Npgsql;

namespace Store;

/// <summary>Runs each `sql` of the query string with one of the clients, and answers how many failed.</summary>
internal static class Queries
{
    public static void Map(WebApplication app, string? postgres)
    {
        var clients = new Dictionary<string, Func<string, Task>>
        {
            ["ef-sqlite"] = sql => WithEntityFramework(new DbContextOptionsBuilder().UseSqlite("Data Source=:memory:"), sql),
            ["ef-npgsql"] = sql => WithEntityFramework(new DbContextOptionsBuilder().UseNpgsql(postgres), sql),
            ["npgsql"] = sql => WithNpgsql(postgres!, sql),
            ["sqlclient"] = WithSqlClient,
        };
        app.MapGet("/query/{client}", async (string client, string[] sql) =>
        {
            var failures = 0;
            foreach (var text in sql)
            {
                failures += await clients[client](text).ContinueWith(query => query.IsFaulted ? 1 : 0);
            }
            return failures;
        });
        app.MapGet("/queries/{client}", (string client, string[] sql) => Task.WhenAll(sql.Select(clients[client])));
        Loops.Map(app, clients);
    }

    private static async Task WithEntityFramework(DbContextOptionsBuilder options, string sql)
    {
        await using var context = new DbContext(options.Options);
        await context.Database.ExecuteSqlRawAsync(sql);
    }

    private static async Task WithNpgsql(string postgres, string sql)
    {
        await using var connection = new NpgsqlConnection(postgres);
        await connection.OpenAsync();
        await using var command = new NpgsqlCommand(sql, connection);
        await using var reader = await command.ExecuteReaderAsync();
        while (await reader.ReadAsync())
        {
        }
    }

    /// <summary>There is no SQL Server, so the command fails for its closed connection.</summary>
    private static async Task WithSqlClient(string sql)
    {
        await using var connection = new SqlConnection();
        await using var command = new SqlCommand(sql, connection);
        command.ExecuteNonQuery();
    }
}
