#include "analysis/unfreed.h"

#include <stdlib.h>
#include <string.h>

#define HEAP_EVENTS "kernel/Heap/"
#define MOST_SITES 50000
#define MOST_BLOCKS 2000000
#define MOST_BYTES ((int64_t)1 << 40) /* In a block, so that no sum overflows. */

struct site {
    struct record record;
    int64_t blocks, bytes;
};

struct block {
    struct site *site;
    uint64_t heap;
    int64_t bytes;
};

/* Addresses and handles mean something only within a process. */
static uint64_t key_of(const struct event *event, const char *field)
{
    int64_t value = 0;
    event_integer(event, field, &value);
    return key_with_number(key_with_number(0, event->pid), (uint64_t)value);
}

static void release(struct block *block)
{
    if (block) {
        block->site->blocks--;
        block->site->bytes -= block->bytes;
    }
    free(block);
}

static bool release_with_heap(void *value, void *heap)
{
    bool is_in_it = ((struct block *)value)->heap == *(uint64_t *)heap;
    if (is_in_it)
        release(value);
    return is_in_it;
}

static struct site *site_of(struct unfreed *self, struct model *model, const struct event *event)
{
    struct symbol_stack stack = symbols_stack(model->walker->input, event);
    uint64_t key = key_with_number(0, event->pid);
    for (size_t i = 0; i < stack.count; i++)
        key = key_with_number(key, stack.frames[i]->id);
    struct site *site = id_map_get(&self->sites, key);
    if (site || self->sites.count == MOST_SITES || !(site = calloc(1, sizeof *site)))
        return site;
    if (!id_map_put(&self->sites, key, site)) {
        free(site);
        return NULL;
    }
    site->record = (struct record){.kind = "unfreed", .start = event->time, .pid = event->pid};
    record_set_stack(&site->record, &model->stacks, stack);
    return site;
}

static void allocate(struct unfreed *self, struct model *model, const struct event *event, const char *address,
                     const char *size)
{
    int64_t bytes;
    uint64_t key = key_of(event, address);
    release(id_map_remove(&self->blocks, key)); /* Its release was lost. */
    if (!event_integer(event, size, &bytes) || bytes < 0 || bytes > MOST_BYTES)
        return;
    struct site *site = self->blocks.count < MOST_BLOCKS ? site_of(self, model, event) : NULL;
    struct block *block = site ? malloc(sizeof *block) : NULL;
    if (!block || !id_map_put(&self->blocks, key, block)) {
        model->piles[PILE_UNFREED].has_overflowed = true;
        free(block);
        return;
    }
    *block = (struct block){site, key_of(event, "HeapHandle"), bytes};
    site->blocks++;
    site->bytes += bytes;
    site->record.end = event->time;
}

void unfreed_take(struct unfreed *self, struct model *model, const struct event *event, const struct event_type *type)
{
    if (strncmp(type->name, HEAP_EVENTS, strlen(HEAP_EVENTS)) != 0)
        return;
    const char *name = type->name + strlen(HEAP_EVENTS);
    if (strcmp(name, "Alloc") == 0) {
        allocate(self, model, event, "AllocAddress", "AllocSize");
    } else if (strcmp(name, "ReAlloc") == 0) {
        release(id_map_remove(&self->blocks, key_of(event, "OldAllocAddress")));
        allocate(self, model, event, "NewAllocAddress", "NewAllocSize");
    } else if (strcmp(name, "Free") == 0) {
        release(id_map_remove(&self->blocks, key_of(event, "FreeAddress")));
    } else if (strcmp(name, "Destroy") == 0) {
        uint64_t heap = key_of(event, "HeapHandle");
        id_map_sweep(&self->blocks, release_with_heap, &heap);
    }
}

void unfreed_finish(struct unfreed *self, struct model *model)
{
    struct site *site;
    for (size_t position = 0; (site = id_map_next(&self->sites, &position, NULL));) {
        if (site->bytes == 0) {
            record_free(&site->record);
            continue;
        }
        site->record.weight = (double)site->bytes;
        site->record.fields = json_pack("{sI}", "blocks", (json_int_t)site->blocks);
        pile_offer(&model->piles[PILE_UNFREED], site->bytes, &site->record);
    }
    id_map_free(&self->blocks, free);
    id_map_free(&self->sites, free);
}
