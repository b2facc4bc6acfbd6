/* stderr_watch.h: the `output` cause. It notes where each target's standard error goes while the process lives, so that
 * the end can be read when it is dead. There is one watch in a process. */
#pragma once
#include "base/buffer.h"
#include "base/units.h"
#include "session/tracer.h"

#define STDERR_TAIL ((size_t)256 << 10)

/* On the loop. Starting may block, and comes before COMMAND runs. It follows the host's needs as they change. */
void stderr_watch_start(const struct session_host *host);
void stderr_watch_add(const struct process_info *target);
void stderr_watch_stop(void); /* Also when it was not started. The loop must run on. */

/* Fills an empty buffer. For a process that has ended it holds nothing from before the watch met that process, since an
 * earlier run's last words may lie there. It blocks, for ever on a dead disk. err says why there is none, as a clause.
 */
bool stderr_watch_read(uint32_t pid, bool has_ended, struct buffer *text, struct error *err);

/* Drops `count` bytes, and the rest of the line that they end in: a secret without its name would not be recognised. */
static inline void stderr_cut_start(struct buffer *text, size_t count)
{
    const uint8_t *end = count < text->size ? memchr(text->data + count, '\n', text->size - count) : NULL;
    buffer_consume(text, end ? (size_t)(end + 1 - text->data) : text->size);
}
