/* instance.h: a tracefs instance of our own: a buffer for each CPU, with its own events, clock and filters.
 * All calls block, and may be made from any thread. */
#pragma once
#include "session/tracefs/trace_folder.h"

#define INSTANCE_NAME_CAPACITY 64

/* A zeroed instance is one that does not exist. */
struct instance {
    struct trace_folder folder;
    char name[INSTANCE_NAME_CAPACITY];
    int free_buffer; /* When this closes, as at the agent's death, the kernel stops tracing and frees the buffers. */
};

struct instance_options {
    uint64_t cpu_bytes;
    bool kernel_stacks, user_stacks;
};

/* Replaces any instance of that name. The new one has no events, and is not yet tracing. */
bool instance_create(const struct trace_folder *root, const char *name, const struct instance_options *options,
                     struct instance *out, struct error *err);
bool instance_exists(const struct instance *instance);
/* Its readers must be closed. */
bool instance_destroy(const struct trace_folder *root, struct instance *instance, struct error *err);
/* Removes what a dead agent left, if anything, and then adds a phrase for it to `removed`, which may be NULL. */
bool instance_remove_stale(const struct trace_folder *root, const char *name, struct string_list *removed,
                           struct error *err);

/* `event` is SYSTEM:NAME. */
bool instance_switch_event(const struct instance *instance, const char *event, bool on, struct error *err);
bool instance_read_format(const struct trace_folder *folder, const char *event, struct buffer *out, struct error *err);
/* How many events one CPU's buffer has overwritten or refused since it was made. */
uint64_t instance_count_lost(const struct trace_folder *folder, uint32_t cpu);
/* One more than the highest CPU number that the machine can have. */
bool instance_count_cpus(const struct trace_folder *folder, uint32_t *out, struct error *err);

/* How `memory`, or 0 for the default, is shared among the CPUs that are online. */
uint64_t instance_cpu_bytes(uint64_t memory);
uint32_t instance_online_cpus(void);
