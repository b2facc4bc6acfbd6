/* process.start and process.exit. The agent writes these itself (source/). A Windows kernel log has them too, which
 * serves for a trace from another tool; where both tell of one process, the first counts. */
#include "builtin/deriver.h"

#include "base/timestamp.h"
#include "base/units.h"
#include "builtin/exit_cause.h"
#include "event/own.h"

#define SAME_NEWS_WITHIN (30 * SECOND)

struct news {
    struct open_span span;
    uint8_t session;
};

static bool is_first_to_tell(struct deriver *deriver, const struct event *event)
{
    struct open_spans *told = &deriver->open;
    while (told->oldest &&
           (time_add(told->oldest->started, SAME_NEWS_WITHIN) < event->time || told->by_key.count >= OPEN_SPANS_MOST))
        open_spans_end(told, told->oldest);
    struct news *news = open_spans_find(told, event->pid);
    if (news && news->session != event->session) {
        open_spans_end(told, &news->span);
        return false;
    }
    if ((news = open_spans_begin(told, event->pid, event)))
        news->session = event->session;
    return true;
}

static void tell_start(struct deriver *deriver, const struct event *event, const char *parent_field)
{
    if (!is_first_to_tell(deriver, event))
        return;
    derive_begin(deriver);
    derive_copy(deriver, "parent", event, parent_field);
    derive_event(deriver, event);
}

static void handle_own_start(struct deriver *deriver, const struct event *event)
{
    tell_start(deriver, event, "parent");
}

static void handle_windows_start(struct deriver *deriver, const struct event *event)
{
    tell_start(deriver, event, "ParentID");
}

static void handle_own_exit(struct deriver *deriver, const struct event *event)
{
    if (!is_first_to_tell(deriver, event))
        return;
    derive_begin(deriver);
    for (const char *const *name = deriver->builtin->info.fields; *name; name++)
        derive_copy(deriver, *name, event, *name);
    derive_event(deriver, event);
}

static void handle_windows_exit(struct deriver *deriver, const struct event *event)
{
    if (!is_first_to_tell(deriver, event))
        return;
    struct process_exit status = {0};
    bool is_known = event_integer(event, "ExitStatus", &status.code);
    exit_cause_add_fields(derive_begin(deriver), is_known ? &status : NULL, false);
    derive_event(deriver, event);
}

static bool add_process_needs(const struct source_spec *spec, struct needs *needs, struct error *err)
{
    (void)spec;
    needs->process_events = true;
    return needs_add_kernel(needs, "process", true, err);
}

static const struct input start_inputs[] = {
    {OWN_PROVIDER, OWN_PROCESS_START, INTEREST_TARGETS, handle_own_start},
    {KERNEL_PROVIDER, "Process/Start", INTEREST_TARGETS, handle_windows_start},
    {0},
};
static const struct input exit_inputs[] = {
    {OWN_PROVIDER, OWN_PROCESS_EXIT, INTEREST_TARGETS, handle_own_exit},
    {KERNEL_PROVIDER, "Process/Stop", INTEREST_TARGETS, handle_windows_exit},
    {0},
};

const struct builtin process_builtins[] = {
    {
        .kind = SOURCE_ON,
        .name = OWN_PROCESS_START,
        .info = {.is_per_process = true, .noun = "process starts", .fields = FIELD_NAMES("parent")},
        .inputs = start_inputs,
        .entry_size = sizeof(struct news),
        .add_needs = add_process_needs,
    },
    {
        .kind = SOURCE_ON,
        .name = OWN_PROCESS_EXIT,
        .info = {.is_per_process = true, .noun = "process exits", .fields = FIELD_NAMES("cause", "code", "signal")},
        .inputs = exit_inputs,
        .entry_size = sizeof(struct news),
        .add_needs = add_process_needs,
    },
    {0},
};
