#include "session/eventpipe/keeper.h"
#include "base/array.h"
#include "base/log.h"
#include "os/file.h"
#include "session/eventpipe/startup_port.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_NOT_EXECUTED 127

struct keeper {
    int channel;  /* To the agent; -1 once it has gone. */
    int gate;     /* To COMMAND, until it is executed: a byte lets it go, and an errno comes back if that fails. */
    int children; /* Readable on SIGCHLD. */
    pid_t command;
    struct startup_port *port; /* Or NULL. */
};

bool keeper_send(int channel, enum keeper_message_kind kind, int32_t value)
{
    struct keeper_message message = {(int32_t)kind, value};
    return send(channel, &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT) == (ssize_t)sizeof message;
}

bool keeper_receive(int channel, struct keeper_message *out)
{
    ssize_t got = 0;
    /* A side that ends with a message unread resets the socket; what it sent before can still be read. */
    do
        got = recv(channel, out, sizeof *out, 0);
    while (got < 0 && (errno == EINTR || errno == ECONNRESET));
    return got == (ssize_t)sizeof *out;
}

static void close_and_forget(int *descriptor)
{
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
}

static _Noreturn void become_command(int gate, char *const *argv)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);

    char go = 0;
    if (read(gate, &go, 1) == 1) {
        execvp(argv[0], argv);
        int reason = errno;
        (void)send(gate, &reason, sizeof reason, MSG_NOSIGNAL);
    }
    _exit(EXIT_NOT_EXECUTED);
}

/* Signals meant for COMMAND or the agent, such as Ctrl-C, stay blocked here for good. */
static bool start_command(struct keeper *keeper, char *const *argv)
{
    sigset_t all, child;
    sigfillset(&all);
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    int gate[2];
    if (sigprocmask(SIG_BLOCK, &all, NULL) != 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 ||
        fcntl(keeper->channel, F_SETFD, FD_CLOEXEC) != 0 ||
        (keeper->children = signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK)) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) != 0 || (keeper->command = fork()) < 0)
        return false;
    if (keeper->command == 0) {
        close(gate[0]);
        close(keeper->channel);
        become_command(gate[1], argv);
    }
    close(gate[1]);
    keeper->gate = gate[0];
    return true;
}

/* What was inherited is what lacks FD_CLOEXEC. Held here, a pipe would never show its reader an end. */
static void close_inherited_descriptors(void)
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
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (nothing < 0 || dup2(nothing, stream) < 0)
            close(stream);
    if (nothing > STDERR_FILENO)
        close(nothing);
}

/* None of this is passed on to COMMAND, and the keeper works without any of it. */
static void step_aside(void)
{
    close_inherited_descriptors();
    (void)setsid();
    (void)prctl(PR_SET_NAME, "flightrec-keep");
    (void)!chdir("/");
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &files);
    }
}

static void release_command(struct keeper *keeper)
{
    int reason = 0;
    if (send(keeper->gate, "", 1, MSG_NOSIGNAL) == 1 && read(keeper->gate, &reason, sizeof reason) < 0)
        reason = 0;
    close_and_forget(&keeper->gate);
    keeper_send(keeper->channel, KEEPER_EXECUTED, reason);
}

static void obey_agent(struct keeper *keeper)
{
    struct keeper_message message;
    if (!keeper_receive(keeper->channel, &message)) {
        close_and_forget(&keeper->channel);
        close_and_forget(&keeper->gate);
    } else if (message.kind == KEEPER_RELEASE) {
        release_command(keeper);
    } else if (message.kind == KEEPER_SIGNAL && keeper->command > 0) {
        kill(keeper->command, message.value);
    } else if (message.kind == KEEPER_RESUME && keeper->port) {
        startup_port_resume(keeper->port, (uint32_t)message.value);
    }
}

/* False when no descendant is left. */
static bool reap_children(struct keeper *keeper)
{
    struct signalfd_siginfo ignored;
    (void)!read(keeper->children, &ignored, sizeof ignored);
    int status = 0;
    pid_t ended = 0;
    while ((ended = waitpid(-1, &status, WNOHANG)) > 0)
        if (ended == keeper->command) {
            keeper->command = 0;
            keeper_send(keeper->channel, KEEPER_EXITED, status);
        }
    return ended == 0;
}

static void serve(struct keeper *keeper)
{
    static struct pollfd watched[2 + STARTUP_PORT_MAX_WATCHED];
    for (;;) {
        int timeout = -1;
        watched[0] = (struct pollfd){.fd = keeper->channel, .events = POLLIN};
        watched[1] = (struct pollfd){.fd = keeper->children, .events = POLLIN};
        /* Until COMMAND runs a caller can only be a stranger, and the agent expects no word of one. */
        bool is_open = keeper->port && keeper->gate < 0;
        size_t count = 2 + (is_open ? startup_port_watch(keeper->port, watched + 2, &timeout) : 0);
        if (poll(watched, count, timeout) < 0)
            continue;
        if (watched[0].revents)
            obey_agent(keeper);
        if (watched[1].revents && !reap_children(keeper))
            return;
        if (is_open)
            startup_port_serve(keeper->port, watched + 2, keeper->channel);
    }
}

int keeper_run(int channel, char *const *argv)
{
    struct keeper keeper = {.channel = channel, .port = startup_port_open()};
    if (!keeper.port)
        log_warning("no socket can be made in /run, /dev/shm or /tmp, so the first events of .NET programs are missed");
    bool started = start_command(&keeper, argv);
    if (started) {
        step_aside();
        keeper_send(channel, KEEPER_HELD, keeper.command);
        serve(&keeper);
    } else {
        keeper_send(channel, KEEPER_HELD, -errno);
    }
    startup_port_close(keeper.port);
    return started ? EXIT_SUCCESS : EXIT_FAILURE;
}
