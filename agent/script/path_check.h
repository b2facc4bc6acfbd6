/* path_check.h: compares the paths that a script names with triggers.allow_read. That resolves links, so it is a task.
 */
#pragma once
#include "script/declaration.h"

struct path_check;

/* `failure` is NULL when all are allowed, and the declaration's policy is then complete. */
typedef void path_check_done(void *context, uint32_t line, const struct error *failure);

struct path_check *path_check_start(struct declaration *declaration, path_check_done *done,
                                    void *context); /* Or NULL. */
void path_check_cancel(struct path_check *check);   /* Before `done`. Accepts NULL. */
