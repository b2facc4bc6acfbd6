#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/task.h"
#include "session/etw/bounded_call.h"
#include "session/etw/etw.h"
#include "session/etw/line_cache.h"
#include "session/etw/live.h"
#include "session/etw/manifest_cache.h"
#include "session/etw/process_lines.h"
#include "session/etw/ring_folder.h"
#include "session/etw/saver.h"
#include "session/etw/scope_file.h"
#include <stdlib.h>

#define POLL_MILLISECONDS 1000
#define MOST_QUEUED_CACHE_BYTES (32 * MEGABYTE)

/* What the controller's thread tells the loop after each poll. */
struct news {
    struct session_status status;
    struct buffer losses;
    uint64_t snapshot_size;
    struct writer_threads writers;
};

struct etw_tracer {
    struct tracer tracer;
    struct session_host *host;
    struct provider_directory directory;
    struct live *live;
    struct task_queue queue;
    struct controller controller; /* The queue's alone, once the session is open. */

    uv_timer_t timer;
    struct task polling, early_rundown, stopping;
    bool is_polling, is_stopping, wants_early_rundown;
    struct news coming, known;
    struct string_list notes;
    struct process_choice early_choice, polled_targets;
    struct process_choice surveyed; /* Those whose threads' stacks the next snapshot holds. */
    size_t reconfigurations, queued_cache_bytes;
    struct saver *saver;
    tracer_done *stopped;
    void *stopped_context;
};

static struct etw_tracer *etw_of(struct tracer *tracer)
{
    return CONTAINER_OF(tracer, struct etw_tracer, tracer);
}

static void news_free(struct news *news)
{
    string_list_free(&news->status.problems);
    string_list_free(&news->status.notes);
    json_decref(news->status.details);
    buffer_free(&news->losses);
    *news = (struct news){0};
}

static void gather_news(struct controller *controller, struct news *news)
{
    *news = (struct news){.status.details = json_object(), .losses = controller->losses};
    controller->losses = (struct buffer){0};
    controller_status(controller, &news->status);
    news->writers.ids[ROLE_TAP] = controller->consumer ? controller->tap.writer_thread : 0;
    news->snapshot_size = controller->heap.is_running ? logger_ring_bytes(&controller->heap.spec) : 0;
    /* The history, the ring as it is, and as much again for what follows. */
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++) {
        const struct recording *recording = &controller->recordings[kind];
        news->writers.ids[kind] = recording->is_running ? recording->state.writer_thread : 0;
        news->snapshot_size += recording->is_running ? 2 * recording->history.size : 0;
        for (size_t i = 0; i < recording->history.count; i++)
            news->snapshot_size += recording->history.segments[i].bytes;
    }
}

static void run_poll(struct task *task)
{
    struct etw_tracer *etw = CONTAINER_OF(task, struct etw_tracer, polling);
    controller_poll(&etw->controller);
    heap_session_follow(&etw->controller.heap, etw->controller.profile, &etw->polled_targets);
    gather_news(&etw->controller, &etw->coming);
}

static void finish_poll(struct task *task)
{
    struct etw_tracer *etw = CONTAINER_OF(task, struct etw_tracer, polling);
    etw->is_polling = false;
    news_free(&etw->known);
    etw->known = etw->coming;
    live_ignore_writers(etw->live, etw->known.writers);
    const struct loss *losses = (const void *)etw->known.losses.data;
    for (size_t i = 0; !etw->is_stopping && i < etw->known.losses.size / sizeof *losses; i++) {
        if (losses[i].place == LOSS_TAP)
            live_report_loss(etw->live, losses[i].count, losses[i].from, losses[i].to);
        else
            etw->host->lost(etw->host, &losses[i]);
    }
}

static void choose_targets(const struct targets *targets, struct process_choice *choice)
{
    *choice = (struct process_choice){.is_everyone = targets_are_everyone(targets)};
    size_t position = 0;
    for (const struct process_info *target; !choice->is_everyone && (target = targets_next(targets, &position));) {
        choice->pids[choice->count++] = target->pid;
        choice->is_everyone = choice->count == COUNT_OF(choice->pids);
    }
}

static void poll_soon(struct etw_tracer *etw)
{
    if (etw->is_polling || etw->is_stopping)
        return;
    etw->is_polling = true;
    choose_targets(etw->host->targets, &etw->polled_targets);
    task_enqueue(etw->host->loop, &etw->queue, &etw->polling);
}

static void on_saved(void *context)
{
    poll_soon(context);
}

/* A process that has crashed cannot say what its methods were. */
static void run_early_rundown(struct task *task)
{
    struct etw_tracer *etw = CONTAINER_OF(task, struct etw_tracer, early_rundown);
    struct controller *controller = &etw->controller;
    struct string_list warnings = {0};
    char *path = path_join(controller->folder, RING_FOLDER_EARLY_METHODS);
    /* A snapshot under way may be using the same session. */
    if (path && !controller_is_saving(controller))
        rundown_take_methods(controller->profile, &etw->early_choice, path, &controller->early_method_hosts, &warnings);
    for (size_t i = 0; i < warnings.count; i++)
        log_warning("%s", warnings.items[i]);
    string_list_free(&warnings);
    free(path);
}

static void on_timer(uv_timer_t *timer)
{
    struct etw_tracer *etw = CONTAINER_OF(timer, struct etw_tracer, timer);
    poll_soon(etw);
    if (etw->wants_early_rundown) {
        etw->wants_early_rundown = false;
        choose_targets(etw->host->targets, &etw->early_choice);
        task_enqueue(etw->host->loop, &etw->queue, &etw->early_rundown);
    }
}

/* What the agent has learnt, on its way to the disk. */
struct caching {
    struct task task;
    struct etw_tracer *owner;
    const struct line_cache *lines; /* NULL for a manifest. */
    char manifest_name[128];
    size_t size;
    char text[];
};

static void run_caching(struct task *task)
{
    struct caching *caching = CONTAINER_OF(task, struct caching, task);
    struct controller *controller = &caching->owner->controller;
    struct error *failure = &controller->cache_failure;
    failure->cause = CAUSE_NONE;
    if (caching->lines)
        line_cache_append(caching->lines, controller->folder, caching->text, caching->size, failure);
    else
        manifest_cache_store(controller->folder, caching->manifest_name, caching->text, caching->size, failure);
}

static void finish_caching(struct task *task)
{
    struct caching *caching = CONTAINER_OF(task, struct caching, task);
    caching->owner->queued_cache_bytes -= caching->size;
    free(caching);
}

static void cache_soon(struct etw_tracer *etw, const struct line_cache *lines, const char *manifest_name,
                       const void *text, size_t size)
{
    bool has_room = etw->queued_cache_bytes < MOST_QUEUED_CACHE_BYTES;
    struct caching *caching = has_room ? malloc(sizeof *caching + size) : NULL;
    if (!caching)
        return;
    *caching = (struct caching){{.work = run_caching, .done = finish_caching}, etw, lines, .size = size};
    text_put(caching->manifest_name, sizeof caching->manifest_name, manifest_name);
    memcpy(caching->text, text, size);
    etw->queued_cache_bytes += size;
    task_enqueue(etw->host->loop, &etw->queue, &caching->task);
}

static void on_new_manifest(void *context, const struct etl_manifest_text *text)
{
    struct etw_tracer *etw = context;
    if (etw->host->plan.settings->user.manifest_cache)
        cache_soon(etw, NULL, text->file_name, text->xml, text->size);
}

static void on_new_types(void *context, const struct buffer *lines)
{
    cache_soon(context, &type_cache, "", lines->data, lines->size);
}

static void use_profile(struct etw_tracer *etw, const struct etw_profile *profile)
{
    live_use_profile(etw->live, profile);
    string_list_free(&etw->notes);
    profile_add_notes(profile, &etw->host->plan, &etw->notes);
}

struct reconfiguration {
    struct task task;
    struct etw_tracer *owner;
    struct etw_profile *profile;
    struct buffer scope;
};

static void run_reconfiguration(struct task *task)
{
    struct reconfiguration *change = CONTAINER_OF(task, struct reconfiguration, task);
    struct controller *controller = &change->owner->controller;
    struct error err;
    controller_reconfigure(controller, change->profile);
    if (!scope_file_store(controller->folder, &change->scope, &err))
        log_warning("%s", err.message);
}

static void finish_reconfiguration(struct task *task)
{
    struct reconfiguration *change = CONTAINER_OF(task, struct reconfiguration, task);
    change->owner->reconfigurations--;
    poll_soon(change->owner);
    buffer_free(&change->scope);
    free(change);
}

static bool reconfigure(struct tracer *tracer, struct error *err)
{
    struct etw_tracer *etw = etw_of(tracer);
    struct etw_profile *profile = profile_make(&etw->host->plan, &etw->directory, err);
    struct reconfiguration *change = profile ? malloc(sizeof *change) : NULL;
    if (!change) {
        if (profile)
            error_no_memory(err);
        free(profile);
        return false;
    }
    *change =
        (struct reconfiguration){{.work = run_reconfiguration, .done = finish_reconfiguration}, etw, profile, {0}};
    scope_file_compose(etw->host, profile, &change->scope);
    use_profile(etw, profile);
    etw->reconfigurations++;
    task_enqueue(etw->host->loop, &etw->queue, &change->task);
    return true;
}

static void watchers_changed(struct tracer *tracer)
{
    struct error err;
    if (!reconfigure(tracer, &err))
        log_warning("%s", err.message);
}

static bool is_settled(struct tracer *tracer)
{
    return etw_of(tracer)->reconfigurations == 0;
}

static void remember_process(struct etw_tracer *etw, const struct process_info *process, int64_t until)
{
    if (etw->is_stopping || etw->known.status.coverage[SESSION_KERNEL].present)
        return;
    struct buffer line = {0};
    process_lines_add(&line, process, until);
    if (!line.failed)
        cache_soon(etw, &process_cache, "", line.data, line.size);
    buffer_free(&line);
}

static void target_removed(struct tracer *tracer, const struct process_info *process)
{
    remember_process(etw_of(tracer), process, clock_now());
}

static void target_added(struct tracer *tracer, const struct process_info *process)
{
    live_name_process(etw_of(tracer)->live, process);
    remember_process(etw_of(tracer), process, TIME_NEVER);
}

static void progress(struct tracer *tracer, unsigned sessions, struct progress *out)
{
    struct progress own = live_progress(etw_of(tracer)->live);
    if (sessions)
        *out = (struct progress){.proven = LESSER(out->proven, own.proven), .likely = LESSER(out->likely, own.likely)};
}

static void barrier(struct tracer *tracer, unsigned sessions, int64_t time)
{
    if (sessions)
        live_barrier(etw_of(tracer)->live, time);
}

/* The survey takes the stacks itself. Their methods are named by the snapshot's rundown. */
static void sample_stacks(struct tracer *tracer, uint32_t pid)
{
    struct process_choice *surveyed = &etw_of(tracer)->surveyed;
    size_t index = 0;
    while (index < surveyed->count && surveyed->pids[index] != pid)
        index++;
    if (index == surveyed->count && index < COUNT_OF(surveyed->pids))
        surveyed->pids[surveyed->count++] = pid;
}

static void status(struct tracer *tracer, struct session_status *out)
{
    struct etw_tracer *etw = etw_of(tracer);
    const struct session_status *known = &etw->known.status;
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++) {
        coverage_merge(&out->coverage[kind], &known->coverage[kind]);
        out->traffic[kind] = known->traffic[kind];
    }
    string_list_merge(&out->problems, &known->problems);
    bounded_calls_name_unanswered(&out->problems);
    string_list_merge(&out->notes, &known->notes);
    string_list_merge(&out->notes, &etw->notes);
    json_object_update(out->details, known->details);
    live_status(etw->live, out);
}

static void on_all_closed(uv_handle_t *timer)
{
    struct etw_tracer *etw = CONTAINER_OF(timer, struct etw_tracer, timer);
    tracer_done *done = etw->stopped;
    void *context = etw->stopped_context;
    /* A snapshot that was abandoned may still be reading it. */
    if (controller_is_saving(&etw->controller)) {
        done(context);
        return;
    }
    controller_free(&etw->controller);
    provider_directory_free(&etw->directory);
    news_free(&etw->known);
    string_list_free(&etw->notes);
    free(etw);
    if (done)
        done(context);
}

static void close_timer(void *context)
{
    uv_close((uv_handle_t *)&((struct etw_tracer *)context)->timer, on_all_closed);
}

static void run_stop(struct task *task)
{
    struct error err;
    struct etw_tracer *etw = CONTAINER_OF(task, struct etw_tracer, stopping);
    if (!(etw->host->leaves_history ? controller_stop_recording : controller_stop)(&etw->controller, &err))
        log_warning("%s; `flightrec cleanup` tries again", err.message);
}

static void finish_stop(struct task *task)
{
    struct etw_tracer *etw = CONTAINER_OF(task, struct etw_tracer, stopping);
    if (!controller_is_saving(&etw->controller))
        if (!etw->host->leaves_history) /* A stuck thread may still be writing a capture. */
            saver_close(etw->saver);
    if (etw->live)
        live_close(etw->live, close_timer, etw);
    else
        close_timer(etw);
}

static void stop(struct tracer *tracer, tracer_done *done, void *context)
{
    struct etw_tracer *etw = etw_of(tracer);
    etw->is_stopping = true;
    etw->stopped = done;
    etw->stopped_context = context;
    uv_timer_stop(&etw->timer);
    live_mute(etw->live);
    task_enqueue(etw->host->loop, &etw->queue, &etw->stopping);
}

static const struct tracer_ops etw_ops = {
    .reconfigure = reconfigure,
    .watchers_changed = watchers_changed,
    .target_added = target_added,
    .target_removed = target_removed,
    .progress = progress,
    .barrier = barrier,
    .sample_stacks = sample_stacks,
    .is_settled = is_settled,
    .status = status,
    .stop = stop,
};

static bool start(struct etw_tracer *etw, struct error *err)
{
    struct session_host *host = etw->host;
    struct controller *controller = &etw->controller;
    if (!etw_check_working(err) || !etw_prepare_controller(&host->plan, &etw->directory, controller, err) ||
        !ring_folder_check_format(controller->folder, err) ||
        !saver_open(host->loop, controller, &etw->queue, (struct saver_listener){etw, on_saved}, &etw->saver, err) ||
        !live_open(host, (struct live_listener){etw, on_new_manifest, on_new_types}, &etw->live, err))
        return false;
    struct buffer scope = {0};
    scope_file_compose(host, controller->profile, &scope);
    bool is_recording =
        controller_start(controller, live_inbox(etw->live), err) && scope_file_store(controller->folder, &scope, err);
    buffer_free(&scope);
    if (!is_recording) {
        controller_stop(controller, NULL);
        return false;
    }
    gather_news(controller, &etw->known);
    live_ignore_writers(etw->live, etw->known.writers);
    use_profile(etw, controller->profile);
    etw->wants_early_rundown = controller->profile->has_stacks;
    uv_timer_start(&etw->timer, on_timer, POLL_MILLISECONDS, POLL_MILLISECONDS);
    return true;
}

static bool open_session(const struct session_type *type, struct session_host *host, struct tracer **out,
                         struct error *err)
{
    (void)type;
    struct etw_tracer *etw = calloc(1, sizeof *etw);
    if (!etw)
        return error_no_memory(err);
    etw->tracer.ops = &etw_ops;
    etw->host = host;
    etw->polling = (struct task){.work = run_poll, .done = finish_poll};
    etw->early_rundown = (struct task){.work = run_early_rundown, .done = NULL};
    etw->stopping = (struct task){.work = run_stop, .done = finish_stop};
    uv_timer_init(host->loop, &etw->timer);
    if (!start(etw, err)) {
        finish_stop(&etw->stopping);
        return false;
    }
    *out = &etw->tracer;
    return true;
}

static uint64_t snapshot_size(struct tracer *tracer)
{
    return etw_of(tracer)->known.snapshot_size;
}

static void pin(struct tracer *tracer, struct capture *capture)
{
    saver_pin(etw_of(tracer)->saver, capture);
}

static void flush(struct tracer *tracer, struct capture *capture)
{
    struct etw_tracer *etw = etw_of(tracer);
    struct process_choice targets;
    choose_targets(etw->host->targets, &targets);
    saver_flush(capture, &targets, &etw->surveyed);
    if (!saver_has_others(etw->saver, capture))
        etw->surveyed.count = 0;
}

const struct session_type etw_session = {
    .name = "ETW",
    .sessions = ALL_SESSIONS,
    .has_leftovers = etw_has_leftovers,
    .recover = etw_recover,
    .discard = etw_discard,
    .set_aside = etw_set_aside,
    .leftovers_size = etw_leftovers_size,
    .open = open_session,
    .snapshot_size = snapshot_size,
    .pin = pin,
    .flush = flush,
    .write = saver_write,
    .release = saver_release,
};
