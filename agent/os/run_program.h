/* run_program.h: running another program to its end, with no shell. It blocks; any thread may call it. */
#pragma once
#include "base/buffer.h"
#include <stdatomic.h>
#include <stdint.h>

struct program {
    char *const *arguments;
    char *const *variables; /* NAME=VALUE, set on top of our own environment. May be NULL. */
    /* 0 for none. With one it gets a process group where there are such, so that what it started is killed too. */
    int64_t timeout;
    bool shows_output;     /* On our standard error. Otherwise its standard output leads nowhere. */
    struct buffer *output; /* Unless NULL, it gets the standard output, and standard error leads nowhere. */
    struct buffer *errors; /* In place of that: it gets the standard error. */
    bool yields;           /* It runs at a low priority. */
    atomic_int *pid;       /* Unless NULL, it holds the process's id for as long as that runs. */
};

struct program_end {
    int64_t status; /* After a signal, 128 plus its number. */
    int signal;
    bool timed_out;
};

/* Its standard error is ours. CAUSE_MISSING when there is no such program. */
bool run_program(const struct program *program, struct program_end *end, struct error *err);
