#include "report/stack_pool.h"
#include "analysis/field_text.h"
#include "base/array.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include <stdio.h>

#define INNER_FRAMES 200
#define OUTER_FRAMES 56
#define MOST_KEPT (INNER_FRAMES + OUTER_FRAMES + 3)
#define FRAME_CAPACITY 300
/* Of the page. Past the first, a new stack keeps one frame; past the second, none. */
#define WHOLE_STACK_BYTES (2 * MEGABYTE)
#define MAX_BYTES (WHOLE_STACK_BYTES + WHOLE_STACK_BYTES / 4)
#define BYTES_PER_ITEM 14
#define NO_ROOM "(frames left out, for lack of room)"

struct frame {
    int32_t number;
    bool is_own;
    char name[FRAME_CAPACITY];
};

struct node {
    int32_t number, frame, callers;
};

struct wanted_frame {
    const char *name;
    const struct symbol *symbol; /* NULL where only the name is known. */
};

size_t stack_gap(size_t frame, size_t count, size_t own, char mark[STACK_MARK_CAPACITY])
{
    if (frame < INNER_FRAMES || frame == own || frame + OUTER_FRAMES >= count)
        return 0;
    size_t gap = (own > frame ? LESSER(own, count - OUTER_FRAMES) : count - OUTER_FRAMES) - frame;
    snprintf(mark, STACK_MARK_CAPACITY, "(%u frames left out)", (unsigned)gap);
    return gap > 1 ? gap : 0;
}

static struct frame *find_frame(struct stack_pool *pool, struct wanted_frame wanted, size_t room)
{
    struct frame *frame = wanted.symbol ? id_map_get(&pool->frame_of_symbol, wanted.symbol->id) : NULL;
    if (frame)
        return frame;
    uint64_t key = key_with_text(0, wanted.name);
    frame = item_set_find(&pool->frames, key);
    if (!frame && pool->bytes < room && (frame = item_set_add(&pool->frames, key))) {
        frame->number = (int32_t)pool->frames.count - 1;
        text_extend(frame->name, sizeof frame->name, wanted.name);
        pool->bytes += BYTES_PER_ITEM;
        for (const char *at = frame->name; *at; at++)
            pool->bytes += strchr("<\"\\", *at) || (unsigned char)*at < ' ' ? strlen("\\u003c") : 1;
    }
    if (frame && wanted.symbol && id_map_put(&pool->frame_of_symbol, wanted.symbol->id, frame))
        frame->is_own |= wanted.symbol->is_application;
    return frame;
}

/* `frames` has the innermost first. NO_STACK when they do not fit. */
static int32_t find_stack(struct stack_pool *pool, const struct wanted_frame *frames, size_t count, size_t room)
{
    int32_t callers = NO_STACK;
    while (count-- > 0) {
        const struct frame *frame = find_frame(pool, frames[count], room);
        if (!frame)
            return NO_STACK;
        uint64_t key = (uint64_t)(uint32_t)callers << 32 | (uint32_t)frame->number;
        struct node *node = item_set_find(&pool->nodes, key);
        if (!node && pool->bytes < room && (node = item_set_add(&pool->nodes, key))) {
            *node = (struct node){(int32_t)pool->nodes.count - 1, frame->number, callers};
            pool->bytes += BYTES_PER_ITEM;
        }
        if (!node)
            return NO_STACK;
        callers = node->number;
    }
    return callers;
}

struct stack_pool stack_pool_begin(void)
{
    return (struct stack_pool){.frames = ITEM_SET_OF(struct frame, MAX_BYTES),
                               .nodes = ITEM_SET_OF(struct node, MAX_BYTES)};
}

/* A stack in either form. */
struct wanted_stack {
    struct symbol_stack symbols;
    const json_t *names; /* NULL where there are symbols. */
};

static struct wanted_frame frame_at(const struct wanted_stack *stack, size_t index)
{
    if (!stack->names)
        return (struct wanted_frame){stack->symbols.frames[index]->name, stack->symbols.frames[index]};
    const char *name = json_string_value(json_array_get(stack->names, index));
    return (struct wanted_frame){name ? name : "", NULL};
}

static bool is_own(struct stack_pool *pool, struct wanted_frame wanted)
{
    const struct frame *met = wanted.symbol ? NULL : find_frame(pool, wanted, 0);
    return wanted.symbol ? wanted.symbol->is_application : met && met->is_own;
}

static int32_t add(struct stack_pool *pool, const struct wanted_stack *stack, size_t depth, size_t room)
{
    if (depth == 0)
        return NO_STACK;
    size_t own = 0, count = 0, gaps = 0;
    while (own < depth && !is_own(pool, frame_at(stack, own)))
        own++;
    struct wanted_frame frames[MOST_KEPT];
    char marks[3][STACK_MARK_CAPACITY];
    for (size_t i = 0; i < depth;) {
        size_t gap = stack_gap(i, depth, own, marks[gaps]);
        frames[count++] = gap ? (struct wanted_frame){marks[gaps++], NULL} : frame_at(stack, i);
        i += GREATER(gap, 1);
    }
    const struct wanted_frame least[] = {frame_at(stack, own < depth ? own : 0), {NO_ROOM, NULL}};
    int32_t found = find_stack(pool, frames, count, room);
    if (found == NO_STACK)
        found = find_stack(pool, least, COUNT_OF(least), MAX_BYTES);
    return found == NO_STACK ? find_stack(pool, least + 1, 1, SIZE_MAX) : found;
}

int32_t stack_pool_add(struct stack_pool *pool, struct symbol_stack stack, bool is_urgent)
{
    return add(pool, &(struct wanted_stack){.symbols = stack}, stack.count, WHOLE_STACK_BYTES / (is_urgent ? 1 : 2));
}

int32_t stack_pool_add_names(struct stack_pool *pool, const json_t *names)
{
    return add(pool, &(struct wanted_stack){.names = names}, json_array_size(names), MAX_BYTES);
}

void stack_pool_meet(struct stack_pool *pool, struct symbol_stack stack)
{
    for (size_t i = 0; i < stack.count; i++)
        if (stack.frames[i]->is_application)
            find_frame(pool, (struct wanted_frame){stack.frames[i]->name, stack.frames[i]}, WHOLE_STACK_BYTES);
}

bool stack_pool_describe(const struct stack_pool *pool, json_t *data)
{
    json_t *frames = json_array(), *stacks = json_array();
    int failures = 0;
    for (size_t i = 0; i < pool->frames.count; i++) {
        const struct frame *frame = pool->frames.items[i];
        failures |= json_array_append_new(frames, json_pack("[oi]", json_repaired_string(frame->name), frame->is_own));
    }
    for (size_t i = 0; i < pool->nodes.count; i++) {
        const struct node *node = pool->nodes.items[i];
        failures |= json_array_append_new(stacks, json_pack("[ii]", node->frame, node->callers));
    }
    return json_object_update_new(data, json_pack("{so so}", "frames", frames, "stacks", stacks)) == 0 && !failures;
}

void stack_pool_free(struct stack_pool *pool)
{
    item_set_free(&pool->frames);
    item_set_free(&pool->nodes);
    id_map_free(&pool->frame_of_symbol, NULL);
}
