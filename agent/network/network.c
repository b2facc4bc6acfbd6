#include "network/network.h"
#include "base/array.h"
#include "base/json.h"
#include "base/units.h"
#include "os/file.h"
#include "os/worker_process.h"
#include <stdlib.h>

#define PROCESS_MEMORY (256 * MEGABYTE)
#define LINGER_MILLISECONDS 200 /* So that calls in a row share one process. */
#define READ_SIZE 16384

/* One run of the network process. */
struct child {
    uv_pipe_t pipe;
    struct network *network;
    struct worker_process *process;
    struct buffer input;
};

struct network {
    uv_timer_t timer; /* Acts on `failure`, or ends a process that has no call left. */
    struct child *child;
    struct network_call *calls;
    json_int_t last_number;
    struct error failure;
};

struct sending {
    uv_write_t request;
    struct buffer bytes;
};

static void free_child(uv_handle_t *pipe)
{
    struct child *child = CONTAINER_OF(pipe, struct child, pipe);
    buffer_free(&child->input);
    free(child);
}

static void end_child(struct network *network)
{
    if (!network->child)
        return;
    worker_process_release(network->child->process);
    uv_close((uv_handle_t *)&network->child->pipe, free_child);
    network->child = NULL;
}

static struct network_call **find(struct network *network, json_int_t number)
{
    struct network_call **link = &network->calls;
    while (*link && (*link)->number != number)
        link = &(*link)->next;
    return link;
}

static void take_out(struct network *network, struct network_call *call)
{
    *find(network, call->number) = call->next;
    call->number = 0;
}

static void settle(uv_timer_t *timer)
{
    struct network *network = CONTAINER_OF(timer, struct network, timer);
    struct error failure = network->failure;
    json_int_t last_failed = network->last_number;
    network->failure.cause = CAUSE_NONE;
    if (failure.cause || !network->calls)
        end_child(network);
    for (struct network_call *call; failure.cause && (call = network->calls) && call->number <= last_failed;) {
        take_out(network, call);
        call->done(call, NULL, &failure);
    }
}

static void settle_soon(struct network *network)
{
    uv_timer_start(&network->timer, settle, network->failure.cause ? 0 : LINGER_MILLISECONDS, 0);
}

void network_reset(struct network *network, const char *why)
{
    if (!network->failure.cause)
        error_set(&network->failure, CAUSE_FAILED, "%s", why);
    settle_soon(network);
}

static void on_ended(void *context, const char *how)
{
    struct error failure;
    error_set(&failure, CAUSE_FAILED, "the network process %s", how);
    network_reset(context, failure.message);
}

static void dispatch(struct network *network, const struct frame *frame)
{
    struct network_call *call = *find(network, json_count_of(frame->head, "call"));
    const json_t *reply = json_object_get(frame->head, "reply");
    if (!call)
        return;
    if (reply || json_object_get(frame->head, "error")) {
        struct error failure;
        error_set(&failure, CAUSE_FAILED, "%s", json_text_of(frame->head, "error"));
        take_out(network, call);
        settle_soon(network);
        call->done(call, reply, reply ? NULL : &failure);
    } else if (call->heard) {
        call->heard(call, frame);
    }
}

static void lend_room(uv_handle_t *pipe, size_t suggested, uv_buf_t *room)
{
    (void)suggested;
    char *data = (char *)buffer_reserve(&CONTAINER_OF(pipe, struct child, pipe)->input, READ_SIZE);
    *room = uv_buf_init(data, data ? READ_SIZE : 0);
}

static void on_read(uv_stream_t *pipe, ssize_t size, const uv_buf_t *room)
{
    (void)room;
    struct child *child = CONTAINER_OF(pipe, struct child, pipe);
    child->input.size += size > 0 ? (size_t)size : 0;
    struct frame frame;
    enum frame_result result = FRAME_UNFINISHED;
    while (!uv_is_closing((uv_handle_t *)pipe) && (result = frame_parse(&child->input, &frame)) == FRAME_WHOLE) {
        dispatch(child->network, &frame);
        json_decref(frame.head);
        buffer_consume(&child->input, frame.length);
    }
    if (result == FRAME_DAMAGED)
        network_reset(child->network, "the network process sent something that makes no sense");
    /* Otherwise it has ended, and on_ended will say how. */
    if (size < 0 || result == FRAME_DAMAGED)
        uv_read_stop(pipe);
}

static void on_sent(uv_write_t *request, int status)
{
    (void)status; /* It fails only when the process has ended. */
    buffer_free(&((struct sending *)request)->bytes);
    free(request);
}

static void send_frame(struct network *network, json_int_t call, json_t *head, const void *data, size_t size)
{
    struct buffer bytes = {0};
    frame_append(&bytes, call, head, data, size);
    struct sending *sending = network->child && !bytes.failed ? malloc(sizeof *sending) : NULL;
    uv_buf_t whole = uv_buf_init((char *)bytes.data, (unsigned)bytes.size);
    if (sending) {
        sending->bytes = bytes;
        if (uv_write(&sending->request, (uv_stream_t *)&network->child->pipe, &whole, 1, on_sent) == 0)
            return;
    }
    network_reset(network, sending ? "the network process has ended" : "out of memory");
    buffer_free(&bytes);
    free(sending);
}

/* What libcurl and OpenSSL read. */
static json_t *chosen_environment(void)
{
    static const char *const names[] = {"http_proxy", "https_proxy", "HTTPS_PROXY",   "all_proxy",   "ALL_PROXY",
                                        "no_proxy",   "NO_PROXY",    "SSL_CERT_FILE", "SSL_CERT_DIR"};
    json_t *variables = json_object();
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (getenv(names[i]))
            json_object_set_new(variables, names[i], json_repaired_string(getenv(names[i])));
    return json_pack("{so}", "environment", variables);
}

static bool start_child(struct network *network, struct error *err)
{
    struct child *child = network->child = calloc(1, sizeof *child);
    if (!child)
        return error_no_memory(err);
    child->network = network;
    uv_pipe_init(network->timer.loop, &child->pipe, false);
    struct worker_launch launch = {network->timer.loop, &child->pipe, PROCESS_MEMORY, network, on_ended};
    if (!worker_process_spawn_as(NETWORK_SUBCOMMAND, &launch, &child->process, err))
        return false;
    int status = uv_read_start((uv_stream_t *)&child->pipe, lend_room, on_read);
    send_frame(network, 0, chosen_environment(), NULL, 0);
    return !status || error_from_uv(err, status, "reading from the network process");
}

void network_call(struct network *network, struct network_call *call, json_t *request)
{
    call->number = ++network->last_number;
    call->next = NULL;
    *find(network, call->number) = call;
    struct error err;
    if (!network->child && !start_child(network, &err))
        network_reset(network, err.message);
    send_frame(network, call->number, request, NULL, 0);
}

void network_answer(struct network *network, struct network_call *call, const void *data, size_t size)
{
    send_frame(network, call->number, json_object(), data, size);
}

void network_cancel(struct network *network, struct network_call *call)
{
    if (!call->number)
        return;
    send_frame(network, call->number, json_pack("{sb}", "cancel", true), NULL, 0);
    take_out(network, call);
    settle_soon(network);
}

uint32_t network_process_id(const struct network *network)
{
    return network->child && network->child->process ? worker_process_id(network->child->process) : 0;
}

struct network *network_create(uv_loop_t *loop)
{
    struct network *network = calloc(1, sizeof *network);
    if (network)
        uv_timer_init(loop, &network->timer);
    return network;
}

static void free_network(uv_handle_t *timer)
{
    free(CONTAINER_OF(timer, struct network, timer));
}

void network_close(struct network *network)
{
    if (!network)
        return;
    end_child(network);
    uv_close((uv_handle_t *)&network->timer, free_network);
}
