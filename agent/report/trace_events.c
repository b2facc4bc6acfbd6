#include "report/trace_events.h"
#include "analysis/symbols.h"
#include "analysis/walker.h"
#include "base/array.h"
#include "base/json.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "base/unicode.h"
#include "base/units.h"
#include "format/jsonl/line.h"
#include "report/system_trace.h"
#include <stdio.h>
#include <stdlib.h>

#define FLUSH_SIZE (256 * KILOBYTE)
#define MAX_THREADS 65536
#define MAX_ROW_GROUPS 1024
#define MAX_ROWS 64
/* Tracks of our own get ids that no system gives out. */
#define RECORDER_PID 2000000000u
#define CPUS_PID 2000000001u
#define FIRST_CPU_TID 2000000002u
#define FIRST_ROW_TID 2010000000u

/* Slices on one track must nest, so the spans of one kind in one process are dealt out over rows. */
struct row_group {
    uint32_t first_tid;
    size_t row_count;
    int64_t free_from[MAX_ROWS];
};

struct exporter {
    struct walker *walker;
    struct byte_sink *sink;
    struct error *err;
    bool has_failed, has_base, has_switches;
    int64_t base; /* A double cannot hold nanoseconds since 1970, so times count from here. */
    uint64_t written, overflowed_spans;
    struct item_set threads, row_groups, flows;
    struct system_trace system;
    struct buffer out, scratch, name;
};

static void flush(struct exporter *to)
{
    if (!to->has_failed)
        to->has_failed = !(to->out.failed ? error_no_memory(to->err)
                                          : to->sink->write(to->sink, to->out.data, to->out.size, to->err));
    buffer_clear(&to->out);
}

static void append_microseconds(struct exporter *to, const char *key, int64_t nanoseconds)
{
    nanoseconds = GREATER(nanoseconds, 0);
    buffer_append_text(&to->out, key);
    jsonl_append_integer(&to->out, nanoseconds / 1000);
    char fraction[] = {'.', (char)('0' + nanoseconds / 100 % 10), (char)('0' + nanoseconds / 10 % 10),
                       (char)('0' + nanoseconds % 10)};
    buffer_append(&to->out, fraction, sizeof fraction);
}

static uint32_t pid_or_recorder(uint32_t pid)
{
    return pid == EVENT_NO_ID ? RECORDER_PID : pid;
}

/* Leaves the record open for more members. */
static void begin_record(struct exporter *to, const char *phase, const char *name, uint32_t pid, uint32_t tid,
                         int64_t time)
{
    struct buffer *out = &to->out;
    if (out->size >= FLUSH_SIZE || out->failed)
        flush(to);
    buffer_append_text(out, to->written++ ? ",\n{\"ph\":" : "\n{\"ph\":");
    jsonl_append_text(out, phase);
    APPEND_LITERAL(out, ",\"name\":");
    jsonl_append_text(out, name);
    APPEND_LITERAL(out, ",\"pid\":");
    jsonl_append_integer(out, pid_or_recorder(pid));
    APPEND_LITERAL(out, ",\"tid\":");
    jsonl_append_integer(out, tid == EVENT_NO_ID ? pid_or_recorder(pid) : tid);
    append_microseconds(to, ",\"ts\":", time_between(to->base, time));
}

static void end_with_text(struct exporter *to, const char *category, const char *key, const char *text)
{
    buffer_printf(&to->out, ",\"cat\":\"%s\",\"args\":{\"%s\":", category, key);
    jsonl_append_text(&to->out, text);
    APPEND_LITERAL(&to->out, "}}");
}

static void write_name(struct exporter *to, const char *what, uint32_t pid, uint32_t tid, const char *name)
{
    begin_record(to, "M", what, pid, tid, to->base);
    end_with_text(to, "__metadata", "name", name);
}

static struct exported_thread *find_thread(struct exporter *to, uint32_t tid, uint32_t pid)
{
    struct exported_thread *thread = item_set_find(&to->threads, tid);
    if (!thread && tid != EVENT_NO_ID && (thread = item_set_add(&to->threads, tid)))
        *thread = (struct exported_thread){.pid = EVENT_NO_ID, .tid = tid};
    if (thread && pid != EVENT_NO_ID)
        thread->pid = pid;
    return thread;
}

static void take_thread_name(void *context, uint32_t tid, const char *name)
{
    struct exported_thread *thread = find_thread(context, tid, EVENT_NO_ID);
    if (thread)
        text_put(thread->name, sizeof thread->name, name);
}

static void append_stack(struct exporter *to, const struct event *event)
{
    for (size_t i = 0; i < event->frame_count; i++) {
        buffer_append_text(&to->out, i ? "," : "\"stack\":[");
        buffer_clear(&to->scratch);
        symbols_append_name(to->walker->input, event->frames[i], &to->scratch);
        const char *name = buffer_text(&to->scratch);
        jsonl_append_string(&to->out, name, utf8_valid_prefix(name, strlen(name)));
    }
    buffer_append_u8(&to->out, ']');
}

static void append_arguments(struct exporter *to, const struct event *event)
{
    struct buffer *out = &to->out;
    APPEND_LITERAL(out, ",\"args\":");
    if (event->schema->is_raw) {
        APPEND_LITERAL(out, "{\"raw\":\"");
        jsonl_append_hex(out, event->payload, event->payload_size);
        APPEND_LITERAL(out, "\"}");
    } else {
        jsonl_append_fields(out, event, &to->scratch);
    }
    if (event->frame_count == 0 || out->failed)
        return;
    /* The object is opened again for one more member. */
    out->size--;
    if (out->data[out->size - 1] != '{')
        buffer_append_u8(out, ',');
    append_stack(to, event);
    buffer_append_u8(out, '}');
}

static void take_event(void *context, const struct event *event, const struct event_type *type)
{
    struct exporter *to = context;
    if (!to->has_base)
        to->base = to->walker->first;
    to->has_base = true;
    to->has_switches |= type->role == ROLE_SWITCH;
    find_thread(to, event->tid, event->pid);
    if (type->role == ROLE_METRIC)
        return;
    buffer_clear(&to->name);
    buffer_append_text(&to->name, event->schema->provider);
    buffer_append_u8(&to->name, '/');
    buffer_append_text(&to->name, event->schema->name);
    begin_record(to, "i", buffer_text(&to->name), event->pid, event->tid, event->time);
    APPEND_LITERAL(&to->out, ",\"s\":\"t\",\"cat\":");
    jsonl_append_text(&to->out, session_kind_name(event->session));
    append_arguments(to, event);
    buffer_append_u8(&to->out, '}');
}

/* Spans come in the order of their ends, so a row is free if its last span ended before this one starts. */
static uint32_t choose_row(struct exporter *to, const struct span *span)
{
    uint64_t key = key_with_number(span->kind->index, span->pid);
    struct row_group *group = item_set_find(&to->row_groups, key);
    if (!group && (group = item_set_add(&to->row_groups, key)))
        group->first_tid = FIRST_ROW_TID + (uint32_t)to->row_groups.count * MAX_ROWS;
    size_t row = 0;
    while (group && row < group->row_count && group->free_from[row] > span->start)
        row++;
    if (!group || row == MAX_ROWS)
        return EVENT_NO_ID;
    uint32_t tid = group->first_tid + (uint32_t)row;
    if (row == group->row_count) {
        char name[NAME_CAPACITY + 16];
        snprintf(name, sizeof name, "%s #%u", span->kind->name, (unsigned)++group->row_count);
        write_name(to, "thread_name", span->pid, tid, name);
    }
    group->free_from[row] = span->end;
    return tid;
}

static uint64_t key_of_end(size_t side, uint32_t pid, uint32_t tid, int64_t start)
{
    return key_with_number(key_with_number(key_with_number(side, pid), tid), (uint64_t)start);
}

/* Calls that were matched with requests on other hosts. */
static void index_calls(struct exporter *to, const struct input *input)
{
    size_t number, side;
    const json_t *calls = input_hosts(input) ? json_object_get(input_manifest(input), "calls") : NULL, *call, *end;
    json_array_foreach (calls, number, call)
        json_array_foreach (json_object_get(call, "ends"), side, end) {
            uint64_t key = key_of_end(side, (uint32_t)json_count_of(end, "pid"), (uint32_t)json_count_of(end, "tid"),
                                      json_count_of(end, "time"));
            size_t *flow = item_set_find(&to->flows, key) ? NULL : item_set_add(&to->flows, key);
            if (flow)
                *flow = number + 1;
        }
}

static void append_flow(struct exporter *to, const struct span *span)
{
    bool is_request = strcmp(span->kind->name, "http.request") == 0;
    const size_t *flow = item_set_find(&to->flows, key_of_end(is_request, span->pid, span->tid, span->start));
    if (flow && (is_request || strcmp(span->kind->name, "http.client") == 0))
        buffer_printf(&to->out, ",\"bind_id\":%zu,\"flow_%s\":true", *flow, is_request ? "in" : "out");
}

static void take_span(void *context, const struct span *span)
{
    static const char *const endings[] = {
        [SPAN_STOPPED] = "", [SPAN_OPEN] = " (unfinished)", [SPAN_PROCESS_EXITED] = " (unfinished: its process ended)"};
    struct exporter *to = context;
    uint32_t row = choose_row(to, span);
    int64_t start = GREATER(span->start, to->base);
    buffer_clear(&to->name);
    buffer_printf(&to->name, "%s%s%s%s", span->kind->name, *span->label ? " " : "", span->label, endings[span->ending]);
    if (row != EVENT_NO_ID) {
        begin_record(to, "X", buffer_text(&to->name), span->pid, row, start);
        append_microseconds(to, ",\"dur\":", time_between(start, span->end));
        append_flow(to, span);
        end_with_text(to, "span", "span", span->kind->name);
        return;
    }
    to->overflowed_spans++;
    for (int is_end = 0; is_end <= 1; is_end++) {
        begin_record(to, is_end ? "e" : "b", buffer_text(&to->name), span->pid, span->tid, is_end ? span->end : start);
        APPEND_LITERAL(&to->out, ",\"id\":");
        jsonl_append_integer(&to->out, (int64_t)to->overflowed_spans);
        end_with_text(to, "span", "span", span->kind->name);
    }
}

static void write_slice(struct exporter *to, const struct slice *slice, const char *name, uint32_t pid, uint32_t tid)
{
    begin_record(to, "X", name, pid, tid, slice->start);
    append_microseconds(to, ",\"dur\":", time_between(slice->start, slice->end));
    APPEND_LITERAL(&to->out, ",\"cat\":\"sched\",\"args\":{\"cpu\":");
    jsonl_append_integer(&to->out, slice->cpu == EVENT_NO_ID ? 0 : slice->cpu);
    APPEND_LITERAL(&to->out, ",\"tid\":");
    jsonl_append_integer(&to->out, slice->tid);
    APPEND_LITERAL(&to->out, "}}");
}

static void take_slice(void *context, const struct slice *slice)
{
    struct exporter *to = context;
    uint32_t cpu = slice->cpu == EVENT_NO_ID ? 0 : slice->cpu & UINT16_MAX;
    struct exported_thread *track = find_thread(to, FIRST_CPU_TID + cpu, CPUS_PID);
    if (track && !*track->name)
        snprintf(track->name, sizeof track->name, "CPU %u", (unsigned)cpu);
    const struct exported_thread *thread = find_thread(to, slice->tid, slice->pid);
    const char *name = walker_process_name(to->walker, slice->pid);
    write_slice(to, slice, *name ? name : thread && *thread->name ? thread->name : "?", CPUS_PID, FIRST_CPU_TID + cpu);
    if (slice->pid != EVENT_NO_ID)
        write_slice(to, slice, "running", slice->pid, slice->tid);
}

static void take_reading(void *context, const struct reading *reading)
{
    struct exporter *to = context;
    begin_record(to, "C", reading->name, reading->pid, EVENT_NO_ID, reading->time);
    APPEND_LITERAL(&to->out, ",\"cat\":\"metric\",\"args\":{\"value\":");
    jsonl_append_real(&to->out, reading->value);
    APPEND_LITERAL(&to->out, "}}");
}

static void write_firings(struct exporter *to)
{
    size_t index;
    const json_t *firing;
    int64_t time;
    json_array_foreach (json_object_get(input_manifest(to->walker->input), "firings"), index, firing) {
        if (!manifest_time(firing, "time", &time))
            continue;
        buffer_clear(&to->name);
        buffer_printf(&to->name, "firing %s: %s", json_text_of(firing, "rule"), json_text_of(firing, "reason"));
        begin_record(to, "i", buffer_text(&to->name), RECORDER_PID, RECORDER_PID, time);
        APPEND_LITERAL(&to->out, ",\"s\":\"g\"");
        end_with_text(to, "firing", "reason", json_text_of(firing, "reason"));
    }
}

static void write_names(struct exporter *to)
{
    write_name(to, "process_name", RECORDER_PID, EVENT_NO_ID, "flightrec");
    bool has_cpus = false;
    for (size_t i = 0; i < to->walker->processes.count; i++) {
        const struct traced_process *process = to->walker->processes.items[i];
        if (*process->name)
            write_name(to, "process_name", process->pid, EVENT_NO_ID, process->name);
    }
    for (size_t i = 0; i < to->threads.count; i++) {
        const struct exported_thread *thread = to->threads.items[i];
        const char *name = *thread->name ? thread->name : walker_process_name(to->walker, thread->pid);
        has_cpus |= thread->pid == CPUS_PID;
        if (*name && thread->pid != EVENT_NO_ID)
            write_name(to, "thread_name", thread->pid, thread->tid, name);
    }
    if (has_cpus)
        write_name(to, "process_name", CPUS_PID, EVENT_NO_ID, "CPUs");
}

static void take_system_event(void *context, const struct event *event, const struct event_type *type)
{
    struct exporter *to = context;
    system_trace_append(&to->system, event, type, &to->out);
    if (to->out.size >= FLUSH_SIZE || to->out.failed)
        flush(to);
}

/* It is one string, so it takes a walk of its own. */
static bool write_system_trace(struct exporter *to)
{
    const struct observer observer = {.context = to, .event = take_system_event, .has_failed = &to->has_failed};
    to->system = system_trace_begin(to->walker, &to->threads, to->base);
    APPEND_LITERAL(&to->out, ",\n\"systemTraceEvents\":\"# tracer: nop\\n");
    bool is_walked = walker_walk(to->walker, &observer, to->err);
    buffer_append_u8(&to->out, '"');
    system_trace_free(&to->system);
    return is_walked;
}

static bool write_document(struct exporter *to)
{
    const struct observer observer = {.context = to,
                                      .event = take_event,
                                      .span = take_span,
                                      .reading = take_reading,
                                      .slice = take_slice,
                                      .thread_name = take_thread_name,
                                      .has_failed = &to->has_failed};
    APPEND_LITERAL(&to->out, "{\"traceEvents\":[");
    if (!walker_walk(to->walker, &observer, to->err))
        return false;
    if (!to->has_base)
        to->base = to->walker->first;
    write_firings(to);
    write_names(to);
    APPEND_LITERAL(&to->out, "\n]");
    if (to->has_switches && !to->has_failed && !write_system_trace(to))
        return false;
    buffer_printf(&to->out,
                  ",\"displayTimeUnit\":\"ms\",\"otherData\":{\"version\":\"flightrec %s\",\"start\":\"%s\"}}\n",
                  FLIGHTREC_VERSION, timestamp_text(to->base).text);
    flush(to);
    return !to->has_failed;
}

bool trace_events_write(struct input *input, struct byte_sink *sink, struct error *err)
{
    struct exporter to = {.walker = walker_create(input),
                          .sink = sink,
                          .err = err,
                          .threads = ITEM_SET_OF(struct exported_thread, MAX_THREADS),
                          .row_groups = ITEM_SET_OF(struct row_group, MAX_ROW_GROUPS),
                          .flows = ITEM_SET_OF(size_t, SIZE_MAX)};
    index_calls(&to, input);
    bool is_written = to.walker ? write_document(&to) : error_no_memory(err);
    walker_free(to.walker);
    item_set_free(&to.threads);
    item_set_free(&to.row_groups);
    item_set_free(&to.flows);
    buffer_free(&to.out);
    buffer_free(&to.scratch);
    buffer_free(&to.name);
    return is_written;
}
