#include "session/command.h"

#include "os/windows/child.h"
#include <stdlib.h>

/* The status that a shell gives a process that a signal ended. */
#define SIGNAL_STATUS_BASE 128

struct command {
    struct child *child;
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

bool command_prepare(uv_loop_t *loop, const struct session_plan *plan, char *const *argv,
                     struct command_listener listener, struct command **out, struct error *err)
{
    (void)plan; /* ETW enables a provider in each new process by itself. */
    struct command *command = calloc(1, sizeof *command);
    if (!command)
        return error_no_memory(err);
    command->listener = listener;
    struct child_launch launch = {
        .argv = argv,
        .streams = {inheritable_stream(STD_INPUT_HANDLE), inheritable_stream(STD_OUTPUT_HANDLE),
                    inheritable_stream(STD_ERROR_HANDLE)},
    };
    bool created =
        child_create(&launch, &command->child, err) && child_watch(command->child, loop, on_ended, command, err);
    for (size_t i = 0; i < 3; i++)
        handle_close(launch.streams[i]);
    if (created) {
        *out = command;
    } else {
        child_close(command->child);
        free(command);
    }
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

bool command_release(struct command *command, struct error *err)
{
    return child_resume(command->child, err);
}

void command_signal(struct command *command, int signal)
{
    /* Windows has no way to ask one process to end. */
    child_terminate(command->child, (DWORD)(SIGNAL_STATUS_BASE + signal));
}

void command_close(struct command *command)
{
    if (!command)
        return;
    child_close(command->child);
    free(command);
}
