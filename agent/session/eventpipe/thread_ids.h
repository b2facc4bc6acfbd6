/* thread_ids.h: the host's ids for the threads of a process in a pid namespace of its own, so that its events agree
 * with the kernel's. A zeroed value with `pid` set is ready. */
#pragma once
#include "base/id_map.h"
#include "event/event.h"

/* Set in the id of a thread that ended before it could be looked up. No real id has this bit. */
#define THREAD_ID_UNMAPPED 0x40000000u

struct thread_ids {
    uint32_t pid;
    struct id_map by_inner, by_outer;
    int64_t scanned_at;
    uint8_t payload[64];
};

/* `time` is that of the event which names the thread. With `is_new`, what is known of the id may be stale. */
uint32_t thread_ids_map(struct thread_ids *ids, uint32_t inner, int64_t time, bool is_new);
/* The payload, or for a wait for a lock a copy with the owner's id mapped, which lasts until the next call. */
const uint8_t *thread_ids_map_payload(struct thread_ids *ids, const struct schema *schema, const uint8_t *payload,
                                      uint32_t size, int64_t time);
void thread_ids_free(struct thread_ids *ids);
