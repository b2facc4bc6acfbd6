/* process_log.h: one .NET process's events on their way into the ring, from however many sessions.
 * They are encoded anew, so that each chunk holds its own stacks and the ring can be cut anywhere. */
#pragma once
#include "format/nettrace/decoder.h"
#include "session/eventpipe/metadata_store.h"

#define PROCESS_LOG_MAX_PAYLOAD (RING_MAX_CHUNK / 2)
#define PROCESS_LOG_MAX_RUNDOWN (24 * MEGABYTE)

struct process_log;

struct process_log *process_log_open(struct metadata_store *store); /* NULL when out of memory. */
void process_log_close(struct process_log *log);                    /* Accepts NULL. The history stays in the ring. */

/* Comes before the first event, and again for a new name or session. The clock must count nanoseconds. */
bool process_log_describe(struct process_log *log, const struct nettrace_trace *trace, const char *name);
/* The type's id in this log, under which its metadata is kept; 0 when there is no room for it. */
uint32_t process_log_keep_type(struct process_log *log, struct nettrace_type *type);

/* The record's type is one from process_log_keep_type. `stack` may be NULL. */
void process_log_add(struct process_log *log, struct nettrace_record *record, struct nettrace_stack *stack,
                     bool is_routine);
/* Counts lost events. Those that no later event's number will show also go to process_log_end_thread_at. */
void process_log_count_loss(struct process_log *log, uint32_t count);
void process_log_end_thread_at(struct process_log *log, uint64_t capture_thread, uint32_t sequence);
void process_log_add_sequence_point(struct process_log *log);
/* Puts what has been added into the ring. */
void process_log_flush(struct process_log *log);
bool process_log_is_congested(const struct process_log *log); /* As ring_is_congested. */

/* Adds a sentence to each snapshot that reaches back to now. */
void process_log_warn(struct process_log *log, const char *format, ...) PRINTF_LIKE(2, 3);
/* Adds items to the rundown, until it is replaced. */
bool process_log_extend_rundown(struct process_log *log, const struct buffer *items);
/* Replaces the rundown: items as stored.h describes. One with gaps replaces only a smaller one. */
bool process_log_keep_rundown(struct process_log *log, const struct buffer *items, bool is_whole);
