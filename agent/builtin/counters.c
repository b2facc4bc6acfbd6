/* counter/PROVIDER/NAME: an EventCounter or a Meter's instrument.
 * Any listener can change the interval, so a sum is divided by the one that came with it. */
#include "builtin/deriver.h"

#include "base/text.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "event/provider_arguments.h"

#include <math.h>
#include <stdlib.h>

#define SHORTEST_PERIOD (100 * MILLISECOND)
/* The first report comes moments after the counters are turned on, and its rates mean nothing. */
#define SHORTEST_USEFUL_SECONDS 0.05

static const char *provider_part(const char *name)
{
    return strchr(name, '/') + 1;
}

static const char *counter_part(const char *name)
{
    return strchr(provider_part(name), '/') + 1;
}

static bool member_number(struct deriver *deriver, const struct value *map, const char *name, double *out)
{
    struct value value;
    return value_member(map, name, &deriver->scratch, &value) && value_as_number(&value, out) && isfinite(*out);
}

static void handle_event_counter(struct deriver *deriver, const struct event *event)
{
    struct value payload, name;
    if (!event_field(event, "Payload", &deriver->scratch, &payload) || payload.kind != VALUE_MAP ||
        !value_member(&payload, "Name", &deriver->scratch, &name) || name.kind != VALUE_TEXT ||
        !glob_match_part(counter_part(deriver->name), name.text.data, name.text.size))
        return;
    double seconds, value, count;
    if (!member_number(deriver, &payload, "IntervalSec", &seconds) || seconds < SHORTEST_USEFUL_SECONDS)
        return;
    if (member_number(deriver, &payload, "Increment", &value))
        sample_emit(deriver, event, value / seconds, seconds);
    else if (member_number(deriver, &payload, "Mean", &value) &&
             (!member_number(deriver, &payload, "Count", &count) || count > 0))
        sample_emit(deriver, event, value, seconds);
}

/* An instrument reports once for each set of tags. Those of one collection are added up, and so are the collections
 * of one of the rule's periods. */
struct collection {
    struct open_span span;
    enum { READS_AS_IS, READS_PER_SECOND, READS_AS_MEAN } reading;
    double sum, count, seconds;
};

static struct collection *add_series(struct deriver *deriver, const struct event *event, const char *field)
{
    char name[256];
    derive_read_text(deriver, event, "instrumentName", name, sizeof name);
    if (!text_same(name, counter_part(deriver->name)))
        return NULL;
    derive_read_text(deriver, event, "meterName", name, sizeof name);
    const char *meter = provider_part(deriver->name);
    double value = derive_read_number(deriver, event, field, NAN);
    if (!glob_match_part(name, meter, strcspn(meter, "/")) || !isfinite(value))
        return NULL;
    struct collection *collection = open_spans_find(&deriver->open, event->pid);
    if (collection || (collection = open_spans_begin(&deriver->open, event->pid, event)))
        collection->sum += value;
    return collection;
}

static void handle_gauge(struct deriver *deriver, const struct event *event)
{
    add_series(deriver, event, "lastValue");
}

static void handle_up_down_counter(struct deriver *deriver, const struct event *event)
{
    add_series(deriver, event, "value");
}

static void handle_rising_counter(struct deriver *deriver, const struct event *event)
{
    struct collection *collection = add_series(deriver, event, "rate");
    if (collection)
        collection->reading = READS_PER_SECOND;
}

static void handle_histogram(struct deriver *deriver, const struct event *event)
{
    struct collection *collection = add_series(deriver, event, "sum");
    if (collection) {
        collection->reading = READS_AS_MEAN;
        collection->count += derive_read_number(deriver, event, "count", 0);
    }
}

static double read_seconds(struct deriver *deriver, const struct event *event)
{
    char from_text[64], to_text[64];
    int64_t from, to;
    derive_read_text(deriver, event, "intervalStartTime", from_text, sizeof from_text);
    derive_read_text(deriver, event, "intervalEndTime", to_text, sizeof to_text);
    if (!timestamp_parse(from_text, &from, NULL) || !timestamp_parse(to_text, &to, NULL))
        return 0;
    return round(((double)to - (double)from) / MILLISECOND) / 1000;
}

static void end_collection(struct deriver *deriver, const struct event *event)
{
    struct collection *collection = open_spans_find(&deriver->open, event->pid);
    if (!collection)
        return;
    double latest = read_seconds(deriver, event), seconds = collection->seconds += latest;
    if (latest > 0 && seconds + latest / 2 < (double)sample_period(deriver->every) / SECOND) {
        collection->sum = collection->reading == READS_AS_IS ? 0 : collection->sum;
        return;
    }
    double divisor = collection->reading == READS_AS_MEAN      ? collection->count
                     : collection->reading == READS_PER_SECOND ? seconds
                                                               : 1;
    if (divisor > 0)
        sample_emit(deriver, event, collection->sum / divisor, seconds);
    open_spans_end(&deriver->open, &collection->span);
}

static bool check_counter(const struct source_spec *spec, struct error *err)
{
    const char *provider = provider_part(spec->name);
    if (!glob_match("?*/?*", provider) || *provider == '/' || strpbrk(provider, "*?:,;=\""))
        return error_set(err, CAUSE_USAGE, "\"%s\" is not counter/PROVIDER/NAME, as in %s", spec->name,
                         "counter/System.Runtime/threadpool-queue-length");
    return sample_check_period(spec, SHORTEST_PERIOD, err);
}

/* EventCounters are written at every level and have no keyword, so little else is turned on. */
static bool ask_for_event_counters(const char *provider, int64_t every, struct needs *needs, struct error *err)
{
    char *request = text_format("%s:0:1:EventCounterIntervalSec=%g", provider, (double)every / SECOND);
    char *caution = text_format("Counters of %s are turned on. A process has one counter interval for all its "
                                "listeners, so this can change what its own monitoring receives.",
                                provider);
    bool ok = request && caution && string_list_add_once(&needs->cautions, caution)
                  ? needs_add_provider(needs, request, true, err)
                  : error_no_memory(err);
    free(request);
    free(caution);
    return ok;
}

/* Another tool is admitted only if it asks for the same interval and limits, so these are dotnet-counters' own. */
static bool ask_for_instrument(const char *meter, const char *name, int64_t every, struct needs *needs,
                               struct error *err)
{
    bool is_usual = every % SECOND == 0;
    char *request = text_format(METERS_PROVIDER ":6:4:SessionId=" SHARED_METERS_SESSION ";ClientId=flightrec;"
                                                "RefreshInterval=%g;MaxTimeSeries=1000;MaxHistograms=10;"
                                                "Metrics=%s\\\\%s",
                                is_usual ? 1 : (double)every / SECOND, meter, name);
    const char *caution =
        "Meters are read at an interval that is no whole number of seconds. Meanwhile dotnet-counters "
        "is refused, since a process has one interval for all who read its Meters.";
    bool ok = request && (is_usual || string_list_add_once(&needs->cautions, caution))
                  ? needs_add_provider(needs, request, true, err)
                  : error_no_memory(err);
    free(request);
    return ok;
}

/* .NET's own instruments have dots in their names, and its EventCounters none. Others' may be either. */
static bool add_counter_needs(const struct source_spec *spec, struct needs *needs, struct error *err)
{
    const char *name = counter_part(spec->name);
    char *provider = text_copy_part(provider_part(spec->name), strcspn(provider_part(spec->name), "/"));
    if (!provider)
        return error_no_memory(err);
    bool is_dotnets = glob_match("System.*", provider) || glob_match("Microsoft?AspNetCore*", provider);
    bool has_dots = strchr(name, '.') != NULL;
    int64_t every = sample_period(spec->every);
    bool ok = needs_add_metric(needs, spec->name, every, err) &&
              ((is_dotnets && has_dots) || ask_for_event_counters(provider, every, needs, err)) &&
              ((is_dotnets && !has_dots) || ask_for_instrument(provider, name, every, needs, err));
    free(provider);
    return ok;
}

static const struct input counter_inputs[] = {
    {NULL, "EventCounters", INTEREST_TARGETS, handle_event_counter},
    {METERS_PROVIDER, "GaugeValuePublished", INTEREST_TARGETS, handle_gauge},
    {METERS_PROVIDER, "UpDownCounterRateValuePublished", INTEREST_TARGETS, handle_up_down_counter},
    {METERS_PROVIDER, "CounterRateValuePublished", INTEREST_TARGETS, handle_rising_counter},
    {METERS_PROVIDER, "HistogramValuePublished", INTEREST_TARGETS, handle_histogram},
    {METERS_PROVIDER, "CollectionStop", INTEREST_TARGETS, end_collection},
    {0},
};

const struct builtin counter_builtins[] = {
    {
        .kind = SOURCE_METRIC,
        .name = COUNTER_PREFIX,
        .info = {.is_per_process = true, .sessions = SESSION_BIT(SESSION_USER), .fields = sample_fields},
        .inputs = counter_inputs,
        .entry_size = sizeof(struct collection),
        .check = check_counter,
        .add_needs = add_counter_needs,
    },
    {0},
};
