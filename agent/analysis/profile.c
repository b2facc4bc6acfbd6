#include "analysis/profile.h"
#include "base/array.h"
#include "base/units.h"
#include "event/value.h"
#include <stdlib.h>
#include <xxhash.h>

#define MAX_BYTES (256 * MEGABYTE)
#define WINDOWS_PERIOD MILLISECOND /* Its default, which its samples do not repeat. */

static struct profile_stack *find_or_add(struct profile *profile, uint32_t pid, struct symbol_stack stack)
{
    size_t size = stack.count * sizeof(const struct symbol *);
    uint64_t hash = XXH3_64bits_withSeed(stack.frames, size, pid);
    struct profile_stack *found = id_map_get(&profile->by_hash, hash);
    if (found)
        return found;
    if (profile->bytes > MAX_BYTES && stack.count)
        return find_or_add(profile, pid, (struct symbol_stack){0});
    if (!ARRAY_RESERVE(profile->stacks, profile->capacity, profile->count + 1) ||
        !(found = calloc(1, sizeof *found + size)) || !id_map_put(&profile->by_hash, hash, found)) {
        free(found);
        return NULL;
    }
    found->pid = pid;
    found->count = stack.count;
    if (size)
        memcpy(found->frames, stack.frames, size);
    profile->bytes += sizeof *found + size;
    profile->stacks[profile->count++] = found;
    profile->has_several_processes |= pid != profile->stacks[0]->pid;
    return found;
}

bool profile_read(struct input *input, struct profile *out, struct error *err)
{
    const struct event *event;
    enum read_result result;
    while ((result = input_next(input, &event, err)) == READ_EVENT) {
        /* Windows also samples idle CPUs, as thread 0. */
        if (!event_is_cpu_sample(event) || event->tid == 0)
            continue;
        if (out->count == 0)
            out->first = event->time;
        out->last = event->time;
        struct profile_stack *stack = find_or_add(out, event->pid, symbols_stack(input, event));
        if (!stack)
            return error_no_memory(err);
        int64_t period = WINDOWS_PERIOD;
        event_integer(event, "period", &period);
        stack->samples++;
        stack->cpu += GREATER(LESSER(period, SECOND), 0);
    }
    if (result == READ_END && out->count == 0)
        return error_set(err, CAUSE_MISSING,
                         "%s has no CPU samples: its targets were idle, or they were not recorded; for that, set "
                         "causes.record = samples",
                         input_path(input));
    return result == READ_END;
}

void profile_free(struct profile *profile)
{
    id_map_free(&profile->by_hash, free);
    free(profile->stacks);
    *profile = (struct profile){0};
}
