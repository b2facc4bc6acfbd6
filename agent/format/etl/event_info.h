/* event_info.h: TRACE_EVENT_INFO, the description that Windows' TDH gives and that merged traces embed. */
#pragma once
#include "format/etl/record.h"

/* The schema's id is a classic event's opcode. NULL when it is malformed or describes no layout, or out of memory. */
struct schema *etl_schema_from_event_info(struct etl_bytes info);
