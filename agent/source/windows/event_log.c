/* eventlog/LOG: the new entries of one Windows Event Log. */
#include "source/windows/probes.h"

#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "event/own.h"
#include "os/windows/log_entry.h"

#include <inttypes.h>
#include <stdlib.h>

#define PERIOD (250 * MILLISECOND)
#define ENTRIES_A_ROUND 256

struct event_log {
    struct probe probe;
    struct publisher *publisher;
    char *name;
    wchar_t *wide_name;
    HANDLE signal;
    EVT_HANDLE subscription;
    struct log_entry_reader reader;
    struct log_entry entries[ENTRIES_A_ROUND];
    size_t count;
    uint64_t unreadable, interruptions;
    DWORD failure;
};

static DWORD subscribe(struct event_log *log)
{
    const struct monitoring_api *api = monitoring_api();
    if (!api->subscribe)
        return ERROR_NOT_SUPPORTED;
    log->subscription =
        api->subscribe(NULL, log->signal, log->wide_name, L"*", NULL, NULL, NULL, EvtSubscribeToFutureEvents);
    return log->subscription ? log_entry_reader_open(&log->reader)
           : GetLastError()  ? GetLastError()
                             : ERROR_NOT_SUPPORTED;
}

static DWORD read_entries(struct event_log *log)
{
    EVT_HANDLE handles[ENTRIES_A_ROUND];
    DWORD count, code = event_log_next(log->subscription, ENTRIES_A_ROUND, 0, handles, &count);
    for (DWORD i = 0; i < count; i++) {
        if (log_entry_read(&log->reader, handles[i], &log->entries[log->count]))
            log->count++;
        else
            log->unreadable++;
        event_log_close(&handles[i]);
    }
    /* Asking again when the last answer was "no more" gives "invalid operation". */
    if (code == ERROR_TIMEOUT || code == ERROR_INVALID_OPERATION)
        return ERROR_SUCCESS;
    log->interruptions += code != ERROR_SUCCESS;
    return code;
}

/* A subscription dies when the log is cleared or its service restarts, so the next round makes another. */
static void collect(struct probe *probe)
{
    struct event_log *log = (struct event_log *)probe;
    log->failure = log->subscription ? read_entries(log) : subscribe(log);
    if (log->failure)
        event_log_close(&log->subscription);
}

static void publish_entry(struct event_log *log, struct log_entry *entry)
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
    for (; log->count; log->count--)
        log_entry_free(&log->entries[log->count - 1]);
}

static void deliver(struct probe *probe, struct string_list *problems, struct string_list *notes)
{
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
    if (log->interruptions)
        string_list_addf(notes, "Rules may have missed entries of the Event Log %s (interruptions: %" PRIu64 ").",
                         log->name, log->interruptions);
}

static void free_event_log(struct probe *probe)
{
    struct event_log *log = (struct event_log *)probe;
    forget_entries(log);
    event_log_close(&log->subscription);
    log_entry_reader_close(&log->reader);
    handle_close(log->signal);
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
    if (log->name && log->wide_name && log->signal)
        return &log->probe;
    free_event_log(&log->probe);
    return NULL;
}

const struct platform_probes platform_probes = {perf_counter_probe, event_log_probe};
