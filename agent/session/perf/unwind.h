/* unwind.h: a thread's call stack, from its registers and a copy of its stack's top. Code from ELF files is unwound by
 * its .eh_frame, with libunwind; other code, such as .NET's, by its frame pointers. Use an unwinder from one thread at
 * a time, and with the maps of one set of files. */
#pragma once
#include "session/perf/code_map.h"

struct registers {
    uint64_t ip, sp, fp, link;
    bool knows_fp;
    bool doubts_sp; /* The frame may begin higher. */
};

struct thread_state {
    struct registers registers;
    const uint8_t *stack; /* From `sp` up. */
    size_t stack_size;
    /* The kernel's own walk along the frame pointers, from `ip`, or none. It goes on where the copy ends. */
    const uint8_t *chain;
    size_t chain_count;
};

struct unwinder;
struct unwinder *unwinder_create(void);        /* NULL when out of memory. */
void unwinder_free(struct unwinder *unwinder); /* Accepts NULL. */

/* Returns how many frames it found, innermost first. A frame pointer that is not known, as for a thread that is
 * blocked, is looked for in the stack; that reads the process's code. */
size_t unwind(struct unwinder *unwinder, struct code_map *map, const struct thread_state *state, uint64_t *frames,
              size_t capacity);

/* Reads another process's memory without stopping it, and returns how much. */
size_t read_process_memory(uint32_t pid, uint64_t address, void *out, size_t size);
