#include "event/coverage.h"
#include "base/array.h"

const char *loss_place_name(enum loss_place place)
{
    static const char *const names[LOSS_PLACE_COUNT] = {"kernel", "runtime", "disk", "tap"};
    return names[place];
}

uint64_t coverage_lost(const struct coverage *coverage)
{
    return coverage->lost[LOSS_KERNEL] + coverage->lost[LOSS_RUNTIME] + coverage->lost[LOSS_DISK];
}

/* A log that has not wrapped is complete however late it began, so only wrap points can move `first` later. */
static int64_t merged_first(const struct coverage *a, const struct coverage *b)
{
    if (a->wrapped != b->wrapped)
        return a->wrapped ? a->first : b->first;
    return a->wrapped ? GREATER(a->first, b->first) : LESSER(a->first, b->first);
}

void coverage_merge(struct coverage *into, const struct coverage *other)
{
    if (other->present) {
        into->first = into->present ? merged_first(into, other) : other->first;
        into->last = GREATER(GREATER(into->last, other->last), into->first);
        into->wrapped |= other->wrapped;
        into->present = true;
    }
    into->events += other->events;
    for (int place = 0; place < LOSS_PLACE_COUNT; place++)
        into->lost[place] += other->lost[place];
}

void progress_add_proof(struct progress *progress, uint32_t pid, int64_t proven)
{
    struct process_proofs *apart = &progress->apart;
    size_t slot = (size_t)apart->count;
    if (slot < MAX_PROCESS_PROOFS) {
        apart->count++;
    } else {
        slot = 0;
        for (size_t i = 1; i < MAX_PROCESS_PROOFS; i++)
            slot = apart->items[i].proven > apart->items[slot].proven ? i : slot;
        progress->proven = LESSER(progress->proven, GREATER(proven, apart->items[slot].proven));
        if (proven >= apart->items[slot].proven)
            return;
    }
    apart->items[slot].pid = pid;
    apart->items[slot].proven = proven;
}

int64_t proof_for(uint32_t pid, int64_t proven, const struct process_proofs *apart)
{
    for (size_t i = 0; i < apart->count; i++)
        if (pid == EVENT_NO_ID || pid == apart->items[i].pid)
            proven = LESSER(proven, apart->items[i].proven);
    return proven;
}

const char *loss_advice(enum loss_place place)
{
    static const char *const advice[LOSS_PLACE_COUNT] = {
        [LOSS_KERNEL] = "Raise kernel.memory or user.memory, or record fewer events.",
        [LOSS_RUNTIME] =
            "Raise user.memory, or narrow the provider's keywords or level. .NET also drops any event over 64KB.",
        [LOSS_DISK] = "Record less, move agent.ring_dir to a faster disk, or set agent.mode = memory.",
        [LOSS_TAP] =
            "They are still recorded. Put conditions in a match table rather than a function, so that fewer reach Lua.",
    };
    return advice[place];
}
