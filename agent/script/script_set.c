/* At a reload old and new share one instant: the old script runs the events up to it, and the new one those after. */
#include "script/script_set.h"
#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "os/clock.h"
#include "os/task.h"
#include "script/group.h"
#include <stdlib.h>

#define SETTLE_MILLISECONDS 10
#define RELOAD_PATIENCE (20 * SECOND) /* For reading the files. */

/* One SCRIPT argument or -e text, through its reloads. */
struct slot {
    struct script_set *set;
    struct script *current;
    struct script *incoming; /* Loading. */
    struct script *outgoing; /* Finishing the events from before the reload. */
    bool has_loaded;
};

struct script_set {
    uv_timer_t timer;
    struct script_set_host host;
    struct router *router;
    struct slot *slots;
    size_t count;
    size_t outstanding; /* Scripts that are loading or finishing. */

    bool is_reloading, refuses_reloads;
    size_t replaced;
    struct string_list failures; /* Of the latest reload. */
    reload_done *done;
    void *done_context;
};

#define EACH_SLOT(set, name) for (struct slot * (name) = (set)->slots; (name) < (set)->slots + (set)->count; (name)++)

static struct script *newest_of(const struct slot *slot)
{
    return slot->incoming ? slot->incoming : slot->current;
}

static bool gather_needs(const struct script_set *set, bool is_for_reload, struct needs *out, struct error *err)
{
    EACH_SLOT (set, slot)
        if (!declaration_add_needs(script_declaration(is_for_reload ? newest_of(slot) : slot->current), out, err))
            return false;
    return set->host.complete_needs(set->host.scripts.context, out, err);
}

/* What a :record() cannot have is refused with its script, rather than at the symptom. */
static bool check_extras(const struct script_set *set, struct error *err)
{
    struct needs most = {0};
    bool ok = true;
    EACH_SLOT (set, slot)
        ok = ok && declaration_add_extras(script_declaration(newest_of(slot)), &most, err);
    ok = ok && (!(most.provider_count + most.kernel_events.count) || gather_needs(set, true, &most, err));
    needs_free(&most);
    return ok;
}

static bool route(struct script_set *set, struct error *err)
{
    struct script **scripts = calloc(2 * set->count + 1, sizeof *scripts);
    size_t count = 0;
    for (size_t i = 0; scripts && i < set->count; i++) {
        scripts[count++] = set->slots[i].current;
        if (set->slots[i].outgoing)
            scripts[count++] = set->slots[i].outgoing;
    }
    bool ok = router_set_scripts(set->router, scripts, count) && scripts;
    free(scripts);
    return ok || error_no_memory(err);
}

static bool load(struct script_set *set, const struct script_sources *sources, struct error *err)
{
    struct script **scripts = calloc(sources->count + 1, sizeof *scripts);
    set->slots = calloc(sources->count + 1, sizeof *set->slots);
    bool ok =
        scripts && set->slots ? scripts_load_all(&set->host.scripts, sources, scripts, err) : error_no_memory(err);
    for (; ok && set->count < sources->count; set->count++)
        set->slots[set->count] = (struct slot){.set = set, .current = scripts[set->count]};
    free(scripts);
    return ok;
}

bool script_set_open(const struct script_set_host *host, struct needs *needs, struct script_set **out,
                     struct error *err)
{
    struct script_set *set = calloc(1, sizeof *set);
    if (!set)
        return error_no_memory(err);
    uv_timer_init(host->scripts.loop, &set->timer);
    set->host = *host;
    struct script_sources sources = {0};
    bool ok = script_sources_read(host->names, host->inline_texts, &sources, err) && load(set, &sources, err) &&
              gather_needs(set, false, needs, err) && check_extras(set, err);
    script_sources_free(&sources);
    if (ok)
        *out = set;
    else
        script_set_close(set);
    return ok;
}

static void on_closed(uv_handle_t *timer)
{
    struct script_set *set = CONTAINER_OF(timer, struct script_set, timer);
    string_list_free(&set->failures);
    free(set->slots);
    free(set);
}

void script_set_close(struct script_set *set)
{
    if (!set)
        return;
    EACH_SLOT (set, slot)
        script_close(slot->current);
    set->count = 0;
    uv_close((uv_handle_t *)&set->timer, on_closed);
}

bool script_set_begin(struct script_set *set, struct router *router, int64_t time, struct error *err)
{
    set->router = router;
    EACH_SLOT (set, slot)
        script_begin(slot->current, time);
    return route(set, err);
}

void script_set_poll(struct script_set *set)
{
    EACH_SLOT (set, slot) {
        script_poll(slot->current);
        if (slot->outgoing)
            script_poll(slot->outgoing);
    }
}

static void on_finished(void *context)
{
    ((struct script_set *)context)->outstanding--;
}

void script_set_refuse_reloads(struct script_set *set)
{
    set->refuses_reloads = true;
}

void script_set_finish(struct script_set *set)
{
    int64_t now = clock_now();
    set->outstanding = set->count;
    EACH_SLOT (set, slot)
        script_finish(slot->current, now, on_finished, set);
}

bool script_set_is_idle(const struct script_set *set)
{
    return !set->outstanding && !set->is_reloading;
}

static void conclude_reload(struct script_set *set)
{
    for (size_t i = 0; i < set->failures.count; i++)
        log_error("reloading: %s", set->failures.items[i]);
    log_info("reloaded: %zu of %zu scripts replaced", set->replaced, set->count);
    set->is_reloading = false;
    if (set->done)
        set->done(set->done_context, set->replaced, &set->failures);
}

static void reroute(struct script_set *set)
{
    struct error err;
    if (!route(set, &err))
        string_list_add(&set->failures, err.message);
}

void script_set_refresh_needs(struct script_set *set, struct string_list *failures)
{
    struct needs needs = {0};
    struct error err;
    if (gather_needs(set, false, &needs, &err))
        set->host.swap_needs(set->host.scripts.context, &needs, failures);
    else
        string_list_add(failures, err.message);
    needs_free(&needs);
}

static void await_settling(uv_timer_t *timer)
{
    struct script_set *set = CONTAINER_OF(timer, struct script_set, timer);
    if (set->outstanding || !set->host.is_settled(set->host.scripts.context))
        return;
    uv_timer_stop(timer);
    EACH_SLOT (set, slot) {
        struct script *outgoing = slot->outgoing;
        slot->outgoing = NULL;
        if (outgoing)
            reroute(set);
        script_close(outgoing);
    }
    conclude_reload(set);
}

static void swap_scripts(struct script_set *set)
{
    int64_t now = clock_now();
    EACH_SLOT (set, slot) {
        if (!slot->incoming)
            continue;
        slot->outgoing = slot->current;
        slot->current = slot->incoming;
        slot->incoming = NULL;
        set->replaced++;
        set->outstanding++;
        script_take_over(slot->current, slot->outgoing, now, on_finished, set);
    }
}

static void drop_incoming(struct script_set *set, bool even_loaded)
{
    EACH_SLOT (set, slot) {
        if (even_loaded || !slot->has_loaded) {
            script_close(slot->incoming);
            slot->incoming = NULL;
        }
    }
}

static bool check_together(const struct script_set *set, struct error *err)
{
    struct script **scripts = calloc(set->count + 1, sizeof *scripts);
    if (!scripts)
        return error_no_memory(err);
    for (size_t i = 0; i < set->count; i++)
        scripts[i] = newest_of(&set->slots[i]);
    bool ok = scripts_check_together(scripts, set->count, NULL, err);
    free(scripts);
    return ok;
}

static void apply(uv_timer_t *timer)
{
    struct script_set *set = CONTAINER_OF(timer, struct script_set, timer);
    struct needs needs = {0};
    struct error err;
    drop_incoming(set, false);
    if (check_together(set, &err) && gather_needs(set, true, &needs, &err) && check_extras(set, &err)) {
        swap_scripts(set);
        reroute(set);
        set->host.swap_needs(set->host.scripts.context, &needs, &set->failures);
        reroute(set); /* The router's listeners may want other events now. */
    } else {
        string_list_add(&set->failures, err.message);
        drop_incoming(set, true);
    }
    needs_free(&needs);
    uv_timer_start(timer, await_settling, 0, SETTLE_MILLISECONDS);
}

static void count_loaded(struct script_set *set)
{
    /* By the timer, since a script must not be closed from within its own callback. */
    if (--set->outstanding == 0)
        uv_timer_start(&set->timer, apply, 0, 0);
}

static void on_loaded(void *context, struct script *script, const struct error *failure)
{
    (void)script;
    struct slot *slot = context;
    slot->has_loaded = !failure;
    if (failure)
        string_list_add(&slot->set->failures, failure->message);
    count_loaded(slot->set);
}

static bool can_stay(struct script *script, const struct script_source *source)
{
    struct string_list problems = {0};
    script_status(script, NULL, &problems);
    bool is_sound = !problems.count;
    string_list_free(&problems);
    return is_sound && strcmp(script_source_of(script)->text, source->text) == 0;
}

static void start_incoming(struct script_set *set, const struct script_sources *sources)
{
    struct error err;
    set->outstanding = 1;
    for (size_t i = 0; i < LESSER(set->count, sources->count); i++) {
        struct slot *slot = &set->slots[i];
        slot->has_loaded = false;
        if (can_stay(slot->current, &sources->items[i]))
            continue;
        if (script_start(&set->host.scripts, &sources->items[i], (struct load_listener){on_loaded, slot},
                         &slot->incoming, &err))
            set->outstanding++;
        else
            string_list_add(&set->failures, err.message);
    }
    count_loaded(set);
}

struct reading {
    struct task task;
    struct script_set *set;
    struct string_list names, inline_texts;
    struct script_sources sources;
    struct error error;
};

static void read_sources(struct task *task)
{
    struct reading *reading = (struct reading *)task;
    if (script_sources_read(&reading->names, &reading->inline_texts, &reading->sources, &reading->error))
        reading->error.cause = CAUSE_NONE;
}

static void free_reading(struct task *task)
{
    struct reading *reading = (struct reading *)task;
    string_list_free(&reading->names);
    string_list_free(&reading->inline_texts);
    script_sources_free(&reading->sources);
    free(reading);
}

static void fail_reload(struct script_set *set, const char *why)
{
    string_list_add(&set->failures, why);
    conclude_reload(set);
}

static void on_read(struct task *task)
{
    struct reading *reading = (struct reading *)task;
    if (reading->error.cause)
        fail_reload(reading->set, reading->error.message);
    else
        start_incoming(reading->set, &reading->sources);
    free_reading(task);
}

static void on_reading_timed_out(struct task *task)
{
    fail_reload(((struct reading *)task)->set, "the disk of the scripts does not answer; try again once it does");
}

static bool copy_list(const struct string_list *from, struct string_list *to)
{
    for (size_t i = 0; from && i < from->count; i++)
        if (!string_list_add(to, from->items[i]))
            return false;
    return true;
}

static void start_reading(struct script_set *set)
{
    struct reading *reading = calloc(1, sizeof *reading);
    if (!reading || !copy_list(set->host.names, &reading->names) ||
        !copy_list(set->host.inline_texts, &reading->inline_texts)) {
        if (reading)
            free_reading(&reading->task);
        fail_reload(set, "out of memory");
        return;
    }
    reading->set = set;
    reading->task = (struct task){.work = read_sources,
                                  .done = on_read,
                                  .patience = RELOAD_PATIENCE,
                                  .timed_out = on_reading_timed_out,
                                  .free = free_reading,
                                  .subject = (uintptr_t)set};
    task_start(set->host.scripts.loop, &reading->task);
}

void script_set_reload(struct script_set *set, reload_done *done, void *context)
{
    if (set->is_reloading || set->refuses_reloads) {
        char *why = set->is_reloading ? "a reload is already under way; try again" : "the agent is stopping";
        if (done)
            done(context, 0, &(struct string_list){.items = &why, .count = 1});
        else
            log_warning("not reloading: %s", why);
        return;
    }
    set->is_reloading = true;
    set->replaced = 0;
    set->done = done;
    set->done_context = context;
    string_list_free(&set->failures);
    start_reading(set);
}

bool script_set_add_read_policy(const struct script_set *set, const char *rule, struct read_policy *policy)
{
    EACH_SLOT (set, slot) {
        const struct declaration *declaration = script_declaration(slot->current);
        if ((!rule || declaration_find_rule(declaration, rule)) && !read_policy_merge(policy, &declaration->policy))
            return false;
    }
    return true;
}

const struct rule_options *script_set_options(const struct script_set *set, const char *rule, struct error *err)
{
    struct suggestion suggestion = {.wanted = rule};
    EACH_SLOT (set, slot) {
        const struct declaration *declaration = script_declaration(slot->current);
        const struct rule *found = declaration_find_rule(declaration, rule);
        if (found)
            return &found->options;
        for (size_t i = 0; i < declaration->declared_rule_count; i++)
            suggestion_offer(&suggestion, declaration->rules[i].name);
    }
    error_set(err, CAUSE_USAGE, "there is no rule named \"%s\"", rule);
    if (suggestion.best)
        error_advise(err, "did you mean %s?", suggestion.best);
    else
        error_advise(err, "`flightrec status` lists them");
    return NULL;
}

const struct string_list *script_set_params(const struct script_set *set)
{
    return set->host.scripts.params;
}

struct script *script_set_next(const struct script_set *set, size_t *position)
{
    return *position < set->count ? set->slots[(*position)++].current : NULL;
}

/* Returns whether this platform has all of the rule's sources. Where kernel.enabled = auto fails to open one
 * that could exist, the session says why. */
static bool report_sources(const struct declaration *declaration, const struct rule *rule, bool kernel_is_out_of_reach,
                           struct string_list *problems, struct string_list *elsewhere)
{
    bool lacks_kernel = kernel_is_out_of_reach || declaration->host->settings->kernel.enabled == CHOICE_NO;
    const char *why = kernel_is_out_of_reach ? "this container cannot have a kernel session" : "kernel.enabled = no";
    const char *unrecorded = NULL;
    size_t index;
    const json_t *id;
    json_array_foreach (rule->subscriptions, index, id) {
        const struct subscription *source = &declaration->subscriptions[json_integer_value(id)];
        if (!source->info.is_active) {
            string_list_addf(elsewhere, "The rule %s cannot fire: this platform does not have %s.", rule->name,
                             source->spec.name);
            return false;
        }
        if (!unrecorded && lacks_kernel && source->info.sessions == SESSION_BIT(SESSION_KERNEL) &&
            !glob_match("process.*", source->spec.name))
            unrecorded = source->spec.name;
    }
    if (lacks_kernel && rule->extra.kernel_events.count)
        string_list_addf(problems, "The rule %s cannot record the kernel events %s: %s.", rule->name,
                         rule->extra.kernel_events.items[0], why);
    if (unrecorded)
        string_list_addf(problems, "The rule %s cannot fire: %s comes from the kernel session, and %s.", rule->name,
                         unrecorded, why);
    return true;
}

json_t *script_set_status(const struct script_set *set, bool kernel_is_out_of_reach, struct string_list *problems,
                          struct string_list *notes)
{
    json_t *array = json_array();
    struct string_list elsewhere = {0};
    bool has_rule_here = false;
    for (size_t i = 0; array && i < set->count; i++) {
        script_status(set->slots[i].current, array, problems);
        const struct declaration *declaration = script_declaration(set->slots[i].current);
        for (size_t rule = 0; rule < declaration->declared_rule_count; rule++)
            has_rule_here |=
                report_sources(declaration, &declaration->rules[rule], kernel_is_out_of_reach, problems, &elsewhere);
    }
    /* One set of scripts may serve both platforms, but an agent with nothing else to watch is blind. */
    string_list_merge(has_rule_here ? notes : problems, &elsewhere);
    string_list_free(&elsewhere);
    for (size_t i = 0; !set->is_reloading && i < set->failures.count; i++)
        string_list_addf(problems, "The last reload failed, and the old script still runs: %s", set->failures.items[i]);
    return array;
}
