#include "session/eventpipe/signal_relay.h"
#include "base/array.h"
#include "base/timestamp.h"
#include "base/units.h"
#include <string.h>

/* A service manager signals its main process first, and then the others one by one. */
#define WAIT_FOR_WITNESS (50 * MILLISECOND)
/* The front may get the CPU this much later than the keeper. */
#define WITNESS_HOLDS (500 * MILLISECOND)

static void remove_at(struct noted_signals *list, size_t index)
{
    memmove(list->items + index, list->items + index + 1, (--list->count - index) * sizeof *list->items);
}

static void add(struct noted_signals *list, int number, int64_t time)
{
    if (list->count == COUNT_OF(list->items))
        remove_at(list, 0);
    list->items[list->count++] = (struct noted_signal){number, time};
}

static bool take_match(struct noted_signals *list, int number, int64_t since)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].number == number && list->items[i].time >= since) {
            remove_at(list, i);
            return true;
        }
    return false;
}

void signal_relay_ask(struct signal_relay *relay, int number, int64_t time)
{
    if (!take_match(&relay->witnessed, number, time - WITNESS_HOLDS))
        add(&relay->asked, number, time);
}

void signal_relay_witness(struct signal_relay *relay, int number, int64_t time)
{
    if (!take_match(&relay->asked, number, INT64_MIN))
        add(&relay->witnessed, number, time);
}

int64_t signal_relay_due(const struct signal_relay *relay)
{
    return relay->asked.count ? relay->asked.items[0].time + WAIT_FOR_WITNESS : TIME_NEVER;
}

int signal_relay_take(struct signal_relay *relay, int64_t now)
{
    if (now < signal_relay_due(relay))
        return 0;
    int number = relay->asked.items[0].number;
    remove_at(&relay->asked, 0);
    return number;
}
