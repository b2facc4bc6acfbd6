/* task.h: runs a call that may never return, such as one on a dead share, on a thread that can be abandoned.
 * Work leaves the loop in one of two ways: as a task, or on libuv's pool if it always ends. The pool is not for disks,
 * since the process cannot exit while one of its threads is stuck. */
#pragma once
#include "base/error.h"
#include <stdatomic.h>
#include <stdint.h>
#include <uv.h>

struct task;
typedef void task_step(struct task *task);

/* Tasks that run one at a time, in order. A zeroed queue is empty. */
struct task_queue {
    struct task *first, *last;
};

/* Embed it in an object that holds all that `work` touches. The caller sets the first group and zeroes the rest. */
struct task {
    task_step *work;      /* On a thread. */
    task_step *done;      /* Then on the loop. It may free the task or start it again. May be NULL. */
    int64_t patience;     /* With a loop: how long until it is abandoned. 0 for ever. */
    task_step *timed_out; /* On the loop in place of `done`, while `work` may still run. May be NULL. */
    task_step *free;      /* On any thread, once an abandoned task is no longer in use. May be NULL. */
    /* What it waits on, or 0. While the same work is abandoned and stuck on that, or on many others, a new task times
     * out at once, so that threads do not pile up. */
    uint64_t subject;

    struct {
        int state, open_handles;
        bool is_abandoned;
        _Atomic int64_t progressed_at;
        struct task *next, *next_in_queue;
        struct task_queue *queue;
        uv_loop_t *loop;
        uv_async_t finished;
        uv_timer_t timer;
    } private;
};

/* Call it on the loop's thread. With a NULL loop any thread may, and then calls task_wait or task_abandon. */
void task_start(uv_loop_t *loop, struct task *task);
/* Starts it once those before it in the queue are done. Such a task has no patience, and is never abandoned. */
void task_enqueue(uv_loop_t *loop, struct task_queue *queue, struct task *task);
/* Blocks, for a task that was started and is not yet done. False when `work` has not returned within `patience`. */
bool task_wait(struct task *task, int64_t patience);
/* Whether no thread is coming for it: an earlier one is stuck, or none could be started. */
bool task_is_held_back(struct task *task);
/* For a task that was started and is not yet done. Only `free` follows, possibly at once. */
void task_abandon(struct task *task);
/* Starts it and waits. After false, with CAUSE_TIMEOUT, it has been abandoned. */
bool task_run(struct task *task, int64_t patience, struct error *err);

/* Tells slow work from stuck work: file.h notes each call that returns. */
void task_note_progress(void);
int64_t task_silence(const struct task *task); /* Since it was started, or last noted progress. */
