#include "incident/forecast.h"
#include "base/array.h"
#include "base/text.h"
#include "incident/incident.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/task.h"
#include "snapshot/admission.h"
#include <stdlib.h>

#define WAIT_MILLISECONDS 500

struct forecast_waiter {
    void (*done)(void *context);
    void *context;
};

/* All that the task touches. It has a catalog of its own, since the store's belongs to the commit. */
struct disk_check {
    struct task task;
    struct forecast *forecast;
    struct settings settings; /* Its limits and agent.dir alone. */
    char *folder;
    struct catalog catalog;
    struct string_list rules;
    struct {
        uint64_t snapshot, dump;
    } * bytes; /* For each of them. */
    size_t capacity;
    struct disk_verdict verdict;
};

struct forecast {
    uv_timer_t timer;
    const struct collector_host *host;
    struct disk_check *check;
    bool is_checking;
    bool is_asked_again; /* The check under way may have looked before what has changed since. */
    struct disk_verdict verdict;
    struct forecast_waiter *waiters;
    size_t waiter_count, waiter_capacity;
};

static void ask_disk(struct task *task)
{
    struct disk_check *check = (struct disk_check *)task;
    struct error *err = &check->verdict.refusal;
    check->verdict = (struct disk_verdict){.time = clock_now()};
    bool ok = folder_free_space(check->settings.agent.dir, &check->verdict.free_bytes, err) &&
              catalog_refresh(&check->catalog, check->folder, err);
    for (size_t i = 0; ok && i < check->rules.count; i++) {
        struct candidate_snapshot next = {SNAPSHOT_TRIGGER, check->rules.items[i], check->bytes[i].snapshot};
        ok = admission_forecast(&check->settings, check->folder, &check->catalog, next, err);
        next.bytes += check->bytes[i].dump;
        if (ok && check->bytes[i].dump && !check->verdict.dump_refusal.cause)
            admission_forecast(&check->settings, check->folder, &check->catalog, next, &check->verdict.dump_refusal);
    }
}

static void free_check(struct task *task)
{
    struct disk_check *check = (struct disk_check *)task;
    catalog_free(&check->catalog);
    string_list_free(&check->rules);
    free(check->settings.agent.dir);
    free(check->bytes);
    free(check->folder);
    free(check);
}

static void call_waiters(uv_timer_t *timer)
{
    struct forecast *forecast = (struct forecast *)timer;
    uv_timer_stop(timer);
    while (forecast->waiter_count) {
        struct forecast_waiter waiter = forecast->waiters[--forecast->waiter_count];
        waiter.done(waiter.context);
    }
}

static void start_check(struct forecast *forecast);

static void on_checked(struct task *task)
{
    struct forecast *forecast = ((struct disk_check *)task)->forecast;
    forecast->is_checking = false;
    forecast->verdict = forecast->check->verdict;
    if (forecast->is_asked_again)
        start_check(forecast);
    else
        call_waiters(&forecast->timer);
}

static void add_rule(struct forecast *forecast, const char *name, const struct rule_options *options)
{
    struct disk_check *check = forecast->check;
    if (!ARRAY_RESERVE(check->bytes, check->capacity, check->rules.count + 1) || !string_list_add(&check->rules, name))
        return;
    check->bytes[check->rules.count - 1].snapshot = incident_estimate(forecast->host, options);
    check->bytes[check->rules.count - 1].dump = dump_forecast(forecast->host, options);
}

static void start_check(struct forecast *forecast)
{
    string_list_free(&forecast->check->rules);
    size_t position = 0;
    for (struct script *script; (script = script_set_next(forecast->host->scripts, &position));) {
        const struct declaration *declaration = script_declaration(script);
        for (size_t i = 0; i < declaration->rule_count; i++)
            add_rule(forecast, declaration->rules[i].name, &declaration->rules[i].options);
    }
    if (!forecast->check->rules.count)
        add_rule(forecast, "manual", &(struct rule_options){.collect = settings_collect(forecast->host->settings)});
    forecast->is_checking = true;
    forecast->is_asked_again = false;
    task_start(forecast->host->loop, &forecast->check->task);
}

void forecast_refresh(struct forecast *forecast, void (*done)(void *context), void *context)
{
    forecast->is_asked_again = true;
    if (!forecast->is_checking)
        start_check(forecast);
    if (!done)
        return;
    if (!ARRAY_RESERVE(forecast->waiters, forecast->waiter_capacity, forecast->waiter_count + 1)) {
        done(context);
        return;
    }
    forecast->waiters[forecast->waiter_count++] = (struct forecast_waiter){done, context};
    if (forecast->waiter_count == 1)
        uv_timer_start(&forecast->timer, call_waiters, WAIT_MILLISECONDS, 0);
}

const struct disk_verdict *forecast_verdict(const struct forecast *forecast)
{
    return &forecast->verdict;
}

int64_t forecast_silence(const struct forecast *forecast)
{
    return forecast->is_checking ? task_silence(&forecast->check->task) : -1;
}

struct forecast *forecast_create(const struct collector_host *host)
{
    struct forecast *forecast = calloc(1, sizeof *forecast);
    struct disk_check *check = calloc(1, sizeof *check);
    if (!forecast || !check || !(check->settings.agent.dir = text_copy(host->settings->agent.dir)) ||
        !(check->folder = path_join(host->settings->agent.dir, SNAPSHOT_FOLDER))) {
        if (check)
            free_check(&check->task);
        free(forecast);
        return NULL;
    }
    check->task = (struct task){.work = ask_disk, .done = on_checked, .free = free_check};
    check->forecast = forecast;
    check->settings.snapshots.min_free = host->settings->snapshots.min_free;
    check->settings.snapshots.max_total = host->settings->snapshots.max_total;
    forecast->host = host;
    forecast->check = check;
    uv_timer_init(host->loop, &forecast->timer);
    return forecast;
}

static void on_closed(uv_handle_t *timer)
{
    free(((struct forecast *)timer)->waiters);
    free(timer);
}

void forecast_close(struct forecast *forecast)
{
    if (!forecast)
        return;
    call_waiters(&forecast->timer);
    (forecast->is_checking ? task_abandon : free_check)(&forecast->check->task);
    uv_close((uv_handle_t *)&forecast->timer, on_closed);
}
