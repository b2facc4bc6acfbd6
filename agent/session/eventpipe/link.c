#include "session/eventpipe/link.h"
#include "base/cursor.h"
#include "base/units.h"
#include "os/clock.h"
#include "os/file.h"
#include "session/eventpipe/watchdog.h"
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* One read for each turn of the loop, so that a flood from one process leaves time for the others. */
#define READ_SIZE ((size_t)(128 * KILOBYTE))
#define BURST_SIZE (32 * KILOBYTE)
#define MAX_UNCONSUMED (16 * MEGABYTE)

struct session_request link_idle_request(void)
{
    static char name[] = "flightrec-barrier";
    static struct provider_need nobody = {.name = name, .keywords = 1, .level = 1};
    return (struct session_request){.providers = &nobody, .provider_count = 1, .megabytes = 1};
}

static void send_stop(struct link *link)
{
    uint8_t request[PROTOCOL_HEADER_SIZE + sizeof link->session_id];
    protocol_store_header(request, sizeof request, PROTOCOL_STOP_TRACING);
    store_u64(request + PROTOCOL_HEADER_SIZE, link->session_id);
    link->stop_socket = endpoint_send(link->endpoint, request, sizeof request, NULL);
    if (link->stop_socket < 0)
        link_cut(link);
}

static void end(struct link *link)
{
    if (!link->has_started && !link->failure.cause)
        error_set(&link->failure, CAUSE_FAILED, "it hung up instead of answering");
    link->state = LINK_ENDED;
    link->was_let_go = watchdog_has_cut(link->socket);
    uv_poll_stop(&link->poll);
}

static void take_reply(struct link *link)
{
    struct protocol_reply reply = protocol_read_reply(link->input.data, link->input.size);
    if (reply.kind == REPLY_INCOMPLETE)
        return;
    if (reply.kind == REPLY_STARTED) {
        buffer_consume(&link->input, reply.size);
        link->state = LINK_STREAMING;
        link->has_started = true;
        link->started_at = link->heard_at;
        link->session_id = reply.value;
        if (link->stop_asked_at)
            send_stop(link);
        return;
    }
    if (reply.kind == REPLY_GARBAGE)
        error_set(&link->failure, CAUSE_DAMAGED, "its answer is not in .NET's diagnostics protocol");
    else
        error_set(&link->failure, CAUSE_FAILED,
                  "it refused a session with error 0x%08" PRIx64 "; it may have 64 already, see `flightrec sessions`",
                  reply.value);
    link->must_be_repeated = reply.kind == REPLY_UNKNOWN_COMMAND && !link->endpoint->always_takes_stacks;
    link->endpoint->always_takes_stacks |= link->must_be_repeated;
    buffer_clear(&link->input);
    end(link);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    struct link *link = poll->data;
    (void)events;
    /* libuv stops polling at an error, but bytes may still be queued behind it. */
    if (status < 0)
        uv_poll_start(poll, UV_READABLE, on_readable);
    uint8_t *room = buffer_reserve(&link->input, READ_SIZE);
    ssize_t got = room ? read(link->socket, room, READ_SIZE) : 0;
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    link->heard_at = clock_now();
    link->is_in_burst = got > (ssize_t)BURST_SIZE;
    if (got <= 0) {
        end(link);
    } else {
        link->input.size += (size_t)got;
        if (link->state == LINK_REQUESTED)
            take_reply(link);
        if (link->input.size > MAX_UNCONSUMED)
            link_pause(link);
    }
    link->changed(link->context);
}

static int send_start(struct endpoint *endpoint, const struct session_request *request, struct error *err)
{
    struct buffer message = {0};
    enum protocol_command command =
        endpoint->always_takes_stacks ? PROTOCOL_COLLECT_TRACING_2 : PROTOCOL_COLLECT_TRACING_4;
    int socket = protocol_write_start(&message, command, request, err)
                     ? endpoint_send(endpoint, message.data, message.size, err)
                     : -1;
    buffer_free(&message);
    return socket;
}

struct link *link_open(uv_loop_t *loop, struct endpoint *endpoint, const struct session_request *request,
                       void (*changed)(void *context), void *context, struct error *err)
{
    int64_t now = clock_now();
    int socket = send_start(endpoint, request, err);
    if (socket < 0)
        return NULL;
    struct link *link = malloc(sizeof *link);
    if (link)
        *link = (struct link){.requested_at = now,
                              .heard_at = now,
                              .socket = socket,
                              .stop_socket = -1,
                              .endpoint = endpoint,
                              .changed = changed,
                              .context = context};
    int status = link ? uv_poll_init(loop, &link->poll, socket) : UV_ENOMEM;
    if (status != 0) {
        error_from_uv(err, status, "watching its diagnostics socket");
        close(socket);
        free(link);
        return NULL;
    }
    link->poll.data = link;
    watchdog_add(loop, socket);
    link_resume(link);
    return link;
}

void link_stop(struct link *link)
{
    if (link->stop_asked_at)
        return;
    link->stop_asked_at = clock_now();
    if (link->state == LINK_STREAMING)
        send_stop(link);
}

void link_cut(struct link *link)
{
    (void)shutdown(link->socket, SHUT_RD);
}

void link_pause(struct link *link)
{
    uv_poll_stop(&link->poll);
}

void link_resume(struct link *link)
{
    if (link->state != LINK_ENDED && !uv_is_active((uv_handle_t *)&link->poll))
        uv_poll_start(&link->poll, UV_READABLE, on_readable);
}

bool link_has_unread(const struct link *link)
{
    int size = 0;
    return ioctl(link->socket, FIONREAD, &size) == 0 && size > 0;
}

static void on_closed(uv_handle_t *poll)
{
    free(poll->data);
}

void link_close(struct link *link)
{
    if (!link)
        return;
    uv_close((uv_handle_t *)&link->poll, on_closed);
    watchdog_close(link->socket);
    if (link->stop_socket >= 0)
        close(link->stop_socket);
    buffer_free(&link->input);
}
