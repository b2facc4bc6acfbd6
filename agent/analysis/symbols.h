/* symbols.h: one table of processes and their code for a whole input, whichever of its logs tells of them. So a CPU
 * sample gets .NET names from the rundown beside it. The table is read at first use, and lasts as long as the input.
 * It is bounded: code past the bound, or when memory runs out, stays unnamed. */
#pragma once
#include "snapshot/input.h"

enum symbol_kind { SYMBOL_UNKNOWN, SYMBOL_MANAGED, SYMBOL_NATIVE, SYMBOL_KERNEL };

/* One function. All tiers of a method, in all processes, give the same pointer. Texts are valid UTF-8, never NULL. */
struct symbol {
    uint32_t id; /* Counts from 1 within the input. */
    enum symbol_kind kind;
    bool is_application;    /* Not the framework's, a well-known library's, the system's or the kernel's. */
    const char *name;       /* As people wrote it: Acme.Orders.Load. Else MODULE+0xOFFSET, or "[unknown]". */
    const char *exact_name; /* As the log has it: Acme.Orders+<Load>d__3.MoveNext. "" when unknown. */
    const char *module;     /* The file's name without its folder, or "". */
    const char *build_id;   /* In hexadecimal, or "". */
};

struct symbol_stack {
    const struct symbol *const *frames; /* Innermost first. The array lasts until the next call. */
    size_t count;
};

/* These take the event that input_next gave last. */

/* The code at one of its frames; never NULL. */
const struct symbol *symbols_find(struct input *input, const struct event *event, size_t frame);
/* Its stack as people read it: a method that the runtime lists twice for one call is there once, and so is a run of
 * unknown frames. A Windows sample without a stack gives the function that it hit. */
struct symbol_stack symbols_stack(struct input *input, const struct event *event);

/* Appends the exact name at one of its frames' addresses, as a frame_namer does. False when unknown. */
bool symbols_append_exact(void *input, uint64_t address, struct buffer *out);
/* Appends the name as written, or else the address. */
void symbols_append_name(struct input *input, uint64_t address, struct buffer *out);

/* A .NET method that a text names, such as a crash's; never NULL. */
const struct symbol *symbols_named(struct input *input, const char *exact_name);
/* The innermost of the application's own frames, or NULL. */
const struct symbol *symbol_stack_culprit(struct symbol_stack stack);
/* Whether it is a sample of a running thread: perf's on Linux, or the kernel's on Windows. */
bool event_is_cpu_sample(const struct event *event);
/* The best name that any log has for a process, or NULL. */
const char *symbols_process_name(struct input *input, uint32_t pid);
