/* Builds the agent up in order, and wires its parts together. All that can be refused is, before a session starts. */
#include "base/array.h"
#include "base/log.h"
#include "base/timestamp.h"
#include "event/own.h"
#include "os/clock.h"
#include "os/service.h"
#include "recorder/agent_log.h"
#include "recorder/folder_lock.h"
#include "recorder/hooks.h"
#include "recorder/incidents.h"
#include "recorder/lifecycle.h"
#include "recorder/losses.h"
#include "recorder/requests.h"
#include "recorder/rule_set.h"
#include "session/command.h"
#include "source/sources.h"

#define CHORE_PERIOD (10 * SECOND)
/* As shells report a program that is missing, cannot be run, or was ended by a signal. */
enum { STATUS_NOT_RUNNABLE = 126, STATUS_NOT_FOUND = 127, STATUS_SIGNALLED = 128 };

static struct run *run_of_host(struct session_host *host)
{
    return CONTAINER_OF(host, struct run, recorder.host);
}

static void record_losses(struct session_host *host)
{
    losses_flush(run_of_host(host)->recorder.losses);
}

static void on_lost(struct session_host *host, const struct loss *loss)
{
    losses_report(run_of_host(host)->recorder.losses, loss, NULL);
}

static void on_progressed(struct session_host *host)
{
    run_of_host(host)->recorder.has_progressed = true;
}

static void before_waiting(uv_prepare_t *handle)
{
    struct recorder *recorder = &CONTAINER_OF(handle, struct run, before_waiting)->recorder;
    sources_advance(recorder->sources, session_set_progress(&recorder->sessions, SESSION_BIT(SESSION_KERNEL)).proven);
    if (recorder->has_progressed) {
        recorder->has_progressed = false;
        rule_set_poll(recorder->rules);
    }
}

static void do_chores(uv_timer_t *timer)
{
    struct recorder *recorder = &CONTAINER_OF(timer, struct run, chore_timer)->recorder;
    int64_t duration = recorder->options->duration;
    int64_t duration_left = duration ? recorder->started + duration - clock_now() : TIME_NEVER;
    int64_t date_left = recorder->settings->agent.until - clock_wall();
    router_sweep(recorder->router);
    if (duration_left <= 0 || date_left <= 0) {
        recorder_stop(recorder, duration_left <= 0 ? "the time given with --for is over" : "agent.until has come");
        return;
    }
    int64_t pause = LESSER(LESSER(duration_left, date_left), CHORE_PERIOD);
    uv_timer_start(timer, do_chores, (uint64_t)(pause / MILLISECOND) + 1, 0);
}

static void on_target_added(void *context, const struct process_info *process)
{
    struct run *run = context;
    if (run->recorder.is_closing)
        return;
    struct command *command = run->recorder.host.command;
    session_set_target_added(&run->recorder.sessions, process);
    sources_target_added(run->recorder.sources, process,
                         run->has_scanned || (command && process->pid == command_pid(command)));
}

static void on_target_removed(void *context, const struct process_info *process)
{
    struct run *run = context;
    const struct recorder_options *options = run->recorder.options;
    if (run->recorder.is_closing)
        return;
    session_set_target_removed(&run->recorder.sessions, process);
    sources_target_removed(run->recorder.sources, process);
    if (options->command || options->settings->agent.targets.count || !options->pid_count)
        return;
    for (size_t i = 0; i < options->pid_count; i++)
        if (targets_find(run->recorder.host.targets, options->pids[i]))
            return;
    run->is_impatient = true;
    recorder_stop(&run->recorder, "the process given with --pid has ended");
}

static void on_command_exited(void *context, uint32_t pid, struct process_exit status)
{
    struct run *run = context;
    if (run->recorder.is_closing)
        return;
    run->command_has_ended = run->is_impatient = true;
    run->status = status.signal ? STATUS_SIGNALLED + status.signal : (int)status.code;
    sources_command_exited(run->recorder.sources, pid, status);
    targets_examine(run->recorder.host.targets, pid);
    recorder_stop(&run->recorder, "the command has ended");
}

static void on_reload_signal(void *context)
{
    rule_set_reload(((struct run *)context)->recorder.rules, NULL, NULL);
}

static void publish_for_sources(void *context, const struct event *event)
{
    struct recorder *recorder = context;
    if (!recorder->is_closing)
        recorder_publish(recorder, event);
}

static bool sources_may_read(void *context, const char *path)
{
    return rule_set_may_read(((struct recorder *)context)->rules, NULL, path);
}

static bool sources_take(struct observer *observer, const struct schema *schema)
{
    return sources_want(CONTAINER_OF(observer, struct run, process_observer)->recorder.sources, schema);
}

static void show_to_sources(struct observer *observer, const struct event *event, bool is_target)
{
    sources_observe(CONTAINER_OF(observer, struct run, process_observer)->recorder.sources, event, is_target);
}

/* What can fail through the user's own words, before anything is made on disk. */
static bool prepare(struct run *run, struct error *err)
{
    struct recorder *recorder = &run->recorder;
    const struct recorder_options *options = recorder->options;
    struct target_choice choice = {&options->settings->agent.targets, options->pids, options->pid_count,
                                   options->command != NULL};
    struct target_listener listener = {run, on_target_added, on_target_removed};
    bool has_targets = choice.globs->count || choice.pid_count || choice.has_command;
    recorder->host = (struct session_host){
        .loop = &recorder->loop,
        .plan = session_plan_make(recorder->settings, &recorder->needs, has_targets),
        .lost = on_lost,
        .record_losses = record_losses,
        .progressed = on_progressed,
    };
    if (!rule_set_open(recorder, &recorder->rules, err) ||
        !targets_open(&recorder->loop, &choice, listener, &recorder->host.targets, err))
        return false;
    recorder->router = router_create(recorder->host.targets);
    recorder->losses = losses_create(recorder);
    recorder->hooks = hooks_create(&recorder->loop, recorder->settings);
    if (!recorder->router || !recorder->losses || !recorder->hooks)
        return error_no_memory(err);
    recorder->host.tap = router_tap(recorder->router);
    return true;
}

static bool claim_folder(struct run *run, struct error *err)
{
    struct recorder *recorder = &run->recorder;
    const char *folder = recorder->settings->agent.dir;
    struct service_listener listener = {run, run_on_stop_signal, on_reload_signal};
    if (!service_attach(&recorder->loop, listener, &run->service, err) ||
        !folder_lock(recorder->settings, &run->lock, err))
        return false;
    /* The folder exists only now, and the name comes from its real path. */
    recorder->host.plan = session_plan_make(recorder->settings, &recorder->needs, recorder->host.plan.has_targets);
    /* So that `flightrec mark` from COMMAND or a hook reaches this agent. */
    int status = uv_os_setenv("FLIGHTREC_DIR", folder);
    if (status)
        return error_from_uv(err, status, "setting FLIGHTREC_DIR");
    return agent_log_open(folder, &run->log, err) && incidents_open(recorder, &recorder->incidents, err) &&
           control_server_open(&recorder->loop, folder, requests_handle, recorder, &run->control, err) &&
           incidents_recover(recorder->incidents, err);
}

/* Linux finds this out when the command is released, and Windows when it is created. */
static bool command_cannot_run(struct run *run, const struct error *err)
{
    run->status = err->cause == CAUSE_MISSING ? STATUS_NOT_FOUND : STATUS_NOT_RUNNABLE;
    return false;
}

static bool hold_command(struct run *run, struct error *err)
{
    struct session_host *host = &run->recorder.host;
    if (!run->recorder.options->command)
        return true;
    if (!command_prepare(host->loop, &host->plan, run->recorder.options->command,
                         (struct command_listener){run, on_command_exited}, &host->command, err))
        return command_cannot_run(run, err);
    targets_follow_family(host->targets, command_ancestor(host->command), command_pid(host->command));
    return true;
}

static bool open_sources(struct run *run, struct error *err)
{
    struct recorder *recorder = &run->recorder;
    struct sources_host host = {
        .loop = &recorder->loop,
        .targets = recorder->host.targets,
        .folder = recorder->settings->agent.dir,
        .context = recorder,
        .publish = publish_for_sources,
        .may_read = sources_may_read,
    };
    run->process_observer = (struct observer){sources_take, show_to_sources};
    return sources_open(&host, &recorder->sources, err) &&
           sources_configure(recorder->sources, &recorder->needs, err) &&
           (router_add_observer(recorder->router, &run->process_observer) || error_no_memory(err));
}

static bool publish_start(struct recorder *recorder, struct error *err)
{
    builder_begin(&recorder->builder, OWN_PROVIDER, OWN_STARTED);
    builder_text(&recorder->builder, "version", FLIGHTREC_VERSION);
    const struct event *event = builder_finish(&recorder->builder, recorder->started, err);
    if (event)
        recorder_publish(recorder, event);
    return event != NULL;
}

static void log_start(struct recorder *recorder)
{
    struct string_list misses = {0};
    bool has_kernel = !recorder->sessions.kernel_problem && recorder->settings->kernel.enabled != CHOICE_NO;
    log_info("recording %s in %s", has_kernel ? "the kernel and user sessions" : "the user session",
             recorder->settings->agent.dir);
    targets_explain_misses(recorder->host.targets, &misses);
    for (size_t i = 0; i < misses.count; i++)
        log_info("%s", misses.items[i]);
    string_list_free(&misses);
}

static bool start_recording(struct run *run, struct error *err)
{
    struct recorder *recorder = &run->recorder;
    recorder->started = clock_now();
    if (!hold_command(run, err) || !session_set_open(&recorder->sessions, &recorder->host, err) ||
        !rule_set_begin(recorder->rules, err) || !publish_start(recorder, err) || !open_sources(run, err))
        return false;
    sources_await_settling(recorder->sources);
    if (recorder->host.command)
        sources_command_started(recorder->sources, command_pid(recorder->host.command), recorder->options->command);
    targets_scan(recorder->host.targets);
    run->has_scanned = true;
    log_start(recorder);
    if (recorder->host.command && !command_release(recorder->host.command, err))
        return command_cannot_run(run, err);
    uv_update_time(&recorder->loop);
    uv_prepare_start(&run->before_waiting, before_waiting);
    uv_timer_start(&run->chore_timer, do_chores, 0, 0);
    run_watch_phase(run);
    return true;
}

bool recorder_run(const struct recorder_options *options, int *status, struct error *err)
{
    *status = 0;
    if (options->settings->agent.until <= clock_wall()) {
        log_info("not recording: agent.until (%.19sZ) has passed", timestamp_text(options->settings->agent.until).text);
        return !options->command ||
               error_set(err, CAUSE_USAGE,
                         "the command was not started; run it without flightrec, or change agent.until");
    }
    struct run run = {.recorder = {.options = options, .settings = options->settings}};
    uv_loop_t *loop = &run.recorder.loop;
    int loop_status = uv_loop_init(loop);
    if (loop_status)
        return error_from_uv(err, loop_status, "starting the event loop");
    uv_timer_init(loop, &run.phase_timer);
    uv_timer_init(loop, &run.chore_timer);
    uv_prepare_init(loop, &run.before_waiting);

    bool ok = prepare(&run, err) && claim_folder(&run, err) && start_recording(&run, err);
    while (ok && run.phase != PHASE_ENDED)
        uv_run(loop, UV_RUN_DEFAULT);
    run_release(&run);
    *status = run.status;
    return ok;
}
