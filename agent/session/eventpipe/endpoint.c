#include "session/eventpipe/endpoint.h"
#include "base/text.h"
#include "base/units.h"
#include "os/clock.h"
#include "os/linux/process_path.h"
#include "os/task.h"
#include "session/eventpipe/peek.h"
#include "session/eventpipe/shared_folder.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define SEARCH_PATIENCE SECOND
#define SOCKET_PATH_SIZE sizeof(((struct sockaddr_un *)0)->sun_path)

static const char *find_variable(struct buffer *environment, const char *name)
{
    const char *entry = buffer_text(environment), *end = entry + environment->size;
    for (size_t size = strlen(name); entry < end; entry += strlen(entry) + 1)
        if (strncmp(entry, name, size) == 0 && entry[size] == '=')
            return entry + size + 1;
    return "";
}

/* The runtime silently cuts a path that is too long for a socket, and so does this. */
static void name_socket(const struct process_info *process, uint32_t inner_pid, const char *folder, char *path)
{
    int64_t shift = peek_clock_shift(process->pid, "boottime") / (SECOND / sysconf(_SC_CLK_TCK));
    struct buffer whole = {0};
    buffer_printf(&whole, "%s%sdotnet-diagnostic-%" PRIu32 "-%" PRIu64 "-socket", *folder ? folder : "/tmp",
                  text_ends_with(folder, "/") ? "" : "/", inner_pid, process->start_stamp + (uint64_t)shift);
    snprintf(path, SOCKET_PATH_SIZE, "%s", buffer_text(&whole));
    buffer_free(&whole);
}

static bool explain_absence(struct buffer *environment, const char *path, struct error *err)
{
    static const char *const switches[] = {"DOTNET_EnableDiagnostics", "DOTNET_EnableDiagnostics_IPC",
                                           "COMPlus_EnableDiagnostics", NULL};
    for (const char *const *name = switches; *name; name++)
        if (strcmp(find_variable(environment, *name), "0") == 0)
            return error_set(err, CAUSE_MISSING, "it was started with %s=0; restart it without that", *name);
    return error_set(err, CAUSE_MISSING,
                     "it has no socket at %s; restart it with diagnostics on and a TMPDIR that it can write to and "
                     "that nothing cleans",
                     path);
}

static bool open_socket_file(const struct process_info *process, struct buffer *environment, struct endpoint *out,
                             struct error *err)
{
    char path[SOCKET_PATH_SIZE];
    uint32_t inner_pid = peek_inner_id(process->pid, process->pid, &out->has_own_pids);
    name_socket(process, inner_pid, find_variable(environment, "TMPDIR"), path);
    out->place = process_path_open(process->pid, path);
    if (out->place < 0 && errno != ENOENT && errno != ENOTDIR)
        return error_from_errno(err, errno, "looking for %s", path);
    struct stat file;
    if (out->place < 0 || fstat(out->place, &file) != 0 || !S_ISSOCK(file.st_mode))
        return explain_absence(environment, path, err);
    return true;
}

/* Root in a container usually may not look into another user's process, but shares its /tmp. */
static bool open_in_our_tmp(const struct process_info *process, struct endpoint *out)
{
    char path[SOCKET_PATH_SIZE];
    name_socket(process, peek_inner_id(process->pid, process->pid, &out->has_own_pids), "", path);
    return access(path, W_OK) == 0 && (out->place = open(path, O_PATH | O_CLOEXEC | O_NOFOLLOW)) >= 0;
}

/* Its clocks cannot be compared with ours, and are taken to be the machine's. */
static bool open_in_shared_folder(const struct process_info *process, struct endpoint *out, struct error *err)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/dotnet-diagnostic-%" PRIu32 "-%" PRIu64 "-socket", shared_folder_path(),
             process->pid % UNSEEN_PID_STEP, process->start_stamp);
    out->clock_offset = clock_offset() - peek_clock_shift(process->pid, "monotonic");
    out->memory_group.is_hidden = true;
    return (out->place = open(path, O_PATH | O_CLOEXEC | O_NOFOLLOW)) >= 0 ||
           error_from_errno(err, errno, "looking for %s", path);
}

static bool find(const struct process_info *process, struct endpoint *out, struct error *err)
{
    *out = (struct endpoint){.place = -1, .pid = process->pid};
    if (pid_is_unseen(process->pid))
        return open_in_shared_folder(process, out, err);
    struct buffer environment = {0};
    struct error failure;
    bool found = peek_read(process->pid, &environment, &failure, "environ") &&
                 open_socket_file(process, &environment, out, &failure);
    const char *folder = find_variable(&environment, "TMPDIR");
    text_put(out->folder, sizeof out->folder, *folder ? folder : "/tmp");
    out->never_takes_stacks = strcmp(find_variable(&environment, "DOTNET_EventPipeEnableStackwalk"), "0") == 0;
    buffer_free(&environment);
    if (found || (failure.cause == CAUSE_DENIED && open_in_our_tmp(process, out))) {
        out->clock_offset = clock_offset() - peek_clock_shift(process->pid, "monotonic");
        cgroup_find(process->pid, "memory", &out->memory_group, NULL);
        return true;
    }
    endpoint_close(out);
    if (failure.cause == CAUSE_DENIED)
        error_advise(&failure, "run as its user, or as root with CAP_SYS_PTRACE and CAP_DAC_OVERRIDE");
    return error_set(err, failure.cause, "%s", failure.message);
}

/* Its environment is behind the lock of its memory map, and its TMPDIR may be on a dead share. */
struct endpoint_search {
    struct task task;
    struct process_info process;
    struct endpoint endpoint;
    struct error error;
    endpoint_found *found;
    void *context;
};

static void run_search(struct task *task)
{
    struct endpoint_search *search = (struct endpoint_search *)task;
    find(&search->process, &search->endpoint, &search->error);
}

static void free_search(struct task *task)
{
    endpoint_close(&((struct endpoint_search *)task)->endpoint);
    free(task);
}

static bool search_hung(struct error *err)
{
    return error_set(err, CAUSE_TIMEOUT,
                     "looking for its socket: there was no answer within %s; see whether it, or the disk of its "
                     "TMPDIR, is stuck",
                     duration_text(SEARCH_PATIENCE).text);
}

static void on_searched(struct task *task)
{
    struct endpoint_search *search = (struct endpoint_search *)task;
    search->found(search->context, search->error.cause ? NULL : &search->endpoint, &search->error);
    free(search);
}

static void on_timed_out(struct task *task)
{
    struct endpoint_search *search = (struct endpoint_search *)task;
    struct error err;
    search_hung(&err);
    search->found(search->context, NULL, &err);
}

static struct endpoint_search *create_search(const struct process_info *process, endpoint_found *found, void *context)
{
    struct endpoint_search *search = malloc(sizeof *search);
    if (search)
        *search = (struct endpoint_search){
            {run_search, on_searched, SEARCH_PATIENCE, on_timed_out, free_search, .subject = process->pid},
            *process,
            {.place = -1},
            .found = found,
            .context = context,
        };
    return search;
}

struct endpoint_search *endpoint_search_start(uv_loop_t *loop, const struct process_info *process,
                                              endpoint_found *found, void *context)
{
    struct endpoint_search *search = create_search(process, found, context);
    if (search)
        task_start(loop, &search->task);
    return search;
}

void endpoint_search_cancel(struct endpoint_search *search)
{
    if (search)
        task_abandon(&search->task);
}

bool endpoint_find(const struct process_info *process, struct endpoint *out, struct error *err)
{
    *out = (struct endpoint){.place = -1, .pid = process->pid};
    struct endpoint_search *search = create_search(process, NULL, NULL);
    if (!search)
        return error_no_memory(err);
    if (!task_run(&search->task, SEARCH_PATIENCE, NULL))
        return search_hung(err);
    *out = search->endpoint;
    bool found = !search->error.cause || error_set(err, search->error.cause, "%s", search->error.message);
    free(search);
    return found;
}

void endpoint_close(struct endpoint *endpoint)
{
    if (endpoint->place >= 0)
        close(endpoint->place);
    endpoint->place = -1;
}

static bool connect_and_send(const struct endpoint *endpoint, int connection, const void *request, size_t size,
                             struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", endpoint->place);
    if (connect(connection, (struct sockaddr *)&address, sizeof address) != 0)
        return error_from_errno(err, errno, "connecting to its diagnostics socket");

    /* Anyone can put a socket under that name, and nothing is said to one that is not the process's own. */
    struct ucred peer = {0};
    uint32_t owner = pid_is_unseen(endpoint->pid) ? 0 : endpoint->pid;
    socklen_t peer_size = sizeof peer;
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) != 0 || (uint32_t)peer.pid != owner)
        return error_set(err, CAUSE_EXISTS, "its diagnostics socket belongs to process %d", (int)peer.pid);
    return send(connection, request, size, MSG_NOSIGNAL) == (ssize_t)size ||
           error_from_errno(err, errno, "writing to its diagnostics socket");
}

int endpoint_send(const struct endpoint *endpoint, const void *request, size_t size, struct error *err)
{
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connection < 0) {
        error_from_errno(err, errno, "making a socket");
    } else if (!connect_and_send(endpoint, connection, request, size, err)) {
        close(connection);
        return -1;
    }
    return connection;
}
