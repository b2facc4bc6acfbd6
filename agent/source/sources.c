#include "source/sources.h"

#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "source/kernel_news.h"
#include "source/lifetimes.h"
#include "source/probes.h"

#include <stdlib.h>

#define MOST_POLLERS 64

struct pollers {
    struct poller *items[MOST_POLLERS];
    size_t count;
};

struct sources {
    struct publisher publisher;
    struct lifetimes *lifetimes;
    struct pollers pollers;
    bool needs_own_exit_watch;
};

/* Metrics that are read together, or a tail, or a log. */
struct wish {
    const struct metric_need *metrics;
    size_t metric_count, tapped_count; /* Those that rules read come first. */
    const char *tail, *event_log;
};

bool sources_open(const struct sources_host *host, struct sources **out, struct error *err)
{
    struct sources *sources = calloc(1, sizeof *sources);
    if (!sources)
        return error_no_memory(err);
    sources->publisher.host = *host;
    if (!(sources->lifetimes = lifetimes_create(&sources->publisher))) {
        free(sources);
        return error_no_memory(err);
    }
    *out = sources;
    return true;
}

/* Two wishes with one name are the same. */
static char *name_of(const struct wish *wish)
{
    if (!wish->metrics)
        return wish->tail ? text_format("tail(\"%s\")", wish->tail) : text_format("eventlog/%s", wish->event_log);
    struct buffer name = {0};
    for (size_t i = 0; i < wish->metric_count; i++)
        buffer_printf(&name, "%s%s", !i ? "" : i == wish->tapped_count ? " with " : ", ", wish->metrics[i].name);
    buffer_printf(&name, " every %s%s", duration_text(wish->metrics->every).text,
                  wish->tapped_count ? "" : " for the record");
    return buffer_take(&name);
}

static struct probe *probe_for(struct publisher *publisher, const struct wish *wish)
{
    if (wish->tail)
        return tail_probe(publisher, wish->tail);
    if (wish->event_log)
        return platform_probes.event_log ? platform_probes.event_log(publisher, wish->event_log) : NULL;
    if (glob_match("perf/*", wish->metrics->name))
        return platform_probes.perf_counter ? platform_probes.perf_counter(publisher, wish->metrics) : NULL;
    return (glob_match("host.*", wish->metrics->name) ? host_metrics_probe : process_metrics_probe)(
        publisher, wish->metrics, wish->metric_count);
}

static struct poller *take_named(struct pollers *pollers, const char *name)
{
    for (size_t i = 0; i < pollers->count; i++) {
        struct poller *poller = pollers->items[i];
        if (strcmp(poller_name(poller), name) == 0) {
            pollers->items[i] = pollers->items[--pollers->count];
            return poller;
        }
    }
    return NULL;
}

/* Keeps the poller from before if there is one, so that a tail keeps its place. */
static bool grant(struct sources *sources, struct pollers *before, struct wish wish, struct error *err)
{
    char *name = name_of(&wish);
    struct poller *poller = name ? take_named(before, name) : NULL;
    struct probe *probe = name && !poller ? probe_for(&sources->publisher, &wish) : NULL;
    bool ok = poller ||
              (probe ? poller_start(sources->publisher.host.loop, name, probe, &poller, err) : error_no_memory(err));
    if (ok) {
        poller_set_optional(poller, wish.metrics && !wish.tapped_count);
        sources->pollers.items[sources->pollers.count++] = poller;
    }
    free(name);
    return ok;
}

/* Each round wakes a thread, so metrics share one, except those whose reading may hang on a disk or a service. */
static bool are_read_together(const struct metric_need *a, const struct metric_need *b)
{
    static const char *const families[] = {"process.*", "host.*"};
    for (size_t i = 0; i < COUNT_OF(families) && a->every == b->every; i++)
        if (glob_match(families[i], a->name) && glob_match(families[i], b->name))
            return a == b || !(glob_match("host.disk*", a->name) || glob_match("host.disk*", b->name));
    return a == b;
}

/* Does nothing for a metric that is read with an earlier one. */
static bool grant_metric(struct sources *sources, struct pollers *before, const struct needs *needs,
                         const struct metric_need *metric, struct error *err)
{
    struct metric_need group[MOST_POLLERS];
    struct wish wish = {.metrics = group};
    for (int is_tapped = 1; is_tapped >= 0; is_tapped--) {
        wish.tapped_count = wish.metric_count;
        for (const struct metric_need *each = needs->metrics; each < needs->metrics + needs->metric_count; each++) {
            if (each->tapped != is_tapped || !are_read_together(metric, each))
                continue;
            if (each < metric)
                return true;
            group[wish.metric_count++] = *each;
        }
    }
    return grant(sources, before, wish, err);
}

static void stop_all(struct pollers *pollers)
{
    while (pollers->count)
        poller_stop(pollers->items[--pollers->count]);
}

bool sources_configure(struct sources *sources, const struct needs *needs, struct error *err)
{
    if (needs->metric_count + needs->tails.count + needs->event_logs.count > MOST_POLLERS)
        return error_set(err, CAUSE_USAGE, "the rules name more than %d metrics and logs", MOST_POLLERS);
    lifetimes_publish_all(sources->lifetimes, needs->process_events);
    sources->needs_own_exit_watch = needs->endings_without_kernel;
    struct pollers before = sources->pollers;
    sources->pollers.count = 0;
    bool ok = true;
    for (size_t i = 0; i < needs->metric_count; i++)
        if (!text_starts_with(needs->metrics[i].name, COUNTER_PREFIX))
            ok = grant_metric(sources, &before, needs, &needs->metrics[i], err) && ok;
    for (size_t i = 0; i < needs->tails.count; i++)
        ok = grant(sources, &before, (struct wish){.tail = needs->tails.items[i]}, err) && ok;
    for (size_t i = 0; i < needs->event_logs.count; i++)
        ok = grant(sources, &before, (struct wish){.event_log = needs->event_logs.items[i]}, err) && ok;
    stop_all(&before);
    return ok;
}

bool sources_are_settled(const struct sources *sources)
{
    for (size_t i = 0; i < sources->pollers.count; i++)
        if (!poller_is_settled(sources->pollers.items[i]))
            return false;
    return true;
}

void sources_await_settling(struct sources *sources)
{
    for (size_t i = 0; i < sources->pollers.count; i++)
        poller_await_settling(sources->pollers.items[i]);
}

void sources_close(struct sources *sources)
{
    if (!sources)
        return;
    stop_all(&sources->pollers);
    lifetimes_close(sources->lifetimes);
    builder_free(&sources->publisher.builder);
    free(sources);
}

void sources_target_added(struct sources *sources, const struct process_info *process, bool is_new)
{
    lifetimes_target_added(sources->lifetimes, process, is_new);
}

void sources_target_removed(struct sources *sources, const struct process_info *process)
{
    lifetimes_target_removed(sources->lifetimes, process);
}

void sources_command_started(struct sources *sources, uint32_t pid, char *const *argv)
{
    lifetimes_command_started(sources->lifetimes, pid, argv);
}

void sources_command_exited(struct sources *sources, uint32_t pid, struct process_exit status)
{
    lifetimes_command_exited(sources->lifetimes, pid, status);
}

bool sources_want(const struct sources *sources, const struct schema *schema)
{
    (void)sources;
    return news_wanted(schema);
}

void sources_observe(struct sources *sources, const struct event *event, bool is_target)
{
    lifetimes_observe(sources->lifetimes, event, is_target);
}

void sources_advance(struct sources *sources, int64_t kernel_time)
{
    lifetimes_advance(sources->lifetimes, kernel_time);
}

bool sources_are_pending(const struct sources *sources)
{
    return lifetimes_are_pending(sources->lifetimes);
}

void sources_report(const struct sources *sources, struct string_list *problems, struct string_list *notes)
{
    for (size_t i = 0; i < sources->pollers.count; i++)
        poller_report(sources->pollers.items[i], problems, notes);
    lifetimes_report(sources->lifetimes, problems);
    if (sources->needs_own_exit_watch)
        lifetimes_report_unwatched(sources->lifetimes, problems);
    if (sources->publisher.failures)
        string_list_addf(problems, "%s metrics and log lines were lost for lack of memory.",
                         count_text(sources->publisher.failures).text);
}
