#include "network/service.h"
#include "base/array.h"
#include "base/json.h"
#include "os/file.h"
#include "os/worker_process.h"
#include <stdlib.h>

#define READ_SIZE 16384

static const struct call_type {
    const char *name;
    bool (*prepare)(struct error *err);
    json_t *(*serve)(struct served_call *call, const json_t *request, struct error *err);
} types[] = {
    {"http", http_prepare, http_serve},
    {"follow", jetstream_prepare, jetstream_follow},
    {"publish", jetstream_prepare, jetstream_publish},
};

struct served_call {
    struct served_call *next;
    json_int_t number;
    const struct call_type *type;
    json_t *request;
    uv_thread_t thread;
    /* Under `state_lock`. */
    struct buffer answer;
    bool awaits_answer, is_cancelled, has_ended;
};

static uv_mutex_t pipe_lock, state_lock;
static uv_cond_t state_changed;
static struct served_call *calls; /* The main thread's. */

static void send_frame(json_int_t number, json_t *head, const void *data, size_t size)
{
    struct buffer bytes = {0};
    frame_append(&bytes, number, head, data, size);
    uv_mutex_lock(&pipe_lock);
    if (bytes.failed || !worker_pipe_write(bytes.data, bytes.size))
        _Exit(EXIT_FAILURE);
    uv_mutex_unlock(&pipe_lock);
    buffer_free(&bytes);
}

static void send_error(json_int_t number, const struct error *err)
{
    send_frame(number, json_pack("{so}", "error", json_repaired_string(err->message)), NULL, 0);
}

bool served_call_is_cancelled(struct served_call *call)
{
    uv_mutex_lock(&state_lock);
    bool is_cancelled = call->is_cancelled;
    uv_mutex_unlock(&state_lock);
    return is_cancelled;
}

bool served_call_tell(struct served_call *call, json_t *head, const void *data, size_t size)
{
    send_frame(call->number, head, data, size);
    return !served_call_is_cancelled(call);
}

const struct buffer *served_call_ask(struct served_call *call, json_t *head, const void *data, size_t size)
{
    uv_mutex_lock(&state_lock);
    call->awaits_answer = true;
    uv_mutex_unlock(&state_lock);
    send_frame(call->number, head, data, size);
    uv_mutex_lock(&state_lock);
    while (call->awaits_answer && !call->is_cancelled)
        uv_cond_wait(&state_changed, &state_lock);
    bool is_answered = !call->is_cancelled && !call->answer.failed;
    uv_mutex_unlock(&state_lock);
    return is_answered ? &call->answer : NULL;
}

static void run_call(void *context)
{
    struct served_call *call = context;
    struct error err;
    error_no_memory(&err);
    json_t *reply = call->type->serve(call, call->request, &err);
    if (reply)
        send_frame(call->number, json_pack("{so}", "reply", reply), NULL, 0);
    else
        send_error(call->number, &err);
    uv_mutex_lock(&state_lock);
    call->has_ended = true;
    uv_mutex_unlock(&state_lock);
}

/* The thread gets a copy of the request, since Jansson's objects are not for sharing. */
static bool open_call(const json_t *request, struct error *err)
{
    const struct call_type *type = types;
    while (type < types + COUNT_OF(types) && strcmp(type->name, json_text_of(request, "type")) != 0)
        type++;
    if (type == types + COUNT_OF(types))
        return error_set(err, CAUSE_FAILED, "the network process is of another version; start the agent again");
    if (!type->prepare(err))
        return false;
    struct served_call *call = malloc(sizeof *call);
    if (!call)
        return error_no_memory(err);
    *call = (struct served_call){calls, json_count_of(request, "call"), type, .request = json_deep_copy(request)};
    int status = call->request ? uv_thread_create(&call->thread, run_call, call) : UV_ENOMEM;
    if (!status) {
        calls = call;
        return true;
    }
    json_decref(call->request);
    free(call);
    return error_from_uv(err, status, "starting a thread in the network process");
}

/* Also clears away the calls that have ended. */
static void pass_on(const struct frame *frame)
{
    uv_mutex_lock(&state_lock);
    for (struct served_call **link = &calls, *call; (call = *link);) {
        if (call->number == json_count_of(frame->head, "call")) {
            call->is_cancelled |= json_object_get(frame->head, "cancel") != NULL;
            if (call->awaits_answer) {
                buffer_clear(&call->answer);
                buffer_append(&call->answer, frame->data, frame->size);
                call->awaits_answer = false;
            }
        }
        if (!call->has_ended) {
            link = &call->next;
            continue;
        }
        *link = call->next;
        uv_thread_join(&call->thread);
        json_decref(call->request);
        buffer_free(&call->answer);
        free(call);
    }
    uv_cond_broadcast(&state_changed);
    uv_mutex_unlock(&state_lock);
}

static void take_frame(const struct frame *frame, const struct error *refusal)
{
    const char *name;
    const json_t *value;
    json_object_foreach (json_object_get(frame->head, "environment"), name, value)
        uv_os_setenv(name, json_string_value(value));
    pass_on(frame);
    struct error err = *refusal;
    if (json_object_get(frame->head, "type") && (err.cause || !open_call(frame->head, &err)))
        send_error(json_count_of(frame->head, "call"), &err);
}

/* It ends with _Exit, since threads may still be inside the libraries that exit would tear down. */
void network_serve(void)
{
    struct error refusal = {0};
    worker_drop_privileges(&refusal);
    if (uv_mutex_init(&pipe_lock) || uv_mutex_init(&state_lock) || uv_cond_init(&state_changed))
        _Exit(EXIT_FAILURE);
    struct buffer input = {0};
    for (;;) {
        struct frame frame;
        enum frame_result result = frame_parse(&input, &frame);
        if (result == FRAME_WHOLE) {
            take_frame(&frame, &refusal);
            json_decref(frame.head);
            buffer_consume(&input, frame.length);
            continue;
        }
        uint8_t *room = result == FRAME_UNFINISHED ? buffer_reserve(&input, READ_SIZE) : NULL;
        size_t size = room ? worker_pipe_read(room, READ_SIZE) : 0;
        if (!size)
            _Exit(room ? EXIT_SUCCESS : EXIT_FAILURE);
        input.size += size;
    }
}
