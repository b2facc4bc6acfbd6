/* stderr_relay.h: carries COMMAND's standard error to where this program's own goes, and keeps its end, for a stream
 * that cannot be read back. The keeper's thread carries it. The front and the agent each have one too, which takes over
 * when the stream stands still, so it flows while any of them lives. There is one relay in a process. */
#pragma once
#include "base/buffer.h"
#include <sys/stat.h>

/* COMMAND writes to `sink`. */
struct relay_descriptors {
    int state, source, sink;
};
#define RELAY_NONE ((struct relay_descriptors){-1, -1, -1})

/* Before the keeper is forked. There is none for a file or the journal, nor for a terminal or socket that is standard
 * input too: a program may drive that through any of its streams. */
struct relay_descriptors stderr_relay_create(void);
/* Starts this process's thread, after its last fork without an exec. False when there is no relay here. */
bool stderr_relay_serve(struct relay_descriptors relay, bool is_keeper);
/* In COMMAND's process. Standard output passes through too if it is the same stream, which keeps the two in order. */
void stderr_relay_enter(struct relay_descriptors relay);
/* Gives COMMAND's terminal the size of the real one. */
void stderr_relay_resize(void);
/* Waits until what was written so far has been passed on. False when nothing has moved for `patience`. */
bool stderr_relay_await(int64_t patience);

/* Any thread may call the rest. */
bool stderr_relay_is_used(void);
bool stderr_relay_carries(const struct stat *stream); /* Whether that is the stream that COMMAND got in its place. */
/* Fills an empty buffer with the end, also what waits behind a reader that has stalled. It may block for a moment. */
void stderr_relay_read(struct buffer *text);
