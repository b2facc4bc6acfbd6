/* drain.h: reads the CPUs' buffers of up to two instances as one stream in time order, and passes each record through
 * the event filter to the packer and the tap. It never waits. Times are the kernel's. */
#pragma once
#include "event/coverage.h"
#include "event/tap.h"
#include "format/time_queue.h"
#include "session/tracefs/event_filter.h"
#include "session/tracefs/instance.h"
#include "session/tracefs/packer.h"

/* Events that concern a target but run in other threads need an instance that has no pid filter. */
enum lane { LANE_FILTERED, LANE_UNFILTERED, LANE_COUNT };

struct cpu_reader;

/* The caller zeroes it, sets the first three members and starts the packer; then calls drain_start. */
struct drain {
    struct tap *tap;
    enum session_kind session;
    bool offers_all_as_targets;
    struct packer packer;
    struct event_filter event_filter;
    struct event_type *types; /* By event id. */
    size_t type_capacity;

    int waiter; /* An epoll descriptor, which is readable when a buffer is not empty. */
    struct cpu_reader *readers;
    size_t reader_count;
    struct time_queue queue;
    uint64_t horizon; /* Every record up to this time has been passed on. */
    struct loss loss; /* Found and not yet reported, when `to` is not 0. In event time. */
    uint64_t lost, pages_read;
};

bool drain_start(struct drain *drain, uint64_t time, struct error *err);
/* Begins to read each CPU of the instance that is online and not read yet. */
bool drain_attach(struct drain *drain, enum lane lane, const struct instance *instance, struct error *err);
/* Passes on all records up to `horizon`. True when it holds later ones, which the waiter does not tell of. */
bool drain_run(struct drain *drain, uint64_t horizon);
/* Adds to `loss` what the kernel has counted but marked on no page. */
void drain_audit(struct drain *drain);
void drain_free(struct drain *drain); /* Also when it was not started. */
