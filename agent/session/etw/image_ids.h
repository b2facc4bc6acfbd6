/* image_ids.h: what lets another machine find the symbols for native frames: each image's id and its PDB's, as the
 * events that Microsoft's tools add when they merge a trace. */
#pragma once
#include "format/reader.h"
#include "session/etw/rundown.h"

/* Writes a log of them to `path`, for the kernel, the targets and each process that has a stack in `logs`. With a
 * `sample_interval`, it also tells that. It writes nothing when the kernel has no log. Blocks; reading images' files
 * ends after `timeout`, with a warning. */
bool image_ids_write(struct byte_source *const *logs, size_t log_count, const struct process_choice *targets,
                     ULONG sample_interval, int64_t timeout, const char *path, struct string_list *warnings,
                     struct error *err);
