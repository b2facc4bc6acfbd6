#include "os/worker_process.h"

#include "base/array.h"
#include "base/units.h"
#include "os/file.h"
#include "os/task.h"
#include "os/windows/child.h"
#include "os/windows/pipe.h"
#include "os/windows/security.h"
#include <stdio.h>
#include <stdlib.h>

/* Exit codes from here up are the system's own, as for an access violation. */
#define FIRST_CRASH_CODE 0xC0000000u

struct worker_process {
    struct task task;
    struct worker_launch launch;
    const char *subcommand;
    bool is_starting; /* The next three are the task's meanwhile. */
    HANDLE stream;
    struct child *child;
    struct error error;
};

static void on_ended(void *context, DWORD exit_code)
{
    struct worker_process *process = context;
    char how[64];
    snprintf(how, sizeof how, exit_code >= FIRST_CRASH_CODE ? "crashed with status 0x%lX" : "exited with status %lu",
             exit_code);
    process->launch.ended(process->launch.context, how);
}

static void create(struct task *task)
{
    struct worker_process *process = (struct worker_process *)task;
    char *program = path_of_program(&process->error), *subcommand = (char *)process->subcommand;
    struct child_launch launch = {program,
                                  (char *[]){program, subcommand, NULL},
                                  {process->stream},
                                  process->launch.memory,
                                  .needs_network = strcmp(subcommand, WORKER_SUBCOMMAND) != 0};
    if (program)
        child_create(&launch, &process->child, &process->error);
    free(program);
}

static void free_process(struct task *task)
{
    struct worker_process *process = (struct worker_process *)task;
    handle_close(process->stream);
    child_close(process->child);
    free(process);
}

static void on_created(struct task *task)
{
    struct worker_process *process = (struct worker_process *)task;
    struct error err = process->error;
    process->is_starting = false;
    CloseHandle(process->stream);
    process->stream = NULL;
    if (process->child && child_watch(process->child, process->launch.loop, on_ended, process, &err) &&
        child_resume(process->child, &err))
        return;
    error_wrap(&err, "could not be started");
    process->launch.ended(process->launch.context, err.message);
}

bool worker_process_spawn_as(const char *subcommand, const struct worker_launch *launch, struct worker_process **out,
                             struct error *err)
{
    struct worker_process *process = malloc(sizeof *process);
    if (!process)
        return error_no_memory(err);
    *process = (struct worker_process){
        {.work = create, .done = on_created, .free = free_process}, *launch, subcommand, .is_starting = true};
    if (!pipe_make_pair(launch->pipe, &process->stream, err)) {
        free(process);
        return error_wrap(err, "starting a worker");
    }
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
    return !process->is_starting && process->child ? child_id(process->child) : 0;
}

void worker_process_release(struct worker_process *process)
{
    if (process)
        (process->is_starting ? task_abandon : free_process)(&process->task);
}

static struct {
    HANDLE computing; /* An event that is reset while the worker waits, so that an idle worker never wakes. */
    int64_t period;
    void (*tick)(void);
} watchdog;

/* On a blocking handle, a read that waits would hold up every write. */
static bool transfer(bool is_write, void *data, size_t size, DWORD *done)
{
    HANDLE pipe = GetStdHandle(STD_INPUT_HANDLE);
    OVERLAPPED overlapped = {.hEvent = CreateEventW(NULL, TRUE, FALSE, NULL)};
    DWORD most = (DWORD)LESSER(size, MAXDWORD);
    bool ok =
        overlapped.hEvent &&
        ((is_write ? WriteFile(pipe, data, most, NULL, &overlapped) : ReadFile(pipe, data, most, NULL, &overlapped)) ||
         GetLastError() == ERROR_IO_PENDING) &&
        GetOverlappedResult(pipe, &overlapped, done, TRUE);
    handle_close(overlapped.hEvent);
    return ok;
}

size_t worker_pipe_read(void *data, size_t capacity)
{
    if (watchdog.computing)
        ResetEvent(watchdog.computing);
    DWORD size = 0;
    while (size == 0 && transfer(false, data, capacity, &size))
        continue;
    if (watchdog.computing)
        SetEvent(watchdog.computing);
    return size;
}

bool worker_pipe_write(const void *data, size_t size)
{
    DWORD written;
    for (const uint8_t *at = data; size > 0; at += written, size -= written)
        if (!transfer(true, (void *)at, size, &written))
            return false;
    return true;
}

/* It counts CPU time, so that a busy machine cannot make a script time out. */
static DWORD WINAPI run_watchdog(void *unused)
{
    (void)unused;
    int64_t ticked_at = process_cpu_time(GetCurrentProcess());
    while (WaitForSingleObject(watchdog.computing, INFINITE) == WAIT_OBJECT_0) {
        Sleep((DWORD)GREATER(watchdog.period / MILLISECOND, 1));
        for (int64_t now = process_cpu_time(GetCurrentProcess()); now - ticked_at >= watchdog.period;
             ticked_at += watchdog.period)
            watchdog.tick();
    }
    return 0;
}

bool worker_watchdog_start(int64_t period, void (*tick)(void), struct error *err)
{
    watchdog.period = period;
    watchdog.tick = tick;
    watchdog.computing = CreateEventW(NULL, TRUE, TRUE, NULL);
    HANDLE thread = watchdog.computing ? CreateThread(NULL, 0, run_watchdog, NULL, 0, NULL) : NULL;
    if (!thread)
        return error_from_win32(err, GetLastError(), "starting the watchdog");
    CloseHandle(thread);
    return true;
}

bool worker_confine(uint64_t memory, struct error *err)
{
    (void)memory; /* The job object caps it. */
    return confinement_enter(SECURITY_MANDATORY_UNTRUSTED_RID, err);
}

/* Sockets, name resolution and TLS do not work below this level. */
bool worker_drop_privileges(struct error *err)
{
    return confinement_enter(SECURITY_MANDATORY_LOW_RID, err);
}
