/* profile.h: an input's CPU samples, counted by process and stack. A zeroed profile is empty. */
#pragma once
#include "analysis/symbols.h"
#include "base/id_map.h"

struct profile_stack {
    uint32_t pid;
    uint64_t samples;
    int64_t cpu;
    size_t count;
    const struct symbol *frames[]; /* Innermost first. They last as long as the input. */
};

struct profile {
    struct profile_stack **stacks; /* In the order of their first samples. */
    size_t count, capacity, bytes;
    struct id_map by_hash;
    int64_t first, last;
    bool has_several_processes;
};

/* Reads the rest of the input. It fails when there is no sample. Past 256 MB, a new stack counts as one with no frames.
 * On failure too, the caller frees the profile. */
bool profile_read(struct input *input, struct profile *out, struct error *err);
void profile_free(struct profile *profile);
