/* endpoint.h: a .NET process's diagnostics socket, wherever its namespaces and TMPDIR put it. */
#pragma once
#include "os/linux/cgroup.h"
#include "os/process.h"
#include <uv.h>

struct endpoint {
    int place;        /* Refers to the socket's file, even after a cleaner has removed its name. */
    char folder[108]; /* Its TMPDIR, as it sees it; cut as the socket's path is. */
    uint32_t pid;
    bool has_own_pids;        /* It is in another pid namespace. */
    int64_t clock_offset;     /* Event time minus its monotonic clock. */
    bool always_takes_stacks; /* It has turned down the newer request, as .NET 8 does. */
    bool never_takes_stacks;  /* Its environment turns them off. */
    struct cgroup memory_group;
};

/* Only looks, and connects to nothing. CAUSE_MISSING when there is no socket, as for any other program;
 * the message then says why a .NET one might lack it. CAUSE_TIMEOUT, after a second, when looking hangs. It blocks. */
bool endpoint_find(const struct process_info *process, struct endpoint *out, struct error *err);
void endpoint_close(struct endpoint *endpoint);

/* The same for the loop. `found` takes the endpoint, or gets NULL and the failure. NULL when out of memory. */
struct endpoint_search;
typedef void endpoint_found(void *context, const struct endpoint *endpoint, const struct error *failure);
struct endpoint_search *endpoint_search_start(uv_loop_t *loop, const struct process_info *process,
                                              endpoint_found *found, void *context);
void endpoint_search_cancel(struct endpoint_search *search); /* Before `found`. Accepts NULL. */

/* Connects and sends a request, without waiting. Returns a non-blocking socket, or -1.
 * CAUSE_EXISTS: the socket is another process's. */
int endpoint_send(const struct endpoint *endpoint, const void *request, size_t size, struct error *err);
