/* late_arguments.h: a provider's arguments for processes that start later. ETW remembers a session's level and
 * keywords for them but not its arguments, which EventSource therefore looks for in the registry. */
#pragma once
#include "session/etw/profile.h"

/* Best effort: without rights to the registry, the processes that are running still get the arguments. */
void late_arguments_publish(TRACEHANDLE session, const struct etw_provider *provider);
void late_arguments_withdraw(TRACEHANDLE session, const struct guid *provider);
/* For every provider, so that the next session to get this one's number does not inherit them. */
void late_arguments_withdraw_all(TRACEHANDLE session);
