/* Windows' sessions. ETW writes its own rings; the agent's own events have a small one beside them. */
#include "session/etw/etw.h"
#include "session/ring_session.h"

static const struct ring_session_type own_session = {RING_SESSION("own", SESSION_USER), .size = 16 * MEGABYTE,
                                                     .feeds = {&own_feed}};

const struct session_type *const platform_sessions[] = {&own_session.type, &etw_session, NULL};

const struct inspector *const platform_inspectors[] = {&etw_inspector, &ring_inspector, NULL};
