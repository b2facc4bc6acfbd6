/* command.c: the agent's side of the keeper. */
#include "base/log.h"
#include "base/string_list.h"
#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"
#include "session/eventpipe/front.h"
#include "session/eventpipe/keeper.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* For a hook's orphans; and for COMMAND's end, once there is no keeper to tell of it. */
#define REAP_MILLISECONDS 10000
#define ORPHANED_MILLISECONDS 50

struct command {
    int channel;
    pid_t keeper, pid;
    char *const *argv;
    struct relay_descriptors errors;
    bool is_released, has_exited, is_attached;

    uv_poll_t poll;
    uv_timer_t timer;
    struct command_listener listener;
    void (*runtime_waits)(void *context, uint32_t pid);
    void *runtime_context;
};

/* The exec only gives it a command line of its own, so that it is not mistaken for the agent. */
static _Noreturn void become_keeper(const struct keeper_orders *orders)
{
    struct string_list arguments = {0};
    const struct relay_descriptors *errors = &orders->errors;
    keeper_mark_descriptors(orders, 0);
    bool ok =
        string_list_add(&arguments, "flightrec") && string_list_add(&arguments, KEEPER_SUBCOMMAND) &&
        string_list_addf(&arguments, "%d", orders->agent) && string_list_addf(&arguments, "%d", orders->front) &&
        (errors->state < 0 ? string_list_add(&arguments, KEEPER_NO_RELAY)
                           : string_list_addf(&arguments, "%d,%d,%d", errors->state, errors->source, errors->sink)) &&
        (!orders->suspends || string_list_add(&arguments, KEEPER_SUSPENDS)) && string_list_add(&arguments, "--");
    for (char *const *word = orders->argv; ok && *word; word++)
        ok = string_list_add(&arguments, *word);
    if (ok)
        execv("/proc/self/exe", arguments.items);
    _exit(keeper_run(orders));
}

static bool start_keeper(struct command *command, const struct settings *settings, struct error *err)
{
    int agent[2], front[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, agent) != 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, front) != 0 || (command->keeper = fork()) < 0)
        return error_from_errno(err, errno, "starting the keeper process");
    if (command->keeper == 0) {
        close(agent[0]);
        close(front[0]);
        become_keeper(
            &(struct keeper_orders){agent[1], front[1], settings->user.suspend, command->errors, command->argv});
    }
    close(agent[1]);
    close(front[1]);
    close(command->errors.sink);
    command->channel = agent[0];

    struct keeper_message message;
    if (!keeper_receive(command->channel, &message))
        return error_set(err, CAUSE_FAILED, "the keeper process ended at once");
    if (message.value < 0)
        return error_from_errno(err, -message.value, "creating its process");
    command->pid = message.value;
    front_begin(front[0], command->keeper, command->pid);
    return true;
}

/* Where no process can be made, the front stays the agent. */
static void part_from_front(const struct command *command, const struct notify_relay *relay)
{
    pid_t agent = fork();
    if (agent > 0) {
        close(command->channel);
        stderr_relay_serve(command->errors, false);
        front_serve(agent, relay);
    }
    if (agent == 0)
        front_leave();
    if (relay->socket >= 0)
        close(relay->socket);
}

bool command_create(char *const *argv, const struct settings *settings, struct command **out, struct error *err)
{
    struct command *command = calloc(1, sizeof *command);
    if (!command)
        return error_no_memory(err);
    command->argv = argv;
    command->errors = stderr_relay_create();
    bool needs_own_front = front_holds_command_up();
    struct notify_relay relay = needs_own_front ? notify_relay_open() : (struct notify_relay){.socket = -1};
    if (!start_keeper(command, settings, err)) {
        free(command);
        return error_wrap(err, "starting %s", argv[0]);
    }
    if (needs_own_front)
        part_from_front(command, &relay);
    stderr_relay_serve(command->errors, false);
    *out = command;
    return true;
}

void command_pledge(struct command *command, int64_t patience)
{
    keeper_send_message(command->channel,
                        &(struct keeper_message){.kind = KEEPER_PLEDGE, .time = clock_monotonic() + patience});
}

static void report_exit(struct command *command, int status)
{
    if (command->has_exited)
        return;
    command->has_exited = true;
    command->listener.exited(command->listener.context, (uint32_t)command->pid, keeper_exit_of(status));
}

static void check_front(uv_timer_t *timer)
{
    struct command *command = timer->data;
    int status = 0;
    if (front_check(&status) && !uv_is_active((uv_handle_t *)&command->poll))
        report_exit(command, status);
}

static void on_keeper_gone(struct command *command)
{
    uv_poll_stop(&command->poll);
    if (command->has_exited)
        return;
    log_warning("the keeper of %s was killed, so the first events of .NET programs that it starts are missed",
                command->argv[0]);
    uv_timer_start(&command->timer, check_front, 0, ORPHANED_MILLISECONDS);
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
    else if (message.kind == KEEPER_SIGNAL && message.value == SIGHUP)
        command->listener.hung_up(command->listener.context);
    else if (message.kind == KEEPER_RUNTIME_WAITS && command->runtime_waits)
        command->runtime_waits(command->runtime_context, (uint32_t)message.value);
    else if (message.kind == KEEPER_RUNTIME_WAITS)
        command_resume_runtime(command, (uint32_t)message.value);
}

bool command_attach(struct command *command, uv_loop_t *loop, struct command_listener listener, struct error *err)
{
    int status = uv_poll_init(loop, &command->poll, command->channel);
    if (status)
        return error_from_uv(err, status, "watching the keeper of %s", command->argv[0]);
    /* libuv has made it non-blocking, and the answer to a release is waited for. */
    (void)fcntl(command->channel, F_SETFL, 0);
    uv_timer_init(loop, &command->timer);
    command->poll.data = command->timer.data = command;
    command->listener = listener;
    command->is_attached = true;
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

bool command_release(struct command *command, bool keeps_stderr, struct error *err)
{
    struct keeper_message message = {.kind = KEEPER_RELEASE, .value = keeps_stderr};
    const char *folder = getenv("FLIGHTREC_DIR");
    text_put(message.text, sizeof message.text, folder ? folder : "");
    keeper_send_message(command->channel, &message);
    if (keeper_receive(command->channel, &message) && message.value)
        return error_from_errno(err, message.value, "cannot run %s", command->argv[0]);

    command->is_released = true;
    keeper_drop_inherited(STDOUT_FILENO);
    /* Not left to COMMAND: .NET says it only where its parent is systemd itself. */
    notify_send("READY=1");
    if (command->is_attached) {
        uv_poll_start(&command->poll, UV_READABLE, on_message);
        uv_timer_start(&command->timer, check_front, REAP_MILLISECONDS, REAP_MILLISECONDS);
    }
    return true;
}

void command_signal(struct command *command, int signal)
{
    kill(command->pid, signal);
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

void command_detach(struct command *command)
{
    if (!command || !command->is_attached)
        return;
    command->is_attached = false;
    uv_close((uv_handle_t *)&command->poll, NULL);
    uv_close((uv_handle_t *)&command->timer, NULL);
}

bool command_wait(struct command *command, struct process_exit *status, struct error *err)
{
    if (!command->is_released && !command_release(command, false, err))
        return false;
    (void)shutdown(command->channel, SHUT_RDWR);
    *status = keeper_exit_of(front_wait());
    return true;
}

void command_close(struct command *command)
{
    if (!command)
        return;
    keeper_send(command->channel, KEEPER_CANCEL, 0);
    close(command->channel);
    if (!command->is_released)
        waitpid(command->keeper, NULL, 0);
    front_await_output();
    free(command);
}
