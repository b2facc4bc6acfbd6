/* recovery.h: turns what a dead agent left into a `recovered` snapshot. A crash that cannot be saved at the start is
 * set aside, and tried again while the agent runs. */
#pragma once
#include "incident/incident.h"

struct recovery;

/* Logs and counts how an incident ended, and runs its hooks. */
typedef void recovery_concluder(void *context, struct incident *incident);

/* Call it before any session is opened. It blocks. Fails when what is there must not be overwritten; on failure too,
 * the caller closes *out. */
bool recovery_open(struct incident_host *host, recovery_concluder *conclude, void *context, struct recovery **out,
                   struct error *err);
void recovery_close(struct recovery *recovery); /* Accepts NULL. */

/* A new incident for a crash that is due for another try; else NULL, and *next says when to ask again. */
struct incident *recovery_retry(struct recovery *recovery, int64_t *next);
/* That incident has ENDED. */
void recovery_take_outcome(struct recovery *recovery, const struct draft *draft);
void recovery_report(const struct recovery *recovery, struct string_list *problems);
