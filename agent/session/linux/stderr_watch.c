#include "session/stderr_watch.h"
#include "base/array.h"
#include "base/id_map.h"
#include "base/text.h"
#include "os/clock.h"
#include "os/linux/procfs.h"
#include "os/task.h"
#include "session/command.h"
#include "session/linux/stderr_place.h"
#include "session/linux/stderr_relay.h"
#include <pthread.h>
#include <stdlib.h>

#define TICK_MILLISECONDS 1000
/* A program usually redirects its streams as it starts, and later only when its log is rotated. */
#define YOUTH (5 * SECOND)
#define LOOK_PERIOD (10 * SECOND)
/* An open file keeps its disk space and its mount, so it is held only until a rule can have fired. */
#define AFTERLIFE (30 * SECOND)
#define LOOK_PATIENCE SECOND
/* A journal or a container's log is written by another process, a moment later. */
#define SETTLING_MILLISECONDS 150
#define MOST_READINGS 6
#define OWN_PREFIX "flightrec: "

struct entry {
    uint64_t start_stamp;
    int64_t added, due, last_alive;
    bool is_busy;     /* A look has it. One that is stuck keeps it, and holds up no other. */
    bool is_outdated; /* The place is that of an earlier process with this pid. */
    struct stderr_place place;
};

/* It outlasts the watch, since a thread that was abandoned may come back at any time. */
static struct {
    pthread_mutex_t lock;
    struct id_map entries;
    struct stderr_place inherited; /* The agent's own, which COMMAND starts with. Unknown without a COMMAND. */
    uint32_t command;
} table = {.lock = PTHREAD_MUTEX_INITIALIZER};

static struct {
    const struct session_host *host; /* NULL when stopped. */
    uv_timer_t timer;
    struct task *look; /* NULL when none runs. */
    bool has_newcomer;
} watch;

/* On a thread. */

/* Called with the lock, which it lets go of meanwhile. Even closing a file may block. */
static void look_at(uint32_t pid, struct entry *entry)
{
    int64_t now = clock_now();
    bool is_expired = now - entry->last_alive > AFTERLIFE;
    struct stderr_place former = {0}, place = {0};
    if (is_expired || entry->is_outdated) {
        former = entry->place;
        entry->place = place;
    }
    place = stderr_place_copy(&entry->place);
    entry->due = now + (now - entry->added < YOUTH ? 1 : LOOK_PERIOD);
    entry->is_outdated = false;
    entry->is_busy = !is_expired;
    uint64_t start_stamp = entry->start_stamp;
    if (is_expired)
        free(id_map_remove(&table.entries, pid));
    pthread_mutex_unlock(&table.lock);
    stderr_place_free(&former);
    struct process_info process;
    if (!is_expired && process_describe(pid, &process) && process.start_stamp == start_stamp)
        stderr_place_update(&place, pid);
    pthread_mutex_lock(&table.lock);
    if (is_expired)
        return;
    former = entry->place;
    entry->place = place;
    entry->is_busy = false;
    pthread_mutex_unlock(&table.lock);
    stderr_place_free(&former);
    pthread_mutex_lock(&table.lock);
}

static void look_at_those_due(struct task *task)
{
    (void)task;
    struct pid_list due = {0};
    size_t position = 0;
    uint64_t pid = 0;
    int64_t now = clock_now();
    pthread_mutex_lock(&table.lock);
    for (const struct entry *entry; (entry = id_map_next(&table.entries, &position, &pid));)
        if (entry->due <= now)
            pid_list_add(&due, (uint32_t)pid);
    for (size_t i = 0; i < due.count; i++) {
        struct entry *entry = id_map_get(&table.entries, due.pids[i]);
        if (entry && !entry->is_busy)
            look_at(due.pids[i], entry);
    }
    pthread_mutex_unlock(&table.lock);
    free(due.pids);
}

static bool is_inherited(const struct stderr_place *place)
{
    return table.inherited.kind && place->stream.st_dev == table.inherited.stream.st_dev &&
           place->stream.st_ino == table.inherited.stream.st_ino;
}

/* The agent's log shares COMMAND's file. */
static void drop_own_lines(struct buffer *text)
{
    size_t kept = 0;
    for (size_t at = 0, size; at < text->size; at += size) {
        const uint8_t *line = text->data + at, *end = memchr(line, '\n', text->size - at);
        size = end ? (size_t)(end + 1 - line) : text->size - at;
        if (size < strlen(OWN_PREFIX) || memcmp(line, OWN_PREFIX, strlen(OWN_PREFIX)) != 0) {
            memmove(text->data + kept, line, size);
            kept += size;
        }
    }
    text->size = kept;
}

static bool read_when_settled(const struct stderr_place *place, uint32_t pid, struct buffer *text, struct error *err)
{
    bool ok = stderr_place_read(place, pid, true, text, err);
    for (int readings = 1; readings < MOST_READINGS && (place->kind == STDERR_SOCKET || *place->container);
         readings++) {
        size_t size = text->size;
        uv_sleep(SETTLING_MILLISECONDS);
        buffer_clear(text);
        ok = stderr_place_read(place, pid, true, text, err);
        if (text->size == size && (size || readings > 1 || !place->log))
            break;
    }
    return ok;
}

bool stderr_watch_read(uint32_t pid, bool has_ended, struct buffer *text, struct error *err)
{
    pthread_mutex_lock(&table.lock);
    const struct entry *entry = id_map_get(&table.entries, pid);
    struct stderr_place place =
        entry && !entry->is_outdated ? stderr_place_copy(&entry->place) : (struct stderr_place){0};
    pthread_mutex_unlock(&table.lock);
    stderr_place_update(&place, pid);

    /* One that was too quick to be seen most likely kept what it inherited. */
    pthread_mutex_lock(&table.lock);
    bool is_commands = is_inherited(&place) || (table.inherited.kind && !place.kind && !place.refusal);
    /* COMMAND is first seen while it is held, before the relay is put in place. */
    bool is_relayed = stderr_relay_carries(&place.stream) ||
                      (is_commands && (!place.kind || pid == table.command) && stderr_relay_is_used());
    struct stderr_place inherited = is_commands ? stderr_place_copy(&table.inherited) : (struct stderr_place){0};
    pthread_mutex_unlock(&table.lock);

    const struct stderr_place *chosen = is_commands ? &inherited : &place;
    bool ok = true;
    if (is_relayed)
        stderr_relay_read(text);
    else if (has_ended)
        ok = read_when_settled(chosen, pid, text, err);
    else
        ok = stderr_place_read(chosen, pid, is_commands, text, err);
    if (is_commands)
        drop_own_lines(text);
    if (text->size > STDERR_TAIL)
        stderr_cut_start(text, text->size - STDERR_TAIL);
    stderr_place_free(&inherited);
    stderr_place_free(&place);
    return ok && (!text->failed || error_no_memory(err));
}

/* On the loop. */

static void start_look(void);

static void free_look(struct task *task)
{
    free(task);
}

static void on_look_stuck(struct task *task)
{
    (void)task;
    watch.look = NULL;
    if (watch.has_newcomer)
        start_look();
}

static void on_looked(struct task *task)
{
    free(task);
    on_look_stuck(NULL);
}

static void start_look(void)
{
    if (watch.look || !(watch.look = malloc(sizeof *watch.look)))
        return;
    watch.has_newcomer = false;
    *watch.look = (struct task){.work = look_at_those_due,
                                .done = on_looked,
                                .patience = LOOK_PATIENCE,
                                .timed_out = on_look_stuck,
                                .free = free_look};
    task_start(watch.host->loop, watch.look);
}

static bool is_wanted(void)
{
    return watch.host && watch.host->plan.needs->causes & RECORD_BIT(RECORD_OUTPUT);
}

/* With the lock. NULL when out of memory; the process is then looked at only when it is read. */
static struct entry *note_alive(const struct process_info *target)
{
    struct entry *entry = id_map_get(&table.entries, target->pid);
    if (!entry && (!(entry = calloc(1, sizeof *entry)) || !id_map_put(&table.entries, target->pid, entry))) {
        free(entry);
        return NULL;
    }
    entry->last_alive = clock_now();
    if (entry->start_stamp != target->start_stamp) {
        entry->start_stamp = target->start_stamp;
        entry->added = entry->due = entry->last_alive;
        entry->is_outdated = true;
    }
    return entry;
}

void stderr_watch_add(const struct process_info *target)
{
    if (!is_wanted())
        return;
    pthread_mutex_lock(&table.lock);
    struct entry *entry = note_alive(target);
    if (entry)
        entry->added = entry->due = entry->last_alive;
    pthread_mutex_unlock(&table.lock);
    watch.has_newcomer = true;
    start_look();
}

static void tick(uv_timer_t *timer)
{
    uv_timer_start(timer, tick, clock_milliseconds_to_beat(TICK_MILLISECONDS), 0);
    bool is_any_due = false;
    size_t position = 0;
    int64_t now = clock_now();
    pthread_mutex_lock(&table.lock);
    for (const struct process_info *target; is_wanted() && (target = targets_next(watch.host->targets, &position));)
        note_alive(target);
    position = 0;
    for (const struct entry *entry; (entry = id_map_next(&table.entries, &position, NULL));)
        is_any_due |= entry->due <= now && !entry->is_busy;
    pthread_mutex_unlock(&table.lock);
    if (is_any_due)
        start_look();
}

void stderr_watch_start(const struct session_host *host)
{
    watch.host = host;
    uv_timer_init(host->loop, &watch.timer);
    uv_timer_start(&watch.timer, tick, TICK_MILLISECONDS, 0);
    if (!host->command || table.inherited.kind)
        return;
    struct stderr_place inherited = {0};
    stderr_place_update(&inherited, PROCFS_SELF);
    pthread_mutex_lock(&table.lock);
    table.inherited = inherited;
    table.command = command_pid(host->command);
    pthread_mutex_unlock(&table.lock);
}

void stderr_watch_stop(void)
{
    if (!watch.host)
        return;
    if (watch.look)
        task_abandon(watch.look);
    uv_close((uv_handle_t *)&watch.timer, NULL);
    watch.host = NULL;
    watch.look = NULL;
}
