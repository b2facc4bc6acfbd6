/* traced_process.h: what the sessions in one .NET process share. */
#pragma once
#include "session/eventpipe/argument_watch.h"
#include "session/eventpipe/complaints.h"
#include "session/eventpipe/counter_watch.h"
#include "session/eventpipe/endpoint.h"
#include "session/eventpipe/process_log.h"
#include "session/eventpipe/runtime_facts.h"
#include "session/eventpipe/thread_ids.h"
#include "session/tracer.h"

struct traced_process {
    struct session_host *host;
    struct process_info info;
    struct endpoint endpoint;
    struct runtime_facts facts;
    struct process_log *log;
    struct thread_ids threads;
    struct argument_watch arguments;
    struct counter_watch counters;
    struct complaints complaints;
    uint32_t session_count;
    uint64_t events, lost;
};
