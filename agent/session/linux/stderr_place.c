#include "session/linux/stderr_place.h"
#include "base/array.h"
#include "base/text.h"
#include "format/container_log.h"
#include "os/clock.h"
#include "os/linux/procfs.h"
#include "os/run_program.h"
#include "session/eventpipe/shared_folder.h"
#include "session/stderr_watch.h"
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* Standard output lies in between. */
#define CONTAINER_LOG_TAIL ((size_t)4 << 20)
#define JOURNAL_TIMEOUT (5 * SECOND)
#define MOST_LINKS 4
#define READING (O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)

/* Finding. */

static bool is_same(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* A process can hold a descriptor of a file that it may not even read, and the agent would then read it for it. */
static bool is_open_for_writing(uint32_t pid, const struct stat *file)
{
    char text[256];
    procfs_read_head(pid, "fdinfo/2", text, sizeof text);
    const char *flags = strstr(text, "flags:"), *inode = strstr(text, "\nino:");
    return flags && (strtoul(flags + strlen("flags:"), NULL, 8) & O_ACCMODE) != O_RDONLY &&
           (!inode || strtoull(inode + strlen("\nino:"), NULL, 10) == file->st_ino);
}

/* The kubelet's links are absolute, and `root` is where they start. */
static int open_under(const char *root, const char *found)
{
    char path[2 * PATH_MAX], target[PATH_MAX];
    snprintf(path, sizeof path, "%s", found);
    ssize_t size = 0;
    for (int links = 0; links < MOST_LINKS && (size = readlink(path, target, sizeof target)) > 0 && *target == '/';
         links++)
        snprintf(path, sizeof path, "%s%.*s", root, (int)size, target);
    return open(path, READING);
}

/* An agent in a container of its own sees the machine's files through the machine's first process. */
static int open_container_log(const char *id)
{
    static const char *const roots[] = {"", "/proc/1/root"};
    static const char *const places[][2] = {{"/var/lib/docker/containers/", "/*-json.log"},
                                            {"/var/log/containers/*-", ".log"},
                                            {"/var/lib/containers/storage/*-containers/", "/userdata/ctr.log"}};
    int log = -1;
    for (size_t i = 0; log < 0 && i < COUNT_OF(roots) * COUNT_OF(places); i++) {
        const char *root = roots[i / COUNT_OF(places)], *const *place = places[i % COUNT_OF(places)];
        char pattern[256];
        glob_t found = {0};
        snprintf(pattern, sizeof pattern, "%s%s%s%s", root, place[0], id, place[1]);
        if (glob(pattern, 0, NULL, &found) == 0)
            log = open_under(root, found.gl_pathv[0]);
        globfree(&found);
    }
    return log;
}

/* Rotation renames or removes it. */
static bool is_current(int container_log)
{
    char entry[32], path[PATH_MAX] = "";
    snprintf(entry, sizeof entry, "fd/%d", container_log);
    return container_log && readlink(procfs_path(PROCFS_SELF, entry).text, path, sizeof path - 1) > 0 &&
           text_ends_with(path, ".log");
}

/* Takes over `log`, which may be -1. */
static void hold_log(struct stderr_place *place, int log)
{
    struct stat status;
    if (log < 0)
        return;
    if (fstat(log, &status) != 0 || !S_ISREG(status.st_mode) || (place->log && is_same(&status, &place->log_status))) {
        close(log);
        return;
    }
    /* One that follows a rotation is all new. */
    if (place->log) {
        close(place->log);
        status.st_size = 0;
    }
    place->log = log;
    place->log_status = status;
}

static enum stderr_kind kind_of(const struct stat *stream)
{
    enum { CONSOLES = 4, ALIASES = 5, FIRST_PSEUDO = 136, LAST_PSEUDO = 143 }; /* Major numbers of terminals. */
    unsigned device = S_ISCHR(stream->st_mode) ? major(stream->st_rdev) : 0;
    if (device == CONSOLES || device == ALIASES || (device >= FIRST_PSEUDO && device <= LAST_PSEUDO))
        return STDERR_TERMINAL;
    return S_ISREG(stream->st_mode)    ? STDERR_FILE
           : S_ISSOCK(stream->st_mode) ? STDERR_SOCKET
           : S_ISFIFO(stream->st_mode) ? STDERR_PIPE
                                       : STDERR_OTHER;
}

/* `handle` stays the same file, whatever the process puts in its place meanwhile. */
static void examine(struct stderr_place *place, uint32_t pid, int handle)
{
    struct stat output;
    char entry[32];
    snprintf(entry, sizeof entry, "fd/%d", handle);
    place->kind = kind_of(&place->stream);
    place->is_stdout_too = stat(procfs_path(pid, "fd/1").text, &output) == 0 && is_same(&output, &place->stream);
    if (place->kind == STDERR_PIPE || place->kind == STDERR_TERMINAL)
        container_identify(pid, place->container);
    if (place->kind != STDERR_FILE)
        return;
    errno = EBADF;
    int log = is_open_for_writing(pid, &place->stream) ? open(procfs_path(PROCFS_SELF, entry).text, READING) : -1;
    place->refusal = log < 0 ? errno : 0;
    hold_log(place, log);
}

void stderr_place_update(struct stderr_place *place, uint32_t pid)
{
    struct stat stream;
    int handle = open(procfs_path(pid, "fd/2").text, O_PATH | O_CLOEXEC);
    if (handle < 0 && place->kind == STDERR_UNKNOWN && errno != ENOENT)
        place->refusal = errno;
    if (handle >= 0 && fstat(handle, &stream) == 0 && (!is_same(&stream, &place->stream) || place->refusal)) {
        stderr_place_free(place);
        *place = (struct stderr_place){.stream = stream, .found = clock_wall()};
        examine(place, pid, handle);
    }
    if (handle >= 0)
        close(handle);
    if (*place->container && !is_current(place->log))
        hold_log(place, open_container_log(place->container));
}

struct stderr_place stderr_place_copy(const struct stderr_place *place)
{
    struct stderr_place copy = *place;
    if (place->log && (copy.log = fcntl(place->log, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)) < 0)
        copy = (struct stderr_place){.refusal = errno};
    return copy;
}

void stderr_place_free(struct stderr_place *place)
{
    if (place->log)
        close(place->log);
    *place = (struct stderr_place){0};
}

/* Reading. */

static bool read_log(const struct stderr_place *place, bool only_new, size_t most, struct buffer *out,
                     struct error *err)
{
    struct stat now;
    if (fstat(place->log, &now) != 0)
        return error_from_errno(err, errno, "reading its file");
    off_t old = only_new && now.st_size >= place->log_status.st_size ? place->log_status.st_size : 0;
    size_t size = (size_t)LESSER(now.st_size - old, (off_t)most);
    uint8_t *room = buffer_reserve(out, size);
    if (!room)
        return error_no_memory(err);
    ssize_t got = pread(place->log, room, size, now.st_size - (off_t)size);
    if (got < 0)
        return error_from_errno(err, errno, "reading its file");
    out->size = (size_t)got;
    if ((off_t)size < now.st_size - old)
        stderr_cut_start(out, 0);
    return true;
}

static bool read_container_log(const struct stderr_place *place, bool only_new, struct buffer *text, struct error *err)
{
    struct buffer log = {0};
    bool ok = read_log(place, only_new, CONTAINER_LOG_TAIL, &log, err);
    container_log_decode((const char *)log.data, log.size, place->is_stdout_too, text);
    buffer_free(&log);
    return ok;
}

/* The journal's own reader knows its format, and the rights to it. Container runtimes give standard error priority 3.
 */
static bool read_journal(const struct stderr_place *place, uint32_t pid, struct buffer *text, struct error *err)
{
    char since[48], writer[32 + CONTAINER_ID_LENGTH];
    snprintf(since, sizeof since, "--since=@%" PRId64, place->found / SECOND - 1);
    if (*place->container)
        snprintf(writer, sizeof writer, "CONTAINER_ID_FULL=%s", place->container);
    else
        snprintf(writer, sizeof writer, "_PID=%" PRIu32, pid);
    char *stream = !*place->container ? "_TRANSPORT=stdout" : place->is_stdout_too ? NULL : "PRIORITY=3";
    /* With --since, versions differ on which end --lines counts from, unless the order is reversed. */
    char *const arguments[] = {"journalctl",   "--quiet", "--all", "--output=cat", "--reverse",
                               "--lines=4000", since,     writer,  stream,         NULL};
    struct buffer lines = {0};
    struct program_end end;
    bool ok = run_program(&(struct program){arguments, .timeout = JOURNAL_TIMEOUT, .output = &lines}, &end, err) &&
              (end.status == 0 || error_set(err, CAUSE_FAILED, "journalctl %s",
                                            end.timed_out ? "did not answer in time" : "could not read the journal"));
    for (size_t stop = lines.size; ok && stop;) {
        const uint8_t *before = memrchr(lines.data, '\n', stop - 1);
        size_t start = before ? (size_t)(before + 1 - lines.data) : 0;
        if (stop - start > 1 || !*place->container) /* Podman's entries end in a newline of their own. */
            buffer_append(text, lines.data + start, stop - start);
        stop = start;
    }
    buffer_free(&lines);
    return ok;
}

static bool read_socket(const struct stderr_place *place, uint32_t pid, struct buffer *text, struct error *err)
{
    if (procfs_in_pid_namespace())
        return error_set(err, CAUSE_FAILED, "it goes to a socket, and the journal does not know a container's pids");
    if (read_journal(place, pid, text, err) &&
        (text->size || error_set(err, CAUSE_MISSING, "the journal shows no line of it")))
        return true;
    if (geteuid() != 0)
        error_advise(err, "reading the journal takes root or the group systemd-journal");
    return error_wrap(err, "it goes to a socket");
}

bool stderr_place_read(const struct stderr_place *place, uint32_t pid, bool only_new, struct buffer *text,
                       struct error *err)
{
    const char *kind = place->kind == STDERR_TERMINAL ? "terminal" : place->kind == STDERR_PIPE ? "pipe" : "device";
    if (place->log)
        return place->kind == STDERR_FILE ? read_log(place, only_new, STDERR_TAIL, text, err)
                                          : read_container_log(place, only_new, text, err);
    if (place->refusal == EBADF)
        return error_set(err, CAUSE_FAILED, "it is not open for writing");
    if (place->refusal)
        return error_from_errno(err, place->refusal, "opening it");
    if (*place->container)
        return (read_journal(place, pid, text, NULL) && text->size) ||
               error_set(err, CAUSE_MISSING,
                         "it goes to a %s, its container's log is not in /var/lib/docker, /var/lib/containers or "
                         "/var/log/containers, and the journal shows no line of it",
                         kind);
    if (place->kind == STDERR_SOCKET)
        return read_socket(place, pid, text, err);
    if (pid_is_unseen(pid))
        return error_set(err, CAUSE_MISSING, "the agent shares only the folder of its socket");
    if (place->kind == STDERR_UNKNOWN)
        return error_set(err, CAUSE_MISSING, "the process ended before the agent saw where that goes");
    return error_set(err, CAUSE_FAILED,
                     "it goes to a %s, which cannot be read back; send it to a file, or start the program with "
                     "`flightrec run -- COMMAND%s`",
                     kind, place->kind == STDERR_TERMINAL ? " </dev/null" : "");
}
