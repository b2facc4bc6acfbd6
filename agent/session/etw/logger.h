/* logger.h: one ETW session, addressed by its name. Every call blocks, and may come from any thread. One that Windows
 * does not answer in time fails with CAUSE_TIMEOUT, and may still take effect; a start is then undone. */
#pragma once
#include "session/etw/api.h"

#define LOGGER_NAME_CAPACITY 256
#define LOGGER_PATH_CAPACITY 3076 /* ETW's 1,024 UTF-16 units, as UTF-8. */

#define LOGGER_MAX_HEAP_PIDS 8

struct logger_spec {
    char name[LOGGER_NAME_CAPACITY];
    ULONG mode;  /* EVENT_TRACE_*_MODE */
    ULONG flags; /* EVENT_TRACE_FLAG_*, for a system logger. */
    ULONG buffer_kilobytes, min_buffers, max_buffers;
    ULONG file_megabytes, flush_seconds;
    size_t heap_pid_count; /* Any make it the heap session. */
    uint32_t heap_pids[LOGGER_MAX_HEAP_PIDS];
};

struct logger_state {
    TRACEHANDLE handle;
    uint32_t writer_thread;
    struct logger_spec granted;
    ULONG buffers, free_buffers, buffers_written;
    ULONG events_lost, file_buffers_lost, realtime_buffers_lost;
    char file[LOGGER_PATH_CAPACITY];
};

/* Fails where ETW's calls report success and do nothing, as under Wine. Needs no rights. */
bool etw_check_working(struct error *err);
/* error_from_win32 for an ETW call on a session, with what to do about it. */
bool error_from_etw(struct error *err, ULONG code, const char *doing, const char *session);

/* `file` is NULL for a real-time or buffering session. `out` is what Windows granted. */
bool logger_start(const struct logger_spec *spec, const char *file, struct logger_state *out, struct error *err);
/* These fail with CAUSE_MISSING when the session is not running. */
bool logger_query(const char *name, struct logger_state *out, struct error *err);
/* Sets the kernel flags and, unless `file` is NULL, moves the session to that file. The rest stays as it is. */
bool logger_update(const char *name, ULONG flags, const char *file, struct error *err);
/* A buffering session needs a `file` to write its ring to; for any other it is NULL. */
bool logger_flush(const char *name, const char *file, struct error *err);
/* A session that is not running is success. *last, if given, gets the final counts, or a zero handle for none. */
bool logger_stop(const char *name, struct logger_state *last, struct error *err);

/* Visits every session that this account may query. */
bool logger_each(void (*visit)(void *context, const struct logger_state *state), void *context, struct error *err);

uint64_t logger_buffer_bytes(const struct logger_spec *spec);
/* The most that its buffers can take. */
uint64_t logger_worst_memory(const struct logger_spec *spec);
/* How much one of ETW's counters has grown. It is not documented whether a new file starts them again from 0. */
ULONG logger_counter_growth(ULONG before, ULONG now);
