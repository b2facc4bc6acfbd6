/* overlap.h: joins a session to the one that it replaces, so that no event is missed or doubled.
 *
 * For a moment both get each event, with slightly different times, so no single time can divide them. All of the old
 * session is kept, and each thread's events in the new one are dropped up to the twin of its last in the old.
 * A zeroed overlap is empty. */
#pragma once
#include "format/nettrace/decoder.h"

struct overlap {
    uint64_t first_ticks; /* Set by the caller: when the new session was asked for. */
    struct id_map last_by_thread;
    uint64_t last_ticks;
};

/* For each event of the old session, once the new one has been asked for. */
void overlap_remember(struct overlap *overlap, const struct schema *type, const struct nettrace_record *record);
/* For each event of the new session, after the old one has ended. */
bool overlap_has_seen(struct overlap *overlap, const struct schema *type, const struct nettrace_record *record);
void overlap_free(struct overlap *overlap); /* Leaves it empty and usable. */
