/* trace.h: a set of .etl files read as one trace. */
#pragma once
#include "format/etl/late_walks.h"
#include "format/etl/merge.h"
#include "format/etl/process_names.h"
#include "format/etl/scope.h"
#include "format/etl/stack_walks.h"
#include "format/etl/type_names.h"

#define ETL_MAX_LOGS 1024
#define ETL_MAX_WALKED_FRAMES 512

struct etl_trace {
    struct reader *notes; /* Gets warnings, losses and progress. */
    struct etl_log *logs; /* One for each source; an unreadable one has no buffers. */
    size_t log_count;
    struct etl_decoder *decoder;
    struct etl_merge *merge;
    struct etl_keyed_stacks stacks;
    struct etl_late_walks late_walks;
    struct etl_type_names type_names;
    struct etl_process_names process_names;

    struct etl_scope scope;   /* As it was saved. It has learnt nothing. */
    struct etl_record record; /* That of the event given last. */
    struct event event;
    uint64_t frames[ETL_MAX_WALKED_FRAMES];
};

/* Indexes the logs and previews them. Zero the trace and set `notes` first, and close it after a failure too. */
bool etl_trace_open(struct etl_trace *trace, struct byte_source *const *logs, size_t log_count,
                    struct byte_source *const *manifests, size_t manifest_count,
                    const struct etl_decoder_options *options, struct error *err);
enum read_result etl_trace_next(struct etl_trace *trace, const struct event **event, struct error *err);
void etl_trace_close(struct etl_trace *trace);
