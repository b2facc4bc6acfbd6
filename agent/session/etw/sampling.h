/* sampling.h: the rate of CPU samples, which is one for the whole machine. What it was is kept in the rings' folder,
 * so that it can be put back after a kill too. Every call blocks. */
#pragma once
#include "session/etw/profile.h"

#define SAMPLING_TICKS_A_SECOND 10000000u

/* A zeroed one has set nothing. */
struct sampling {
    ULONG asked, granted; /* Intervals, in ticks. */
    bool is_shared;       /* Another session samples too, so its rate stands. */
    struct error failure;
};

/* The machine's interval now, or 0 when Windows does not say. */
ULONG sampling_interval(void);
/* Sets the profile's rate, or sets it again, since other tools leave theirs behind. With none, it puts the old back. */
void sampling_keep(struct sampling *sampling, const struct etw_profile *profile, const char *folder);
/* It leaves a rate that someone else has set since. */
void sampling_put_back(const char *folder);
