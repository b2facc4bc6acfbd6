/* The runtime writes a dump only by name, in the process's own file system and as its user. A pipe in that place would
 * spare the copy, but the process would then stand still for as long as the agent did not read. */
#include "session/process_dump.h"
#include "base/array.h"
#include "base/text.h"
#include "os/clock.h"
#include "os/linux/process_path.h"
#include "os/linux/procfs.h"
#include "session/eventpipe/endpoint.h"
#include "session/eventpipe/peek.h"
#include "session/eventpipe/protocol.h"
#include "session/eventpipe/requests.h"
#include "session/eventpipe/shared_folder.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <unistd.h>

/* What a dump of any kind has of the runtime's own structures, and of the used part of a thread's stack. */
#define RUNTIME_BYTES (32 * MEGABYTE)
#define BYTES_A_THREAD (256 * KILOBYTE)

static bool still_runs(const struct process_info *process, struct error *err)
{
    struct process_info now;
    if (pid_is_unseen(process->pid))
        return error_set(err, CAUSE_DENIED, "the size of a dump cannot be told without sharing the process's pids");
    return (process_describe(process->pid, &now) && now.start_stamp == process->start_stamp && !now.has_ended) ||
           error_set(err, CAUSE_MISSING,
                     "it has ended; for a dump of a crash, start it with DOTNET_DbgEnableMiniDump=1");
}

uint64_t process_dump_guess(uint32_t pid, enum collect_kind kind)
{
    enum { FIELDS_TO_WRITABLE = 6 };
    char text[128], *at = text;
    uint64_t pages = 0;
    if (kind != COLLECT_DUMP_MINI && procfs_read_head(pid, "statm", text, sizeof text))
        for (int field = 0; field < FIELDS_TO_WRITABLE; field++)
            pages = strtoull(at, &at, 10);
    return RUNTIME_BYTES + pages * (uint64_t)sysconf(_SC_PAGESIZE);
}

static uint64_t mapped_bytes(const char *maps, enum collect_kind kind)
{
    uint64_t bytes = 0;
    for (const char *line = maps; kind != COLLECT_DUMP_MINI && *line; line += strcspn(line, "\n"), line += !!*line) {
        char *rest;
        uint64_t start = strtoull(line, &rest, 16), end = *rest == '-' ? strtoull(rest + 1, &rest, 16) : start;
        if (text_starts_with(rest, kind == COLLECT_DUMP_FULL ? " r" : " rw") || text_starts_with(rest, " r-xs"))
            bytes += end - start;
    }
    return bytes;
}

bool process_dump_estimate(const struct process_info *process, enum collect_kind kind, uint64_t *bytes,
                           struct error *err)
{
    struct buffer maps = {0};
    struct process_usage usage = {0};
    char version[32];
    bool ok = still_runs(process, err) && peek_read(process->pid, &maps, err, "maps") &&
              (peek_hosts_runtime(process->pid, version, sizeof version) ||
               error_set(err, CAUSE_MISSING, "it does not run on .NET's usual runtime, which alone writes dumps"));
    process_measure(process->pid, &usage);
    *bytes = RUNTIME_BYTES + usage.threads * BYTES_A_THREAD + mapped_bytes(buffer_text(&maps), kind);
    buffer_free(&maps);
    return ok;
}

/* A file in memory counts against the process's own limit, and could get it killed. */
static bool has_room(const struct endpoint *endpoint, int folder, uint64_t bytes, uint64_t min_free, struct error *err)
{
    struct statfs disk;
    if (fstatfs(folder, &disk) != 0)
        return error_from_errno(err, errno, "cannot be examined");
    if (disk.f_flags & ST_RDONLY)
        return error_set(err, CAUSE_DENIED, "is read-only");
    bool is_memory = disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC;
    uint64_t room = (uint64_t)disk.f_bavail * (uint64_t)disk.f_bsize;
    room = is_memory ? LESSER(room, request_headroom(&endpoint->memory_group) / 2) : room - LESSER(room, min_free);
    return bytes <= room ||
           error_set(err, CAUSE_NO_SPACE, "%scan spare %s", is_memory ? "is in memory and " : "", size_text(room).text);
}

/* Returns the folder's descriptor, or -1. The process has shown that it can write to the first. */
static int choose_folder(const struct endpoint *endpoint, uint64_t bytes, uint64_t min_free, const char **path,
                         struct error *err)
{
    const char *const choices[] = {endpoint->folder, "/var/tmp"};
    struct error faults[COUNT_OF(choices)] = {0};
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        char inside[PATH_MAX];
        snprintf(inside, sizeof inside, "%s/.", *path = choices[i]);
        int folder = process_path_open(endpoint->pid, inside);
        struct stat info;
        if (folder < 0 || fstat(folder, &info) != 0)
            error_from_errno(&faults[i], errno, "cannot be opened");
        else if (i > 0 && !(info.st_mode & S_IWOTH))
            error_set(&faults[i], CAUSE_DENIED, "is not open to all");
        else if (has_room(endpoint, folder, bytes, min_free, &faults[i]))
            return folder;
        if (folder >= 0)
            close(folder);
    }
    error_set(err, CAUSE_NO_SPACE, "it has no place to write up to %s: its %s %s, and its %s %s", size_text(bytes).text,
              choices[0], faults[0].message, choices[1], faults[1].message);
    error_advise(err, "give it a TMPDIR on a disk with room, or take dump:mini");
    return -1;
}

static bool await_reply(int socket, struct error *err)
{
    uint8_t reply[UINT16_MAX];
    size_t size = 0;
    for (ssize_t got = 1; got != 0 && size < sizeof reply; size += (size_t)GREATER(got, 0)) {
        (void)poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, -1);
        if ((got = read(socket, reply + size, sizeof reply - size)) < 0 && errno != EAGAIN && errno != EINTR)
            break;
    }
    return protocol_read_dump_reply(reply, size, err);
}

static bool ask_runtime(const struct endpoint *endpoint, enum collect_kind kind, const char *folder, const char *name,
                        struct error *err)
{
    struct buffer request = {0};
    char *path = path_join(folder, name);
    int socket = (path && protocol_write_dump(&request, path, kind)) || error_no_memory(err)
                     ? endpoint_send(endpoint, request.data, request.size, err)
                     : -1;
    free(path);
    buffer_free(&request);
    if (socket < 0)
        return false;
    bool written = await_reply(socket, err);
    close(socket);
    return written;
}

/* The process could have put anything under that name, such as a link to a file that only the agent may read. */
static bool open_its_file(uint32_t pid, int folder, const char *name, struct file *out, struct error *err)
{
    int place = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (place < 0)
        return error_from_errno(err, errno, "opening the dump that it wrote");
    struct stat file, owner;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", place);
    bool is_its = fstat(place, &file) == 0 && stat(procfs_path(pid, "").text, &owner) == 0 && S_ISREG(file.st_mode) &&
                  file.st_uid == owner.st_uid && file.st_nlink == 1;
    bool opened = is_its ? file_open(path, FILE_MODE_READ, out, err)
                         : error_set(err, CAUSE_DENIED, "what it wrote is not a plain file of its own");
    close(place);
    return opened;
}

bool process_dump_take(const struct process_info *process, enum collect_kind kind, uint64_t bytes, uint64_t min_free,
                       struct file *out, struct error *err)
{
    struct endpoint endpoint;
    if (!endpoint_find(process, &endpoint, err))
        return false;
    const char *path;
    char name[48];
    snprintf(name, sizeof name, "flightrec-%" PRIu32 "-%" PRIx64 ".dmp", process->pid, (uint64_t)clock_now());
    int folder = choose_folder(&endpoint, bytes, min_free, &path, err);
    bool taken = folder >= 0 && ask_runtime(&endpoint, kind, path, name, err) &&
                 open_its_file(process->pid, folder, name, out, err);
    if (folder >= 0) {
        (void)unlinkat(folder, name, 0);
        close(folder);
    }
    endpoint_close(&endpoint);
    return taken;
}
