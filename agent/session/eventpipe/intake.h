/* intake.h: one session's stream, as it arrives: checked, written to the process's log and offered to the tap.
 * The process is not trusted; a stream that makes no sense fails, and harms nothing else. */
#pragma once
#include "session/eventpipe/argument_watch.h"
#include "session/eventpipe/endpoint.h"
#include "session/eventpipe/overlap.h"
#include "session/eventpipe/process_log.h"
#include "session/eventpipe/protocol.h"
#include "session/eventpipe/thread_ids.h"
#include "session/tracer.h"

/* What a process's sessions share. */
struct traced_process {
    struct session_host *host;
    struct process_info info;
    struct endpoint endpoint;
    struct process_log *log;
    struct thread_ids threads;
    struct argument_watch arguments;
    uint32_t session_count;
    uint64_t events, lost;
};

struct intake {
    struct traced_process *process;
    bool records; /* Else only its rundown is wanted. */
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

    struct nettrace_decoder decoder;
    uint32_t marker_type; /* Of the event that the end of any session writes. */
    uint64_t offset, capture_prefix;
    uint64_t buffer_size, batch_cost;
    size_t stack_block_size;
    bool is_between_batches, is_at_sequence_point;
    int64_t started, now, newest;
    struct loss unreported;
    struct buffer rundown;
    uint64_t rundown_thread;
    bool is_rundown_whole;
};

void intake_init(struct intake *intake, struct traced_process *process, const struct session_request *request,
                 bool records);
/* Consumes the whole objects in `input`. After a failure the stream is of no more use. */
bool intake_consume(struct intake *intake, struct buffer *input, struct error *err);
void intake_free(struct intake *intake);
