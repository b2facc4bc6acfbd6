#include "os/windows/log_entry.h"

#include "base/array.h"
#include "base/unicode.h"
#include "base/units.h"

#include <stdlib.h>

#define RENDER_CAPACITY (128 * KILOBYTE) /* An entry holds at most 64 KB. */
/* An answer of over 2 MB fails with RPC_S_INVALID_BOUND, and its entries are lost. */
#define ENTRIES_A_CALL 16

DWORD event_log_next(EVT_HANDLE results, DWORD most, DWORD milliseconds, EVT_HANDLE *handles, DWORD *count)
{
    DWORD taken;
    for (*count = 0; *count < most; *count += taken) {
        DWORD wanted = LESSER(most - *count, ENTRIES_A_CALL);
        if (!monitoring_api()->next(results, wanted, handles + *count, milliseconds, 0, &taken))
            return GetLastError() == ERROR_NO_MORE_ITEMS ? ERROR_SUCCESS : GetLastError();
    }
    return ERROR_SUCCESS;
}

void event_log_close(EVT_HANDLE *handle)
{
    if (*handle)
        monitoring_api()->close(*handle);
    *handle = NULL;
}

DWORD log_entry_reader_open(struct log_entry_reader *reader)
{
    const struct monitoring_api *api = monitoring_api();
    if (!reader->rendered && !(reader->rendered = malloc(RENDER_CAPACITY)))
        return ERROR_OUTOFMEMORY;
    if (!reader->system_values)
        reader->system_values = api->create_render_context(0, NULL, EvtRenderContextSystem);
    if (reader->system_values && !reader->user_values)
        reader->user_values = api->create_render_context(0, NULL, EvtRenderContextUser);
    return reader->user_values ? ERROR_SUCCESS : GetLastError() ? GetLastError() : ERROR_NOT_SUPPORTED;
}

void log_entry_reader_close(struct log_entry_reader *reader)
{
    event_log_close(&reader->system_values);
    event_log_close(&reader->user_values);
    free(reader->rendered);
    reader->rendered = NULL;
}

void log_entry_free(struct log_entry *entry)
{
    buffer_free(&entry->source);
    buffer_free(&entry->message);
    *entry = (struct log_entry){0};
}

/* The number of values now in reader->rendered; 0 on failure. */
static DWORD render(struct log_entry_reader *reader, EVT_HANDLE context, EVT_HANDLE handle)
{
    DWORD used, count;
    return monitoring_api()->render(context, handle, EvtRenderEventValues, RENDER_CAPACITY, reader->rendered, &used,
                                    &count)
               ? count
               : 0;
}

static void append_wide(struct buffer *out, const wchar_t *text)
{
    utf8_append_from_utf16(out, text, wcslen(text));
}

static bool format_message(struct log_entry_reader *reader, EVT_HANDLE publisher, EVT_HANDLE handle, struct buffer *out)
{
    wchar_t *text = reader->rendered;
    DWORD used;
    *text = L'\0';
    bool is_whole = monitoring_api()->format_message(publisher, handle, 0, 0, NULL, EvtFormatMessageEvent,
                                                     RENDER_CAPACITY / sizeof *text, text, &used);
    /* With these it has given the message, and left in it something like the %1 of an address or an escaped URL. */
    DWORD code = GetLastError();
    if (is_whole || code == ERROR_EVT_UNRESOLVED_VALUE_INSERT || code == ERROR_EVT_UNRESOLVED_PARAMETER_INSERT ||
        code == ERROR_EVT_MAX_INSERTS_REACHED)
        append_wide(out, text);
    return out->size > 0;
}

/* For a source with no message file installed, which is common. */
static void join_inserted_texts(struct log_entry_reader *reader, EVT_HANDLE handle, struct buffer *out)
{
    const EVT_VARIANT *values = reader->rendered;
    DWORD count = render(reader, reader->user_values, handle);
    for (DWORD i = 0; i < count; i++) {
        bool is_list = values[i].Type == (EvtVarTypeString | EVT_VARIANT_TYPE_ARRAY);
        DWORD texts = is_list ? values[i].Count : values[i].Type == EvtVarTypeString;
        for (DWORD j = 0; j < texts; j++) {
            buffer_append_text(out, out->size ? " " : "");
            append_wide(out, is_list ? values[i].StringArr[j] : values[i].StringVal);
        }
    }
}

bool log_entry_read(struct log_entry_reader *reader, EVT_HANDLE handle, struct log_entry *out)
{
    const EVT_VARIANT *values = reader->rendered;
    DWORD count = render(reader, reader->system_values, handle);
    if (count <= EvtSystemEventRecordId || values[EvtSystemProviderName].Type != EvtVarTypeString)
        return false;
    out->id = values[EvtSystemEventID].Type ? values[EvtSystemEventID].UInt16Val : 0;
    out->level = values[EvtSystemLevel].Type ? values[EvtSystemLevel].ByteVal : 0;
    out->record = values[EvtSystemEventRecordId].Type ? values[EvtSystemEventRecordId].UInt64Val : 0;
    out->filetime = values[EvtSystemTimeCreated].Type ? values[EvtSystemTimeCreated].FileTimeVal : 0;
    out->pid = count > EvtSystemProcessID && values[EvtSystemProcessID].Type ? values[EvtSystemProcessID].UInt32Val : 0;
    append_wide(&out->source, values[EvtSystemProviderName].StringVal);

    EVT_HANDLE publisher = monitoring_api()->open_publisher(NULL, values[EvtSystemProviderName].StringVal, NULL, 0, 0);
    if (!publisher || !format_message(reader, publisher, handle, &out->message))
        join_inserted_texts(reader, handle, &out->message);
    event_log_close(&publisher);
    return true;
}
