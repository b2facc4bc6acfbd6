/* openat2 would do this in one call, but systemd's RestrictSUIDSGID and many containers' filters refuse it. */
#include "os/linux/process_path.h"
#include "os/linux/procfs.h"
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_LINKS 40 /* As in the kernel. */
#define PLACE (O_PATH | O_CLOEXEC)

struct walk {
    int root, place;
    char rest[PATH_MAX];
    unsigned links;
};

static bool fail(int reason)
{
    errno = reason;
    return false;
}

static bool move_to(struct walk *walk, int place)
{
    if (place < 0)
        return false;
    close(walk->place);
    walk->place = place;
    return true;
}

static bool is_at_root(const struct walk *walk)
{
    struct stat root, place;
    return fstat(walk->root, &root) != 0 || fstat(walk->place, &place) != 0 ||
           (root.st_dev == place.st_dev && root.st_ino == place.st_ino);
}

/* Takes the first name off the rest, and goes there or puts its link's text in its stead. */
static bool take_step(struct walk *walk)
{
    char name[PATH_MAX], next[PATH_MAX];
    size_t length = strcspn(walk->rest, "/");
    const char *after = walk->rest + length;
    snprintf(name, sizeof name, "%.*s", (int)length, walk->rest);
    ssize_t size = length && *after ? readlinkat(walk->place, name, next, sizeof next) : -1;
    if (size > 0) {
        if (++walk->links > MOST_LINKS || (size_t)size + strlen(after) >= sizeof next)
            return fail(walk->links > MOST_LINKS ? ELOOP : ENAMETOOLONG);
        memmove(walk->rest + size, after, strlen(after) + 1);
        memcpy(walk->rest, next, (size_t)size);
        return true;
    }
    after += strspn(after, "/");
    memmove(walk->rest, after, strlen(after) + 1);
    if (!length)
        return move_to(walk, fcntl(walk->root, F_DUPFD_CLOEXEC, 0));
    return (strcmp(name, "..") == 0 && is_at_root(walk)) ||
           move_to(walk, openat(walk->place, name, PLACE | O_NOFOLLOW));
}

int process_path_open(uint32_t pid, const char *path)
{
    struct walk walk = {.root = open(procfs_path(pid, "root").text, PLACE), .place = -1};
    bool ok = walk.root >= 0 && (walk.place = open(procfs_path(pid, *path == '/' ? "root" : "cwd").text, PLACE)) >= 0 &&
              ((size_t)snprintf(walk.rest, sizeof walk.rest, "%s", path) < sizeof walk.rest || fail(ENAMETOOLONG));
    while (ok && *walk.rest)
        ok = take_step(&walk);
    int reason = errno;
    if (walk.root >= 0)
        close(walk.root);
    if (!ok && walk.place >= 0)
        close(walk.place);
    errno = reason;
    return ok ? walk.place : -1;
}
