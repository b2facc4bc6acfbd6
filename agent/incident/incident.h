/* incident.h: one snapshot's steps, from the pin to the commit. Use from the loop's thread; the disk is touched in
 * tasks only. A recovery takes the same steps, but for those that need the live sessions. */
#pragma once
#include "incident/collector.h"

enum incident_step {
    INCIDENT_OPENING,   /* The past is pinned, and the folder is being made. */
    INCIDENT_WAITING,   /* For incident_finish. */
    INCIDENT_FINISHING, /* The collectors bring in the last of their content. */
    INCIDENT_FINISHED,  /* It waits for incident_write. */
    INCIDENT_WRITING,   /* And committing. */
    INCIDENT_RELEASING,
    INCIDENT_ENDED, /* The draft has its folder, or else its error. */
};

struct incident;

struct incident_host {
    struct collector_host collectors;
    struct store *store;
    void (*stepped)(struct incident_host *host); /* Some incident is at another step. It must not call back at once. */
};

/* An upper bound on the bytes of a snapshot with these options, taken now. */
uint64_t incident_estimate(const struct collector_host *host, const struct rule_options *options);

/* Pins the past before it returns. NULL when out of memory. */
struct incident *incident_begin(struct incident_host *host, enum snapshot_kind kind, const struct firing *firing);
/* A recovered one, which is FINISHED. The crash outlives it, and is discarded once the snapshot is committed. */
struct incident *incident_restore(struct incident_host *host, const struct crash *crash);
/* Before it is WRITING. False when out of memory. */
bool incident_join(struct incident *incident, const struct firing *firing);
/* The same for one of kind FLEET, whose request gives way to this host's own firing. */
bool incident_take_over(struct incident *incident, enum snapshot_kind kind, const struct firing *firing);
void incident_set_id(struct incident *incident, const struct incident_id *id); /* Before it is WRITING. */
bool incident_is_full(const struct incident *incident);
void incident_warn(struct incident *incident, const char *sentence);

/* One incident at a time may be between these two calls and the end of WRITING. */
void incident_finish(struct incident *incident);
void incident_write(struct incident *incident);
/* In place of incident_write, for a recovery before the loop runs. It blocks, and the incident has then ENDED. */
void incident_write_now(struct incident *incident);

enum incident_step incident_step(const struct incident *incident);
const struct draft *incident_draft(const struct incident *incident); /* While WRITING, read only its id and kind. */
json_t *incident_journal_entry(const struct incident *incident);     /* Borrowed; NULL for one that needs none. */
/* For how long the disk has not answered it; negative when it does not wait for the disk. */
int64_t incident_silence(const struct incident *incident);
/* When it has ENDED. Any other is left as it is, with its pins, to the end of the process. */
void incident_close(struct incident *incident);
