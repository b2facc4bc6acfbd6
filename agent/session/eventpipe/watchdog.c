#include "session/eventpipe/watchdog.h"
#include "base/array.h"
#include "base/log.h"
#include "os/clock.h"
#include "os/worker_process.h"
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define BEAT_MILLISECONDS 500
/* Silences are counted, not timed: when the whole machine pauses, that is only one. */
#define SILENCE_MILLISECONDS 750
#define SILENCES_BORNE 3
/* It does nothing on a Unix socket, and shows through every copy. */
#define CUT_MARK SO_KEEPALIVE

union attached_socket {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

/* The agent's side. */

struct watchdog {
    uv_timer_t timer;
    uv_pipe_t *pipe; /* NULL while there is no process. */
    struct worker_process *process;
    int *sockets;
    size_t count, capacity;
    size_t handed; /* How many of the first the process has. */
    bool has_complained;
};

static _Thread_local struct watchdog *current;

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

static void end_process(struct watchdog *self)
{
    worker_process_release(self->process);
    if (self->pipe)
        uv_close((uv_handle_t *)self->pipe, free_handle);
    self->process = NULL;
    self->pipe = NULL;
    self->handed = 0;
}

static void on_process_ended(void *context, const char *how)
{
    struct watchdog *self = context;
    if (!self->has_complained)
        log_warning("the watchdog process %s, and is started again", how);
    self->has_complained = true;
    end_process(self);
}

static bool start_process(struct watchdog *self)
{
    if (!(self->pipe = malloc(sizeof *self->pipe)))
        return false;
    uv_pipe_init(self->timer.loop, self->pipe, 0);
    struct worker_launch launch = {self->timer.loop, self->pipe, 0, self, on_process_ended};
    struct error err;
    if (!worker_process_spawn_as(WATCHDOG_SUBCOMMAND, &launch, &self->process, &err))
        on_process_ended(self, err.message);
    return self->pipe != NULL;
}

/* With `socket`, unless that is -1. */
static bool send_beat(const struct watchdog *self, int socket)
{
    union attached_socket attached = {.header = {CMSG_LEN(sizeof socket), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&attached.header), &socket, sizeof socket);
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &attached,
                             .msg_controllen = socket < 0 ? 0 : sizeof attached};
    int channel = -1;
    return uv_fileno((uv_handle_t *)self->pipe, &channel) == 0 &&
           sendmsg(channel, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
}

/* Whatever fails here is tried again at the next. */
static void beat(uv_timer_t *timer)
{
    struct watchdog *self = (struct watchdog *)timer;
    uv_timer_start(timer, beat, clock_milliseconds_to_beat(BEAT_MILLISECONDS), 0);
    if (!self->pipe && !start_process(self))
        return;
    if (self->handed == self->count)
        send_beat(self, -1);
    while (self->handed < self->count && send_beat(self, self->sockets[self->handed]))
        self->handed++;
}

void watchdog_add(uv_loop_t *loop, int socket)
{
    if (!current && (current = calloc(1, sizeof *current)))
        uv_timer_init(loop, &current->timer);
    if (!current || !ARRAY_RESERVE(current->sockets, current->capacity, current->count + 1)) {
        log_warning("there is no memory to watch a diagnostics socket");
        return;
    }
    current->sockets[current->count++] = socket;
    beat(&current->timer);
}

bool watchdog_has_cut(int socket)
{
    int is_marked = 0;
    return getsockopt(socket, SOL_SOCKET, CUT_MARK, &is_marked, &(socklen_t){sizeof is_marked}) == 0 && is_marked;
}

static void forget(struct watchdog *self, int socket)
{
    for (size_t i = self->count; i-- > 0;)
        if (self->sockets[i] == socket) {
            self->handed -= i < self->handed;
            memmove(self->sockets + i, self->sockets + i + 1, (--self->count - i) * sizeof socket);
        }
}

void watchdog_close(int socket)
{
    (void)shutdown(socket, SHUT_RDWR);
    close(socket);
    if (!current)
        return;
    forget(current, socket);
    if (current->count)
        return;
    end_process(current);
    free(current->sockets);
    uv_close((uv_handle_t *)&current->timer, free_handle);
    current = NULL;
}

/* The process's side. */

/* The agent's pipe, and then the sockets, which are polled only for their end. */
struct held {
    struct pollfd *items;
    size_t count, capacity;
};

static bool hold(struct held *held, int descriptor, short events)
{
    if (!ARRAY_RESERVE(held->items, held->capacity, held->count + 1))
        return false;
    held->items[held->count++] = (struct pollfd){.fd = descriptor, .events = events};
    return true;
}

/* False when the agent has gone. */
static bool receive_beat(struct held *held)
{
    union attached_socket attached = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &attached,
                             .msg_controllen = sizeof attached};
    ssize_t got = recvmsg(STDIN_FILENO, &message, 0);
    if (got <= 0 || !CMSG_FIRSTHDR(&message))
        return got > 0 || (got < 0 && errno == EINTR);
    int socket = -1;
    memcpy(&socket, CMSG_DATA(&attached.header), sizeof socket);
    return hold(held, socket, 0);
}

static void cut(int socket)
{
    (void)setsockopt(socket, SOL_SOCKET, CUT_MARK, &(int){1}, sizeof(int));
    (void)shutdown(socket, SHUT_RDWR);
}

bool watchdog_serve(void)
{
    int type = 0;
    if (getsockopt(STDIN_FILENO, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) != 0)
        return false;
    /* Were it stopped too, its copies would outlast a killed agent. */
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    (void)prctl(PR_SET_NAME, "flightrec-watch");
    struct held held = {0};
    bool has_agent = hold(&held, STDIN_FILENO, POLLIN);
    for (int silences = 0; has_agent;) {
        int ready = poll(held.items, held.count, held.count > 1 ? SILENCE_MILLISECONDS : -1);
        if (ready < 0)
            continue;
        silences = held.items[0].revents ? 0 : silences + (ready == 0);
        for (size_t i = held.count; i-- > 1;)
            if (held.items[i].revents) {
                close(held.items[i].fd);
                held.items[i] = held.items[--held.count];
            } else if (silences >= SILENCES_BORNE) {
                cut(held.items[i].fd);
            }
        has_agent = !held.items[0].revents || receive_beat(&held);
    }
    free(held.items);
    return true;
}
