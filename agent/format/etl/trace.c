#include "format/etl/trace.h"
#include "base/array.h"
#include "base/text.h"
#include <stdlib.h>

#define STACK_LOOKAHEAD 4
#define CLOCK_TOLERANCE 1000000 /* Nanoseconds. */

/* One hopeless file among others is damage to the set; alone, it is a failure. */
static bool open_logs(struct etl_trace *trace, struct byte_source *const *sources, struct error *err)
{
    size_t hopeless = 0;
    for (size_t i = 0; i < trace->log_count; i++) {
        struct error fault;
        if (etl_log_open(&trace->logs[i], sources[i], &fault))
            continue;
        if (fault.cause != CAUSE_DAMAGED)
            return error_set(err, fault.cause, "%s", fault.message);
        if (++hopeless == trace->log_count)
            return error_set(err, fault.cause, "%s: offset 0: %s", sources[i]->name, fault.message);
        reader_note_damage(trace->notes, sources[i], 0, "%s", fault.message);
        trace->logs[i].source = NULL;
    }
    return true;
}

/* Each file ties the raw clock to the wall clock as it begins, and over days the two drift apart. The files of one
 * boot therefore go by the newest tie, or they would overlap or part just where a snapshot switched between them. */
static void align_clocks(struct etl_trace *trace)
{
    for (struct etl_log *log = trace->logs; log < trace->logs + trace->log_count; log++) {
        const struct etl_log_header *newest = &log->header;
        for (const struct etl_log *other = trace->logs; other < trace->logs + trace->log_count; other++)
            if (log->source && other->source && other->header.boot_time == newest->boot_time && newest->boot_time &&
                other->header.clock.frequency == newest->clock.frequency &&
                other->header.clock.raw_origin > newest->clock.raw_origin)
                newest = &other->header;
        if (newest == &log->header)
            continue;
        struct etl_clock *clock = &log->header.clock;
        int64_t aligned = etl_clock_time(&newest->clock, clock->raw_origin);
        uint64_t drift = (uint64_t)GREATER(aligned, clock->time_origin) - (uint64_t)LESSER(aligned, clock->time_origin);
        /* More than 1% of the time between them is no drift, but another kind of clock. */
        uint64_t between = (uint64_t)newest->clock.time_origin - (uint64_t)aligned;
        if (drift > CLOCK_TOLERANCE && drift < between / 100)
            clock->time_origin = aligned;
    }
}

static bool index_logs(struct etl_trace *trace, struct error *err)
{
    struct reader *notes = trace->notes;
    for (struct etl_log *log = trace->logs; log < trace->logs + trace->log_count; log++) {
        if (log->source && !etl_log_index(log, notes, err))
            return false;
        const struct etl_log_summary *summary = &log->summary;
        notes->lost[summary->session] += summary->events_lost;
        if (summary->is_wrapped)
            notes->complete_from[summary->session] =
                GREATER(notes->complete_from[summary->session], summary->complete_from);
    }
    return true;
}

/* A manifest, or the saved targets, or names of types or processes. */
static bool add_description(struct etl_trace *trace, struct byte_source *source, struct error *err)
{
    size_t size = (size_t)LESSER(source->size, (uint64_t)ETL_MAX_MANIFEST_SIZE + 1);
    uint8_t *text = malloc(size + 1);
    if (!text)
        return error_no_memory(err);
    struct error fault;
    bool ok = source->read_at(source, 0, text, size, err);
    const char *fault_of = NULL;
    if (ok && glob_match("*" ETL_PROCESS_NAMES_FILE, source->name))
        fault_of = etl_process_names_load(&trace->process_names, text, size, &fault)
                       ? NULL
                       : "these names of processes cannot all";
    else if (ok && glob_match("*" ETL_TYPE_NAMES_FILE, source->name))
        fault_of =
            etl_type_names_load(&trace->type_names, text, size, &fault) ? NULL : "these names of types cannot all";
    else if (ok && glob_match("*" ETL_SCOPE_FILE, source->name))
        fault_of = etl_scope_load(&trace->scope, text, size, &fault) ? NULL : "these targets cannot all";
    else if (ok)
        fault_of = etl_decoder_add_manifest(trace->decoder, text, size, &fault) ? NULL : "this manifest cannot";
    if (fault_of)
        reader_note_damage(trace->notes, source, 0, "%s be used: %s", fault_of, fault.message);
    free(text);
    return ok;
}

/* Keeps a stack walk that its event will not find by looking ahead. */
static bool keep_if_late(struct etl_trace *trace, const struct etl_merge *merge)
{
    if (!etl_is_stack_walk(&trace->record))
        return true;
    struct etl_record earlier;
    for (size_t behind = 0; behind < STACK_LOOKAHEAD && etl_merge_recall(merge, behind, &earlier); behind++)
        if (etl_is_walk_of(&trace->record, &earlier))
            return true;
    return etl_late_walks_add(&trace->late_walks, &trace->record);
}

static bool preview(struct etl_trace *trace, struct error *err)
{
    struct etl_merge *merge = etl_merge_create(trace->logs, trace->log_count, err);
    enum read_result result = merge ? READ_EVENT : READ_FAILED;
    const struct etl_log *log;
    while (result == READ_EVENT && (result = etl_merge_next(merge, &trace->record, &log, err)) == READ_EVENT)
        if (!etl_decoder_preview(trace->decoder, &trace->record, err) ||
            !(etl_stacks_learn(&trace->stacks, &trace->record) || error_no_memory(err)) ||
            !(keep_if_late(trace, merge) || error_no_memory(err)) ||
            !(etl_type_names_learn(&trace->type_names, &trace->record, NULL) || error_no_memory(err)))
            result = READ_FAILED;
    if (result == READ_END && etl_merge_lost_order(merge))
        string_list_add(&trace->notes->warnings,
                        "more buffers overlap in time than a session writes, so some events are out of order");
    etl_merge_free(merge);
    etl_decoder_end_preview(trace->decoder);
    return result == READ_END;
}

bool etl_trace_open(struct etl_trace *trace, struct byte_source *const *logs, size_t log_count,
                    struct byte_source *const *manifests, size_t manifest_count,
                    const struct etl_decoder_options *options, struct error *err)
{
    if (log_count > ETL_MAX_LOGS)
        return error_set(err, CAUSE_DAMAGED, "%zu .etl files are more than the limit of %d", log_count, ETL_MAX_LOGS);
    if (!(trace->logs = calloc(log_count + 1, sizeof *trace->logs)))
        return error_no_memory(err);
    trace->log_count = log_count;
    if (!(trace->decoder = etl_decoder_create(options, err)) || !open_logs(trace, logs, err))
        return false;
    align_clocks(trace);
    for (size_t i = 0; i < manifest_count; i++)
        if (!add_description(trace, manifests[i], err))
            return false;
    return index_logs(trace, err) && preview(trace, err) &&
           (trace->merge = etl_merge_create(trace->logs, trace->log_count, err));
}

static void add_frames(struct etl_trace *trace, struct etl_bytes stack, size_t frame_size)
{
    size_t count = trace->event.frame_count;
    count += etl_copy_frames(stack, frame_size, trace->frames + count, ETL_MAX_WALKED_FRAMES - count);
    trace->event.frames = count ? trace->frames : NULL;
    trace->event.frame_count = (uint16_t)count;
}

/* A kernel event's stack follows it as one or two records of their own: the kernel's part, then the user's. */
static void attach_stack_walks(struct etl_trace *trace)
{
    struct etl_record next;
    for (size_t ahead = 0; ahead < STACK_LOOKAHEAD && etl_merge_peek(trace->merge, ahead, &next); ahead++)
        add_frames(trace, etl_stacks_find(&trace->stacks, &next, &trace->record), next.pointer_size);

    /* The stack is that of the thread which wrote the event, or else of the one that it is about. */
    const struct etl_record *owner = &trace->record;
    const struct etl_late_walk *late = etl_late_walks_find(&trace->late_walks, owner->raw_time, owner->tid);
    if (!late)
        late = etl_late_walks_find(&trace->late_walks, owner->raw_time, trace->event.tid);
    for (; late; late = late->next)
        add_frames(trace, etl_stacks_find(&trace->stacks, &late->record, owner), late->record.pointer_size);
}

/* The runtime's own is the next event that it writes on that thread. */
static void attach_runtime_stack(struct etl_trace *trace)
{
    const struct etl_record *owner = &trace->record;
    struct etl_record next;
    for (size_t ahead = 0; ahead < STACK_LOOKAHEAD && etl_merge_peek(trace->merge, ahead, &next); ahead++) {
        if (next.tid != owner->tid || !guid_equal(&next.provider, &owner->provider))
            continue;
        if (etl_is_runtime_stack(&next) && !etl_is_runtime_stack(owner))
            add_frames(trace, etl_runtime_stack(&next), next.pointer_size);
        return;
    }
}

static void attach_stack(struct etl_trace *trace, const struct etl_log *log)
{
    if (trace->record.stack_key)
        add_frames(trace, etl_stacks_of_key(&trace->stacks, &trace->record), trace->record.frame_size);
    if (log->has_stack_walks && !trace->event.frame_count)
        attach_stack_walks(trace);
    if (log->has_runtime_stacks && !trace->event.frame_count)
        attach_runtime_stack(trace);
}

enum read_result etl_trace_next(struct etl_trace *trace, const struct event **event, struct error *err)
{
    const struct etl_log *log;
    enum read_result result = etl_merge_next(trace->merge, &trace->record, &log, err);
    if (result != READ_EVENT)
        return result;
    const struct event *decoded = etl_decode(trace->decoder, &trace->record, err);
    if (!decoded)
        return READ_FAILED;
    trace->event = *decoded;
    if (!decoded->process && trace->process_names.count)
        trace->event.process = etl_process_names_find(&trace->process_names, decoded->pid, decoded->time);
    if (!etl_type_names_apply(&trace->type_names, &trace->event)) {
        error_no_memory(err);
        return READ_FAILED;
    }
    /* Headers and what merging adds are spelt as the kernel's, but a user session's file has them too. */
    if (log->summary.session == SESSION_USER)
        trace->event.session = SESSION_USER;
    if (!decoded->frame_count)
        attach_stack(trace, log);
    trace->notes->bytes_done = etl_merge_bytes_done(trace->merge);
    *event = &trace->event;
    return READ_EVENT;
}

void etl_trace_close(struct etl_trace *trace)
{
    etl_merge_free(trace->merge);
    etl_stacks_free(&trace->stacks);
    etl_late_walks_free(&trace->late_walks);
    etl_type_names_free(&trace->type_names);
    etl_process_names_free(&trace->process_names);
    etl_scope_free(&trace->scope);
    etl_decoder_free(trace->decoder);
    for (size_t i = 0; i < trace->log_count; i++)
        etl_log_close(&trace->logs[i]);
    free(trace->logs);
}
