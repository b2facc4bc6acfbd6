/* late_arguments.h: a provider's arguments in the registry. ETW remembers a session's level and keywords for processes
 * that start later, but not its arguments, and it carries only FILTER_MAX_BYTES of them to those that run. An
 * EventSource that gets none from ETW looks here. */
#pragma once
#include "session/etw/provider_guid.h"

/* Returns Windows' code. It takes an administrator. */
LSTATUS late_arguments_publish(TRACEHANDLE session, const struct guid *provider, const struct buffer *arguments);
/* Whether this account may, as far as can be told without writing. */
bool late_arguments_are_allowed(void);
void late_arguments_withdraw(TRACEHANDLE session, const struct guid *provider);
/* For every provider, so that the next session to get this one's number does not inherit them. */
void late_arguments_withdraw_all(TRACEHANDLE session);
