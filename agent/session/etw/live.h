/* live.h: the tap's near end. It puts what the inbox has received in time order, decodes it and offers it to the
 * rules, and keeps the barriers going that tell how far it has come. Use from the loop's thread. */
#pragma once
#include "format/etl/decoder.h"
#include "session/etw/inbox.h"
#include "session/etw/profile.h"

struct live;

struct live_listener {
    void *context;
    void (*new_manifest)(void *context, const struct etl_manifest_text *manifest);
    void (*new_types)(void *context, const struct buffer *lines); /* For type_cache. */
};

/* The threads that write the standing sessions to disk; 0 for one that is not known. */
struct writer_threads {
    uint32_t ids[ROLE_TAP + 1];
};

/* May block. On failure too, *out is to be closed unless it is NULL. */
bool live_open(struct session_host *host, struct live_listener listener, struct live **out, struct error *err);
struct inbox *live_inbox(struct live *live);
/* Call it with the first profile, which starts the barriers, and with each later one. */
void live_use_profile(struct live *live, const struct etw_profile *profile);
/* Their disk requests are not offered to the rules. */
void live_ignore_writers(struct live *live, struct writer_threads writers);
void live_name_process(struct live *live, const struct process_info *process);

struct progress live_progress(const struct live *live);
void live_barrier(struct live *live, int64_t time);
/* Reports events that the rules missed. A count of 0 means an unknown number. */
void live_report_loss(struct live *live, uint64_t count, int64_t from, int64_t to);
void live_status(const struct live *live, struct session_status *status);

/* Nothing is offered or heard from now on. */
void live_mute(struct live *live);
/* Once no consumer is left. It frees itself, and then calls `done`, which may be NULL. */
void live_close(struct live *live, tracer_done *done, void *context);
