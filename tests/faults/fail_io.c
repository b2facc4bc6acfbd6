/* Preloaded into the agent, this fails or slows its file calls. The test steers it while it runs, through
 * the file that FAIL_IO_PLAN names (tests/harness/faults.py). */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

enum call { CALL_WRITE = 1, CALL_SYNC = 2, CALL_RENAME = 4, CALL_READ = 8, CALL_MKDIR = 16, CALL_LOOKUP = 32 };
enum effect { FAIL_ONCE, FAIL_FOR_GOOD, KILL, STALL, SLOW };

struct plan {
    atomic_uint calls; /* Those that are counted; 0 switches it off. */
    atomic_uint effect, nth, seen, milliseconds;
    char path_part[236];
};

static struct plan *plan;

__attribute__((constructor)) static void map_plan(void)
{
    const char *path = getenv("FAIL_IO_PLAN");
    int descriptor = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return;
    void *mapped = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    plan = mapped == MAP_FAILED ? NULL : mapped;
    close(descriptor);
}

static bool is_planned(enum call call)
{
    return plan && (plan->calls & call);
}

static bool path_fails(enum call call, const char *path)
{
    if (!is_planned(call) || !strstr(path, plan->path_part))
        return false;
    unsigned number = ++plan->seen;
    if (number < plan->nth || (number > plan->nth && plan->effect == FAIL_ONCE))
        return false;
    if (plan->effect == KILL)
        kill(getpid(), SIGKILL);
    if (plan->effect == STALL) {
        while (plan->calls)
            usleep(10000);
        return false;
    }
    if (plan->effect == SLOW) {
        usleep(plan->milliseconds * 1000);
        return false;
    }
    errno = EIO;
    return true;
}

static bool descriptor_fails(enum call call, int descriptor)
{
    if (!is_planned(call))
        return false;
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return readlink(link, path, sizeof path - 1) > 0 && path_fails(call, path);
}

ssize_t write(int fd, const void *buf, size_t n)
{
    return descriptor_fails(CALL_WRITE, fd) ? -1 : syscall(SYS_write, fd, buf, n);
}

ssize_t pwrite64(int fd, const void *buf, size_t n, off64_t offset)
{
    return descriptor_fails(CALL_WRITE, fd) ? -1 : syscall(SYS_pwrite64, fd, buf, n, offset);
}

ssize_t pread64(int fd, void *buf, size_t nbytes, off64_t offset)
{
    return descriptor_fails(CALL_READ, fd) ? -1 : syscall(SYS_pread64, fd, buf, nbytes, offset);
}

int fsync(int fd)
{
    return descriptor_fails(CALL_SYNC, fd) ? -1 : (int)syscall(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
    return descriptor_fails(CALL_SYNC, fildes) ? -1 : (int)syscall(SYS_fdatasync, fildes);
}

int rename(const char *old, const char *new)
{
    return path_fails(CALL_RENAME, old) ? -1 : renameat(AT_FDCWD, old, AT_FDCWD, new);
}

int mkdir(const char *path, mode_t mode)
{
    return path_fails(CALL_MKDIR, path) ? -1 : mkdirat(AT_FDCWD, path, mode);
}

int unlink(const char *name)
{
    return path_fails(CALL_LOOKUP, name) ? -1 : unlinkat(AT_FDCWD, name, 0);
}

int statfs64(const char *file, struct statfs64 *buf)
{
    return path_fails(CALL_LOOKUP, file) ? -1 : (int)syscall(SYS_statfs, file, buf);
}

int open64(const char *file, int oflag, ...)
{
    va_list arguments;
    va_start(arguments, oflag);
    mode_t mode = va_arg(arguments, mode_t);
    va_end(arguments);
    return path_fails(CALL_LOOKUP, file) ? -1 : (int)syscall(SYS_openat, AT_FDCWD, file, oflag, mode);
}

char *realpath(const char *name, char *resolved)
{
    char *(*real)(const char *, char *);
    *(void **)&real = dlsym(RTLD_NEXT, "realpath");
    return path_fails(CALL_LOOKUP, name) ? NULL : real(name, resolved);
}

/* libuv calls statx by its number. */
long syscall(long sysno, ...)
{
    static long (*_Atomic real)(long, ...);
    if (!real) {
        long (*found)(long, ...);
        *(void **)&found = dlsym(RTLD_NEXT, "syscall");
        real = found;
    }
    void *a[6];
    va_list arguments;
    va_start(arguments, sysno);
    for (int i = 0; i < 6; i++)
        a[i] = va_arg(arguments, void *);
    va_end(arguments);
    if (sysno == SYS_statx && a[1] && path_fails(CALL_LOOKUP, a[1]))
        return -1;
    return real(sysno, a[0], a[1], a[2], a[3], a[4], a[5]);
}
