#include "script/event_queue.h"
#include "base/array.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "event/own.h"
#include "os/clock.h"
#include "script/loss_times.h"
#include <stdlib.h>

/* `why` shows what a rejected event had instead: of the first few, and then of one in so many. */
#define MISSES_ALL_SAMPLED 64
#define MISS_SAMPLE_PERIOD 1024
#define LARGEST_PAYLOAD (WIRE_MAX_BODY / 2)
#define RESERVED_FRACTION 8
#define RESERVE_SHARES 8
#define EVENT_OVERHEAD 64 /* About what an event takes in the queue beside its payload. */
#define DROP_REPORT_PERIOD SECOND

struct event_queue {
    const struct declaration *declaration;
    const struct script_host *host;
    void (*wake)(void *context);
    void *context;
    struct worker *worker;
    uint32_t generation; /* Counts workers. */
    uint32_t last_binding_id;
    int64_t begins_after, ends_at;
    size_t limit;
    struct buffer scratch;

    struct loss drops[SESSION_KIND_COUNT]; /* Not yet reported. */
    int64_t drops_reported_at;
    uint64_t dropped;
    struct loss_times losses;
    struct subscription_counts counts[];
};

struct taker {
    struct subscription_counts *counts;
    struct matcher *matcher;
    struct match_screen screen;
    bool takes_everyone;
};

struct binding {
    struct event_queue *queue;
    const struct schema *schema;
    uint32_t id;
    uint32_t generation; /* Of the worker that knows the schema. */
    bool is_loss;
    bool is_simple;     /* One taker, and nothing else to do for an event that it rejects. */
    uint16_t *accepted; /* Room for an id from each taker. */
    size_t count;
    struct taker takers[];
};

struct event_queue *event_queue_create(const struct declaration *declaration, void (*wake)(void *context),
                                       void *context)
{
    struct event_queue *queue = calloc(1, sizeof *queue + declaration->subscription_count * sizeof *queue->counts);
    if (queue)
        *queue = (struct event_queue){declaration,
                                      declaration->host,
                                      wake,
                                      context,
                                      .begins_after = INT64_MIN,
                                      .ends_at = TIME_NEVER,
                                      .limit = worker_queue_limit(declaration->host->settings)};
    return queue;
}

void event_queue_free(struct event_queue *queue)
{
    if (queue)
        buffer_free(&queue->scratch);
    free(queue);
}

void event_queue_begin_after(struct event_queue *queue, int64_t time)
{
    queue->begins_after = time;
}

void event_queue_end_at(struct event_queue *queue, int64_t time)
{
    queue->ends_at = time;
}

static bool field_is(const struct event *event, const char *name, const char *text, struct buffer *scratch)
{
    struct value value, test = {.kind = VALUE_TEXT, .text = {text, strlen(text)}};
    return event_field(event, name, scratch, &value) && match_test(&test, &value);
}

void event_queue_foresee_loss(struct event_queue *queue, const struct event *event)
{
    struct buffer *scratch = &queue->scratch;
    /* A script knows its own drops; and a replay reads the recording, which a loss on the tap did not touch. */
    if (field_is(event, "script", "*", scratch) ||
        (queue->host->is_replay && field_is(event, "where", loss_place_name(LOSS_TAP), scratch)))
        return;

    struct loss_time loss = {SESSION_BIT(SESSION_USER), event->time, event->time};
    if (field_is(event, "session", session_kind_name(SESSION_KERNEL), scratch))
        loss.streams = SESSION_BIT(SESSION_KERNEL);
    else if (field_is(event, "where", loss_place_name(LOSS_DISK), scratch))
        loss.streams |= OWN_EVENTS_BIT;
    int64_t time;
    if (event_integer(event, "from", &time))
        loss.from = time;
    if (event_integer(event, "to", &time))
        loss.to = time;
    loss_times_add(&queue->losses, loss);
}

void event_queue_foresee_untimed_loss(struct event_queue *queue, enum session_kind session)
{
    loss_times_add(&queue->losses, (struct loss_time){SESSION_BIT(session), INT64_MIN, TIME_NEVER});
}

static void count_drop(struct event_queue *queue, enum session_kind session, uint64_t count, int64_t from, int64_t to)
{
    struct loss *drop = &queue->drops[session];
    if (!drop->count) {
        *drop = (struct loss){session, LOSS_TAP, 0, from, to, EVENT_NO_ID};
        queue->wake(queue->context);
    }
    drop->count += count;
    drop->from = LESSER(drop->from, from);
    drop->to = GREATER(drop->to, to);
    queue->dropped += count;
}

static enum session_kind main_session(const struct event_queue *queue)
{
    return queue->declaration->sessions == SESSION_BIT(SESSION_KERNEL) ? SESSION_KERNEL : SESSION_USER;
}

void event_queue_note_shed(struct event_queue *queue, uint64_t count)
{
    const struct wire_state *state = &worker_position(queue->worker)->state;
    int64_t to = LESSER(state->shed_to, clock_now());
    if (count)
        count_drop(queue, main_session(queue), count, LESSER(state->shed_from, to), to);
}

static void count_in_flight_as_dropped(struct event_queue *queue)
{
    for (size_t i = 0; i < queue->declaration->subscription_count; i++) {
        queue->counts[i].dropped += queue->counts[i].in_flight;
        queue->counts[i].in_flight = 0;
    }
    const struct worker_position *at = worker_position(queue->worker);
    int64_t now = clock_now(), proven = proof_for(EVENT_NO_ID, at->progress.proven, &at->progress.apart);
    int64_t from = GREATER(at->started_at, LESSER(at->state.first_held, LESSER(proven, now)));
    if (at->events_sent > at->state.events_done)
        count_drop(queue, main_session(queue), at->events_sent - at->state.events_done, from, now);
}

void event_queue_set_worker(struct event_queue *queue, struct worker *worker)
{
    if (queue->worker && !queue->host->is_replay)
        count_in_flight_as_dropped(queue);
    queue->worker = worker;
    queue->generation++;
}

bool event_queue_has_unreported_drops(const struct event_queue *queue)
{
    return queue->drops[SESSION_KERNEL].count || queue->drops[SESSION_USER].count;
}

void event_queue_report_drops(struct event_queue *queue, bool is_last)
{
    if (!event_queue_has_unreported_drops(queue) ||
        (clock_now() - queue->drops_reported_at < DROP_REPORT_PERIOD && !is_last))
        return;
    queue->drops_reported_at = clock_now();
    for (size_t i = 0; i < SESSION_KIND_COUNT; i++) {
        struct loss drop = queue->drops[i];
        if (!drop.count)
            continue;
        queue->drops[i].count = 0;
        loss_times_add(&queue->losses, (struct loss_time){DROPS_BIT, drop.from, drop.to});
        if (queue->host->dropped)
            queue->host->dropped(queue->host->context, queue->declaration->source, &drop);
    }
}

bool event_queue_lost_between(const struct event_queue *queue, unsigned streams, int64_t from, int64_t to)
{
    for (size_t i = 0; i < SESSION_KIND_COUNT && (streams & DROPS_BIT); i++)
        if (queue->drops[i].count && queue->drops[i].from <= to && queue->drops[i].to >= from)
            return true;
    return loss_times_overlap(&queue->losses, (struct loss_time){streams, from, to});
}

void event_queue_note_delivered(struct event_queue *queue, size_t subscription, uint64_t count)
{
    queue->counts[subscription].in_flight -= LESSER(queue->counts[subscription].in_flight, count);
}

const struct subscription_counts *event_queue_counts(const struct event_queue *queue, size_t subscription)
{
    return &queue->counts[subscription];
}

uint64_t event_queue_dropped(const struct event_queue *queue)
{
    return queue->dropped;
}

void binding_free(struct binding *binding)
{
    if (!binding)
        return;
    if (binding->queue->worker && binding->generation == binding->queue->generation)
        worker_forget_schema(binding->queue->worker, binding->id);
    for (size_t i = 0; i < binding->count; i++)
        free(binding->takers[i].matcher);
    free(binding->accepted);
    free(binding);
}

struct binding *event_queue_bind(struct event_queue *queue, struct schema *schema)
{
    const struct declaration *declaration = queue->declaration;
    size_t count = 0;
    for (size_t i = 0; i < declaration->subscription_count; i++)
        count += source_takes(&declaration->subscriptions[i].spec, schema) != INTEREST_NONE;
    bool is_loss = !queue->host->is_replay && schema_is_named(schema, OWN_PROVIDER "/" OWN_LOSS);
    struct binding *binding = count || is_loss ? calloc(1, sizeof *binding + count * sizeof *binding->takers) : NULL;
    if (!binding)
        return NULL;
    *binding = (struct binding){queue, schema, ++queue->last_binding_id, .is_loss = is_loss};
    binding->accepted = calloc(count + 1, sizeof *binding->accepted);

    bool ok = binding->accepted != NULL;
    for (size_t i = 0; ok && i < declaration->subscription_count; i++) {
        enum source_interest interest = source_takes(&declaration->subscriptions[i].spec, schema);
        if (interest == INTEREST_NONE)
            continue;
        struct matcher *matcher = matcher_create(declaration->subscriptions[i].match, schema);
        binding->takers[binding->count++] =
            (struct taker){&queue->counts[i], matcher, matcher ? matcher_screen(matcher) : (struct match_screen){0},
                           interest == INTEREST_EVERYONE};
        ok = matcher != NULL;
    }
    binding->is_simple = count == 1 && !is_loss && !queue->host->is_replay;
    if (ok)
        return binding;
    binding_free(binding);
    return NULL;
}

static void sample_miss(struct event_queue *queue, const struct taker *taker, const struct event *event)
{
    static struct buffer text;
    buffer_clear(&text);
    matcher_explain(taker->matcher, event, &queue->scratch, &text);
    text_put(taker->counts->miss, sizeof taker->counts->miss, buffer_text(&text));
}

static void send_event(struct binding *binding, const struct event *event, uint16_t count)
{
    struct event_queue *queue = binding->queue;
    if (binding->generation != queue->generation)
        worker_send_schema(queue->worker, binding->id, binding->schema);
    binding->generation = queue->generation;
    if (worker_position(queue->worker)->earliest_untold == TIME_NEVER)
        queue->wake(queue->context);
    worker_send_event(queue->worker, binding->id, binding->accepted, count, event);
    for (size_t i = 0; i < count; i++)
        queue->counts[binding->accepted[i]].in_flight++;
}

/* The end of the queue is kept for the sources that have little in it, so that a noisy one drops only its own. */
static bool has_room(const struct event_queue *queue, const struct subscription_counts *counts,
                     const struct event *event)
{
    if (!queue->worker || event->payload_size > LARGEST_PAYLOAD)
        return false;
    size_t backlog = worker_backlog(queue->worker), reserve = queue->limit / RESERVED_FRACTION;
    return backlog <= queue->limit - reserve || queue->host->is_replay ||
           (backlog <= queue->limit &&
            counts->in_flight * (event->payload_size + EVENT_OVERHEAD) < reserve / RESERVE_SHARES);
}

static bool is_sampled(uint64_t rejection)
{
    return rejection <= MISSES_ALL_SAMPLED || rejection % MISS_SAMPLE_PERIOD == 0;
}

static NOT_INLINED void offer_to_takers(struct binding *binding, const struct event *event, bool is_target)
{
    struct event_queue *queue = binding->queue;
    if (binding->is_loss)
        event_queue_foresee_loss(queue, event);
    if (event->time <= queue->begins_after || event->time > queue->ends_at)
        return;
    if (queue->host->is_target)
        is_target = queue->host->is_target(queue->host->context, event);

    uint16_t count = 0;
    bool is_dropped = false;
    for (const struct taker *taker = binding->takers; taker < binding->takers + binding->count; taker++) {
        if (!is_target && !taker->takes_everyone)
            continue;
        taker->counts->seen++;
        if (match_screen_rejects(taker->screen, event) || !matcher_accepts(taker->matcher, event, &queue->scratch)) {
            if (is_sampled(++taker->counts->rejected))
                sample_miss(queue, taker, event);
        } else if (has_room(queue, taker->counts, event)) {
            binding->accepted[count++] = (uint16_t)(taker->counts - queue->counts);
        } else {
            taker->counts->dropped++;
            is_dropped = true;
        }
    }
    if (count)
        send_event(binding, event, count);
    if (is_dropped)
        count_drop(queue, (enum session_kind)event->session, 1, event->time, event->time);
}

void binding_offer(struct binding *binding, const struct event *event, bool is_target)
{
    const struct taker *taker = binding->takers;
    if (binding->is_simple && is_target && match_screen_rejects(taker->screen, event) &&
        !is_sampled(taker->counts->rejected + 1)) {
        taker->counts->seen++;
        taker->counts->rejected++;
    } else {
        offer_to_takers(binding, event, is_target);
    }
}
