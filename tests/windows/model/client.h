/* client.h: what the model's client offers beyond the agent's table of ETW calls. */
#pragma once
#include "session/etw/api.h"

/* EventWriteTransfer. Either id may be NULL. */
ULONG model_write_event(REGHANDLE registration, const EVENT_DESCRIPTOR *descriptor, const GUID *activity,
                        const GUID *related, ULONG count, EVENT_DATA_DESCRIPTOR *data);
/* From now on the agent reads the model's Event Log. */
void model_supply_event_log(void);
