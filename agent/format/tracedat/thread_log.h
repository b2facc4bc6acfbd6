/* thread_log.h: who each thread id was, and when. A record carries only the id, which the kernel reuses.
 * Stored as a run of entries: u64 since, u32 tid, u32 pid, the thread's name and the process's, each NUL-ended. */
#pragma once
#include "base/buffer.h"
#include "base/id_map.h"

#define IDLE_NAME "<idle>" /* Thread 0, as trace-cmd spells it. */

struct thread_identity {
    uint64_t since; /* In the trace's own clock. It holds until the id's next entry. */
    uint32_t tid, pid;
    const char *comm, *process; /* "" when unknown. */
};

/* A zeroed log is empty. */
struct thread_log {
    struct id_map threads;
};

void thread_identity_append(struct buffer *out, const struct thread_identity *identity);

/* An id's entries must come oldest first. One that changes nothing is not kept. False when out of memory. */
bool thread_log_add(struct thread_log *log, const struct thread_identity *identity);
/* Adds stored entries; CAUSE_DAMAGED when the last is cut short. */
bool thread_log_load(struct thread_log *log, const void *data, size_t size, struct error *err);
void thread_log_store(const struct thread_log *log, struct buffer *out);
/* Appends a line "TID COMM" for each id, with its last name, as trace-cmd expects. */
void thread_log_store_comms(const struct thread_log *log, struct buffer *out);
/* NULL for an unknown id. The answer holds for later times below *until. Its names are valid UTF-8. */
const struct thread_identity *thread_log_find(const struct thread_log *log, uint32_t tid, uint64_t time,
                                              uint64_t *until);
void thread_log_free(struct thread_log *log);
