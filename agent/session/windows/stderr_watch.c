/* A service has no standard error on Windows. Its last words are in the Application log: .NET writes the exception
 * there, and Windows the module that faulted. The log is searched only once a process has ended. */
#include "session/stderr_watch.h"

#include "base/array.h"
#include "base/text.h"
#include "os/windows/log_entry.h"

#include <stdlib.h>

#define RUNTIME_SOURCE ".NET Runtime"
#define RECENT_CRASHES                                                                                                 \
    L"*[System[Provider[@Name='" RUNTIME_SOURCE "' or @Name='Application Error'] and "                                 \
    "TimeCreated[timediff(@SystemTime) <= 300000]]]"
#define MOST_ENTRIES 64
#define WAIT_MILLISECONDS 1000
#define MOST_REMEMBERED 1024

/* The latest targets: an entry has a time and a program's name, but often no pid. */
static struct {
    SRWLOCK lock;
    struct process_info items[MOST_REMEMBERED];
    size_t added;
} seen = {.lock = SRWLOCK_INIT};

void stderr_watch_start(const struct session_host *host)
{
    (void)host;
}

void stderr_watch_stop(void)
{
}

/* Where every process is a target, those that still run outlast the many that come and go. */
void stderr_watch_add(const struct process_info *target)
{
    AcquireSRWLockExclusive(&seen.lock);
    struct process_info now, *slot = &seen.items[seen.added++ % MOST_REMEMBERED];
    for (int tries = 0;
         tries < 4 && slot->pid && process_describe(slot->pid, &now) && now.start_stamp == slot->start_stamp; tries++)
        slot = &seen.items[seen.added++ % MOST_REMEMBERED];
    *slot = *target;
    ReleaseSRWLockExclusive(&seen.lock);
}

static bool recall(uint32_t pid, struct process_info *out)
{
    *out = (struct process_info){0};
    AcquireSRWLockShared(&seen.lock);
    for (size_t i = 0; i < MOST_REMEMBERED; i++)
        if (seen.items[i].pid == pid && seen.items[i].start_stamp >= out->start_stamp)
            *out = seen.items[i];
    ReleaseSRWLockShared(&seen.lock);
    return out->pid != 0;
}

static bool begins_with_program(const char *message, const char *name)
{
    char *pattern = text_format("* %s.exe*", name), *line = text_format(" %.*s", (int)strcspn(message, "\n"), message);
    bool has_it = pattern && line && glob_match(pattern, line);
    free(pattern);
    free(line);
    return has_it;
}

/* Windows' own entry is written by another process, so its pid says nothing. */
static bool is_about(struct log_entry *entry, const struct process_info *process)
{
    bool is_runtimes = strcmp(buffer_text(&entry->source), RUNTIME_SOURCE) == 0;
    const char *message = buffer_text(&entry->message);
    if (entry->filetime < process->start_stamp)
        return false;
    if (is_runtimes && entry->pid)
        return entry->pid == process->pid;
    return begins_with_program(message, process->is_hosted ? "dotnet" : process->name);
}

/* The newest of each source, which puts .NET's, the earlier and the more telling, last. */
static DWORD append_entries(EVT_HANDLE results, const struct process_info *process, struct buffer *text)
{
    struct log_entry_reader reader = {0};
    EVT_HANDLE handles[MOST_ENTRIES];
    DWORD count = 0, code = log_entry_reader_open(&reader);
    if (!code)
        code = event_log_next(results, MOST_ENTRIES, WAIT_MILLISECONDS, handles, &count);
    bool is_taken[2] = {false};
    for (DWORD i = 0; i < count; i++) {
        struct log_entry entry = {0};
        if (log_entry_read(&reader, handles[i], &entry) && is_about(&entry, process)) {
            bool *has_its_like = &is_taken[strcmp(buffer_text(&entry.source), RUNTIME_SOURCE) == 0];
            if (!*has_its_like)
                buffer_printf(text, "%s\n", buffer_text(&entry.message));
            *has_its_like = true;
        }
        log_entry_free(&entry);
        event_log_close(&handles[i]);
    }
    log_entry_reader_close(&reader);
    /* The search for older ones can run out of time in a large log. */
    return is_taken[0] || is_taken[1] ? ERROR_SUCCESS : code;
}

bool stderr_watch_read(uint32_t pid, bool has_ended, struct buffer *text, struct error *err)
{
    const struct monitoring_api *api = monitoring_api();
    struct process_info process;
    if (!has_ended)
        return true;
    if (!recall(pid, &process))
        return error_set(err, CAUSE_MISSING, "it ended before the agent saw it; look in the Application log");
    DWORD flags = EvtQueryChannelPath | EvtQueryReverseDirection;
    EVT_HANDLE results = api->query ? api->query(NULL, L"Application", RECENT_CRASHES, flags) : NULL;
    DWORD code = results ? append_entries(results, &process, text) : api->query ? GetLastError() : ERROR_NOT_SUPPORTED;
    event_log_close(&results);
    return code ? error_from_win32(err, code, "searching the Application log") : !text->failed || error_no_memory(err);
}
