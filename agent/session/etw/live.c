#include "session/etw/live.h"

#include "base/array.h"
#include "base/text.h"
#include "event/value.h"
#include "format/etl/type_names.h"
#include "format/time_queue.h"
#include "os/clock.h"
#include "os/task.h"
#include "session/command.h"
#include "session/etw/line_cache.h"
#include <stdlib.h>

#define TICK_MILLISECONDS 100
#define USUAL_BARRIER_PERIOD SECOND
/* Without barriers, ETW's own flush each second is all that there is to go by. */
#define USUAL_DELAY (3 * SECOND)
#define WORRYING_DELAY (30 * SECOND)
#define MOST_HELD_BYTES (64 * MEGABYTE)
#define MOST_RELATIVES 65536
#define MOST_KNOWN_TYPE_BYTES (8 * MEGABYTE)

struct live {
    struct session_host *host;
    struct live_listener listener;
    struct inbox *inbox;
    struct etl_decoder *decoder;
    uv_async_t wake;
    uv_timer_t timer;
    bool is_muted, taps_kernel, hears_processes;
    struct writer_threads writers;

    struct buffer held, spare; /* Rows of struct held_record. */
    struct time_queue order;
    struct progress progress;
    int64_t newest, received_at;
    struct id_map relatives; /* Pids descended from a target, many of which end before anyone can look at them. */
    struct etl_type_names known_types; /* Only so that a type that is described again is not cached again. */
    struct buffer new_types;

    struct task_queue queue;
    struct task barrier, closing;
    bool barrier_is_out;
    int64_t barrier_sent_at, barrier_wanted;

    int open_handles;
    tracer_done *closed;
    void *closed_context;
};

void live_report_loss(struct live *live, uint64_t count, int64_t from, int64_t to)
{
    /* One session carries both kinds, and its count cannot be split. */
    struct loss loss = {SESSION_USER, LOSS_TAP, count, from, to, EVENT_NO_ID};
    live->host->lost(live->host, &loss);
    if (live->taps_kernel) {
        loss.session = SESSION_KERNEL;
        loss.count = 0;
        live->host->lost(live->host, &loss);
    }
}

static bool has_family(const struct live *live, uint32_t pid)
{
    const struct session_host *host = live->host;
    if (id_map_get(&live->relatives, pid) || (host->command && pid == command_pid(host->command)))
        return true;
    /* A target that was chosen by name does not pass that on. */
    return !host->plan.settings->agent.targets.count && targets_include(host->targets, pid, NULL);
}

static bool is_process_event(const struct event *event, const char *name)
{
    return event->session == SESSION_KERNEL && strcmp(event->schema->name, name) == 0;
}

/* ETW writes the agent's logs from threads of the System process, and to files that the tap may have no name for. */
static bool is_own_disk_request(const struct live *live, const struct event *event)
{
    for (size_t i = 0; i < COUNT_OF(live->writers.ids); i++)
        if (live->writers.ids[i] && event->tid == live->writers.ids[i])
            return event->session == SESSION_KERNEL && text_starts_with(event->schema->name, "DiskIO/");
    return false;
}

static void pass_on_types(struct live *live)
{
    if (live->new_types.size && !live->new_types.failed)
        live->listener.new_types(live->listener.context, &live->new_types);
    buffer_clear(&live->new_types);
    if (live->known_types.bytes > MOST_KNOWN_TYPE_BYTES)
        etl_type_names_free(&live->known_types);
}

static void deliver(struct live *live, const struct etl_record *record)
{
    /* A name that is lost here is counted when a snapshot needs it. */
    etl_type_names_learn(&live->known_types, record, &live->new_types);
    if (live->new_types.size > LINE_CACHE_MOST_AT_ONCE / 2)
        pass_on_types(live);
    const struct event *event = etl_decode(live->decoder, record, NULL);
    if (!event) {
        live_report_loss(live, 1, live->progress.likely, clock_now());
        return;
    }
    uint32_t pid = event->pid;
    int64_t parent;
    bool follows = live->host->plan.has_targets, is_start = follows && is_process_event(event, "Process/Start");
    if (is_start && event_integer(event, "ParentID", &parent) && has_family(live, (uint32_t)parent) &&
        live->relatives.count < MOST_RELATIVES)
        id_map_put(&live->relatives, pid, live);

    struct tap *tap = live->host->tap;
    if (!is_own_disk_request(live, event) && tap_wants(tap, event->schema, event->payload_size))
        tap->offer(tap, event, id_map_get(&live->relatives, pid) != NULL);

    if (is_start)
        targets_examine(live->host->targets, pid);
    else if (follows && is_process_event(event, "Process/Stop"))
        id_map_remove(&live->relatives, pid);
}

static void deliver_until(struct live *live, int64_t horizon)
{
    buffer_clear(&live->spare);
    uint64_t dropped = 0;
    for (size_t at = 0; at < live->held.size; at += held_record_at(&live->held, at)->size) {
        struct held_record *held = held_record_at(&live->held, at);
        if (held->time <= horizon) {
            dropped += !time_queue_push(&live->order, (struct timed_entry){held->time, at, at});
        } else {
            buffer_append(&live->spare, held, held->size);
            dropped += live->spare.failed;
        }
    }
    while (live->order.count)
        deliver(live, held_record_open(held_record_at(&live->held, time_queue_pop(&live->order).payload)));
    pass_on_types(live);
    struct buffer emptied = live->held;
    live->held = live->spare;
    live->held.failed = false;
    live->spare = emptied;
    if (dropped)
        live_report_loss(live, dropped, live->progress.likely, clock_now());
}

static int64_t likely_time(const struct live *live, int64_t proven)
{
    /* While records keep coming the consumer may be behind, and their own times are the better guide. */
    int64_t now = clock_now();
    int64_t reached = now - live->received_at < USUAL_DELAY ? LESSER(live->newest, now) : now;
    return GREATER(GREATER(proven, reached - USUAL_DELAY), live->progress.likely);
}

static void collect(struct live *live)
{
    size_t old_size = live->held.size;
    struct inbox_news news = inbox_take(live->inbox, &live->held);
    if (news.events_lost || news.has_uncounted_loss)
        live_report_loss(live, news.events_lost, live->progress.proven, clock_now());
    for (size_t at = old_size; at < live->held.size; at += held_record_at(&live->held, at)->size) {
        live->newest = GREATER(live->newest, held_record_at(&live->held, at)->time);
        live->received_at = clock_now();
    }
    int64_t proven = GREATER(news.proven, live->progress.proven), likely = likely_time(live, proven);
    bool is_overfull = live->held.size > MOST_HELD_BYTES;
    if (likely == live->progress.likely && proven == live->progress.proven && !is_overfull)
        return;
    deliver_until(live, is_overfull ? INT64_MAX : likely);
    live->progress = (struct progress){.proven = proven, .likely = likely};
    live->host->progressed(live->host);
}

static void run_barrier(struct task *task)
{
    inbox_send_barrier(CONTAINER_OF(task, struct live, barrier)->inbox);
}

static void finish_barrier(struct task *task)
{
    CONTAINER_OF(task, struct live, barrier)->barrier_is_out = false;
}

static void on_tick(uv_timer_t *timer)
{
    struct live *live = CONTAINER_OF(timer, struct live, timer);
    int64_t now = clock_now();
    bool is_asked_for = live->barrier_wanted > live->barrier_sent_at;
    if (!live->barrier_is_out && (is_asked_for || now - live->barrier_sent_at >= USUAL_BARRIER_PERIOD)) {
        live->barrier_is_out = true;
        live->barrier_sent_at = now;
        task_enqueue(timer->loop, &live->queue, &live->barrier);
    }
    uv_timer_start(timer, on_tick, is_asked_for ? TICK_MILLISECONDS : USUAL_BARRIER_PERIOD / MILLISECOND + 1, 0);
    collect(live);
}

void live_barrier(struct live *live, int64_t time)
{
    if (live->is_muted || time <= GREATER(live->barrier_sent_at, live->barrier_wanted))
        return;
    live->barrier_wanted = LESSER(time, clock_now());
    uint64_t pause = clock_milliseconds_until(live->barrier_sent_at + TICK_MILLISECONDS * MILLISECOND);
    if (pause < uv_timer_get_due_in(&live->timer))
        uv_timer_start(&live->timer, on_tick, pause, 0);
}

static void on_wake(uv_async_t *wake)
{
    struct live *live = CONTAINER_OF(wake, struct live, wake);
    if (live->is_muted)
        return;
    collect(live);
    /* Under load, more barriers keep each batch small enough for a worker's queue. */
    if (live->held.size > MEGABYTE)
        live_barrier(live, clock_now());
}

static void on_manifest(void *context, const struct etl_manifest_text *manifest, uint32_t pid, bool is_new)
{
    (void)pid;
    struct live *live = context;
    if (is_new)
        live->listener.new_manifest(live->listener.context, manifest);
}

static bool describe(void *context, const struct etl_record *record, struct buffer *out)
{
    return description_cache_find(inbox_descriptions(((struct live *)context)->inbox), record, out);
}

bool live_open(struct session_host *host, struct live_listener listener, struct live **out, struct error *err)
{
    struct live *live = *out = calloc(1, sizeof *live);
    if (!live)
        return error_no_memory(err);
    int64_t now = clock_now();
    *live = (struct live){.host = host,
                          .listener = listener,
                          .progress = {now, now},
                          .barrier = {.work = run_barrier, .done = finish_barrier},
                          .open_handles = 2};
    /* Neither can fail on Windows. */
    uv_async_init(host->loop, &live->wake, on_wake);
    uv_timer_init(host->loop, &live->timer);
    struct etl_decoder_options options = {.context = live, .on_manifest = on_manifest, .describe = describe};
    return (live->decoder = etl_decoder_create(&options, err)) &&
           inbox_create(profile_logger_name(&host->plan, ROLE_TAP).text, &live->wake, &live->inbox, err);
}

struct inbox *live_inbox(struct live *live)
{
    return live->inbox;
}

void live_use_profile(struct live *live, const struct etw_profile *profile)
{
    live->taps_kernel = profile->taps_kernel;
    live->hears_processes = profile->kernel != CHOICE_NO;
    for (size_t i = 0; i < profile->provider_count; i++)
        etl_decoder_name_provider(live->decoder, &profile->providers[i].identity.guid, profile->providers[i].name);
    uv_timer_start(&live->timer, on_tick, 0, 0);
}

void live_ignore_writers(struct live *live, struct writer_threads writers)
{
    live->writers = writers;
}

void live_name_process(struct live *live, const struct process_info *process)
{
    /* The kernel's word comes in order with the events, so it is right where a pid is used again. */
    if (!live->hears_processes || !etl_decoder_process_name(live->decoder, process->pid))
        etl_decoder_name_process(live->decoder, process->pid, process->name);
}

struct progress live_progress(const struct live *live)
{
    return live->progress;
}

void live_status(const struct live *live, struct session_status *status)
{
    int64_t delay = clock_now() - live->progress.proven;
    if (delay > WORRYING_DELAY)
        string_list_addf(&status->problems,
                         "The ETW tap has not confirmed its delivery for %s, so rules run late and fire as uncertain; "
                         "let the rules read fewer events, or run `flightrec selftest`.",
                         duration_text(delay / SECOND * SECOND).text);
}

void live_mute(struct live *live)
{
    live->is_muted = true;
    uv_timer_stop(&live->timer);
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct live *live = handle->data;
    if (--live->open_handles > 0)
        return;
    tracer_done *done = live->closed;
    void *context = live->closed_context;
    etl_decoder_free(live->decoder);
    etl_type_names_free(&live->known_types);
    buffer_free(&live->new_types);
    buffer_free(&live->held);
    buffer_free(&live->spare);
    time_queue_free(&live->order);
    id_map_free(&live->relatives, NULL);
    free(live);
    if (done)
        done(context);
}

static void run_closing(struct task *task)
{
    inbox_close(CONTAINER_OF(task, struct live, closing)->inbox);
}

static void finish_closing(struct task *task)
{
    struct live *live = CONTAINER_OF(task, struct live, closing);
    live->wake.data = live->timer.data = live;
    uv_close((uv_handle_t *)&live->wake, on_handle_closed);
    uv_close((uv_handle_t *)&live->timer, on_handle_closed);
}

void live_close(struct live *live, tracer_done *done, void *context)
{
    live_mute(live);
    live->closed = done;
    live->closed_context = context;
    live->closing = (struct task){.work = run_closing, .done = finish_closing};
    if (live->inbox)
        task_enqueue(live->timer.loop, &live->queue, &live->closing);
    else
        finish_closing(&live->closing);
}
