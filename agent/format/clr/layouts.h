/* layouts.h: the .NET runtime's own events, which describe themselves neither in ETW nor in EventPipe.
 * Names and fields are spelt as in the runtime's manifest, less the version suffix: GCStart, ExceptionThrown. */
#pragma once
#include "event/schema.h"

#define CLR_PROVIDER "Microsoft-Windows-DotNETRuntime"
#define CLR_RUNDOWN_PROVIDER "Microsoft-Windows-DotNETRuntimeRundown"

/* The name of one of the runtime's providers for its GUID, else NULL. */
const char *clr_provider_name(const struct guid *guid);
/* Sets the description's name, fields and field_count, which are static, from the newest known version that is not
 * above `version`. False for another provider or an unknown id. */
bool clr_describe(const char *provider, uint32_t id, uint32_t version, struct schema *description);
/* Whether such an event is about a type, and gives only its TypeID. */
bool clr_lacks_type_name(const struct schema *schema);
