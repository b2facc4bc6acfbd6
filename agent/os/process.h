/* process.h: the machine's processes, as this agent's pid namespace sees them. */
#pragma once
#include "base/error.h"
#include <stddef.h>
#include <stdint.h>

#define PROCESS_NAME_CAPACITY 128

struct process_info {
    uint32_t pid, parent;
    uint64_t start_stamp; /* Tells a reused pid apart. On Linux, field 22 of /proc/PID/stat. */
    uint64_t image_stamp; /* Changes when it executes another program. */
    bool is_kernel;       /* A kernel thread, or Windows' Idle and System. */
    bool has_ended;       /* A zombie. */
    bool is_hosted;       /* On Windows: dotnet.exe runs it. */
    bool name_is_a_guess; /* It has no command line, as while it exits or is stuck. */
    /* A .NET program's entry assembly, else the executable's base name without ".exe". */
    char name[PROCESS_NAME_CAPACITY];
    char pool[64]; /* The IIS application pool that it serves, by which it can be chosen too; or "". */
};

struct process_usage {
    int64_t cpu;     /* User and system time. */
    uint64_t memory; /* Resident bytes. */
    uint32_t threads, handles;
};

struct process_exit {
    int64_t code; /* Meaningful when signal is 0. */
    int signal;
};

/* Calls `visit` for each pid. It is cheap: nothing about the processes is read. */
bool process_each(void (*visit)(void *context, uint32_t pid), void *context, struct error *err);
/* A number that changes when any process starts or ends, and costs less than listing them. 0 where there is none. */
uint64_t process_churn(void);
/* True when describing it again would tell nothing new; false when in doubt. It costs less, and never waits for a
 * process that is stuck in the kernel, as describing may for a moment. */
bool process_is_unchanged(const struct process_info *known);
/* These return false when the process is gone or cannot be read. */
bool process_describe(uint32_t pid, struct process_info *out);
bool process_measure(uint32_t pid, struct process_usage *out);
/* The same, but it leaves 0 for whichever of `threads` and `handles` is slow to count on this platform. */
bool process_measure_quickly(uint32_t pid, struct process_usage *out);

/* The name that a command line gives: the entry assembly after `dotnet` or `dotnet exec`, else the program.
 * `program` is the executable's path; `arguments` are those after it, each NUL-ended, in `size` bytes. */
void process_name_from_command(const char *program, const char *arguments, size_t size,
                               char name[PROCESS_NAME_CAPACITY]);
