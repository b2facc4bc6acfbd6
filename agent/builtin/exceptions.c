/* dotnet.exception, without rethrows.
 *
 * The runtime reports an exception again at each await that it passes, and does not say that it is the same object.
 * So an equal exception counts as a rethrow when it follows closely, within the same work, from another stack, and
 * either the first is still being handled or an async method caught it. A loop shows by coming back to a stack. */
#include "builtin/activity.h"
#include "builtin/deriver.h"

#include "base/array.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "format/clr/layouts.h"

#define RETHROWN_WITHIN SECOND
#define MOST_RETHROWS 100 /* It bounds what a wrong guess can hide. */
#define STACKS_KEPT 32
enum { FLAG_NESTED = 0x2, FLAG_RETHROWN = 0x4 };

/* An exception on its way up. The entry's time and activity are those of its last throw. */
struct flight {
    struct open_span span;
    bool is_in_task; /* An async method caught it, so an await may throw it again. */
    uint32_t throws;
    uint64_t handled;             /* The stack of an equal one before it, which no await threw again. */
    uint64_t stacks[STACKS_KEPT]; /* The first is where it began; the rest hold the latest. */
};

static size_t slot_of(uint32_t throw_index)
{
    return throw_index ? 1 + (throw_index - 1) % (STACKS_KEPT - 1) : 0;
}

static bool has_come_back(const struct flight *flight, uint64_t stack)
{
    /* With the stack cut off, each await of a recursion looks like the last. */
    if (stack & EVENT_STACK_IS_CUT && flight->throws > 1 && stack == flight->stacks[slot_of(flight->throws - 1)])
        return false;
    if (stack && stack == flight->handled)
        return true;
    for (size_t i = 0; stack && i < LESSER(flight->throws, STACKS_KEPT); i++) {
        if (flight->stacks[i] == stack)
            return true;
    }
    return false;
}

/* An exception moves from an activity to those that started it. */
static bool is_same_work(const struct flight *flight, const struct event *event)
{
    struct guid activity = flight->span.activity;
    if (!event->activity)
        return guid_is_zero(&activity) || flight->span.tid == event->tid;
    while (!guid_equal(&activity, event->activity)) {
        if (!activity_parent(&activity, &activity))
            return false;
    }
    return true;
}

static bool is_awaited(const struct flight *flight, const struct event *event, uint64_t stack)
{
    return flight && stack && flight->is_in_task && is_same_work(flight, event);
}

static void forget_old(struct open_spans *spans, int64_t now)
{
    while (spans->oldest && time_add(spans->oldest->started, RETHROWN_WITHIN) < now)
        open_spans_end(spans, spans->oldest);
}

static uint64_t wording_key(struct deriver *deriver, const struct event *event)
{
    uint64_t key = event->pid;
    for (const char *const *name = FIELD_NAMES("ExceptionType", "ExceptionMessage"); *name; name++) {
        struct value value;
        if (event_field(event, *name, &deriver->scratch, &value) && value.kind == VALUE_TEXT)
            key = span_key(key, value.text.data, value.text.size);
    }
    return key;
}

/* Takes note of a throw, and tells whether it repeats an earlier one. */
static bool note_throw(struct deriver *deriver, const struct event *event)
{
    forget_old(&deriver->known, event->time);
    forget_old(&deriver->aliases, event->time);
    int64_t flags;
    if (!event_integer(event, "ExceptionFlags", &flags))
        flags = 0;
    uint64_t wording = wording_key(deriver, event), key = span_key(wording, &event->tid, sizeof event->tid);
    uint64_t stack = event_stack_digest(event);

    const struct flight *earlier = open_spans_find(&deriver->known, key);
    uint64_t handled = !earlier                                       ? 0
                       : earlier->throws == 1 && !earlier->is_in_task ? earlier->stacks[0]
                                                                      : earlier->handled;
    bool is_nested = earlier && flags & FLAG_NESTED && is_same_work(earlier, event);
    if (!is_nested && !is_awaited(earlier, event, stack)) {
        earlier = derive_follow_alias(deriver, wording, &deriver->known);
        earlier = is_awaited(earlier, event, stack) ? earlier : NULL;
    }
    bool is_rethrow =
        earlier && (flags & FLAG_RETHROWN || (earlier->throws <= MOST_RETHROWS && !has_come_back(earlier, stack)));
    struct flight so_far = is_rethrow ? *earlier : (struct flight){0};
    struct flight *flight = open_spans_begin(&deriver->known, key, event);
    if (flight) {
        memcpy(flight->stacks, so_far.stacks, sizeof flight->stacks);
        flight->stacks[slot_of(so_far.throws)] = stack;
        flight->handled = handled;
        flight->throws = so_far.throws + 1;
        derive_alias(deriver, wording, &flight->span, event);
        derive_alias(deriver, thread_key(event), &flight->span, event);
    }
    return is_rethrow || flags & FLAG_RETHROWN;
}

static void handle_throw(struct deriver *deriver, const struct event *event)
{
    if (note_throw(deriver, event))
        return;
    derive_begin(deriver);
    derive_copy(deriver, "type", event, "ExceptionType");
    derive_copy(deriver, "message", event, "ExceptionMessage");
    derive_copy(deriver, "hresult", event, "ExceptionHRESULT");
    derive_event(deriver, event);
}

static void handle_catch(struct deriver *deriver, const struct event *event)
{
    struct flight *flight = derive_follow_alias(deriver, thread_key(event), &deriver->known);
    struct value name;
    if (flight && event_field(event, "MethodName", &deriver->scratch, &name) && name.kind == VALUE_TEXT)
        flight->is_in_task = glob_match_part("*::MoveNext()*", name.text.data, name.text.size);
}

static bool add_needs(const struct source_spec *spec, struct needs *needs, struct error *err)
{
    (void)spec;
    return runtime_record(needs, RUNTIME_EXCEPTIONS, true, err);
}

static const struct input inputs[] = {
    {CLR_PROVIDER, "ExceptionThrown", INTEREST_TARGETS, handle_throw},
    {CLR_PROVIDER, "ExceptionCatchStart", INTEREST_TARGETS, handle_catch},
    {0},
};

const struct builtin exception_builtins[] = {
    {
        .kind = SOURCE_ON,
        .name = "dotnet.exception",
        .info = {.is_per_process = true,
                 .sessions = SESSION_BIT(SESSION_USER),
                 .noun = ".NET exceptions",
                 .fields = FIELD_NAMES("type", "message", "hresult")},
        .inputs = inputs,
        .known_size = sizeof(struct flight),
        .add_needs = add_needs,
    },
    {0},
};
