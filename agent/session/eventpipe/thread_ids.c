#include "session/eventpipe/thread_ids.h"
#include "base/cursor.h"
#include "base/string_list.h"
#include "base/units.h"
#include "format/clr/layouts.h"
#include "os/clock.h"
#include "session/eventpipe/peek.h"
#include <stdlib.h>

#define LEAST_SCAN_PERIOD (10 * MILLISECOND)
/* An ended thread's last events may still be in a buffer. */
#define AFTERLIFE (10 * SECOND)
#define CONTENTION_START 81
#define OWNER_AT 19 /* LockOwnerThreadID follows a byte, a u16 and two pointers. */

struct known_thread {
    uint32_t inner, outer;
    int64_t seen_at;
};

static struct known_thread *learn(struct thread_ids *ids, uint32_t outer)
{
    bool is_nested = false;
    uint32_t inner = peek_inner_id(ids->pid, outer, &is_nested);
    struct known_thread *thread = inner ? malloc(sizeof *thread) : NULL;
    if (!thread || !id_map_put(&ids->by_outer, outer, thread)) {
        free(thread);
        return NULL;
    }
    *thread = (struct known_thread){.inner = inner, .outer = outer};
    id_map_put(&ids->by_inner, inner, thread); /* If this fails the thread stays unmapped. */
    return thread;
}

static bool drop_ended(void *value, void *context)
{
    struct known_thread *thread = value;
    struct thread_ids *ids = context;
    if (ids->scanned_at - thread->seen_at < AFTERLIFE)
        return false;
    if (id_map_get(&ids->by_inner, thread->inner) == thread)
        id_map_remove(&ids->by_inner, thread->inner);
    free(thread);
    return true;
}

static void scan(struct thread_ids *ids)
{
    struct string_list names = {0};
    ids->scanned_at = clock_now();
    if (peek_list_threads(ids->pid, &names)) {
        for (size_t i = 0; i < names.count; i++) {
            uint32_t outer = (uint32_t)strtoul(names.items[i], NULL, 10);
            struct known_thread *thread = id_map_get(&ids->by_outer, outer);
            if (thread || (thread = learn(ids, outer)))
                thread->seen_at = ids->scanned_at;
        }
        id_map_sweep(&ids->by_outer, drop_ended, ids);
    }
    string_list_free(&names);
}

uint32_t thread_ids_map(struct thread_ids *ids, uint32_t inner, int64_t time, bool is_new)
{
    const struct known_thread *thread = id_map_get(&ids->by_inner, inner);
    /* A scan since the event has seen its thread, if anything will. */
    if ((!thread || is_new) && time > ids->scanned_at && clock_now() - ids->scanned_at > LEAST_SCAN_PERIOD) {
        scan(ids);
        thread = id_map_get(&ids->by_inner, inner);
    }
    return thread ? thread->outer : inner | THREAD_ID_UNMAPPED;
}

const uint8_t *thread_ids_map_payload(struct thread_ids *ids, const struct schema *schema, const uint8_t *payload,
                                      uint32_t size, int64_t time)
{
    if (schema->id != CONTENTION_START || size < OWNER_AT + sizeof(uint64_t) || size > sizeof ids->payload ||
        strcmp(schema->provider, CLR_PROVIDER) != 0 || load_u32(payload + OWNER_AT) == 0)
        return payload;
    memcpy(ids->payload, payload, size);
    store_u64(ids->payload + OWNER_AT, thread_ids_map(ids, load_u32(payload + OWNER_AT), time, false));
    return ids->payload;
}

void thread_ids_free(struct thread_ids *ids)
{
    id_map_free(&ids->by_inner, NULL);
    id_map_free(&ids->by_outer, free);
}
