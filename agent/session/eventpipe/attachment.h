/* attachment.h: the sessions in one .NET process: the one that records, the one that will replace it, a short one
 * on the side for barriers and rundown, and after any session's end up to two that hold providers' arguments in force.
 * The calls that ask for something only take note; attachment_advance acts.
 */
#pragma once
#include "session/eventpipe/intake.h"

struct attachment;

/* What a recording session asks of the runtime under this plan, into which the result points. */
struct session_request attachment_request(const struct session_plan *plan);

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
/* Everything until now, with its loss counted and, where stacks are on, a rundown. */
void attachment_ask_flush(struct attachment *self);
/* Replaces the recording session with one for the plan as it is now. */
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
