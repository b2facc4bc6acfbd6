/* command.c: the agent's side of the keeper. */
#include "base/log.h"
#include "base/string_list.h"
#include "session/eventpipe/keeper.h"
#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct command {
    uv_loop_t *loop;
    uv_poll_t poll;
    bool is_polled, is_released, has_exited;
    int channel;
    pid_t keeper, pid;
    char *const *argv;
    struct command_listener listener;
    void (*runtime_waits)(void *context, uint32_t pid);
    void *runtime_context;
};

static bool list_keeper_arguments(struct string_list *arguments, int channel, char *const *argv)
{
    bool ok = string_list_add(arguments, "flightrec") && string_list_add(arguments, KEEPER_SUBCOMMAND) &&
              string_list_addf(arguments, "%d", channel) && string_list_add(arguments, "--");
    for (; ok && *argv; argv++)
        ok = string_list_add(arguments, *argv);
    return ok;
}

/* Not uv_spawn, which would undo a nohup. Returns an errno. */
static int spawn_keeper(struct command *command, int its_end)
{
    struct string_list arguments = {0};
    posix_spawn_file_actions_t actions;
    int reason = posix_spawn_file_actions_init(&actions);
    if (reason)
        return reason;
    /* Duplicating a descriptor onto itself clears FD_CLOEXEC in the child alone. */
    reason = list_keeper_arguments(&arguments, its_end, command->argv)
                 ? posix_spawn_file_actions_adddup2(&actions, its_end, its_end)
                 : ENOMEM;
    if (!reason)
        reason = posix_spawn(&command->keeper, "/proc/self/exe", &actions, NULL, arguments.items, environ);
    posix_spawn_file_actions_destroy(&actions);
    string_list_free(&arguments);
    return reason;
}

static bool start_keeper(struct command *command, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return error_from_errno(err, errno, "making a socket pair");
    command->channel = ends[0];
    int reason = spawn_keeper(command, ends[1]);
    close(ends[1]);
    if (reason)
        return error_from_errno(err, reason, "starting the keeper process");

    struct keeper_message message;
    if (!keeper_receive(command->channel, &message))
        return error_set(err, CAUSE_FAILED, "the keeper process ended at once");
    command->pid = message.value;
    return message.value > 0 || error_from_errno(err, -message.value, "creating its process");
}

static void report_exit(struct command *command, int status)
{
    struct process_exit outcome = {0};
    if (WIFSIGNALED(status))
        outcome.signal = WTERMSIG(status);
    else
        outcome.code = WEXITSTATUS(status);
    command->has_exited = true;
    command->listener.exited(command->listener.context, (uint32_t)command->pid, outcome);
}

static void on_keeper_gone(struct command *command)
{
    uv_poll_stop(&command->poll);
    waitpid(command->keeper, NULL, 0);
    if (command->has_exited)
        return;
    log_error("the keeper of %s was killed, so its exit status is unknown and .NET programs that it starts will "
              "wait for ever; restart it",
              command->argv[0]);
    report_exit(command, W_EXITCODE(EXIT_FAILURE, 0));
}

static void on_message(uv_poll_t *poll, int status, int events)
{
    struct command *command = poll->data;
    struct keeper_message message;
    (void)events;
    /* libuv stops polling at an error, but messages may still be queued behind it. */
    if (status < 0)
        uv_poll_start(poll, UV_READABLE, on_message);
    if (!keeper_receive(command->channel, &message))
        on_keeper_gone(command);
    else if (message.kind == KEEPER_EXITED)
        report_exit(command, message.value);
    else if (message.kind == KEEPER_RUNTIME_WAITS && command->runtime_waits)
        command->runtime_waits(command->runtime_context, (uint32_t)message.value);
    else if (message.kind == KEEPER_RUNTIME_WAITS)
        command_resume_runtime(command, (uint32_t)message.value);
}

bool command_prepare(uv_loop_t *loop, const struct session_plan *plan, char *const *argv,
                     struct command_listener listener, struct command **out, struct error *err)
{
    (void)plan;
    struct command *command = calloc(1, sizeof *command);
    if (!command)
        return error_no_memory(err);
    *command = (struct command){.loop = loop, .channel = -1, .argv = argv, .listener = listener};
    if (!start_keeper(command, err)) {
        command_close(command);
        return error_wrap(err, "starting %s", argv[0]);
    }
    *out = command;
    return true;
}

uint32_t command_pid(const struct command *command)
{
    return (uint32_t)command->pid;
}

uint32_t command_ancestor(const struct command *command)
{
    return (uint32_t)command->keeper;
}

bool command_release(struct command *command, struct error *err)
{
    struct keeper_message message;
    if (!keeper_send(command->channel, KEEPER_RELEASE, 0) || !keeper_receive(command->channel, &message) ||
        message.kind != KEEPER_EXECUTED)
        return error_set(err, CAUSE_FAILED, "%s was ended before it could start", command->argv[0]);
    if (message.value)
        return error_from_errno(err, message.value, "cannot run %s", command->argv[0]);

    command->is_released = true;
    command->is_polled = uv_poll_init(command->loop, &command->poll, command->channel) == 0;
    command->poll.data = command;
    if (!command->is_polled || uv_poll_start(&command->poll, UV_READABLE, on_message) != 0)
        return error_set(err, CAUSE_FAILED, "cannot watch the keeper of %s", command->argv[0]);
    return true;
}

void command_signal(struct command *command, int signal)
{
    keeper_send(command->channel, KEEPER_SIGNAL, signal);
}

void command_watch_runtimes(struct command *command, void (*waits)(void *context, uint32_t pid), void *context)
{
    command->runtime_waits = waits;
    command->runtime_context = context;
}

void command_resume_runtime(struct command *command, uint32_t pid)
{
    keeper_send(command->channel, KEEPER_RESUME, (int32_t)pid);
}

static void on_closed(uv_handle_t *poll)
{
    free(poll->data);
}

void command_close(struct command *command)
{
    if (!command)
        return;
    if (command->is_polled)
        uv_close((uv_handle_t *)&command->poll, on_closed);
    if (command->channel >= 0)
        close(command->channel);
    if (command->keeper > 0 && !command->is_released)
        waitpid(command->keeper, NULL, 0);
    if (!command->is_polled)
        free(command);
}
