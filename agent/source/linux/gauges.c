#include "source/gauges.h"

#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "source/linux/cgroup_quota.h"
#include "source/probes.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LARGEST_PROC_FILE (16 * MEGABYTE)

const struct platform_probes platform_probes = {0};

bool gauge_host_cpu(uint64_t *busy, uint64_t *total, struct error *err)
{
    enum { IDLE = 3, IO_WAIT = 4, COLUMNS = 8 };
    struct buffer text = {0};
    bool ok = file_read_whole("/proc/stat", LARGEST_PROC_FILE, &text, err) &&
              (text_starts_with(buffer_text(&text), "cpu ") ||
               error_set(err, CAUSE_DAMAGED, "/proc/stat does not begin with the CPUs' total"));
    *busy = *total = 0;
    char *at = ok ? (char *)text.data + strlen("cpu ") : NULL;
    for (int column = 0; ok && column < COLUMNS; column++) {
        uint64_t ticks = strtoull(at, &at, 10);
        *total += ticks;
        *busy += column == IDLE || column == IO_WAIT ? 0 : ticks;
    }
    buffer_free(&text);
    return ok;
}

static uint64_t bytes_after(const char *text, const char *label)
{
    const char *at = strstr(text, label);
    return at ? strtoull(at + strlen(label), NULL, 10) * KILOBYTE : 0;
}

bool gauge_host_memory(uint64_t *used, struct error *err)
{
    struct buffer text = {0};
    bool ok = file_read_whole("/proc/meminfo", LARGEST_PROC_FILE, &text, err);
    uint64_t total = bytes_after(buffer_text(&text), "MemTotal:");
    uint64_t available = bytes_after(buffer_text(&text), "MemAvailable:");
    *used = total - LESSER(total, available);
    buffer_free(&text);
    return ok;
}

double gauge_cpu_quota(uint32_t pid)
{
    cpu_set_t allowed;
    long cpus = sched_getaffinity((pid_t)pid, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                             : sysconf(_SC_NPROCESSORS_ONLN);
    double quota = (double)GREATER(cpus, 1);

    char path[48];
    struct buffer membership = {0}, mounts = {0};
    (void)snprintf(path, sizeof path, "/proc/%" PRIu32 "/cgroup", pid);
    if (file_read_whole(path, LARGEST_PROC_FILE, &membership, NULL) &&
        file_read_whole("/proc/self/mountinfo", LARGEST_PROC_FILE, &mounts, NULL))
        quota = fmin(quota, cgroup_quota(buffer_text(&membership), buffer_text(&mounts)));
    buffer_free(&membership);
    buffer_free(&mounts);
    return quota;
}

char *gauge_real_path(const struct file *file, struct error *err)
{
    char link[48], target[PATH_MAX];
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", file->descriptor);
    ssize_t size = readlink(link, target, sizeof target);
    if (size < 0 || (size_t)size == sizeof target) {
        error_from_errno(err, size < 0 ? errno : ENAMETOOLONG, "resolving %s", file->path);
        return NULL;
    }
    char *path = text_copy_part(target, (size_t)size);
    if (!path)
        error_no_memory(err);
    return path;
}
