/* Linux's two sessions. Both are rings that the agent writes. */
#include "session/ring_session.h"

static const struct ring_session_type user_session = {RING_SESSION("user", SESSION_USER), .feeds = {&own_feed}};

const struct session_type *const platform_sessions[] = {&user_session.type, NULL};

const struct inspector *const platform_inspectors[] = {&ring_inspector, NULL};
