#include "os/worker_process.h"

#include "base/array.h"
#include "base/units.h"
#include "os/file.h"
#include "os/windows/child.h"
#include "os/windows/pipe.h"
#include "os/windows/security.h"
#include <stdio.h>
#include <stdlib.h>

/* Exit codes from here up are the system's own, as for an access violation. */
#define FIRST_CRASH_CODE 0xC0000000u

struct worker_process {
    struct child *child;
    void *context;
    void (*ended)(void *context, const char *how);
};

static void on_ended(void *context, DWORD exit_code)
{
    struct worker_process *process = context;
    char how[64];
    snprintf(how, sizeof how, exit_code >= FIRST_CRASH_CODE ? "crashed with status 0x%lX" : "exited with status %lu",
             exit_code);
    process->ended(process->context, how);
}

static bool start(struct worker_process *process, const struct worker_launch *launch, char *program, struct error *err)
{
    char subcommand[] = WORKER_SUBCOMMAND;
    char *argv[] = {program, subcommand, NULL};
    struct child_launch child = {
        .loop = launch->loop,
        .program = program,
        .argv = argv,
        .confined_memory = launch->memory,
        .context = process,
        .ended = on_ended,
    };
    if (!pipe_make_pair(launch->pipe, &child.streams[0], err))
        return false;
    bool started = child_create(&child, &process->child, err) && child_resume(process->child, err);
    CloseHandle(child.streams[0]);
    return started;
}

bool worker_process_spawn(const struct worker_launch *launch, struct worker_process **out, struct error *err)
{
    struct worker_process *process = calloc(1, sizeof *process);
    if (!process)
        return error_no_memory(err);
    *process = (struct worker_process){.context = launch->context, .ended = launch->ended};
    char *program = path_of_program(err);
    bool started = program && start(process, launch, program, err);
    free(program);
    if (!started) {
        worker_process_release(process);
        return error_wrap(err, "starting a script's worker");
    }
    *out = process;
    return true;
}

uint32_t worker_process_id(const struct worker_process *process)
{
    return child_id(process->child);
}

void worker_process_release(struct worker_process *process)
{
    if (!process)
        return;
    child_close(process->child);
    free(process);
}

static struct {
    HANDLE computing; /* An event that is reset while the worker waits, so that an idle worker never wakes. */
    int64_t period;
    void (*tick)(void);
} watchdog;

size_t worker_pipe_read(void *data, size_t capacity)
{
    if (watchdog.computing)
        ResetEvent(watchdog.computing);
    DWORD size = 0;
    while (size == 0 && ReadFile(GetStdHandle(STD_INPUT_HANDLE), data, (DWORD)LESSER(capacity, MAXDWORD), &size, NULL))
        continue;
    if (watchdog.computing)
        SetEvent(watchdog.computing);
    return size;
}

bool worker_pipe_write(const void *data, size_t size)
{
    DWORD written;
    for (const uint8_t *at = data; size > 0; at += written, size -= written)
        if (!WriteFile(GetStdHandle(STD_INPUT_HANDLE), at, (DWORD)LESSER(size, MAXDWORD), &written, NULL))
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
    return token_lower_integrity(err);
}
