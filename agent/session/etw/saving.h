/* saving.h: ETW's part of one snapshot, in four blocking steps. All but the third belong to the controller's thread.
 * Results go into the capture. */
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
    struct rundown_choice methods_of;

    struct saving *next;
    uint32_t pinned[SESSION_KIND_COUNT]; /* The number of the segment that holds the firing. */
    bool is_pinned[SESSION_KIND_COUNT];
    struct saved_log *logs;
    size_t log_count, log_capacity;
    bool needs_kernel_rundown, needs_method_rundown;
    struct etw_profile *profile; /* A copy, since a reload may replace the controller's. */
    const char *ring_folder;
};

/* Moves both sessions to new files, so that nothing can overwrite the past. */
void saving_pin(struct saving *saving, struct controller *controller);
/* Switches again, asks for manifests and rundown in the fresh files, switches once more, and chooses the logs. */
void saving_collect(struct saving *saving, struct controller *controller);
/* Puts the logs into the snapshot, reads them back, and adds the manifests that they lack. In read_back.c. */
void saving_write(struct saving *saving);
/* Lets go of the history, and frees what the saving holds. */
void saving_release(struct saving *saving, struct controller *controller);
