#include "analysis/roles.h"
#include "base/array.h"
#include "base/text.h"
#include "event/own.h"
#include "format/clr/layouts.h"

#define OPCODE_START 1
#define OPCODE_STOP 2
#define BRIDGE_PROVIDER "Microsoft-Diagnostics-DiagnosticSource"
#define SEPARATORS "/._-"

/* The first that matches wins. */
static const struct {
    const char *pattern;
    enum type_role role;
} known_types[] = {
    {OWN_PROVIDER "/" OWN_METRIC, ROLE_METRIC},
    {OWN_PROVIDER "/" OWN_LOSS, ROLE_LOSS},
    {OWN_PROVIDER "/" OWN_MARK, ROLE_REMARK},
    {OWN_PROVIDER "/" OWN_NOTE, ROLE_REMARK},
    {OWN_PROVIDER "/" OWN_LINE, ROLE_REMARK},
    {OWN_PROVIDER "/" OWN_STARTED, ROLE_BOOKKEEPING},
    {"*/EventCounters", ROLE_COUNTER},
    {"System.Diagnostics.Metrics/*ValuePublished", ROLE_INSTRUMENT},
    {"System.Diagnostics.Metrics/*", ROLE_BOOKKEEPING},
    {"kernel/sched:sched_switch", ROLE_SWITCH},
    {"kernel/Thread/CSwitch", ROLE_SWITCH},
    {"kernel/task:task_rename", ROLE_THREAD_NAME},
    {"kernel/Thread/Start", ROLE_THREAD_NAME},
    {"kernel/Thread/SetName", ROLE_THREAD_NAME},
    {"kernel/PerfInfo/Sample", ROLE_CPU_SAMPLE},
    {"kernel/PerfInfo/CollectionStart", ROLE_SAMPLE_PERIOD},
    {"perf/sample", ROLE_CPU_SAMPLE},
    {"perf/crash", ROLE_CRASH},
    {"perf/*", ROLE_BOOKKEEPING},
    {"heap/*", ROLE_HEAP},
    {"stacks/thread", ROLE_NATIVE_STACK},
    {"Microsoft-DotNETCore-SampleProfiler/*", ROLE_MANAGED_STACK},
    {CLR_PROVIDER "/GCTriggered", ROLE_GC_TRIGGER},
    {CLR_PROVIDER "/ExceptionThrown", ROLE_THROW},
    {"System.Threading.Tasks.TplEventSource/SetActivityId", ROLE_ACTIVITY},
    {"kernel/*/DCSt*", ROLE_BOOKKEEPING},
    {"kernel/*Rundown*", ROLE_BOOKKEEPING},
    {"kernel/*/Defunct", ROLE_BOOKKEEPING},
    {"kernel/EventTrace*", ROLE_BOOKKEEPING},
    {"kernel/StackWalk/*", ROLE_BOOKKEEPING},
    {"kernel/Sys*Config*", ROLE_BOOKKEEPING},
    {"KernelTraceControl/*", ROLE_BOOKKEEPING},
    {"*/ManifestData", ROLE_BOOKKEEPING},
    {CLR_RUNDOWN_PROVIDER "/*", ROLE_BOOKKEEPING},
    {"Microsoft-DotNETCore-EventPipe/*", ROLE_BOOKKEEPING},
    /* Their starts and stops are the built-in spans, or lifetimes rather than work. */
    {"kernel/*", ROLE_NONE},
    {"Microsoft-Windows-Kernel-*/*", ROLE_NONE},
    {OWN_PROVIDER "/*", ROLE_NONE},
    {CLR_PROVIDER "*/*", ROLE_NONE},
    {"Microsoft.AspNetCore.Hosting/*", ROLE_NONE},
    {"Microsoft-AspNetCore-Server-Kestrel/*", ROLE_NONE},
    {BRIDGE_PROVIDER "/Event", ROLE_NONE},
    {"System.Net.Http/Request*", ROLE_NONE},
    {"Npgsql.Sql/*", ROLE_NONE},
    {"Microsoft-Extensions-Logging/*", ROLE_NONE},
    {"System.Threading.Tasks.TplEventSource/*", ROLE_NONE},
};

/* A name's last word: JobStart, or as USDT probes have it, gc__start and gc__done. */
static const struct ending {
    const char *word;
    enum type_role role;
    bool needs_separator; /* PoolReturn and CacheEntry are no ends of a span. */
} endings[] = {
    {"Start", ROLE_START, false}, {"Stop", ROLE_STOP, false},  {"Begin", ROLE_START, false}, {"End", ROLE_STOP, false},
    {"Done", ROLE_STOP, true},    {"Entry", ROLE_START, true}, {"Return", ROLE_STOP, true},
};

static const struct ending *ending_of(const char *name)
{
    size_t length = strlen(name);
    for (const struct ending *each = endings; each < endings + COUNT_OF(endings); each++) {
        size_t size = strlen(each->word);
        if (size > length || !text_same(name + length - size, each->word))
            continue;
        bool is_set_apart =
            size == length ? !each->needs_separator : strchr(SEPARATORS, name[length - size - 1]) != NULL;
        if (is_set_apart || (!each->needs_separator && text_ends_with(name, each->word)))
            return each;
    }
    return NULL;
}

static size_t stem_length(const char *name)
{
    const struct ending *ending = ending_of(name);
    size_t length = strlen(name) - (ending ? strlen(ending->word) : 0);
    while (length > 0 && strchr(SEPARATORS, name[length - 1]))
        length--;
    return length;
}

bool role_is_declared(const struct schema *schema)
{
    return schema->opcode == OPCODE_START || schema->opcode == OPCODE_STOP;
}

enum type_role role_of(const struct schema *schema)
{
    for (size_t i = 0; i < COUNT_OF(known_types); i++)
        if (schema_is_named(schema, known_types[i].pattern))
            return known_types[i].role;
    if (schema->is_raw)
        return ROLE_NONE;
    if (role_is_declared(schema))
        return schema->opcode == OPCODE_START ? ROLE_START : ROLE_STOP;
    const struct ending *ending = ending_of(schema->name);
    return ending ? ending->role : ROLE_NONE;
}

void role_span_name(const struct schema *schema, char name[NAME_CAPACITY])
{
    char stem[NAME_CAPACITY];
    text_put(stem, LESSER(sizeof stem, stem_length(schema->name) + 1), schema->name);
    name[0] = '\0';
    text_extend(name, NAME_CAPACITY, schema->provider);
    text_extend(name, NAME_CAPACITY, *stem ? "/" : "");
    text_extend(name, NAME_CAPACITY, stem);
}

bool role_work_name(const struct event *event, struct text_scratch *scratch, char name[NAME_CAPACITY])
{
    if (!text_same(event->schema->provider, BRIDGE_PROVIDER))
        return false;
    name[0] = '\0';
    text_extend(name, NAME_CAPACITY, field_text(event, "SourceName", scratch));
    text_extend(name, NAME_CAPACITY, "/");
    const char *work = field_text(event, "EventName", scratch);
    const char *last_word = work + stem_length(work);
    while (last_word > work && last_word[-1] != '.')
        last_word--;
    text_extend(name, NAME_CAPACITY, last_word);
    name[stem_length(name)] = '\0';
    return *work != '\0';
}
