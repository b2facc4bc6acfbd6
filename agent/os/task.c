#include "os/task.h"
#include "base/array.h"
#include "base/units.h"
#include <stdlib.h>
#include <string.h>

#define MOST_STUCK_AT_ONE_WORK 32

enum { TASK_REFUSED, TASK_WAITING, TASK_WORKING, TASK_DONE };

static uv_once_t once = UV_ONCE_INIT;
static uv_mutex_t lock; /* Guards the two below, and each task's state, is_abandoned and open_handles. */
static uv_cond_t task_came, task_ended;
static struct task *unfinished; /* Oldest first. */
static size_t idle_threads;
static _Thread_local struct task *current;

/* Neither system's locks take memory, so this cannot fail. */
static void create_lock(void)
{
    if (uv_mutex_init(&lock) != 0 || uv_cond_init(&task_came) != 0 || uv_cond_init(&task_ended) != 0)
        abort();
}

static void take_off_list(struct task *task)
{
    struct task **link = &unfinished;
    while (*link != task)
        link = &(*link)->private.next;
    *link = task->private.next;
    task->private.state = TASK_DONE;
}

/* Lets go of the lock. */
static void free_if_unused(struct task *task)
{
    bool is_unused = task->private.is_abandoned && task->private.state != TASK_WORKING && !task->private.open_handles;
    task_step *free_task = is_unused ? task->free : NULL;
    uv_mutex_unlock(&lock);
    if (free_task)
        free_task(task);
}

static struct task *await_task(void)
{
    for (;; uv_cond_wait(&task_came, &lock))
        for (struct task *task = unfinished; task; task = task->private.next)
            if (task->private.state == TASK_WAITING)
                return task;
}

/* A thread lasts as long as the process. */
static void run_tasks(void *unused)
{
    (void)unused;
    for (;;) {
        uv_mutex_lock(&lock);
        struct task *task = current = await_task();
        task->private.state = TASK_WORKING;
        idle_threads--;
        uv_mutex_unlock(&lock);
        task->work(task);
        current = NULL;

        uv_mutex_lock(&lock);
        take_off_list(task);
        idle_threads++;
        if (task->private.loop && !task->private.is_abandoned)
            uv_async_send(&task->private.finished);
        uv_cond_broadcast(&task_ended);
        free_if_unused(task);
    }
}

/* Where no thread can be started, the task waits for one that is busy now. */
static void submit(struct task *task)
{
    size_t waiting = 1, stuck = 0;
    struct task **end = &unfinished;
    for (; *end; end = &(*end)->private.next) {
        const struct task *other = *end;
        waiting += other->private.state == TASK_WAITING;
        if (task->subject && other->private.is_abandoned && other->work == task->work &&
            (other->subject == task->subject || ++stuck == MOST_STUCK_AT_ONE_WORK))
            return;
    }
    *end = task;
    task->private.state = TASK_WAITING;
    uv_thread_t thread;
    if (idle_threads < waiting && uv_thread_create(&thread, run_tasks, NULL) == 0)
        idle_threads++;
}

static void start_queued(struct task_queue *queue, uv_loop_t *loop)
{
    struct task *task = queue->first;
    struct task *next = task->private.next_in_queue;
    task_start(loop, task);
    task->private.queue = queue;
    task->private.next_in_queue = next;
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct task *task = handle->data;
    uv_mutex_lock(&lock);
    bool is_done = --task->private.open_handles == 0 && !task->private.is_abandoned;
    free_if_unused(task);
    if (!is_done)
        return;
    struct task_queue *queue = task->private.queue;
    if (queue && (queue->first = task->private.next_in_queue))
        start_queued(queue, task->private.loop);
    if (task->done)
        task->done(task);
}

static void close_handles(struct task *task)
{
    if (uv_is_closing((uv_handle_t *)&task->private.timer))
        return;
    uv_close((uv_handle_t *)&task->private.finished, on_handle_closed);
    uv_close((uv_handle_t *)&task->private.timer, on_handle_closed);
}

static void on_finished(uv_async_t *finished)
{
    close_handles(finished->data);
}

static void on_patience_over(uv_timer_t *timer)
{
    struct task *task = timer->data;
    if (task_wait(task, 0))
        return;
    task_abandon(task); /* Its handles are still closing, so it is not freed yet. */
    if (task->timed_out)
        task->timed_out(task);
}

void task_start(uv_loop_t *loop, struct task *task)
{
    uv_once(&once, create_lock);
    memset(&task->private, 0, sizeof task->private);
    task->private.progressed_at = (int64_t)uv_hrtime();
    if ((task->private.loop = loop)) {
        /* It shares the wake-up that the loop already has for its pool, so it cannot fail. */
        uv_async_init(loop, &task->private.finished, on_finished);
        uv_timer_init(loop, &task->private.timer);
        task->private.finished.data = task->private.timer.data = task;
        task->private.open_handles = 2;
        uv_update_time(loop);
    }
    uv_mutex_lock(&lock);
    submit(task);
    bool is_refused = task->private.state == TASK_REFUSED;
    uv_mutex_unlock(&lock);
    uv_cond_signal(&task_came); /* Under the lock, the thread would wake only to wait for that. */
    if (loop && (task->patience || is_refused))
        uv_timer_start(&task->private.timer, on_patience_over,
                       is_refused ? 0 : (uint64_t)(task->patience / MILLISECOND), 0);
}

void task_enqueue(uv_loop_t *loop, struct task_queue *queue, struct task *task)
{
    task->private.next_in_queue = NULL;
    *(queue->first ? &queue->last->private.next_in_queue : &queue->first) = task;
    queue->last = task;
    if (queue->first == task)
        start_queued(queue, loop);
}

bool task_wait(struct task *task, int64_t patience)
{
    uint64_t deadline = uv_hrtime() + (uint64_t)patience;
    uv_mutex_lock(&lock);
    for (uint64_t now;
         task->private.state != TASK_DONE && task->private.state != TASK_REFUSED && (now = uv_hrtime()) < deadline;)
        uv_cond_timedwait(&task_ended, &lock, LESSER(deadline - now, (uint64_t)HOUR));
    bool is_done = task->private.state == TASK_DONE;
    uv_mutex_unlock(&lock);
    task_note_progress();
    return is_done;
}

bool task_is_held_back(struct task *task)
{
    uv_mutex_lock(&lock);
    bool is_held_back = task->private.state == TASK_REFUSED || (task->private.state == TASK_WAITING && !idle_threads);
    uv_mutex_unlock(&lock);
    return is_held_back;
}

void task_abandon(struct task *task)
{
    uv_mutex_lock(&lock);
    task->private.is_abandoned = true;
    if (task->private.state == TASK_WAITING)
        take_off_list(task);
    if (task->private.loop)
        close_handles(task);
    free_if_unused(task);
}

bool task_run(struct task *task, int64_t patience, struct error *err)
{
    task_start(NULL, task);
    if (task_wait(task, patience))
        return true;
    bool was_tried = !task_is_held_back(task);
    task_abandon(task);
    if (!was_tried)
        return error_set(err, CAUSE_TIMEOUT, "an earlier try still has no answer");
    return error_set(err, CAUSE_TIMEOUT, "there was no answer within %s", duration_text(patience).text);
}

void task_note_progress(void)
{
    if (current)
        current->private.progressed_at = (int64_t)uv_hrtime();
}

int64_t task_silence(const struct task *task)
{
    return (int64_t)uv_hrtime() - task->private.progressed_at;
}
