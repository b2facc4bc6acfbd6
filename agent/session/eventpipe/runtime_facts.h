/* runtime_facts.h: what a program's own files say about the events that it can write. The runtime tells none of it. */
#pragma once
#include "os/process.h"
#include <uv.h>

/* Zeroed, nothing is known against it. */
struct runtime_facts {
    bool is_native_aot;
    bool lacks_event_sources; /* It was built with EventSourceSupport=false. */
    bool lacks_aspnet;
};

/* Reads them on a thread. `found` is called from the loop, with zeroed facts if that hangs. NULL when out of memory. */
struct facts_search;
struct facts_search *facts_search_start(uv_loop_t *loop, const struct process_info *process,
                                        void (*found)(void *context, struct runtime_facts facts), void *context);
void facts_search_cancel(struct facts_search *search); /* Before `found`. Accepts NULL. */

/* The two parsers, for any bytes. The second looks at the end of a single-file application, and gives where its
 * runtimeconfig.json lies in the file. */
void runtime_facts_read_config(const void *json, size_t size, struct runtime_facts *facts);
bool runtime_facts_find_bundled_config(const uint8_t *tail, size_t size, uint64_t *offset, uint64_t *length);
