#include "os/linux/process_memory.h"
#include "base/units.h"
#include "os/linux/procfs.h"
#include "os/linux/system_calls.h"
#include "os/task.h"
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LOOK_PERIOD (2 * MILLISECOND)
#define LOOKS_AT_A_SLEEPER 5

struct reading {
    struct task task;
    atomic_int thread; /* 0 until one has taken it up. */
    struct procfs_path path;
    size_t most;
    struct buffer bytes;
};

static void read_entry(struct task *task)
{
    struct reading *reading = (struct reading *)task;
    reading->thread = (pid_t)syscall(SYS_gettid);
    if (!procfs_read_up_to(reading->path.text, reading->most, &reading->bytes, NULL))
        buffer_free(&reading->bytes);
}

static void free_reading(struct task *task)
{
    buffer_free(&((struct reading *)task)->bytes);
    free(task);
}

/* A thread that waits only for a processor is no later than its caller would have been. */
static bool is_asleep(int thread)
{
    char entry[32], stat[128];
    snprintf(entry, sizeof entry, "task/%d/stat", thread);
    procfs_read_head(PROCFS_SELF, entry, stat, sizeof stat);
    return !strstr(stat, ") R ");
}

struct buffer process_memory_read(uint32_t pid, const char *entry, size_t most)
{
    struct reading *reading = malloc(sizeof *reading);
    if (!reading)
        return (struct buffer){0};
    *reading = (struct reading){.task = {.work = read_entry, .free = free_reading, .subject = pid},
                                .path = procfs_path(pid, entry),
                                .most = most};
    task_start(NULL, &reading->task);
    for (unsigned looks = 0; !task_wait(&reading->task, LOOK_PERIOD);) {
        int thread = reading->thread;
        looks += thread ? is_asleep(thread) : task_is_held_back(&reading->task);
        if (looks == LOOKS_AT_A_SLEEPER) {
            task_abandon(&reading->task);
            return (struct buffer){0};
        }
    }
    struct buffer bytes = reading->bytes;
    free(reading);
    return bytes;
}
