/* blocked_call.h: the system call that a thread is blocked in, and what it waits for. Calls block. */
#pragma once
#include "base/buffer.h"

struct blocked_call {
    long number; /* -1 for a thread that waits outside any call, as for a page. */
    uint64_t arguments[6], sp, ip;
};

/* Returns an errno, EAGAIN for a thread that is running, or 0. */
int blocked_call_read(uint32_t tid, struct blocked_call *out);
/* Appends nothing outside a call, and the number for a call that seldom blocks. */
void blocked_call_append_name(const struct blocked_call *call, struct buffer *out);
/* Appends its file, if it has one: a path, "pipe:[N]", or "tcp LOCAL -> REMOTE". `sockets` begins empty, and serves
 * further calls for the same process. */
void blocked_call_append_file(const struct blocked_call *call, uint32_t tid, struct buffer *sockets,
                              struct buffer *out);
/* If it waits for a pthread mutex: what that has for its holder's id, in the process's own pid namespace. Else 0. */
uint32_t blocked_call_lock_owner(const struct blocked_call *call, uint32_t tid);
