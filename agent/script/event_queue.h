/* event_queue.h: the hot path from the tap to a script's worker. It tests the match tables, and counts what it passes
 * on, rejects and drops. It outlasts the script's workers. */
#pragma once
#include "script/declaration.h"
#include "script/worker.h"

/* Beside the bits of declaration.h: the events that this script dropped. */
#define DROPS_BIT (OWN_EVENTS_BIT << 1)

struct event_queue;

struct subscription_counts {
    uint64_t seen, rejected, dropped;
    uint64_t in_flight; /* Sent, and not yet run. */
    char miss[160];     /* What a recently rejected event had instead. */
};

/* `wake` is called when there is something new to flush or report. NULL when out of memory. */
struct event_queue *event_queue_create(const struct declaration *declaration, void (*wake)(void *context),
                                       void *context);
void event_queue_free(struct event_queue *queue); /* After its bindings. Accepts NULL. */
/* With NULL, events are dropped. Those that the worker before had yet to run count as dropped too. */
void event_queue_set_worker(struct event_queue *queue, struct worker *worker);
/* Events up to, or after, this time are another script's. */
void event_queue_begin_after(struct event_queue *queue, int64_t time);
void event_queue_end_at(struct event_queue *queue, int64_t time);

/* What a script wants of one event type, with its match tables compiled. NULL when it wants nothing.
 * Free a binding before its schema. */
struct binding;
struct binding *event_queue_bind(struct event_queue *queue, struct schema *schema);
void binding_free(struct binding *binding); /* Accepts NULL. */
/* Makes no allocation or system call for the event. */
void binding_offer(struct binding *binding, const struct event *event, bool is_target);

void event_queue_note_delivered(struct event_queue *queue, size_t subscription, uint64_t count);
/* The worker's latest state says that it left out this many, to catch up. */
void event_queue_note_shed(struct event_queue *queue, uint64_t count);
const struct subscription_counts *event_queue_counts(const struct event_queue *queue, size_t subscription);
uint64_t event_queue_dropped(const struct event_queue *queue);
bool event_queue_has_unreported_drops(const struct event_queue *queue);
/* Tells the host of them, once a second at most unless `is_last`. */
void event_queue_report_drops(struct event_queue *queue, bool is_last);

/* Tells of a flightrec/loss event ahead of its time. Live, a loss is known before the deadlines that it hides pass. */
void event_queue_foresee_loss(struct event_queue *queue, const struct event *event);
/* Tells that the session lost events at a time that nobody knows. */
void event_queue_foresee_untimed_loss(struct event_queue *queue, enum session_kind session);
bool event_queue_lost_between(const struct event_queue *queue, unsigned streams, int64_t from, int64_t to);
