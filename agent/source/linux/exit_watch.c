/* The exit status of a process that is not our child: from /proc while it is a zombie, and from Linux 6.15 on through
 * a pidfd once its parent has reaped it. */
#include "os/linux/procfs.h"
#include "os/linux/system_calls.h"
#include "source/gauges.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

/* The first version of the kernel's struct pidfd_info, which older headers lack. */
struct pidfd_facts {
    uint64_t mask, cgroup;
    uint32_t identities[11];
    int32_t wait_status;
};
#define GET_PIDFD_FACTS _IOWR(0xFF, 11, struct pidfd_facts)
#define FACTS_OF_EXIT 8u

#define STAT_EXIT_CODE 52 /* Numbered as in proc(5). */

struct exit_watch {
    uint32_t pid;
    uint64_t start_stamp;
    int descriptor; /* -1 before Linux 5.3. */
};

struct exit_watch *exit_watch_open(uint32_t pid)
{
    struct process_info info;
    struct exit_watch *watch = process_describe(pid, &info) ? malloc(sizeof *watch) : NULL;
    if (watch)
        *watch = (struct exit_watch){pid, info.start_stamp, (int)syscall(SYS_pidfd_open, pid, 0)};
    return watch;
}

/* /proc shows 0 in place of the status to those who may not trace the process, and refuses them its links. */
static bool may_inspect(uint32_t pid)
{
    char target[1];
    return readlink(procfs_path(pid, "exe").text, target, sizeof target) >= 0 || errno == ENOENT;
}

static bool read_zombie(const struct exit_watch *watch, int *wait_status)
{
    struct process_info info;
    if (!process_describe(watch->pid, &info) || !info.has_ended || info.start_stamp != watch->start_stamp ||
        !may_inspect(watch->pid))
        return false;
    char text[2048];
    const char *at = procfs_read_head(watch->pid, "stat", text, sizeof text) ? strrchr(text, ')') : NULL;
    for (int field = 2; at && field < STAT_EXIT_CODE; field++)
        at = strchr(at + 1, ' ');
    if (at)
        *wait_status = (int)strtol(at, NULL, 10);
    return at != NULL;
}

static bool read_reaped(const struct exit_watch *watch, int *wait_status)
{
    struct pidfd_facts facts = {.mask = FACTS_OF_EXIT};
    if (watch->descriptor < 0 || ioctl(watch->descriptor, GET_PIDFD_FACTS, &facts) != 0 ||
        !(facts.mask & FACTS_OF_EXIT))
        return false;
    *wait_status = facts.wait_status;
    return true;
}

bool exit_watch_status(struct exit_watch *watch, struct process_exit *out)
{
    int status = 0;
    if (!read_zombie(watch, &status) && !read_reaped(watch, &status))
        return false;
    *out = WIFSIGNALED(status) ? (struct process_exit){.signal = WTERMSIG(status)}
                               : (struct process_exit){.code = WEXITSTATUS(status)};
    return true;
}

bool exit_watch_is_dependable(const struct exit_watch *watch)
{
    struct utsname system;
    char *rest;
    if (!watch || watch->descriptor < 0 || uname(&system) != 0)
        return false;
    long major = strtol(system.release, &rest, 10), minor = strtol(rest + (*rest == '.'), NULL, 10);
    return major > 6 || (major == 6 && minor >= 15);
}

void exit_watch_close(struct exit_watch *watch)
{
    if (watch && watch->descriptor >= 0)
        close(watch->descriptor);
    free(watch);
}
