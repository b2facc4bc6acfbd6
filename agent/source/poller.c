#include "source/poller.h"

#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "os/clock.h"
#include "os/file.h"

#include <stdlib.h>

#define BRIEFLY (3 * SECOND)
#define ENDING_MILLISECONDS 5
#define STUCK_AFTER (30 * SECOND)

enum round { ROUND_NONE, ROUND_COLLECTING, ROUND_COLLECTED };

struct poller {
    struct probe *probe;
    char *name;
    uv_timer_t timer;
    uv_async_t collected;
    int open_handles;
    int64_t round_began;
    int64_t awaited_until; /* For the first round, and after the stop for the last; 0 in between. */
    struct string_list problems, notes;

    uv_thread_t thread;
    uv_mutex_t lock; /* Guards the two below. */
    uv_cond_t changed;
    enum round round;
    bool is_stopping;
    bool is_abandoned;
};

static void run_rounds(void *context)
{
    struct poller *poller = context;
    uv_mutex_lock(&poller->lock);
    while (poller->round == ROUND_COLLECTING || !poller->is_stopping) {
        if (poller->round != ROUND_COLLECTING) {
            uv_cond_wait(&poller->changed, &poller->lock);
            continue;
        }
        uv_mutex_unlock(&poller->lock);
        poller->probe->collect(poller->probe);
        uv_mutex_lock(&poller->lock);
        poller->round = ROUND_COLLECTED;
        uv_cond_broadcast(&poller->changed);
        if (!poller->is_stopping)
            uv_async_send(&poller->collected);
    }
    uv_mutex_unlock(&poller->lock);
}

static void set_round(struct poller *poller, enum round round)
{
    uv_mutex_lock(&poller->lock);
    poller->round = round;
    if (round == ROUND_COLLECTING)
        uv_cond_broadcast(&poller->changed);
    uv_mutex_unlock(&poller->lock);
}

/* Where the round is once it is collected, or after `patience`. */
static enum round await_round(struct poller *poller, int64_t patience)
{
    uv_mutex_lock(&poller->lock);
    while (patience && poller->round == ROUND_COLLECTING &&
           uv_cond_timedwait(&poller->changed, &poller->lock, (uint64_t)patience) == 0) {
    }
    enum round round = poller->round;
    uv_mutex_unlock(&poller->lock);
    return round;
}

static void begin_round(uv_timer_t *timer)
{
    struct poller *poller = timer->data;
    if (await_round(poller, 0) != ROUND_NONE)
        return;
    if (poller->probe->prepare)
        poller->probe->prepare(poller->probe);
    poller->round_began = clock_now();
    set_round(poller, ROUND_COLLECTING);
}

static void finish_round(uv_async_t *collected)
{
    struct poller *poller = collected->data;
    if (poller->is_stopping || await_round(poller, 0) != ROUND_COLLECTED)
        return;
    poller->awaited_until = 0;
    struct string_list problems = {0};
    string_list_free(&poller->notes);
    poller->probe->deliver(poller->probe, &problems, &poller->notes);
    for (size_t i = 0; i < problems.count; i++) {
        if (!string_list_has(&poller->problems, problems.items[i]))
            log_warning("%s", problems.items[i]);
    }
    string_list_free(&poller->problems);
    poller->problems = problems;
    set_round(poller, ROUND_NONE);
}

static void free_poller(struct poller *poller)
{
    poller->probe->free(poller->probe);
    string_list_free(&poller->problems);
    string_list_free(&poller->notes);
    free(poller->name);
    free(poller);
}

static void on_closed(uv_handle_t *handle)
{
    struct poller *poller = handle->data;
    if (--poller->open_handles || poller->is_abandoned)
        return;
    uv_cond_destroy(&poller->changed);
    uv_mutex_destroy(&poller->lock);
    free_poller(poller);
}

static void close_handles(struct poller *poller)
{
    uv_close((uv_handle_t *)&poller->timer, on_closed);
    uv_close((uv_handle_t *)&poller->collected, on_closed);
}

static int open_handles(uv_loop_t *loop, struct poller *poller)
{
    int status = uv_mutex_init(&poller->lock);
    if (status)
        return status;
    if (!(status = uv_cond_init(&poller->changed)) && (status = uv_async_init(loop, &poller->collected, finish_round)))
        uv_cond_destroy(&poller->changed);
    if (status) {
        uv_mutex_destroy(&poller->lock);
        return status;
    }
    uv_timer_init(loop, &poller->timer);
    poller->timer.data = poller->collected.data = poller;
    poller->open_handles = 2;
    return 0;
}

bool poller_start(uv_loop_t *loop, const char *name, struct probe *probe, struct poller **out, struct error *err)
{
    struct poller *poller = calloc(1, sizeof *poller);
    if (!poller) {
        probe->free(probe);
        return error_no_memory(err);
    }
    poller->probe = probe;
    int status = (poller->name = text_copy(name)) ? open_handles(loop, poller) : UV_ENOMEM;
    if (status)
        free_poller(poller);
    else if ((status = uv_thread_create(&poller->thread, run_rounds, poller)))
        close_handles(poller);
    if (status)
        return error_from_uv(err, status, "starting to watch %s", name);

    begin_round(&poller->timer);
    poller->awaited_until = clock_now() + BRIEFLY;
    uint64_t period = (uint64_t)(probe->period / MILLISECOND);
    uv_timer_start(&poller->timer, begin_round, period, period);
    *out = poller;
    return true;
}

bool poller_is_settled(const struct poller *poller)
{
    return clock_now() >= poller->awaited_until;
}

void poller_await_settling(struct poller *poller)
{
    await_round(poller, GREATER(poller->awaited_until - clock_now(), 0));
}

static void end_if_due(uv_timer_t *timer)
{
    struct poller *poller = timer->data;
    poller->is_abandoned = await_round(poller, 0) == ROUND_COLLECTING;
    if (poller->is_abandoned && clock_now() < poller->awaited_until)
        return;
    if (!poller->is_abandoned)
        uv_thread_join(&poller->thread);
    close_handles(poller);
}

void poller_stop(struct poller *poller)
{
    uv_mutex_lock(&poller->lock);
    poller->is_stopping = true;
    uv_cond_broadcast(&poller->changed);
    uv_mutex_unlock(&poller->lock);
    poller->awaited_until = clock_now() + BRIEFLY;
    uv_timer_start(&poller->timer, end_if_due, 0, ENDING_MILLISECONDS);
}

const char *poller_name(const struct poller *poller)
{
    return poller->name;
}

void poller_report(const struct poller *poller, struct string_list *problems, struct string_list *notes)
{
    string_list_merge(problems, &poller->problems);
    string_list_merge(notes, &poller->notes);
    int64_t waited = clock_now() - poller->round_began - poller->probe->period;
    if (waited > STUCK_AFTER)
        string_list_addf(problems, "Reading %s has been stuck for %s.", poller->name, duration_text(waited).text);
}
