#include "os/linux/process_memory.h"
#include "os/linux/brief_errand.h"
#include "os/linux/procfs.h"
#include <stdlib.h>

struct reading {
    struct brief_errand brief;
    struct procfs_path path;
    size_t most;
    struct buffer bytes;
};

static void read_entry(struct brief_errand *brief)
{
    struct reading *reading = (struct reading *)brief;
    if (!procfs_read_up_to(reading->path.text, reading->most, &reading->bytes, NULL))
        buffer_free(&reading->bytes);
}

static void free_reading(struct errand *errand)
{
    buffer_free(&((struct reading *)errand)->bytes);
    free(errand);
}

struct buffer process_memory_read(uint32_t pid, const char *entry, size_t most)
{
    struct reading *reading = malloc(sizeof *reading);
    if (!reading)
        return (struct buffer){0};
    *reading = (struct reading){
        .brief = {.errand.free = free_reading, .work = read_entry}, .path = procfs_path(pid, entry), .most = most};
    if (!brief_errand_run(&reading->brief, pid, NULL))
        return (struct buffer){0};
    struct buffer bytes = reading->bytes;
    free(reading);
    return bytes;
}
