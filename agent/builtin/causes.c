#include "builtin/causes.h"

#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "builtin/activity.h"
#include "builtin/deriver.h"
#include "event/own.h"
#include "format/clr/layouts.h"

enum {
    SAMPLES = RECORD_BIT(RECORD_SAMPLES),
    WAITS = RECORD_BIT(RECORD_WAITS),
    CALLS = RECORD_BIT(RECORD_CALLS),
    LOGS = RECORD_BIT(RECORD_LOGS),
    ALLOCATIONS = RECORD_BIT(RECORD_ALLOCATIONS),
    OUTPUT = RECORD_BIT(RECORD_OUTPUT),
    METRICS = RECORD_BIT(RECORD_METRICS),
};

/* The first that matches wins. */
static const struct {
    const char *source;
    unsigned causes;
} explanations[] = {
    {"http.request", CAUSES_OF_A_DELAY},
    {"http.client*", CALLS | WAITS | LOGS | METRICS},
    {"db.query", CALLS | WAITS | LOGS | METRICS},
    {"dotnet.contention", WAITS | SAMPLES | CALLS | METRICS},
    {"dotnet.wait", WAITS | SAMPLES | CALLS | METRICS},
    {"dotnet.starvation", WAITS | SAMPLES | CALLS | METRICS},
    {"dotnet.exception", LOGS | CALLS},
    {"dotnet.log", LOGS | CALLS},
    {"dotnet.gc.pause", ALLOCATIONS | SAMPLES | METRICS},
    {"dotnet.allocation", ALLOCATIONS | METRICS},
    {"dotnet.heap", ALLOCATIONS | METRICS},
    {"process.crash", OUTPUT | LOGS | ALLOCATIONS | METRICS},
    {"process.exit", OUTPUT | LOGS | ALLOCATIONS | METRICS},
    {"process.start", 0},
    {"process.gone", 0},
    {"process.memory", ALLOCATIONS | METRICS},
    {"process.threads", WAITS | METRICS},
    {"process.handles", CALLS | METRICS},
    {"process.*", SAMPLES | ALLOCATIONS | METRICS},
    {"host.cpu*", SAMPLES | METRICS},
    {"host.memory*", ALLOCATIONS | METRICS},
    {"host.*", METRICS},
    {"disk.io", METRICS},
    {"counter/", CAUSES_OF_A_DELAY},
    {"perf/", METRICS},
    {OWN_LINE, LOGS | CALLS | METRICS},
};

unsigned causes_explaining(const char *source_name)
{
    for (size_t i = 0; i < COUNT_OF(explanations); i++) {
        if (glob_match(explanations[i].source, source_name))
            return explanations[i].causes;
    }
    return 0;
}

static bool add_metrics(struct needs *needs, struct error *err)
{
    static const char *const names[] = {
        "process.cpu",       "process.memory",    "process.threads",      "host.cpu",
        "process.throttled", "host.cpu_pressure", "host.memory_pressure", "host.io_pressure"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct source_spec spec = {.kind = SOURCE_METRIC, .name = names[i]};
        struct source_info info;
        if (source_describe(&spec, &info, NULL) && info.is_active && !needs_add_metric(needs, names[i], SECOND, err))
            return false;
    }
    return true;
}

/* A sample carries no activity id, so the threads must say when they take up a request and leave it. */
static bool add_thread_activities(struct needs *needs, struct error *err)
{
    return needs_add_provider(needs, TASKS_PROVIDER ":0x40080:4", false, err);
}

/* A long pause is often a GC thread that was kept off its CPU, which only the scheduler's events show. But where
 * requests are watched too, they would cost as much as all the rest. */
static bool add_scheduler(struct needs *needs, struct error *err)
{
    const struct provider_need *requests = provider_need_named(needs, HOSTING_PROVIDER);
    return !needs->gc_pauses || (requests && requests->tapped) || needs_add_kernel(needs, "sched", false, err);
}

bool causes_add_needs(struct needs *needs, struct error *err)
{
    unsigned on = needs->causes;
    return (!(on & (SAMPLES | WAITS | CALLS | LOGS)) || requests_record(needs, false, err)) &&
           (!(on & SAMPLES) || add_thread_activities(needs, err)) &&
           (!(on & WAITS) ||
            (runtime_record(needs, RUNTIME_LOCKS, false, err) && runtime_record(needs, RUNTIME_WAITS, false, err) &&
             runtime_record(needs, RUNTIME_POOL, false, err))) &&
           (!(on & CALLS) || (http_calls_record(needs, false, err) && queries_record(needs, false, err))) &&
           (!(on & LOGS) || (logs_record(needs, err) && runtime_record(needs, RUNTIME_EXCEPTIONS, false, err))) &&
           (!(on & ALLOCATIONS) || runtime_record(needs, RUNTIME_ALLOCATIONS, false, err)) &&
           (!(on & METRICS) || add_metrics(needs, err)) && add_scheduler(needs, err);
}

/* The first that matches wins. `scripts/bench causes` measures them, on .NET 10. */
static const struct {
    const char *events;
    enum record_kind kind;
    uint32_t nanoseconds;
} costs[] = {
    {TASKS_PROVIDER "/SetActivityId", RECORD_SAMPLES, 700},
    {CLR_PROVIDER "/Contention*", RECORD_WAITS, 3000},
    {CLR_PROVIDER "/WaitHandle*", RECORD_WAITS, 2000},
    {CLR_PROVIDER "/ThreadPool*", RECORD_WAITS, 1000},
    {CLR_PROVIDER "/Exception*", RECORD_LOGS, 5000},
    {CLR_PROVIDER "/GCAllocationTick", RECORD_ALLOCATIONS, 7000},
    {CLR_PROVIDER "/FinalizeObject", RECORD_ALLOCATIONS, 1000},
    {CLR_PROVIDER "/PinObjectAtGCTime", RECORD_ALLOCATIONS, 1000},
    {CLR_PROVIDER "/GCJoin", RECORD_ALLOCATIONS, 500},
    {HTTP_CLIENT_PROVIDER "/*", RECORD_CALLS, 2000},
    {NPGSQL_PROVIDER "/*", RECORD_CALLS, 7000},
    {LOGGING_PROVIDER "/*", RECORD_LOGS, 1500},
};

bool cause_of_event(const struct schema *schema, enum record_kind *kind, uint32_t *nanoseconds)
{
    for (size_t i = 0; i < COUNT_OF(costs); i++) {
        if (schema_is_named(schema, costs[i].events)) {
            *kind = costs[i].kind;
            *nanoseconds = costs[i].nanoseconds;
            return true;
        }
    }
    return false;
}

const struct cause_summary cause_summaries[RECORD_KIND_COUNT] = {
    [RECORD_SAMPLES] = {"CPU stacks, causes.sample_rate times a second, each tied to its request",
                        "7 us a sample, 2 us a context switch, and 0.7 us each time a thread takes up a request"},
    [RECORD_WAITS] = {"Waits for locks and their owners, other blocking waits, and thread pool starvation",
                      "4 us for each wait that blocks"},
    [RECORD_CALLS] = {"HttpClient calls, and queries of EF Core, SqlClient and Npgsql", "20 us a call, 15 us a query"},
    [RECORD_LOGS] = {"ILogger warnings and errors, and exceptions", "1.5 us a message, 20 us an exception"},
    [RECORD_ALLOCATIONS] = {"Sampled allocations, and the heap's size after each collection",
                            "0.7% of a core for each 100 MB allocated a second"},
    [RECORD_OUTPUT] = {"The end of standard error", "None, where it goes to a file or a log; else one more copy"},
    [RECORD_METRICS] = {"CPU, throttling, memory, threads and the host's pressure, each second", "None"},
};
