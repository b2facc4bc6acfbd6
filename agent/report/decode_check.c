#include "report/decode_check.h"
#include "analysis/symbols.h"
#include "base/json.h"
#include "event/value.h"
#include "format/clr/layouts.h"

/* Providers beyond this many are counted together. */
#define MAX_PROVIDERS 1000
#define OTHER_PROVIDERS "(others)"

struct check {
    uint64_t events[SESSION_KIND_COUNT], frames, unnamed_frames, unnamed_types;
    json_t *undecoded; /* Provider to count. */
};

static bool count_undecoded(struct check *check, const char *provider)
{
    if (!json_object_get(check->undecoded, provider) && json_object_size(check->undecoded) >= MAX_PROVIDERS)
        provider = OTHER_PROVIDERS;
    json_t *count = json_object_get(check->undecoded, provider);
    if (!count)
        return json_object_set_new(check->undecoded, provider, json_integer(1)) == 0;
    return json_integer_set(count, json_integer_value(count) + 1) == 0;
}

static bool check_event(struct check *check, struct input *input, const struct event *event)
{
    check->events[event->session]++;
    check->unnamed_types += clr_lacks_type_name(event->schema);
    check->frames += event->frame_count;
    for (size_t i = 0; i < event->frame_count; i++)
        check->unnamed_frames += symbols_find(input, event, i)->kind == SYMBOL_UNKNOWN;
    size_t size;
    return (!event->schema->is_raw && event_measure(event, &size)) || count_undecoded(check, event->schema->provider);
}

static json_t *list_undecoded(json_t *counts)
{
    json_t *list = json_array(), *count;
    const char *provider;
    json_object_foreach (counts, provider, count)
        json_array_append_new(list, json_pack("{ss sO}", "provider", provider, "events", count));
    return list;
}

static json_t *describe(const struct check *check, const struct input *input)
{
    json_t *sessions = json_object();
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++)
        json_object_set_new(sessions, session_kind_name(kind),
                            json_pack("{sI sI}", "events", (json_int_t)check->events[kind], "lost",
                                      (json_int_t)input_lost(input, kind)));
    return json_pack("{sb sI so sI sI sI sI so so}", "ok", !input_is_damaged(input), "events",
                     (json_int_t)check->events[SESSION_KERNEL] + (json_int_t)check->events[SESSION_USER], "sessions",
                     sessions, "files", (json_int_t)json_array_size(json_object_get(input_manifest(input), "files")),
                     "frames", (json_int_t)check->frames, "unnamed_frames", (json_int_t)check->unnamed_frames,
                     "unnamed_types", (json_int_t)check->unnamed_types, "undecoded", list_undecoded(check->undecoded),
                     "problems", json_from_list(input_warnings(input)));
}

json_t *decode_check(struct input *input, struct error *err)
{
    struct check check = {.undecoded = json_object()};
    const struct event *event;
    enum read_result result;
    while ((result = input_next(input, &event, err)) == READ_EVENT && check_event(&check, input, event))
        continue;
    json_t *verdict = result == READ_END ? describe(&check, input) : NULL;
    if (!verdict && result != READ_FAILED)
        error_no_memory(err);
    json_decref(check.undecoded);
    return verdict;
}
