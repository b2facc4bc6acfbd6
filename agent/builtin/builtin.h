/* builtin.h: what a rule's source means: which raw events it reads, what must be turned on for them, and how the
 * portable events and spans are derived from them. The worker, the agent and the report share it. */
#pragma once
#include "base/cursor.h"
#include "event/needs.h"
#include "event/value.h"
#include <jansson.h>

enum source_kind { SOURCE_ON, SOURCE_SPAN, SOURCE_METRIC, SOURCE_TAIL, SOURCE_KIND_COUNT };

/* As the script wrote it: on(name), span(name), metric(name, { every = }) or tail(name). */
struct source_spec {
    enum source_kind kind;
    const char *name;
    int64_t every;         /* Metrics. */
    const json_t *matches; /* Each rule's, as for match_create, or NULL. They let a source turn on less. */
};

struct source_info {
    bool is_derived;     /* Its events come from a deriver. Otherwise they are the raw events that it takes. */
    bool is_active;      /* False when this platform cannot record it; it can still be replayed. */
    bool is_per_process; /* False for marks, losses, logs and host metrics. */
    const char *unit;    /* Of a metric: "bytes", "percent" or "count". NULL when unknown. */
    unsigned sessions;   /* SESSION_BIT of each session whose progress it waits for; 0 for the agent's own events. */
    const char *noun;    /* Plural, for `check` and `why`: "HTTP requests". NULL for a raw source. */
    const char *const *fields;      /* NULL-ended; NULL when they depend on the provider. */
    const char *const *stop_fields; /* Those that a span has only once it has stopped. NULL-ended, or NULL. */
    const char *const *causes;      /* Every value that its field `cause` can have. NULL-ended, or NULL. */
};

/* An unknown or malformed name is CAUSE_USAGE, with a suggestion. */
bool source_describe(const struct source_spec *spec, struct source_info *out, struct error *err);
/* Adds what the source needs on this platform. */
bool source_add_needs(const struct source_spec *spec, struct needs *needs, struct error *err);

enum source_interest {
    INTEREST_NONE,
    INTEREST_TARGETS,  /* Events of this type from the target processes. */
    INTEREST_EVERYONE, /* From any process, as with disk completions. */
};
/* Knows both platforms' raw events, since either's snapshot can be replayed anywhere. */
enum source_interest source_takes(const struct source_spec *spec, const struct schema *schema);

enum derived_phase { DERIVED_EVENT, DERIVED_START, DERIVED_STOP };

struct derived {
    enum derived_phase phase;
    /* Pairs a stop with its start, across processes. A stop may come with no start, and the reverse.
     * A second start revises the first, as when a request turns out to be a stream. */
    uint64_t key;
    int64_t started;           /* At a stop: when the span began. */
    const struct event *event; /* Named after the source. A stop has the start's pid, activity and fields too. */
    bool is_repeated;          /* A start with this key has come before, and no stop since. */
};

typedef void derived_sink(void *context, const struct derived *derived);

struct deriver;
bool deriver_create(const struct source_spec *spec, struct deriver **out, struct error *err);
/* Takes, in time order, the events that source_takes accepts. Its state is capped. */
void deriver_feed(struct deriver *deriver, const struct event *event, derived_sink *sink, void *context);
uint64_t deriver_evictions(const struct deriver *deriver);
/* Moves what a deriver remembers to a new one of the same source, in another process of this program. */
void deriver_save(const struct deriver *deriver, struct buffer *out);
bool deriver_restore(struct deriver *deriver, struct cursor saved);
void deriver_free(struct deriver *deriver); /* Accepts NULL. */

/* The names of the built-in sources of one kind that take no argument, NULL-ended. */
const char *const *builtin_names(enum source_kind kind);
