#include "incident/deliveries.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "incident/delivery.h"
#include "network/back_off.h"
#include "snapshot/outbox.h"
#include <stdlib.h>

#define LONGEST_PAUSE (5 * MINUTE)
#define FAILURES_AT_THE_END 3

struct waiting {
    struct waiting *next;
    struct delivery *delivery;
    char *snapshot_id;
    struct hook_listener listener;
};

/* One hook's. */
struct queue {
    struct deliveries *deliveries;
    const struct hook_settings *hook;
    struct waiting *first;
    size_t count;
    bool is_attempting;
    unsigned failures;
    int64_t due;
    int64_t not_before; /* As the server asked. */
    int64_t deadline;   /* TIME_NEVER until the agent is ending. */
    uint64_t delivered, given_up;
    struct error failure; /* Of the latest attempt. */
    bool has_given_up;    /* On that one. */
};

struct deliveries {
    uv_timer_t timer;
    const struct settings *settings;
    struct network *network;
    bool is_ending;
    size_t count;
    struct queue queues[]; /* In the order of the settings' hooks. */
};

static void advance(uv_timer_t *timer);

static void advance_soon(struct deliveries *deliveries)
{
    uv_timer_start(&deliveries->timer, advance, 0, 0);
}

static void notify(struct queue *queue, struct waiting *waiting, const char *failure)
{
    struct hook_listener listener = waiting->listener;
    waiting->listener.ended = NULL;
    if (listener.ended)
        listener.ended(listener.context, queue->hook->name, failure);
}

static void notify_all(struct queue *queue, const char *failure)
{
    for (struct waiting *each = queue->first; each; each = each->next)
        notify(queue, each, failure);
}

static void append(struct queue *queue, struct waiting *waiting)
{
    struct waiting **end = &queue->first;
    while (*end)
        end = &(*end)->next;
    *end = waiting;
    waiting->next = NULL;
    queue->count++;
}

static struct waiting *take_first(struct queue *queue)
{
    struct waiting *first = queue->first;
    queue->first = first->next;
    queue->count--;
    return first;
}

static void discard(struct waiting *waiting)
{
    if (waiting->delivery)
        delivery_close(waiting->delivery);
    free(waiting->snapshot_id);
    free(waiting);
}

static void note_failure(struct queue *queue, enum delivery_outcome outcome, const struct error *failure)
{
    struct error sentence;
    queue->has_given_up = outcome == DELIVERY_GIVEN_UP;
    error_set(&sentence, CAUSE_FAILED, "%s %s: %s", queue->has_given_up ? "gave up on" : "could not yet deliver",
              queue->first->snapshot_id, failure->message);
    if (!queue->failure.cause || queue->has_given_up || !(queue->failures & (queue->failures - 1)))
        log_error("hook %s %s", queue->hook->name, sentence.message);
    queue->failure = sentence;
    notify(queue, queue->first, sentence.message);
    if (outcome == DELIVERY_FAILED)
        notify_all(queue, sentence.message);
}

static void on_attempted(void *context, enum delivery_outcome outcome, const struct error *failure, int64_t retry_after)
{
    struct queue *queue = context;
    queue->is_attempting = false;
    queue->not_before = clock_now() + retry_after;
    if (outcome == DELIVERY_DONE) {
        log_info("hook %s delivered %s", queue->hook->name, queue->first->snapshot_id);
        queue->failure.cause = CAUSE_NONE;
        queue->failures = 0;
        queue->delivered++;
        notify(queue, queue->first, NULL);
    } else {
        note_failure(queue, outcome, failure);
    }
    queue->given_up += outcome == DELIVERY_GIVEN_UP;
    if (outcome == DELIVERY_DONE || outcome == DELIVERY_GIVEN_UP)
        discard(take_first(queue));
    else
        queue->due = clock_now() + back_off(++queue->failures, LONGEST_PAUSE);
    if (outcome == DELIVERY_NOT_PACKED)
        append(queue, take_first(queue));
    advance_soon(queue->deliveries);
}

static void leave_for_next_start(struct queue *queue)
{
    if (queue->count)
        log_warning("hook %s has %zu snapshot(s) left to deliver, which the next start takes up", queue->hook->name,
                    queue->count);
    notify_all(queue, "did not finish before the agent ended");
    while (queue->first)
        discard(take_first(queue));
    queue->is_attempting = false;
}

/* Returns when to look again. */
static int64_t advance_queue(struct queue *queue)
{
    int64_t now = clock_now(), start = queue->is_attempting ? now : GREATER(queue->due, queue->not_before);
    bool is_hopeless = queue->deliveries->is_ending && queue->failures >= FAILURES_AT_THE_END;
    if (GREATER(now, start) >= queue->deadline || is_hopeless)
        leave_for_next_start(queue);
    if (!queue->first)
        return TIME_NEVER;
    if (start > now)
        return start;
    if (!queue->is_attempting)
        delivery_attempt(queue->first->delivery);
    queue->is_attempting = true;
    return queue->deadline;
}

static void advance(uv_timer_t *timer)
{
    struct deliveries *deliveries = CONTAINER_OF(timer, struct deliveries, timer);
    int64_t next = TIME_NEVER;
    for (size_t i = 0; i < deliveries->count; i++) {
        int64_t own = advance_queue(&deliveries->queues[i]);
        next = LESSER(next, own);
    }
    if (next != TIME_NEVER && !uv_is_active((uv_handle_t *)timer))
        uv_timer_start(timer, advance, clock_milliseconds_until(next), 0);
}

static void try_now(struct queue *queue)
{
    queue->due = 0;
    if (queue->deliveries->is_ending) {
        queue->failures = 0;
        queue->deadline = clock_now() + queue->hook->grace;
    }
    advance_soon(queue->deliveries);
}

static const struct hook_settings *find_upload_hook(const struct settings *settings, const json_t *owed,
                                                    const char *snapshot_id)
{
    for (size_t i = 0; i < json_array_size(owed); i++) {
        const json_t *each = json_array_get(owed, i);
        const struct hook_settings *hook = settings_find_hook(settings, json_text_of(each, "hook"));
        const char *its_snapshot = json_text_of(each, "snapshot");
        if (hook && hook->upload && (!*its_snapshot || strcmp(its_snapshot, snapshot_id) == 0))
            return hook;
    }
    return NULL;
}

void deliveries_add(struct deliveries *deliveries, const char *snapshot_id, const json_t *owed, size_t index,
                    struct hook_listener listener)
{
    const struct settings *settings = deliveries->settings;
    const json_t *own = json_array_get(owed, index);
    const struct hook_settings *hook = settings_find_hook(settings, json_text_of(own, "hook"));
    struct queue *queue = &deliveries->queues[hook - settings->hooks];
    struct delivery_host host = {deliveries->timer.loop, settings, deliveries->network, on_attempted, queue};
    struct waiting made = {NULL,
                           delivery_create(&host, hook, find_upload_hook(settings, owed, snapshot_id), snapshot_id,
                                           (size_t)json_count_of(own, "firing")),
                           text_copy(snapshot_id), listener};
    struct waiting *waiting = made.delivery && made.snapshot_id ? malloc(sizeof *waiting) : NULL;
    if (!waiting) {
        log_error("hook %s leaves %s for the next start, for lack of memory", hook->name, snapshot_id);
        notify(queue, &made, "was put off for lack of memory");
        if (made.delivery)
            delivery_close(made.delivery);
        free(made.snapshot_id);
        return;
    }
    *waiting = made;
    append(queue, waiting);
    if (queue->not_before > clock_now())
        notify(queue, waiting, "waits, as its server has asked with Retry-After");
    try_now(queue);
}

void deliveries_hurry(struct deliveries *deliveries)
{
    if (deliveries->is_ending)
        return;
    deliveries->is_ending = true;
    for (size_t i = 0; i < deliveries->count; i++)
        try_now(&deliveries->queues[i]);
}

bool deliveries_are_idle(const struct deliveries *deliveries)
{
    for (size_t i = 0; i < deliveries->count; i++)
        if (deliveries->queues[i].first)
            return false;
    return true;
}

static void report_failure(const struct queue *queue, struct string_list *problems)
{
    int64_t pause = GREATER(queue->due, queue->not_before) - clock_now();
    if (queue->has_given_up)
        string_list_addf(problems, "The hook %s %s. Mend it, then test it with `flightrec fire RULE`.",
                         queue->hook->name, queue->failure.message);
    else
        string_list_addf(problems, "The hook %s %s. It has %zu waiting, and tries again %s%s.", queue->hook->name,
                         queue->failure.message, queue->count, pause > 0 ? "in " : "now",
                         pause > 0 ? duration_text(pause).text : "");
}

json_t *deliveries_status(const struct deliveries *deliveries, struct string_list *problems)
{
    json_t *list = json_array();
    for (const struct queue *queue = deliveries->queues; queue < deliveries->queues + deliveries->count; queue++) {
        if (queue->failure.cause)
            report_failure(queue, problems);
        if (!queue->hook->command.count)
            json_array_append_new(
                list, json_pack("{so sI sI sI so?}", "hook", json_repaired_string(queue->hook->name), "waiting",
                                (json_int_t)queue->count, "delivered", (json_int_t)queue->delivered, "given_up",
                                (json_int_t)queue->given_up, "failure",
                                queue->failure.cause ? json_repaired_string(queue->failure.message) : NULL));
    }
    return list;
}

bool deliveries_open(uv_loop_t *loop, const struct settings *settings, struct network *network, struct deliveries **out,
                     struct error *err)
{
    struct deliveries *deliveries = *out = calloc(1, sizeof *deliveries + settings->hook_count * sizeof(struct queue));
    if (!deliveries)
        return error_no_memory(err);
    uv_timer_init(loop, &deliveries->timer);
    deliveries->settings = settings;
    deliveries->network = network;
    deliveries->count = settings->hook_count;
    for (size_t i = 0; i < deliveries->count; i++)
        deliveries->queues[i] = (struct queue){deliveries, &settings->hooks[i], .deadline = TIME_NEVER};
    json_t *owed = outbox_load(settings->agent.dir, err);
    for (size_t i = 0; i < json_array_size(owed); i++) {
        const char *name = json_text_of(json_array_get(owed, i), "hook");
        const char *snapshot_id = json_text_of(json_array_get(owed, i), "snapshot");
        const struct hook_settings *hook = settings_find_hook(settings, name);
        if (hook && !hook->command.count && strcmp(hook->name, name) == 0)
            deliveries_add(deliveries, snapshot_id, owed, i, (struct hook_listener){0});
        else
            log_warning("snapshot %s waits for the hook %s, which the settings no longer have", snapshot_id, name);
    }
    bool is_loaded = owed != NULL;
    json_decref(owed);
    return is_loaded;
}

static void free_deliveries(uv_handle_t *timer)
{
    free(CONTAINER_OF(timer, struct deliveries, timer));
}

void deliveries_close(struct deliveries *deliveries)
{
    if (!deliveries)
        return;
    for (size_t i = 0; i < deliveries->count; i++)
        while (deliveries->queues[i].first)
            discard(take_first(&deliveries->queues[i]));
    uv_close((uv_handle_t *)&deliveries->timer, free_deliveries);
}
