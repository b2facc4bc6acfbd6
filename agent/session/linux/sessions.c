/* Linux's two sessions. Both are rings that the agent writes. */
#include "session/eventpipe/inspector.h"
#include "session/linux/rights_inspector.h"
#include "session/ring_session.h"
#include "session/tracefs/inspectors.h"

static const struct ring_session_type kernel_session = {RING_SESSION("kernel", SESSION_KERNEL),
                                                        .feeds = {&tracefs_feed}};
static const struct ring_session_type user_session = {RING_SESSION("user", SESSION_USER),
                                                      .feeds = {&own_feed, &eventpipe_feed, &usdt_feed, &perf_feed}};

const struct session_type *const platform_sessions[] = {&kernel_session.type, &user_session.type, NULL};

const struct inspector *const platform_inspectors[] = {&ring_inspector,      &tracefs_inspector, &usdt_inspector,
                                                       &eventpipe_inspector, &rights_inspector,  NULL};
