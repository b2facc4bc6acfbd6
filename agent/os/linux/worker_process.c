/* The agent's side of a worker process. Starting a program reads its file, so one task starts it and awaits its end. */
#include "os/worker_process.h"
#include "os/file.h"
#include "os/linux/sanitizer.h"
#include "os/task.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct worker_process {
    struct task task;
    void *context;
    void (*ended)(void *context, const char *how);
    int socket; /* The worker's end, until it has it; then -1. */
    char *arguments[3], *environment[2];
    atomic_int pid; /* 0 before its start, and again once it has been reaped. */
    atomic_bool is_released;
    bool has_ended;
    char how[128];
};

/* The loader's search path is all that the worker needs of the environment. */
static char *library_path_entry(void)
{
    static const char prefix[] = "LD_LIBRARY_PATH=";
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, prefix, sizeof prefix - 1) == 0)
            return *entry;
    return NULL;
}

static int spawn(struct worker_process *process, posix_spawn_file_actions_t *files, posix_spawnattr_t *attributes)
{
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    pid_t pid;
    int failure;
    /* /proc/self/exe is the same build, even after an upgrade has replaced the file. */
    if ((failure = posix_spawn_file_actions_adddup2(files, process->socket, STDIN_FILENO)) ||
        (failure = posix_spawn_file_actions_addopen(files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0)) ||
        (!IS_SANITIZED && (failure = posix_spawn_file_actions_adddup2(files, STDOUT_FILENO, STDERR_FILENO))) ||
        (failure = posix_spawnattr_setsigdefault(attributes, &all)) ||
        (failure = posix_spawnattr_setsigmask(attributes, &none)) ||
        (failure = posix_spawnattr_setflags(attributes,
                                            POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK)) ||
        (failure = posix_spawn(&pid, "/proc/self/exe", files, attributes, process->arguments, process->environment)))
        return failure;
    process->pid = pid;
    return 0;
}

/* It is left a zombie, so that its pid stays its own for as long as the loop may signal it. */
static void await_end(struct worker_process *process)
{
    if (process->is_released)
        kill(process->pid, SIGKILL);
    siginfo_t end = {0};
    while (waitid(P_PID, (id_t)process->pid, &end, WEXITED | WNOWAIT) != 0 && errno == EINTR)
        continue;
    if (end.si_code == CLD_KILLED || end.si_code == CLD_DUMPED)
        snprintf(process->how, sizeof process->how, "was ended by signal %d (%s)", end.si_status,
                 strsignal(end.si_status));
    else
        snprintf(process->how, sizeof process->how, "exited with status %d", end.si_status);
}

static void run_worker(struct task *task)
{
    struct worker_process *process = (struct worker_process *)task;
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    int failure = posix_spawn_file_actions_init(&files);
    if (!failure) {
        if (!(failure = posix_spawnattr_init(&attributes))) {
            failure = spawn(process, &files, &attributes);
            posix_spawnattr_destroy(&attributes);
        }
        posix_spawn_file_actions_destroy(&files);
    }
    close(process->socket);
    process->socket = -1;
    if (failure)
        snprintf(process->how, sizeof process->how, "could not be started: %s", strerror(failure));
    else
        await_end(process);
}

static void reap(struct worker_process *process)
{
    if (process->pid)
        waitpid(process->pid, NULL, WNOHANG);
    process->pid = 0;
}

static void free_process(struct task *task)
{
    struct worker_process *process = (struct worker_process *)task;
    reap(process);
    if (process->socket >= 0)
        close(process->socket);
    free(process);
}

static void on_ended(struct task *task)
{
    struct worker_process *process = (struct worker_process *)task;
    reap(process);
    process->has_ended = true;
    if (process->is_released)
        free(process);
    else
        process->ended(process->context, process->how);
}

bool worker_process_spawn_as(const char *subcommand, const struct worker_launch *launch, struct worker_process **out,
                             struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_from_errno(err, errno, "making a worker's pipe");
    struct worker_process *process = calloc(1, sizeof *process);
    int status = process ? uv_pipe_open(launch->pipe, ends[0]) : UV_ENOMEM;
    if (status) {
        free(process);
        close(ends[0]);
        close(ends[1]);
        return error_from_uv(err, status, "making a worker's pipe");
    }
    process->task = (struct task){.work = run_worker, .done = on_ended, .free = free_process};
    process->context = launch->context;
    process->ended = launch->ended;
    process->socket = ends[1];
    process->arguments[0] = "flightrec";
    process->arguments[1] = (char *)subcommand;
    process->environment[0] = library_path_entry();
    task_start(launch->loop, &process->task);
    *out = process;
    return true;
}

bool worker_process_spawn(const struct worker_launch *launch, struct worker_process **out, struct error *err)
{
    return worker_process_spawn_as(WORKER_SUBCOMMAND, launch, out, err);
}

uint32_t worker_process_id(const struct worker_process *process)
{
    return (uint32_t)process->pid;
}

void worker_process_release(struct worker_process *process)
{
    if (!process)
        return;
    process->is_released = true;
    if (process->has_ended)
        free(process);
    else if (process->pid)
        kill(process->pid, SIGKILL); /* If that is refused, it ends when its pipe closes. */
    else
        task_abandon(&process->task);
}
