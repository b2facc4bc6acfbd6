#include "source/lifetimes.h"

#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "event/own.h"
#include "os/clock.h"
#include "source/exit_evidence.h"
#include "source/gauges.h"

#include <stdlib.h>

#define MOST_LIVES 65536
#define MOST_WATCHES 128
#define TICK_MILLISECONDS 50
#define EXEC_WAIT (200 * MILLISECOND) /* A start waits this long for the process to get its own name. */
#define KERNEL_WAIT (3 * SECOND)      /* An exit waits this long for a kernel session that is behind. */
#define DYING_WAIT (5 * SECOND)
#define REMEMBERED (30 * SECOND)

struct life {
    struct process_info process; /* start_stamp is 0 unless the scan has seen it. */
    bool is_target, is_scanned, is_command;
    bool start_is_settled, exit_is_published, leader_has_ended, is_due;
    /* Each is 0 until then. `dying` is when a thread ended that may have been the last. */
    int64_t born, dying, died;
    int64_t touched;
    struct exit_evidence evidence;
    struct ending told; /* A real exit status, which beats the evidence. */
    struct exit_watch *watch;
};

struct lifetimes {
    struct publisher *publisher;
    uv_timer_t timer;
    bool publishes_all;
    struct id_map lives;
    struct id_map due; /* Those with a start or an exit to publish. */
    struct news_queue news;
    size_t watch_count;
    int64_t kernel_time, swept;
    uint64_t dropped;
};

static void release_watch(struct lifetimes *lifetimes, struct life *life)
{
    lifetimes->watch_count -= life->watch != NULL;
    exit_watch_close(life->watch);
    life->watch = NULL;
}

static struct life *life_of(struct lifetimes *lifetimes, uint32_t pid)
{
    struct life *life = id_map_get(&lifetimes->lives, pid);
    if (!life && (lifetimes->lives.count >= MOST_LIVES || !(life = calloc(1, sizeof *life)) ||
                  !id_map_put(&lifetimes->lives, pid, life))) {
        free(life);
        lifetimes->dropped++;
        return NULL;
    }
    life->process.pid = pid;
    life->touched = clock_now();
    return life;
}

static void publish_start(struct lifetimes *lifetimes, struct life *life)
{
    if (!life->born || life->start_is_settled || !life->is_target)
        return;
    life->start_is_settled = true;
    if (!lifetimes->publishes_all)
        return;
    struct event_builder *builder = &lifetimes->publisher->builder;
    builder_begin(builder, OWN_PROVIDER, OWN_PROCESS_START);
    if (life->process.parent)
        builder_int(builder, "parent", life->process.parent);
    publisher_send(lifetimes->publisher, life->process.pid, life->process.name);
}

static void publish_exit(struct lifetimes *lifetimes, struct life *life)
{
    publish_start(lifetimes, life);
    life->exit_is_published = true;
    if (!life->told.is_known && life->watch)
        life->told.is_known = exit_watch_status(life->watch, &life->told.status);
    release_watch(lifetimes, life);
    if (!life->is_scanned && !life->is_command && !(life->is_target && lifetimes->publishes_all))
        return;
    struct ending ending = life->told.is_known ? life->told : exit_evidence_ending(&life->evidence);
    ending.is_out_of_memory = life->evidence.is_out_of_memory;
    builder_begin(&lifetimes->publisher->builder, OWN_PROVIDER, OWN_PROCESS_EXIT);
    if (!ending.is_known && !ending.is_out_of_memory &&
        targets_runtime(lifetimes->publisher->host.targets, life->process.pid) == RUNTIME_ENDED_ABRUPTLY)
        builder_text(&lifetimes->publisher->builder, "cause", "crash");
    else
        ending_add_fields(&ending, &lifetimes->publisher->builder);
    publisher_send(lifetimes->publisher, life->process.pid, life->process.name);
}

/* The pid has been given to a new process. */
static void renew(struct lifetimes *lifetimes, struct life *life)
{
    if (!life->exit_is_published && (life->died || life->dying))
        publish_exit(lifetimes, life);
    release_watch(lifetimes, life);
    *life = (struct life){.process.pid = life->process.pid, .touched = life->touched, .is_due = life->is_due};
}

static void on_tick(uv_timer_t *timer);

static void make_due(struct lifetimes *lifetimes, struct life *life)
{
    if (!life->is_due && !(life->is_due = id_map_put(&lifetimes->due, life->process.pid, life)))
        lifetimes->dropped++;
    if (!uv_is_active((uv_handle_t *)&lifetimes->timer))
        uv_timer_start(&lifetimes->timer, on_tick, TICK_MILLISECONDS, TICK_MILLISECONDS);
}

static void note_death(struct lifetimes *lifetimes, struct life *life, int64_t time)
{
    if (life->died)
        return;
    life->died = time;
    if (life->watch)
        life->told.is_known = exit_watch_status(life->watch, &life->told.status);
    make_due(lifetimes, life);
}

static void note_thread_end(struct lifetimes *lifetimes, struct life *life, const struct news *news)
{
    struct life *thread = news->tid != news->pid ? id_map_get(&lifetimes->lives, news->tid) : NULL;
    if (thread && !thread->is_target) {
        exit_evidence_merge(&life->evidence, &thread->evidence);
        thread->evidence = (struct exit_evidence){0};
    }
    life->leader_has_ended |= news->tid == news->pid;
    if (news->number == 1) {
        note_death(lifetimes, life, news->time);
    } else if (news->number < 0 && life->leader_has_ended) {
        life->dying = news->time;
        make_due(lifetimes, life);
    }
}

static void note_birth(struct lifetimes *lifetimes, struct life *life, int64_t time, uint32_t parent)
{
    if (life->start_is_settled || life->born)
        return;
    life->born = time;
    life->process.parent = parent;
    make_due(lifetimes, life);
}

/* In target scope, the fork of a process that only becomes a target by its exec is not recorded. */
static void note_unseen_birth(struct lifetimes *lifetimes, struct life *life, int64_t time)
{
    struct process_info now;
    if (!life->born && !life->is_scanned && life->is_target)
        note_birth(lifetimes, life, time, process_describe(life->process.pid, &now) ? now.parent : 0);
}

/* Learns whose the news is. A fork's is the parent's, whose name the child has until it execs. */
static void identify(struct lifetimes *lifetimes, struct life *life, const struct news *news)
{
    if (news->subject != news->pid && news->kind != NEWS_FORKED)
        return;
    const struct targets *targets = lifetimes->publisher->host.targets;
    const char *name = news->process[0] ? news->process : NULL;
    life->is_target |= news->is_target || targets_include(targets, news->pid, name);
    bool is_last_word = news->kind == NEWS_STARTED && !targets_find(targets, news->pid);
    if (name && (!life->is_scanned || is_last_word))
        text_put(life->process.name, sizeof life->process.name, name);
}

static void take_news(void *context, const struct news *news)
{
    struct lifetimes *lifetimes = context;
    if (!lifetimes->publishes_all && !id_map_get(&lifetimes->lives, news->subject) && news->kind != NEWS_OUT_OF_MEMORY)
        return;
    struct life *life = life_of(lifetimes, news->subject);
    if (!life)
        return;
    bool is_birth = news->kind == NEWS_FORKED || (news->kind == NEWS_STARTED && news->number);
    int64_t ended = life->died ? life->died : life->dying;
    if (is_birth && (ended ? ended < news->time : !life->is_scanned && !life->is_command))
        renew(lifetimes, life);
    identify(lifetimes, life, news);
    exit_evidence_add(&life->evidence, news);
    if (is_birth)
        note_birth(lifetimes, life, news->time, news->kind == NEWS_FORKED ? news->pid : (uint32_t)news->number);
    if (news->kind == NEWS_STARTED) {
        note_unseen_birth(lifetimes, life, news->time);
        life->leader_has_ended = false;
        life->dying = 0;
        publish_start(lifetimes, life);
    } else if (news->kind == NEWS_THREAD_ENDED) {
        note_thread_end(lifetimes, life, news);
    } else if (news->kind == NEWS_ENDED) {
        note_death(lifetimes, life, news->time);
    }
}

static void refresh_name(struct life *life)
{
    struct process_info now;
    if (process_describe(life->process.pid, &now) && !now.has_ended && !now.name_is_a_guess) {
        text_put(life->process.name, sizeof life->process.name, now.name);
        life->process.parent = life->process.parent ? life->process.parent : now.parent;
    }
}

static void check_dying(struct life *life, int64_t now)
{
    struct process_info info;
    if (!process_describe(life->process.pid, &info) || info.has_ended)
        life->died = now; /* Other threads may have ended since, and their news is waited for too. */
    else if (now - life->dying > DYING_WAIT)
        life->dying = 0;
}

/* True once nothing more is due. */
static bool settle(void *value, void *context)
{
    struct life *life = value;
    struct lifetimes *lifetimes = context;
    int64_t now = clock_now();
    if (life->dying && !life->died)
        check_dying(life, now);
    bool start_waits = life->born && !life->start_is_settled && now - life->born < EXEC_WAIT;
    if (life->born && !life->start_is_settled && !start_waits && !life->died && life->is_target) {
        refresh_name(life);
        publish_start(lifetimes, life);
    }
    bool has_all_news =
        !lifetimes->publishes_all || lifetimes->kernel_time >= life->died || now - life->died > KERNEL_WAIT;
    if (life->died && !life->exit_is_published && has_all_news && (life->told.is_known || !life->is_command))
        publish_exit(lifetimes, life);
    life->is_due = !life->exit_is_published && (start_waits || life->dying || life->died);
    return !life->is_due;
}

static bool forget_if_stale(void *value, void *context)
{
    struct life *life = value;
    struct lifetimes *lifetimes = context;
    bool is_followed = (life->is_scanned || life->is_command) && !life->exit_is_published;
    bool is_crowded = lifetimes->lives.count > MOST_LIVES / 2;
    if (life->is_due || is_followed || lifetimes->swept - life->touched < (is_crowded ? 2 * SECOND : REMEMBERED))
        return false;
    release_watch(lifetimes, life);
    free(life);
    return true;
}

static void settle_all(struct lifetimes *lifetimes)
{
    if (lifetimes->due.count)
        id_map_sweep(&lifetimes->due, settle, lifetimes);
    if (!lifetimes->due.count)
        uv_timer_stop(&lifetimes->timer);
    if (clock_now() - lifetimes->swept > SECOND) {
        lifetimes->swept = clock_now();
        id_map_sweep(&lifetimes->lives, forget_if_stale, lifetimes);
    }
}

static void on_tick(uv_timer_t *timer)
{
    settle_all(CONTAINER_OF(timer, struct lifetimes, timer));
}

void lifetimes_advance(struct lifetimes *lifetimes, int64_t kernel_time)
{
    lifetimes->kernel_time = kernel_time;
    news_queue_drain(&lifetimes->news, kernel_time, take_news, lifetimes);
    settle_all(lifetimes);
}

void lifetimes_observe(struct lifetimes *lifetimes, const struct event *event, bool is_target)
{
    news_queue_add(&lifetimes->news, event, is_target);
}

void lifetimes_target_added(struct lifetimes *lifetimes, const struct process_info *process, bool is_new)
{
    struct life *life = life_of(lifetimes, process->pid);
    if (!life)
        return;
    if (life->is_scanned ? life->process.start_stamp != process->start_stamp : life->exit_is_published)
        renew(lifetimes, life);
    bool is_first = !life->is_scanned;
    /* COMMAND is first seen while it is held, and still has the agent's name. */
    if (is_first && life->is_command)
        life->process.start_stamp = process->start_stamp;
    else
        life->process = *process;
    life->is_target = life->is_scanned = true;
    if (!is_first || life->is_command)
        return;
    life->start_is_settled |= !is_new;
    note_birth(lifetimes, life, clock_now(), process->parent);
    if (life->born && !life->start_is_settled)
        make_due(lifetimes, life);
    if (lifetimes->watch_count < MOST_WATCHES && (is_new || !targets_are_everyone(lifetimes->publisher->host.targets)))
        lifetimes->watch_count += (life->watch = exit_watch_open(process->pid)) != NULL;
}

void lifetimes_target_removed(struct lifetimes *lifetimes, const struct process_info *process)
{
    struct life *life = id_map_get(&lifetimes->lives, process->pid);
    if (life && life->is_scanned && life->process.start_stamp == process->start_stamp)
        note_death(lifetimes, life, clock_now());
}

void lifetimes_command_started(struct lifetimes *lifetimes, uint32_t pid, char *const *argv)
{
    struct life *life = life_of(lifetimes, pid);
    if (!life)
        return;
    release_watch(lifetimes, life);
    life->is_target = life->is_command = true;
    life->start_is_settled = false;
    life->born = clock_now();
    /* It may have ended already, so its name cannot be read from the system. */
    struct buffer arguments = {0};
    for (char *const *word = argv + 1; *word; word++)
        buffer_append(&arguments, *word, strlen(*word) + 1);
    const char *joined = buffer_text(&arguments);
    process_name_from_command(argv[0], joined, *joined ? arguments.size : 0, life->process.name);
    buffer_free(&arguments);
    publish_start(lifetimes, life);
}

void lifetimes_command_exited(struct lifetimes *lifetimes, uint32_t pid, struct process_exit status)
{
    struct life *life = life_of(lifetimes, pid);
    if (!life || life->exit_is_published)
        return;
    release_watch(lifetimes, life);
    life->is_target = life->is_command = true;
    life->told = (struct ending){.is_known = true, .status = status};
    life->died = 0; /* Its children's news up to now is waited for too, since the agent is about to end. */
    note_death(lifetimes, life, clock_now());
}

bool lifetimes_are_pending(const struct lifetimes *lifetimes)
{
    size_t position = 0;
    for (const struct life *life; (life = id_map_next(&lifetimes->due, &position, NULL));) {
        if (life->died && life->is_target && !life->exit_is_published)
            return true;
    }
    return false;
}

void lifetimes_publish_all(struct lifetimes *lifetimes, bool wanted)
{
    lifetimes->publishes_all = wanted;
}

void lifetimes_report(const struct lifetimes *lifetimes, struct string_list *problems)
{
    uint64_t dropped = lifetimes->dropped + lifetimes->news.dropped;
    if (dropped)
        string_list_addf(problems, "%s events on processes came too fast to follow, so starts and exits are missing.",
                         count_text(dropped).text);
}

void lifetimes_report_unwatched(const struct lifetimes *lifetimes, struct string_list *problems)
{
    size_t position = 0;
    for (const struct life *life; (life = id_map_next(&lifetimes->lives, &position, NULL));) {
        if (!life->is_scanned || life->is_command || life->died || exit_watch_is_dependable(life->watch) ||
            targets_runtime(lifetimes->publisher->host.targets, life->process.pid))
            continue;
        string_list_addf(problems, "A crash of %s (pid %u) may be missed: %s, and %s.", life->process.name,
                         (unsigned)life->process.pid,
                         container_confines_agent() ? "the agent is in a container" : "kernel.enabled = no",
                         life->watch ? "only Linux 6.15 and later tell how another's child ended"
                                     : "without the kernel session at most 128 named targets are watched");
        return;
    }
}

struct lifetimes *lifetimes_create(struct publisher *publisher)
{
    struct lifetimes *lifetimes = calloc(1, sizeof *lifetimes);
    if (lifetimes) {
        lifetimes->publisher = publisher;
        uv_timer_init(publisher->host.loop, &lifetimes->timer);
    }
    return lifetimes;
}

static void free_life(void *value)
{
    exit_watch_close(((struct life *)value)->watch);
    free(value);
}

static void on_closed(uv_handle_t *timer)
{
    struct lifetimes *lifetimes = CONTAINER_OF(timer, struct lifetimes, timer);
    id_map_free(&lifetimes->due, NULL);
    id_map_free(&lifetimes->lives, free_life);
    news_queue_free(&lifetimes->news);
    free(lifetimes);
}

void lifetimes_close(struct lifetimes *lifetimes)
{
    uv_close((uv_handle_t *)&lifetimes->timer, on_closed);
}
