#include "session/eventpipe/front.h"
#include "base/array.h"
#include "base/units.h"
#include "session/eventpipe/keeper.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* SIGCHLD cuts the wait short, unless it comes just before or goes to another thread. */
#define CHECK_MILLISECONDS 1000
#define OUTPUT_PATIENCE (2 * SECOND)

/* With the real-time ones. The others are about this process: its faults, limits and children, and job control. */
static const int relayed_signals[] = {SIGHUP,    SIGINT, SIGQUIT,   SIGABRT, SIGUSR1,  SIGUSR2, SIGALRM, SIGTERM,
                                      SIGSTKFLT, SIGURG, SIGVTALRM, SIGPROF, SIGWINCH, SIGIO,   SIGPWR};

static struct {
    int channel;
    pid_t keeper, command, agent; /* The first and the last are 0 once reaped. */
    bool has_left, channel_has_ended;
    atomic_bool has_status;
    int status, agent_status;
} front;

bool front_holds_command_up(void)
{
    const char *main_pid = getenv("SYSTEMD_EXEC_PID");
    /* A container ends with its pid 1, which may be a shell or a small init that ends with its child. A service ends
     * with its main process, and the end of a terminal's leader hangs it up. */
    if (getpid() == 1 || getppid() == 1 || (main_pid && strtol(main_pid, NULL, 10) == getpid()))
        return true;
    int terminal = getsid(0) == getpid() ? open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    if (terminal >= 0)
        close(terminal);
    return terminal >= 0;
}

/* Without the keeper only a terminal's signals are known to have reached COMMAND already. */
static void relay(int number, siginfo_t *info, void *unused)
{
    (void)unused;
    int saved_errno = errno;
    bool is_own = info->si_code <= 0 && info->si_pid == getpid();
    if (!front.has_left && !front.has_status && !is_own && !keeper_send(front.channel, KEEPER_SIGNAL, number) &&
        info->si_code != SI_KERNEL)
        kill(front.command, number);
    errno = saved_errno;
}

static void interrupt_the_wait(int number)
{
    (void)number;
}

/* Even one that is ignored or blocked here: that is COMMAND's to decide, and it may have changed its mind. */
static void catch_signal(int number)
{
    struct sigaction action = {.sa_sigaction = relay, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigfillset(&action.sa_mask);
    sigaction(number, &action, NULL);
}

void front_begin(int channel, pid_t keeper, pid_t command)
{
    front.channel = channel;
    front.keeper = keeper;
    front.command = command;
    (void)prctl(PR_SET_CHILD_SUBREAPER, 1);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = interrupt_the_wait, .sa_flags = SA_RESTART}, NULL);
    for (size_t i = 0; i < COUNT_OF(relayed_signals); i++)
        catch_signal(relayed_signals[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        catch_signal(number);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

void front_leave(void)
{
    front.has_left = true;
    close(front.channel);
}

static void note_status(int status)
{
    front.status = status;
    front.has_status = true;
}

/* The children of other threads are workers and hooks, which have their own waiters. */
static void reap(void)
{
    int status = 0;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG | __WNOTHREAD)) > 0;) {
        if (ended == front.command && !front.has_status)
            note_status(status);
        if (ended == front.keeper)
            front.keeper = 0;
        if (ended == front.agent) {
            front.agent = 0;
            front.agent_status = status;
        }
    }
}

static void hear_keeper(void)
{
    struct keeper_message message;
    if (front.channel_has_ended || poll(&(struct pollfd){.fd = front.channel, .events = POLLIN}, 1, 0) != 1)
        return;
    if (keeper_receive(front.channel, &message))
        note_status(message.value);
    front.channel_has_ended = true;
}

/* Also when it never ran, and so has no status. */
static bool command_is_over(void)
{
    if (!front.has_left) {
        reap();
        hear_keeper();
    }
    return front.has_status || ((front.has_left || !front.keeper) && kill(front.command, 0) != 0 && errno == ESRCH);
}

bool front_check(int *status)
{
    bool is_over = command_is_over();
    *status = front.has_status ? front.status : W_EXITCODE(EXIT_FAILURE, 0);
    return is_over;
}

static void await_command(const struct notify_relay *relay)
{
    while (!command_is_over()) {
        struct pollfd watched[] = {{.fd = relay->socket, .events = POLLIN},
                                   {.fd = front.channel_has_ended ? -1 : front.channel, .events = POLLIN}};
        if (poll(watched, COUNT_OF(watched), CHECK_MILLISECONDS) > 0 && watched[0].revents)
            notify_relay_pass(relay, front.command);
    }
}

void front_await_output(void)
{
    if (!front.has_left)
        stderr_relay_await(OUTPUT_PATIENCE);
}

int front_wait(void)
{
    int status = 0;
    if (!front.has_left) {
        await_command(&(struct notify_relay){.socket = -1});
        front_check(&status);
    }
    return status;
}

_Noreturn void front_serve(pid_t agent, const struct notify_relay *relay)
{
    front.agent = agent;
    keeper_drop_inherited(STDERR_FILENO);
    await_command(relay);
    /* An agent that was stopped would keep the container or the service from ending. */
    if (front.agent && kill(front.agent, SIGCONT) == 0)
        waitpid(front.agent, &front.agent_status, 0);
    front_await_output();
    _exit(command_status(keeper_exit_of(front.has_status ? front.status : front.agent_status)));
}
