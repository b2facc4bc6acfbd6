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
    struct metric_need metric;
    char *folder;
    uint64_t busy, total;
    struct sample sample; /* Its value is NAN when this round has none. */
    bool failed;
    struct error error;
};

struct host_metrics {
    struct probe probe;
    struct publisher *publisher;
    size_t count;
    struct host_metric items[];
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
    struct host_metrics *all = (struct host_metrics *)probe;
    for (struct host_metric *host = all->items; host < all->items + all->count; host++) {
        host->sample.value = NAN;
        host->failed = !measure(host);
    }
}

static void deliver(struct probe *probe, struct string_list *problems, struct string_list *notes)
{
    struct host_metrics *all = (struct host_metrics *)probe;
    for (const struct host_metric *host = all->items; host < all->items + all->count; host++) {
        if (host->failed)
            string_list_addf(host->metric.tapped ? problems : notes, "%s cannot be measured: %s.", host->metric.name,
                             host->error.message);
        else if (!isnan(host->sample.value))
            publisher_send_sample(all->publisher, &host->metric, &host->sample, NULL);
    }
}

static void free_host_metrics(struct probe *probe)
{
    struct host_metrics *all = (struct host_metrics *)probe;
    for (size_t i = 0; i < all->count; i++) {
        free(all->items[i].metric.name);
        free(all->items[i].folder);
    }
    free(all);
}

/* host.disk_free/var/lib and host.disk_free/D:\ name another disk than the agent's. */
static const char *folder_of(const char *name, const char *agents)
{
    const char *slash = strchr(name, '/');
    if (slash)
        return path_is_absolute(slash + 1) ? slash + 1 : slash;
    return agents ? agents : ".";
}

struct probe *host_metrics_probe(struct publisher *publisher, const struct metric_need *metrics, size_t count)
{
    struct host_metrics *all = calloc(1, sizeof *all + count * sizeof *all->items);
    if (!all)
        return NULL;
    *all = (struct host_metrics){{metrics->every, NULL, collect, deliver, free_host_metrics}, publisher, count};
    for (size_t i = 0; i < count; i++) {
        struct host_metric *host = &all->items[i];
        host->metric = (struct metric_need){text_copy(metrics[i].name), metrics[i].every, metrics[i].tapped};
        host->folder = text_copy(folder_of(metrics[i].name, publisher->host.folder));
        if (!host->metric.name || !host->folder) {
            free_host_metrics(&all->probe);
            return NULL;
        }
    }
    return &all->probe;
}
