/* coverage.h: what a session's log holds, what it lost, and how far its live stream has come. */
#pragma once
#include "event/event.h"

enum loss_place { LOSS_KERNEL, LOSS_RUNTIME, LOSS_DISK, LOSS_TAP, LOSS_PLACE_COUNT };

struct loss {
    enum session_kind session;
    enum loss_place place;
    uint64_t count;   /* 0 when the source gives none. */
    int64_t from, to; /* The missing events lie within these times. */
    uint32_t pid;     /* EVENT_NO_ID unless they were one process's. */
};

struct coverage {
    bool present; /* The session exists. */
    bool wrapped;
    /* `first` is the time from which the log is complete: its start, or after a wrap the latest of its streams'
     * wrap points. `last` is its newest event, or `first` when it has none. */
    int64_t first, last;
    uint64_t events;
    uint64_t lost[LOSS_PLACE_COUNT];
};

struct traffic {
    uint64_t bytes;
    char noisiest[160]; /* The provider, or the kernel event, with the most bytes; "" when there was none. */
    uint64_t noisiest_bytes;
};

#define MAX_PROCESS_PROOFS 16

/* For streams that each hold one process's events: how far they are proven. Zeroed, it lists none. */
struct process_proofs {
    uint64_t count;
    struct {
        uint64_t pid;
        int64_t proven;
    } items[MAX_PROCESS_PROOFS];
};

struct progress {
    /* Every event up to this time has been offered to the tap, but for the streams in `apart`. Deadlines wait for it.
     */
    int64_t proven;
    /* The same for all streams, unless a silent one is in fact delayed. Ordering waits for it. */
    int64_t likely;
    struct process_proofs apart; /* So that a frozen process holds up its own deadlines only. */
};

/* Lists one more stream. When there are too many, the furthest on counts towards `proven` instead. */
void progress_add_proof(struct progress *progress, uint32_t pid, int64_t proven);
/* How far the events of one process are proven, or with EVENT_NO_ID those of all. */
int64_t proof_for(uint32_t pid, int64_t proven, const struct process_proofs *apart);

const char *loss_place_name(enum loss_place place);
/* What to change so that this kind of loss stops. */
const char *loss_advice(enum loss_place place);
/* Events missing from the recording. The tap's loss is not among them. */
uint64_t coverage_lost(const struct coverage *coverage);
/* Adds another log of the same session. */
void coverage_merge(struct coverage *into, const struct coverage *other);
