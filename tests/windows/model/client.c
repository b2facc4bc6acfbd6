/* The table of ETW calls, for test programs: each call goes to the model, which holds all the rules. */
#include "client.h"

#include "base/array.h"
#include "wire.h"
#include <stdlib.h>

#define MOST_ITEMS 8
#define MOST_HANDLES 1024
#define MOST_FRAMES 192 /* ETW's limit. */
#define WANTS_STACK (APPLICATION_ERROR_MASK | 2ul)

/* A consumer or a registered provider. Its slot is never reused, so a stale handle is the model's to refuse. */
struct handle {
    uint64_t id;
    EVENT_TRACE_LOGFILEW log;
    PENABLECALLBACK callback;
    void *context;
    HANDLE thread;
};

static struct handle *volatile handles[MOST_HANDLES];
static LONG handle_count;

static struct handle *keep_handle(struct handle handle)
{
    size_t index = (size_t)InterlockedIncrement(&handle_count) - 1;
    struct handle *kept = index < COUNT_OF(handles) ? malloc(sizeof *kept) : NULL;
    if (!kept)
        abort();
    *kept = handle;
    return handles[index] = kept;
}

static struct handle *find_handle(uint64_t id)
{
    for (size_t i = 0; i < COUNT_OF(handles); i++)
        if (handles[i] && handles[i]->id == id)
            return handles[i];
    return NULL;
}

static ULONG finish(struct model_call *call)
{
    return model_call_end(call, model_call_send(call));
}

static void add_properties(struct model_call *call, const EVENT_TRACE_PROPERTIES *properties)
{
    model_call_add(call, properties, properties ? GREATER(properties->Wnode.BufferSize, sizeof *properties) : 0);
}

static void take_part(struct model_call *call, void *out)
{
    struct cursor part = model_call_part(call);
    if (cursor_left(&part))
        memcpy(out, part.at, cursor_left(&part));
}

/* For the calls that first say how much room their answer needs. */
static ULONG finish_into(struct model_call *call, void *out, ULONG room, ULONG *needed)
{
    ULONG status = needed ? model_call_send(call) : ERROR_INVALID_PARAMETER;
    if (status != ERROR_SUCCESS)
        return model_call_end(call, status);
    struct cursor part = model_call_part(call);
    *needed = (ULONG)cursor_left(&part);
    if (!out || room < *needed)
        return model_call_end(call, ERROR_INSUFFICIENT_BUFFER);
    memcpy(out, part.at, *needed);
    return model_call_end(call, ERROR_SUCCESS);
}

static ULONG start_trace(TRACEHANDLE *session, const wchar_t *name, EVENT_TRACE_PROPERTIES *properties)
{
    if (!session)
        return ERROR_INVALID_PARAMETER;
    struct model_call call = MODEL_CALL("start_trace", 0);
    model_call_add_text(&call, name);
    add_properties(&call, properties);
    ULONG status = model_call_send(&call);
    *session = cursor_u64(&call.numbers);
    take_part(&call, properties);
    return model_call_end(&call, status);
}

static ULONG control_trace(TRACEHANDLE session, const wchar_t *name, EVENT_TRACE_PROPERTIES *properties, ULONG code)
{
    struct model_call call = MODEL_CALL("control_trace", session, code);
    model_call_add_text(&call, name);
    add_properties(&call, properties);
    ULONG status = model_call_send(&call);
    take_part(&call, properties);
    return model_call_end(&call, status);
}

static ULONG enable_trace(TRACEHANDLE session, const GUID *provider, ULONG code, UCHAR level, ULONGLONG match_any,
                          ULONGLONG match_all, ULONG timeout, ENABLE_TRACE_PARAMETERS *parameters)
{
    ENABLE_TRACE_PARAMETERS given = parameters ? *parameters : (ENABLE_TRACE_PARAMETERS){.Version = 2};
    ULONG filter_count = given.Version == 1 ? given.EnableFilterDesc != NULL : given.FilterDescCount;
    if (filter_count && !given.EnableFilterDesc)
        return ERROR_INVALID_PARAMETER;
    struct model_call call = MODEL_CALL("enable_trace", session, code, level, match_any, match_all, timeout,
                                        given.Version, given.EnableProperty);
    model_call_add(&call, provider, sizeof *provider);
    for (ULONG i = 0; i < filter_count; i++) {
        const EVENT_FILTER_DESCRIPTOR *filter = &given.EnableFilterDesc[i];
        model_call_add(&call, &filter->Type, sizeof filter->Type);
        model_call_add(&call, (const void *)(uintptr_t)filter->Ptr, filter->Size);
    }
    return finish(&call);
}

static ULONG query_all_traces(EVENT_TRACE_PROPERTIES **properties, ULONG capacity, ULONG *count)
{
    if (!properties || !count)
        return ERROR_INVALID_PARAMETER;
    struct model_call call = MODEL_CALL("query_all_traces", 0);
    for (ULONG i = 0; i < capacity; i++)
        add_properties(&call, properties[i]);
    ULONG status = model_call_send(&call);
    *count = (ULONG)cursor_u64(&call.numbers);
    for (ULONG i = 0; i < capacity; i++)
        take_part(&call, properties[i]);
    return model_call_end(&call, status);
}

static ULONG set_information(TRACEHANDLE session, TRACE_INFO_CLASS kind, void *information, ULONG size)
{
    struct model_call call = MODEL_CALL("set_information", session, kind);
    model_call_add(&call, information, size);
    return finish(&call);
}

static ULONG query_information(TRACEHANDLE session, TRACE_INFO_CLASS kind, void *information, ULONG size, ULONG *needed)
{
    struct model_call call = MODEL_CALL("query_information", session, kind);
    model_call_add(&call, information, size);
    return finish_into(&call, information, size, needed);
}

static ULONG enumerate_guids(TRACE_QUERY_INFO_CLASS kind, void *in, ULONG in_size, void *out, ULONG out_size,
                             ULONG *needed)
{
    struct model_call call = MODEL_CALL("enumerate_guids", kind);
    model_call_add(&call, in, in_size);
    return finish_into(&call, out, out_size, needed);
}

static TRACEHANDLE open_trace(EVENT_TRACE_LOGFILEW *log)
{
    struct model_call call = MODEL_CALL("open_trace", log->ProcessTraceMode);
    model_call_add_text(&call, log->LogFileName ? NULL : log->LoggerName);
    ULONG status = model_call_send(&call);
    TRACEHANDLE consumer = status == ERROR_SUCCESS ? cursor_u64(&call.numbers) : INVALID_PROCESSTRACE_HANDLE;
    take_part(&call, &log->LogfileHeader);
    if (status == ERROR_SUCCESS)
        keep_handle((struct handle){.id = consumer, .log = *log});
    SetLastError(model_call_end(&call, status));
    return consumer;
}

static void deliver(EVENT_TRACE_LOGFILEW *log, struct cursor packed)
{
    EVENT_HEADER_EXTENDED_DATA_ITEM items[MOST_ITEMS] = {0};
    EVENT_RECORD record = {.UserContext = log->Context};
    memcpy(&record.EventHeader, cursor_take(&packed, sizeof record.EventHeader), sizeof record.EventHeader);
    memcpy(&record.BufferContext, cursor_take(&packed, sizeof record.BufferContext), sizeof record.BufferContext);
    record.ExtendedDataCount = cursor_u16(&packed);
    record.ExtendedData = record.ExtendedDataCount ? items : NULL;
    for (size_t i = 0; i < LESSER(record.ExtendedDataCount, MOST_ITEMS); i++) {
        items[i].ExtType = cursor_u16(&packed);
        items[i].DataSize = cursor_u16(&packed);
        items[i].DataPtr = (uintptr_t)cursor_take(&packed, items[i].DataSize);
    }
    record.UserDataLength = (USHORT)cursor_left(&packed);
    record.UserData = (void *)packed.at;
    if (log->EventRecordCallback)
        log->EventRecordCallback(&record);
}

static ULONG process_trace(TRACEHANDLE *consumers, ULONG count, FILETIME *start, FILETIME *end)
{
    struct handle *consumer = consumers && count ? find_handle(consumers[0]) : NULL;
    if (!consumer)
        return consumers && count ? ERROR_INVALID_HANDLE : ERROR_INVALID_PARAMETER;
    for (;;) {
        struct model_call call = MODEL_CALL("next_buffer", consumer->id, count, start || end);
        ULONG status = model_call_send(&call);
        if (status != ERROR_SUCCESS || !cursor_u64(&call.numbers))
            return model_call_end(&call, status);
        while (cursor_left(&call.parts))
            deliver(&consumer->log, model_call_part(&call));
        /* What a callback was lent is gone when it returns. */
        SecureZeroMemory(call.reply.data, call.reply.capacity);
        model_call_end(&call, status);
        consumer->log.BuffersRead++;
        if (consumer->log.BufferCallback && !consumer->log.BufferCallback(&consumer->log))
            return ERROR_CANCELLED;
    }
}

static ULONG close_trace(TRACEHANDLE consumer)
{
    struct model_call call = MODEL_CALL("close_trace", consumer);
    return finish(&call);
}

static ULONG enumerate_providers(PROVIDER_ENUMERATION_INFO *providers, ULONG *size)
{
    struct model_call call = MODEL_CALL("enumerate_providers", 0);
    return finish_into(&call, providers, size ? *size : 0, size);
}

static ULONG event_information(EVENT_RECORD *record, ULONG context_count, TDH_CONTEXT *context,
                               TRACE_EVENT_INFO *information, ULONG *size)
{
    if (!record || (context_count && !context))
        return ERROR_INVALID_PARAMETER;
    const EVENT_HEADER *header = &record->EventHeader;
    struct model_call call =
        MODEL_CALL("event_information", header->EventDescriptor.Id, header->EventDescriptor.Version);
    model_call_add(&call, &header->ProviderId, sizeof header->ProviderId);
    return finish_into(&call, information, size ? *size : 0, size);
}

static void run_callbacks(const struct handle *provider, bool blocks)
{
    static const GUID no_source;
    for (ULONG status = ERROR_SUCCESS; status == ERROR_SUCCESS;) {
        struct model_call call = MODEL_CALL("next_callback", provider->id, blocks);
        if ((status = model_call_send(&call)) == ERROR_SUCCESS) {
            ULONG code = (ULONG)cursor_u64(&call.numbers);
            UCHAR level = (UCHAR)cursor_u64(&call.numbers);
            ULONGLONG match_any = cursor_u64(&call.numbers), match_all = cursor_u64(&call.numbers);
            struct cursor arguments = model_call_part(&call);
            EVENT_FILTER_DESCRIPTOR filter = {(uintptr_t)arguments.at, (ULONG)cursor_left(&arguments), 0};
            provider->callback(&no_source, code, level, match_any, match_all, filter.Size ? &filter : NULL,
                               provider->context);
        }
        model_call_end(&call, status);
    }
}

static DWORD WINAPI await_callbacks(void *provider)
{
    run_callbacks(provider, true);
    return 0;
}

/* As on Windows, a provider that is already enabled is called back before this returns, and so before the caller
 * has its registration. */
static ULONG event_register(const GUID *guid, PENABLECALLBACK callback, void *context, REGHANDLE *registration)
{
    if (!registration)
        return ERROR_INVALID_PARAMETER;
    struct model_call call = MODEL_CALL("event_register", callback != NULL);
    model_call_add(&call, guid, sizeof *guid);
    ULONG status = model_call_send(&call);
    uint64_t id = cursor_u64(&call.numbers);
    if (status == ERROR_SUCCESS && callback) {
        struct handle *provider = keep_handle((struct handle){.id = id, .callback = callback, .context = context});
        run_callbacks(provider, false);
        if (!(provider->thread = CreateThread(NULL, 0, await_callbacks, provider, 0, NULL)))
            status = GetLastError();
    }
    *registration = id;
    return model_call_end(&call, status);
}

ULONG model_write_event(REGHANDLE registration, const EVENT_DESCRIPTOR *descriptor, const GUID *activity,
                        const GUID *related, ULONG count, EVENT_DATA_DESCRIPTOR *data)
{
    void *frames[MOST_FRAMES];
    ULONG status = WANTS_STACK;
    for (int has_stack = 0; has_stack < 2 && status == WANTS_STACK; has_stack++) {
        struct model_call call = MODEL_CALL("event_write", registration, (uint64_t)has_stack);
        size_t depth = has_stack ? RtlCaptureStackBackTrace(2, COUNT_OF(frames), frames, NULL) : 0;
        model_call_add(&call, descriptor, sizeof *descriptor);
        model_call_add(&call, activity, sizeof *activity);
        model_call_add(&call, related, sizeof *related);
        model_call_add(&call, frames, depth * sizeof *frames);
        for (ULONG i = 0; i < count; i++) {
            model_call_add(&call, &data[i].Reserved, 1); /* Its type: payload, or TraceLogging's metadata. */
            model_call_add(&call, (const void *)(uintptr_t)data[i].Ptr, data[i].Size);
        }
        status = finish(&call);
    }
    return status;
}

static ULONG event_write(REGHANDLE registration, const EVENT_DESCRIPTOR *descriptor, ULONG count,
                         EVENT_DATA_DESCRIPTOR *data)
{
    return model_write_event(registration, descriptor, NULL, NULL, count, data);
}

static ULONG event_unregister(REGHANDLE registration)
{
    struct model_call call = MODEL_CALL("event_unregister", registration);
    ULONG status = finish(&call);
    struct handle *provider = status == ERROR_SUCCESS ? find_handle(registration) : NULL;
    if (provider && provider->thread) {
        WaitForSingleObject(provider->thread, INFINITE);
        CloseHandle(provider->thread);
    }
    return status;
}

__attribute__((constructor)) static void join_model(void)
{
    model_supply_event_log();
}

const struct etw_api *etw_api(void)
{
    static const struct etw_api api = {
        .start_trace = start_trace,
        .control_trace = control_trace,
        .enable_trace = enable_trace,
        .query_all_traces = query_all_traces,
        .set_information = set_information,
        .query_information = query_information,
        .enumerate_guids = enumerate_guids,
        .open_trace = open_trace,
        .process_trace = process_trace,
        .close_trace = close_trace,
        .enumerate_providers = enumerate_providers,
        .event_information = event_information,
        .event_register = event_register,
        .event_write = event_write,
        .event_unregister = event_unregister,
    };
    return &api;
}
