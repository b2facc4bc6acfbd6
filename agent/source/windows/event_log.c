/* eventlog/LOG: the new entries of one Windows Event Log. */
#include "source/windows/monitoring_api.h"

#include "base/array.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "event/own.h"
#include "source/probes.h"

#include <inttypes.h>
#include <stdlib.h>

#define PERIOD (250 * MILLISECOND)
#define ENTRIES_A_ROUND 256
#define RENDER_CAPACITY (128 * KILOBYTE) /* An entry holds at most 64 KB. */

struct entry {
    struct buffer source, message;
    uint64_t record;
    uint16_t id;
    uint8_t level;
};

struct event_log {
    struct probe probe;
    struct publisher *publisher;
    char *name;
    wchar_t *wide_name;
    HANDLE signal;
    EVT_HANDLE subscription, system_values, user_values;
    void *rendered;
    struct entry entries[ENTRIES_A_ROUND];
    size_t count;
    uint64_t unreadable;
    DWORD failure;
};

static void close_evt(EVT_HANDLE *handle)
{
    if (*handle)
        monitoring_api()->close(*handle);
    *handle = NULL;
}

static DWORD subscribe(struct event_log *log)
{
    const struct monitoring_api *api = monitoring_api();
    if (!api->subscribe)
        return ERROR_NOT_SUPPORTED;
    log->subscription =
        api->subscribe(NULL, log->signal, log->wide_name, L"*", NULL, NULL, NULL, EvtSubscribeToFutureEvents);
    if (log->subscription && !log->system_values)
        log->system_values = api->create_render_context(0, NULL, EvtRenderContextSystem);
    if (log->subscription && !log->user_values)
        log->user_values = api->create_render_context(0, NULL, EvtRenderContextUser);
    if (log->subscription && log->system_values && log->user_values)
        return ERROR_SUCCESS;
    return GetLastError() ? GetLastError() : ERROR_NOT_SUPPORTED;
}

/* The number of values now in log->rendered; 0 on failure. */
static DWORD render(struct event_log *log, EVT_HANDLE context, EVT_HANDLE handle)
{
    DWORD used, count;
    return monitoring_api()->render(context, handle, EvtRenderEventValues, RENDER_CAPACITY, log->rendered, &used,
                                    &count)
               ? count
               : 0;
}

static void append_wide(struct buffer *out, const wchar_t *text)
{
    utf8_append_from_utf16(out, text, wcslen(text));
}

static bool format_message(struct event_log *log, EVT_HANDLE publisher, EVT_HANDLE handle, struct buffer *out)
{
    DWORD used;
    if (!monitoring_api()->format_message(publisher, handle, 0, 0, NULL, EvtFormatMessageEvent,
                                          RENDER_CAPACITY / sizeof(wchar_t), log->rendered, &used))
        return false;
    append_wide(out, log->rendered);
    return true;
}

/* For a source with no message file installed, which is common. */
static void join_inserted_texts(struct event_log *log, EVT_HANDLE handle, struct buffer *out)
{
    const EVT_VARIANT *values = log->rendered;
    DWORD count = render(log, log->user_values, handle);
    for (DWORD i = 0; i < count; i++) {
        bool is_list = values[i].Type == (EvtVarTypeString | EVT_VARIANT_TYPE_ARRAY);
        DWORD texts = is_list ? values[i].Count : values[i].Type == EvtVarTypeString;
        for (DWORD j = 0; j < texts; j++) {
            buffer_append_text(out, out->size ? " " : "");
            append_wide(out, is_list ? values[i].StringArr[j] : values[i].StringVal);
        }
    }
}

static bool read_entry(struct event_log *log, EVT_HANDLE handle, struct entry *out)
{
    const EVT_VARIANT *values = log->rendered;
    if (render(log, log->system_values, handle) <= EvtSystemEventRecordId ||
        values[EvtSystemProviderName].Type != EvtVarTypeString)
        return false;
    out->id = values[EvtSystemEventID].Type ? values[EvtSystemEventID].UInt16Val : 0;
    out->level = values[EvtSystemLevel].Type ? values[EvtSystemLevel].ByteVal : 0;
    out->record = values[EvtSystemEventRecordId].Type ? values[EvtSystemEventRecordId].UInt64Val : 0;
    append_wide(&out->source, values[EvtSystemProviderName].StringVal);

    EVT_HANDLE publisher = monitoring_api()->open_publisher(NULL, values[EvtSystemProviderName].StringVal, NULL, 0, 0);
    if (!publisher || !format_message(log, publisher, handle, &out->message))
        join_inserted_texts(log, handle, &out->message);
    close_evt(&publisher);
    return true;
}

static DWORD read_entries(struct event_log *log)
{
    EVT_HANDLE handles[ENTRIES_A_ROUND];
    DWORD count = 0;
    if (!monitoring_api()->next(log->subscription, ENTRIES_A_ROUND, handles, 0, 0, &count)) {
        DWORD code = GetLastError();
        /* Asking again when the last answer was "no more" gives "invalid operation". */
        bool is_quiet = code == ERROR_NO_MORE_ITEMS || code == ERROR_TIMEOUT || code == ERROR_INVALID_OPERATION;
        return is_quiet ? ERROR_SUCCESS : code;
    }
    for (DWORD i = 0; i < count; i++) {
        if (read_entry(log, handles[i], &log->entries[log->count]))
            log->count++;
        else
            log->unreadable++;
        close_evt(&handles[i]);
    }
    return ERROR_SUCCESS;
}

/* A subscription dies when the log is cleared or its service restarts, so the next round makes another. */
static void collect(struct probe *probe)
{
    struct event_log *log = (struct event_log *)probe;
    log->failure = log->subscription ? read_entries(log) : subscribe(log);
    if (log->failure)
        close_evt(&log->subscription);
}

static void publish_entry(struct event_log *log, struct entry *entry)
{
    static const char *const levels[] = {"information", "critical", "error", "warning", "information", "verbose"};
    struct event_builder *builder = &log->publisher->builder;
    builder_begin(builder, EVENT_LOG_PROVIDER, log->name);
    builder_text(builder, "source", buffer_text(&entry->source));
    builder_int(builder, "id", entry->id);
    builder_text(builder, "level", levels[LESSER(entry->level, COUNT_OF(levels) - 1)]);
    builder_text(builder, "message", buffer_text(&entry->message));
    builder_int(builder, "record", (int64_t)entry->record);
    publisher_send(log->publisher, EVENT_NO_ID, NULL);
}

static void forget_entries(struct event_log *log)
{
    for (; log->count; log->count--) {
        buffer_free(&log->entries[log->count - 1].source);
        buffer_free(&log->entries[log->count - 1].message);
    }
}

static void deliver(struct probe *probe, struct string_list *problems, struct string_list *notes)
{
    (void)notes;
    struct event_log *log = (struct event_log *)probe;
    for (size_t i = 0; i < log->count; i++)
        publish_entry(log, &log->entries[i]);
    forget_entries(log);
    struct error err;
    if (log->failure == ERROR_EVT_CHANNEL_NOT_FOUND)
        string_list_addf(problems, "There is no Event Log named %s; `wevtutil el` lists them.", log->name);
    else if (log->failure && !error_from_win32(&err, log->failure, "The Event Log %s cannot be read", log->name))
        string_list_addf(problems, "%s.", err.message);
    if (log->unreadable)
        string_list_addf(problems, "%" PRIu64 " entries of the Event Log %s were unreadable.", log->unreadable,
                         log->name);
}

static void free_event_log(struct probe *probe)
{
    struct event_log *log = (struct event_log *)probe;
    forget_entries(log);
    close_evt(&log->subscription);
    close_evt(&log->system_values);
    close_evt(&log->user_values);
    handle_close(log->signal);
    free(log->rendered);
    free(log->wide_name);
    free(log->name);
    free(log);
}

struct probe *event_log_probe(struct publisher *publisher, const char *name)
{
    struct event_log *log = calloc(1, sizeof *log);
    if (!log)
        return NULL;
    log->probe = (struct probe){PERIOD, NULL, collect, deliver, free_event_log};
    log->publisher = publisher;
    log->name = text_copy(name);
    log->wide_name = wide_from_text(name);
    log->signal = CreateEventW(NULL, TRUE, TRUE, NULL);
    log->rendered = malloc(RENDER_CAPACITY);
    if (log->name && log->wide_name && log->signal && log->rendered)
        return &log->probe;
    free_event_log(&log->probe);
    return NULL;
}
