#include "report/roles.h"
#include "base/array.h"
#include "base/text.h"
#include "event/own.h"
#include "format/clr/layouts.h"
#include "report/field_text.h"

#define OPCODE_START 1
#define OPCODE_STOP 2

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
    {"kernel/sched:sched_switch", ROLE_SWITCH},
    {"kernel/Thread/CSwitch", ROLE_SWITCH},
    {"kernel/task:task_rename", ROLE_THREAD_NAME},
    {"kernel/Thread/Start", ROLE_THREAD_NAME},
    {"kernel/Thread/SetName", ROLE_THREAD_NAME},
    {"kernel/PerfInfo/Sample", ROLE_CPU_SAMPLE},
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
    {"Microsoft-Diagnostics-DiagnosticSource/Event", ROLE_NONE},
    {"System.Net.Http/Request*", ROLE_NONE},
    {"System.Threading.Tasks.TplEventSource/*", ROLE_NONE},
};

static size_t stem_length(const char *name)
{
    size_t length = strlen(name);
    if (glob_match("*Start", name))
        length -= strlen("Start");
    else if (glob_match("*Stop", name))
        length -= strlen("Stop");
    while (length > 0 && strchr("/._", name[length - 1]))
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
    if (text_ends_with(schema->name, "Start"))
        return ROLE_START;
    return text_ends_with(schema->name, "Stop") ? ROLE_STOP : ROLE_NONE;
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
