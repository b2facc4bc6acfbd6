#include "session/eventpipe/intake.h"
#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "event/own.h"
#include "os/clock.h"
#include <inttypes.h>

#define MAX_BLOCK ((size_t)MEGABYTE)
#define MAX_RUNDOWN (24 * MEGABYTE)
#define RUNDOWN_IL_MAP 150
#define MARKER_PROVIDER "Microsoft-DotNETCore-EventPipe"
#define CLOCK_SLACK SECOND

/* The runtime sends a block before the end of a batch only when the next event does not fit in 100 KB. */
#define NEARLY_FULL_BLOCK (96 * KILOBYTE)
/* What the runtime's buffer spends on an event beside its payload and stack, and at the least on a thread. */
#define EVENT_COST 128
#define THREAD_COST (100 * KILOBYTE)

static void note_loss(struct intake *intake, uint32_t count, int64_t from, int64_t to)
{
    struct loss *loss = &intake->unreported;
    if (loss->count == 0)
        *loss = (struct loss){SESSION_USER, LOSS_RUNTIME, 0, from, to, intake->process->info.pid};
    loss->count += count;
    loss->from = LESSER(loss->from, from);
    loss->to = GREATER(loss->to, to);
    intake->process->lost += count;
    process_log_count_loss(intake->process->log, count);
}

static void on_gap(struct nettrace_decoder *decoder, const struct nettrace_gap *gap)
{
    struct intake *intake = CONTAINER_OF(decoder, struct intake, decoder);
    if (intake->rundown.size && gap->thread == intake->rundown_thread) {
        intake->is_rundown_whole = false;
        return;
    }
    if (!intake->records)
        return;
    if (intake->is_at_sequence_point)
        process_log_end_thread_at(intake->process->log, intake->capture_prefix | gap->thread, gap->last_sequence);
    int64_t from = GREATER(nettrace_time(&decoder->trace, gap->from_ticks), intake->started);
    int64_t to = LESSER(nettrace_time(&decoder->trace, gap->to_ticks), intake->now);
    note_loss(intake, gap->count, LESSER(from, to), to);
}

void intake_init(struct intake *intake, struct traced_process *process, const struct session_request *request,
                 bool records)
{
    int64_t now = clock_now();
    *intake = (struct intake){
        .process = process,
        .records = records,
        .has_stacks = request->stacks,
        .has_rundown = request->rundown,
        .is_rundown_whole = true,
        .proven = now,
        .started = now,
        .decoder = {.is_from_start = true, .on_gap = on_gap},
        /* Each session numbers a thread's events from 1, so in the log each has threads of its own. */
        .capture_prefix = records ? (uint64_t)process->session_count++ << 32 : 0,
        .buffer_size = request->megabytes * MEGABYTE,
    };
}

static bool take_trace(struct intake *intake, const struct nettrace_object *object, struct error *err)
{
    struct traced_process *process = intake->process;
    struct nettrace_trace *trace = &intake->decoder.trace;
    if (!nettrace_read_trace(object, trace, err))
        return false;
    if (trace->frequency != SECOND)
        return error_set(err, CAUSE_DAMAGED, "its clock does not count nanoseconds");
    uint64_t began_ticks = (uint64_t)trace->sync_ticks;
    trace->sync_ticks = 0;
    trace->sync_time = process->endpoint.clock_offset;
    trace->pid = process->info.pid;
    intake->began = GREATER(intake->started, LESSER(nettrace_time(trace, began_ticks), intake->now));
    return !intake->records || process_log_describe(process->log, trace, process->info.name) ||
           error_set(err, CAUSE_NO_SPACE, "the store for metadata is full");
}

static void take_rundown_event(struct intake *intake, struct nettrace_type *type, const struct nettrace_record *record)
{
    intake->rundown_thread = record->capture_thread;
    if (type->schema->id == RUNDOWN_IL_MAP || intake->rundown.size > MAX_RUNDOWN)
        return;
    uint32_t id = process_log_keep_type(intake->process->log, type);
    if (id)
        stored_append_item(&intake->rundown, id, record->payload, record->payload_size);
}

static void record_event(struct intake *intake, struct nettrace_type *type, const struct nettrace_record *original,
                         struct nettrace_stack *stack, int64_t time)
{
    struct traced_process *process = intake->process;
    struct nettrace_record record = *original;
    record.capture_thread |= intake->capture_prefix;
    if (process->endpoint.has_own_pids) {
        record.thread = thread_ids_map(&process->threads, (uint32_t)record.thread, time, record.sequence == 1);
        record.payload =
            thread_ids_map_payload(&process->threads, type->schema, record.payload, record.payload_size, time);
    }
    if (!type->written_as && text_same(type->schema->provider, MARKER_PROVIDER))
        intake->marker_type = record.type;
    if (record.type == intake->marker_type)
        argument_watch_note_marker(&process->arguments, time);
    else if (process->arguments.last_end)
        argument_watch_note_event(&process->arguments, process->host->plan.needs, type->schema, time);
    record.type = type->written_as ? type->written_as : process_log_keep_type(process->log, type);
    if (!record.type) {
        note_loss(intake, 1, time, time);
        return;
    }
    process_log_add(process->log, &record, stack);
    process->events++;

    struct tap *tap = process->host->tap;
    struct schema *schema = nettrace_type_schema(type, record.payload, record.payload_size);
    if (tap_wants(tap, schema, record.payload_size)) {
        struct event event;
        nettrace_make_event(&intake->decoder.trace, &record, schema, stack, &event);
        event.process = process->info.name;
        tap->offer(tap, &event, true);
    }
}

static bool is_new(struct intake *intake, const struct nettrace_type *type, const struct nettrace_record *record)
{
    if (intake->is_being_replaced)
        overlap_remember(&intake->bequeathed, type->schema, record);
    return intake->inherited.last_by_thread.count == 0 || !overlap_has_seen(&intake->inherited, type->schema, record);
}

static bool take_event(struct intake *intake, const struct nettrace_record *record, struct error *err)
{
    struct nettrace_decoder *decoder = &intake->decoder;
    struct nettrace_type *type = nettrace_type_of(decoder, record->type);
    int64_t time = nettrace_time(&decoder->trace, record->ticks);
    if (!type || record->payload_size > PROCESS_LOG_MAX_PAYLOAD)
        return error_set(err, CAUSE_DAMAGED, "an event is too large, or of a type that nothing describes");
    /* Rules believe the agent's own events: its marks, metrics, exits and losses. */
    if (!type->written_as && text_same(type->schema->provider, OWN_PROVIDER))
        return error_set(err, CAUSE_DAMAGED, "an event poses as one of the agent's own");
    if (time < intake->started - CLOCK_SLACK || time > intake->now + CLOCK_SLACK)
        return error_set(err, CAUSE_DAMAGED, "an event's time lies outside the session");
    nettrace_count(decoder, record);

    struct nettrace_stack *stack = decoder->stacks ? nettrace_stack_of(decoder->stacks, record) : NULL;
    if (type->is_rundown && intake->has_rundown) {
        take_rundown_event(intake, type, record);
        return true;
    }
    intake->batch_cost += EVENT_COST + record->payload_size + (stack ? stack->frame_count * sizeof(uint64_t) : 0) +
                          (record->is_sorted ? THREAD_COST : 0);
    if (intake->records && is_new(intake, type, record))
        record_event(intake, type, record, intake->has_stacks ? stack : NULL, time);
    intake->newest = GREATER(intake->newest, time);
    if (record->is_sorted)
        intake->proven = GREATER(intake->proven, time);
    return true;
}

static bool take_events(struct intake *intake, const struct nettrace_object *block, struct error *err)
{
    if (intake->is_between_batches)
        intake->batch_cost = 0;
    struct nettrace_records records = nettrace_records_over(block->body, block->size);
    uint32_t largest = 0;
    bool ok = true;
    while (ok && nettrace_records_next(&records)) {
        largest = GREATER(largest, records.current.payload_size);
        ok = take_event(intake, &records.current, err);
    }
    process_log_flush(intake->process->log);
    intake->may_hide_loss |= intake->batch_cost > intake->buffer_size / 2;
    intake->is_between_batches = GREATER(block->size + largest, intake->stack_block_size) < NEARLY_FULL_BLOCK;
    intake->stack_block_size = 0;
    return ok && (!records.rest.failed || error_set(err, CAUSE_DAMAGED, "an event block is garbled"));
}

static bool take_sequence_point(struct intake *intake, const struct nettrace_object *block, struct error *err)
{
    uint64_t ticks = 0;
    intake->is_at_sequence_point = true;
    bool ok = nettrace_decode_sequence_point(&intake->decoder, block, &ticks, err);
    intake->is_at_sequence_point = intake->is_between_batches = false;
    if (intake->records)
        process_log_add_sequence_point(intake->process->log);
    if (ok)
        intake->proven = GREATER(intake->proven, LESSER(nettrace_time(&intake->decoder.trace, ticks), intake->now));
    return ok;
}

static void take_end(struct intake *intake)
{
    const struct traced_process *process = intake->process;
    intake->has_ended = true;
    if (intake->rundown.size && !process_log_keep_rundown(process->log, &intake->rundown, intake->is_rundown_whole))
        log_warning("there is no room to keep the method names of %s (pid %" PRIu32 ")", process->info.name,
                    process->info.pid);
}

static bool take_object(struct intake *intake, const struct nettrace_object *object, struct error *err)
{
    switch (object->kind) {
    case NETTRACE_TRACE:
        return take_trace(intake, object, err);
    case NETTRACE_METADATA:
        return nettrace_decode_metadata(&intake->decoder, object, err);
    case NETTRACE_STACKS:
        intake->stack_block_size = object->size;
        return nettrace_decode_stacks(&intake->decoder, object, err);
    case NETTRACE_EVENTS:
        return take_events(intake, object, err);
    case NETTRACE_SEQUENCE_POINT:
        return take_sequence_point(intake, object, err);
    case NETTRACE_END:
        take_end(intake);
        return true;
    default:
        return error_set(err, CAUSE_DAMAGED, "a block is of an unknown kind");
    }
}

static void report_loss(struct intake *intake)
{
    struct loss loss = intake->unreported;
    intake->unreported.count = 0;
    if (loss.count)
        intake->process->host->lost(intake->process->host, &loss);
}

bool intake_consume(struct intake *intake, struct buffer *input, struct error *err)
{
    intake->now = clock_now();
    size_t used = 0;
    bool ok = true;
    while (ok && used < input->size && !intake->has_ended) {
        struct nettrace_object object;
        enum nettrace_framing framing =
            nettrace_frame(intake->offset, input->data + used, input->size - used, MAX_BLOCK, &object, err);
        if (framing == NETTRACE_SHORT)
            break;
        ok = framing == NETTRACE_WHOLE && take_object(intake, &object, err);
        used += ok ? object.extent : 0;
        intake->offset += ok ? object.extent : 0;
    }
    buffer_consume(input, used);
    if (intake->is_between_batches && input->size == 0)
        intake->whole_until = intake->newest;
    report_loss(intake);
    return ok || error_wrap(err, "offset %" PRIu64 " of its stream", intake->offset);
}

void intake_free(struct intake *intake)
{
    nettrace_decoder_free(&intake->decoder);
    overlap_free(&intake->inherited);
    overlap_free(&intake->bequeathed);
    buffer_free(&intake->rundown);
}
