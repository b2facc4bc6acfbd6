#include "os/errand.h"
#include "base/units.h"
#include "os/file.h"
#include <stdlib.h>
#include <uv.h>

#define MOST_STUCK_AT_ONE_WORK 32

enum runner_state { RUNNER_IDLE, RUNNER_WORKING, RUNNER_DONE, RUNNER_LEFT_BEHIND };

/* A thread lasts as long as the process, and takes one errand after another. */
struct runner {
    struct runner *next;
    uv_thread_t thread;
    uv_cond_t changed;
    enum runner_state state;
    struct errand *errand;
};

static uv_once_t once = UV_ONCE_INIT;
static int lock_status;
static uv_mutex_t lock; /* Guards the list and every runner's state. */
static struct runner *runners;

static void create_lock(void)
{
    lock_status = uv_mutex_init(&lock);
}

static void run_errands(void *context)
{
    struct runner *runner = context;
    for (;;) {
        uv_mutex_lock(&lock);
        while (runner->state != RUNNER_WORKING && runner->state != RUNNER_LEFT_BEHIND)
            uv_cond_wait(&runner->changed, &lock);
        struct errand *errand = runner->errand;
        uv_mutex_unlock(&lock);
        errand->work(errand);

        uv_mutex_lock(&lock);
        bool is_awaited = runner->state == RUNNER_WORKING;
        runner->state = is_awaited ? RUNNER_DONE : RUNNER_IDLE;
        uv_cond_broadcast(&runner->changed);
        uv_mutex_unlock(&lock);
        if (!is_awaited)
            errand->free(errand);
    }
}

static struct runner *add_runner(struct error *err)
{
    struct runner *runner = calloc(1, sizeof *runner);
    int status = runner ? uv_cond_init(&runner->changed) : UV_ENOMEM;
    if (!status && (status = uv_thread_create(&runner->thread, run_errands, runner)))
        uv_cond_destroy(&runner->changed);
    if (status) {
        free(runner);
        error_from_uv(err, status, "starting a thread");
        return NULL;
    }
    runner->next = runners;
    runners = runner;
    return runner;
}

static struct runner *find_runner(const struct errand *errand, struct error *err)
{
    struct runner *idle = NULL;
    size_t stuck = 0;
    for (struct runner *each = runners; each; each = each->next) {
        if (each->state == RUNNER_IDLE)
            idle = each;
        if (each->state == RUNNER_LEFT_BEHIND && each->errand->work == errand->work &&
            (each->errand->subject == errand->subject || ++stuck == MOST_STUCK_AT_ONE_WORK)) {
            error_set(err, CAUSE_TIMEOUT, "an earlier try still has no answer");
            return NULL;
        }
    }
    return idle ? idle : add_runner(err);
}

static bool await(struct runner *runner, int64_t patience)
{
    uint64_t deadline = uv_hrtime() + (uint64_t)patience;
    for (uint64_t now; runner->state != RUNNER_DONE && (now = uv_hrtime()) < deadline;)
        uv_cond_timedwait(&runner->changed, &lock, deadline - now);
    return runner->state == RUNNER_DONE;
}

static bool hand_over_and_wait(struct runner *runner, struct errand *errand, int64_t patience)
{
    runner->errand = errand;
    runner->state = RUNNER_WORKING;
    uv_cond_broadcast(&runner->changed);
    bool is_done = await(runner, patience);
    while (!is_done && errand->is_progressing && errand->is_progressing(errand))
        is_done = await(runner, patience);
    runner->state = is_done ? RUNNER_IDLE : RUNNER_LEFT_BEHIND;
    return is_done;
}

bool errand_run(struct errand *errand, int64_t patience, struct error *err)
{
    uv_once(&once, create_lock);
    if (lock_status) {
        errand->free(errand);
        return error_from_uv(err, lock_status, "making a lock");
    }
    uv_mutex_lock(&lock);
    struct runner *runner = find_runner(errand, err);
    bool is_done = runner && hand_over_and_wait(runner, errand, patience);
    uv_mutex_unlock(&lock);
    if (!runner)
        errand->free(errand);
    else if (!is_done)
        error_set(err, CAUSE_TIMEOUT, "there was no answer within %s", duration_text(patience).text);
    return is_done;
}
