/* perf/PATH: one Windows performance counter, by its English path. */
#include "source/windows/probes.h"

#include "base/text.h"
#include "os/windows/monitoring_api.h"

#include <pdhmsg.h>
#include <stdlib.h>

#define HAS_WILDCARD MAXDWORD /* It is no status of PDH's. */

struct perf_counter {
    struct probe probe;
    struct publisher *publisher;
    struct metric_need metric;
    wchar_t *path;
    PDH_HQUERY query; /* NULL until the counter has been added. */
    PDH_HCOUNTER counter;
    DWORD status;
    double value;
};

static DWORD open_counter(struct perf_counter *perf)
{
    const struct monitoring_api *api = monitoring_api();
    if (!api->open_query || !api->add_english_counter)
        return PDH_NOT_IMPLEMENTED;
    /* PDH would accept it, though the counters that it stands for have no one value. */
    if (wcschr(perf->path, L'*'))
        return HAS_WILDCARD;
    PDH_HQUERY query;
    PDH_STATUS status = api->open_query(NULL, 0, &query);
    if (status != ERROR_SUCCESS)
        return (DWORD)status;
    status = api->add_english_counter(query, perf->path, 0, &perf->counter);
    if (status == ERROR_SUCCESS)
        perf->query = query;
    else
        api->close_query(query);
    return (DWORD)status;
}

static DWORD read_counter(struct perf_counter *perf)
{
    const struct monitoring_api *api = monitoring_api();
    PDH_FMT_COUNTERVALUE value = {0};
    PDH_STATUS status = api->collect_query(perf->query);
    if (status == ERROR_SUCCESS)
        status = api->format_counter(perf->counter, PDH_FMT_DOUBLE | PDH_FMT_NOCAP100 | PDH_FMT_NOSCALE, NULL, &value);
    perf->value = value.doubleValue;
    return value.CStatus > PDH_CSTATUS_NEW_DATA ? value.CStatus : (DWORD)status;
}

/* A counter that is missing is looked for again each time, since it may come with its application. */
static void collect(struct probe *probe)
{
    struct perf_counter *perf = (struct perf_counter *)probe;
    perf->status = perf->query ? ERROR_SUCCESS : open_counter(perf);
    if (perf->status == ERROR_SUCCESS)
        perf->status = read_counter(perf);
}

static void deliver(struct probe *probe, struct string_list *problems, struct string_list *notes)
{
    struct perf_counter *perf = (struct perf_counter *)probe;
    const char *name = perf->metric.name;
    switch (perf->status) {
    case ERROR_SUCCESS:
        publisher_send_sample(perf->publisher, &perf->metric, &(struct sample){.value = perf->value}, NULL);
        break;
    case PDH_INVALID_DATA:
    case PDH_CSTATUS_INVALID_DATA:
    case PDH_CALC_NEGATIVE_DENOMINATOR:
    case PDH_CALC_NEGATIVE_VALUE:
    case PDH_CALC_NEGATIVE_TIMEBASE:
        break; /* A rate needs two readings: this is the first, or the counter has been reset. */
    case PDH_NO_DATA:
    case PDH_CSTATUS_NO_INSTANCE:
        string_list_addf(notes, "%s has no such instance now.", name);
        break;
    case PDH_CSTATUS_NO_OBJECT:
    case PDH_CSTATUS_NO_COUNTER:
    case PDH_CSTATUS_BAD_COUNTERNAME:
        string_list_addf(problems, "%s is no counter on this machine; `typeperf -qx` lists them.", name);
        break;
    case HAS_WILDCARD:
        string_list_addf(problems, "%s has a wildcard; name one counter of one instance, such as _Total.", name);
        break;
    default:
        string_list_addf(problems, "%s cannot be read (PDH status 0x%08lX).", name, perf->status);
    }
}

static void free_perf_counter(struct probe *probe)
{
    struct perf_counter *perf = (struct perf_counter *)probe;
    if (perf->query)
        monitoring_api()->close_query(perf->query);
    free(perf->path);
    free(perf->metric.name);
    free(perf);
}

struct probe *perf_counter_probe(struct publisher *publisher, const struct metric_need *metric)
{
    struct perf_counter *perf = calloc(1, sizeof *perf);
    if (!perf)
        return NULL;
    perf->probe = (struct probe){metric->every, NULL, collect, deliver, free_perf_counter};
    perf->publisher = publisher;
    perf->metric = (struct metric_need){.name = text_copy(metric->name), .every = metric->every};
    const char *written = metric->name + strlen("perf/");
    char *path = text_format("%s%s", *written == '\\' ? "" : "\\", written);
    perf->path = path ? wide_from_text(path) : NULL;
    free(path);
    if (perf->path && perf->metric.name)
        return &perf->probe;
    free_perf_counter(&perf->probe);
    return NULL;
}
