#include "analysis/frames.h"
#include "base/array.h"
#include "base/text.h"

#define MAX_NESTING 8

struct name_part {
    const char *at, *end;
};

static bool begins_with(struct name_part part, const char *prefix)
{
    return (size_t)(part.end - part.at) >= strlen(prefix) && memcmp(part.at, prefix, strlen(prefix)) == 0;
}

/* The first of `stops` that is in no brackets, or the end. */
static const char *find_outside_brackets(struct name_part part, const char *stops)
{
    for (size_t depth = 0; part.at < part.end; part.at++) {
        if (depth == 0 && strchr(stops, *part.at))
            break;
        if (*part.at == '<' || *part.at == '[')
            depth++;
        else if ((*part.at == '>' || *part.at == ']') && depth > 0)
            depth--;
    }
    return part.at;
}

/* C# names what it generates <SOURCE>KIND__DETAIL, and SOURCE may be such a name itself. Returns KIND, or 0. */
static char append_part(struct buffer *out, struct name_part part, int nesting, bool *is_lambda)
{
    const char *close =
        begins_with(part, "<") ? find_outside_brackets((struct name_part){part.at + 1, part.end}, ">") : part.end;
    if (part.end - close < 2 || !strchr("$bdgF", close[1]) || nesting == MAX_NESTING) {
        buffer_append(out, part.at, (size_t)(part.end - part.at));
        return 0;
    }
    char kind = close[1];
    const char *underscores = memchr(close, '_', (size_t)(part.end - close));
    struct name_part detail = {underscores && part.end - underscores > 2 ? underscores + 2 : part.end, part.end};
    if (kind != 'F') /* A type that is local to a file has the file for its source. */
        append_part(out, (struct name_part){part.at + 1, close}, nesting + 1, is_lambda);
    if (kind == 'g')
        buffer_append_u8(out, '.');
    if (kind == 'g' || kind == 'F')
        buffer_append(out, detail.at, (size_t)(find_outside_brackets(detail, "|") - detail.at));
    *is_lambda |= kind == 'b';
    return kind;
}

void frame_append_as_written(struct buffer *out, const char *method)
{
    struct name_part rest = {method, method + strlen(method)};
    /* A perf map's form: "instance void [Shop] Acme.Orders::Load(int32)[Optimized]". */
    const char *scope_end = strstr(method, "::");
    if (scope_end) {
        for (const char *space; (space = find_outside_brackets(rest, " ")) < scope_end;)
            rest.at = space + 1;
        rest.end = find_outside_brackets(rest, "(");
    }
    size_t start = out->size;
    bool is_lambda = false;
    for (bool is_first = true; rest.at < rest.end; is_first = false) {
        const char *stop = find_outside_brackets(rest, ".+:");
        struct name_part part = {rest.at, find_outside_brackets((struct name_part){rest.at, stop}, "`[")};
        rest.at = stop == rest.end ? stop : stop + 1 + begins_with((struct name_part){stop, rest.end}, "::");
        if (begins_with(part, "<>c")) /* A closure. */
            continue;
        if (!is_first)
            buffer_append_u8(out, '.');
        if (append_part(out, part, 0, &is_lambda) == 'd') /* Whatever a state machine runs is its method's. */
            break;
    }
    if (out->size == start)
        buffer_append_text(out, method);
    if (is_lambda)
        buffer_append_text(out, " (lambda)");
}

bool frame_is_dotnet_library(const char *name)
{
    /* clang-format off */
    static const char *const roots[] = {
        "System", "Microsoft", "Internal", "Interop", "Windows", "MS", "mscorlib", "dynamicClass", "ILStubClass",
        "FSharp", "Amazon", "AWSSDK", "Autofac", "AutoMapper", "Azure", "Castle", "Confluent", "Dapper",
        "FluentValidation", "Google", "Grpc", "Hangfire", "log4net", "MassTransit", "MediatR", "MongoDB", "MySql",
        "MySqlConnector", "Newtonsoft", "NHibernate", "NLog", "Npgsql", "OpenTelemetry", "Oracle", "Polly", "Quartz",
        "RabbitMQ", "RestSharp", "Serilog", "SQLitePCL", "SQLitePCLRaw", "StackExchange", "Swashbuckle", "Yarp"};
    /* clang-format on */
    size_t size = strcspn(name, ".+");
    for (size_t i = 0; i < COUNT_OF(roots); i++)
        if (strlen(roots[i]) == size && memcmp(roots[i], name, size) == 0)
            return true;
    return false;
}

bool frame_is_system_module(const char *path)
{
    /* clang-format off */
    static const char *const globs[] = {
        "/lib*", "/usr/lib*", "*\\Windows\\*", "\\SystemRoot\\*", "*shared?Microsoft.*", "[*]", "*libcoreclr.so",
        "*libclrjit.so", "*libclrgc*.so", "*libhostfxr.so", "*libhostpolicy.so", "*libSystem.*.so", "*\\coreclr.dll",
        "*\\clrjit.dll", "*\\hostfxr.dll", "*\\hostpolicy.dll"};
    /* clang-format on */
    for (size_t i = 0; i < COUNT_OF(globs); i++)
        if (glob_match(globs[i], path))
            return true;
    return false;
}
