/* What survives a collection in each of the firing's processes, by type and by what keeps it alive, as event lines. */
#include "base/array.h"
#include "format/jsonl/line.h"
#include "incident/collector.h"
#include "os/clock.h"
#include "os/file.h"
#include <inttypes.h>
#include <stdlib.h>

#define HEAP_PROVIDER "heap"
#define HEAP_FILE "heap.jsonl"
#define MAX_PROCESSES 32
#define USUAL_SIZE (128 * KILOBYTE)
#define SLOWEST_BYTES_A_SECOND (50 * MEGABYTE)

struct walk {
    struct heap_walk request;
    struct part *part;
    struct process_info process;
    int64_t asked_at;
    bool is_named; /* By the firing, and not just one of the targets. */
};

/* One process at a time, so that replicas do not all pause at once. */
struct walks {
    struct walk items[MAX_PROCESSES];
    size_t count, ended;
    bool is_awaited, is_releasing;
    struct string_list warnings;
};

static uint64_t estimate(const struct collector_host *host, const struct rule_options *options)
{
    (void)host;
    return options->collect & COLLECT_BIT(COLLECT_HEAP) ? USUAL_SIZE : 0;
}

static void free_walks(struct walks *walks)
{
    for (size_t i = 0; i < walks->count; i++)
        heap_graph_free(walks->items[i].request.graph);
    string_list_free(&walks->warnings);
    free(walks);
}

static void start_next(struct part *part)
{
    struct walks *walks = part->state;
    for (; !walks->is_releasing && walks->ended < walks->count; walks->ended++) {
        struct heap_walk *request = &walks->items[walks->ended].request;
        struct process_usage usage = {0};
        process_measure_quickly(request->pid, &usage);
        request->deadline = clock_now() + part->host->settings->snapshots.timeout +
                            (int64_t)(usage.memory / SLOWEST_BYTES_A_SECOND) * SECOND;
        walks->items[walks->ended].asked_at = clock_now();
        session_set_walk_heap(part->host->sessions, request);
        if (request->is_taken)
            return;
        error_set(&request->failure, CAUSE_MISSING, "it is taken only of .NET processes on Linux");
    }
    bool is_awaited = walks->is_awaited;
    walks->is_awaited = false;
    if (walks->is_releasing)
        free_walks(walks);
    if (is_awaited)
        part->done(part);
}

/* In the ring, so that no snapshot blames the application for that collection. */
static void record_walk(const struct walk *walk)
{
    struct event_builder builder = {0};
    int64_t now = clock_now();
    builder_begin(&builder, HEAP_PROVIDER, "walk");
    builder_float(&builder, "seconds", (double)(now - walk->asked_at) / SECOND);
    struct event *event = builder_finish(&builder, now, NULL);
    if (event) {
        event->pid = walk->process.pid;
        event->process = walk->process.name;
        session_set_record(walk->part->host->sessions, event);
    }
    builder_free(&builder);
}

static void on_walked(struct heap_walk *request)
{
    const struct walk *walk = CONTAINER_OF(request, struct walk, request);
    struct part *part = walk->part;
    if (request->graph)
        record_walk(walk);
    ((struct walks *)part->state)->ended++;
    start_next(part);
}

static void add_process(struct part *part, const struct firing *firing, const struct process_info *process)
{
    struct walks *walks = part->state;
    for (size_t i = 0; i < walks->count; i++)
        if (walks->items[i].process.pid == process->pid)
            return;
    if (walks->count == MAX_PROCESSES) {
        string_list_add_once(&walks->warnings, "The heap was taken of the first 32 processes only.");
        return;
    }
    walks->items[walks->count++] = (struct walk){
        {.pid = process->pid, .done = on_walked}, part, *process, .is_named = process->pid == firing->subject.pid};
    if (walks->count == walks->ended + 1)
        start_next(part);
}

static void begin(struct part *part, const struct firing *firing)
{
    if (part->draft->crash || !estimate(part->host, &firing->options))
        return;
    struct walks *walks = part->state ? part->state : (part->state = calloc(1, sizeof *walks));
    struct error reason;
    if (!walks)
        error_no_memory(&part->failure);
    else if (part->draft->end)
        string_list_addf(&walks->warnings, "%s fired too late for a heap in this snapshot.", firing->rule);
    else if (!part_each_process(part, firing, add_process, &reason))
        string_list_addf(&walks->warnings, "There is no heap for %s: %s.", firing->rule, reason.message);
}

static void finish(struct part *part)
{
    struct walks *walks = part->state;
    if (walks && walks->ended < walks->count)
        walks->is_awaited = true;
    else
        part->done(part);
}

struct writer {
    const struct walk *walk;
    struct event_builder builder;
    struct buffer lines, scratch;
    uint64_t events;
};

static void add_line(void *context, const struct heap_share *share)
{
    static const char *const names[] = {
        [HEAP_ALL] = "summary", [HEAP_TYPE] = "type", [HEAP_ROOT] = "root", [HEAP_PATH] = "path"};
    struct writer *writer = context;
    const struct heap_walk *request = &writer->walk->request;
    struct event_builder *builder = &writer->builder;
    builder_begin(builder, HEAP_PROVIDER, names[share->kind]);
    if (share->type)
        builder_text(builder, "type", share->type);
    builder_int(builder, "objects", (int64_t)share->objects);
    builder_int(builder, "bytes", (int64_t)share->bytes);
    if (share->kind == HEAP_ALL)
        builder_bool(builder, "complete", !request->failure.cause && heap_graph_is_whole(request->graph));
    if (share->root)
        builder_text(builder, "root", share->root);
    if (share->path)
        builder_text(builder, "path", share->path);
    struct event *event = builder_finish(builder, request->time, NULL);
    if (!event) {
        writer->lines.failed = true;
        return;
    }
    event->pid = request->pid;
    event->process = writer->walk->process.name;
    jsonl_append_event(&writer->lines, event, &writer->scratch);
    buffer_append_u8(&writer->lines, '\n');
    writer->events++;
}

/* A wrapper script among the targets is no fault, unless no target gave a heap. */
static void warn_of(struct walks *walks, const struct walk *walk, bool has_any)
{
    const struct heap_walk *request = &walk->request;
    const char *name = walk->process.name;
    if (request->failure.cause && (request->failure.cause != CAUSE_MISSING || walk->is_named || !has_any))
        string_list_addf(&walks->warnings, "The heap of %s (pid %" PRIu32 ") is %s: %s.", name, request->pid,
                         request->time ? "incomplete" : "missing", request->failure.message);
    else if (request->time && !heap_graph_is_whole(request->graph))
        string_list_addf(&walks->warnings,
                         "The heap of %s (pid %" PRIu32 ") has more objects than there is memory to follow, so its "
                         "roots and paths cover only some. Its types cover all.",
                         name, request->pid);
}

static void write_heaps(struct part *part)
{
    struct walks *walks = part->state;
    struct draft *draft = part->draft;
    if (!walks)
        return;
    struct writer writer = {0};
    int64_t last = 0;
    for (writer.walk = walks->items; writer.walk < walks->items + walks->count; writer.walk++) {
        const struct heap_walk *request = &writer.walk->request;
        writer.lines.failed |= request->time && !heap_graph_summarise(request->graph, add_line, &writer);
        last = GREATER(last, request->time);
    }
    for (size_t i = 0; i < walks->count; i++)
        warn_of(walks, &walks->items[i], last != 0);
    struct error err;
    if (last && (writer.lines.failed
                     ? error_no_memory(&err)
                     : part_write_file(part, ".", "heap", ".jsonl", writer.lines.data, writer.lines.size, &err))) {
        struct coverage *user = &draft->coverage[SESSION_USER];
        user->events += writer.events;
        user->last = GREATER(user->last, last);
        draft->end = GREATER(draft->end, last);
    } else if (last) {
        string_list_addf(&walks->warnings, "The heap is missing: %s.", err.message);
    }
    part_report(part, &walks->warnings);
    builder_free(&writer.builder);
    buffer_free(&writer.lines);
    buffer_free(&writer.scratch);
}

static void release(struct part *part)
{
    struct walks *walks = part->state;
    if (!walks) {
        part->done(part);
        return;
    }
    walks->is_awaited = walks->is_releasing = true;
    if (walks->ended == walks->count)
        start_next(part);
}

const struct collector heap_collector = {
    .name = "heap",
    .sensitivity = SENSITIVITY_EVENTS,
    .file_globs = (const char *const[]){HEAP_FILE, NULL},
    .holds_process = true,
    .estimate = estimate,
    .begin = begin,
    .finish = finish,
    .write = write_heaps,
    .release = release,
};
