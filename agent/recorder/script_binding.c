/* The hot path: from the tap to a worker's queue. */
#include "base/array.h"
#include "base/text.h"
#include "event/own.h"
#include "recorder/script_state.h"
#include <stdlib.h>

/* `why` shows what a rejected event had instead: of the first few, and then of one in so many. */
#define MISSES_ALL_SAMPLED 64
#define MISS_SAMPLE_PERIOD 1024
#define LARGEST_PAYLOAD (WIRE_MAX_BODY / 2)

struct taker {
    struct script_subscription *subscription;
    struct matcher *matcher;
    struct match_screen screen;
    bool takes_everyone;
};

struct script_binding {
    struct script *script;
    const struct schema *schema;
    uint32_t id;
    uint32_t generation; /* Of the worker that knows the schema. */
    bool is_loss;
    bool is_simple;     /* One taker, and nothing else to do for an event that it rejects. */
    uint16_t *accepted; /* Room for an id from each taker. */
    size_t count;
    struct taker takers[];
};

static void free_binding(struct script_binding *binding)
{
    for (size_t i = 0; i < binding->count; i++)
        free(binding->takers[i].matcher);
    free(binding->accepted);
    free(binding);
}

struct script_binding *script_bind(struct script *script, struct schema *schema)
{
    size_t count = 0;
    for (size_t i = 0; i < script->subscription_count; i++)
        count += source_takes(&script->subscriptions[i].spec, schema) != INTEREST_NONE;
    bool is_loss = !script->host->is_replay && schema_is_named(schema, OWN_PROVIDER "/" OWN_LOSS);
    struct script_binding *binding =
        count || is_loss ? calloc(1, sizeof *binding + count * sizeof *binding->takers) : NULL;
    if (!binding)
        return NULL;
    *binding = (struct script_binding){script, schema, ++script->last_binding_id, .is_loss = is_loss};
    binding->accepted = calloc(count + 1, sizeof *binding->accepted);

    bool ok = binding->accepted != NULL;
    for (size_t i = 0; ok && i < script->subscription_count; i++) {
        struct script_subscription *subscription = &script->subscriptions[i];
        enum source_interest interest = source_takes(&subscription->spec, schema);
        if (interest == INTEREST_NONE)
            continue;
        struct matcher *matcher = matcher_create(subscription->match, schema);
        binding->takers[binding->count++] =
            (struct taker){subscription, matcher, matcher ? matcher_screen(matcher) : (struct match_screen){0},
                           interest == INTEREST_EVERYONE};
        ok = matcher != NULL;
    }
    binding->is_simple = count == 1 && !is_loss && !script->host->is_replay;
    if (ok)
        return binding;
    free_binding(binding);
    return NULL;
}

void script_unbind(struct script_binding *binding)
{
    if (!binding)
        return;
    struct script *script = binding->script;
    if (script->run.link && binding->generation == script->generation) {
        size_t start = wire_begin(&script->outgoing, WIRE_FORGET);
        buffer_append_u32(&script->outgoing, binding->id);
        script_end_message(script, start);
    }
    free_binding(binding);
}

static void sample_miss(struct script *script, const struct taker *taker, const struct event *event)
{
    static struct buffer text;
    buffer_clear(&text);
    matcher_explain(taker->matcher, event, &script->scratch, &text);
    text_put(taker->subscription->miss, sizeof taker->subscription->miss, buffer_text(&text));
}

static void send_schema(struct script_binding *binding)
{
    struct script *script = binding->script;
    size_t start = wire_begin(&script->outgoing, WIRE_SCHEMA);
    buffer_append_u32(&script->outgoing, binding->id);
    wire_append_schema(&script->outgoing, binding->schema);
    script_end_message(script, start);
    binding->generation = script->generation;
}

static void queue_event(struct script_binding *binding, const struct event *event, uint16_t count)
{
    struct script *script = binding->script;
    struct script_run *run = &script->run;
    if (binding->generation != script->generation)
        send_schema(binding);
    size_t start = wire_begin(&script->outgoing, WIRE_EVENT);
    buffer_append_u32(&script->outgoing, binding->id);
    buffer_append_u16(&script->outgoing, count);
    buffer_append(&script->outgoing, binding->accepted, count * sizeof *binding->accepted);
    wire_append_event(&script->outgoing, event);
    script_end_message(script, start);

    for (size_t i = 0; i < count; i++)
        script->subscriptions[binding->accepted[i]].in_flight++;
    run->events_sent++;
    if (run->earliest_untold == TIME_NEVER)
        script_wake_soon(script);
    run->earliest_untold = LESSER(run->earliest_untold, event->time);
}

static bool has_room(const struct script *script, const struct event *event)
{
    const struct script_run *run = &script->run;
    bool is_full =
        run->bytes_sent - run->state.bytes_done > script->queue_limit || script->outgoing.size > script->queue_limit;
    return run->link && event->payload_size <= LARGEST_PAYLOAD && (!is_full || script->host->is_replay);
}

static void drop_event(struct script_binding *binding, const struct event *event, uint16_t count)
{
    for (size_t i = 0; i < count; i++)
        binding->script->subscriptions[binding->accepted[i]].dropped++;
    script_count_drop(binding->script, (enum session_kind)event->session, 1, event->time, event->time);
}

static bool is_sampled(uint64_t rejection)
{
    return rejection <= MISSES_ALL_SAMPLED || rejection % MISS_SAMPLE_PERIOD == 0;
}

static NOT_INLINED void offer_to_takers(struct script_binding *binding, const struct event *event, bool is_target)
{
    struct script *script = binding->script;
    if (binding->is_loss)
        script_foresee_loss(script, event);
    if (event->time <= script->taken_over_at || event->time > script->finish.time)
        return;
    if (script->host->is_target)
        is_target = script->host->is_target(script->host->context, event);

    uint16_t count = 0;
    for (const struct taker *taker = binding->takers; taker < binding->takers + binding->count; taker++) {
        struct script_subscription *subscription = taker->subscription;
        if (!is_target && !taker->takes_everyone)
            continue;
        subscription->seen++;
        if (!match_screen_rejects(taker->screen, event) && matcher_accepts(taker->matcher, event, &script->scratch))
            binding->accepted[count++] = (uint16_t)(subscription - script->subscriptions);
        else if (is_sampled(++subscription->rejected))
            sample_miss(script, taker, event);
    }
    if (count == 0)
        return;
    if (has_room(script, event))
        queue_event(binding, event, count);
    else
        drop_event(binding, event, count);
}

void script_offer(struct script_binding *binding, const struct event *event, bool is_target)
{
    const struct taker *taker = binding->takers;
    if (binding->is_simple && is_target && match_screen_rejects(taker->screen, event) &&
        !is_sampled(taker->subscription->rejected + 1)) {
        taker->subscription->seen++;
        taker->subscription->rejected++;
    } else {
        offer_to_takers(binding, event, is_target);
    }
}
