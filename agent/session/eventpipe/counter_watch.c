#include "session/eventpipe/counter_watch.h"
#include "base/array.h"
#include "base/cursor.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "event/provider_arguments.h"
#include "os/clock.h"
#include "session/eventpipe/traced_process.h"
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#define MAX_COUNTERS 1024
#define MAX_SPELLINGS 64
#define LATENESS (3 * SECOND)
#define REPORT_TIMES_SIZE 16 /* A report ends in its start and end, in units of 100 ns. */

enum counter_kind { EVENT_COUNTER, INSTRUMENT, UP_DOWN_COUNTER, HISTOGRAM };

struct counter {
    enum counter_kind kind;
    int64_t heard_at, interval; /* An EventCounter's. All instruments are reported together. */
    char name[];
};

static const char *counter_name(const char *metric)
{
    return metric + strlen(COUNTER_PREFIX);
}

static const struct counter *find_counter(const struct counter_watch *watch, const char *metric)
{
    size_t position = 0;
    for (const struct counter *each; (each = id_map_next(&watch->counters, &position, NULL));)
        if (text_same(each->name, counter_name(metric)))
            return each;
    return NULL;
}

static bool is_wanted(const struct needs *needs, const struct counter *counter, bool in_these_capitals)
{
    for (const struct metric_need *each = needs->metrics; each < needs->metrics + needs->metric_count; each++)
        if (text_starts_with(each->name, COUNTER_PREFIX) &&
            (in_these_capitals ? strcmp(counter_name(each->name), counter->name) == 0
                               : text_same(counter_name(each->name), counter->name)))
            return true;
    return false;
}

/* NULL past the limit, which holds only for those that no rule reads. */
static struct counter *keep_counter(struct traced_process *process, const char *provider, const char *name)
{
    struct id_map *counters = &process->counters.counters;
    size_t size = strlen(provider) + strlen(name) + sizeof "/";
    struct counter *counter = calloc(1, sizeof *counter + size);
    if (!counter)
        return NULL;
    snprintf(counter->name, size, "%s/%s", provider, name);
    uint64_t hash = XXH3_64bits(counter->name, size);
    struct counter *known = id_map_get(counters, hash);
    size_t most = is_wanted(process->host->plan.needs, counter, false) ? 2 * MAX_COUNTERS : MAX_COUNTERS;
    if (!known && counters->count < most && id_map_put(counters, hash, counter))
        return counter;
    free(counter);
    return known;
}

static void note_event_counter(struct traced_process *process, const struct event *event)
{
    struct buffer scratch = {0};
    struct value payload, value;
    struct counter *counter = NULL;
    if (event_field(event, "Payload", &scratch, &payload) && value_member(&payload, "Name", &scratch, &value))
        counter = keep_counter(process, event->schema->provider, quote_value(&value).text);
    if (counter && value_member(&payload, "Series", &scratch, &value)) {
        struct quote series = quote_value(&value);
        const char *milliseconds = strchr(series.text, '=');
        counter->kind = EVENT_COUNTER;
        counter->interval = milliseconds ? (int64_t)(uint32_t)strtoul(milliseconds + 1, NULL, 10) * MILLISECOND : 0;
        counter->heard_at = clock_now();
    }
    buffer_free(&scratch);
}

static void note_instrument(struct traced_process *process, const struct event *event)
{
    struct counter_watch *watch = &process->counters;
    struct quote meter = quote_field(event, "meterName"), name = quote_field(event, "instrumentName"),
                 type = quote_field(event, "instrumentType");
    struct counter *counter = keep_counter(process, meter.text, name.text);
    if (!counter)
        return;
    counter->kind = text_starts_with(type.text, "Histogram")       ? HISTOGRAM
                    : text_starts_with(type.text, "UpDownCounter") ? UP_DOWN_COUNTER
                                                                   : INSTRUMENT;
    /* The runtime lists every instrument, but reports only those that were asked for in their own capitals. */
    const struct needs *needs = process->host->plan.needs;
    if (!is_wanted(needs, counter, false) || is_wanted(needs, counter, true) || watch->spellings.count >= MAX_SPELLINGS)
        return;
    char *spelling = text_format("%s\\%s", meter.text, name.text);
    if (spelling && !string_list_has(&watch->spellings, spelling))
        watch->must_ask_again |= string_list_add(&watch->spellings, spelling);
    free(spelling);
}

static void note_report(struct counter_watch *watch, const struct event *event)
{
    if (event->payload_size < REPORT_TIMES_SIZE || !text_same(quote_field(event, "sessionId").text, watch->session_id))
        return;
    const uint8_t *times = event->payload + event->payload_size - REPORT_TIMES_SIZE;
    watch->interval = (int64_t)LESSER(load_u64(times + 8) - load_u64(times), (uint64_t)DAY / 100) * 100;
    watch->reported_at = clock_now();
}

static void set_holder(struct counter_watch *watch, const char *holder)
{
    free(watch->holder);
    watch->holder = text_copy(holder);
}

/* Refusals go to all who listen, so most are meant for another. */
static void note_refusal(struct counter_watch *watch, const struct event *event)
{
    struct quote running = quote_field(event, "runningSessionId");
    if (*running.text && strcmp(running.text, watch->session_id) != 0) {
        set_holder(watch, running.text);
        watch->must_ask_again = true;
    } else if (strcmp(quote_field(event, "clientId").text, watch->client_id) == 0) {
        set_holder(watch, NULL);
        watch->must_join = watch->must_ask_again = true;
    }
}

static bool reads_a_histogram(const struct traced_process *process)
{
    size_t position = 0;
    for (const struct counter *each; (each = id_map_next(&process->counters.counters, &position, NULL));)
        if (each->kind == HISTOGRAM && is_wanted(process->host->plan.needs, each, false))
            return true;
    return false;
}

static void note_limit(struct traced_process *process, const char *what, const char *argument)
{
    complaint_add(process, METERS_PROVIDER, true,
                  "Meters have reached their limit of %s, so values with new tags are left out. Raise it with "
                  "--provider " METERS_PROVIDER ":2:4:%s=N; tools that share the session must ask for the same.",
                  what, argument);
}

static void note_meters_event(struct traced_process *process, const struct event *event)
{
    struct counter_watch *watch = &process->counters;
    const char *name = event->schema->name;
    if (strcmp(name, "CollectionStop") == 0)
        note_report(watch, event);
    else if (strcmp(name, "InstrumentPublished") == 0)
        note_instrument(process, event);
    else if (text_starts_with(name, "MultipleSessions"))
        note_refusal(watch, event);
    else if (strcmp(name, "InitialInstrumentEnumerationComplete") == 0 &&
             text_same(quote_field(event, "sessionId").text, watch->session_id))
        set_holder(watch, NULL);
    else if (strcmp(name, "TimeSeriesLimitReached") == 0)
        note_limit(process, "time series", "MaxTimeSeries");
    else if (strcmp(name, "HistogramLimitReached") == 0 && reads_a_histogram(process))
        note_limit(process, "histograms", "MaxHistograms");
    else if (text_ends_with(name, "Error"))
        complaint_add(process, METERS_PROVIDER, false, "%s failed with \"%s\", so samples are missing.",
                      text_starts_with(name, "Observable") ? "an instrument's callback" : "collecting from Meters",
                      quote_field(event, "errorMessage").text);
}

bool counter_watch_takes(const struct schema *type)
{
    return strcmp(type->name, "EventCounters") == 0 ||
           (text_same(type->provider, METERS_PROVIDER) && !text_ends_with(type->name, "ValuePublished"));
}

void counter_watch_note(struct traced_process *process, const struct event *event)
{
    if (!text_same(event->schema->provider, METERS_PROVIDER))
        note_event_counter(process, event);
    else if (process->counters.session_id && process->counters.client_id)
        note_meters_event(process, event);
}

static bool fit_arguments(struct counter_watch *watch, char **arguments)
{
    bool ok = provider_arguments_set(arguments, "SessionId", watch->session_id) &&
              provider_arguments_set(arguments, "ClientId", watch->client_id);
    static const char *const shared[] = {"RefreshInterval", "MaxTimeSeries", "MaxHistograms"};
    for (size_t i = 0; ok && watch->must_join && i < COUNT_OF(shared); i++)
        ok = provider_arguments_set(arguments, shared[i], NULL);
    for (size_t i = 0; ok && i < watch->spellings.count; i++) {
        char *more = NULL;
        ok = strchr(watch->spellings.items[i], '"') ||
             (provider_arguments_set(&more, "Metrics", watch->spellings.items[i]) &&
              provider_arguments_merge(arguments, more, NULL));
        free(more);
    }
    return ok;
}

char *counter_watch_begin_meters(struct traced_process *process, const char *arguments)
{
    struct counter_watch *watch = &process->counters;
    char *fitted = text_copy(arguments ? arguments : "");
    free(watch->session_id);
    free(watch->client_id);
    watch->session_id = fitted ? provider_arguments_get(fitted, "SessionId", SHARED_METERS_SESSION) : NULL;
    /* The runtime counts an id's coming once, but each going. */
    watch->client_id = text_format("%s-%" PRIx64, process->host->plan.name, (uint64_t)clock_now());
    bool ok = watch->session_id && watch->client_id && fit_arguments(watch, &fitted);
    watch->has_joined = watch->must_join;
    watch->must_join = watch->must_ask_again = false;
    watch->reported_at = 0;
    complaints_forget(&process->complaints, METERS_PROVIDER);
    if (ok)
        return fitted;
    free(fitted);
    return NULL;
}

static int64_t overdue_at(int64_t since, int64_t interval)
{
    return since + 2 * interval + LATENESS;
}

int64_t counter_watch_restart_time(const struct counter_watch *watch)
{
    if (watch->must_ask_again)
        return 0;
    /* A tool that miscounts its goings ends the shared session for all, without a word. */
    return watch->reported_at ? overdue_at(watch->reported_at, watch->interval) + LATENESS : TIME_NEVER;
}

bool counter_watch_has(const struct counter_watch *watch, const char *metric)
{
    return find_counter(watch, metric) != NULL;
}

static void explain_absence(const struct traced_process *process, const struct metric_need *metric,
                            struct string_list *problems)
{
    struct suggestion suggestion = {.wanted = counter_name(metric->name)};
    size_t position = 0;
    for (const struct counter *each; (each = id_map_next(&process->counters.counters, &position, NULL));)
        suggestion_offer(&suggestion, each->name);
    if (suggestion.best)
        string_list_addf(problems, "%s (pid %" PRIu32 ") has no %s; did you mean " COUNTER_PREFIX "%s?",
                         process->info.name, process->info.pid, metric->name, suggestion.best);
    else
        string_list_addf(problems,
                         "%s (pid %" PRIu32 ") reports no %s. It has not created a counter of that name%s; "
                         "`dotnet-counters monitor` lists those that it has.",
                         process->info.name, process->info.pid, metric->name,
                         metric->every % SECOND ? ", or its culture cannot read a fraction of a second" : "");
}

static void explain_counter(const struct traced_process *process, const struct metric_need *metric,
                            const struct counter *counter, struct string_list *problems, struct string_list *notes)
{
    const struct counter_watch *watch = &process->counters;
    const char *name = process->info.name;
    uint32_t pid = process->info.pid;
    bool is_instrument = counter->kind != EVENT_COUNTER;
    int64_t heard_at = is_instrument ? watch->reported_at : counter->heard_at;
    int64_t interval = is_instrument ? watch->interval : counter->interval;
    if (clock_now() > overdue_at(GREATER(heard_at, watch->asked_at), GREATER(interval, metric->every)))
        string_list_addf(problems,
                         "%s (pid %" PRIu32 ") has %s but does not report it. One of its counters' callbacks may hang, "
                         "or another listener has changed their interval.",
                         name, pid, metric->name);
    else if (heard_at > watch->asked_at + metric->every && interval > metric->every + metric->every / 2)
        string_list_addf(problems,
                         "%s (pid %" PRIu32 ") reports %s every %s, not every %s: it has one interval for all its "
                         "listeners. Ask for that one with `every`, or end the tool that set it.",
                         name, pid, metric->name, duration_text(interval).text, duration_text(metric->every).text);
    if (counter->kind == UP_DOWN_COUNTER)
        string_list_addf(notes,
                         "%s is an UpDownCounter: its value in %s (pid %" PRIu32 ") counts from attaching, and leaves "
                         "out what was there before.",
                         metric->name, name, pid);
}

void counter_watch_explain(const struct traced_process *process, const struct metric_need *metric, bool is_elsewhere,
                           struct string_list *problems, struct string_list *notes)
{
    const struct counter_watch *watch = &process->counters;
    const struct counter *counter = find_counter(watch, metric->name);
    bool is_overdue = clock_now() > overdue_at(watch->asked_at, metric->every);
    if (watch->holder && (counter ? counter->kind != EVENT_COUNTER : is_overdue))
        string_list_addf(problems,
                         "%s (pid %" PRIu32 ") cannot report %s: another tool or a listener inside it holds its one "
                         "metrics session, \"%s\", and does not share it (MultipleSessionsNotSupportedError). Samples "
                         "begin once that has ended.",
                         process->info.name, process->info.pid, metric->name, watch->holder);
    else if (counter)
        explain_counter(process, metric, counter, problems, notes);
    else if (is_overdue && !is_elsewhere)
        explain_absence(process, metric, problems);
}

void counter_watch_free(struct counter_watch *watch)
{
    id_map_free(&watch->counters, free);
    string_list_free(&watch->spellings);
    free(watch->session_id);
    free(watch->client_id);
    free(watch->holder);
    *watch = (struct counter_watch){0};
}
