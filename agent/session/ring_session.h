/* ring_session.h: a session made of a ring that the agent owns and the feeds that write into it. */
#pragma once
#include "session/feed.h"
#include "session/inspector.h"

#define RING_SESSION_MAX_FEEDS 4

/* Define one as
 *     {RING_SESSION("user", SESSION_USER), .feeds = {&own_feed}}
 * and list its `type` in platform_sessions. */
struct ring_session_type {
    struct session_type type; /* Its name is that of the ring's files. */
    enum session_kind kind;
    uint64_t size; /* 0 for kernel.size or user.size. */
    /* Opened in this order, and flushed and stopped in the reverse, so the first can record what the others report. */
    const struct feed_type *feeds[RING_SESSION_MAX_FEEDS];
};

#define RING_SESSION(name_, kind_)                                                                                     \
    .type = {.name = (name_),                                                                                          \
             .sessions = SESSION_BIT(kind_),                                                                           \
             .has_leftovers = ring_session_has_leftovers,                                                              \
             .recover = ring_session_recover,                                                                          \
             .discard = ring_session_discard,                                                                          \
             .set_aside = ring_session_set_aside,                                                                      \
             .leftovers_size = ring_session_leftovers_size,                                                            \
             .open = ring_session_open,                                                                                \
             .snapshot_size = ring_session_snapshot_size,                                                              \
             .pin = ring_session_pin,                                                                                  \
             .is_full = ring_session_is_full,                                                                          \
             .flush = ring_session_flush,                                                                              \
             .write = ring_session_write,                                                                              \
             .release = ring_session_release},                                                                         \
    .kind = (kind_)

/* Covers every ring session in platform_sessions. */
extern const struct inspector ring_inspector;

/* NULL for a session of another make. */
const struct ring_session_type *ring_session_type_of(const struct session_type *type);
uint64_t ring_session_size(const struct ring_session_type *type, const struct settings *settings);
/* The ring's path without its ending, as a new string; NULL when out of memory. */
char *ring_session_stem(const struct session_type *type, const struct session_plan *plan);

bool ring_session_has_leftovers(const struct session_type *type, const struct session_plan *plan, bool *out,
                                struct error *err);
bool ring_session_recover(const struct session_type *type, const struct session_plan *plan, struct capture *capture,
                          struct error *err);
bool ring_session_discard(const struct session_type *type, const struct session_plan *plan, struct error *err);
bool ring_session_set_aside(const struct session_type *type, const struct session_plan *plan, unsigned aside,
                            struct error *err);
uint64_t ring_session_leftovers_size(const struct session_type *type, const struct session_plan *plan);
bool ring_session_open(const struct session_type *type, struct session_host *host, struct tracer **out,
                       struct error *err);
uint64_t ring_session_snapshot_size(struct tracer *tracer);
void ring_session_pin(struct tracer *tracer, struct capture *capture);
bool ring_session_is_full(const struct capture *capture);
void ring_session_flush(struct tracer *tracer, struct capture *capture);
void ring_session_write(struct capture *capture);
void ring_session_release(struct capture *capture);
