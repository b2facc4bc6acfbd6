#include "source/poller.h"

#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "os/clock.h"
#include "os/task.h"

#include <stdlib.h>

#define BRIEFLY (3 * SECOND)
#define STUCK_AFTER (5 * SECOND)

struct poller {
    struct task round;
    struct probe *probe;
    char *name;
    uv_timer_t timer;
    bool is_collecting, is_optional;
    int64_t round_began;
    int64_t awaited_until; /* For the first round; then 0. */
    struct string_list problems, notes;
};

static void collect(struct task *round)
{
    struct probe *probe = ((struct poller *)round)->probe;
    probe->collect(probe);
}

static void begin_round(uv_timer_t *timer)
{
    struct poller *poller = CONTAINER_OF(timer, struct poller, timer);
    uv_timer_start(timer, begin_round, clock_milliseconds_to_beat((uint64_t)(poller->probe->period / MILLISECOND)), 0);
    if (poller->is_collecting)
        return;
    if (poller->probe->prepare)
        poller->probe->prepare(poller->probe);
    poller->round_began = clock_now();
    poller->is_collecting = true;
    task_start(timer->loop, &poller->round);
}

static void finish_round(struct task *round)
{
    struct poller *poller = (struct poller *)round;
    poller->is_collecting = false;
    if (uv_is_closing((uv_handle_t *)&poller->timer))
        return;
    poller->awaited_until = 0;
    struct string_list problems = {0};
    string_list_free(&poller->notes);
    poller->probe->deliver(poller->probe, &problems, &poller->notes);
    for (size_t i = 0; i < problems.count && !poller->is_optional; i++) {
        if (!string_list_has(&poller->problems, problems.items[i]))
            log_warning("%s", problems.items[i]);
    }
    string_list_free(&poller->problems);
    poller->problems = problems;
}

static void free_poller(struct task *round)
{
    struct poller *poller = (struct poller *)round;
    poller->probe->free(poller->probe);
    string_list_free(&poller->problems);
    string_list_free(&poller->notes);
    free(poller->name);
    free(poller);
}

bool poller_start(uv_loop_t *loop, const char *name, struct probe *probe, struct poller **out, struct error *err)
{
    struct poller *poller = calloc(1, sizeof *poller);
    if (!poller || !(poller->name = text_copy(name))) {
        free(poller);
        probe->free(probe);
        return error_no_memory(err);
    }
    poller->round = (struct task){.work = collect, .done = finish_round, .free = free_poller};
    poller->probe = probe;
    poller->awaited_until = clock_now() + BRIEFLY;
    uv_timer_init(loop, &poller->timer);
    begin_round(&poller->timer);
    *out = poller;
    return true;
}

bool poller_is_settled(const struct poller *poller)
{
    return clock_now() >= poller->awaited_until;
}

void poller_await_settling(struct poller *poller)
{
    if (poller->is_collecting)
        task_wait(&poller->round, GREATER(poller->awaited_until - clock_now(), 0));
}

static void on_timer_closed(uv_handle_t *timer)
{
    struct poller *poller = CONTAINER_OF(timer, struct poller, timer);
    if (poller->is_collecting)
        task_abandon(&poller->round);
    else
        free_poller(&poller->round);
}

void poller_stop(struct poller *poller)
{
    uv_close((uv_handle_t *)&poller->timer, on_timer_closed);
}

void poller_set_optional(struct poller *poller, bool is_optional)
{
    poller->is_optional = is_optional;
}

const char *poller_name(const struct poller *poller)
{
    return poller->name;
}

void poller_report(const struct poller *poller, struct string_list *problems, struct string_list *notes)
{
    if (poller->is_optional)
        problems = notes;
    string_list_merge(problems, &poller->problems);
    string_list_merge(notes, &poller->notes);
    int64_t waited = poller->is_collecting ? clock_now() - poller->round_began : 0;
    if (waited > STUCK_AFTER)
        string_list_addf(problems, "Reading %s has been stuck for %s.", poller->name, duration_text(waited).text);
}
