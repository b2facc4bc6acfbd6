/* feed.h: a tracer whose events go into a ring that the agent owns. Feeds that share a ring make one session. */
#pragma once
#include "ring/ring.h"
#include "session/session.h"

/* Stored in ring chunks: never renumber. */
enum feed_kind { FEED_OWN = 1, FEED_EVENTPIPE = 2, FEED_TRACEFS = 3, FEED_USDT = 4, FEED_PERF = 5 };

/* A feed's part in turning a ring into log files. */
struct feed_output {
    const char *folder;
    struct string_list *warnings; /* Sentences for the snapshot. */
    /* The feed sets `events` and `last` for the files it wrote, and `lost` as far as its chunks tell.
     * The ring session works out `first`, `wrapped` and the loss at the disk. */
    struct coverage coverage;
};

struct feed_type {
    const char *name;
    enum feed_kind kind;
    /* May block. Success with *out = NULL means that the plan has nothing for this feed.
     * The ring session reports `first`, `last`, `events`, `wrapped` and disk loss; a feed's status adds its own loss.
     */
    bool (*open)(struct session_host *host, struct ring *ring, struct tracer **out, struct error *err);
    /* Puts all that has happened until now, with any rundown, into the ring or its kept store; then calls done,
     * possibly at once. What timed out goes to `warnings`. One flush runs at a time. */
    void (*flush)(struct tracer *feed, struct string_list *warnings, tracer_done *done, void *context);
    /* Writes this feed's logs from the view alone, on another thread and with no live feed: a snapshot and a
     * recovery after a crash are the same step. */
    bool (*write_logs)(struct ring_view *view, struct feed_output *output, struct error *err);
};

extern const struct feed_type own_feed, eventpipe_feed, tracefs_feed, usdt_feed, perf_feed;
