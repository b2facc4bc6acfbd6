#include "os/linux/brief_errand.h"
#include "base/units.h"
#include "os/linux/procfs.h"
#include <stdio.h>
#include <unistd.h>

#define LOOK_PERIOD (50 * MILLISECOND)
#define LOOKS_AT_A_SLEEPER 5

static void work_in_view(struct errand *errand)
{
    struct brief_errand *brief = (struct brief_errand *)errand;
    brief->thread = gettid();
    brief->work(brief);
    brief->thread = 0;
}

/* A thread that waits only for a processor is no later than its caller would have been. */
static bool is_progressing(struct errand *errand)
{
    struct brief_errand *brief = (struct brief_errand *)errand;
    int thread = brief->thread;
    char entry[32], stat[128];
    snprintf(entry, sizeof entry, "task/%d/stat", thread);
    procfs_read_head(PROCFS_SELF, entry, stat, sizeof stat);
    brief->looks = !thread || strstr(stat, ") R ") ? 0 : brief->looks + 1;
    return brief->looks < LOOKS_AT_A_SLEEPER;
}

bool brief_errand_run(struct brief_errand *brief, uint32_t pid, struct error *err)
{
    brief->errand.work = work_in_view;
    brief->errand.is_progressing = is_progressing;
    brief->errand.subject = pid;
    return errand_run(&brief->errand, LOOK_PERIOD, err);
}
