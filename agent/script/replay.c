#include "script/replay.h"
#include "base/array.h"
#include "base/id_map.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "event/own.h"
#include "event/value.h"
#include "script/offline_scripts.h"
#include "script/router.h"
#include <stdlib.h>

/* Scripts run a batch side by side, and their firings are then put in order. */
#define BATCH_EVENTS 8192
#define BATCH_BYTES (2 * MEGABYTE)
#define MOST_PENDING (4 * BATCH_EVENTS) /* Past this, order holds only within each script. */

struct pending_firing {
    struct firing firing;
    enum limit_verdict verdict;
    size_t script, arrival;
};

struct replay {
    const struct replay_request *request;
    struct offline_scripts scripts;
    struct router *router;
    struct rule_limits *limits;
    struct id_map family; /* The chosen pids and their descendants. */
    struct progress progress;
    struct pending_firing *pending;
    size_t pending_count, pending_capacity;
    size_t unanswered;
    bool is_agents_event; /* The one at hand was made by the agent that saved the snapshot, or given to it. */
    bool is_out_of_memory;
    struct replay_outcome *outcome;
};

static int compare_firings(const void *first, const void *second)
{
    const struct pending_firing *a = first, *b = second;
    if (a->firing.time != b->firing.time)
        return a->firing.time < b->firing.time ? -1 : 1;
    if (a->script != b->script)
        return a->script < b->script ? -1 : 1;
    return a->arrival < b->arrival ? -1 : 1;
}

static void report_pending(struct replay *replay)
{
    if (replay->pending_count)
        qsort(replay->pending, replay->pending_count, sizeof *replay->pending, compare_firings);
    for (size_t i = 0; i < replay->pending_count; i++) {
        replay->request->fired(replay->request->context, &replay->pending[i].firing, replay->pending[i].verdict);
        firing_free(&replay->pending[i].firing);
    }
    replay->pending_count = 0;
}

static const char *on_fired(void *context, const struct firing *firing)
{
    struct replay *replay = context;
    enum limit_verdict verdict = rule_limits_admit(replay->limits, firing);
    if (replay->pending_count == MOST_PENDING)
        report_pending(replay);
    struct pending_firing pending = {.verdict = verdict, .arrival = replay->pending_count};
    while (pending.script + 1 < replay->scripts.count &&
           !declaration_find_rule(script_declaration(replay->scripts.items[pending.script]), firing->rule))
        pending.script++;
    if (firing_copy(firing, &pending.firing) &&
        ARRAY_RESERVE(replay->pending, replay->pending_capacity, replay->pending_count + 1)) {
        replay->pending[replay->pending_count++] = pending;
    } else {
        firing_free(&pending.firing);
        replay->is_out_of_memory = true;
    }
    return verdict == LIMIT_ALLOWED ? NULL : verdict == LIMIT_COOLDOWN ? "cooldown" : "max";
}

static void on_noted(void *context, const struct script_source *script, const char *text)
{
    (void)context;
    log_info("%s: %s", script->stem, text);
}

static struct progress tell_progress(void *context, unsigned sessions)
{
    (void)sessions;
    return ((struct replay *)context)->progress;
}

static bool is_chosen(const struct replay *replay, const struct event *event)
{
    const struct string_list *globs = &replay->request->settings->agent.targets;
    /* An event does not tell its container. That choice was made when it was recorded. */
    for (size_t i = 0; event->process && i < globs->count; i++)
        if (container_is_target(globs->items[i]) || glob_match(globs->items[i], event->process))
            return true;
    return id_map_get(&replay->family, event->pid) != NULL;
}

/* What belongs to no process, as a mark or a host's metric, is always seen; so is what came through `emit`. */
static bool is_target(void *context, const struct event *event)
{
    const struct replay *replay = context;
    if (replay->is_agents_event && strcmp(event->schema->provider, OWN_PROVIDER) != 0)
        return true;
    bool is_nobodys = event->pid == EVENT_NO_ID && !event->process && event->session == SESSION_USER;
    return is_nobodys || is_chosen(replay, event) || schema_is_named(event->schema, OWN_PROVIDER "/" OWN_MARK);
}

static void follow_targets(struct replay *replay, const struct event *event)
{
    int64_t parent;
    if (replay->family.count && schema_is_named(event->schema, OWN_PROVIDER "/" OWN_PROCESS_START) &&
        event_integer(event, "parent", &parent) && id_map_get(&replay->family, (uint64_t)parent))
        replay->is_out_of_memory |= !id_map_put(&replay->family, event->pid, replay);
    replay->outcome->has_target_events = replay->outcome->has_target_events || is_chosen(replay, event);
}

bool replay_open(const struct replay_request *request, const struct script_sources *sources, struct replay **out,
                 struct error *err)
{
    struct replay *replay = *out = calloc(1, sizeof *replay);
    if (!replay)
        return error_no_memory(err);
    replay->request = request;
    replay->progress = (struct progress){.proven = INT64_MIN, .likely = INT64_MIN};
    replay->scripts.host = (struct script_host){
        .settings = request->settings,
        .params = request->params,
        .is_replay = true,
        .context = replay,
        .fired = on_fired,
        .noted = on_noted,
        .progress = tell_progress,
        .is_target = request->pid_count || request->settings->agent.targets.count ? is_target : NULL,
    };
    bool has_memory = (replay->router = router_create(NULL)) && (replay->limits = rule_limits_create());
    for (size_t i = 0; has_memory && i < request->pid_count; i++)
        has_memory = id_map_put(&replay->family, request->pids[i], replay);
    if ((has_memory || error_no_memory(err)) && offline_scripts_load(&replay->scripts, sources, err) &&
        (router_set_scripts(replay->router, replay->scripts.items, replay->scripts.count) || error_no_memory(err)))
        return true;
    replay_close(replay);
    *out = NULL;
    return false;
}

void replay_close(struct replay *replay)
{
    if (!replay)
        return;
    router_free(replay->router);
    offline_scripts_close(&replay->scripts);
    rule_limits_free(replay->limits);
    id_map_free(&replay->family, NULL);
    free(replay->pending);
    free(replay);
}

struct timeline {
    int64_t begin, end;
};

/* The agent notes when each loss happened. A log from elsewhere gives only a total, which may lie anywhere in it. */
static void foresee_untimed_losses(struct replay *replay, const struct input *input)
{
    for (enum session_kind session = 0; !input_manifest(input) && session < SESSION_KIND_COUNT; session++)
        for (size_t i = 0; input_lost(input, session) && i < replay->scripts.count; i++)
            event_queue_foresee_untimed_loss(script_queue(replay->scripts.items[i]), session);
}

/* A first pass finds where time begins and ends, and the losses. */
static bool survey(struct replay *replay, struct input *input, struct timeline *out, struct error *err)
{
    *out = (struct timeline){TIME_NEVER, INT64_MIN};
    const struct event *event;
    enum read_result result;
    while ((result = input_next(input, &event, err)) == READ_EVENT) {
        bool is_own = strcmp(event->schema->provider, OWN_PROVIDER) == 0;
        if (out->begin == TIME_NEVER || (is_own && text_same(event->schema->name, OWN_STARTED)))
            out->begin = event->time;
        out->end = GREATER(out->end, event->time);
        for (size_t i = 0; is_own && text_same(event->schema->name, OWN_LOSS) && i < replay->scripts.count; i++)
            event_queue_foresee_loss(script_queue(replay->scripts.items[i]), event);
    }
    foresee_untimed_losses(replay, input);
    int64_t end;
    if (timestamp_parse(json_text_of(input_manifest(input), "end"), &end, NULL))
        out->end = end;
    return result == READ_END && input_rewind(input, err);
}

static void run_until(struct replay *replay, struct progress progress)
{
    replay->progress = progress;
    for (size_t i = 0; i < replay->scripts.count; i++)
        script_poll(replay->scripts.items[i]);
    for (size_t i = 0; i < replay->scripts.count; i++)
        while (!script_is_idle(replay->scripts.items[i]))
            uv_run(&replay->scripts.loop, UV_RUN_ONCE);
    report_pending(replay);
    router_sweep(replay->router);
}

static bool feed(struct replay *replay, struct input *input, int64_t end, struct error *err)
{
    size_t batch_events = 0, batch_bytes = 0;
    int64_t latest = INT64_MIN + 1;
    const struct event *event;
    enum read_result result;
    while ((result = input_next(input, &event, err)) == READ_EVENT) {
        if (event->time > end)
            continue;
        replay->outcome->events++;
        if (replay->scripts.host.is_target) {
            replay->is_agents_event = input_is_in_agents_log(input);
            follow_targets(replay, event);
        }
        router_publish(replay->router, event);
        latest = GREATER(latest, event->time);
        batch_bytes += event->payload_size;
        if (++batch_events == BATCH_EVENTS || batch_bytes >= BATCH_BYTES) {
            /* More events of the very same time may follow. */
            run_until(replay, (struct progress){.proven = latest - 1, .likely = latest});
            batch_events = batch_bytes = 0;
        }
    }
    if (result == READ_END)
        run_until(replay, (struct progress){.proven = end, .likely = end});
    return result == READ_END;
}

static void on_explained(void *context, json_t *rules)
{
    struct replay *replay = context;
    json_array_extend(replay->outcome->explanation, rules);
    json_decref(rules);
    replay->unanswered--;
}

static void explain(struct replay *replay)
{
    json_t *catalog = router_catalog(replay->router);
    replay->outcome->explanation = json_array();
    for (size_t i = 0; i < replay->scripts.count; i++) {
        replay->unanswered++;
        script_explain(replay->scripts.items[i], catalog, on_explained, replay);
        while (replay->unanswered)
            uv_run(&replay->scripts.loop, UV_RUN_ONCE);
    }
    json_decref(catalog);
}

bool replay_run(struct replay *replay, struct input *input, struct replay_outcome *out, struct error *err)
{
    *out = (struct replay_outcome){0};
    replay->outcome = out;
    struct timeline timeline;
    if (!survey(replay, input, &timeline, err))
        return false;
    for (size_t i = 0; timeline.begin != TIME_NEVER && i < replay->scripts.count; i++)
        script_begin(replay->scripts.items[i], timeline.begin);
    if (!feed(replay, input, timeline.end, err))
        return false;
    if (replay->request->wants_explanation)
        explain(replay);
    for (size_t i = 0; i < replay->scripts.count; i++)
        out->has_faults |= script_has_faults(replay->scripts.items[i]);
    return !replay->is_out_of_memory || error_no_memory(err);
}
