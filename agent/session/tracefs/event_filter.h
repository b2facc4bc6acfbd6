/* event_filter.h: decides for each live record, in time order, whether it belongs in the recording, where the kernel's
 * pid filter cannot; and keeps the table of threads up to date on the way. */
#pragma once
#include "base/buffer.h"
#include "base/string_list.h"
#include "format/tracedat/event_format.h"
#include "session/tracefs/disk_requests.h"
#include "session/tracefs/thread_table.h"

enum event_role {
    ROLE_PLAIN,
    ROLE_STACK,
    ROLE_NEW_THREAD,
    ROLE_RENAME,
    ROLE_EXEC,
    ROLE_EXIT,
    ROLE_SWITCH,
    ROLE_SCHEDULE, /* Wakes or moves another thread. */
    ROLE_STRIKE,   /* Signals or kills another thread. */
    ROLE_REQUEST,
    ROLE_COMPLETION, /* Of block I/O whose owner cannot be told. */
};

#define ROLE_MAX_FIELDS 4

struct event_type {
    struct schema *schema; /* NULL for an id that was never enabled. */
    enum event_role role;
    enum request_step step;
    int fields[ROLE_MAX_FIELDS]; /* The indices of those that the role reads; -1 where this kernel lacks one. */
    bool is_recorded;            /* Otherwise it only keeps the table of threads. */
};

/* The caller zeroes it, and sets up the first two members. */
struct event_filter {
    const struct string_list *target_globs;
    struct thread_table threads;
    struct disk_requests disks;
    struct pid_list newcomers; /* Processes seen to become targets, which the caller admits to the pid filter. */
    struct buffer scratch;
};

enum verdict {
    VERDICT_DROP,
    VERDICT_KEEP,
    VERDICT_KEEP_FOR_TARGET, /* It concerns a target, whichever thread it ran in. */
};

/* Fills in the role and its fields from the schema. */
void event_type_classify(struct event_type *type);
/* Whether this event, as SYSTEM:NAME, has the role. */
bool event_name_has_role(const char *name, enum event_role role);

bool event_filter_names_target(const struct event_filter *filter, const char *process);
/* For all but stacks, and plain events that passed the pid filter.
 * `thread` is the one that ran, and is NULL for a record from the instance that has no
 * pid filter, so that strangers are not looked up in vain. */
enum verdict event_filter_judge(struct event_filter *filter, const struct event_type *type,
                                const struct page_walk *walk, struct thread *thread);
/* Events before `time` were lost. */
void event_filter_note_loss(struct event_filter *filter, uint64_t time);
void event_filter_free(struct event_filter *filter);
