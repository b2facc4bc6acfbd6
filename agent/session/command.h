/* command.h: the COMMAND of `run -- COMMAND`, started so that it is recorded from its first event.
 * It has the agent's standard streams, and goes on running when the agent ends or dies. */
#pragma once
#include "session/tracer.h"

struct command_listener {
    void *context;
    void (*exited)(void *context, uint32_t pid, struct process_exit status);
};

/* Creates the process and holds it before its first instruction. May block. */
bool command_prepare(uv_loop_t *loop, const struct session_plan *plan, char *const *argv,
                     struct command_listener listener, struct command **out, struct error *err);
uint32_t command_pid(const struct command *command);
/* The process that all of COMMAND's descendants stay under, orphans included where the platform allows. */
uint32_t command_ancestor(const struct command *command);
/* Lets it run. CAUSE_MISSING or CAUSE_DENIED when the program cannot be executed. */
bool command_release(struct command *command, struct error *err);
/* Passes on a request to end (SIGINT or SIGTERM) that only the agent received. */
void command_signal(struct command *command, int signal);
/* Accepts NULL. Ends a process that is still held, and leaves a released one running. */
void command_close(struct command *command);
