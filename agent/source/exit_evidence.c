#include "source/exit_evidence.h"

#define KILL_SIGNAL 9

static void note_sent(struct exit_evidence *evidence, int signal)
{
    if (signal == KILL_SIGNAL && !evidence->fatal_signal)
        evidence->fatal_signal = signal;
    evidence->sent_signal = signal;
    evidence->killed = evidence->ended = 0;
}

void exit_evidence_add(struct exit_evidence *evidence, const struct news *news)
{
    switch (news->kind) {
    case NEWS_EXIT_CALLED:
    case NEWS_ENDED:
        evidence->code = evidence->has_code ? evidence->code : news->number;
        evidence->has_code = true;
        break;
    case NEWS_SIGNAL_SENT:
        note_sent(evidence, (int)news->number);
        break;
    case NEWS_SIGNAL_FATAL:
        if (news->number == KILL_SIGNAL)
            evidence->killed++;
        else
            evidence->fatal_signal = (int)news->number;
        break;
    case NEWS_SIGNAL_HANDLED:
        if (evidence->sent_signal == news->number)
            evidence->sent_signal = 0;
        break;
    case NEWS_OUT_OF_MEMORY:
        evidence->is_out_of_memory = true;
        break;
    case NEWS_THREAD_ENDED:
        evidence->ended++;
        break;
    case NEWS_STARTED:
        *evidence = (struct exit_evidence){0}; /* An exec kills the other threads, and the process lives on. */
        break;
    case NEWS_FORKED:
        break;
    }
}

void exit_evidence_merge(struct exit_evidence *evidence, const struct exit_evidence *thread)
{
    evidence->is_out_of_memory |= thread->is_out_of_memory;
    if (!evidence->fatal_signal)
        evidence->fatal_signal = thread->fatal_signal;
    if (!evidence->sent_signal)
        evidence->sent_signal = thread->sent_signal;
}

struct ending exit_evidence_ending(const struct exit_evidence *evidence)
{
    struct ending ending = {.is_out_of_memory = evidence->is_out_of_memory};
    /* A signal with no core reaches every thread as SIGKILL. So does an ordinary exit, but for the calling thread. */
    bool all_were_killed = evidence->killed && evidence->killed >= evidence->ended;
    if (evidence->has_code)
        ending.status.code = evidence->code;
    else if (evidence->fatal_signal)
        ending.status.signal = evidence->fatal_signal;
    else if (all_were_killed)
        ending.status.signal = evidence->sent_signal;
    ending.is_known = evidence->has_code || ending.status.signal;
    return ending;
}
