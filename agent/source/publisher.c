#include "source/publisher.h"

#include "base/units.h"
#include "event/own.h"
#include "os/clock.h"

#include <math.h>

static void send_as(struct publisher *publisher, uint32_t pid, uint32_t tid, const char *process)
{
    struct event *event = builder_finish(&publisher->builder, clock_now(), NULL);
    if (!event) {
        publisher->failures++;
        return;
    }
    event->pid = pid;
    event->tid = tid;
    event->process = process && *process ? process : NULL;
    publisher->host.publish(publisher->host.context, event);
}

void publisher_send(struct publisher *publisher, uint32_t pid, const char *process)
{
    send_as(publisher, pid, EVENT_NO_ID, process);
}

static void add_number(struct event_builder *builder, const char *name, double number)
{
    if (number == floor(number) && fabs(number) < 0x1p53)
        builder_int(builder, name, (int64_t)number);
    else
        builder_float(builder, name, number);
}

void publisher_send_sample(struct publisher *publisher, const struct metric_need *metric, const struct sample *sample,
                           const struct process_info *process)
{
    struct event_builder *builder = &publisher->builder;
    builder_begin(builder, OWN_PROVIDER, OWN_METRIC);
    builder_text(builder, "name", metric->name);
    add_number(builder, "value", sample->value);
    builder_float(builder, "interval", (double)metric->every / SECOND);
    if (sample->limit > 0)
        add_number(builder, "limit", sample->limit);
    if (process)
        send_as(publisher, process->pid, sample->tid, process->name);
    else
        publisher_send(publisher, EVENT_NO_ID, NULL);
}
