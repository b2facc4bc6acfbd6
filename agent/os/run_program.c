#include "os/run_program.h"
#include "base/array.h"
#include "base/string_list.h"
#include "base/units.h"
#include "os/platform.h"
#include <uv.h>

#define READ_SIZE 4096

struct child {
    uv_process_t process;
    uv_timer_t timer;
    uv_pipe_t pipe;
    struct program_end *end;
    atomic_int *pid;
};

static void close_child(struct child *child)
{
    uv_close((uv_handle_t *)&child->process, NULL);
    uv_close((uv_handle_t *)&child->timer, NULL);
}

static void on_ended(uv_process_t *process, int64_t status, int signal)
{
    struct child *child = CONTAINER_OF(process, struct child, process);
    child->end->status = signal ? 128 + signal : status;
    child->end->signal = signal;
    if (child->pid)
        *child->pid = 0;
    close_child(child);
}

static void on_timeout(uv_timer_t *timer)
{
    struct child *child = CONTAINER_OF(timer, struct child, timer);
    child->end->timed_out = true;
    uv_kill(-child->process.pid, SIGKILL);
    uv_process_kill(&child->process, SIGKILL);
}

static void lend_room(uv_handle_t *pipe, size_t suggested, uv_buf_t *room)
{
    (void)suggested;
    char *data = (char *)buffer_reserve(pipe->data, READ_SIZE);
    *room = uv_buf_init(data, data ? READ_SIZE : 0);
}

static void on_output(uv_stream_t *pipe, ssize_t size, const uv_buf_t *room)
{
    (void)room;
    if (size >= 0)
        ((struct buffer *)pipe->data)->size += (size_t)size;
    else
        uv_close((uv_handle_t *)pipe, NULL);
}

static bool is_among(const char *name, char *const *variables)
{
    for (size_t length = strlen(name); *variables; variables++)
        if (strncmp(*variables, name, length) == 0 && (*variables)[length] == '=')
            return true;
    return false;
}

static bool make_environment(char *const *variables, struct string_list *out)
{
    uv_env_item_t *own;
    int count;
    if (uv_os_environ(&own, &count) != 0)
        return false;
    bool ok = true;
    for (int i = 0; ok && i < count; i++)
        ok = is_among(own[i].name, variables) || string_list_addf(out, "%s=%s", own[i].name, own[i].value);
    uv_os_free_environ(own, count);
    while (ok && *variables)
        ok = string_list_add(out, *variables++);
    return ok;
}

static bool run(const struct program *program, char **environment, struct program_end *end, struct error *err)
{
    uv_loop_t loop;
    int result = uv_loop_init(&loop);
    if (result != 0)
        return error_from_uv(err, result, "could not start %s", program->arguments[0]);
    uv_stdio_container_t to_error = {.flags = UV_INHERIT_FD, .data.fd = 2}, nowhere = {.flags = UV_IGNORE};
    uv_stdio_container_t streams[] = {nowhere, program->shows_output ? to_error : nowhere, to_error};
    /* On Windows a detached process has no console, and PowerShell then ends with status 0 having run nothing. */
    bool has_own_group = program->timeout && this_platform != PLATFORM_WINDOWS;
    uv_process_options_t options = {
        .exit_cb = on_ended,
        .file = program->arguments[0],
        .args = (char **)program->arguments,
        .env = environment,
        .flags = UV_PROCESS_WINDOWS_HIDE | (has_own_group ? UV_PROCESS_DETACHED : 0),
        .stdio_count = COUNT_OF(streams),
        .stdio = streams,
    };
    struct child child = {.end = end, .pid = program->pid};
    uv_timer_init(&loop, &child.timer);
    uv_pipe_init(&loop, &child.pipe, false);
    child.pipe.data = program->output ? program->output : program->errors;
    if (child.pipe.data) {
        streams[2] = nowhere;
        streams[program->output ? 1 : 2] =
            (uv_stdio_container_t){UV_CREATE_PIPE | UV_WRITABLE_PIPE, {(uv_stream_t *)&child.pipe}};
    }
    result = uv_spawn(&loop, &child.process, &options);
    if (result == 0 && program->pid)
        *program->pid = child.process.pid;
    if (result == 0 && program->yields)
        uv_os_setpriority(child.process.pid, UV_PRIORITY_BELOW_NORMAL);
    if (result != 0 || !child.pipe.data || uv_read_start((uv_stream_t *)&child.pipe, lend_room, on_output) != 0)
        uv_close((uv_handle_t *)&child.pipe, NULL);
    uv_update_time(&loop);
    if (result != 0)
        close_child(&child);
    else if (program->timeout)
        uv_timer_start(&child.timer, on_timeout, (uint64_t)(program->timeout / MILLISECOND), 0);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    return result == 0 || error_from_uv(err, result, "could not start %s", program->arguments[0]);
}

bool run_program(const struct program *program, struct program_end *end, struct error *err)
{
    *end = (struct program_end){0};
    struct string_list environment = {0};
    bool ok = (!program->variables || make_environment(program->variables, &environment) || error_no_memory(err)) &&
              run(program, environment.items, end, err);
    string_list_free(&environment);
    return ok;
}
