/* log_entry.h: reads the entries that a subscription or a query of the Event Log gives. Calls block. */
#pragma once
#include "os/windows/monitoring_api.h"

struct log_entry {
    struct buffer source, message;
    uint64_t record, filetime;
    uint32_t pid; /* 0 where Windows does not say, as for most sources on Server 2016. */
    uint16_t id;
    uint8_t level;
};

/* A zeroed one is closed. */
struct log_entry_reader {
    EVT_HANDLE system_values, user_values;
    void *rendered;
};

/* Returns Windows' code. It may be called again after a failure, or when it is open. */
DWORD log_entry_reader_open(struct log_entry_reader *reader);
void log_entry_reader_close(struct log_entry_reader *reader);
/* Fills in a zeroed entry. */
bool log_entry_read(struct log_entry_reader *reader, EVT_HANDLE handle, struct log_entry *out);
void log_entry_free(struct log_entry *entry); /* Leaves it zeroed. */

/* Takes the next entries of a subscription or a query, until there are no more or `most`. The caller closes the `count`
 * that it got, even when Windows' code says that there was a failure after them. */
DWORD event_log_next(EVT_HANDLE results, DWORD most, DWORD milliseconds, EVT_HANDLE *handles, DWORD *count);
void event_log_close(EVT_HANDLE *handle); /* Accepts one that is NULL, and leaves it so. */
