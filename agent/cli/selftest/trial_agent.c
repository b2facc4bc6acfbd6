#include "cli/selftest/trial_agent.h"

#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "control/client.h"
#include "os/clock.h"
#include "os/file.h"
#include "snapshot/store.h"
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

#define PATIENCE (90 * SECOND)
#define POLL_MILLISECONDS 20

static void on_exit_of_agent(uv_process_t *process, int64_t status, int signal)
{
    struct trial_agent *agent = CONTAINER_OF(process, struct trial_agent, process);
    agent->is_running = false;
    agent->exit_status = signal ? 128 + signal : status;
}

static bool explain_by_log(const struct trial_agent *agent, const char *what, struct error *err)
{
    struct buffer log = {0};
    file_read_whole(agent->log_path, MEGABYTE, &log, NULL);
    while (log.size && log.data[log.size - 1] == '\n')
        log.size--;
    const char *text = buffer_text(&log), *last_line = strrchr(text, '\n');
    error_set(err, CAUSE_FAILED, "%s; it last said: %s", what, last_line ? last_line + 1 : text);
    buffer_free(&log);
    return false;
}

/* One turn of a wait. False when there is no use in waiting on. */
static bool pause_for(struct trial_agent *agent, int64_t deadline, const char *timed_out, struct error *err)
{
    uv_sleep(POLL_MILLISECONDS);
    uv_run(&agent->loop, UV_RUN_NOWAIT);
    if (!agent->is_running)
        return explain_by_log(agent, "the agent ended", err);
    return clock_now() < deadline || explain_by_log(agent, timed_out, err);
}

static bool make_arguments(const struct trial_agent *agent, const char *rule, struct string_list *line,
                           struct error *err)
{
    static const char *const settings[] = {
        "kernel.size=" SELFTEST_RING_SIZE, "user.size=" SELFTEST_RING_SIZE, "kernel.events=process",
        "snapshots.after=200ms",           "snapshots.min_free=0",
    };
    char *program = path_of_program(err);
    if (!program)
        return false;
    bool made = string_list_add(line, program) && string_list_add(line, "run") &&
                string_list_addf(line, "--dir=%s", agent->dir) &&
                string_list_addf(line, "--pid=%" PRIu32, (uint32_t)uv_os_getpid()) && string_list_add(line, "-e") &&
                string_list_add(line, rule);
    for (size_t i = 0; made && i < COUNT_OF(settings); i++)
        made = string_list_add(line, "-s") && string_list_add(line, settings[i]);
    free(program);
    return made || error_no_memory(err);
}

static bool spawn(struct trial_agent *agent, char **arguments, struct error *err)
{
    struct file log;
    if (!file_open(agent->log_path, FILE_MODE_REPLACE, &log, err))
        return false;
    uv_stdio_container_t streams[] = {
        {.flags = UV_IGNORE}, {.flags = UV_IGNORE}, {.flags = UV_INHERIT_FD, .data.fd = log.descriptor}};
    /* Detached, so that if the selftest is killed the agent sees its target end, and stops its sessions. */
    uv_process_options_t options = {.exit_cb = on_exit_of_agent,
                                    .file = arguments[0],
                                    .args = arguments,
                                    .flags = UV_PROCESS_DETACHED,
                                    .stdio_count = COUNT_OF(streams),
                                    .stdio = streams};
    int status = uv_loop_init(&agent->loop);
    agent->has_loop = status == 0;
    if (agent->has_loop)
        status = uv_spawn(&agent->loop, &agent->process, &options);
    agent->is_running = status == 0;
    file_close(&log);
    return agent->is_running || error_from_uv(err, status, "starting %s", arguments[0]);
}

json_t *trial_agent_status(struct trial_agent *agent, struct error *err)
{
    return control_ask(agent->dir, json_pack("{ss}", "command", "status"), err);
}

bool trial_agent_start(struct trial_agent *agent, const char *folder, const char *name, const char *rule,
                       struct error *err)
{
    agent->dir = path_join(folder, name);
    agent->log_path = agent->dir ? text_format("%s.log", agent->dir) : NULL;
    if (!agent->log_path)
        return error_no_memory(err);
    struct string_list line = {0};
    bool is_starting = make_arguments(agent, rule, &line, err) && spawn(agent, line.items, err);
    string_list_free(&line);
    json_t *status = NULL;
    for (int64_t deadline = clock_now() + PATIENCE; is_starting && !(status = trial_agent_status(agent, NULL));)
        is_starting = pause_for(agent, deadline, "the agent did not begin to record", err);
    json_decref(status);
    return is_starting;
}

char *trial_agent_await_snapshot(struct trial_agent *agent, struct error *err)
{
    struct string_list ids = {0};
    int64_t deadline = clock_now() + PATIENCE;
    while (snapshot_list(agent->dir, &ids, err) && !ids.count && pause_for(agent, deadline, "no snapshot came", err))
        continue;
    char *snapshots = ids.count ? path_join(agent->dir, SNAPSHOT_FOLDER) : NULL;
    char *folder = snapshots ? path_join(snapshots, ids.items[0]) : NULL;
    if (ids.count && !folder)
        error_no_memory(err);
    free(snapshots);
    string_list_free(&ids);
    return folder;
}

bool trial_agent_stop(struct trial_agent *agent, struct error *err)
{
    json_decref(control_ask(agent->dir, json_pack("{ss}", "command", "stop"), NULL));
    for (int64_t deadline = clock_now() + PATIENCE; pause_for(agent, deadline, "the agent did not stop", err);)
        continue;
    return !agent->is_running && agent->exit_status == 0;
}

void trial_agent_close(struct trial_agent *agent)
{
    if (agent->is_running && !trial_agent_stop(agent, NULL) && agent->is_running)
        uv_process_kill(&agent->process, SIGTERM);
    if (agent->has_loop) {
        uv_close((uv_handle_t *)&agent->process, NULL);
        uv_run(&agent->loop, UV_RUN_DEFAULT);
        uv_loop_close(&agent->loop);
    }
    free(agent->dir);
    free(agent->log_path);
}
