/* methods.h: the names of one .NET process's code, learnt from its method load and rundown events.
 * A zeroed table is empty. It holds at most 64 MB; later methods stay unknown. */
#pragma once
#include "base/buffer.h"
#include "event/event.h"

struct clr_method {
    uint64_t start;
    uint32_t size, name_at;
};

struct clr_methods {
    struct clr_method *items;
    size_t count, capacity;
    struct buffer names, scratch;
    bool is_sorted;
};

/* Whether events of this type, as clr_describe gives it, name a method. */
bool clr_names_a_method(const struct schema *schema);
/* Takes an event of such a type. False when out of memory. */
bool clr_methods_learn(struct clr_methods *methods, const struct event *event);
/* The same for a Universal.System/ProcessSymbol event, which names native code too. */
bool clr_methods_learn_symbol(struct clr_methods *methods, const struct event *event);
size_t clr_methods_footprint(const struct clr_methods *methods);
/* Appends "Namespace.Type.Method". False when no known method holds the address. */
bool clr_methods_name(struct clr_methods *methods, uint64_t address, struct buffer *out);
void clr_methods_free(struct clr_methods *methods);
