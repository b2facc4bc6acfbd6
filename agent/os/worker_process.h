/* worker_process.h: the child process that runs one script: this program again, as `flightrec worker`.
 * It talks to the agent over one duplex pipe, which is its standard input, and holds nothing else. */
#pragma once
#include "base/error.h"
#include <stdint.h>
#include <uv.h>

#define WORKER_SUBCOMMAND "worker"

/* The agent's side. Use from the loop's thread. */

struct worker_process;

struct worker_launch {
    uv_loop_t *loop;
    uv_pipe_t *pipe; /* Initialised, not for IPC, by the caller, who closes it. Connected on success. */
    uint64_t memory; /* The most that the whole process may use. */
    void *context;
    /* Called once, unless the process was released first. `how` completes "the worker ...": "exited with status 1". */
    void (*ended)(void *context, const char *how);
};

/* The worker has no environment to speak of, is spared by Ctrl-C at the terminal, and dies with the agent. */
bool worker_process_spawn(const struct worker_launch *launch, struct worker_process **out, struct error *err);
/* The same for another hidden subcommand. */
bool worker_process_spawn_as(const char *subcommand, const struct worker_launch *launch, struct worker_process **out,
                             struct error *err);
uint32_t worker_process_id(const struct worker_process *process); /* 0 until it has started. */
/* Kills it if it still runs; no callback follows. Accepts NULL. The loop must run on to reap and free it. */
void worker_process_release(struct worker_process *process);

/* The worker's side. */

/* Blocking. Returns how many bytes came, at least 1; 0 when the agent has gone. */
size_t worker_pipe_read(void *data, size_t capacity);
/* Blocking, and whole. One thread may write while another reads. False when the agent has gone. */
bool worker_pipe_write(const void *data, size_t size);

/* Calls `tick` about every `period` nanoseconds while the worker computes, and never needs to while it waits for the
 * pipe. The call comes from a signal handler or another thread, which may also write to the pipe and end the process.
 * Call it once, before worker_confine. */
bool worker_watchdog_start(int64_t period, void (*tick)(void), struct error *err);

/* Gives up, for good, privileges, files, the network and child processes, and caps memory where the launch could not.
 * The pipe, the watchdog and allocation go on working. */
bool worker_confine(uint64_t memory, struct error *err);
/* In its place, for the network process: gives up only privileges, and the user where it can. */
bool worker_drop_privileges(struct error *err);
