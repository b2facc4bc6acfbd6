/* loss_reports.h: makes every loss visible: as an event in the recording, a line in the log, and advice in `status`. */
#pragma once
#include "base/string_list.h"
#include "event/coverage.h"
#include <uv.h>

struct loss_reports;

/* Gets each flightrec/loss event, and may change its header. */
typedef void loss_publisher(void *context, struct event *event);

/* NULL when out of memory. */
struct loss_reports *loss_reports_create(uv_loop_t *loop, loss_publisher *publish, void *context);
void loss_reports_close(struct loss_reports *reports); /* Accepts NULL. The loop must run on to free it. */

/* `script` names the one script that missed the events, or is NULL. Reports that come close together are joined.
 * `may_publish` is false from within the router, which must not be entered again. */
void loss_reports_add(struct loss_reports *reports, const struct loss *loss, const char *script, bool may_publish);
/* Publishes what is being held for joining, as before a snapshot. */
void loss_reports_flush(struct loss_reports *reports);
/* Sets each session's loss on the tap, which no log knows of. It is counted from the agent's start. */
void loss_reports_put_tap(const struct loss_reports *reports, struct coverage coverage[SESSION_KIND_COUNT]);
/* A recent loss is a problem, and an older one a note. */
void loss_reports_status(const struct loss_reports *reports, struct string_list *problems, struct string_list *notes);
