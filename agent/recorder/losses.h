/* losses.h: makes every loss visible: as an event in the recording, a line in the log, and advice in `status`. */
#pragma once
#include "recorder/state.h"

struct losses *losses_create(struct recorder *recorder); /* NULL when out of memory. */
void losses_close(struct losses *losses);                /* Accepts NULL. The loop must run on to free it. */

/* `script` names the one script that missed the events, or is NULL. Reports that come close together are joined. */
void losses_report(struct losses *losses, const struct loss *loss, const char *script);
/* Publishes what is being held for joining, as before a snapshot. */
void losses_flush(struct losses *losses);
/* Sets each session's loss on the tap, which no log knows of. It is counted from the agent's start. */
void losses_put_tap(const struct losses *losses, struct coverage coverage[SESSION_KIND_COUNT]);
/* A recent loss is a problem, and an older one a note. */
void losses_status(const struct losses *losses, struct string_list *problems, struct string_list *notes);
/* What to change so that this kind of loss stops. */
const char *loss_advice(enum loss_place place);
