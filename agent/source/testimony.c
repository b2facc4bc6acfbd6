#include "source/testimony.h"

#define KILL_SIGNAL 9

static void note_sent(struct testimony *testimony, int signal)
{
    if (signal == KILL_SIGNAL && !testimony->fatal_signal)
        testimony->fatal_signal = signal;
    testimony->sent_signal = signal;
    testimony->killed = testimony->ended = 0;
}

void testimony_add(struct testimony *testimony, const struct news *news)
{
    switch (news->kind) {
    case NEWS_EXIT_CALLED:
    case NEWS_ENDED:
        testimony->code = testimony->has_code ? testimony->code : news->number;
        testimony->has_code = true;
        break;
    case NEWS_SIGNAL_SENT:
        note_sent(testimony, (int)news->number);
        break;
    case NEWS_SIGNAL_FATAL:
        if (news->number == KILL_SIGNAL)
            testimony->killed++;
        else
            testimony->fatal_signal = (int)news->number;
        break;
    case NEWS_SIGNAL_HANDLED:
        if (testimony->sent_signal == news->number)
            testimony->sent_signal = 0;
        break;
    case NEWS_OUT_OF_MEMORY:
        testimony->is_out_of_memory = true;
        break;
    case NEWS_THREAD_ENDED:
        testimony->ended++;
        break;
    case NEWS_STARTED:
        *testimony = (struct testimony){0}; /* An exec kills the other threads, and the process lives on. */
        break;
    case NEWS_FORKED:
        break;
    }
}

void testimony_merge(struct testimony *testimony, const struct testimony *thread)
{
    testimony->is_out_of_memory |= thread->is_out_of_memory;
    if (!testimony->fatal_signal)
        testimony->fatal_signal = thread->fatal_signal;
    if (!testimony->sent_signal)
        testimony->sent_signal = thread->sent_signal;
}

struct ending testimony_ending(const struct testimony *testimony)
{
    struct ending ending = {.is_out_of_memory = testimony->is_out_of_memory};
    /* A signal with no core reaches every thread as SIGKILL. So does an ordinary exit, but for the calling thread. */
    bool all_were_killed = testimony->killed && testimony->killed >= testimony->ended;
    if (testimony->has_code)
        ending.status.code = testimony->code;
    else if (testimony->fatal_signal)
        ending.status.signal = testimony->fatal_signal;
    else if (all_were_killed)
        ending.status.signal = testimony->sent_signal;
    ending.is_known = testimony->has_code || ending.status.signal;
    return ending;
}
