/* metric(NAME): the agent's own samples (source/). */
#include "builtin/deriver.h"

#include "base/text.h"
#include "base/units.h"
#include "event/own.h"

#include <math.h>

#define DEFAULT_PERIOD SECOND
#define SHORTEST_PERIOD (10 * MILLISECOND)
#define FORGOTTEN_AFTER_PERIODS 10

int64_t sample_period(int64_t every)
{
    return every ? every : DEFAULT_PERIOD;
}

void sample_emit(struct deriver *deriver, const struct event *event, double value, double seconds)
{
    struct event_builder *builder = derive_begin(deriver);
    builder_text(builder, "name", deriver->name);
    if (value == floor(value) && fabs(value) < 0x1p53)
        builder_int(builder, "value", (int64_t)value);
    else
        builder_float(builder, "value", value);
    builder_float(builder, "interval", seconds);
    derive_copy(deriver, "limit", event, "limit");
    derive_event(deriver, event);
}

/* The samples of one of this rule's periods so far, when another rule has them taken more often. */
struct gathering {
    struct open_span span;
    double seconds, weighted_sum;
};

static struct gathering *gathering_for(struct deriver *deriver, const struct event *event, double wanted)
{
    struct open_spans *open = &deriver->open;
    while (open->oldest &&
           (double)event->time - (double)open->oldest->started > wanted * FORGOTTEN_AFTER_PERIODS * SECOND)
        open_spans_end(open, open->oldest);
    struct gathering *gathering = open_spans_find(open, event->pid);
    return gathering ? gathering : open_spans_begin(open, event->pid, event);
}

static void handle_sample(struct deriver *deriver, const struct event *event)
{
    char name[1024];
    derive_read_text(deriver, event, "name", name, sizeof name);
    double value = derive_read_number(deriver, event, "value", NAN);
    if (!text_same(name, deriver->name) || !isfinite(value))
        return;
    double wanted = (double)sample_period(deriver->every) / SECOND;
    double seconds = derive_read_number(deriver, event, "interval", wanted);
    struct gathering *gathering = seconds > 0 ? gathering_for(deriver, event, wanted) : NULL;
    if (!gathering)
        return;
    bool is_first = gathering->seconds == 0;
    gathering->seconds += seconds;
    gathering->weighted_sum += value * seconds;
    if (gathering->seconds + seconds / 2 < wanted)
        return;
    const char *unit = deriver->builtin->info.unit;
    bool is_mean = !is_first && unit && text_same(unit, "percent");
    sample_emit(deriver, event, is_mean ? gathering->weighted_sum / gathering->seconds : value, gathering->seconds);
    open_spans_end(&deriver->open, &gathering->span);
}

bool sample_check_period(const struct source_spec *spec, int64_t shortest, struct error *err)
{
    int64_t every = sample_period(spec->every);
    return (every >= shortest && every <= DAY) ||
           error_set(err, CAUSE_USAGE, "%s cannot be sampled every %s; choose from %s to 1d", spec->name,
                     duration_text(every).text, duration_text(shortest).text);
}

static bool check_sampled(const struct source_spec *spec, struct error *err)
{
    return sample_check_period(spec, SHORTEST_PERIOD, err);
}

static bool add_sampled_needs(const struct source_spec *spec, struct needs *needs, struct error *err)
{
    if (!needs_add_metric(needs, spec->name, sample_period(spec->every), err))
        return false;
    for (size_t i = 0; i < needs->metric_count; i++)
        needs->metrics[i].tapped |= text_same(needs->metrics[i].name, spec->name);
    return true;
}

static const struct input process_samples[] = {{OWN_PROVIDER, OWN_METRIC, INTEREST_TARGETS, handle_sample}, {0}};
static const struct input host_samples[] = {{OWN_PROVIDER, OWN_METRIC, INTEREST_EVERYONE, handle_sample}, {0}};
const char *const sample_fields[] = {"name", "value", "interval", NULL};
static const char *const limited_fields[] = {"name", "value", "interval", "limit", NULL};

#define SAMPLED(source, samples, ...)                                                                                  \
    .kind = SOURCE_METRIC, .name = (source), .info = {__VA_ARGS__}, .inputs = (samples),                               \
    .entry_size = sizeof(struct gathering), .check = check_sampled, .add_needs = add_sampled_needs
#define OF_PROCESS(source, its_fields, its_unit, its_noun)                                                             \
    SAMPLED(source, process_samples, .is_per_process = true, .fields = (its_fields), .unit = (its_unit),               \
            .noun = (its_noun))
#define OF_HOST(source, its_fields, its_unit, its_noun)                                                                \
    SAMPLED(source, host_samples, .fields = (its_fields), .unit = (its_unit), .noun = (its_noun))

const struct builtin metric_builtins[] = {
    {OF_PROCESS("process.cpu", limited_fields, "percent", "samples of CPU use in % of the quota")},
    {OF_PROCESS("process.busiest_thread", sample_fields, "percent", "samples of the busiest thread in % of a core")},
    {OF_PROCESS("process.throttled", sample_fields, "percent", "samples of how often the CPU quota ran out in %")},
    {OF_PROCESS("process.memory", limited_fields, "bytes", "samples of process memory")},
    {OF_PROCESS("process.threads", sample_fields, "count", "samples of a process's threads")},
    {OF_PROCESS("process.handles", sample_fields, "count", "samples of a process's handles")},
    {OF_HOST("host.cpu", sample_fields, "percent", "samples of host CPU use in %")},
    {OF_HOST("host.memory", limited_fields, "bytes", "samples of host memory in use")},
    {OF_HOST("host.cpu_pressure", sample_fields, "percent", "samples of time spent waiting for a CPU in %")},
    {OF_HOST("host.memory_pressure", sample_fields, "percent", "samples of time spent waiting for memory in %")},
    {OF_HOST("host.io_pressure", sample_fields, "percent", "samples of time spent waiting for a disk in %")},
    {OF_HOST("host.disk_free", sample_fields, "bytes", "samples of free disk space")},
    {OF_HOST("host.disk_free/", sample_fields, "bytes", NULL)},
    {OF_HOST("perf/", sample_fields, NULL, NULL), .is_windows_only = true},
    {0},
};
