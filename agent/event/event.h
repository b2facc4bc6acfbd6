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
    uint64_t stack_digest;                 /* In place of frames that were left behind, or 0. */
    const char *process;                   /* Valid UTF-8, or NULL when unknown. */
    const struct guid *activity, *related; /* NULL when absent or zero. */
};

static inline const char *session_kind_name(enum session_kind kind)
{
    return kind == SESSION_KERNEL ? "kernel" : "user";
}

#define EVENT_STACK_IS_CUT 1U
#define EVENT_MOST_RUNTIME_FRAMES 100

/* Equal for equal stacks; 0 for none. It has EVENT_STACK_IS_CUT when .NET may have left frames out. */
static inline uint64_t event_stack_digest(const struct event *event)
{
    if (!event->frame_count)
        return event->stack_digest;
    uint64_t digest = 0;
    for (size_t i = 0; i < event->frame_count; i++)
        digest = (digest ^ digest >> 32 ^ event->frames[i]) * 0x9E3779B97F4A7C15U;
    return digest << 1 | (event->frame_count >= EVENT_MOST_RUNTIME_FRAMES ? EVENT_STACK_IS_CUT : 0);
}
