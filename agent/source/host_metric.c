/* host.cpu, host.memory and host.disk_free. */
#include "base/text.h"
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
    double value; /* NAN when this round has none. */
    bool failed;
    struct error error;
};

static bool measure_cpu(struct host_metric *host)
{
    uint64_t busy, total;
    if (!gauge_host_cpu(&busy, &total, &host->error))
        return false;
    if (host->total && total > host->total && busy >= host->busy)
        host->value = fmin(100, round(1000 * (double)(busy - host->busy) / (double)(total - host->total)) / 10);
    host->busy = busy;
    host->total = total;
    return true;
}

static bool measure(struct host_metric *host)
{
    if (text_same(host->metric.name, "host.cpu"))
        return measure_cpu(host);
    uint64_t bytes;
    if (text_same(host->metric.name, "host.memory") ? !gauge_host_memory(&bytes, &host->error)
                                                    : !folder_free_space(host->folder, &bytes, &host->error))
        return false;
    host->value = (double)bytes;
    return true;
}

static void collect(struct probe *probe)
{
    struct host_metric *host = (struct host_metric *)probe;
    host->value = NAN;
    host->failed = !measure(host);
}

static void deliver(struct probe *probe, struct string_list *problems, struct string_list *notes)
{
    (void)notes;
    struct host_metric *host = (struct host_metric *)probe;
    if (host->failed)
        string_list_addf(problems, "%s cannot be measured: %s.", host->metric.name, host->error.message);
    else if (!isnan(host->value))
        publisher_send_sample(host->publisher, &host->metric, host->value, EVENT_NO_ID, NULL);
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
    host->metric = (struct metric_need){text_copy(metric->name), metric->every};
    host->folder = text_copy(folder_of(metric->name, publisher->host.folder));
    if (host->metric.name && host->folder)
        return &host->probe;
    free_host_metric(&host->probe);
    return NULL;
}
