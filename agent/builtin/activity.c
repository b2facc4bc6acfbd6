#include "builtin/activity.h"

#include "base/cursor.h"
#include "builtin/open_spans.h"
#include "event/value.h"

/* An id is a path of numbers in 12 bytes, high nibble first, and then a checksum mixed with the pid. */
#define PATH_SIZE 12
#define CHECKSUM_SEED 0x599D99ADU
enum { LARGEST_IN_A_NIBBLE = 0xA, OVERFLOW_PREFIX = 0xB };

static unsigned nibble_at(const struct guid *id, size_t index)
{
    return index % 2 ? id->bytes[index / 2] & 0xFU : id->bytes[index / 2] >> 4U;
}

static size_t end_of_number(const struct guid *id, size_t index)
{
    unsigned code = nibble_at(id, index++);
    if (code == OVERFLOW_PREFIX)
        code = nibble_at(id, index++);
    return code > OVERFLOW_PREFIX ? index + index % 2 + 2 * (size_t)(code - OVERFLOW_PREFIX) : index;
}

static uint32_t checksum(const struct guid *id)
{
    return load_u32(id->bytes) + load_u32(id->bytes + 4) + load_u32(id->bytes + 8) + CHECKSUM_SEED;
}

bool activity_parent(const struct guid *activity, struct guid *out)
{
    size_t count = 0, last = 0;
    /* A zero is not always the end: the runtime leaves a zero byte after some numbers from 256 to 4095. */
    for (size_t index = 0; index < 2 * (size_t)PATH_SIZE; index = end_of_number(activity, index)) {
        if (nibble_at(activity, index)) {
            last = index;
            count++;
        }
    }
    if (count <= 2) /* The first number is the application domain's. */
        return false;
    uint32_t pid = load_u32(activity->bytes + PATH_SIZE) ^ checksum(activity);
    *out = *activity;
    out->bytes[last / 2] &= last % 2 ? 0xF0 : 0;
    memset(out->bytes + last / 2 + 1, 0, PATH_SIZE - last / 2 - 1);
    store_u32(out->bytes + PATH_SIZE, checksum(out) ^ pid);
    return true;
}

uint64_t activity_key(uint32_t pid, const struct guid *activity)
{
    return span_key(pid, activity, sizeof *activity);
}

bool activity_taken_up(const struct event *event, struct guid *out)
{
    if (strcmp(event->schema->name, "SetActivityId") != 0 || strcmp(event->schema->provider, TASKS_PROVIDER) != 0)
        return false;
    struct buffer scratch = {0};
    struct value value;
    char text[sizeof(struct guid_text)] = "";
    if (event_field_at(event, 0, &scratch, &value) && value.kind == VALUE_TEXT && value.text.size < sizeof text)
        memcpy(text, value.text.data, value.text.size);
    buffer_free(&scratch);
    return guid_parse(text, out);
}
