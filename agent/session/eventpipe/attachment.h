/* attachment.h: the sessions in one .NET process (requests.h lists their purposes): when each starts, is replaced and
 * ends. The calls that ask for something only take note; attachment_advance acts. */
#pragma once
#include "session/eventpipe/intake.h"

struct attachment;

/* The process, with its endpoint found and its log open, outlives the attachment. `changed` is called from the loop
 * when attachment_advance has work. */
struct attachment *attachment_open(struct traced_process *process, void (*changed)(void *context), void *context,
                                   struct error *err);
/* Accepts NULL. False when a session may be left in the process. */
bool attachment_close(struct attachment *self);

/* Takes in what has arrived and starts what is due. Returns when to call it again at the latest. */
int64_t attachment_advance(struct attachment *self);

/* True when that gives attachment_advance new work. */
bool attachment_ask_barrier(struct attachment *self, int64_t time);
/* Everything until now, with its loss counted and, where there are frames to name, a rundown. */
void attachment_ask_flush(struct attachment *self);
/* One stack of each managed thread. A flush waits for them, and names their frames. */
void attachment_ask_thread_stacks(struct attachment *self);
/* Takes the request, which is done by its deadline or when the attachment closes. */
void attachment_ask_heap(struct attachment *self, struct heap_walk *walk);
/* Replaces the sessions that the plan as it is now has changed. */
void attachment_ask_renewal(struct attachment *self);
void attachment_ask_stop(struct attachment *self);
/* The process has ended; what it sent is still taken in. */
void attachment_ask_drain(struct attachment *self);

struct attachment_state {
    bool is_recording, is_over;
    bool is_changing; /* A session is starting or being replaced, and has not timed out. */
    bool is_flushing;
    bool is_silent;      /* It has left a request unanswered for longer than snapshots.timeout. */
    const char *trouble; /* Why it is over, or why a session could not be started; or NULL. */
};
struct attachment_state attachment_state(const struct attachment *self);
void attachment_lower_progress(struct attachment *self, struct progress *progress);
