#include "lua/inbox.h"
#include "base/array.h"
#include <stdlib.h>
#include <string.h>

#define BLOCK_SIZE ((size_t)64 << 10)
#define MOST_SPARE_BLOCKS 64

/* Events lie one after another in blocks, so that running them reads memory in order. */
struct inbox_block {
    struct inbox_block *next_spare;
    size_t used, capacity, held;
};

static void release_block(struct inbox *inbox, struct inbox_block *block)
{
    if (block->capacity != BLOCK_SIZE || inbox->spare_count == MOST_SPARE_BLOCKS) {
        free(block);
        return;
    }
    block->next_spare = inbox->spare;
    inbox->spare = block;
    inbox->spare_count++;
}

static struct inbox_block *take_block(struct inbox *inbox, size_t capacity)
{
    struct inbox_block *block = capacity == BLOCK_SIZE ? inbox->spare : NULL;
    if (block) {
        inbox->spare = block->next_spare;
        inbox->spare_count--;
    } else if (!(block = malloc(capacity))) {
        return NULL;
    }
    *block = (struct inbox_block){.used = sizeof *block, .capacity = capacity};
    return block;
}

static struct inbox_block *block_with_room(struct inbox *inbox, size_t size, int64_t time)
{
    if (size > BLOCK_SIZE / 8 || time > inbox->horizon)
        return take_block(inbox, sizeof(struct inbox_block) + size);
    if (!inbox->filling || inbox->filling->used + size > BLOCK_SIZE)
        inbox->filling = take_block(inbox, BLOCK_SIZE);
    return inbox->filling;
}

static bool precedes(const struct held_event *a, const struct held_event *b)
{
    return a->time != b->time ? a->time < b->time : a->arrival < b->arrival;
}

static void start_run(struct inbox *inbox, struct held_event *event)
{
    size_t at = inbox->run_count++;
    for (; at > 0 && precedes(event, inbox->runs[(at - 1) / 2]); at = (at - 1) / 2)
        inbox->runs[at] = inbox->runs[(at - 1) / 2];
    inbox->runs[at] = event;
}

bool inbox_add(struct inbox *inbox, int64_t time, struct schema *schema, const uint8_t *body, size_t size)
{
    bool continues_run = inbox->last && inbox->last->time <= time;
    if (!continues_run && !ARRAY_RESERVE(inbox->runs, inbox->run_capacity, inbox->run_count + 1))
        return false;
    size_t alignment = _Alignof(struct held_event);
    size_t footprint = sizeof(struct held_event) + (size + alignment - 1) / alignment * alignment;
    struct inbox_block *block = block_with_room(inbox, footprint, time);
    if (!block)
        return false;

    struct held_event *event = (void *)((char *)block + block->used);
    *event = (struct held_event){
        NULL, time, inbox->arrivals++, schema_retain(schema), (uint32_t)size, (uint32_t)block->used};
    memcpy(event->body, body, size);
    block->used += footprint;
    block->held++;
    if (continues_run)
        inbox->last->next = event;
    else
        start_run(inbox, event);
    inbox->last = event;
    return true;
}

static void replace_first_run(struct inbox *inbox, struct held_event *head)
{
    size_t at = 0;
    for (size_t child = 1; child < inbox->run_count; child = 2 * at + 1) {
        if (child + 1 < inbox->run_count && precedes(inbox->runs[child + 1], inbox->runs[child]))
            child++;
        if (!precedes(inbox->runs[child], head))
            break;
        inbox->runs[at] = inbox->runs[child];
        at = child;
    }
    inbox->runs[at] = head;
}

void inbox_drop_first(struct inbox *inbox)
{
    struct held_event *event = inbox->runs[0];
    replace_first_run(inbox, event->next ? event->next : inbox->runs[--inbox->run_count]);
    if (inbox->last == event)
        inbox->last = NULL;
    schema_release(event->schema);

    struct inbox_block *block = (void *)((char *)event - event->offset);
    if (--block->held > 0)
        return;
    if (inbox->filling == block)
        inbox->filling = NULL;
    release_block(inbox, block);
}

void inbox_free(struct inbox *inbox)
{
    while (inbox->run_count)
        inbox_drop_first(inbox);
    while (inbox->spare)
        free(take_block(inbox, BLOCK_SIZE));
    free(inbox->runs);
    *inbox = (struct inbox){0};
}
