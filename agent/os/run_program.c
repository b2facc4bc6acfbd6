#include "os/run_program.h"
#include "os/file.h"
#include <uv.h>

static void on_exit_of(uv_process_t *process, int64_t status, int signal)
{
    *(int64_t *)process->data = signal ? 128 + signal : status;
    uv_close((uv_handle_t *)process, NULL);
}

bool run_program(char *const *arguments, int64_t *status, struct error *err)
{
    uv_loop_t loop;
    int result = uv_loop_init(&loop);
    if (result != 0)
        return error_from_uv(err, result, "running %s", arguments[0]);
    uv_stdio_container_t streams[] = {
        {.flags = UV_IGNORE}, {.flags = UV_IGNORE}, {.flags = UV_INHERIT_FD, .data.fd = 2}};
    uv_process_options_t options = {
        .exit_cb = on_exit_of, .file = arguments[0], .args = (char **)arguments, .stdio_count = 3, .stdio = streams};
    uv_process_t process = {.data = status};
    result = uv_spawn(&loop, &process, &options);
    if (result != 0)
        uv_close((uv_handle_t *)&process, NULL);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    return result == 0 || error_from_uv(err, result, "running %s", arguments[0]);
}
