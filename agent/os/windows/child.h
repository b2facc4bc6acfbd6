/* child.h: a child process, held before its first instruction, whose end is reported on the loop. */
#pragma once
#include "os/windows/win32.h"
#include <uv.h>

struct child;

struct child_launch {
    const char *program; /* NULL to look argv[0] up as the shell would. */
    char *const *argv;
    HANDLE streams[3]; /* Inheritable, or NULL. The child gets no other handle. */
    /* For a process that must do no harm: a restricted token, no console, environment or children, and this much
     * memory. It dies with the agent. 0 for an ordinary process, which dies with the agent only while it is held. */
    uint64_t confined_memory;
    bool needs_network; /* Confined, it may still read files and open sockets. */
};

typedef void child_ended(void *context, DWORD exit_code);

/* It blocks. Until child_watch, any thread may use the child. */
bool child_create(const struct child_launch *launch, struct child **out, struct error *err);
bool child_watch(struct child *child, uv_loop_t *loop, child_ended *ended, void *context, struct error *err);
uint32_t child_id(const struct child *child);
bool child_resume(struct child *child, struct error *err);
void child_terminate(struct child *child, DWORD exit_code);
/* Ends a process that is held or confined; no callback follows. Accepts NULL. The loop must run on to free it. */
void child_close(struct child *child);
