/* process_list.h: the machine's .NET processes, and what keeps any from being attached. It looks at /proc and at the
 * socket's file, and connects only to those of shared_folder.h, for their names. */
#pragma once
#include "os/container.h"
#include "os/process.h"

struct dotnet_process {
    struct process_info info;
    char version[32];  /* Of the runtime; "" when unknown. */
    uint32_t sessions; /* EventPipe sessions, whoever started them. */
    bool is_in_container;
    struct container container;
    struct error obstacle; /* With no cause when it can be attached. */
};

struct process_list {
    struct dotnet_process *processes;
    size_t count, capacity;
    size_t unreadable;    /* Other users' processes that may be .NET. */
    struct error refusal; /* Of a socket in the shared folder. */
    bool failed;
};

/* On failure too, the caller frees `processes`. */
bool process_list_take(struct process_list *out, struct error *err);
