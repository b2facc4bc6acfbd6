/* exit_evidence.h: works out how a process ended from the kernel's news of it. No Linux tracepoint gives the exit
 * status itself. Zeroed, it knows nothing. */
#pragma once
#include "builtin/ending.h"
#include "source/kernel_news.h"

struct exit_evidence {
    bool has_code;
    int64_t code;
    int fatal_signal;       /* Seen taking its default action, or SIGKILL sent. */
    int sent_signal;        /* The latest that no handler is known to have taken. */
    uint32_t killed, ended; /* Threads, since then. */
    bool is_out_of_memory;
};

void exit_evidence_add(struct exit_evidence *evidence, const struct news *news);
/* Adds what was known only of one of its threads. */
void exit_evidence_merge(struct exit_evidence *evidence, const struct exit_evidence *thread);
struct ending exit_evidence_ending(const struct exit_evidence *evidence);
