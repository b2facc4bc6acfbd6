#include "session/eventpipe/overlap.h"
#include "base/array.h"
#include "base/units.h"
#include <stdlib.h>
#include <xxhash.h>

#define MAX_THREADS 65536
/* The runtime writes an event's twins one right after the other, unless the thread is preempted in between. */
#define USUAL_TWIN_DISTANCE ((uint64_t)MILLISECOND)
#define PREEMPTED_TWIN_DISTANCE ((uint64_t)(250 * MILLISECOND))
#define GREATEST_TWIN_DISTANCE ((uint64_t)SECOND)

struct last_event {
    uint64_t ticks, content;
    uint64_t twin_within; /* A later event with the same content is the twin if it is closer than this. */
};

static uint64_t content_of(const struct schema *type, const struct nettrace_record *record)
{
    return XXH3_64bits_withSeed(record->payload, record->payload_size, XXH3_64bits(type->name, strlen(type->name)));
}

/* The less likely it is that the thread really repeats this event, the further away its twin may be. */
static uint64_t twin_distance(const struct overlap *overlap, const struct last_event *before, uint64_t ticks,
                              uint64_t content)
{
    if (before->ticks && before->content == content)
        return USUAL_TWIN_DISTANCE;
    if (ticks >= overlap->first_ticks)
        return GREATEST_TWIN_DISTANCE;
    return before->ticks ? PREEMPTED_TWIN_DISTANCE : USUAL_TWIN_DISTANCE;
}

void overlap_remember(struct overlap *overlap, const struct schema *type, const struct nettrace_record *record)
{
    struct last_event *last = id_map_get(&overlap->last_by_thread, record->capture_thread);
    if (!last) {
        last = overlap->last_by_thread.count < MAX_THREADS ? calloc(1, sizeof *last) : NULL;
        if (!last || !id_map_put(&overlap->last_by_thread, record->capture_thread, last)) {
            free(last);
            return;
        }
    }
    uint64_t content = content_of(type, record);
    *last = (struct last_event){record->ticks, content, twin_distance(overlap, last, record->ticks, content)};
    overlap->last_ticks = GREATER(overlap->last_ticks, record->ticks);
}

bool overlap_has_seen(struct overlap *overlap, const struct schema *type, const struct nettrace_record *record)
{
    if (record->is_sorted && record->ticks > overlap->last_ticks + GREATEST_TWIN_DISTANCE)
        overlap_free(overlap);
    struct last_event *last = id_map_get(&overlap->last_by_thread, record->capture_thread);
    if (!last)
        return false;
    bool is_alike = content_of(type, record) == last->content;
    if (record->ticks <= last->ticks) {
        last->twin_within = is_alike ? last->ticks - record->ticks : GREATEST_TWIN_DISTANCE;
        return true;
    }
    bool is_twin = is_alike && record->ticks - last->ticks < last->twin_within;
    free(id_map_remove(&overlap->last_by_thread, record->capture_thread));
    return is_twin;
}

void overlap_free(struct overlap *overlap)
{
    id_map_free(&overlap->last_by_thread, free);
    overlap->last_ticks = 0;
}
