#include "format/nettrace/decoder.h"
#include "base/array.h"
#include "base/units.h"
#include <inttypes.h>
#include <stdlib.h>

#define MAX_TYPES_FOOTPRINT (16 * MEGABYTE)
/* The runtime makes a sequence point for every 10 MB of events and stacks. */
#define MAX_STACKS_FOOTPRINT (32 * MEGABYTE)
#define STACK_BOOKKEEPING 64
#define MAX_THREADS 65536
#define THREADS_WORTH_SWEEPING 1024
#define SEQUENCE_ENTRY_SIZE 12

bool nettrace_adopt_type(struct nettrace_decoder *decoder, struct nettrace_type *type, struct error *err)
{
    if (id_map_get(&decoder->types, type->id)) {
        error_set(err, CAUSE_DAMAGED, "event type %" PRIu32 " is described twice", type->id);
    } else if (decoder->types_footprint + type->footprint > MAX_TYPES_FOOTPRINT) {
        error_set(err, CAUSE_DAMAGED, "its event types take more than %s", size_text(MAX_TYPES_FOOTPRINT).text);
    } else if (!id_map_put(&decoder->types, type->id, type)) {
        error_no_memory(err);
    } else {
        decoder->types_footprint += type->footprint;
        return true;
    }
    nettrace_type_free(type);
    return false;
}

bool nettrace_decode_metadata(struct nettrace_decoder *decoder, const struct nettrace_object *block, struct error *err)
{
    struct nettrace_records records = nettrace_records_over(block->body, block->size);
    bool ok = true;
    while (nettrace_records_next(&records)) {
        struct nettrace_type *type = nettrace_type_read(records.current.payload, records.current.payload_size, err);
        ok = type && nettrace_adopt_type(decoder, type, err) && ok;
    }
    return records.rest.failed ? error_set(err, CAUSE_DAMAGED, "a metadata block is garbled") : ok;
}

static bool add_stack(struct nettrace_decoder *decoder, uint32_t id, const uint8_t *addresses, size_t size,
                      struct error *err)
{
    size_t pointer_size = decoder->trace.pointer_size, count = LESSER(size / pointer_size, NETTRACE_MAX_FRAMES);
    if (count == 0)
        return true;
    if (!decoder->stacks) {
        if (!(decoder->stacks = calloc(1, sizeof *decoder->stacks)))
            return error_no_memory(err);
        decoder->stacks->references = 1;
    }
    if ((decoder->stacks->footprint += STACK_BOOKKEEPING + count * sizeof(uint64_t)) > MAX_STACKS_FOOTPRINT)
        return error_set(err, CAUSE_DAMAGED, "it has more than %s of stacks between two sequence points",
                         size_text(MAX_STACKS_FOOTPRINT).text);

    struct nettrace_stack *replaced = id_map_get(&decoder->stacks->by_id, id);
    struct nettrace_stack *stack = calloc(1, sizeof *stack + count * sizeof(uint64_t));
    if (!stack || !id_map_put(&decoder->stacks->by_id, id, stack)) {
        free(stack);
        return error_no_memory(err);
    }
    free(replaced);
    stack->frame_count = (uint16_t)count;
    for (size_t i = 0; i < count; i++)
        memcpy(&stack->frames[i], addresses + i * pointer_size, pointer_size);
    return true;
}

bool nettrace_decode_stacks(struct nettrace_decoder *decoder, const struct nettrace_object *block, struct error *err)
{
    struct cursor cur = cursor_over(block->body, block->size);
    uint32_t id = cursor_u32(&cur);
    for (uint32_t left = cursor_u32(&cur); left > 0 && !cur.failed; left--) {
        uint32_t size = cursor_u32(&cur);
        const uint8_t *addresses = cursor_take(&cur, size);
        if (addresses && !add_stack(decoder, id++, addresses, size, err))
            return false;
    }
    return !cur.failed || error_set(err, CAUSE_DAMAGED, "a stack block is garbled");
}

struct nettrace_stack *nettrace_stack_of(const struct nettrace_stacks *stacks, const struct nettrace_record *record)
{
    return stacks ? id_map_get(&stacks->by_id, record->stack) : NULL;
}

void nettrace_stacks_release(struct nettrace_stacks *stacks)
{
    if (!stacks || --stacks->references > 0)
        return;
    id_map_free(&stacks->by_id, free);
    free(stacks);
}

/* NULL past the limit, where a thread's loss goes uncounted. */
static struct nettrace_thread *find_thread(struct nettrace_decoder *decoder, uint64_t id, uint32_t sent)
{
    struct nettrace_thread *thread = id_map_get(&decoder->threads, id);
    if (thread || decoder->threads.count >= MAX_THREADS)
        return thread;
    thread = malloc(sizeof *thread);
    if (!thread || !id_map_put(&decoder->threads, id, thread)) {
        free(thread);
        return NULL;
    }
    *thread = (struct nettrace_thread){.id = id, .sequence = decoder->is_from_start ? 0 : sent};
    return thread;
}

/* `sent` is how many events the thread had numbered by then. Numbers wrap, and start again when a tid is reused. */
static inline void check_count(struct nettrace_decoder *decoder, struct nettrace_thread *thread, uint32_t sent,
                               uint64_t ticks)
{
    uint32_t missing = sent - thread->sequence;
    if (missing == 0 || missing > INT32_MAX || sent == 0)
        return;
    thread->sequence = sent;
    if (decoder->on_gap)
        decoder->on_gap(decoder, &(struct nettrace_gap){thread->id, missing, sent, thread->ticks, ticks});
}

struct nettrace_thread *nettrace_check_thread(struct nettrace_decoder *decoder, uint64_t id, uint32_t sent,
                                              uint64_t ticks)
{
    struct nettrace_thread *thread = find_thread(decoder, id, sent);
    if (thread)
        check_count(decoder, thread, sent, ticks);
    return thread;
}

void nettrace_count(struct nettrace_decoder *decoder, const struct nettrace_record *record)
{
    if (!decoder->latest_thread || decoder->latest_thread->id != record->capture_thread)
        decoder->latest_thread = find_thread(decoder, record->capture_thread, record->sequence - 1);
    struct nettrace_thread *thread = decoder->latest_thread;
    if (!thread)
        return;
    check_count(decoder, thread, record->sequence - 1, record->ticks);
    thread->sequence = record->sequence;
    thread->ticks = record->ticks;
}

static bool drop_unlisted(void *value, void *context)
{
    (void)context;
    struct nettrace_thread *thread = value;
    bool has_ended = !thread->is_listed;
    thread->is_listed = false;
    if (has_ended)
        free(thread);
    return has_ended;
}

bool nettrace_decode_sequence_point(struct nettrace_decoder *decoder, const struct nettrace_object *block,
                                    uint64_t *ticks, struct error *err)
{
    nettrace_stacks_release(decoder->stacks);
    decoder->stacks = NULL;

    struct cursor cur = cursor_over(block->body, block->size);
    *ticks = cursor_u64(&cur);
    uint32_t count = cursor_u32(&cur);
    if (cur.failed || count > cursor_left(&cur) / SEQUENCE_ENTRY_SIZE)
        return error_set(err, CAUSE_DAMAGED, "a sequence point is garbled");
    bool sweeps = decoder->threads.count > (decoder->is_from_start ? THREADS_WORTH_SWEEPING : MAX_THREADS / 2);
    for (; count > 0; count--) {
        uint64_t id = cursor_u64(&cur);
        uint32_t sent = cursor_u32(&cur);
        struct nettrace_thread *thread = nettrace_check_thread(decoder, id, sent, *ticks);
        if (thread)
            thread->is_listed = sweeps;
    }
    if (sweeps)
        id_map_sweep(&decoder->threads, drop_unlisted, NULL);
    decoder->latest_thread = NULL;
    return true;
}

void nettrace_decoder_free(struct nettrace_decoder *decoder)
{
    id_map_free(&decoder->types, nettrace_type_free);
    id_map_free(&decoder->threads, free);
    nettrace_stacks_release(decoder->stacks);
    *decoder = (struct nettrace_decoder){0};
}

static const struct guid *unless_zero(const struct guid *guid)
{
    return (load_u64(guid->bytes) | load_u64(guid->bytes + 8)) ? guid : NULL;
}

void nettrace_make_event(const struct nettrace_trace *trace, const struct nettrace_record *record,
                         struct schema *schema, const struct nettrace_stack *stack, struct event *out)
{
    *out = (struct event){
        .time = nettrace_time(trace, record->ticks),
        .schema = schema,
        .payload = record->payload,
        .payload_size = record->payload_size,
        .pid = trace->pid,
        .tid = (uint32_t)record->thread,
        .cpu = record->processor, /* All ones where the runtime does not know. */
        .session = SESSION_USER,
        .pointer_size = (uint8_t)trace->pointer_size,
        .frame_count = stack ? stack->frame_count : 0,
        .frames = stack ? stack->frames : NULL,
        .activity = unless_zero(&record->activity),
        .related = unless_zero(&record->related),
    };
}
