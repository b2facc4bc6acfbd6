/* dotnet.exception, dotnet.gc.pause and dotnet.contention. */
#include "builtin/deriver.h"

#include "base/array.h"
#include "format/clr/layouts.h"

enum { SUSPEND_FOR_GC = 1, SUSPEND_FOR_GC_PREPARATION = 6 };

static void handle_exception(struct deriver *deriver, const struct event *event)
{
    derive_begin(deriver);
    derive_copy(deriver, "type", event, "ExceptionType");
    derive_copy(deriver, "message", event, "ExceptionMessage");
    derive_copy(deriver, "hresult", event, "ExceptionHRESULT");
    derive_event(deriver, event);
}

static bool add_exception_needs(const struct source_spec *spec, struct needs *needs, struct error *err)
{
    (void)spec;
    needs->user_stacks = true;
    return needs_add_provider(needs, CLR_PROVIDER ":0x8000:2", true, err);
}

struct pause {
    struct open_span span;
    bool has_collection;
    int64_t generation, reason;
};

/* A background collection is suspended by one thread and restarted by another, so a pause belongs to its process. */
static uint64_t process_key(const struct event *event)
{
    return span_key(event->pid, "", 0);
}

static uint64_t thread_key(const struct event *event)
{
    return span_key(event->pid, &event->tid, sizeof event->tid);
}

static void handle_suspension(struct deriver *deriver, const struct event *event)
{
    int64_t reason = 0;
    if (!event_integer(event, "Reason", &reason))
        return;
    /* Another kind, such as a profiler's sample, is kept so that its restart does not end a collection's pause. */
    bool is_for_gc = reason == SUSPEND_FOR_GC || reason == SUSPEND_FOR_GC_PREPARATION;
    struct pause *pause = open_spans_begin(&deriver->open, is_for_gc ? process_key(event) : thread_key(event), event);
    if (!pause || !is_for_gc)
        return;
    struct open_span *stale = open_spans_find(&deriver->open, thread_key(event));
    if (stale)
        open_spans_end(&deriver->open, stale);
    derive_begin(deriver);
    derive_start(deriver, event, &pause->span);
}

static void handle_collection(struct deriver *deriver, const struct event *event)
{
    struct pause *pause = open_spans_find(&deriver->open, process_key(event));
    if (pause && !pause->has_collection)
        pause->has_collection =
            event_integer(event, "Depth", &pause->generation) && event_integer(event, "Reason", &pause->reason);
}

static const char *collection_reason(int64_t reason)
{
    static const char *const names[] = {"allocation",       "induced",      "low memory",   "empty",
                                        "large allocation", "out of space", "out of space", "induced",
                                        "stress",           "low memory",   "induced"};
    return reason >= 0 && reason < (int64_t)COUNT_OF(names) ? names[reason] : "other";
}

static void handle_restart(struct deriver *deriver, const struct event *event)
{
    struct open_span *other = open_spans_find(&deriver->open, thread_key(event));
    if (other) {
        open_spans_end(&deriver->open, other);
        return;
    }
    struct pause *pause = open_spans_find(&deriver->open, process_key(event));
    if (!pause)
        return;
    /* A pause in which no collection starts is a phase of a background one, which is always of generation 2. */
    struct event_builder *builder = derive_begin(deriver);
    builder_int(builder, "generation", pause->has_collection ? pause->generation : 2);
    builder_text(builder, "reason", pause->has_collection ? collection_reason(pause->reason) : "background");
    derive_stop(deriver, event, &pause->span);
}

/* A long pause is often a GC thread that was kept off its CPU, which only the scheduler's events show. */
static bool add_pause_needs(const struct source_spec *spec, struct needs *needs, struct error *err)
{
    (void)spec;
    return needs_add_provider(needs, CLR_PROVIDER ":0x1:4", true, err) && needs_add_kernel(needs, "sched", false, err);
}

struct contention {
    struct open_span span;
    int64_t owner;
    char lock[24];
};

static void begin_contention(struct deriver *deriver, const struct contention *contention)
{
    struct event_builder *builder = derive_begin(deriver);
    if (contention->lock[0])
        builder_text(builder, "lock", contention->lock);
    if (contention->owner)
        builder_int(builder, "owner", contention->owner);
}

static void start_contention(struct deriver *deriver, const struct event *event)
{
    struct contention *contention = open_spans_begin(&deriver->open, thread_key(event), event);
    if (!contention)
        return;
    derive_read_text(deriver, event, "LockID", contention->lock, sizeof contention->lock);
    if (!event_integer(event, "LockOwnerThreadID", &contention->owner))
        contention->owner = 0;
    begin_contention(deriver, contention);
    derive_start(deriver, event, &contention->span);
}

static void stop_contention(struct deriver *deriver, const struct event *event)
{
    uint64_t key = thread_key(event);
    struct contention *contention = open_spans_find(&deriver->open, key);
    if (!contention)
        contention = derive_missed_start(deriver, key, event, derive_read_number(deriver, event, "DurationNs", -1));
    if (!contention)
        return;
    begin_contention(deriver, contention);
    derive_stop(deriver, event, &contention->span);
}

static bool add_contention_needs(const struct source_spec *spec, struct needs *needs, struct error *err)
{
    (void)spec;
    needs->user_stacks = true;
    return needs_add_provider(needs, CLR_PROVIDER ":0x4000:4", true, err);
}

static const struct input exception_inputs[] = {
    {CLR_PROVIDER, "ExceptionThrown", INTEREST_TARGETS, handle_exception},
    {0},
};
static const struct input pause_inputs[] = {
    {CLR_PROVIDER, "GCSuspendEEBegin", INTEREST_TARGETS, handle_suspension},
    {CLR_PROVIDER, "GCStart", INTEREST_TARGETS, handle_collection},
    {CLR_PROVIDER, "GCRestartEEEnd", INTEREST_TARGETS, handle_restart},
    {0},
};
static const struct input contention_inputs[] = {
    {CLR_PROVIDER, "ContentionStart", INTEREST_TARGETS, start_contention},
    {CLR_PROVIDER, "ContentionStop", INTEREST_TARGETS, stop_contention},
    {0},
};

const struct builtin dotnet_builtins[] = {
    {
        .kind = SOURCE_ON,
        .name = "dotnet.exception",
        .info = {.is_per_process = true,
                 .sessions = SESSION_BIT(SESSION_USER),
                 .noun = ".NET exceptions",
                 .fields = FIELD_NAMES("type", "message", "hresult")},
        .inputs = exception_inputs,
        .add_needs = add_exception_needs,
    },
    {
        .kind = SOURCE_SPAN,
        .name = "dotnet.gc.pause",
        .info = {.is_per_process = true,
                 .sessions = SESSION_BIT(SESSION_USER),
                 .noun = "GC pauses",
                 .fields = FIELD_NAMES("generation", "reason"),
                 .stop_fields = FIELD_NAMES("generation", "reason")},
        .inputs = pause_inputs,
        .entry_size = sizeof(struct pause),
        .add_needs = add_pause_needs,
    },
    {
        .kind = SOURCE_SPAN,
        .name = "dotnet.contention",
        .info = {.is_per_process = true,
                 .sessions = SESSION_BIT(SESSION_USER),
                 .noun = "waits for a .NET lock",
                 .fields = FIELD_NAMES("lock", "owner")},
        .inputs = contention_inputs,
        .entry_size = sizeof(struct contention),
        .add_needs = add_contention_needs,
    },
    {0},
};
