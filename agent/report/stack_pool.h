/* stack_pool.h: all the stacks of a page, as one tree of bounded size. No frame is dropped without a mark, and the
 * application's innermost frame outlasts the others. */
#pragma once
#include "analysis/item_set.h"
#include "analysis/symbols.h"

#define NO_STACK (-1)

struct stack_pool {
    struct item_set frames, nodes;
    struct id_map frame_of_symbol;
    size_t bytes;
};

struct stack_pool stack_pool_begin(void);
/* Returns the stack's number, or NO_STACK for an empty one. Half of the room is kept for those that are `urgent`. */
int32_t stack_pool_add(struct stack_pool *pool, struct symbol_stack stack, bool is_urgent);
/* The same for an array of names, innermost first. Of those, the application's are those that the pool has met. */
int32_t stack_pool_add_names(struct stack_pool *pool, const json_t *names);
void stack_pool_meet(struct stack_pool *pool, struct symbol_stack stack);
/* Sets "frames": [name, is the application's], and "stacks": [innermost frame, the stack of its callers]. */
bool stack_pool_describe(const struct stack_pool *pool, json_t *data);
void stack_pool_free(struct stack_pool *pool);

/* A very deep stack keeps both its ends, and the frame `own`. Returns how many frames are left out from `frame` on,
 * counting from the innermost; if any, `mark` then says so. */
#define STACK_MARK_CAPACITY 48
size_t stack_gap(size_t frame, size_t count, size_t own, char mark[STACK_MARK_CAPACITY]);
