#include "session/etw/task_thread.h"

#include "base/array.h"
#include "os/file.h"
#include <stdlib.h>

struct task_queue {
    struct task *first, *last;
};

struct task_thread {
    uv_async_t wake;
    uv_thread_t thread;
    SRWLOCK lock;
    CONDITION_VARIABLE changed;
    struct task_queue waiting, finished;
    bool is_closing;
};

static void push(struct task_thread *thread, struct task_queue *queue, struct task *task)
{
    task->next = NULL;
    AcquireSRWLockExclusive(&thread->lock);
    *(queue->first ? &queue->last->next : &queue->first) = task;
    queue->last = task;
    ReleaseSRWLockExclusive(&thread->lock);
}

/* NULL when the queue is empty and `waits` is false, or the thread is closing. */
static struct task *pop(struct task_thread *thread, struct task_queue *queue, bool waits)
{
    AcquireSRWLockExclusive(&thread->lock);
    while (waits && !queue->first && !thread->is_closing)
        SleepConditionVariableSRW(&thread->changed, &thread->lock, INFINITE, 0);
    struct task *task = queue->first;
    if (task)
        queue->first = task->next;
    ReleaseSRWLockExclusive(&thread->lock);
    return task;
}

static void run_tasks(void *context)
{
    struct task_thread *thread = context;
    for (struct task *task; (task = pop(thread, &thread->waiting, true));) {
        task->run(task);
        push(thread, &thread->finished, task);
        uv_async_send(&thread->wake);
    }
}

static void on_wake(uv_async_t *wake)
{
    struct task_thread *thread = CONTAINER_OF(wake, struct task_thread, wake);
    for (struct task *task; (task = pop(thread, &thread->finished, false));)
        if (task->finish)
            task->finish(task);
}

static void on_closed(uv_handle_t *wake)
{
    free(CONTAINER_OF(wake, struct task_thread, wake));
}

bool task_thread_open(uv_loop_t *loop, struct task_thread **out, struct error *err)
{
    struct task_thread *thread = calloc(1, sizeof *thread);
    if (!thread)
        return error_no_memory(err);
    int status = uv_async_init(loop, &thread->wake, on_wake);
    if (status < 0) {
        free(thread);
        return error_from_uv(err, status, "starting a thread");
    }
    status = uv_thread_create(&thread->thread, run_tasks, thread);
    if (status < 0) {
        uv_close((uv_handle_t *)&thread->wake, on_closed);
        return error_from_uv(err, status, "starting a thread");
    }
    *out = thread;
    return true;
}

void task_thread_post(struct task_thread *thread, struct task *task)
{
    push(thread, &thread->waiting, task);
    WakeConditionVariable(&thread->changed);
}

void task_thread_close(struct task_thread *thread)
{
    if (!thread)
        return;
    AcquireSRWLockExclusive(&thread->lock);
    thread->is_closing = true;
    ReleaseSRWLockExclusive(&thread->lock);
    WakeConditionVariable(&thread->changed);
    uv_thread_join(&thread->thread);
    uv_close((uv_handle_t *)&thread->wake, on_closed);
}
