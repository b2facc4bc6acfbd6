#include "session/etw/api.h"

#include <uv.h>

static struct etw_api table;

static ULONG lacking_enumerate_guids(TRACE_QUERY_INFO_CLASS kind, void *in, ULONG in_size, void *out, ULONG out_size,
                                     ULONG *needed)
{
    (void)kind, (void)in, (void)in_size, (void)out, (void)out_size, (void)needed;
    return ERROR_NOT_SUPPORTED;
}

static ULONG lacking_query_information(TRACEHANDLE session, TRACE_INFO_CLASS kind, void *information, ULONG size,
                                       ULONG *needed)
{
    (void)session, (void)kind, (void)information, (void)size, (void)needed;
    return ERROR_NOT_SUPPORTED;
}

static void fill_table(void)
{
    table = (struct etw_api){
        .start_trace = StartTraceW,
        .control_trace = ControlTraceW,
        .enable_trace = EnableTraceEx2,
        .query_all_traces = QueryAllTracesW,
        .set_information = TraceSetInformation,
        .query_information = lacking_query_information,
        .enumerate_guids = lacking_enumerate_guids,
        .open_trace = OpenTraceW,
        .process_trace = ProcessTrace,
        .close_trace = CloseTrace,
        .enumerate_providers = TdhEnumerateProviders,
        .event_information = TdhGetEventInformation,
        .event_register = EventRegister,
        .event_write = EventWrite,
        .event_unregister = EventUnregister,
    };
    /* Wine lacks these, and the commands that only read traces are useful there. */
    win32_function *found = win32_find_function(L"advapi32.dll", "EnumerateTraceGuidsEx");
    if (found)
        table.enumerate_guids = (ULONG(*)(TRACE_QUERY_INFO_CLASS, void *, ULONG, void *, ULONG, ULONG *))found;
    if ((found = win32_find_function(L"advapi32.dll", "TraceQueryInformation")))
        table.query_information = (ULONG(*)(TRACEHANDLE, TRACE_INFO_CLASS, void *, ULONG, ULONG *))found;
}

const struct etw_api *etw_api(void)
{
    static uv_once_t once = UV_ONCE_INIT;
    uv_once(&once, fill_table);
    return &table;
}
