/* roster_status.h: which targets are recorded, why the others are not, and what keeps any from feeding a rule. */
#pragma once
#include "session/eventpipe/roster.h"

void roster_add_status(const struct roster *roster, struct session_status *status);
