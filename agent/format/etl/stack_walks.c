#include "format/etl/stack_walks.h"
#include "base/array.h"
#include "base/buffer.h"
#include "base/cursor.h"
#include "format/clr/layouts.h"
#include "format/etl/kernel_layouts.h"
#include <stdlib.h>

#define OWNER_SIZE 16 /* Its time, process and thread. */
#define KEY_COST 512
#define RUNTIME_STACK_ID 82
#define RUNTIME_STACK_HEADER_SIZE 8

enum { WALK_FRAMES = 32, KEY_DELETE = 35, KEY_RUNDOWN = 36, WALK_KERNEL_KEY = 37, WALK_USER_KEY = 38 };

struct meaning {
    int64_t until; /* Raw time. */
    size_t at, size;
};

/* Keys are reused, so each has a series of meanings. */
struct key {
    struct meaning *meanings;
    size_t count, capacity;
    struct buffer frames;
};

bool etl_is_stack_walk(const struct etl_record *record)
{
    return (record->opcode == WALK_FRAMES || record->opcode == WALK_KERNEL_KEY || record->opcode == WALK_USER_KEY) &&
           etl_is_stack_class(record);
}

bool etl_is_walk_of(const struct etl_record *walk, const struct etl_record *owner)
{
    return walk->payload.size >= OWNER_SIZE && (int64_t)load_u64(walk->payload.data) == owner->raw_time &&
           etl_is_stack_walk(walk) && !etl_is_stack_class(owner);
}

bool etl_is_runtime_stack(const struct etl_record *record)
{
    return record->kind == ETL_RECORD_EVENT && record->id == RUNTIME_STACK_ID &&
           record->payload.size > RUNTIME_STACK_HEADER_SIZE && clr_provider_name(&record->provider);
}

struct etl_bytes etl_runtime_stack(const struct etl_record *record)
{
    const uint8_t *payload = record->payload.data;
    uint64_t claimed = (uint64_t)load_u32(payload + 4) * record->pointer_size;
    return (struct etl_bytes){payload + RUNTIME_STACK_HEADER_SIZE,
                              (size_t)LESSER(claimed, record->payload.size - RUNTIME_STACK_HEADER_SIZE)};
}

static uint64_t take_key(struct cursor *cur, const struct etl_record *record)
{
    return record->pointer_size == 4 ? cursor_u32(cur) : cursor_u64(cur);
}

bool etl_stacks_learn(struct etl_keyed_stacks *stacks, const struct etl_record *record)
{
    if ((record->opcode != KEY_DELETE && record->opcode != KEY_RUNDOWN) || !etl_is_stack_class(record) ||
        stacks->bytes > ETL_KEYED_STACK_BYTES)
        return true;
    struct cursor cur = cursor_over(record->payload.data, record->payload.size);
    uint64_t id = take_key(&cur, record);
    struct key *key = id_map_get(&stacks->keys, id);
    if (!key) {
        if (!(key = calloc(1, sizeof *key)) || !id_map_put(&stacks->keys, id, key)) {
            free(key);
            return false;
        }
        stacks->bytes += KEY_COST;
    }
    size_t at = key->frames.size;
    buffer_append(&key->frames, cur.at, cursor_left(&cur));
    if (key->frames.failed || !ARRAY_RESERVE(key->meanings, key->capacity, key->count + 1))
        return false;
    key->meanings[key->count++] = (struct meaning){record->raw_time, at, cursor_left(&cur)};
    stacks->bytes += sizeof *key->meanings + cursor_left(&cur);
    return true;
}

static struct etl_bytes meaning_at(const struct key *key, int64_t raw_time)
{
    size_t low = 0, high = key->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (key->meanings[middle].until < raw_time)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == key->count)
        return (struct etl_bytes){0};
    return (struct etl_bytes){key->frames.data + key->meanings[low].at, key->meanings[low].size};
}

struct etl_bytes etl_stacks_find(const struct etl_keyed_stacks *stacks, const struct etl_record *walk,
                                 const struct etl_record *owner)
{
    if (!etl_is_walk_of(walk, owner))
        return (struct etl_bytes){0};
    struct cursor cur = cursor_over(walk->payload.data + OWNER_SIZE, walk->payload.size - OWNER_SIZE);
    if (walk->opcode == WALK_FRAMES)
        return (struct etl_bytes){cur.at, cursor_left(&cur)};
    const struct key *key = id_map_get(&stacks->keys, take_key(&cur, walk));
    return key ? meaning_at(key, walk->raw_time) : (struct etl_bytes){0};
}

struct etl_bytes etl_stacks_of_key(const struct etl_keyed_stacks *stacks, const struct etl_record *record)
{
    const struct key *key = id_map_get(&stacks->keys, record->stack_key);
    return key ? meaning_at(key, record->raw_time) : (struct etl_bytes){0};
}

static void free_key(void *value)
{
    struct key *key = value;
    buffer_free(&key->frames);
    free(key->meanings);
    free(key);
}

void etl_stacks_free(struct etl_keyed_stacks *stacks)
{
    id_map_free(&stacks->keys, free_key);
    stacks->bytes = 0;
}
