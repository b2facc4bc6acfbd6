#include "session/command.h"

#include "os/file.h"
#include "os/windows/child.h"
#include <stdlib.h>

struct command {
    char *const *argv;
    struct child *child; /* While it is attached. */
    HANDLE process;      /* Once it is released. */
    struct command_listener listener;
};

static void on_ended(void *context, DWORD exit_code)
{
    struct command *command = context;
    command->listener.exited(command->listener.context, command_pid(command), (struct process_exit){.code = exit_code});
}

/* NULL when the agent lacks that stream. */
static HANDLE inheritable_stream(DWORD which)
{
    HANDLE stream = GetStdHandle(which), self = GetCurrentProcess(), copy = NULL;
    if (stream && stream != INVALID_HANDLE_VALUE)
        DuplicateHandle(self, stream, self, &copy, 0, TRUE, DUPLICATE_SAME_ACCESS);
    return copy;
}

bool command_create(char *const *argv, const struct settings *settings, struct command **out, struct error *err)
{
    (void)settings; /* ETW enables a provider in each new process by itself. */
    if (!(*out = calloc(1, sizeof **out)))
        return error_no_memory(err);
    (*out)->argv = argv;
    return true;
}

void command_pledge(struct command *command, int64_t patience)
{
    (void)command, (void)patience; /* There is no keeper to hold the agent to it. */
}

bool command_attach(struct command *command, uv_loop_t *loop, struct command_listener listener, struct error *err)
{
    command->listener = listener;
    struct child_launch launch = {
        .argv = command->argv,
        .streams = {inheritable_stream(STD_INPUT_HANDLE), inheritable_stream(STD_OUTPUT_HANDLE),
                    inheritable_stream(STD_ERROR_HANDLE)},
    };
    bool created =
        child_create(&launch, &command->child, err) && child_watch(command->child, loop, on_ended, command, err);
    for (size_t i = 0; i < 3; i++)
        handle_close(launch.streams[i]);
    return created;
}

uint32_t command_pid(const struct command *command)
{
    return child_id(command->child);
}

uint32_t command_ancestor(const struct command *command)
{
    return command_pid(command);
}

bool command_release(struct command *command, bool keeps_stderr, struct error *err)
{
    (void)keeps_stderr;
    if (!(command->process = OpenProcess(SYNCHRONIZE | PROCESS_QUERY_LIMITED_INFORMATION, FALSE, command_pid(command))))
        return error_from_win32(err, GetLastError(), "opening the process of %s", command->argv[0]);
    return child_resume(command->child, err);
}

void command_signal(struct command *command, int signal)
{
    /* Windows has no way to ask one process to end. */
    child_terminate(command->child, (DWORD)command_status((struct process_exit){.signal = signal}));
}

void command_detach(struct command *command)
{
    if (!command)
        return;
    child_close(command->child);
    command->child = NULL;
}

static bool start_unwatched(struct command *command, struct error *err)
{
    uv_loop_t loop;
    int status = uv_loop_init(&loop);
    if (status)
        return error_from_uv(err, status, "starting %s", command->argv[0]);
    bool started =
        command_attach(command, &loop, (struct command_listener){0}, err) && command_release(command, false, err);
    command_detach(command);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    return started;
}

/* COMMAND shares the console, and gets these itself. */
static BOOL WINAPI disregard_interruption(DWORD event)
{
    return event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT;
}

bool command_wait(struct command *command, struct process_exit *status, struct error *err)
{
    SetConsoleCtrlHandler(disregard_interruption, TRUE);
    if (!command->process && !start_unwatched(command, err))
        return false;
    DWORD exit_code = 1;
    WaitForSingleObject(command->process, INFINITE);
    GetExitCodeProcess(command->process, &exit_code);
    *status = (struct process_exit){.code = exit_code};
    return true;
}

void command_close(struct command *command)
{
    if (!command)
        return;
    handle_close(command->process);
    free(command);
}
