#include "session/eventpipe/shared_folder.h"
#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/task.h"
#include "session/eventpipe/endpoint.h"
#include "session/eventpipe/peek.h"
#include "session/eventpipe/protocol.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define SOCKET_PREFIX "dotnet-diagnostic-"
#define SCAN_MILLISECONDS 250
#define ANSWER_PATIENCE SECOND
#define FIRST_SCAN_PATIENCE (5 * SECOND)
/* A runtime learns its name soon after it starts. Questions to one that is stopped would pile up in its backlog. */
#define EAGER_SCANS 20
#define SCANS_BETWEEN_QUESTIONS 240
#define MOST_SOCKETS 64
#define PID_RANGES 99

const char *shared_folder_path(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

/* A killed process leaves its socket's file. The wrong kind of socket tells that from a live one, and wakes no one. */
static int probe(int place)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", place);
    int prober = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    int result = prober >= 0 && connect(prober, (struct sockaddr *)&address, sizeof address) == 0 ? ENOTSOCK : errno;
    if (prober >= 0)
        close(prober);
    return result == EPROTOTYPE ? 0 : result;
}

bool shared_folder_holds(const struct process_info *process)
{
    struct endpoint endpoint;
    bool listens = endpoint_find(process, &endpoint, NULL) && probe(endpoint.place) == 0;
    endpoint_close(&endpoint);
    return listens;
}

static void read_answer(int connection, struct buffer *answer)
{
    int64_t deadline = clock_now() + ANSWER_PATIENCE;
    struct pollfd readable = {connection, POLLIN, 0};
    for (uint8_t *room; answer->size < UINT16_MAX && clock_now() < deadline &&
                        poll(&readable, 1, (int)clock_milliseconds_until(deadline)) > 0 &&
                        (room = buffer_reserve(answer, UINT16_MAX));) {
        ssize_t got = read(connection, room, UINT16_MAX);
        if (got <= 0)
            return;
        answer->size += (size_t)got;
    }
}

static void ask_name(struct unseen_process *process)
{
    uint8_t request[PROTOCOL_HEADER_SIZE];
    protocol_store_header(request, sizeof request, PROTOCOL_PROCESS_INFO_2);
    struct error err;
    struct endpoint endpoint = {.place = process->place, .pid = process->info.pid};
    int connection = endpoint_send(&endpoint, request, sizeof request, &err);
    if (connection < 0) {
        process->info.pid = err.cause == CAUSE_EXISTS ? 0 : process->info.pid;
        return;
    }
    struct buffer answer = {0};
    read_answer(connection, &answer);
    close(connection);
    struct runtime_identity identity;
    if (protocol_read_identity(answer.data, answer.size, &identity) && *identity.assembly) {
        text_put(process->info.name, sizeof process->info.name, identity.assembly);
        text_put(process->version, sizeof process->version, identity.version);
        process->info.name_is_a_guess = false;
    }
    buffer_free(&answer);
}

static bool has_pid(const struct unseen_list *list, uint32_t pid)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].info.pid == pid)
            return true;
    return false;
}

/* From the key, so that `ps`, the agent and the agent after it agree. */
static uint32_t choose_pid(const struct unseen_list *list, const struct unseen_process *process)
{
    for (uint64_t range = process->info.start_stamp % PID_RANGES;; range++) {
        uint32_t pid = (uint32_t)(1 + range % PID_RANGES) * UNSEEN_PID_STEP + process->inner_pid;
        if (!has_pid(list, pid))
            return pid;
    }
}

static bool parse_name(const char *name, struct unseen_process *out)
{
    char *at;
    if (!text_starts_with(name, SOCKET_PREFIX))
        return false;
    uint64_t pid = strtoull(name + strlen(SOCKET_PREFIX), &at, 10);
    out->inner_pid = (uint32_t)pid;
    out->info.start_stamp = *at == '-' ? strtoull(at + 1, &at, 10) : 0;
    return pid && pid < UNSEEN_PID_STEP && strcmp(at, "-socket") == 0;
}

static bool is_known(const struct unseen_list *list, const struct unseen_process *process)
{
    for (const struct unseen_process *each = list->items; each < list->items + list->count; each++)
        if (each->inner_pid == process->inner_pid && each->info.start_stamp == process->info.start_stamp)
            return true;
    return false;
}

static bool is_visible(const struct unseen_process *process)
{
    struct process_info seen;
    char version[32];
    return process_describe(process->inner_pid, &seen) && seen.start_stamp == process->info.start_stamp &&
           peek_hosts_runtime(seen.pid, version, sizeof version);
}

static void consider(struct unseen_list *list, const char *name)
{
    struct unseen_process process = {.info = {.name = "dotnet", .name_is_a_guess = true}};
    if (!parse_name(name, &process) || is_known(list, &process) || list->count == MOST_SOCKETS)
        return;
    char path[PATH_MAX];
    struct stat file;
    snprintf(path, sizeof path, "%s/%s", shared_folder_path(), name);
    if ((process.place = open(path, O_PATH | O_CLOEXEC | O_NOFOLLOW)) < 0)
        return;
    int failure = fstat(process.place, &file) == 0 && S_ISSOCK(file.st_mode) ? probe(process.place) : ENOTSOCK;
    if (failure == EACCES)
        error_set(&list->refusal, CAUSE_DENIED, "%s belongs to user %u; run the agent as that user", path,
                  (unsigned)file.st_uid);
    if (failure || !ARRAY_RESERVE(list->items, list->capacity, list->count + 1)) {
        close(process.place);
        return;
    }
    process.info.pid = is_visible(&process) ? 0 : choose_pid(list, &process);
    list->items[list->count++] = process;
}

void unseen_list_update(struct unseen_list *list)
{
    for (size_t i = list->count; i-- > 0;) {
        if (probe(list->items[i].place) == ECONNREFUSED) {
            close(list->items[i].place);
            list->items[i] = list->items[--list->count];
        }
    }
    struct string_list names = {0};
    list->refusal.cause = CAUSE_NONE;
    folder_list(shared_folder_path(), &names, NULL);
    for (size_t i = 0; i < names.count; i++)
        consider(list, names.items[i]);
    string_list_free(&names);
    for (struct unseen_process *each = list->items; each < list->items + list->count; each++) {
        if (!each->info.pid || !each->info.name_is_a_guess)
            continue;
        if (each->scans_unnamed < EAGER_SCANS || each->scans_unnamed % SCANS_BETWEEN_QUESTIONS == 0)
            ask_name(each);
        each->scans_unnamed++;
    }
}

void unseen_list_free(struct unseen_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        close(list->items[i].place);
    free(list->items);
}

/* The task's own while it runs. */
struct scan {
    struct task task;
    struct shared_folder *folder;
    struct unseen_list list;
};

struct shared_folder {
    uv_timer_t timer;
    struct targets *targets;
    struct scan *scan;
    bool is_scanning;
    struct error refusal;
};

static void run_scan(struct task *task)
{
    unseen_list_update(&((struct scan *)task)->list);
}

static void free_scan(struct task *task)
{
    unseen_list_free(&((struct scan *)task)->list);
    free(task);
}

static void tell_targets(struct shared_folder *folder)
{
    const struct unseen_list *list = &folder->scan->list;
    struct process_info named[MOST_SOCKETS];
    size_t count = 0;
    /* The name that a process is attached under stays, so it is waited for. */
    for (const struct unseen_process *each = list->items; each < list->items + list->count; each++)
        if (each->info.pid && (!each->info.name_is_a_guess || each->scans_unnamed >= EAGER_SCANS))
            named[count++] = each->info;
    folder->refusal = list->refusal;
    targets_set_unseen(folder->targets, named, count);
}

static void start_scan(uv_timer_t *timer);

static void on_scanned(struct task *task)
{
    struct shared_folder *folder = ((struct scan *)task)->folder;
    folder->is_scanning = false;
    uv_timer_start(&folder->timer, start_scan, SCAN_MILLISECONDS, 0);
    tell_targets(folder);
}

static void start_scan(uv_timer_t *timer)
{
    struct shared_folder *folder = CONTAINER_OF(timer, struct shared_folder, timer);
    folder->is_scanning = true;
    folder->scan->task = (struct task){.work = run_scan, .done = on_scanned, .free = free_scan};
    task_start(timer->loop, &folder->scan->task);
}

struct shared_folder *shared_folder_watch(uv_loop_t *loop, struct targets *targets)
{
    struct shared_folder *folder = calloc(1, sizeof *folder);
    if (!folder || !(folder->scan = calloc(1, sizeof *folder->scan))) {
        free(folder);
        return NULL;
    }
    folder->targets = targets;
    folder->scan->folder = folder;
    uv_timer_init(loop, &folder->timer);
    start_scan(&folder->timer);
    if (task_wait(&folder->scan->task, FIRST_SCAN_PATIENCE))
        tell_targets(folder);
    return folder;
}

static void on_closed(uv_handle_t *timer)
{
    free(CONTAINER_OF(timer, struct shared_folder, timer));
}

void shared_folder_close(struct shared_folder *folder)
{
    if (!folder)
        return;
    if (folder->is_scanning)
        task_abandon(&folder->scan->task);
    else
        free_scan(&folder->scan->task);
    uv_close((uv_handle_t *)&folder->timer, on_closed);
}

const char *shared_folder_refusal(const struct shared_folder *folder)
{
    return folder && folder->refusal.cause ? folder->refusal.message : NULL;
}
