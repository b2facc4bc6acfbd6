/* needs.h: all that settings and rules ask to have recorded or observed. A zeroed value asks for nothing. */
#pragma once
#include "base/string_list.h"
#include <stdint.h>

/* The "causes": what is recorded so that a symptom can be explained. */
enum record_kind {
    RECORD_SAMPLES,
    RECORD_WAITS,
    RECORD_CALLS,
    RECORD_LOGS,
    RECORD_ALLOCATIONS,
    RECORD_OUTPUT,
    RECORD_METRICS,
    RECORD_KIND_COUNT,
};
#define RECORD_BIT(kind) (1U << (kind))
/* Anything may be behind one. */
#define CAUSES_OF_A_DELAY ((RECORD_BIT(RECORD_KIND_COUNT) - 1) & ~RECORD_BIT(RECORD_OUTPUT))
extern const char *const record_words[]; /* By kind; then "auto", "none" and NULL. */

struct provider_need {
    char *name; /* A name or a GUID's text. */
    uint64_t keywords, tapped_keywords;
    uint8_t level;
    char *arguments;      /* "key=value;key=value", or NULL. */
    bool tapped;          /* A rule reads it. */
    bool has_no_keywords; /* One who asked for it gave 0, which to ETW is all of them. */
    bool wants_stacks;    /* Its events explain little without them. */
};

/* Metrics of this prefix are not sampled by the agent, but come from .NET. */
#define COUNTER_PREFIX "counter/"

struct metric_need {
    char *name;
    int64_t every;
    bool tapped; /* A rule reads it. */
};

struct needs {
    struct provider_need *providers;
    size_t provider_count, provider_capacity;
    struct metric_need *metrics;
    size_t metric_count, metric_capacity;
    struct string_list kernel_events; /* Groups, and native names, which may be globs. */
    struct string_list kernel_tapped; /* Those of them that a rule reads. */
    struct string_list tails;         /* File globs. */
    struct string_list event_logs;
    struct string_list cautions; /* Sentences for `check`: side effects of the above. */
    unsigned explaining;         /* RECORD_BIT of what explains the symptoms that the rules name. */
    unsigned causes;             /* RECORD_BIT of what is recorded now. */
    unsigned paused;             /* RECORD_BIT of what the budget keeps off. Set it first. */
    uint32_t sample_rate;        /* A second, with RECORD_SAMPLES. */
    bool user_stacks;            /* For every event, with user.stacks = auto already decided. */
    bool refuses_stacks;         /* user.stacks = no, which overrules wants_stacks. */
    bool gc_pauses;              /* A rule watches them. */
    bool process_events;         /* A rule wants process.start, process.exit or process.crash. */
    bool endings_without_kernel; /* It wants to know how processes end, and kernel.enabled = no. */
    bool exit_codes;             /* It wants the codes of ordinary exits too, which on Linux slows every system call. */
};

/* These add to what is there: keywords are joined, and the higher level and the shorter period win.
 * A provider's spec is NAME-or-GUID[:KEYWORDS[:LEVEL[:ARGS]]]; a bad one is CAUSE_USAGE. */
bool needs_add_provider(struct needs *needs, const char *spec, bool tapped, struct error *err);
bool needs_add_kernel(struct needs *needs, const char *group_or_name, bool tapped, struct error *err);
bool needs_add_metric(struct needs *needs, const char *name, int64_t every, struct error *err);
/* Adds the providers, kernel events and sample rate of another. */
bool needs_add_recording(struct needs *needs, const struct needs *other, struct error *err);
/* Turns on what gives EventSource events an activity id. */
bool needs_add_activity_ids(struct needs *needs, struct error *err);
const struct provider_need *needs_find_provider(const struct needs *needs, const char *name); /* Or NULL. */
void needs_free(struct needs *needs);
