/* The agent's side of a worker process. */
#include "os/worker_process.h"
#include "os/file.h"
#include "os/linux/sanitizer.h"
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct worker_process {
    uv_process_t handle;
    void *context;
    void (*ended)(void *context, const char *how); /* NULL once released. */
    bool has_ended;
};

static void free_process(uv_handle_t *handle)
{
    free(handle->data);
}

static void on_exit_status(uv_process_t *handle, int64_t status, int signal)
{
    struct worker_process *process = handle->data;
    process->has_ended = true;
    if (!process->ended) {
        uv_close((uv_handle_t *)handle, free_process);
        return;
    }
    char how[96];
    if (signal)
        snprintf(how, sizeof how, "was ended by signal %d (%s)", signal, strsignal(signal));
    else
        snprintf(how, sizeof how, "exited with status %d", (int)status);
    process->ended(process->context, how);
}

/* The loader's search path is all that the worker needs of the environment. */
static char *library_path_entry(void)
{
    static const char prefix[] = "LD_LIBRARY_PATH=";
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, prefix, sizeof prefix - 1) == 0)
            return *entry;
    return NULL;
}

bool worker_process_spawn(const struct worker_launch *launch, struct worker_process **out, struct error *err)
{
    struct worker_process *process = calloc(1, sizeof *process);
    if (!process)
        return error_no_memory(err);
    process->handle.data = process;
    process->context = launch->context;
    process->ended = launch->ended;

    uv_stdio_container_t streams[] = {
        {.flags = UV_CREATE_PIPE | UV_READABLE_PIPE | UV_WRITABLE_PIPE, .data.stream = (uv_stream_t *)launch->pipe},
        {.flags = UV_IGNORE},
        {.flags = IS_SANITIZED ? UV_INHERIT_FD : UV_IGNORE, .data.fd = STDERR_FILENO},
    };
    uv_process_options_t options = {
        .exit_cb = on_exit_status,
        .file = "/proc/self/exe", /* The same build, even after an upgrade has replaced the file. */
        .args = (char *[]){"flightrec", WORKER_SUBCOMMAND, NULL},
        .env = (char *[]){library_path_entry(), NULL},
        .flags = UV_PROCESS_DETACHED,
        .stdio_count = sizeof streams / sizeof *streams,
        .stdio = streams,
    };
    int status = uv_spawn(launch->loop, &process->handle, &options);
    if (status < 0) {
        uv_close((uv_handle_t *)&process->handle, free_process);
        return error_from_uv(err, status, "starting a worker from %s", options.file);
    }
    *out = process;
    return true;
}

uint32_t worker_process_id(const struct worker_process *process)
{
    return (uint32_t)process->handle.pid;
}

void worker_process_release(struct worker_process *process)
{
    if (!process)
        return;
    process->ended = NULL;
    if (process->has_ended)
        uv_close((uv_handle_t *)&process->handle, free_process);
    else
        uv_process_kill(&process->handle, SIGKILL); /* If that is refused, it ends when its pipe closes. */
}
