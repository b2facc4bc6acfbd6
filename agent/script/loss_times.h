/* loss_times.h: when events went missing, so that a firing from such a time can be marked uncertain. It is bounded,
 * and errs towards "uncertain". Zeroed, it is empty. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LOSS_TIMES_MAX 256

struct loss_time {
    unsigned streams; /* A bit for each that it concerns. */
    int64_t from, to;
};

struct loss_times {
    struct loss_time items[LOSS_TIMES_MAX];
    size_t count;
};

void loss_times_add(struct loss_times *times, struct loss_time loss);
bool loss_times_overlap(const struct loss_times *times, struct loss_time span);
