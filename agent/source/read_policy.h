/* read_policy.h: which files a script may have the agent read. The agent may be root, and a script may come from
 * anyone. A zeroed policy allows nothing. Calls that resolve links block, so a task gets a copy of its own. */
#pragma once
#include "base/string_list.h"

struct read_policy {
    struct string_list allowed; /* triggers.allow_read, with the links resolved. */
    struct string_list typed;   /* Absolute globs that whoever started the agent typed. */
};

/* These two do no I/O. False when out of memory. */
bool read_policy_merge(struct read_policy *policy, const struct read_policy *other);
void read_policy_free(struct read_policy *policy);

/* Resolves the globs once, so that a link planted later does not move what is allowed. False when out of memory. */
bool read_policy_allow(struct read_policy *policy, const struct string_list *globs);
/* Whether an absolute glob overlaps one that is allowed. Each file is judged again when it is read. */
bool read_policy_overlaps(const struct read_policy *policy, const char *glob);
/* Whether this file, whose links are resolved, may be read. */
bool read_policy_allows(const struct read_policy *policy, const char *path);
