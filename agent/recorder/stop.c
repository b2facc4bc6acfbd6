/* The orderly end: the last events, then the rules, the pending snapshots, the sessions and the hooks. */
#include "base/array.h"
#include "base/log.h"
#include "os/clock.h"
#include "os/service.h"
#include "recorder/agent_log.h"
#include "recorder/control_server.h"
#include "recorder/hooks.h"
#include "recorder/incidents.h"
#include "recorder/lifecycle.h"
#include "recorder/losses.h"
#include "recorder/rule_set.h"
#include "session/command.h"
#include "source/sources.h"

#define PHASE_MILLISECONDS 5

static void enter(struct run *run, enum run_phase phase)
{
    run->phase = phase;
    run->phase_deadline = clock_now() + run->recorder.settings->snapshots.timeout;
}

static void on_sessions_removed(void *context)
{
    enter(context, PHASE_AWAITING_HOOKS);
}

static void remove_sessions(struct run *run)
{
    struct recorder *recorder = &run->recorder;
    enter(run, PHASE_REMOVING_SESSIONS);
    recorder->is_closing = true;
    uv_prepare_stop(&run->before_waiting);
    uv_timer_stop(&run->chore_timer);
    session_set_stop(&recorder->sessions, on_sessions_removed, run);
}

static void announce_recording(struct run *run)
{
    enter(run, PHASE_RECORDING);
    uv_timer_stop(&run->phase_timer);
    control_server_answer(run->control);
    service_report_ready(run->service);
}

static void check_phase(uv_timer_t *timer)
{
    struct run *run = CONTAINER_OF(timer, struct run, phase_timer);
    struct recorder *recorder = &run->recorder;
    bool is_overdue = clock_now() > run->phase_deadline;
    if (run->phase == PHASE_SETTLING && session_set_is_settled(&recorder->sessions))
        announce_recording(run);
    if (run->phase == PHASE_AWAITING_COMMAND && is_overdue)
        recorder_stop(recorder, "the command was asked to end, and goes on running");
    if (run->phase == PHASE_AWAITING_EXITS && rule_set_is_idle(recorder->rules) &&
        (is_overdue || !sources_are_pending(recorder->sources))) {
        enter(run, PHASE_FINISHING_RULES);
        rule_set_finish(recorder->rules);
    }
    if (run->phase == PHASE_FINISHING_RULES && rule_set_is_idle(recorder->rules)) {
        enter(run, PHASE_FINISHING_SNAPSHOTS);
        incidents_hurry(recorder->incidents, run->is_impatient ? 0 : run->phase_deadline);
    }
    if (run->phase == PHASE_FINISHING_SNAPSHOTS && incidents_are_idle(recorder->incidents))
        remove_sessions(run);
    if (run->phase == PHASE_AWAITING_HOOKS && hooks_are_idle(recorder->hooks)) {
        if (!run->command_has_ended && incidents_failures(recorder->incidents) > run->failures_before_stop)
            run->status = 1;
        enter(run, PHASE_ENDED);
        uv_stop(&recorder->loop);
    }
}

void run_watch_phase(struct run *run)
{
    uv_timer_start(&run->phase_timer, check_phase, 0, PHASE_MILLISECONDS);
}

void recorder_stop(struct recorder *recorder, const char *why)
{
    struct run *run = CONTAINER_OF(recorder, struct run, recorder);
    if (recorder->is_stopping)
        return;
    log_info("stopping: %s", why);
    recorder->is_stopping = true;
    run->failures_before_stop = incidents_failures(recorder->incidents);
    service_report_stopping(run->service);
    control_server_answer(run->control);
    enter(run, PHASE_AWAITING_EXITS);
    run_watch_phase(run);
}

void run_on_stop_signal(void *context, int signal, bool reached_command)
{
    struct run *run = context;
    struct command *command = run->command_has_ended ? NULL : run->recorder.host.command;
    if (run->recorder.is_stopping) {
        log_info("already stopping; pending snapshots are being saved");
        run->is_impatient = true;
        if (run->phase == PHASE_FINISHING_SNAPSHOTS)
            incidents_hurry(run->recorder.incidents, 0);
    } else if (command && run->phase < PHASE_AWAITING_COMMAND) {
        if (!reached_command)
            command_signal(command, signal);
        control_server_answer(run->control);
        enter(run, PHASE_AWAITING_COMMAND);
        run_watch_phase(run);
    } else {
        recorder_stop(&run->recorder, signal == SIGINT ? "interrupted" : "asked to end");
    }
}

void run_release(struct run *run)
{
    struct recorder *recorder = &run->recorder;
    recorder->is_stopping = true;
    if (run->phase < PHASE_REMOVING_SESSIONS)
        remove_sessions(run);
    while (run->phase == PHASE_REMOVING_SESSIONS || (recorder->hooks && !hooks_are_idle(recorder->hooks)))
        uv_run(&recorder->loop, UV_RUN_ONCE);

    router_free(recorder->router);
    recorder->router = NULL;
    rule_set_close(recorder->rules);
    sources_close(recorder->sources);
    command_close(recorder->host.command);
    targets_close(recorder->host.targets);
    incidents_close(recorder->incidents);
    losses_close(recorder->losses);
    hooks_close(recorder->hooks);
    control_server_close(run->control);
    service_detach(run->service);
    uv_close((uv_handle_t *)&run->phase_timer, NULL);
    uv_close((uv_handle_t *)&run->chore_timer, NULL);
    uv_close((uv_handle_t *)&run->before_waiting, NULL);
    uv_run(&recorder->loop, UV_RUN_DEFAULT);
    uv_loop_close(&recorder->loop);

    agent_log_close(run->log);
    file_close(&run->lock);
    builder_free(&recorder->builder);
    needs_free(&recorder->needs);
}
