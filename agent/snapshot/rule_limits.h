/* rule_limits.h: each rule's cooldown and max, over sliding windows. Memory is bounded.
 * The cooldown counts for each process name, and max for the rule.
 *
 * Nothing tells a long poll from a hung request, so where firings have topics, one topic must not silence the others.
 * A cooldown then holds back its own topic, and others only after a few new ones. Against a topic's max, each other
 * topic counts once. Repeats end at twice max, so the rule saves at most three times max.
 * limits.json is {"format": 1, "boot", "uptime", "wall", "rules": [{"name", "horizon", "ages", "keys"}]}, in
 * nanoseconds. `ages` count back from the saving. The time since then comes from `uptime` while `boot` is the
 * machine's, so that setting the clock changes nothing; after a reboot it comes from `wall`, and is at least the new
 * uptime. */
#pragma once
#include "base/buffer.h"
#include "snapshot/firing.h"

struct rule_limits;

enum limit_verdict { LIMIT_ALLOWED, LIMIT_COOLDOWN, LIMIT_MAX };

struct rule_limits *rule_limits_create(void);      /* Empty, as for a replay. NULL when out of memory. */
void rule_limits_free(struct rule_limits *limits); /* Accepts NULL. */

/* Judges a firing at its own time, and counts it when it is allowed. */
enum limit_verdict rule_limits_admit(struct rule_limits *limits, const struct firing *firing);
/* Takes back an admitted firing whose snapshot was not saved. */
void rule_limits_refund(struct rule_limits *limits, const struct firing *firing);

/* The saved form, which is versioned. Limits hold across a restart even when the wall clock was set meanwhile. */
void rule_limits_encode(const struct rule_limits *limits, struct buffer *out);
/* A missing file is no history. Fails with CAUSE_TOO_NEW or CAUSE_DAMAGED, and leaves the limits as they were. */
bool rule_limits_load(struct rule_limits *limits, const char *path, struct error *err);
