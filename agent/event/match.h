/* match.h: match tables. A match is conditions that must all hold; a condition holds when any of its tests does. */
#pragma once
#include "base/cursor.h"
#include "event/value.h"
#include <jansson.h>

#define MATCH_MAX_CONDITIONS 64
#define MATCH_MAX_TESTS 4096 /* In one condition. */

/* What every event has beside its payload. These names win over a payload's. */
enum header_field {
    HEADER_TIME,
    HEADER_PROVIDER,
    HEADER_EVENT,
    HEADER_PID,
    HEADER_TID,
    HEADER_PROCESS,
    HEADER_ACTIVITY,
    HEADER_FIELD_COUNT
};
extern const char *const header_field_names[HEADER_FIELD_COUNT];
/* False when the event lacks it. Text lasts as value.h says. */
bool event_header_field(const struct event *event, enum header_field field, struct buffer *scratch, struct value *out);

/* One test. Text is a NUL-ended glob that ignores case, and meets a number as its digits.
 * A number or a boolean must be equal; a number also equals its digits. */
bool match_test(const struct value *test, const struct value *value);

/* From [{"name": TEXT, "payload": BOOLEAN, "any": [TEST...]}...]. Anything else is CAUSE_DAMAGED. */
struct match;
struct match *match_create(const json_t *conditions, struct error *err);
void match_free(struct match *match); /* Accepts NULL. */

/* A match with its names looked up in one schema. Release it with free(), before the match. NULL when out of memory. */
struct matcher;
struct matcher *matcher_create(const struct match *match, const struct schema *schema);
bool matcher_accepts(const struct matcher *matcher, const struct event *event, struct buffer *scratch);
/* Appends what the first failing condition found: "code was 500". */
void matcher_explain(const struct matcher *matcher, const struct event *event, struct buffer *scratch,
                     struct buffer *out);

/* Four payload bytes that every accepted event has. A caller that keeps this beside its own state can turn most events
 * away without following a pointer. */
struct match_screen {
    uint32_t end; /* Of those bytes; 0 when the match has none such. */
    uint32_t word;
};
struct match_screen matcher_screen(const struct matcher *matcher);

static inline bool match_screen_rejects(struct match_screen screen, const struct event *event)
{
    return screen.end && screen.end <= event->payload_size &&
           load_u32(event->payload + screen.end - sizeof screen.word) != screen.word;
}
