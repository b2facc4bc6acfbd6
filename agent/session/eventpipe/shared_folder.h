/* shared_folder.h: .NET processes that the agent cannot see, since they have pids of their own, but whose diagnostics
 * sockets lie in its TMPDIR. That is a sidecar which shares only this folder with the application.
 *
 * Their own pids would clash with the agent's, so each gets that plus a multiple of UNSEEN_PID_STEP, which is past any
 * pid of Linux. Its start_stamp is the key in its socket's name. */
#pragma once
#include "os/targets.h"

#define UNSEEN_PID_STEP 10000000u

static inline bool pid_is_unseen(uint32_t pid)
{
    return pid >= UNSEEN_PID_STEP;
}

const char *shared_folder_path(void);
bool shared_folder_holds(const struct process_info *process); /* Whether it still listens there. It blocks. */

struct unseen_process {
    struct process_info info; /* The pid is 0 for a socket that turned out to be a visible process's. */
    char version[32];         /* Of the runtime; "" when unknown. */
    uint32_t inner_pid;
    int place; /* Refers to the socket's file, even after a cleaner has removed its name. */
    unsigned scans_unnamed;
};

/* A zeroed list is empty. */
struct unseen_list {
    struct unseen_process *items;
    size_t count, capacity;
    struct error refusal; /* Why some socket could not be tried. */
};

/* Brings the list up to date. It asks each newcomer for its name, and blocks. */
void unseen_list_update(struct unseen_list *list);
void unseen_list_free(struct unseen_list *list);

/* Keeps the targets told of them. The first look is taken at once, and blocks. NULL when out of memory. */
struct shared_folder;
struct shared_folder *shared_folder_watch(uv_loop_t *loop, struct targets *targets);
void shared_folder_close(struct shared_folder *folder);                /* Accepts NULL. The loop must run on. */
const char *shared_folder_refusal(const struct shared_folder *folder); /* Accepts NULL. NULL when there is none. */
