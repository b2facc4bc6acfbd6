/* The metrics named host.*. */
#include "base/array.h"
#include "base/text.h"
#include "os/clock.h"
#include "os/platform.h"
#include "source/gauges.h"
#include "source/probes.h"

#include <math.h>
#include <stdlib.h>

struct host_metric {
    struct probe probe;
    struct publisher *publisher;
    struct metric_need metric;
    char *folder;
    uint64_t busy, total;
    struct sample sample; /* Its value is NAN when this round has none. */
    bool failed;
    struct error error;
};

/* Takes two running totals, and gives the one's share of the other's growth. */
static bool take_totals(struct host_metric *host, uint64_t busy, uint64_t total)
{
    if (host->total && total > host->total && busy >= host->busy)
        host->sample.value = fmin(100, round(1000 * (double)(busy - host->busy) / (double)(total - host->total)) / 10);
    host->busy = busy;
    host->total = total;
    return true;
}

static bool measure(struct host_metric *host)
{
    static const char *const pressures[][2] = {
        {"host.cpu_pressure", "cpu"}, {"host.memory_pressure", "memory"}, {"host.io_pressure", "io"}};
    const char *name = host->metric.name;
    uint64_t part, whole = 0;
    int64_t waited;
    for (size_t i = 0; i < COUNT_OF(pressures); i++)
        if (text_same(name, pressures[i][0]))
            return gauge_host_pressure(pressures[i][1], &waited, &host->error) &&
                   take_totals(host, (uint64_t)waited, (uint64_t)clock_now());
    if (text_same(name, "host.cpu"))
        return gauge_host_cpu(&part, &whole, &host->error) && take_totals(host, part, whole);
    if (text_same(name, "host.memory") ? !gauge_host_memory(&part, &whole, &host->error)
                                       : !folder_free_space(host->folder, &part, &host->error))
        return false;
    host->sample = (struct sample){.value = (double)part, .limit = (double)whole};
    return true;
}

static void collect(struct probe *probe)
{
    struct host_metric *host = (struct host_metric *)probe;
    host->sample.value = NAN;
    host->failed = !measure(host);
}

static void deliver(struct probe *probe, struct string_list *problems, struct string_list *notes)
{
    (void)notes;
    struct host_metric *host = (struct host_metric *)probe;
    if (host->failed)
        string_list_addf(problems, "%s cannot be measured: %s.", host->metric.name, host->error.message);
    else if (!isnan(host->sample.value))
        publisher_send_sample(host->publisher, &host->metric, &host->sample, NULL);
}

static void free_host_metric(struct probe *probe)
{
    struct host_metric *host = (struct host_metric *)probe;
    free(host->metric.name);
    free(host->folder);
    free(host);
}

/* host.disk_free/var/lib and host.disk_free/D:\ name another disk than the agent's. */
static const char *folder_of(const char *name, const char *agents)
{
    const char *slash = strchr(name, '/');
    if (slash)
        return path_is_absolute(slash + 1) ? slash + 1 : slash;
    return agents ? agents : ".";
}

struct probe *host_metric_probe(struct publisher *publisher, const struct metric_need *metric)
{
    struct host_metric *host = calloc(1, sizeof *host);
    if (!host)
        return NULL;
    host->probe = (struct probe){metric->every, NULL, collect, deliver, free_host_metric};
    host->publisher = publisher;
    host->metric = (struct metric_need){.name = text_copy(metric->name), .every = metric->every};
    host->folder = text_copy(folder_of(metric->name, publisher->host.folder));
    if (host->metric.name && host->folder)
        return &host->probe;
    free_host_metric(&host->probe);
    return NULL;
}
