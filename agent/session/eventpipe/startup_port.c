#include "session/eventpipe/startup_port.h"
#include "base/array.h"
#include "base/guid.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "os/clock.h"
#include "session/eventpipe/keeper.h"
#include "session/eventpipe/protocol.h"
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* After five seconds the runtime would complain on the application's standard output. */
#define CLAIM_TIMEOUT (4 * SECOND)
#define PORTS_VARIABLE "DOTNET_DiagnosticPorts"
#define GREETING_SIZE 34
#define GREETING_COOKIE_AT 8

/* A resumed runtime connects again at once, and would do so for ever if it were turned away. */
enum caller_state { CALLER_GREETING, CALLER_WAITING, CALLER_RUNNING };

struct caller {
    int socket;
    enum caller_state state;
    uint32_t pid;
    int64_t deadline;
    uint8_t greeting[GREETING_SIZE];
    size_t greeting_size;
};

struct startup_port {
    int listener;
    char folder[64];
    struct sockaddr_un address;
    struct guid resumed[256]; /* The cookies of the latest runtimes that were resumed. */
    size_t resumed_count;
    size_t caller_count;
    struct caller callers[STARTUP_PORT_MAX_WATCHED - 1];
};

static void stop_listening(struct startup_port *port)
{
    if (port->listener >= 0)
        close(port->listener);
    unlink(port->address.sun_path);
    rmdir(port->folder);
}

static bool listen_under(struct startup_port *port, const char *parent)
{
    snprintf(port->folder, sizeof port->folder, "%s/flightrec-port-XXXXXX", parent);
    if (!mkdtemp(port->folder))
        return false;
    port->address.sun_family = AF_UNIX;
    snprintf(port->address.sun_path, sizeof port->address.sun_path, "%s/socket", port->folder);
    port->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (port->listener >= 0 && bind(port->listener, (struct sockaddr *)&port->address, sizeof port->address) == 0 &&
        listen(port->listener, SOMAXCONN) == 0 && chmod(port->address.sun_path, 0666) == 0 &&
        chmod(port->folder, 0711) == 0)
        return true;
    stop_listening(port);
    return false;
}

static bool name_in_environment(const struct startup_port *port, bool suspends)
{
    const char *others = getenv(PORTS_VARIABLE);
    bool has_others = others && *others;
    char *ports = text_format("%s%s%s,%s", has_others ? others : "", has_others ? ";" : "", port->address.sun_path,
                              suspends ? "suspend" : "nosuspend");
    bool named = ports && setenv(PORTS_VARIABLE, ports, 1) == 0;
    free(ports);
    return named;
}

struct startup_port *startup_port_open(bool suspends)
{
    struct startup_port *port = calloc(1, sizeof *port);
    /* /tmp comes last: it is swept by cleaners, and sandboxes hide it. */
    if (!port || !(listen_under(port, "/run") || listen_under(port, "/dev/shm") || listen_under(port, "/tmp"))) {
        free(port);
        return NULL;
    }
    if (name_in_environment(port, suspends))
        return port;
    startup_port_close(port);
    return NULL;
}

void startup_port_close(struct startup_port *port)
{
    if (!port)
        return;
    for (size_t i = 0; i < port->caller_count; i++)
        close(port->callers[i].socket);
    stop_listening(port);
    free(port);
}

static void resume(struct startup_port *port, struct caller *caller)
{
    uint8_t request[PROTOCOL_HEADER_SIZE];
    protocol_store_header(request, sizeof request, PROTOCOL_RESUME);
    /* If this fails the runtime has gone, which the next poll shows. */
    (void)send(caller->socket, request, sizeof request, MSG_NOSIGNAL);
    struct guid *slot = &port->resumed[port->resumed_count++ % COUNT_OF(port->resumed)];
    memcpy(slot, caller->greeting + GREETING_COOKIE_AT, sizeof *slot);
    caller->state = CALLER_RUNNING;
}

void startup_port_resume(struct startup_port *port, uint32_t pid)
{
    for (size_t i = 0; i < port->caller_count; i++)
        if (port->callers[i].state == CALLER_WAITING && port->callers[i].pid == pid)
            resume(port, &port->callers[i]);
}

static bool was_resumed(const struct startup_port *port, const struct caller *caller)
{
    for (size_t i = 0; i < LESSER(port->resumed_count, COUNT_OF(port->resumed)); i++)
        if (memcmp(&port->resumed[i], caller->greeting + GREETING_COOKIE_AT, sizeof(struct guid)) == 0)
            return true;
    return false;
}

/* False when the caller has hung up. */
static bool hear(struct startup_port *port, struct caller *caller, int channel)
{
    uint8_t ignored[64];
    bool is_greeting = caller->state == CALLER_GREETING;
    ssize_t got = is_greeting ? read(caller->socket, caller->greeting + caller->greeting_size,
                                     GREETING_SIZE - caller->greeting_size)
                              : read(caller->socket, ignored, sizeof ignored);
    if (got <= 0)
        return got < 0 && (errno == EAGAIN || errno == EINTR);
    if (!is_greeting || (caller->greeting_size += (size_t)got) < GREETING_SIZE)
        return true;

    caller->state = was_resumed(port, caller) ? CALLER_RUNNING : CALLER_WAITING;
    if (caller->state == CALLER_WAITING && !keeper_offer(channel, KEEPER_RUNTIME_WAITS, (int32_t)caller->pid))
        resume(port, caller);
    return true;
}

static void hang_up(struct startup_port *port, size_t index)
{
    close(port->callers[index].socket);
    port->callers[index] = port->callers[--port->caller_count];
}

/* Anyone may connect, so idle callers must not be able to keep a starting runtime out. */
static void make_room(struct startup_port *port)
{
    size_t oldest = 0;
    for (size_t i = 1; i < port->caller_count; i++)
        if (port->callers[i].deadline < port->callers[oldest].deadline)
            oldest = i;
    if (port->caller_count)
        hang_up(port, oldest);
}

static void admit(struct startup_port *port)
{
    if (port->caller_count == COUNT_OF(port->callers))
        make_room(port);
    int accepted = accept4(port->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (accepted < 0) {
        if (errno == EMFILE || errno == ENFILE)
            make_room(port);
        return;
    }
    /* The pid in the greeting would be the one inside a container. */
    struct ucred peer = {0};
    socklen_t size = sizeof peer;
    (void)getsockopt(accepted, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    port->callers[port->caller_count++] =
        (struct caller){.socket = accepted, .pid = (uint32_t)peer.pid, .deadline = clock_monotonic() + CLAIM_TIMEOUT};
}

size_t startup_port_watch(const struct startup_port *port, struct pollfd *watched, int64_t *due)
{
    watched[0] = (struct pollfd){.fd = port->listener, .events = POLLIN};
    for (size_t i = 0; i < port->caller_count; i++) {
        watched[i + 1] = (struct pollfd){.fd = port->callers[i].socket, .events = POLLIN};
        if (port->callers[i].state == CALLER_WAITING)
            *due = LESSER(*due, port->callers[i].deadline);
    }
    return port->caller_count + 1;
}

void startup_port_serve(struct startup_port *port, const struct pollfd *watched, int channel)
{
    int64_t now = clock_monotonic();
    for (size_t i = port->caller_count; i-- > 0;) {
        struct caller *caller = &port->callers[i];
        if (watched[i + 1].revents && !hear(port, caller, channel))
            hang_up(port, i);
        else if (caller->state == CALLER_WAITING && (channel < 0 || now >= caller->deadline))
            resume(port, caller);
    }
    if (watched[0].revents)
        admit(port);
}
