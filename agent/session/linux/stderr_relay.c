#include "session/linux/stderr_relay.h"
#include "base/array.h"
#include "base/text.h"
#include "os/clock.h"
#include "session/stderr_watch.h"
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <termios.h>
#include <unistd.h>

#define CHUNK_SIZE ((size_t)64 << 10) /* All that a pipe holds, so that no write is read in two halves. */
#define STANDBY_MILLISECONDS 200
#define IDLE_MILLISECONDS 2000
#define THREAD_STACK ((size_t)256 << 10)

/* In memory that the processes share. Whoever takes over goes on from `sent`. */
struct relay_state {
    pthread_mutex_t turn;
    _Atomic pid_t carrier;
    atomic_bool is_entered, is_busy, is_over;
    _Atomic uint64_t received, sent;
    struct stat sink, destination;
    uint64_t chunk_start;
    char chunk[CHUNK_SIZE], tail[STDERR_TAIL];
};

static struct {
    struct relay_state *state; /* NULL without a relay. */
    int memory, source, destination;
    bool is_keeper;
} own;

static bool is_same(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool leads_to(int descriptor, const struct stat *stream)
{
    struct stat status;
    return fstat(descriptor, &status) == 0 && is_same(&status, stream);
}

static bool is_null_device(const struct stat *stream)
{
    struct stat null;
    return S_ISCHR(stream->st_mode) && stat("/dev/null", &null) == 0 && null.st_rdev == stream->st_rdev;
}

static bool is_stream_socket_to_relay(void)
{
    int type = 0;
    struct sockaddr_un peer = {0};
    return getsockopt(STDERR_FILENO, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0 &&
           type == SOCK_STREAM &&
           getpeername(STDERR_FILENO, (struct sockaddr *)&peer, &(socklen_t){sizeof peer - 1}) == 0 &&
           !(peer.sun_family == AF_UNIX && text_starts_with(peer.sun_path, "/run/systemd/journal"));
}

/* A stream that was closed has a stand-in, which closes at an exec. */
static bool is_to_be_relayed(const struct stat *stream)
{
    return fcntl(STDERR_FILENO, F_GETFD) == 0 &&
           (S_ISFIFO(stream->st_mode) || is_null_device(stream) ||
            (!leads_to(STDIN_FILENO, stream) && (isatty(STDERR_FILENO) || is_stream_socket_to_relay())));
}

static void copy_size(int from, int to)
{
    struct winsize size;
    if (ioctl(from, TIOCGWINSZ, &size) == 0)
        (void)ioctl(to, TIOCSWINSZ, &size);
}

/* The real terminal translates the ends of lines. */
static bool open_terminal(int ends[2])
{
    char path[64];
    struct termios modes;
    if ((ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0 || unlockpt(ends[0]) != 0 ||
        ptsname_r(ends[0], path, sizeof path) != 0 || (ends[1] = open(path, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0 ||
        tcgetattr(STDERR_FILENO, &modes) != 0)
        return false;
    modes.c_oflag &= ~(tcflag_t)OPOST;
    copy_size(STDERR_FILENO, ends[0]);
    return tcsetattr(ends[1], TCSANOW, &modes) == 0;
}

static struct relay_state *map_state(int memory)
{
    void *state = mmap(NULL, sizeof(struct relay_state), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    return state == MAP_FAILED ? NULL : state;
}

static bool prepare_state(struct relay_descriptors relay, const struct stat *destination)
{
    struct relay_state *state = ftruncate(relay.state, sizeof *state) == 0 ? map_state(relay.state) : NULL;
    if (!state)
        return false;
    state->destination = *destination;
    pthread_mutexattr_t kind;
    bool ok = fstat(relay.sink, &state->sink) == 0 && pthread_mutexattr_init(&kind) == 0 &&
              pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED) == 0 &&
              pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST) == 0 &&
              pthread_mutex_init(&state->turn, &kind) == 0;
    munmap(state, sizeof *state);
    return ok;
}

struct relay_descriptors stderr_relay_create(void)
{
    struct stat stream;
    if (fstat(STDERR_FILENO, &stream) != 0 || !is_to_be_relayed(&stream))
        return RELAY_NONE;
    int ends[2] = {-1, -1};
    bool is_open = isatty(STDERR_FILENO) ? open_terminal(ends) : pipe2(ends, O_CLOEXEC) == 0;
    struct relay_descriptors relay = {memfd_create("flightrec-stderr", MFD_CLOEXEC), ends[0], ends[1]};
    if (is_open && prepare_state(relay, &stream) && fcntl(relay.source, F_SETFL, O_NONBLOCK) == 0 &&
        fcntl(relay.sink, F_SETFL, fcntl(STDERR_FILENO, F_GETFL) & O_NONBLOCK) == 0) {
        /* Whoever could open /dev/stderr still can. */
        (void)fchmod(relay.sink, stream.st_mode & ACCESSPERMS);
        (void)!fchown(relay.sink, stream.st_uid, stream.st_gid);
        return relay;
    }
    close(relay.state);
    close(relay.source);
    close(relay.sink);
    return RELAY_NONE;
}

void stderr_relay_enter(struct relay_descriptors relay)
{
    const struct stat *destination = &own.state->destination;
    if (leads_to(STDOUT_FILENO, destination) && !is_null_device(destination))
        dup2(relay.sink, STDOUT_FILENO);
    own.state->is_entered = dup2(relay.sink, STDERR_FILENO) >= 0;
}

/* Carrying. */

static void receive(struct relay_state *state)
{
    ssize_t got = read(own.source, state->chunk, CHUNK_SIZE);
    if (got <= 0) {
        if (got == 0 || errno != EAGAIN)
            state->is_over = true;
        return;
    }
    state->chunk_start = state->received;
    size_t at = state->received % STDERR_TAIL, first = LESSER((size_t)got, STDERR_TAIL - at);
    memcpy(state->tail + at, state->chunk, first);
    memcpy(state->tail, state->chunk + first, (size_t)got - first);
    state->received += (uint64_t)got;
}

/* A pipe takes PIPE_BUF bytes whole or not at all. So no other writer gets into the middle of a line, and a kill while
 * the reader is stalled leaves nothing half sent. */
static void send_piece(struct relay_state *state)
{
    const char *piece = state->chunk + (state->sent - state->chunk_start);
    size_t left = (size_t)(state->received - state->sent), size = LESSER(left, PIPE_BUF);
    const char *line_end = size < left ? memrchr(piece, '\n', size) : NULL;
    ssize_t put = write(own.destination, piece, line_end ? (size_t)(line_end + 1 - piece) : size);
    if (put > 0)
        state->sent += (uint64_t)put;
    else if (errno == EAGAIN || errno == EINTR)
        (void)poll(&(struct pollfd){.fd = own.destination, .events = POLLOUT}, 1, -1);
    else
        state->is_over = true;
}

/* Only the keeper queues for it, since a process that is stopped during its turn holds up the stream. */
static void take_turn(struct relay_state *state)
{
    int result = own.is_keeper ? pthread_mutex_lock(&state->turn) : pthread_mutex_trylock(&state->turn);
    if (result == EBUSY)
        return;
    if (result == EOWNERDEAD)
        pthread_mutex_consistent(&state->turn);
    state->carrier = getpid();
    state->is_busy = true;
    if (state->sent == state->received)
        receive(state);
    while (state->sent < state->received && !state->is_over)
        send_piece(state);
    state->is_busy = false;
    pthread_mutex_unlock(&state->turn);
}

/* The stream's end counts too. */
static bool has_work(const struct relay_state *state)
{
    return poll(&(struct pollfd){.fd = own.source, .events = POLLIN}, 1, 0) == 1 || state->is_busy;
}

static bool stands_still(const struct relay_state *state)
{
    uint64_t sent = state->sent;
    (void)poll(NULL, 0, STANDBY_MILLISECONDS);
    return has_work(state) && state->sent == sent;
}

/* Where it is not the carrier, a thread waits for the stream to move and leaves it to the one that is. */
static void *carry(void *unused)
{
    struct relay_state *state = own.state;
    while (!state->is_over) {
        struct pollfd watched[] = {{.fd = own.source, .events = POLLIN}, {.fd = own.destination}};
        bool is_carrier = own.is_keeper || state->carrier == getpid();
        if (poll(watched, COUNT_OF(watched), state->is_busy ? 0 : IDLE_MILLISECONDS) <= 0 && !state->is_busy)
            continue;
        if (watched[1].revents)
            state->is_over = true;
        else if (is_carrier || stands_still(state))
            take_turn(state);
    }
    /* COMMAND then finds its reader gone, and the reader its writer. The numbers stay taken, for other threads. */
    (void)dup3(own.memory, own.source, O_CLOEXEC);
    (void)dup3(own.memory, own.destination, O_CLOEXEC);
    return unused;
}

static bool start_thread(void)
{
    pthread_attr_t options;
    pthread_t thread;
    sigset_t all, given;
    if (pthread_attr_init(&options) != 0)
        return false;
    (void)pthread_attr_setstacksize(&options, THREAD_STACK);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &given);
    bool started = pthread_create(&thread, &options, carry, NULL) == 0 && pthread_detach(thread) == 0;
    pthread_sigmask(SIG_SETMASK, &given, NULL);
    pthread_attr_destroy(&options);
    return started;
}

bool stderr_relay_serve(struct relay_descriptors relay, bool is_keeper)
{
    if (relay.state < 0)
        return false;
    own.memory = relay.state;
    own.source = relay.source;
    own.is_keeper = is_keeper;
    own.destination = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    if (own.destination >= 0 && (own.state = map_state(relay.state)) && start_thread())
        return true;
    own.state = NULL;
    close(own.destination);
    close(relay.source);
    return false;
}

void stderr_relay_resize(void)
{
    if (own.state)
        copy_size(own.destination, own.source);
}

/* Waiting and reading. */

bool stderr_relay_is_used(void)
{
    return own.state && own.state->is_entered;
}

bool stderr_relay_await(int64_t patience)
{
    const struct relay_state *state = own.state;
    if (!stderr_relay_is_used())
        return true;
    /* Others may go on writing for ever. Past this, what waited at first has certainly gone. */
    int waiting = 0;
    (void)ioctl(own.source, FIONREAD, &waiting);
    uint64_t enough = state->received + (uint64_t)waiting + 2 * CHUNK_SIZE, sent = state->sent;
    for (int64_t moved = clock_monotonic(); !state->is_over && sent < enough && has_work(state);) {
        (void)poll(NULL, 0, 2);
        if (state->sent != sent)
            moved = clock_monotonic();
        else if (clock_monotonic() - moved > patience)
            return false;
        sent = state->sent;
    }
    return true;
}

bool stderr_relay_carries(const struct stat *stream)
{
    return stderr_relay_is_used() && is_same(stream, &own.state->sink);
}

/* It leaves them in the pipe. */
static void append_unread_bytes(struct buffer *text)
{
    int copy[2];
    uint8_t *room = buffer_reserve(text, CHUNK_SIZE);
    if (!room || pipe2(copy, O_CLOEXEC | O_NONBLOCK) != 0)
        return;
    ssize_t got = tee(own.source, copy[1], CHUNK_SIZE, SPLICE_F_NONBLOCK) > 0 ? read(copy[0], room, CHUNK_SIZE) : 0;
    text->size += (size_t)GREATER(got, 0);
    close(copy[0]);
    close(copy[1]);
}

/* It takes no turn, since the carrier may be waiting for its reader. What may have been overwritten meanwhile is cut.
 */
void stderr_relay_read(struct buffer *text)
{
    const struct relay_state *state = own.state;
    bool is_stalled = !stderr_relay_await(2 * STANDBY_MILLISECONDS * MILLISECOND);
    uint64_t end = state->received, start = end - LESSER(end, STDERR_TAIL);
    size_t at = start % STDERR_TAIL, first = LESSER((size_t)(end - start), STDERR_TAIL - at);
    buffer_append(text, state->tail + at, first);
    buffer_append(text, state->tail, (size_t)(end - start) - first);
    uint64_t reach = state->received + CHUNK_SIZE;
    if (reach > start + STDERR_TAIL)
        stderr_cut_start(text, (size_t)(reach - start - STDERR_TAIL));
    if (is_stalled && state->received == end)
        append_unread_bytes(text);
}
