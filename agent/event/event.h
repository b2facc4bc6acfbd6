/* event.h: one event, from any source. Whoever hands one out lends it, with all it points to, until the next. */
#pragma once
#include "event/schema.h"

enum session_kind { SESSION_KERNEL, SESSION_USER, SESSION_KIND_COUNT };
#define SESSION_BIT(kind) (1u << (kind))
#define ALL_SESSIONS (SESSION_BIT(SESSION_KERNEL) | SESSION_BIT(SESSION_USER))

#define EVENT_NO_ID UINT32_MAX /* For a pid, tid or cpu that the event lacks. */

struct event {
    int64_t time; /* Nanoseconds since 1970. */
    struct schema *schema;
    const uint8_t *payload;
    uint32_t payload_size;
    uint32_t pid, tid, cpu;
    uint8_t session;      /* enum session_kind */
    uint8_t pointer_size; /* The writer's: 4 or 8. */
    uint16_t frame_count;
    const uint64_t *frames;                /* Innermost first. */
    const char *process;                   /* Valid UTF-8, or NULL when unknown. */
    const struct guid *activity, *related; /* NULL when absent or zero. */
};

static inline const char *session_kind_name(enum session_kind kind)
{
    return kind == SESSION_KERNEL ? "kernel" : "user";
}
