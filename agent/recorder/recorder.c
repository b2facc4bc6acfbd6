/* Builds the agent up in order, wires its parts together, and takes them down. All that can be refused is, before a
 * session starts. The end goes: the last events, the rules, the pending snapshots, the sessions and the hooks. */
#include "recorder/recorder.h"
#include "base/array.h"
#include "base/log.h"
#include "base/timestamp.h"
#include "builtin/causes.h"
#include "control/host.h"
#include "control/requests.h"
#include "control/status.h"
#include "event/builder.h"
#include "event/own.h"
#include "os/clock.h"
#include "os/service.h"
#include "recorder/agent_folder.h"
#include "recorder/agent_log.h"
#include "session/command.h"
#include "session/stderr_watch.h"

#define CHORE_PERIOD (10 * SECOND)
#define PHASE_MILLISECONDS 5
/* COMMAND starts after this long even if the agent is stuck, or is still saving a dead agent's history. */
#define LONGEST_HOLD (10 * SECOND)

enum phase {
    PHASE_SETTLING, /* The first attachments are under way; commands wait. */
    PHASE_RECORDING,
    PHASE_AWAITING_EXITS,
    PHASE_FINISHING_RULES,
    PHASE_FINISHING_SNAPSHOTS,
    PHASE_REMOVING_SESSIONS,
    PHASE_AWAITING_HOOKS,
    PHASE_ENDED,
};

struct recorder {
    struct control_host parts; /* First, so that one pointer serves as every callback's context. */
    const struct recorder_options *options;
    uv_loop_t loop;
    uv_timer_t phase_timer, chore_timer;
    uv_prepare_t before_waiting;
    struct needs needs;
    struct event_builder builder; /* For marks and notes. */
    struct tap_listener process_listener;

    struct file lock;
    struct folder_watch *folder_watch;
    struct agent_log *log;
    struct control_server *control;
    struct service *service;

    enum phase phase;
    int64_t phase_deadline;
    bool is_publishing;
    bool has_progressed; /* The scripts are polled before the loop next waits. */
    bool has_scanned, command_has_ended, folder_is_gone;
    bool is_impatient; /* No `after` is waited for: the target has ended, or the user has asked twice. */
    uint64_t failures_before_stop;
    struct recorder_outcome outcome;
};

/* Phases. */

static void enter(struct recorder *recorder, enum phase phase)
{
    recorder->phase = phase;
    recorder->phase_deadline = clock_now() + recorder->parts.settings->snapshots.timeout;
}

static void on_sessions_removed(void *context)
{
    struct fleet *fleet = incidents_fleet(((struct control_host *)context)->incidents);
    if (fleet)
        fleet_leave(fleet);
    enter(context, PHASE_AWAITING_HOOKS);
}

static void remove_sessions(struct recorder *recorder)
{
    enter(recorder, PHASE_REMOVING_SESSIONS);
    recorder->parts.is_closing = true;
    uv_prepare_stop(&recorder->before_waiting);
    uv_timer_stop(&recorder->chore_timer);
    folder_watch_close(recorder->folder_watch);
    session_set_stop(&recorder->parts.sessions, on_sessions_removed, recorder);
}

static void announce_recording(struct recorder *recorder)
{
    enter(recorder, PHASE_RECORDING);
    uv_timer_stop(&recorder->phase_timer);
    control_server_answer(recorder->control);
    service_report_ready(recorder->service);
}

static bool snapshots_are_finished(struct control_host *parts)
{
    if (!incidents_abandon_if_stuck(parts->incidents))
        return incidents_are_idle(parts->incidents);
    parts->session_host.leaves_history = true;
    return true;
}

static void stop(struct control_host *parts, const char *why);

static void check_phase(uv_timer_t *timer)
{
    struct recorder *recorder = CONTAINER_OF(timer, struct recorder, phase_timer);
    struct control_host *parts = &recorder->parts;
    bool is_overdue = clock_now() > recorder->phase_deadline;
    if (recorder->phase == PHASE_SETTLING && session_set_is_settled(&parts->sessions))
        announce_recording(recorder);
    if (recorder->phase == PHASE_AWAITING_EXITS && script_set_is_idle(parts->scripts) &&
        (is_overdue || !sources_are_pending(parts->sources))) {
        enter(recorder, PHASE_FINISHING_RULES);
        script_set_finish(parts->scripts);
    }
    if (recorder->phase == PHASE_FINISHING_RULES && script_set_is_idle(parts->scripts)) {
        enter(recorder, PHASE_FINISHING_SNAPSHOTS);
        incidents_hurry(parts->incidents, recorder->is_impatient ? 0 : recorder->phase_deadline);
    }
    if (recorder->phase == PHASE_FINISHING_SNAPSHOTS && snapshots_are_finished(parts))
        remove_sessions(recorder);
    if (recorder->phase == PHASE_AWAITING_HOOKS && !incidents_have_hooks_running(parts->incidents)) {
        bool has_failed =
            recorder->folder_is_gone || incidents_failures(parts->incidents) > recorder->failures_before_stop;
        if (has_failed && !recorder->command_has_ended)
            recorder->outcome.status = 1;
        enter(recorder, PHASE_ENDED);
        uv_stop(&recorder->loop);
    }
}

static void watch_phase(struct recorder *recorder, enum phase phase)
{
    enter(recorder, phase);
    uv_timer_start(&recorder->phase_timer, check_phase, 0, PHASE_MILLISECONDS);
}

static void stop(struct control_host *parts, const char *why)
{
    struct recorder *recorder = (struct recorder *)parts;
    if (recorder->phase >= PHASE_AWAITING_EXITS)
        return;
    log_info("stopping: %s", why);
    recorder->failures_before_stop = incidents_failures(parts->incidents);
    script_set_refuse_reloads(parts->scripts);
    service_report_stopping(recorder->service);
    control_server_answer(recorder->control);
    watch_phase(recorder, PHASE_AWAITING_EXITS);
}

static void lose_patience(struct recorder *recorder)
{
    recorder->is_impatient = true;
    if (recorder->phase == PHASE_FINISHING_SNAPSHOTS)
        incidents_hurry(recorder->parts.incidents, 0);
}

/* With a COMMAND the request is that program's, and its shutdown is recorded however long it takes. */
static void on_stop_signal(void *context, int signal, bool reached_command)
{
    struct recorder *recorder = context;
    struct command *command = recorder->command_has_ended ? NULL : recorder->parts.session_host.command;
    if (recorder->phase >= PHASE_AWAITING_EXITS) {
        log_info("already stopping; pending snapshots are being saved");
        lose_patience(recorder);
    } else if (!command) {
        stop(&recorder->parts, signal == SIGINT ? "interrupted" : "asked to end");
    } else if (!reached_command) {
        command_signal(command, signal);
    }
}

/* Another agent may have the folder by now, so nothing in it is removed. */
static void on_folder_gone(void *context, const char *path)
{
    struct recorder *recorder = context;
    log_error("%s was removed or replaced, and the agent cannot work without it. Start the agent again, and keep "
              "clean-up jobs away from its folder",
              path);
    recorder->folder_is_gone = recorder->is_impatient = recorder->parts.session_host.leaves_history = true;
    stop(&recorder->parts, "its files are gone");
}

static void do_chores(uv_timer_t *timer)
{
    struct recorder *recorder = CONTAINER_OF(timer, struct recorder, chore_timer);
    int64_t duration = recorder->options->duration;
    int64_t duration_left = duration ? recorder->parts.started + duration - clock_now() : TIME_NEVER;
    int64_t date_left = recorder->parts.settings->agent.until - clock_wall();
    router_sweep(recorder->parts.router);
    if (duration_left <= 0 || date_left <= 0) {
        stop(&recorder->parts, duration_left <= 0 ? "the time given with --for is over" : "agent.until has come");
        return;
    }
    int64_t pause = LESSER(LESSER(duration_left, date_left), CHORE_PERIOD);
    uv_timer_start(timer, do_chores, (uint64_t)(pause / MILLISECOND) + 1, 0);
}

/* The agent's own events. */

static void publish(struct control_host *parts, const struct event *event)
{
    struct recorder *recorder = (struct recorder *)parts;
    if (parts->is_closing)
        return;
    recorder->is_publishing = true;
    session_set_record(&parts->sessions, event);
    router_publish(parts->router, event);
    recorder->is_publishing = false;
    recorder->has_progressed = true;
}

/* flightrec/NAME with a `text` field, and a `script` field unless that is NULL. */
static void publish_text(struct recorder *recorder, const char *name, const char *text, const char *script)
{
    struct error err;
    builder_begin(&recorder->builder, OWN_PROVIDER, name);
    builder_text(&recorder->builder, "text", text);
    if (script)
        builder_text(&recorder->builder, "script", script);
    const struct event *event = builder_finish(&recorder->builder, clock_now(), &err);
    if (event)
        publish(&recorder->parts, event);
    else
        log_error("recording a %s: %s", name, err.message);
}

static void mark(struct control_host *parts, const char *text)
{
    publish_text((struct recorder *)parts, OWN_MARK, text, NULL);
}

static void publish_loss(void *context, struct event *event)
{
    struct control_host *parts = context;
    const struct process_info *process = targets_find(parts->session_host.targets, event->pid);
    event->time = GREATER(event->time, parts->started);
    event->process = process ? process->name : NULL;
    publish(parts, event);
}

/* For the sessions. */

static struct recorder *recorder_of(struct session_host *host)
{
    return CONTAINER_OF(host, struct recorder, parts.session_host);
}

static void record_losses(struct session_host *host)
{
    loss_reports_flush(recorder_of(host)->parts.losses);
}

static void on_lost(struct session_host *host, const struct loss *loss)
{
    loss_reports_add(recorder_of(host)->parts.losses, loss, NULL, !recorder_of(host)->is_publishing);
}

static void note_cost(struct session_host *host, enum record_kind kind, uint32_t pid, int64_t cpu_time)
{
    budget_charge(recorder_of(host)->parts.budget, kind, pid, cpu_time);
}

static void on_progressed(struct session_host *host)
{
    recorder_of(host)->has_progressed = true;
}

static void before_waiting(uv_prepare_t *handle)
{
    struct recorder *recorder = CONTAINER_OF(handle, struct recorder, before_waiting);
    struct control_host *parts = &recorder->parts;
    sources_advance(parts->sources, session_set_progress(&parts->sessions, SESSION_BIT(SESSION_KERNEL)).proven);
    if (recorder->has_progressed) {
        recorder->has_progressed = false;
        script_set_poll(parts->scripts);
    }
}

/* For the scripts. */

static const char *on_fired(void *context, const struct firing *firing)
{
    struct control_host *parts = context;
    /* A start may fail after the rules have begun. */
    return parts->is_closing ? "stopping" : incidents_fire(parts->incidents, firing);
}

static void on_noted(void *context, const struct script_source *script, const char *text)
{
    log_info("%s: %s", script->stem, text);
    publish_text(context, OWN_NOTE, text, script->stem);
}

static void on_dropped(void *context, const struct script_source *script, const struct loss *loss)
{
    loss_reports_add(((struct control_host *)context)->losses, loss, script->stem, false);
}

static struct progress ask_progress(void *context, unsigned sessions)
{
    return session_set_progress(&((struct control_host *)context)->sessions, sessions);
}

static void ask_barrier(void *context, unsigned sessions, int64_t time)
{
    session_set_barrier(&((struct control_host *)context)->sessions, sessions, time);
}

static bool complete_needs(void *context, struct needs *needs, struct error *err)
{
    struct control_host *parts = context;
    struct session_plan plan = parts->session_host.plan;
    plan.needs = needs;
    needs->paused = budget_paused(parts->budget);
    if (!settings_add_needs(plan.settings, needs, err) || !leases_add_needs(parts->leases, needs, err))
        return false;
    needs->causes &= ~needs->paused;
    return causes_add_needs(needs, err) && session_plan_check(&plan, err);
}

static void swap_needs(void *context, struct needs *needs, struct string_list *failures)
{
    struct recorder *recorder = context;
    struct needs former = recorder->needs;
    recorder->needs = *needs;
    *needs = former;
    struct error err;
    if (!session_set_reconfigure(&recorder->parts.sessions, &err))
        string_list_add(failures, err.message);
    if (!sources_configure(recorder->parts.sources, &recorder->needs, &err))
        string_list_add(failures, err.message);
}

static void refresh_needs(void *context)
{
    struct control_host *parts = context;
    struct string_list failures = {0};
    if (!parts->is_closing)
        script_set_refresh_needs(parts->scripts, &failures);
    for (size_t i = 0; i < failures.count; i++)
        log_error("%s", failures.items[i]);
    string_list_free(&failures);
}

static void on_budget_changed(void *context, const char *sentence)
{
    log_warning("%s", sentence);
    publish_text(context, OWN_NOTE, sentence, "causes.budget");
    refresh_needs(context);
}

static void on_record(void *context, const char *rule, const struct needs *extra, int64_t duration)
{
    struct error note;
    error_set(&note, CAUSE_NONE, "recording more for %s", duration_text(duration).text);
    if (!leases_take(((struct control_host *)context)->leases, rule, extra, duration))
        return;
    log_info("%s: %s", rule, note.message);
    publish_text(context, OWN_NOTE, note.message, rule);
}

static bool is_settled(void *context)
{
    struct control_host *parts = context;
    return session_set_is_settled(&parts->sessions) && sources_are_settled(parts->sources);
}

static void on_reload_signal(void *context)
{
    script_set_reload(((struct control_host *)context)->scripts, NULL, NULL);
}

/* For the targets, the command and the sources. */

static void on_target_added(void *context, const struct process_info *process)
{
    struct recorder *recorder = context;
    struct control_host *parts = context;
    if (parts->is_closing)
        return;
    struct command *command = parts->session_host.command;
    stderr_watch_add(process);
    session_set_target_added(&parts->sessions, process);
    sources_target_added(parts->sources, process,
                         recorder->has_scanned || (command && process->pid == command_pid(command)));
}

static void on_target_removed(void *context, const struct process_info *process)
{
    struct recorder *recorder = context;
    struct control_host *parts = context;
    const struct recorder_options *options = recorder->options;
    if (parts->is_closing)
        return;
    session_set_target_removed(&parts->sessions, process);
    sources_target_removed(parts->sources, process);
    budget_forget(parts->budget, process->pid);
    if (options->command || options->settings->agent.targets.count || !options->pid_count)
        return;
    for (size_t i = 0; i < options->pid_count; i++)
        if (targets_find(parts->session_host.targets, options->pids[i]))
            return;
    recorder->is_impatient = true;
    stop(parts, "the process given with --pid has ended");
}

static void on_command_exited(void *context, uint32_t pid, struct process_exit status)
{
    struct recorder *recorder = context;
    struct control_host *parts = context;
    recorder->command_has_ended = true;
    recorder->outcome.status = command_status(status);
    if (parts->is_closing)
        return;
    lose_patience(recorder);
    sources_command_exited(parts->sources, pid, status);
    targets_examine(parts->session_host.targets, pid);
    stop(parts, "the command has ended");
}

static void publish_for_sources(void *context, const struct event *event)
{
    publish(context, event);
}

static void add_read_policy(void *context, struct read_policy *policy)
{
    script_set_add_read_policy(((struct control_host *)context)->scripts, NULL, policy);
}

static bool sources_take(struct tap_listener *listener, const struct schema *schema)
{
    return sources_want(CONTAINER_OF(listener, struct recorder, process_listener)->parts.sources, schema);
}

static void show_to_sources(struct tap_listener *listener, const struct event *event, bool is_target)
{
    sources_observe(CONTAINER_OF(listener, struct recorder, process_listener)->parts.sources, event, is_target);
}

/* Building up and taking down. */

static bool load_scripts(struct recorder *recorder, struct error *err)
{
    const struct recorder_options *options = recorder->options;
    struct script_set_host host = {
        .scripts = {.loop = &recorder->loop,
                    .settings = options->settings,
                    .params = options->params,
                    .context = recorder,
                    .fired = on_fired,
                    .noted = on_noted,
                    .dropped = on_dropped,
                    .record = on_record,
                    .progress = ask_progress,
                    .barrier = ask_barrier},
        .names = options->script_names,
        .inline_texts = options->inline_scripts,
        .complete_needs = complete_needs,
        .swap_needs = swap_needs,
        .is_settled = is_settled,
    };
    return script_set_open(&host, &recorder->needs, &recorder->parts.scripts, err);
}

/* What can fail through the user's own words, before anything is made on disk. */
static bool prepare(struct recorder *recorder, struct error *err)
{
    struct control_host *parts = &recorder->parts;
    const struct recorder_options *options = recorder->options;
    struct target_choice choice = {&options->settings->agent.targets, options->pids, options->pid_count,
                                   options->command != NULL};
    struct target_listener listener = {recorder, on_target_added, on_target_removed};
    bool has_targets = choice.globs->count || choice.pid_count || choice.has_command;
    parts->session_host = (struct session_host){
        .loop = &recorder->loop,
        .plan = session_plan_make(parts->settings, &recorder->needs, has_targets),
        .lost = on_lost,
        .record_losses = record_losses,
        .note_cost = note_cost,
        .progressed = on_progressed,
    };
    parts->leases = leases_create(&recorder->loop, refresh_needs, recorder);
    parts->budget = budget_create(&recorder->loop, parts->settings, &recorder->needs, on_budget_changed, recorder);
    if (!parts->leases || !parts->budget)
        return error_no_memory(err);
    if (!load_scripts(recorder, err) ||
        !targets_open(&recorder->loop, &choice, listener, &parts->session_host.targets, err))
        return false;
    parts->router = router_create(parts->session_host.targets);
    parts->losses = loss_reports_create(&recorder->loop, publish_loss, recorder);
    if (!parts->router || !parts->losses || !router_add_listener(parts->router, budget_listener(parts->budget)))
        return error_no_memory(err);
    parts->session_host.tap = router_tap(parts->router);
    return true;
}

static bool claim_folder(struct recorder *recorder, struct error *err)
{
    struct control_host *parts = &recorder->parts;
    const char *folder = parts->settings->agent.dir;
    struct service_listener listener = {recorder, on_stop_signal, on_reload_signal};
    struct command *command = recorder->options->command;
    recorder->outcome.stage = STAGE_FOLDER;
    if (command && parts->settings->kernel.enabled != CHOICE_YES)
        command_pledge(command, LONGEST_HOLD);
    if (!service_attach(&recorder->loop, listener, command != NULL, &recorder->service, err) ||
        !agent_folder_lock(parts->settings, &recorder->lock, err))
        return false;
    /* The folder exists only now, and the name comes from its real path. */
    struct session_plan *plan = &parts->session_host.plan;
    *plan = session_plan_make(parts->settings, &recorder->needs, plan->has_targets);
    plan->pids = recorder->options->pids;
    plan->pid_count = recorder->options->pid_count;
    plan->has_family = plan->pid_count || recorder->options->command;
    /* So that `flightrec mark` from COMMAND or a hook reaches this agent. */
    int status = uv_os_setenv("FLIGHTREC_DIR", folder);
    if (status)
        return error_from_uv(err, status, "setting FLIGHTREC_DIR");
    struct collector_host collectors = {&recorder->loop, parts->settings, &parts->session_host, &parts->sessions,
                                        parts->scripts,  parts->losses,   parts->budget};
    return agent_log_open(folder, &recorder->log, err) &&
           control_server_open(&recorder->loop, folder, requests_handle, parts, &recorder->control, err) &&
           incidents_open(&collectors, recorder->options->dry_run, &parts->incidents, err);
}

/* Linux finds this out when the command is released, and Windows when it is created. */
static bool command_cannot_run(struct recorder *recorder)
{
    recorder->outcome.stage = STAGE_COMMAND;
    return false;
}

static bool hold_command(struct recorder *recorder, struct error *err)
{
    struct session_host *host = &recorder->parts.session_host;
    if (!(host->command = recorder->options->command))
        return true;
    struct command_listener listener = {recorder, on_command_exited, on_reload_signal};
    if (!command_attach(host->command, host->loop, listener, err))
        return command_cannot_run(recorder);
    targets_follow_family(host->targets, command_ancestor(host->command), command_pid(host->command));
    return true;
}

static bool open_sources(struct recorder *recorder, struct error *err)
{
    struct control_host *parts = &recorder->parts;
    struct sources_host host = {
        .loop = &recorder->loop,
        .targets = parts->session_host.targets,
        .folder = parts->settings->agent.dir,
        .context = recorder,
        .publish = publish_for_sources,
        .add_read_policy = add_read_policy,
    };
    recorder->process_listener = (struct tap_listener){sources_take, show_to_sources};
    return sources_open(&host, &parts->sources, err) && sources_configure(parts->sources, &recorder->needs, err) &&
           (router_add_listener(parts->router, &recorder->process_listener) || error_no_memory(err));
}

static bool watch_folder(struct recorder *recorder, struct error *err)
{
    struct string_list paths = {0};
    if (session_set_add_paths(&recorder->parts.sessions, &paths))
        recorder->folder_watch =
            folder_watch_start(&recorder->loop, recorder->parts.settings, &paths, on_folder_gone, recorder);
    string_list_free(&paths);
    return recorder->folder_watch || error_no_memory(err);
}

static bool publish_start(struct recorder *recorder, struct error *err)
{
    builder_begin(&recorder->builder, OWN_PROVIDER, OWN_STARTED);
    builder_text(&recorder->builder, "version", FLIGHTREC_VERSION);
    const struct event *event = builder_finish(&recorder->builder, recorder->parts.started, err);
    if (event)
        publish(&recorder->parts, event);
    return event != NULL;
}

static void log_start(const struct control_host *parts)
{
    struct string_list misses = {0};
    bool has_kernel = !parts->sessions.kernel_problem && parts->settings->kernel.enabled != CHOICE_NO;
    log_info("recording %s in %s", has_kernel ? "the kernel and user sessions" : "the user session",
             parts->settings->agent.dir);
    if (parts->shortfall)
        log_warning("%s", parts->shortfall);
    targets_explain_misses(parts->session_host.targets, &misses);
    for (size_t i = 0; i < misses.count; i++)
        log_info("%s", misses.items[i]);
    string_list_free(&misses);
}

static bool start_recording(struct recorder *recorder, struct error *err)
{
    struct control_host *parts = &recorder->parts;
    struct session_host *host = &parts->session_host;
    recorder->outcome.stage = STAGE_SESSIONS;
    parts->started = clock_now();
    if (!hold_command(recorder, err) || !session_set_open(&parts->sessions, host, err) ||
        !script_set_begin(parts->scripts, parts->router, parts->started, err) || !publish_start(recorder, err) ||
        !open_sources(recorder, err) || !watch_folder(recorder, err))
        return false;
    stderr_watch_start(host);
    sources_await_settling(parts->sources);
    if (host->command)
        sources_command_started(parts->sources, command_pid(host->command), recorder->options->argv);
    targets_scan(host->targets);
    recorder->has_scanned = true;
    log_start(parts);
    if (host->command && !command_release(host->command, recorder->needs.causes & RECORD_BIT(RECORD_OUTPUT), err))
        return command_cannot_run(recorder);
    incidents_check_disk(parts->incidents, NULL, NULL);
    if (incidents_fleet(parts->incidents))
        fleet_start(incidents_fleet(parts->incidents), (struct health_check){status_tell_fleet, parts});
    uv_update_time(&recorder->loop);
    uv_prepare_start(&recorder->before_waiting, before_waiting);
    uv_timer_start(&recorder->chore_timer, do_chores, 0, 0);
    watch_phase(recorder, PHASE_SETTLING);
    return true;
}

/* For a run that failed to start too. */
static void take_down(struct recorder *recorder)
{
    struct control_host *parts = &recorder->parts;
    if (parts->scripts)
        script_set_refuse_reloads(parts->scripts);
    if (parts->incidents)
        incidents_hurry(parts->incidents, 0);
    if (recorder->phase < PHASE_REMOVING_SESSIONS)
        remove_sessions(recorder);
    while (recorder->phase == PHASE_REMOVING_SESSIONS ||
           (parts->incidents && incidents_have_hooks_running(parts->incidents)))
        uv_run(&recorder->loop, UV_RUN_ONCE);

    router_free(parts->router);
    parts->router = NULL;
    script_set_close(parts->scripts);
    leases_close(parts->leases);
    budget_close(parts->budget);
    sources_close(parts->sources);
    stderr_watch_stop();
    command_detach(parts->session_host.command);
    targets_close(parts->session_host.targets);
    incidents_close(parts->incidents);
    loss_reports_close(parts->losses);
    control_server_close(recorder->control);
    service_detach(recorder->service);
    uv_close((uv_handle_t *)&recorder->phase_timer, NULL);
    uv_close((uv_handle_t *)&recorder->chore_timer, NULL);
    uv_close((uv_handle_t *)&recorder->before_waiting, NULL);
    uv_run(&recorder->loop, UV_RUN_DEFAULT);
    uv_loop_close(&recorder->loop);

    agent_log_close(recorder->log);
    if (recorder->folder_is_gone)
        file_close(&recorder->lock);
    agent_folder_unlock(parts->settings, &recorder->lock);
    builder_free(&recorder->builder);
    needs_free(&recorder->needs);
}

bool recorder_run(const struct recorder_options *options, struct recorder_outcome *outcome, struct error *err)
{
    *outcome = (struct recorder_outcome){0};
    struct recorder recorder = {.parts = {.settings = options->settings,
                                          .shortfall = options->shortfall,
                                          .publish = publish,
                                          .mark = mark,
                                          .stop = stop},
                                .options = options};
    uv_loop_t *loop = &recorder.loop;
    int loop_status = uv_loop_init(loop);
    if (loop_status)
        return error_from_uv(err, loop_status, "starting the event loop");
    uv_timer_init(loop, &recorder.phase_timer);
    uv_timer_init(loop, &recorder.chore_timer);
    uv_prepare_init(loop, &recorder.before_waiting);

    bool ok = prepare(&recorder, err) && claim_folder(&recorder, err) && start_recording(&recorder, err);
    while (ok && recorder.phase != PHASE_ENDED)
        uv_run(loop, UV_RUN_DEFAULT);
    take_down(&recorder);
    *outcome = recorder.outcome;
    outcome->leaves_command =
        options->command && !recorder.command_has_ended && recorder.parts.session_host.leaves_history;
    return ok;
}
