/* command.h: the COMMAND of `run -- COMMAND`. It starts as it would alone, with the streams, signals and limits that
 * this program was given, and goes on running when the agent ends or dies. */
#pragma once
#include "session/tracer.h"

/* As a shell has it: the exit code, or 128 plus the signal. */
static inline int command_status(struct process_exit end)
{
    return end.signal ? 128 + end.signal : (int)end.code;
}

/* Call it before any thread or loop exists. On Linux, signals to this process are COMMAND's from now on. Where the end
 * of this process would take COMMAND with it, as for pid 1, the call returns in a child. The parent then only stands
 * in for COMMAND, and exits with its status once both have ended. */
bool command_create(char *const *argv, const struct settings *settings, struct command **out, struct error *err);
/* From now on it starts even if the agent dies, or has not released it within `patience`. */
void command_pledge(struct command *command, int64_t patience);

struct command_listener {
    void *context;
    void (*exited)(void *context, uint32_t pid, struct process_exit status);
    void (*hung_up)(void *context); /* It has been passed a SIGHUP. */
};

/* Its process then exists, held before its first instruction. */
bool command_attach(struct command *command, uv_loop_t *loop, struct command_listener listener, struct error *err);
uint32_t command_pid(const struct command *command);
/* The process that all of COMMAND's descendants stay under, orphans included where the platform allows. */
uint32_t command_ancestor(const struct command *command);
/* Lets it run, with this process's FLIGHTREC_DIR. With `keeps_stderr`, a standard error that cannot be read back passes
 * through the keeper. CAUSE_MISSING or CAUSE_DENIED when it cannot be executed. */
bool command_release(struct command *command, bool keeps_stderr, struct error *err);
/* Passes on a request to end (SIGINT or SIGTERM) that came through service.h. */
void command_signal(struct command *command, int signal);
/* Accepts NULL. The loop must run on. One that is still held can be attached again, maybe under another pid. */
void command_detach(struct command *command);

/* For an agent that cannot record, once detached: releases it if need be, and blocks until it has ended. */
bool command_wait(struct command *command, struct process_exit *status, struct error *err);
/* Accepts NULL. One that is still held never starts, and a released one is left running. */
void command_close(struct command *command);
