/* requests.h: which session in a .NET process gets which providers, and how much of its memory each may take. */
#pragma once
#include "os/linux/cgroup.h"
#include "session/eventpipe/protocol.h"
#include "session/tracer.h"

#define SAMPLER_PROVIDER "Microsoft-DotNETCore-SampleProfiler"

/* The first three record, and between them have each of the plan's providers once. */
enum purpose {
    PURPOSE_EVENTS,
    PURPOSE_STACKS, /* The runtime takes stacks for all of a session's events or for none. */
    PURPOSE_METERS, /* It counts the starts and ends of these, so no session that comes and goes may name Meters. */
    RECORDING_PURPOSE_COUNT,
    PURPOSE_METHODS = RECORDING_PURPOSE_COUNT, /* Names code as it is compiled, and all code at the exit. */
    PURPOSE_THREAD_STACKS,
    PURPOSE_HEAP,
    PURPOSE_TYPE_NAMES, /* The runtime names each type once, until a session asks its provider for no types. */
    PURPOSE_RUNDOWN,
    PURPOSE_BARRIER, /* Its end writes a marker into every other session. */
    PURPOSE_ANCHOR,  /* Holds providers' arguments in force, and wants none of their events. */
    /* The same for the logging provider alone, since the others miss events while they are given theirs. */
    PURPOSE_LOGGING_ANCHOR,
};

/* The request points into the plan, and has no providers when the plan has no use for such a session.
 * `group` is the memory cgroup of the process, or NULL for the least buffer. False when out of memory; else the caller
 * frees out->providers. */
bool request_make(const struct session_plan *plan, enum purpose purpose, const struct cgroup *group,
                  struct session_request *out);
/* Changes with what is asked for, apart from memory; 0 for no session. Fails when the request cannot be sent. */
bool request_hash(const struct session_plan *plan, enum purpose purpose, uint64_t *out, struct error *err);
/* Fails, with CAUSE_USAGE, when any cannot be. */
bool requests_check(const struct session_plan *plan, struct error *err);

/* Whether a rule reads events of that recording session. */
bool request_is_tapped(const struct needs *needs, enum purpose purpose);
bool request_has_stacks(const struct needs *needs);
bool request_wants_method_names(const struct needs *needs);
/* What a process's recording sessions may buffer in all. */
uint64_t request_memory(const struct settings *settings, const struct cgroup *group);
/* How much more memory the process can get before its limit or the machine's is reached. */
uint64_t request_headroom(const struct cgroup *group);
/* What the agent may spend on that process's heap. It may be under the same limit. */
uint64_t request_heap_graph_memory(const struct cgroup *group);
