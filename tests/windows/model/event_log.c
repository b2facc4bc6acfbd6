/* The calls that search the Event Log, answered from the model's. No source has a message file there. */
#include "client.h"

#include "base/array.h"
#include "os/windows/monitoring_api.h"
#include "wire.h"

#include <stdlib.h>

/* A query, a context or an entry. */
struct object {
    uint64_t number; /* The query's, the context's flags or the entry's id. */
    uint64_t pid, filetime;
    wchar_t *source, *text;
};

static EVT_HANDLE make_object(struct object object)
{
    struct object *made = malloc(sizeof *made);
    if (!made)
        abort();
    *made = object;
    return made;
}

static EVT_HANDLE WINAPI query(EVT_HANDLE session, LPCWSTR log, LPCWSTR text, DWORD flags)
{
    (void)session;
    struct model_call call = MODEL_CALL("query_event_log", flags);
    model_call_add_text(&call, log);
    model_call_add_text(&call, text);
    ULONG status = model_call_send(&call);
    EVT_HANDLE made = status ? NULL : make_object((struct object){.number = cursor_u64(&call.numbers)});
    SetLastError(model_call_end(&call, status));
    return made;
}

static wchar_t *take_text(struct model_call *call)
{
    struct cursor part = model_call_part(call);
    struct buffer text = {0};
    buffer_append(&text, part.at, cursor_left(&part));
    return (wchar_t *)(void *)buffer_take(&text);
}

static BOOL WINAPI next(EVT_HANDLE results, DWORD most, EVT_HANDLE *entries, DWORD timeout, DWORD flags, PDWORD count)
{
    (void)timeout, (void)flags;
    struct model_call call = MODEL_CALL("next_entries", ((struct object *)results)->number, most);
    ULONG status = model_call_send(&call);
    for (*count = 0; cursor_left(&call.numbers); ++*count) {
        struct object entry = {.number = cursor_u64(&call.numbers)};
        entry.pid = cursor_u64(&call.numbers);
        entry.filetime = cursor_u64(&call.numbers);
        entry.source = take_text(&call);
        entry.text = take_text(&call);
        entries[*count] = make_object(entry);
    }
    SetLastError(model_call_end(&call, status));
    return status == ERROR_SUCCESS;
}

static EVT_HANDLE WINAPI create_render_context(DWORD path_count, LPCWSTR *paths, DWORD flags)
{
    (void)path_count, (void)paths;
    return make_object((struct object){.number = flags});
}

static BOOL WINAPI render(EVT_HANDLE context, EVT_HANDLE handle, DWORD flags, DWORD size, PVOID buffer, PDWORD used,
                          PDWORD count)
{
    (void)flags;
    const struct object *entry = handle;
    EVT_VARIANT *values = buffer;
    bool is_system = ((struct object *)context)->number == EvtRenderContextSystem;
    *count = is_system ? EvtSystemPropertyIdEND : 1;
    *used = *count * (DWORD)sizeof *values;
    if (*used > size)
        return FALSE;
    memset(values, 0, *used);
    values[0] = (EVT_VARIANT){.StringVal = is_system ? entry->source : entry->text, .Type = EvtVarTypeString};
    if (is_system) {
        values[EvtSystemEventID] = (EVT_VARIANT){.UInt16Val = (UINT16)entry->number, .Type = EvtVarTypeUInt16};
        values[EvtSystemLevel] = (EVT_VARIANT){.ByteVal = TRACE_LEVEL_ERROR, .Type = EvtVarTypeByte};
        values[EvtSystemTimeCreated] = (EVT_VARIANT){.FileTimeVal = entry->filetime, .Type = EvtVarTypeFileTime};
        values[EvtSystemProcessID] = (EVT_VARIANT){.UInt32Val = (UINT32)entry->pid, .Type = EvtVarTypeUInt32};
    }
    return TRUE;
}

static EVT_HANDLE WINAPI open_publisher(EVT_HANDLE session, LPCWSTR name, LPCWSTR file, LCID locale, DWORD flags)
{
    (void)session, (void)name, (void)file, (void)locale, (void)flags;
    SetLastError(ERROR_FILE_NOT_FOUND);
    return NULL;
}

static BOOL WINAPI close_object(EVT_HANDLE handle)
{
    struct object *object = handle;
    free(object->source);
    free(object->text);
    free(object);
    return TRUE;
}

void model_supply_event_log(void)
{
    struct monitoring_api *api = monitoring_api();
    api->query = query;
    api->next = next;
    api->create_render_context = create_render_context;
    api->render = render;
    api->open_publisher = open_publisher;
    api->close = close_object;
}
