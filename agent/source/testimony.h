/* testimony.h: works out how a process ended from the kernel's news of it. No Linux tracepoint gives the exit status
 * itself. A zeroed testimony knows nothing. */
#pragma once
#include "builtin/ending.h"
#include "source/kernel_news.h"

struct testimony {
    bool has_code;
    int64_t code;
    int fatal_signal;       /* Seen taking its default action, or SIGKILL sent. */
    int sent_signal;        /* The latest that no handler is known to have taken. */
    uint32_t killed, ended; /* Threads, since then. */
    bool is_out_of_memory;
};

void testimony_add(struct testimony *testimony, const struct news *news);
/* Adds what was known only of one of its threads. */
void testimony_merge(struct testimony *testimony, const struct testimony *thread);
struct ending testimony_ending(const struct testimony *testimony);
