/* kallsyms.h: the kernel's functions by address, from text in the form of /proc/kallsyms. A zeroed table is empty. */
#pragma once
#include "base/buffer.h"

struct kernel_symbol {
    uint64_t address;
    const char *name; /* In the parsed text, and not NUL-ended. */
    uint32_t name_size;
    bool is_used;
};

struct kallsyms {
    struct kernel_symbol *symbols;
    size_t count, capacity;
};

/* `text` must outlive the table. Data, and addresses that the kernel hid, are left out. False when out of memory. */
bool kallsyms_parse(const char *text, struct kallsyms *out);
/* The function that holds the address, or NULL. */
struct kernel_symbol *kallsyms_find(const struct kallsyms *table, uint64_t address);
/* Appends the used symbols, each with the one after it, which tells a reader where it ends. */
void kallsyms_store_used(const struct kallsyms *table, struct buffer *out);
void kallsyms_free(struct kallsyms *table);
