#include "os/linux/process_memory.h"
#include "base/units.h"
#include "os/errand.h"
#include "os/linux/procfs.h"
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LOOK_PERIOD (50 * MILLISECOND)
#define LOOKS_AT_A_SLEEPER 2

struct reading {
    struct errand errand;
    struct procfs_path path;
    size_t most;
    atomic_int reader; /* The thread, while it is in the kernel's hands. */
    unsigned looks;
    struct buffer bytes;
    struct error error;
};

static void read_entry(struct errand *errand)
{
    struct reading *reading = (struct reading *)errand;
    reading->reader = gettid();
    procfs_read_up_to(reading->path.text, reading->most, &reading->bytes, &reading->error);
    reading->reader = 0;
}

/* A reader that waits only for a processor is no later than its caller would have been. */
static bool is_progressing(struct errand *errand)
{
    struct reading *reading = (struct reading *)errand;
    int reader = reading->reader;
    char entry[32], stat[128];
    snprintf(entry, sizeof entry, "task/%d/stat", reader);
    procfs_read_head(PROCFS_SELF, entry, stat, sizeof stat);
    reading->looks = !reader || strstr(stat, ") R ") ? 0 : reading->looks + 1;
    return reading->looks < LOOKS_AT_A_SLEEPER;
}

static void free_reading(struct errand *errand)
{
    buffer_free(&((struct reading *)errand)->bytes);
    free(errand);
}

bool process_memory_read(uint32_t pid, const char *entry, size_t most, struct buffer *out, struct error *err)
{
    struct reading *reading = malloc(sizeof *reading);
    if (!reading)
        return error_no_memory(err);
    struct procfs_path path = procfs_path(pid, entry);
    *reading = (struct reading){.errand = {read_entry, free_reading, is_progressing, pid}, .path = path, .most = most};
    if (!errand_run(&reading->errand, LOOK_PERIOD, err))
        return error_wrap(err, "reading %s", path.text);
    bool is_read = !reading->error.cause || error_set(err, reading->error.cause, "%s", reading->error.message);
    *out = reading->bytes;
    free(reading);
    return is_read;
}
