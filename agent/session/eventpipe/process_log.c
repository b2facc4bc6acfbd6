#include "session/eventpipe/process_log.h"
#include "base/array.h"
#include "session/feed.h"
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#define MAX_DESCRIPTION (2 * MEGABYTE)
#define MAX_STACK_SIZE (sizeof(uint32_t) + NETTRACE_MAX_FRAMES * sizeof(uint64_t))
#define MAX_BLOCKS_SIZE (RING_MAX_CHUNK - MAX_STACK_SIZE - 2 * (size_t)NETTRACE_RECORD_OVERHEAD)
#define STACK_BLOCK_HEADER_SIZE 8
#define SEQUENCE_ENTRY_SIZE 12
#define MAX_THREAD_ENDS_SIZE (RING_MAX_CHUNK / 2)
/* Ids start again only now and then, so that a sequence point lost with its chunk hardly ever confuses two stacks. */
#define STACK_IDS_WORTH_RESTARTING (1u << 20)

struct process_log {
    struct metadata_store *store;
    uint32_t stream;
    struct nettrace_trace trace;
    struct id_map type_ids; /* By the hash of a description. */
    size_t description_size, rundown_size;
    uint64_t process_hash; /* Of the latest STORED_PROCESS. */
    uint64_t rundown_hash;
    uint64_t last_sequence, newest_ticks, capture_thread;

    /* The chunk in the making. */
    struct nettrace_block events;
    struct buffer stacks, thread_ends, chunk;
    uint32_t first_stack, stack_count;
    uint64_t retired_stacks; /* The ids used before they last started again. */
    uint64_t lost;
    bool is_routine;
};

struct process_log *process_log_open(struct metadata_store *store)
{
    struct process_log *log = malloc(sizeof *log);
    if (log)
        *log = (struct process_log){.store = store, .stream = ++store->stream_count, .first_stack = 1};
    return log;
}

void process_log_close(struct process_log *log)
{
    if (!log)
        return;
    if (log->description_size)
        metadata_store_retire(log->store, log->stream, log->last_sequence, log->rundown_size > 0);
    id_map_free(&log->type_ids, free);
    buffer_free(&log->events.body);
    buffer_free(&log->stacks);
    buffer_free(&log->thread_ends);
    buffer_free(&log->chunk);
    free(log);
}

/* Frees the content. */
static bool keep_description(struct process_log *log, enum stored_description kind, struct buffer *content)
{
    struct buffer item = {.failed = content->failed};
    stored_append_item(&item, kind, content->data, content->size);
    bool kept = metadata_store_append(log->store, log->stream, STORED_DESCRIPTION, &item);
    log->description_size += kept ? item.size : 0;
    buffer_free(&item);
    buffer_free(content);
    return kept;
}

bool process_log_describe(struct process_log *log, const struct nettrace_trace *trace, const char *name)
{
    if (log->description_size > MAX_DESCRIPTION)
        return true;
    log->trace = *trace;
    struct buffer content = {0};
    buffer_append_u32(&content, STORED_VERSION);
    buffer_append_u32(&content, trace->pid);
    buffer_append_u32(&content, trace->pointer_size);
    buffer_append_u32(&content, trace->processors);
    buffer_append_u64(&content, (uint64_t)(trace->sync_time - trace->sync_ticks));
    buffer_append(&content, name, strlen(name) + 1);
    /* Sessions come and go for months, and each saying the same again would leave no room for types. */
    uint64_t hash = XXH3_64bits(content.data, content.size);
    bool is_kept = hash == log->process_hash || keep_description(log, STORED_PROCESS, &content);
    if (is_kept)
        log->process_hash = hash;
    buffer_free(&content);
    return is_kept;
}

static uint32_t keep_new_type(struct process_log *log, const struct nettrace_type *type, uint64_t hash)
{
    uint32_t *id = log->description_size + type->description_size <= MAX_DESCRIPTION ? malloc(sizeof *id) : NULL;
    if (!id || !id_map_put(&log->type_ids, hash, id)) {
        free(id);
        return 0;
    }
    *id = (uint32_t)log->type_ids.count;
    struct buffer content = {0};
    buffer_append_u32(&content, *id);
    buffer_append(&content, type->description, type->description_size);
    if (keep_description(log, STORED_TYPE, &content))
        return *id;
    free(id_map_remove(&log->type_ids, hash));
    return 0;
}

uint32_t process_log_keep_type(struct process_log *log, struct nettrace_type *type)
{
    if (!type->written_as && !type->is_refused) {
        uint64_t hash = XXH3_64bits(type->description, type->description_size);
        const uint32_t *known = id_map_get(&log->type_ids, hash);
        type->written_as = known ? *known : keep_new_type(log, type, hash);
        type->is_refused = !type->written_as;
    }
    return type->written_as;
}

static void begin_chunk(struct process_log *log)
{
    buffer_clear(&log->chunk);
    buffer_append_u64(&log->chunk, log->lost);
    log->lost = 0;
}

static void append_chunk(struct process_log *log, struct ring_chunk chunk)
{
    chunk.kind = FEED_EVENTPIPE;
    chunk.stream = log->stream;
    /* The ring counts a chunk that is too large as lost, which is also right for one that could not be made. */
    chunk.size = (uint32_t)(log->chunk.failed ? RING_MAX_CHUNK + 1 : log->chunk.size);
    ring_append(log->store->ring, &chunk, log->chunk.data);
    log->last_sequence = GREATER(log->last_sequence, chunk.sequence);
}

void process_log_flush(struct process_log *log)
{
    if (log->events.count == 0)
        return;
    begin_chunk(log);
    buffer_append_u32(&log->chunk, log->stack_count ? (uint32_t)(STACK_BLOCK_HEADER_SIZE + log->stacks.size) : 0);
    if (log->stack_count) {
        buffer_append_u32(&log->chunk, log->first_stack);
        buffer_append_u32(&log->chunk, log->stack_count);
        buffer_append(&log->chunk, log->stacks.data, log->stacks.size);
    }
    buffer_append(&log->chunk, log->events.body.data, log->events.body.size);
    log->chunk.failed |= log->stacks.failed || log->events.body.failed;
    append_chunk(log, (struct ring_chunk){.tag = STORED_EVENTS,
                                          .is_routine = log->is_routine,
                                          .events = log->events.count,
                                          .first = nettrace_time(&log->trace, log->events.first_ticks),
                                          .last = nettrace_time(&log->trace, log->events.last_ticks)});
    log->newest_ticks = GREATER(log->newest_ticks, log->events.last_ticks);
    log->first_stack += log->stack_count;
    log->stack_count = 0;
    buffer_clear(&log->stacks);
    nettrace_block_clear(&log->events);
}

bool process_log_is_congested(const struct process_log *log)
{
    return ring_is_congested(log->store->ring);
}

static uint32_t add_stack(struct process_log *log, struct nettrace_stack *stack)
{
    if (stack->written_as < log->retired_stacks + log->first_stack) {
        stack->written_as = log->retired_stacks + log->first_stack + log->stack_count++;
        buffer_append_u32(&log->stacks, stack->frame_count * log->trace.pointer_size);
        for (size_t i = 0; i < stack->frame_count; i++)
            buffer_append(&log->stacks, &stack->frames[i], log->trace.pointer_size);
    }
    return (uint32_t)(stack->written_as - log->retired_stacks);
}

void process_log_add(struct process_log *log, struct nettrace_record *record, struct nettrace_stack *stack,
                     bool is_routine)
{
    /* Microsoft's reader notices a change of thread only at a sorted event, and that one may have been left out. */
    record->is_sorted |= record->capture_thread != log->capture_thread;
    log->capture_thread = record->capture_thread;
    if (log->events.body.size + log->stacks.size + record->payload_size > MAX_BLOCKS_SIZE)
        process_log_flush(log);
    record->stack = stack ? add_stack(log, stack) : 0;
    log->is_routine = is_routine && (log->is_routine || !log->events.count);
    nettrace_block_add(&log->events, record);
}

void process_log_count_loss(struct process_log *log, uint32_t count)
{
    log->lost += count;
}

void process_log_end_thread_at(struct process_log *log, uint64_t capture_thread, uint32_t sequence)
{
    if (log->thread_ends.size > MAX_THREAD_ENDS_SIZE)
        return;
    buffer_append_u64(&log->thread_ends, capture_thread);
    buffer_append_u32(&log->thread_ends, sequence);
}

void process_log_add_sequence_point(struct process_log *log)
{
    process_log_flush(log);
    if (!log->newest_ticks && !log->lost)
        return;
    uint32_t count = (uint32_t)(log->thread_ends.size / SEQUENCE_ENTRY_SIZE);
    begin_chunk(log);
    buffer_append_u64(&log->chunk, log->newest_ticks + 1);
    buffer_append_u32(&log->chunk, count);
    buffer_append(&log->chunk, log->thread_ends.data, (size_t)count * SEQUENCE_ENTRY_SIZE);
    buffer_clear(&log->thread_ends);
    append_chunk(log, (struct ring_chunk){.tag = STORED_SEQUENCE_POINT, .is_routine = true});
    if (log->first_stack > STACK_IDS_WORTH_RESTARTING) {
        log->retired_stacks += log->first_stack;
        log->first_stack = 1;
    }
}

void process_log_warn(struct process_log *log, const char *format, ...)
{
    char sentence[2 * sizeof(struct error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);

    process_log_flush(log);
    begin_chunk(log);
    buffer_append(&log->chunk, sentence, strlen(sentence) + 1);
    append_chunk(log, (struct ring_chunk){.tag = STORED_WARNING});
}

bool process_log_extend_rundown(struct process_log *log, const struct buffer *items)
{
    bool kept = log->rundown_size + items->size <= PROCESS_LOG_MAX_RUNDOWN &&
                metadata_store_append(log->store, log->stream, STORED_RUNDOWN, items);
    log->rundown_size += kept ? items->size : 0;
    return kept;
}

bool process_log_keep_rundown(struct process_log *log, const struct buffer *items, bool is_whole)
{
    if (!is_whole && items->size < log->rundown_size)
        return true;
    uint64_t hash = XXH3_64bits(items->data, items->size);
    bool kept = (hash == log->rundown_hash && items->size == log->rundown_size) ||
                metadata_store_replace(log->store, log->stream, STORED_RUNDOWN, items);
    if (kept) {
        log->rundown_size = items->size;
        log->rundown_hash = hash;
    }
    return kept;
}
