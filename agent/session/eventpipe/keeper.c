#include "session/eventpipe/keeper.h"
#include "base/array.h"
#include "base/log.h"
#include "base/timestamp.h"
#include "os/clock.h"
#include "os/file.h"
#include "session/eventpipe/signal_relay.h"
#include "session/eventpipe/startup_port.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_NOT_EXECUTED 127
#define LAST_WORDS_PATIENCE (500 * MILLISECOND)

struct keeper {
    int agent, front; /* Channels; -1 once the other side has gone. */
    int gate;         /* A channel to COMMAND until it is executed; then -1. */
    int signals;
    pid_t command;      /* 0 once it has ended. */
    int64_t release_at; /* TIME_NEVER without a pledge. */
    bool was_executed;
    struct signal_relay relay;
    struct startup_port *port; /* Or NULL. */
};

enum { WATCH_AGENT, WATCH_FRONT, WATCH_SIGNALS, WATCH_PORT };

bool keeper_send_message(int channel, const struct keeper_message *message)
{
    size_t size = offsetof(struct keeper_message, text) + strlen(message->text);
    return send(channel, message, size, MSG_NOSIGNAL | MSG_DONTWAIT) == (ssize_t)size;
}

bool keeper_send(int channel, enum keeper_message_kind kind, int32_t value)
{
    return keeper_send_message(channel, &(struct keeper_message){(int32_t)kind, value, clock_monotonic(), ""});
}

/* A socket stops being writable well before it is full. */
bool keeper_offer(int channel, enum keeper_message_kind kind, int32_t value)
{
    return poll(&(struct pollfd){.fd = channel, .events = POLLOUT}, 1, 0) == 1 && keeper_send(channel, kind, value);
}

bool keeper_receive(int channel, struct keeper_message *out)
{
    ssize_t got = 0;
    *out = (struct keeper_message){0};
    /* A side that ends with a message unread resets the socket; what it sent before can still be read. */
    do
        got = recv(channel, out, sizeof *out - 1, 0);
    while (got < 0 && (errno == EINTR || errno == ECONNRESET));
    return got > 0;
}

struct process_exit keeper_exit_of(int wait_status)
{
    return WIFSIGNALED(wait_status) ? (struct process_exit){.signal = WTERMSIG(wait_status)}
                                    : (struct process_exit){.code = WEXITSTATUS(wait_status)};
}

static void close_and_forget(int *descriptor)
{
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
}

/* What was inherited is what lacks FD_CLOEXEC. */
void keeper_drop_inherited(int last_stream)
{
    struct string_list names = {0};
    if (folder_list("/proc/self/fd", &names, NULL))
        for (size_t i = 0; i < names.count; i++) {
            int descriptor = (int)strtol(names.items[i], NULL, 10);
            if (descriptor > STDERR_FILENO && fcntl(descriptor, F_GETFD) == 0)
                close(descriptor);
        }
    string_list_free(&names);

    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int stream = STDIN_FILENO; nothing >= 0 && stream <= last_stream; stream++)
        dup2(nothing, stream);
    close_and_forget(&nothing);
}

/* COMMAND's process. */

/* A program heeds what a service manager gave it only where these name it. */
static void take_over_variables(pid_t front)
{
    static const char *const names[] = {"LISTEN_PID", "WATCHDOG_PID", "SYSTEMD_EXEC_PID"};
    char own[16];
    snprintf(own, sizeof own, "%d", (int)getpid());
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *pid = getenv(names[i]);
        if (pid && strtol(pid, NULL, 10) == front)
            setenv(names[i], own, 1);
    }
    unsetenv("LISTEN_PIDFDID"); /* It names the front too, and is optional. */
}

/* It also starts when the keeper is killed. */
static _Noreturn void become_command(int gate, const struct keeper_orders *orders, bool can_relay)
{
    struct keeper_message order;
    if (!keeper_receive(gate, &order) || order.kind == KEEPER_RELEASE) {
        if (*order.text)
            setenv("FLIGHTREC_DIR", order.text, 1);
        if (order.value && can_relay)
            stderr_relay_enter(orders->errors);
        execvp(orders->argv[0], orders->argv);
        keeper_send(gate, KEEPER_EXECUTED, errno);
    }
    _exit(EXIT_NOT_EXECUTED);
}

/* Here every signal stays blocked for good. COMMAND gets the mask and the dispositions that this program was given. */
static bool start_command(struct keeper *keeper, const struct keeper_orders *orders)
{
    sigset_t all, given;
    sigfillset(&all);
    void (*on_child)(int) = signal(SIGCHLD, SIG_DFL);
    pid_t front = getppid();
    int gate[2];
    bool can_relay = stderr_relay_serve(orders->errors, true);
    if (sigprocmask(SIG_BLOCK, &all, &given) != 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 ||
        (keeper->signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK)) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, gate) != 0 || (keeper->command = fork()) < 0)
        return false;
    if (keeper->command == 0) {
        close(gate[0]);
        close(keeper->agent);
        close(keeper->front);
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &given, NULL);
        take_over_variables(front);
        become_command(gate[1], orders, can_relay);
    }
    close(gate[1]);
    close(orders->errors.sink);
    keeper->gate = gate[0];
    return true;
}

/* The keeper's own. */

/* None of this is passed on to COMMAND, and the keeper works without any of it. */
static void step_aside(void)
{
    keeper_drop_inherited(STDERR_FILENO);
    (void)prctl(PR_SET_NAME, "flightrec-keep");
    (void)!chdir("/");
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &files);
    }
}

/* `order` is a KEEPER_RELEASE or a KEEPER_CANCEL. */
static void open_gate(struct keeper *keeper, const struct keeper_message *order)
{
    if (keeper->gate < 0)
        return;
    struct keeper_message failure;
    keeper_send_message(keeper->gate, order);
    keeper->was_executed = !keeper_receive(keeper->gate, &failure) && order->kind == KEEPER_RELEASE;
    close_and_forget(&keeper->gate);
    keeper->release_at = TIME_NEVER;
    keeper_send(keeper->agent, KEEPER_EXECUTED, failure.value);
}

static void open_gate_unasked(struct keeper *keeper, enum keeper_message_kind kind)
{
    open_gate(keeper, &(struct keeper_message){.kind = (int32_t)kind});
}

static void obey_agent(struct keeper *keeper)
{
    struct keeper_message message;
    if (!keeper_receive(keeper->agent, &message)) {
        close_and_forget(&keeper->agent);
        open_gate_unasked(keeper, keeper->release_at == TIME_NEVER ? KEEPER_CANCEL : KEEPER_RELEASE);
    } else if (message.kind == KEEPER_RELEASE || message.kind == KEEPER_CANCEL) {
        open_gate(keeper, &message);
    } else if (message.kind == KEEPER_PLEDGE && keeper->gate >= 0) {
        keeper->release_at = LESSER(keeper->release_at, message.time);
    } else if (message.kind == KEEPER_RESUME && keeper->port) {
        startup_port_resume(keeper->port, (uint32_t)message.value);
    }
}

static void obey_front(struct keeper *keeper)
{
    struct keeper_message message;
    if (!keeper_receive(keeper->front, &message)) {
        close_and_forget(&keeper->front);
        return;
    }
    signal_relay_ask(&keeper->relay, message.value, message.time);
    if (keeper->gate < 0)
        keeper_offer(keeper->agent, KEEPER_SIGNAL, message.value);
}

/* False when no descendant is left. */
static bool reap_children(struct keeper *keeper)
{
    int status = 0;
    pid_t ended = 0;
    while ((ended = waitpid(-1, &status, WNOHANG)) > 0)
        if (ended == keeper->command) {
            keeper->command = 0;
            open_gate_unasked(keeper, KEEPER_RELEASE); /* A signal may have ended it there. */
            /* Its last words come before the agent's word of its end. */
            stderr_relay_await(LAST_WORDS_PATIENCE);
            keeper_send(keeper->agent, KEEPER_EXITED, status);
            if (keeper->was_executed)
                keeper_send(keeper->front, KEEPER_EXITED, status);
        }
    return ended == 0;
}

/* A COMMAND that has made a group of its own misses what is sent to ours. Alone, it would have led ours. */
static void hear_signals(struct keeper *keeper)
{
    struct signalfd_siginfo heard;
    while (read(keeper->signals, &heard, sizeof heard) == (ssize_t)sizeof heard) {
        if (heard.ssi_signo == SIGWINCH)
            stderr_relay_resize();
        if (heard.ssi_signo != SIGCHLD && getpgid(keeper->command) == getpgrp())
            signal_relay_witness(&keeper->relay, (int)heard.ssi_signo, clock_monotonic());
    }
}

static void do_what_is_due(struct keeper *keeper)
{
    int64_t now = clock_monotonic();
    if (now >= keeper->release_at)
        open_gate_unasked(keeper, KEEPER_RELEASE);
    for (int number; (number = signal_relay_take(&keeper->relay, now));)
        if (keeper->command)
            kill(keeper->command, number);
}

static void serve(struct keeper *keeper)
{
    static struct pollfd watched[WATCH_PORT + STARTUP_PORT_MAX_WATCHED];
    do {
        watched[WATCH_AGENT] = (struct pollfd){.fd = keeper->agent, .events = POLLIN};
        watched[WATCH_FRONT] = (struct pollfd){.fd = keeper->front, .events = POLLIN};
        watched[WATCH_SIGNALS] = (struct pollfd){.fd = keeper->signals, .events = POLLIN};
        /* Until COMMAND runs a caller can only be a stranger, and the agent expects no word of one. */
        bool is_open = keeper->port && keeper->gate < 0;
        int64_t due = LESSER(keeper->release_at, signal_relay_due(&keeper->relay));
        size_t count = WATCH_PORT + (is_open ? startup_port_watch(keeper->port, watched + WATCH_PORT, &due) : 0);
        if (poll(watched, count, due == TIME_NEVER ? -1 : (int)clock_milliseconds_until(due + clock_offset())) < 0)
            continue;
        if (watched[WATCH_AGENT].revents)
            obey_agent(keeper);
        if (watched[WATCH_FRONT].revents)
            obey_front(keeper);
        hear_signals(keeper);
        do_what_is_due(keeper);
        if (is_open)
            startup_port_serve(keeper->port, watched + WATCH_PORT, keeper->agent);
    } while (reap_children(keeper));
}

void keeper_mark_descriptors(const struct keeper_orders *orders, int flags)
{
    const int all[] = {orders->agent, orders->front, orders->errors.state, orders->errors.source, orders->errors.sink};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        (void)fcntl(all[i], F_SETFD, flags); /* It fails only for those of a relay that does not exist. */
}

int keeper_run(const struct keeper_orders *orders)
{
    keeper_mark_descriptors(orders, FD_CLOEXEC);
    struct keeper keeper = {.agent = orders->agent,
                            .front = orders->front,
                            .release_at = TIME_NEVER,
                            .port = startup_port_open(orders->suspends)};
    if (!keeper.port)
        log_warning("no socket can be made in /run, /dev/shm or /tmp, so the first events of .NET programs are missed");
    bool started = start_command(&keeper, orders);
    if (started) {
        step_aside();
        keeper_send(keeper.agent, KEEPER_HELD, keeper.command);
        serve(&keeper);
    } else {
        keeper_send(keeper.agent, KEEPER_HELD, -errno);
    }
    startup_port_close(keeper.port);
    stderr_relay_await(TIME_NEVER);
    return started ? EXIT_SUCCESS : EXIT_FAILURE;
}
