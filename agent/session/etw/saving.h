/* saving.h: ETW's part of one snapshot, step by step. The steps block and belong to the controller's thread, unless
 * they say otherwise. Results go into the capture. */
#pragma once
#include "session/etw/controller.h"
#include "session/session.h"

/* A file that is to be in the snapshot. */
struct saved_log {
    char *path;
    char name[40];
    enum session_kind kind;
    bool is_sealed;
};

struct saving {
    struct capture *capture;
    struct process_choice targets, surveyed; /* The second are those whose threads' stacks were taken. */

    struct saving *next;
    uint32_t pinned[SESSION_KIND_COUNT]; /* The number of the segment that holds the firing. */
    bool is_pinned[SESSION_KIND_COUNT];
    struct error cut_failures[SESSION_KIND_COUNT]; /* The latest. */
    struct saved_log *logs;
    size_t log_count, log_capacity;
    ULONG sample_interval; /* 0 without samples. */
    char *heap_file;       /* Or NULL. */
    bool needs_kernel_rundown, needs_file_rundown, needs_method_rundown;
    struct etw_profile *profile; /* A copy, since a reload may replace the controller's. */
    const char *ring_folder;
};

/* Keeps the history so far from being removed. Any thread; it does not block. */
void saving_begin(struct saving *saving, struct controller *controller);
/* Moves one session to a new file, so that nothing can overwrite the past. Any thread; it waits only for calls on that
 * same session. */
void saving_pin_quickly(struct saving *saving, struct controller *controller, enum session_kind kind);
/* Moves the sessions that are not pinned yet, by whatever means works. */
void saving_pin(struct saving *saving, struct controller *controller);
/* Switches again, asks for manifests and rundown in the fresh files, switches once more, and chooses the logs. */
void saving_collect(struct saving *saving, struct controller *controller);
/* Puts the logs into the snapshot, reads them back, and adds the manifests that they lack. Any thread. */
void saving_write(struct saving *saving);
/* Lets go of the history, and frees what the saving holds. */
void saving_release(struct saving *saving, struct controller *controller);
