/* task_thread.h: a thread that runs blocking tasks for the loop, one at a time and in order. Unlike libuv's pool, it
 * is never busy with someone else's slow disk. Use from the loop's thread. */
#pragma once
#include "base/error.h"
#include <uv.h>

struct task {
    void (*run)(struct task *task);    /* On the thread. */
    void (*finish)(struct task *task); /* Then on the loop. It may free the task, or close the thread. May be NULL. */
    struct task *next;
};

struct task_thread;

bool task_thread_open(uv_loop_t *loop, struct task_thread **out, struct error *err);
void task_thread_post(struct task_thread *thread, struct task *task);
/* Only once every task has finished. Accepts NULL. The loop must run on to free it. */
void task_thread_close(struct task_thread *thread);
