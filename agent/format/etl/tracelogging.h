/* tracelogging.h: events that carry their own description: TraceLogging's and self-describing EventSources'. */
#pragma once
#include "format/etl/arena.h"
#include "format/etl/record.h"

/* The provider's name, inside the record's traits, or NULL. */
const char *etl_traits_name(const struct etl_record *record);
/* Sets the description's name and fields, which point into the record and the arena. False when it is malformed. */
bool etl_describe_tracelogging(const struct etl_record *record, struct etl_arena *arena, struct schema *description);
