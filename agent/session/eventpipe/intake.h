/* intake.h: one session's stream, as it arrives: checked, written to the process's log and offered to the tap.
 * The process is not trusted; a stream that makes no sense fails, and harms nothing else. */
#pragma once
#include "session/eventpipe/overlap.h"
#include "session/eventpipe/requests.h"
#include "session/eventpipe/traced_process.h"

struct intake {
    struct traced_process *process;
    enum purpose purpose;
    bool has_stacks, has_rundown;
    bool is_being_replaced;
    struct overlap inherited;  /* The end of the session that this one replaced. */
    struct overlap bequeathed; /* Its own end. The two can be in use at once. */

    int64_t began;       /* When the runtime started the session; 0 until it has said so. */
    bool has_ended;      /* With the end mark. */
    int64_t proven;      /* All events up to this time have come. */
    int64_t whole_until; /* The same, judging by the look of the latest batch. */
    /* The runtime's buffer may have been full, and what it dropped last shows only when the session ends. */
    bool may_hide_loss;
    struct id_map sampled;  /* For thread stacks: the threads whose stack is in the log. */
    struct heap_walk *walk; /* For the heap: set by the caller. */

    struct nettrace_decoder decoder;
    uint64_t offset, capture_prefix;
    uint64_t buffer_size, batch_cost;
    size_t stack_block_size;
    bool is_between_batches, is_at_sequence_point;
    int64_t started, now, newest, gap_at;
    struct loss unreported;
    struct buffer rundown, loads;
    uint64_t rundown_thread;
    bool is_rundown_whole;
};

void intake_init(struct intake *intake, struct traced_process *process, const struct session_request *request,
                 enum purpose purpose);
/* Consumes the whole objects in `input`. After a failure the stream is of no more use. */
bool intake_consume(struct intake *intake, struct buffer *input, struct error *err);
void intake_free(struct intake *intake);
