/* attached_files.h: finds and reads the files that a rule attaches. The incident may well be that their disk or share
 * has stopped answering, and the snapshot must not stop with it: each call blocks for `timeout` at most. */
#pragma once
#include "base/buffer.h"
#include "base/string_list.h"

/* Adds the paths of up to `most` files, with links resolved. After a failure, those that were found are still added. */
bool attached_files_find(const char *glob, size_t most, int64_t timeout, struct string_list *paths, struct error *err);
/* Fills an empty buffer with up to `most` bytes from the end of a file that was found. *is_cut says if it has more. */
bool attached_files_read(const char *path, size_t most, int64_t timeout, struct buffer *out, bool *is_cut,
                         struct error *err);
