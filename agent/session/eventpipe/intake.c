#include "session/eventpipe/intake.h"
#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "event/own.h"
#include "format/clr/layouts.h"
#include "os/clock.h"
#include <inttypes.h>

#define MAX_BLOCK ((size_t)MEGABYTE)
#define RUNDOWN_IL_MAP 150
#define MARKER_PROVIDER "Microsoft-DotNETCore-EventPipe"
#define CLOCK_SLACK SECOND
#define MAX_SAMPLED_THREADS 65536
/* By then the exceptions that were thrown before the session have been caught. */
#define LONGEST_UNWINDING (50 * MILLISECOND)

/* The runtime sends a block before the end of a batch only when the next event does not fit in 100 KB. */
#define NEARLY_FULL_BLOCK (96 * KILOBYTE)
/* What the runtime's buffer spends on an event beside its payload and stack, and at the least on a thread. */
#define EVENT_COST 128
#define THREAD_COST (100 * KILOBYTE)

/* What a type's events tell the agent itself. */
enum role {
    ROLE_UNKNOWN,
    ROLE_NONE,
    ROLE_ROUTINE, /* An idle process writes it too. */
    ROLE_MARKER,
    ROLE_MESSAGE,
    ROLE_COUNTER,
    ROLE_SAMPLE,
    ROLE_THROW,
    ROLE_CATCH,
    ROLE_CATCH_END,
};

static bool is_routine(const struct schema *type)
{
    static const char *const names[] = {
        "WaitHandleWait*", "YieldProcessor*",           "ThreadCreat*", "ThreadRunning", "ThreadTerminated",
        "GCFinalizers*",   "ThreadPoolWorkerThreadWait"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (glob_match(names[i], type->name))
            return text_same(type->provider, CLR_PROVIDER);
    return false;
}

static enum role role_of(const struct schema *type)
{
    return text_same(type->provider, MARKER_PROVIDER)                   ? ROLE_MARKER
           : text_same(type->provider, SAMPLER_PROVIDER)                ? ROLE_SAMPLE
           : schema_is_named(type, CLR_PROVIDER "/ExceptionThrown")     ? ROLE_THROW
           : schema_is_named(type, CLR_PROVIDER "/ExceptionCatchStart") ? ROLE_CATCH
           : schema_is_named(type, CLR_PROVIDER "/ExceptionCatchStop")  ? ROLE_CATCH_END
           : is_routine(type)                                           ? ROLE_ROUTINE
           : complaint_is_message(type)                                 ? ROLE_MESSAGE
           : counter_watch_takes(type)                                  ? ROLE_COUNTER
                                                                        : ROLE_NONE;
}

static bool records(const struct intake *intake)
{
    return intake->purpose < RECORDING_PURPOSE_COUNT;
}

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
    if (intake->walk)
        error_set(&intake->walk->failure, CAUSE_NO_SPACE,
                  "its list of objects did not fit in the %s of memory that it could spare; a dump needs none",
                  size_text(intake->buffer_size).text);
    if (!records(intake))
        return;
    intake->gap_at = intake->now;
    if (intake->is_at_sequence_point)
        process_log_end_thread_at(intake->process->log, intake->capture_prefix | gap->thread, gap->last_sequence);
    int64_t from = GREATER(nettrace_time(&decoder->trace, gap->from_ticks), intake->started);
    int64_t to = LESSER(nettrace_time(&decoder->trace, gap->to_ticks), intake->now);
    note_loss(intake, gap->count, LESSER(from, to), to);
}

void intake_init(struct intake *intake, struct traced_process *process, const struct session_request *request,
                 enum purpose purpose)
{
    int64_t now = clock_now();
    *intake = (struct intake){
        .process = process,
        .purpose = purpose,
        .has_stacks = request->stacks,
        .has_rundown = request->rundown,
        .is_rundown_whole = true,
        .proven = now,
        .started = now,
        .decoder = {.is_from_start = true, .on_gap = on_gap},
        /* Each session numbers a thread's events from 1, so in the log each has threads of its own. */
        .capture_prefix = purpose < RECORDING_PURPOSE_COUNT || purpose == PURPOSE_THREAD_STACKS
                              ? (uint64_t)process->session_count++ << 32
                              : 0,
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
    return intake->purpose != PURPOSE_EVENTS || process_log_describe(process->log, trace, process->info.name) ||
           error_set(err, CAUSE_NO_SPACE, "the store for metadata is full");
}

static void take_rundown_event(struct intake *intake, struct nettrace_type *type, const struct nettrace_record *record)
{
    intake->rundown_thread = record->capture_thread;
    if (type->schema->id == RUNDOWN_IL_MAP || intake->rundown.size > PROCESS_LOG_MAX_RUNDOWN)
        return;
    uint32_t id = process_log_keep_type(intake->process->log, type);
    if (id)
        stored_append_item(&intake->rundown, id, record->payload, record->payload_size);
}

/* Loads have the payloads of their rundown events, and are kept as those: beside the ring, where none is evicted. */
static uint32_t keep_as_rundown_type(struct process_log *log, const struct nettrace_type *load)
{
    enum { METHOD_LOAD = 143, METHOD_RUNDOWN = 144, MODULE_LOAD = 152, MODULE_RUNDOWN = 154 };
    const size_t head_size = sizeof u"" CLR_PROVIDER + sizeof(uint32_t);
    int32_t id = load->schema->id;
    if ((id != METHOD_LOAD && id != MODULE_LOAD) || strcmp(load->schema->provider, CLR_PROVIDER) != 0)
        return 0;
    struct buffer metadata = {0};
    buffer_append_u32(&metadata, 0);
    buffer_append(&metadata, u"" CLR_RUNDOWN_PROVIDER, sizeof u"" CLR_RUNDOWN_PROVIDER);
    buffer_append_u32(&metadata, id == METHOD_LOAD ? METHOD_RUNDOWN : MODULE_RUNDOWN);
    buffer_append(&metadata, load->description + head_size, load->description_size - head_size);
    struct nettrace_type *type = metadata.failed ? NULL : nettrace_type_read(metadata.data, metadata.size, NULL);
    uint32_t written_as = type ? process_log_keep_type(log, type) : 0;
    nettrace_type_free(type);
    buffer_free(&metadata);
    return written_as;
}

static void take_load(struct intake *intake, struct nettrace_type *type, const struct nettrace_record *record)
{
    if (!type->written_as && !type->is_refused)
        type->is_refused = !(type->written_as = keep_as_rundown_type(intake->process->log, type));
    if (type->written_as)
        stored_append_item(&intake->loads, type->written_as, record->payload, record->payload_size);
}

/* Gives the record the ids that it has in the log. False when there is no room for its type. */
static bool add_to_log(struct intake *intake, struct nettrace_type *type, struct nettrace_record *record,
                       struct nettrace_stack *stack, int64_t time)
{
    struct traced_process *process = intake->process;
    record->capture_thread |= intake->capture_prefix;
    if (process->endpoint.has_own_pids) {
        record->thread = thread_ids_map(&process->threads, (uint32_t)record->thread, time, record->sequence == 1);
        record->payload =
            thread_ids_map_payload(&process->threads, type->schema, record->payload, record->payload_size, time);
    }
    record->type = type->written_as ? type->written_as : process_log_keep_type(process->log, type);
    if (!record->type) {
        note_loss(intake, 1, time, time);
        return false;
    }
    process_log_add(process->log, record, stack, type->role == ROLE_ROUTINE);
    process->events++;
    return true;
}

/* The runtime sweeps until it is stopped. Each thread's first stack is kept, and numbered so as to leave no gap. */
static void take_sample(struct intake *intake, struct nettrace_type *type, struct nettrace_record record,
                        struct nettrace_stack *stack, int64_t time)
{
    if (intake->sampled.count >= MAX_SAMPLED_THREADS || id_map_get(&intake->sampled, record.thread) ||
        !id_map_put(&intake->sampled, record.thread, intake))
        return;
    record.sequence = (uint32_t)intake->sampled.count;
    add_to_log(intake, type, &record, stack, time);
}

static void take_heap_event(struct intake *intake, const struct schema *type, const struct nettrace_record *record,
                            int64_t time)
{
    struct heap_walk *walk = intake->walk;
    if (strcmp(type->provider, CLR_PROVIDER) == 0 &&
        heap_graph_add(walk->graph, type->id, record->payload, record->payload_size,
                       intake->decoder.trace.pointer_size) &&
        !walk->time)
        walk->time = time;
}

/* The runtime drops an exception whose message is too long without numbering it, but still tells of its catch.
 * From .NET 9 on, so it does for `throw;`, which leaves a catch block that has not ended. */
static void pair_exceptions(struct intake *intake, enum role role, int64_t time)
{
    struct nettrace_thread *thread = intake->decoder.latest_thread;
    if (!thread)
        return;
    if (role == ROLE_THROW) {
        thread->exceptions++;
    } else if (role == ROLE_CATCH_END) {
        thread->open_catches -= thread->open_catches > 0;
    } else if (thread->exceptions) {
        thread->exceptions--;
        thread->open_catches++;
    } else if (!thread->open_catches) {
        thread->open_catches++;
        if (time > intake->began + LONGEST_UNWINDING && intake->gap_at < time - LONGEST_UNWINDING)
            note_loss(intake, 1, time, time);
    }
}

static void heed(struct intake *intake, enum role role, const struct event *event)
{
    if (role == ROLE_MESSAGE)
        complaint_note_message(intake->process, event);
    else if (role == ROLE_COUNTER)
        counter_watch_note(intake->process, event);
}

/* `watch` wants every event, so being offered does not prove that a rule reads it. */
static void note_undecoded(struct traced_process *process, const struct nettrace_type *type)
{
    const struct session_plan *plan = &process->host->plan;
    const struct provider_need *provider = needs_find_provider(plan->needs, type->schema->provider);
    if (provider && provider->tapped && !plan->watchers[SESSION_USER])
        complaint_note_undecoded(process, type->schema, type->schema->field_count > 0);
}

/* Whether the payload fits its description is checked only for an event that someone reads. */
static void offer(struct intake *intake, struct nettrace_type *type, const struct nettrace_record *record,
                  const struct nettrace_stack *stack)
{
    struct traced_process *process = intake->process;
    struct tap *tap = process->host->tap;
    bool is_unsettled = type->alternative || type->schema->field_count == 0;
    struct schema *likely =
        is_unsettled ? nettrace_type_schema(type, record->payload, record->payload_size) : type->schema;
    bool is_wanted = tap_wants(tap, likely, record->payload_size);
    if (!is_wanted && type->role != ROLE_MESSAGE && type->role != ROLE_COUNTER)
        return;
    struct schema *schema = is_unsettled ? likely : nettrace_type_schema(type, record->payload, record->payload_size);
    struct event event;
    nettrace_make_event(&intake->decoder.trace, record, schema, stack, &event);
    event.process = process->info.name;
    heed(intake, type->role, &event);
    if (is_wanted && schema == type->undecoded)
        note_undecoded(process, type);
    if (is_wanted && (schema == likely || tap_wants(tap, schema, 0)))
        tap->offer(tap, &event, true);
}

static void record_event(struct intake *intake, struct nettrace_type *type, struct nettrace_record record,
                         struct nettrace_stack *stack, int64_t time)
{
    struct traced_process *process = intake->process;
    bool is_main = intake->purpose == PURPOSE_EVENTS;
    if (is_main && type->role == ROLE_MARKER)
        argument_watch_note_marker(&process->arguments, time);
    else if (is_main && process->arguments.last_end)
        argument_watch_note_event(&process->arguments, process->host->plan.needs, type->schema, time);
    if (add_to_log(intake, type, &record, stack, time) && (is_main || type->role != ROLE_MARKER))
        offer(intake, type, &record, stack);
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
    if (!type->role && text_same(type->schema->provider, OWN_PROVIDER))
        return error_set(err, CAUSE_DAMAGED, "an event poses as one of the agent's own");
    if (time < intake->started - CLOCK_SLACK || time > intake->now + CLOCK_SLACK)
        return error_set(err, CAUSE_DAMAGED, "an event's time lies outside the session");
    if (!type->role) {
        type->role = (uint8_t)role_of(type->schema);
        argument_watch_note_type(&intake->process->arguments, type->schema);
    }
    nettrace_count(decoder, record);
    if (type->role >= ROLE_THROW)
        pair_exceptions(intake, type->role, time);

    struct nettrace_stack *stack = decoder->stacks ? nettrace_stack_of(decoder->stacks, record) : NULL;
    if (type->is_rundown && intake->has_rundown) {
        take_rundown_event(intake, type, record);
        return true;
    }
    intake->batch_cost += EVENT_COST + record->payload_size + (stack ? stack->frame_count * sizeof(uint64_t) : 0) +
                          (record->is_sorted ? THREAD_COST : 0);
    if (records(intake) && is_new(intake, type, record))
        record_event(intake, type, *record, intake->has_stacks ? stack : NULL, time);
    else if (intake->purpose == PURPOSE_METHODS)
        take_load(intake, type, record);
    else if (intake->purpose == PURPOSE_THREAD_STACKS && type->role == ROLE_SAMPLE)
        take_sample(intake, type, *record, stack, time);
    else if (intake->walk)
        take_heap_event(intake, type->schema, record, time);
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
    if (records(intake))
        process_log_add_sequence_point(intake->process->log);
    if (ok)
        intake->proven = GREATER(intake->proven, LESSER(nettrace_time(&intake->decoder.trace, ticks), intake->now));
    return ok;
}

static void keep_loads(struct intake *intake)
{
    if (intake->loads.size)
        process_log_extend_rundown(intake->process->log, &intake->loads);
    buffer_clear(&intake->loads);
}

static void take_end(struct intake *intake)
{
    const struct traced_process *process = intake->process;
    intake->has_ended = true;
    keep_loads(intake);
    if (intake->rundown.size && !process_log_keep_rundown(process->log, &intake->rundown, intake->is_rundown_whole))
        log_warning("there is no room to keep the method names of %s (pid %" PRIu32 ")", process->info.name,
                    process->info.pid);
    if (!intake->is_rundown_whole)
        process_log_warn(process->log,
                         "The method names of %s (pid %" PRIu32 ") did not fit in the %s that it could spare, so some "
                         "frames may have none.",
                         process->info.name, process->info.pid, size_text(intake->buffer_size).text);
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
    keep_loads(intake);
    report_loss(intake);
    return ok || error_wrap(err, "offset %" PRIu64 " of its stream", intake->offset);
}

void intake_free(struct intake *intake)
{
    nettrace_decoder_free(&intake->decoder);
    overlap_free(&intake->inherited);
    overlap_free(&intake->bequeathed);
    id_map_free(&intake->sampled, NULL);
    buffer_free(&intake->rundown);
    buffer_free(&intake->loads);
}
