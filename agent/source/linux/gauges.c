#include "source/gauges.h"

#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "os/linux/cgroup.h"
#include "os/linux/procfs.h"
#include "source/probes.h"

#include <errno.h>
#include <fcntl.h>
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

static uint64_t number_after(const char *text, const char *label)
{
    const char *at = strstr(text, label);
    return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

bool gauge_host_memory(uint64_t *used, uint64_t *total, struct error *err)
{
    struct buffer text = {0};
    bool ok = file_read_whole("/proc/meminfo", LARGEST_PROC_FILE, &text, err);
    *total = number_after(buffer_text(&text), "MemTotal:") * KILOBYTE;
    *used = *total - LESSER(*total, number_after(buffer_text(&text), "MemAvailable:") * KILOBYTE);
    buffer_free(&text);
    return ok && (*total || error_set(err, CAUSE_DAMAGED, "/proc/meminfo has no MemTotal"));
}

bool gauge_host_pressure(const char *resource, int64_t *waited, struct error *err)
{
    char path[48];
    struct buffer text = {0};
    (void)snprintf(path, sizeof path, "/proc/pressure/%s", resource);
    bool ok = file_read_whole(path, LARGEST_PROC_FILE, &text, err) ||
              error_advise(err, "it needs Linux 4.20 with CONFIG_PSI, and on some systems the boot option psi=1");
    *waited = (int64_t)number_after(buffer_text(&text), "total=") * MICROSECOND;
    buffer_free(&text);
    return ok;
}

bool gauge_cpu_quota(uint32_t pid, double *cpus, struct error *err)
{
    cpu_set_t allowed;
    long count = sched_getaffinity((pid_t)pid, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                              : sysconf(_SC_NPROCESSORS_ONLN);
    struct cgroup group;
    bool ok = cgroup_find(pid, "cpu", &group, err);
    *cpus = fmin((double)GREATER(count, 1), cgroup_cpu(&group).cpus);
    return ok;
}

bool gauge_memory_limit(uint32_t pid, double *bytes, struct error *err)
{
    struct cgroup group;
    bool ok = cgroup_find(pid, "memory", &group, err);
    *bytes = fmin((double)uv_get_total_memory(), (double)cgroup_memory(&group).limit);
    return ok;
}

bool gauge_throttled_time(uint32_t pid, int64_t *throttled, struct error *err)
{
    struct cgroup group;
    bool ok = cgroup_find(pid, "cpu", &group, err);
    *throttled = cgroup_cpu(&group).throttled;
    return ok;
}

struct thread_walk {
    uint32_t pid;
    thread_time_visitor *visit;
    void *context;
};

static void visit_thread(void *context, uint32_t tid)
{
    const struct thread_walk *walk = context;
    char entry[32], text[64];
    (void)snprintf(entry, sizeof entry, "task/%" PRIu32 "/schedstat", tid);
    if (procfs_read_head(walk->pid, entry, text, sizeof text))
        walk->visit(walk->context, tid, strtoll(text, NULL, 10));
}

/* A process that has ended is no failure. */
static bool may_read(uint32_t pid, const char *entry, struct error *err)
{
    struct procfs_path path = procfs_path(pid, entry);
    int failure = faccessat(AT_FDCWD, path.text, R_OK, AT_EACCESS) == 0 ? 0 : errno;
    return !failure || access(procfs_path(pid, "stat").text, F_OK) != 0 ||
           error_from_errno(err, failure, "reading %s", path.text);
}

bool gauge_each_thread(uint32_t pid, thread_time_visitor *visit, void *context, struct error *err)
{
    procfs_each_thread(pid, visit_thread, &(struct thread_walk){pid, visit, context});
    return may_read(pid, "task", err) && may_read(pid, "schedstat", err);
}

bool gauge_may_count_handles(uint32_t pid, struct error *err)
{
    return may_read(pid, "fd", err) || error_advise(err, "run the agent as root, or as that process's user");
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
