#include "control/client.h"
#include "base/array.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "control/wire.h"
#include "os/channel.h"
#include "os/clock.h"
#include "os/file.h"
#include <stdlib.h>

#define READ_SIZE ((size_t)64 * 1024)
#define PATIENCE MINUTE

struct control_client {
    uv_loop_t loop;
    uv_pipe_t pipe;
    uv_timer_t timer;
    struct message_lines input;
    int read_status, write_status;
    bool is_patient;
};

bool control_connect(const char *agent_dir, struct control_client **out, struct error *err)
{
    struct control_client *client = calloc(1, sizeof *client);
    int status = client ? uv_loop_init(&client->loop) : UV_ENOMEM;
    if (status) {
        free(client);
        return error_from_uv(err, status, "preparing to reach the agent");
    }
    uv_pipe_init(&client->loop, &client->pipe, 0);
    uv_timer_init(&client->loop, &client->timer);
    if (!channel_connect(&client->pipe, agent_dir, err)) {
        control_disconnect(client);
        return false;
    }
    *out = client;
    return true;
}

void control_disconnect(struct control_client *client)
{
    if (!client)
        return;
    uv_close((uv_handle_t *)&client->pipe, NULL);
    uv_close((uv_handle_t *)&client->timer, NULL);
    uv_run(&client->loop, UV_RUN_DEFAULT);
    uv_loop_close(&client->loop);
    buffer_free(&client->input.bytes);
    free(client);
}

static bool agent_is_gone(struct error *err)
{
    return error_set(err, CAUSE_NO_AGENT,
                     "the agent ended before it answered; its log, agent.log in its folder, may say why");
}

static void on_written(uv_write_t *request, int status)
{
    CONTAINER_OF(request->handle, struct control_client, pipe)->write_status = status;
}

bool control_send_bytes(struct control_client *client, const void *bytes, size_t size, struct error *err)
{
    uv_write_t request;
    uv_buf_t part = uv_buf_init((char *)bytes, (unsigned)size);
    client->write_status = uv_write(&request, (uv_stream_t *)&client->pipe, &part, 1, on_written);
    uv_run(&client->loop, UV_RUN_DEFAULT);
    return client->write_status == 0 || agent_is_gone(err);
}

bool control_send(struct control_client *client, json_t *request, struct error *err)
{
    struct buffer line = {0};
    client->is_patient = json_is_true(json_object_get(request, "patient"));
    control_encode(&line, request);
    json_decref(request);
    bool ok = line.failed ? error_no_memory(err) : control_send_bytes(client, line.data, line.size, err);
    buffer_free(&line);
    return ok;
}

static void lend_room(uv_handle_t *pipe, size_t suggested, uv_buf_t *room)
{
    (void)suggested;
    char *at = (char *)buffer_reserve(&CONTAINER_OF(pipe, struct control_client, pipe)->input.bytes, READ_SIZE);
    *room = uv_buf_init(at, at ? READ_SIZE : 0);
}

static void stop_waiting(struct control_client *client, int status)
{
    client->read_status = status;
    uv_read_stop((uv_stream_t *)&client->pipe);
    uv_timer_stop(&client->timer);
}

static void on_read(uv_stream_t *pipe, ssize_t count, const uv_buf_t *room)
{
    (void)room;
    struct control_client *client = CONTAINER_OF(pipe, struct control_client, pipe);
    client->input.bytes.size += count > 0 ? (size_t)count : 0;
    if (count)
        stop_waiting(client, count > 0 ? 0 : (int)count);
}

static void on_deadline(uv_timer_t *timer)
{
    stop_waiting(CONTAINER_OF(timer, struct control_client, timer), UV_ETIMEDOUT);
}

static bool read_more(struct control_client *client, int64_t deadline, struct error *err)
{
    if (message_lines_pending(&client->input) > CONTROL_MAX_REPLY)
        return error_set(err, CAUSE_DAMAGED, "the agent's answer is too long");
    client->read_status =
        clock_now() < deadline ? uv_read_start((uv_stream_t *)&client->pipe, lend_room, on_read) : UV_ETIMEDOUT;
    uv_update_time(&client->loop);
    if (client->read_status == 0 && deadline != TIME_NEVER)
        uv_timer_start(&client->timer, on_deadline, clock_milliseconds_until(deadline), 0);
    uv_run(&client->loop, UV_RUN_DEFAULT);
    if (client->read_status == UV_ETIMEDOUT)
        return error_set(err, CAUSE_TIMEOUT, "the agent does not answer; it may be stopped, or stuck on its disk");
    return client->read_status == 0 || agent_is_gone(err);
}

const char *control_receive_line(struct control_client *client, int64_t deadline, size_t *size, struct error *err)
{
    const char *line;
    while (!(line = message_lines_next(&client->input, size)))
        if (!read_more(client, deadline, err))
            return NULL;
    return line;
}

json_t *control_receive(struct control_client *client, struct error *err)
{
    size_t size;
    const char *line =
        control_receive_line(client, client->is_patient ? TIME_NEVER : clock_now() + PATIENCE, &size, err);
    json_t *reply = line ? control_decode(line, size, err) : NULL;
    if (reply && !control_check_reply(reply, err)) {
        json_decref(reply);
        return NULL;
    }
    return reply;
}

json_t *control_ask(const char *agent_dir, json_t *request, struct error *err)
{
    struct control_client *client = NULL;
    if (!control_connect(agent_dir, &client, err)) {
        json_decref(request);
        return NULL;
    }
    json_t *reply = control_send(client, request, err) ? control_receive(client, err) : NULL;
    control_disconnect(client);
    return reply;
}
