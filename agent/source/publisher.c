#include "source/publisher.h"

#include "base/units.h"
#include "event/own.h"
#include "os/clock.h"

#include <math.h>

void publisher_send(struct publisher *publisher, uint32_t pid, const char *process)
{
    struct event *event = builder_finish(&publisher->builder, clock_now(), NULL);
    if (!event) {
        publisher->failures++;
        return;
    }
    event->pid = pid;
    event->process = process && *process ? process : NULL;
    publisher->host.publish(publisher->host.context, event);
}

void publisher_send_sample(struct publisher *publisher, const struct metric_need *metric, double value, uint32_t pid,
                           const char *process)
{
    struct event_builder *builder = &publisher->builder;
    builder_begin(builder, OWN_PROVIDER, OWN_METRIC);
    builder_text(builder, "name", metric->name);
    if (value == floor(value) && fabs(value) < 0x1p53)
        builder_int(builder, "value", (int64_t)value);
    else
        builder_float(builder, "value", value);
    builder_float(builder, "interval", (double)metric->every / SECOND);
    publisher_send(publisher, pid, process);
}
