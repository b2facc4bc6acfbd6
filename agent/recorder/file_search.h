/* file_search.h: finds the files that a glob names, on a thread that can be left behind. The incident may well be that
 * their disk or share has stopped answering, and the snapshot must not stop with it. */
#pragma once
#include "base/error.h"
#include "base/string_list.h"
#include <stdint.h>

/* Blocks for `timeout` at most. Adds the paths of up to `most` files, with links resolved, whose opening does not hang.
 * After a failure, those that were found are still added. One thread at a time may call it. */
bool file_search(const char *glob, size_t most, int64_t timeout, struct string_list *paths, struct error *err);
