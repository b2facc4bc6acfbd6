/* api.h: every ETW and TDH call that the agent makes, with the signatures and contracts that Microsoft documents.
 * Calls come from several threads at once, and any of them may block: see bounded_call.h. */
#pragma once
#include "os/windows/win32.h"

#include <evntrace.h>

#include <evntcons.h>
#include <tdh.h>

/* Documented, but missing from mingw-w64's headers. */
#ifndef EVENT_FILTER_TYPE_PID
#define EVENT_FILTER_TYPE_PID 0x80000004
#endif
#ifndef EVENT_FILTER_TYPE_EXECUTABLE_NAME
#define EVENT_FILTER_TYPE_EXECUTABLE_NAME 0x80000008
#endif
#ifndef EVENT_FILTER_TYPE_STACKWALK
#define EVENT_FILTER_TYPE_STACKWALK 0x80001000
#endif
#ifndef EVENT_FILTER_TYPE_EVENT_ID
#define EVENT_FILTER_TYPE_EVENT_ID 0x80000200
#endif
#ifndef EVENT_HEADER_EXT_TYPE_EVENT_SCHEMA_TL
#define EVENT_HEADER_EXT_TYPE_EVENT_SCHEMA_TL 11
#define EVENT_HEADER_EXT_TYPE_PROV_TRAITS 12
#endif

/* Microsoft's EVENT_FILTER_EVENT_ID, at its largest. The filter's size covers only the ids in use. */
struct etw_id_filter {
    BOOLEAN filter_in;
    UCHAR reserved;
    USHORT count;
    USHORT ids[64];
};

struct etw_api {
    /* StartTraceW, ControlTraceW, EnableTraceEx2, QueryAllTracesW, TraceSetInformation, TraceQueryInformation */
    ULONG (*start_trace)(TRACEHANDLE *session, const wchar_t *name, EVENT_TRACE_PROPERTIES *properties);
    ULONG (*control_trace)(TRACEHANDLE session, const wchar_t *name, EVENT_TRACE_PROPERTIES *properties, ULONG code);
    ULONG(*enable_trace)
    (TRACEHANDLE session, const GUID *provider, ULONG code, UCHAR level, ULONGLONG match_any, ULONGLONG match_all,
     ULONG timeout, ENABLE_TRACE_PARAMETERS *parameters);
    ULONG (*query_all_traces)(EVENT_TRACE_PROPERTIES **properties, ULONG capacity, ULONG *count);
    ULONG (*set_information)(TRACEHANDLE session, TRACE_INFO_CLASS kind, void *information, ULONG size);
    ULONG(*query_information)
    (TRACEHANDLE session, TRACE_INFO_CLASS kind, void *information, ULONG size, ULONG *needed);
    /* EnumerateTraceGuidsEx. Only TraceGuidQueryInfo is asked: which processes and sessions have a provider. */
    ULONG(*enumerate_guids)
    (TRACE_QUERY_INFO_CLASS kind, void *in, ULONG in_size, void *out, ULONG out_size, ULONG *needed);

    /* OpenTraceW (which fails through GetLastError), ProcessTrace, CloseTrace. Only real-time sessions are opened. */
    TRACEHANDLE (*open_trace)(EVENT_TRACE_LOGFILEW *log);
    ULONG (*process_trace)(TRACEHANDLE *consumers, ULONG count, FILETIME *start, FILETIME *end);
    ULONG (*close_trace)(TRACEHANDLE consumer);

    /* TdhEnumerateProviders, TdhGetEventInformation */
    ULONG (*enumerate_providers)(PROVIDER_ENUMERATION_INFO *providers, ULONG *size);
    ULONG(*event_information)
    (EVENT_RECORD *record, ULONG context_count, TDH_CONTEXT *context, TRACE_EVENT_INFO *information, ULONG *size);

    /* EventRegister, EventWrite, EventUnregister: for the tap's barrier and for selftest's provider. */
    ULONG (*event_register)(const GUID *provider, PENABLECALLBACK callback, void *context, REGHANDLE *registration);
    ULONG(*event_write)
    (REGHANDLE registration, const EVENT_DESCRIPTOR *descriptor, ULONG count, EVENT_DATA_DESCRIPTOR *data);
    ULONG (*event_unregister)(REGHANDLE registration);
};

/* Windows' own functions. It is alone in system_api.c, so that a test program can link a model in its place. */
const struct etw_api *etw_api(void);
