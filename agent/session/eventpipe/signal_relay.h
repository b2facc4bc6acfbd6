/* signal_relay.h: which of the signals that the front receives are passed on to COMMAND. One that was sent to the whole
 * process group or control group has reached COMMAND already, and nothing in it says so. But the keeper is in those
 * groups too, so what it also receives is not passed on. Times are by the monotonic clock. */
#pragma once
#include <stddef.h>
#include <stdint.h>

struct noted_signal {
    int number;
    int64_t time;
};

/* Oldest first. */
struct noted_signals {
    struct noted_signal items[256];
    size_t count;
};

/* A zeroed relay is empty. */
struct signal_relay {
    struct noted_signals asked, witnessed;
};

void signal_relay_ask(struct signal_relay *relay, int number, int64_t time);
void signal_relay_witness(struct signal_relay *relay, int number, int64_t time);
/* When the next is to be passed on, or TIME_NEVER. */
int64_t signal_relay_due(const struct signal_relay *relay);
/* Returns a signal to pass on now, or 0. */
int signal_relay_take(struct signal_relay *relay, int64_t now);
