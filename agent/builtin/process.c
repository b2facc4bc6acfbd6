/* process.start, process.exit and process.crash. The agent writes these itself (source/). A Windows kernel log has them
 * too, which serves for a trace from another tool; where both tell of one process, the first counts. */
#include "builtin/deriver.h"

#include "base/timestamp.h"
#include "base/units.h"
#include "builtin/ending.h"
#include "event/own.h"
#include "os/platform.h"

#define PROCESS_CRASH "process.crash"
#define SAME_NEWS_WITHIN (30 * SECOND)

static const char *const exit_fields[] = {"cause", "code", "signal", NULL};
static const char *const exit_causes[] = {"ok", "error", "crash", "oom", "killed", "unknown", NULL};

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

static bool is_wanted(const struct deriver *deriver, const char *cause)
{
    return strcmp(deriver->builtin->name, PROCESS_CRASH) != 0 || !strcmp(cause, "crash") || !strcmp(cause, "oom");
}

static void handle_own_exit(struct deriver *deriver, const struct event *event)
{
    char cause[16];
    derive_read_text(deriver, event, "cause", cause, sizeof cause);
    if (!is_first_to_tell(deriver, event) || !is_wanted(deriver, cause))
        return;
    derive_begin(deriver);
    for (const char *const *name = exit_fields; *name; name++)
        derive_copy(deriver, *name, event, *name);
    derive_event(deriver, event);
}

static void handle_windows_exit(struct deriver *deriver, const struct event *event)
{
    struct ending ending = {0};
    ending.is_known = event_integer(event, "ExitStatus", &ending.status.code);
    if (!is_first_to_tell(deriver, event) || !is_wanted(deriver, ending_cause(&ending)))
        return;
    ending_add_fields(&ending, derive_begin(deriver));
    derive_event(deriver, event);
}

static bool add_process_needs(const struct source_spec *spec, struct needs *needs, struct error *err)
{
    (void)spec;
    needs->process_events = true;
    return needs_add_kernel(needs, "process", true, err);
}

static bool add_exit_needs(const struct source_spec *spec, struct needs *needs, struct error *err)
{
    needs->exit_codes = true;
    if (this_platform == PLATFORM_LINUX &&
        !string_list_add_once(&needs->cautions, "process.exit traces the system call exit_group, which slows every "
                                                "system call on the machine a little; process.crash does not."))
        return error_no_memory(err);
    return add_process_needs(spec, needs, err);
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
        .info = {.is_per_process = true, .noun = "process exits", .fields = exit_fields, .causes = exit_causes},
        .inputs = exit_inputs,
        .entry_size = sizeof(struct news),
        .add_needs = add_exit_needs,
    },
    {
        .kind = SOURCE_ON,
        .name = PROCESS_CRASH,
        .info = {.is_per_process = true, .noun = "crashes and out-of-memory kills", .fields = exit_fields},
        .inputs = exit_inputs,
        .entry_size = sizeof(struct news),
        .add_needs = add_process_needs,
    },
    {
        /* For rules that only retire their state: the exits that are seen with nothing turned on. */
        .kind = SOURCE_ON,
        .name = "process.gone",
        .info = {.is_per_process = true, .noun = "process exits", .fields = exit_fields},
        .inputs = exit_inputs,
        .entry_size = sizeof(struct news),
    },
    {0},
};
