#include "session/etw/logger.h"

#include "base/array.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "session/etw/bounded_call.h"
#include "session/etw/provider_guid.h"
#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>

#define MAX_NAME_UNITS 1024
#define CLOCK_QPC 1
#define USUAL_SESSION_LIMIT 64
#define STOPPING_RETRIES 20
#define STOPPING_RETRY_MILLISECONDS 100
#define NEVER_STARTED "flightrec-never-started"

struct properties {
    EVENT_TRACE_PROPERTIES header;
    wchar_t name[MAX_NAME_UNITS + 1], file[MAX_NAME_UNITS + 1];
    ULONG extensions[LOGGER_MAX_HEAP_PIDS + 5];
};

static void properties_clear(struct properties *block)
{
    memset(block, 0, sizeof *block);
    block->header.Wnode.BufferSize = sizeof *block;
    block->header.Wnode.Flags = WNODE_FLAG_TRACED_GUID;
    block->header.LoggerNameOffset = offsetof(struct properties, name);
    block->header.LogFileNameOffset = offsetof(struct properties, file);
}

static bool properties_set_file(struct properties *block, const char *file, struct error *err)
{
    block->header.LogFileNameOffset = file ? offsetof(struct properties, file) : 0;
    if (!file)
        return true;
    wchar_t *wide = wide_from_path(file);
    if (!wide)
        return error_no_memory(err);
    bool fits = wcslen(wide) < MAX_NAME_UNITS;
    if (fits)
        wcscpy(block->file, wide);
    free(wide);
    return fits || error_set(err, CAUSE_USAGE, "ETW takes paths of under %d characters; set a shorter agent.ring_dir",
                             MAX_NAME_UNITS);
}

static void put_wide(char *destination, size_t capacity, const wchar_t *wide)
{
    struct buffer text = {0};
    utf8_append_from_utf16(&text, wide, wcsnlen(wide, MAX_NAME_UNITS));
    text_put(destination, capacity, buffer_text(&text));
    buffer_free(&text);
}

static void properties_read(const struct properties *block, struct logger_state *out)
{
    const EVENT_TRACE_PROPERTIES *header = &block->header;
    *out = (struct logger_state){
        .handle = header->Wnode.HistoricalContext,
        .writer_thread = (uint32_t)(uintptr_t)header->LoggerThreadId,
        .granted = {.mode = header->LogFileMode,
                    .flags = header->EnableFlags,
                    .buffer_kilobytes = header->BufferSize,
                    .min_buffers = header->MinimumBuffers,
                    .max_buffers = header->MaximumBuffers,
                    .file_megabytes = header->MaximumFileSize,
                    .flush_seconds = header->FlushTimer},
        .buffers = header->NumberOfBuffers,
        .free_buffers = header->FreeBuffers,
        .buffers_written = header->BuffersWritten,
        .events_lost = header->EventsLost,
        .file_buffers_lost = header->LogBuffersLost,
        .realtime_buffers_lost = header->RealTimeBuffersLost,
    };
    put_wide(out->granted.name, sizeof out->granted.name, block->name);
    put_wide(out->file, sizeof out->file, block->file);
}

struct session_call {
    wchar_t name[LOGGER_NAME_CAPACITY];
    ULONG code;
    struct properties block;
};

struct session_subject {
    char text[LOGGER_NAME_CAPACITY + 16];
};

static struct session_subject subject_of(const char *name)
{
    struct session_subject subject;
    snprintf(subject.text, sizeof subject.text, "the ETW session %s", name);
    return subject;
}

static ULONG call_session(struct bounded_call call, const char *name, struct properties *block, ULONG code)
{
    struct session_call arguments = {.code = code, .block = *block};
    if (!MultiByteToWideChar(CP_UTF8, 0, name, -1, arguments.name, COUNT_OF(arguments.name)))
        return GetLastError();
    struct session_subject subject = subject_of(name);
    call.subject = subject.text;
    ULONG result = bounded_call_make(call, &arguments, sizeof arguments);
    *block = arguments.block;
    return result;
}

static ULONG run_control(void *arguments)
{
    struct session_call *call = arguments;
    return etw_api()->control_trace(0, call->name, &call->block.header, call->code);
}

static ULONG control(const char *name, struct properties *block, ULONG code)
{
    static const char *const doings[] = {
        [EVENT_TRACE_CONTROL_QUERY] = "querying",
        [EVENT_TRACE_CONTROL_STOP] = "stopping",
        [EVENT_TRACE_CONTROL_UPDATE] = "updating",
        [EVENT_TRACE_CONTROL_FLUSH] = "flushing",
    };
    return call_session((struct bounded_call){doings[code], .run = run_control}, name, block, code);
}

static bool not_working(struct error *err)
{
    return error_set(err, CAUSE_FAILED,
                     "ETW is not working here: its calls report success, but its sessions do not exist (as under "
                     "Wine); record on Windows itself");
}

bool etw_check_working(struct error *err)
{
    struct properties block;
    properties_clear(&block);
    return control(NEVER_STARTED, &block, EVENT_TRACE_CONTROL_QUERY) != ERROR_SUCCESS || not_working(err);
}

static const char *advice_for(ULONG code)
{
    switch (code) {
    case ERROR_ACCESS_DENIED:
    case ERROR_PRIVILEGE_NOT_HELD:
        return "use an elevated prompt (Run as administrator), or `flightrec install` for a service";
    case ERROR_NO_SYSTEM_RESOURCES:
        return "Windows has no free session (64 in all, 8 of them for kernel events): `flightrec sessions` lists "
               "them, and `logman stop NAME -ets` stops one";
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
        return "ETW needs the ring's whole size free, and 200MB more on the system drive: free some space, lower "
               "kernel.size and user.size, or set agent.ring_dir";
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
        return "lower kernel.memory and user.memory, or the sizes with agent.mode = memory";
    case ERROR_ALREADY_EXISTS:
        return "`flightrec cleanup` stops what an earlier agent left";
    case ERROR_BAD_PATHNAME:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_SHARING_VIOLATION:
        return "check that agent.ring_dir is on a local disk and that no other program holds its files";
    case ERROR_INVALID_PARAMETER:
    case ERROR_NOT_SUPPORTED:
        return "flightrec needs Windows 10 or Server 2016, and inside a container kernel.enabled = no";
    case CALL_UNANSWERED:
        return "check the disk that holds the rings, or raise snapshots.timeout";
    default:
        return "`flightrec doctor` and `flightrec selftest` may show why";
    }
}

bool error_from_etw(struct error *err, ULONG code, const char *doing, const char *session)
{
    error_from_call(err, code, doing, subject_of(session).text);
    /* Callers take CAUSE_MISSING to mean the session, never its folder. */
    if (err && err->cause == CAUSE_MISSING && code != ERROR_WMI_INSTANCE_NOT_FOUND)
        err->cause = CAUSE_FAILED;
    return error_advise(err, "%s", advice_for(code));
}

static ULONG run_start(void *arguments)
{
    struct session_call *call = arguments;
    TRACEHANDLE handle = 0;
    return etw_api()->start_trace(&handle, call->name, &call->block.header);
}

/* Nobody would look after it, and its name would refuse every later start. */
static void undo_start(void *arguments, ULONG result)
{
    struct session_call *call = arguments;
    properties_clear(&call->block);
    call->code = EVENT_TRACE_CONTROL_STOP;
    if (result == ERROR_SUCCESS)
        run_control(call);
}

static ULONG start_once(const struct logger_spec *spec, struct properties block)
{
    return call_session((struct bounded_call){"starting", .run = run_start, .undo = undo_start}, spec->name, &block, 0);
}

/* This is not documented; it is what Microsoft's own tools pass. The flags lead to a list, and each item of it begins
 * with its length in words and its type. */
static void ask_for_heap_events(struct properties *block, const struct logger_spec *spec)
{
    enum { ITEM_PIDS = 2, ITEM_STACKS = 3, ALLOCATION = 0x1021, REALLOCATION = 0x1022 };
    const ULONG has_extensions = 0x80FF0000, count = (ULONG)spec->heap_pid_count;
    block->header.Wnode.Guid = (GUID){0x222962ab, 0x6180, 0x4b88, {0xa8, 0x25, 0x34, 0x6b, 0x75, 0xf2, 0xa2, 0x4a}};
    block->header.EnableFlags = has_extensions | offsetof(struct properties, extensions);
    const ULONG head[] = {(count + 5) | 2 << 16, (count + 1) | ITEM_PIDS << 16};
    const ULONG stacks[] = {3 | ITEM_STACKS << 16, ALLOCATION, REALLOCATION};
    memcpy(block->extensions, head, sizeof head);
    memcpy(block->extensions + COUNT_OF(head), spec->heap_pids, count * sizeof(ULONG));
    memcpy(block->extensions + COUNT_OF(head) + count, stacks, sizeof stacks);
}

bool logger_start(const struct logger_spec *spec, const char *file, struct logger_state *out, struct error *err)
{
    struct properties block;
    properties_clear(&block);
    struct guid identity;
    if (!properties_set_file(&block, file, err) || !provider_guid_from_name(spec->name, &identity, err))
        return false;
    block.header.Wnode.Guid = guid_to_windows(&identity);
    block.header.Wnode.ClientContext = CLOCK_QPC;
    block.header.LogFileMode = spec->mode;
    block.header.EnableFlags = spec->flags;
    block.header.BufferSize = spec->buffer_kilobytes;
    block.header.MinimumBuffers = spec->min_buffers;
    block.header.MaximumBuffers = spec->max_buffers;
    block.header.MaximumFileSize = spec->file_megabytes;
    block.header.FlushTimer = spec->flush_seconds;
    if (spec->heap_pid_count)
        ask_for_heap_events(&block, spec);

    /* A session that has just been stopped keeps its name for a moment. */
    ULONG code = start_once(spec, block);
    for (int retry = 0; code == ERROR_ALREADY_EXISTS && retry < (spec->heap_pid_count ? 1 : STOPPING_RETRIES);
         retry++) {
        Sleep(STOPPING_RETRY_MILLISECONDS);
        code = start_once(spec, block);
    }
    if (code != ERROR_SUCCESS)
        return error_from_etw(err, code, "starting", spec->name);
    if (logger_query(spec->name, out, err))
        return true;
    logger_stop(spec->name, NULL, NULL);
    return false;
}

static bool query(const char *name, struct properties *block, struct error *err)
{
    properties_clear(block);
    ULONG code = control(name, block, EVENT_TRACE_CONTROL_QUERY);
    if (code != ERROR_SUCCESS)
        return error_from_etw(err, code, "querying", name);
    return block->header.BufferSize > 0 || not_working(err);
}

bool logger_query(const char *name, struct logger_state *out, struct error *err)
{
    struct properties block;
    if (!query(name, &block, err))
        return false;
    properties_read(&block, out);
    return true;
}

bool logger_update(const char *name, ULONG flags, const char *file, struct error *err)
{
    /* An update applies every field, and a zero turns kernel events or real-time delivery off. */
    struct properties block;
    if (!query(name, &block, err) || !properties_set_file(&block, file, err))
        return false;
    block.header.Wnode.BufferSize = sizeof block;
    block.header.Wnode.Flags = WNODE_FLAG_TRACED_GUID;
    block.header.EnableFlags = flags;
    ULONG code = control(name, &block, EVENT_TRACE_CONTROL_UPDATE);
    return code == ERROR_SUCCESS || error_from_etw(err, code, file ? "switching the file of" : "updating", name);
}

bool logger_flush(const char *name, const char *file, struct error *err)
{
    struct properties block;
    properties_clear(&block);
    if (!properties_set_file(&block, file, err))
        return false;
    ULONG code = control(name, &block, EVENT_TRACE_CONTROL_FLUSH);
    return code == ERROR_SUCCESS || error_from_etw(err, code, "flushing", name);
}

bool logger_stop(const char *name, struct logger_state *last, struct error *err)
{
    struct properties block;
    properties_clear(&block);
    ULONG code = control(name, &block, EVENT_TRACE_CONTROL_STOP);
    if (code != ERROR_SUCCESS)
        properties_clear(&block);
    if (last)
        properties_read(&block, last);
    bool has_stopped = code == ERROR_SUCCESS || code == ERROR_MORE_DATA || code == ERROR_WMI_INSTANCE_NOT_FOUND ||
                       code == ERROR_ACTIVE_CONNECTIONS;
    return has_stopped || error_from_etw(err, code, "stopping", name);
}

struct listing {
    struct properties *blocks;
    ULONG count;
};

/* `count` is in the room to offer, and out how many there are. */
static ULONG list_once(struct listing *listing)
{
    ULONG capacity = listing->count, code = ERROR_OUTOFMEMORY;
    free(listing->blocks);
    listing->blocks = calloc(capacity, sizeof *listing->blocks);
    EVENT_TRACE_PROPERTIES **headers = calloc(capacity, sizeof *headers);
    if (listing->blocks && headers) {
        for (ULONG i = 0; i < capacity; i++) {
            properties_clear(&listing->blocks[i]);
            headers[i] = &listing->blocks[i].header;
        }
        code = etw_api()->query_all_traces(headers, capacity, &listing->count);
    }
    free(headers);
    return code;
}

static ULONG run_listing(void *arguments)
{
    struct listing *listing = arguments;
    ULONG offered = 0, code = ERROR_MORE_DATA;
    while (code == ERROR_MORE_DATA && listing->count > offered) {
        offered = listing->count;
        code = list_once(listing);
    }
    listing->count = LESSER(listing->count, offered);
    return code;
}

static void undo_listing(void *arguments, ULONG result)
{
    (void)result;
    free(((struct listing *)arguments)->blocks);
}

bool logger_each(void (*visit)(void *context, const struct logger_state *state), void *context, struct error *err)
{
    struct bounded_call call = {"listing", "the ETW sessions", run_listing, .undo = undo_listing};
    struct listing listing = {.count = USUAL_SESSION_LIMIT};
    ULONG code = bounded_call_make(call, &listing, sizeof listing);
    for (ULONG i = 0; code == ERROR_SUCCESS && i < listing.count; i++) {
        struct logger_state state;
        properties_read(&listing.blocks[i], &state);
        visit(context, &state);
    }
    free(listing.blocks);
    return code == ERROR_SUCCESS || error_from_call(err, code, call.doing, call.subject);
}

uint64_t logger_buffer_bytes(const struct logger_spec *spec)
{
    return spec->buffer_kilobytes * KILOBYTE;
}

uint64_t logger_worst_memory(const struct logger_spec *spec)
{
    bool never_grows = spec->mode & EVENT_TRACE_BUFFERING_MODE;
    return logger_buffer_bytes(spec) *
           (never_grows ? spec->min_buffers : GREATER(spec->min_buffers, spec->max_buffers));
}

ULONG logger_counter_growth(ULONG before, ULONG now)
{
    return now >= before ? now - before : now;
}
