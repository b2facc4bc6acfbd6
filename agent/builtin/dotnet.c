/* The runtime's own events of collections, allocations and waiting threads. */
#include "builtin/deriver.h"

#include "base/array.h"
#include "format/clr/layouts.h"

enum { SUSPEND_FOR_GC = 1, SUSPEND_FOR_GC_PREPARATION = 6 };
enum { WAIT_IN_MONITOR = 1 };
enum { POOL_STARVED = 6, POOL_BLOCKED = 8 };

bool runtime_record(struct needs *needs, const char *spec, bool tapped, struct error *err)
{
    if (!needs_add_provider(needs, spec, tapped, err))
        return false;
    provider_need_named(needs, CLR_PROVIDER)->wants_stacks = true;
    return true;
}

struct pause {
    struct open_span span;
    bool has_collection;
    int64_t generation, reason;
};

/* A background collection is suspended by one thread and restarted by another, so a pause belongs to its process. */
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

static bool add_pause_needs(const struct source_spec *spec, struct needs *needs, struct error *err)
{
    (void)spec;
    needs->gc_pauses = true;
    return needs_add_provider(needs, RUNTIME_COLLECTIONS, true, err);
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
    return runtime_record(needs, RUNTIME_LOCKS, true, err);
}

struct wait {
    struct open_span span;
    bool is_monitor;
    char object[24];
};

static void begin_wait(struct deriver *deriver, const struct wait *wait)
{
    struct event_builder *builder = derive_begin(deriver);
    builder_text(builder, "kind", wait->is_monitor ? "monitor" : "handle");
    builder_text(builder, "object", wait->object);
}

static void start_wait(struct deriver *deriver, const struct event *event)
{
    struct wait *wait = open_spans_begin(&deriver->open, thread_key(event), event);
    if (!wait)
        return;
    wait->is_monitor = derive_read_number(deriver, event, "WaitSource", 0) == WAIT_IN_MONITOR;
    derive_read_text(deriver, event, "AssociatedObjectID", wait->object, sizeof wait->object);
    begin_wait(deriver, wait);
    derive_start(deriver, event, &wait->span);
}

static void stop_wait(struct deriver *deriver, const struct event *event)
{
    struct wait *wait = open_spans_find(&deriver->open, thread_key(event));
    if (!wait)
        return;
    begin_wait(deriver, wait);
    derive_stop(deriver, event, &wait->span);
}

static bool add_wait_needs(const struct source_spec *spec, struct needs *needs, struct error *err)
{
    (void)spec;
    return runtime_record(needs, RUNTIME_WAITS, true, err);
}

struct pool {
    struct open_span span;
    int64_t threads;
};

/* The pool gives the same reason when it takes threads back. */
static void handle_adjustment(struct deriver *deriver, const struct event *event)
{
    int64_t reason, threads;
    if (!event_integer(event, "Reason", &reason) || !event_integer(event, "NewWorkerThreadCount", &threads))
        return;
    const struct pool *last = open_spans_find(&deriver->known, process_key(event));
    bool has_grown = !last || threads > last->threads;
    struct pool *pool = open_spans_begin(&deriver->known, process_key(event), event);
    if (pool)
        pool->threads = threads;
    if (reason != POOL_STARVED && (reason != POOL_BLOCKED || !has_grown))
        return;
    struct event_builder *builder = derive_begin(deriver);
    builder_int(builder, "threads", threads);
    builder_text(builder, "reason", reason == POOL_STARVED ? "starvation" : "blocking");
    derive_event(deriver, event);
}

static bool add_pool_needs(const struct source_spec *spec, struct needs *needs, struct error *err)
{
    (void)spec;
    return needs_add_provider(needs, RUNTIME_POOL, true, err);
}

static void handle_allocation(struct deriver *deriver, const struct event *event)
{
    derive_begin(deriver);
    derive_copy(deriver, "type", event, "TypeName");
    derive_copy(deriver, "size", event, "ObjectSize");
    derive_copy(deriver, "bytes", event, "AllocationAmount64");
    derive_event(deriver, event);
}

static bool add_allocation_needs(const struct source_spec *spec, struct needs *needs, struct error *err)
{
    (void)spec;
    return runtime_record(needs, RUNTIME_ALLOCATIONS, true, err);
}

static void handle_heap(struct deriver *deriver, const struct event *event)
{
    static const char *const parts[][2] = {{"gen0", "GenerationSize0"},
                                           {"gen1", "GenerationSize1"},
                                           {"gen2", "GenerationSize2"},
                                           {"large", "GenerationSize3"},
                                           {"pinned", "GenerationSize4"}};
    struct event_builder *builder = derive_begin(deriver);
    uint64_t total = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        int64_t size;
        if (!event_integer(event, parts[i][1], &size))
            size = 0;
        builder_int(builder, parts[i][0], size);
        total += (uint64_t)size;
    }
    builder_int(builder, "bytes", (int64_t)total);
    derive_event(deriver, event);
}

static bool add_heap_needs(const struct source_spec *spec, struct needs *needs, struct error *err)
{
    (void)spec;
    return needs_add_provider(needs, RUNTIME_COLLECTIONS, true, err);
}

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
static const struct input wait_inputs[] = {
    {CLR_PROVIDER, "WaitHandleWaitStart", INTEREST_TARGETS, start_wait},
    {CLR_PROVIDER, "WaitHandleWaitStop", INTEREST_TARGETS, stop_wait},
    {0},
};
static const struct input pool_inputs[] = {
    {CLR_PROVIDER, "ThreadPoolWorkerThreadAdjustmentAdjustment", INTEREST_TARGETS, handle_adjustment},
    {0},
};
static const struct input allocation_inputs[] = {
    {CLR_PROVIDER, "GCAllocationTick", INTEREST_TARGETS, handle_allocation},
    {0},
};
static const struct input heap_inputs[] = {{CLR_PROVIDER, "GCHeapStats", INTEREST_TARGETS, handle_heap}, {0}};

const struct builtin dotnet_builtins[] = {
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
    {
        .kind = SOURCE_SPAN,
        .name = "dotnet.wait",
        .info = {.is_per_process = true,
                 .sessions = SESSION_BIT(SESSION_USER),
                 .noun = "waits of .NET threads",
                 .fields = FIELD_NAMES("kind", "object")},
        .inputs = wait_inputs,
        .entry_size = sizeof(struct wait),
        .add_needs = add_wait_needs,
    },
    {
        .kind = SOURCE_ON,
        .name = "dotnet.starvation",
        .info = {.is_per_process = true,
                 .sessions = SESSION_BIT(SESSION_USER),
                 .noun = "threads added to a starved pool",
                 .fields = FIELD_NAMES("threads", "reason")},
        .inputs = pool_inputs,
        .known_size = sizeof(struct pool),
        .add_needs = add_pool_needs,
    },
    {
        .kind = SOURCE_ON,
        .name = "dotnet.allocation",
        .info = {.is_per_process = true,
                 .sessions = SESSION_BIT(SESSION_USER),
                 .noun = "samples of .NET allocations",
                 .fields = FIELD_NAMES("type", "size", "bytes")},
        .inputs = allocation_inputs,
        .add_needs = add_allocation_needs,
    },
    {
        .kind = SOURCE_ON,
        .name = "dotnet.heap",
        .info = {.is_per_process = true,
                 .sessions = SESSION_BIT(SESSION_USER),
                 .noun = "sizes of the .NET heap",
                 .fields = FIELD_NAMES("gen0", "gen1", "gen2", "large", "pinned", "bytes")},
        .inputs = heap_inputs,
        .add_needs = add_heap_needs,
    },
    {0},
};
