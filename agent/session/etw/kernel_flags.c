#include "session/etw/kernel_flags.h"

#include "base/array.h"
#include "base/text.h"
#include "format/etl/record.h"
#include "session/etw/bounded_call.h"
#include "session/etw/provider_command.h"
#include "session/etw/provider_guid.h"

#define DISK (EVENT_TRACE_FLAG_DISK_IO | EVENT_TRACE_FLAG_DISK_FILE_IO)
#define FILES (DISK | EVENT_TRACE_FLAG_FILE_IO | EVENT_TRACE_FLAG_FILE_IO_INIT)
/* Microsoft's own tools pass this keyword for a rundown like the one at a session's end. It is not documented. */
#define END_STYLE_RUNDOWN 2
#define OPEN_FILES_KEYWORD 0x10 /* Nor is this. */

struct named_flags {
    const char *name;
    ULONG flags;
};

static const struct named_flags groups[] = {
    {"process", EVENT_TRACE_FLAG_PROCESS | EVENT_TRACE_FLAG_THREAD},
    {"sched", EVENT_TRACE_FLAG_CSWITCH | EVENT_TRACE_FLAG_DISPATCHER},
    {"disk", DISK | EVENT_TRACE_FLAG_DISK_IO_INIT},
    {"file", FILES},
    {"net", EVENT_TRACE_FLAG_NETWORK_TCPIP},
    {"memory", EVENT_TRACE_FLAG_MEMORY_HARD_FAULTS},
    {"registry", EVENT_TRACE_FLAG_REGISTRY},
    {"samples", EVENT_TRACE_FLAG_PROFILE},
};

/* Globs themselves, where one flag turns on a whole family. */
static const struct named_flags events[] = {
    {"Process/*", EVENT_TRACE_FLAG_PROCESS},
    {"Thread/Start", EVENT_TRACE_FLAG_THREAD},
    {"Thread/Stop", EVENT_TRACE_FLAG_THREAD},
    {"Thread/DC*", EVENT_TRACE_FLAG_THREAD},
    {"Thread/SetName", EVENT_TRACE_FLAG_THREAD},
    {"Thread/CSwitch", EVENT_TRACE_FLAG_CSWITCH},
    {"Dispatcher/ReadyThread", EVENT_TRACE_FLAG_DISPATCHER},
    {"Image/*", EVENT_TRACE_FLAG_IMAGE_LOAD},
    {"DiskIO/Read", DISK},
    {"DiskIO/Write", DISK},
    {"DiskIO/FlushBuffers", DISK},
    {"DiskIO/ReadInit", DISK | EVENT_TRACE_FLAG_DISK_IO_INIT},
    {"DiskIO/WriteInit", DISK | EVENT_TRACE_FLAG_DISK_IO_INIT},
    {"DiskIO/FlushInit", DISK | EVENT_TRACE_FLAG_DISK_IO_INIT},
    {"Memory/HardFault", EVENT_TRACE_FLAG_MEMORY_HARD_FAULTS},
    {"FileIO/*", FILES},
    {"Registry/*", EVENT_TRACE_FLAG_REGISTRY},
    {"TcpIp/*", EVENT_TRACE_FLAG_NETWORK_TCPIP},
    {"UdpIp/*", EVENT_TRACE_FLAG_NETWORK_TCPIP},
    {"PerfInfo/Sample", EVENT_TRACE_FLAG_PROFILE},
};

static const struct guid system_guid = ETL_GUID(0x9e814aad, 0x3204, 0x11d2, 0x9a82, 0x006008a86939);
static const struct guid rundown_guid = ETL_GUID(0x3b9c9951, 0x3480, 0x4220, 0x9377, 0x9c8e5184f5cd);
static const struct guid process_guid = ETL_GUID(0x3d6fa8d0, 0xfe05, 0x11d0, 0x9dda, 0x00c04fd7ba7c);
static const struct guid thread_guid = ETL_GUID(0x3d6fa8d1, 0xfe05, 0x11d0, 0x9dda, 0x00c04fd7ba7c);
static const struct guid fault_guid = ETL_GUID(0x3d6fa8d3, 0xfe05, 0x11d0, 0x9dda, 0x00c04fd7ba7c);
static const struct guid disk_guid = ETL_GUID(0x3d6fa8d4, 0xfe05, 0x11d0, 0x9dda, 0x00c04fd7ba7c);
static const struct guid file_guid = ETL_GUID(0x90cbdc39, 0x4a3e, 0x11d1, 0x84f4, 0x0000f80464e3);
static const struct guid registry_guid = ETL_GUID(0xae53722e, 0xc863, 0x11d2, 0x8659, 0x00c04fa321a1);
static const struct guid sample_guid = ETL_GUID(0xce1dbfb4, 0x137e, 0x4da6, 0x87b0, 0x3f59aa102cbc);

/* Events that are written on the thread that caused them. A completion's stack is a stranger's. */
static const struct {
    const struct guid *group;
    ULONG flag;
    UCHAR opcodes[4]; /* Ended by 0. */
} stack_events[] = {
    {&process_guid, EVENT_TRACE_FLAG_PROCESS, {1}},
    {&thread_guid, EVENT_TRACE_FLAG_CSWITCH, {36}},
    {&thread_guid, EVENT_TRACE_FLAG_DISPATCHER, {50}},
    {&disk_guid, EVENT_TRACE_FLAG_DISK_IO_INIT, {12, 13, 15}},
    {&fault_guid, EVENT_TRACE_FLAG_MEMORY_HARD_FAULTS, {32}},
    {&file_guid, EVENT_TRACE_FLAG_FILE_IO_INIT, {64, 67, 68}},
    {&registry_guid, EVENT_TRACE_FLAG_REGISTRY, {10, 11, 14}},
    {&sample_guid, EVENT_TRACE_FLAG_PROFILE, {46}},
};

static ULONG flags_of(const char *name)
{
    ULONG flags = 0;
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        if (text_same(name, groups[i].name))
            return groups[i].flags;
    for (size_t i = 0; i < COUNT_OF(events); i++)
        if (glob_match(name, events[i].name) || glob_match(events[i].name, name))
            flags |= events[i].flags;
    return flags;
}

static bool refuse_name(const char *name, struct error *err)
{
    struct suggestion suggestion = {.wanted = name};
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        suggestion_offer(&suggestion, groups[i].name);
    for (size_t i = 0; i < COUNT_OF(events); i++)
        suggestion_offer(&suggestion, events[i].name);
    error_set(err, CAUSE_USAGE, "Windows has no kernel group or event named \"%s\"", name);
    return suggestion.best ? error_advise(err, "did you mean %s?", suggestion.best)
                           : error_advise(err, "the groups are process, sched, disk, file, net, memory, registry, "
                                               "samples and heap");
}

bool kernel_flags_add(const struct string_list *names, ULONG *flags, struct error *err)
{
    for (size_t i = 0; i < names->count; i++) {
        ULONG named = flags_of(names->items[i]);
        if (!named && !strchr(names->items[i], ':') && !text_same(names->items[i], KERNEL_GROUP_HEAP))
            return refuse_name(names->items[i], err);
        *flags |= named;
    }
    return true;
}

struct stack_request {
    TRACEHANDLE session;
    ULONG count;
    CLASSIC_EVENT_ID events[COUNT_OF(stack_events) * COUNT_OF(stack_events[0].opcodes)];
};

static ULONG run_stack_request(void *arguments)
{
    struct stack_request *request = arguments;
    return etw_api()->set_information(request->session, TraceStackTracingInfo, request->events,
                                      request->count * (ULONG)sizeof *request->events);
}

bool kernel_stacks_enable(TRACEHANDLE session, ULONG flags, struct error *err)
{
    struct stack_request request = {.session = session};
    for (size_t i = 0; i < COUNT_OF(stack_events); i++) {
        for (const UCHAR *opcode = stack_events[i].opcodes; *opcode && (flags & stack_events[i].flag); opcode++) {
            request.events[request.count].EventGuid = guid_to_windows(stack_events[i].group);
            request.events[request.count++].Type = *opcode;
        }
    }
    struct bounded_call call = {"turning on", "kernel call stacks", .run = run_stack_request};
    ULONG code = bounded_call_make(call, &request, sizeof request);
    return code == ERROR_SUCCESS || error_from_call(err, code, call.doing, call.subject);
}

bool kernel_files_request(TRACEHANDLE session, ULONG timeout_milliseconds, struct error *err)
{
    struct provider_command command = {
        .session = session,
        .provider = rundown_guid,
        .code = EVENT_CONTROL_CODE_ENABLE_PROVIDER,
        .keywords = OPEN_FILES_KEYWORD,
        .timeout_milliseconds = timeout_milliseconds,
    };
    ULONG code = provider_command_send(&command, "the kernel's list of files");
    return code == ERROR_SUCCESS || error_from_call(err, code, "asking the kernel for", "its open files");
}

bool kernel_rundown_request(TRACEHANDLE session, ULONG timeout_milliseconds, struct error *err)
{
    struct provider_command command = {
        .session = session,
        .provider = system_guid,
        .code = EVENT_CONTROL_CODE_CAPTURE_STATE,
        .keywords = END_STYLE_RUNDOWN,
        .timeout_milliseconds = timeout_milliseconds,
    };
    provider_command_filter(&command, EVENT_FILTER_TYPE_TRACEHANDLE, &session, sizeof session);
    ULONG code = provider_command_send(&command, "the kernel");
    return code == ERROR_SUCCESS || error_from_call(err, code, "asking the kernel for", "a rundown");
}
