#include "os/targets.h"
#include "base/array.h"
#include "base/cursor.h"
#include "base/id_map.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/task.h"
#include <inttypes.h>
#include <stdlib.h>

#define NARROW_SCAN_MILLISECONDS 250
#define WIDE_SCAN_MILLISECONDS 1000
/* A new process is read at every scan, since it usually execs soon; an old one only now and then. */
#define YOUTH (3 * SECOND)
#define SCANS_BETWEEN_READS 64
/* An ended target's last events may still be in a buffer. */
#define AFTERLIFE MINUTE
#define DEEPEST_ANCESTRY 64
#define CANDIDATES_NAMED 12
#define FIRST_NAMING_PATIENCE (2 * SECOND)

struct tracked {
    struct process_info info;
    bool is_target;
    bool is_family; /* Chosen by pid or descent, whatever its name. */
    bool is_ours;
    bool is_gone;
    bool is_unseen;
    enum runtime_state runtime;
    int64_t changed;
    uint64_t seen_in;            /* The scan that last listed it. */
    struct container *container; /* NULL outside one, and where that matters to no one. */
    int64_t naming_due;
};

/* The look-up of one container's names, which are on a disk. */
struct naming {
    struct task task;
    struct targets *targets;
    struct container container;
};

struct targets {
    uv_timer_t timer;
    struct target_listener listener;
    struct string_list globs;
    struct id_map tracked;
    struct naming *naming; /* Under way, or NULL. */
    bool is_everyone, has_scanned, chooses_containers, lacks_names;
    uint32_t self, ancestor;
    uint64_t scans, churn;
    int64_t scan_time;
};

static bool name_is_chosen(const struct targets *targets, const char *name)
{
    for (size_t i = 0; name && *name && i < targets->globs.count; i++)
        if (glob_match(targets->globs.items[i], name))
            return true;
    return false;
}

static bool container_is_chosen(const struct targets *targets, const struct container *container)
{
    for (size_t i = 0; container && i < targets->globs.count; i++)
        if (container_matches(container, targets->globs.items[i]))
            return true;
    return false;
}

/* A runtime starts a process first, and then moves it into its container. */
static void find_container(struct targets *targets, struct tracked *process)
{
    struct container found = {0};
    container_identify(process->info.pid, found.id);
    if (!*found.id || (process->container && strcmp(process->container->id, found.id) == 0) ||
        (!process->container && !(process->container = malloc(sizeof found))))
        return;
    const struct tracked *parent = id_map_get(&targets->tracked, process->info.parent);
    bool is_parents = parent && parent != process && parent->container && strcmp(parent->container->id, found.id) == 0;
    *process->container = is_parents ? *parent->container : found;
    process->naming_due = 0;
    targets->lacks_names = true;
}

static void free_tracked(void *value)
{
    free(((struct tracked *)value)->container);
    free(value);
}

/* Reports any change in whether it is a target. A process stays one when it execs under another name. */
static void judge(struct targets *targets, struct tracked *process, bool was_renamed)
{
    bool was_target = process->is_target;
    if (process->is_ours || process->info.is_kernel)
        return;
    process->is_target |= targets->is_everyone || process->is_family || name_is_chosen(targets, process->info.name) ||
                          name_is_chosen(targets, process->info.pool);
    if (process->is_target || targets->chooses_containers)
        find_container(targets, process);
    process->is_target |= container_is_chosen(targets, process->container);
    if (process->is_target && (!was_target || was_renamed) && targets->has_scanned)
        targets->listener.added(targets->listener.context, &process->info);
}

static void retire(struct targets *targets, struct tracked *process)
{
    if (process->is_gone)
        return;
    process->is_gone = true;
    process->changed = clock_now();
    if (process->is_target && targets->has_scanned)
        targets->listener.removed(targets->listener.context, &process->info);
}

static struct tracked *examine(struct targets *targets, uint32_t pid, int depth);

static void inherit(struct targets *targets, struct tracked *process, int depth)
{
    uint32_t parent_pid = process->info.parent;
    struct tracked *parent = id_map_get(&targets->tracked, parent_pid);
    if ((!parent || parent->is_gone) && parent_pid && parent_pid != process->info.pid && depth < DEEPEST_ANCESTRY)
        parent = examine(targets, parent_pid, depth + 1);
    /* Windows keeps a dead parent's pid, which a younger process may have by now. */
    if (parent && parent->info.start_stamp > process->info.start_stamp)
        parent = NULL;
    /* Where COMMAND is the agent's own child, it is marked as family before it is met here. */
    bool under_ancestor = targets->ancestor && parent_pid == targets->ancestor;
    process->is_family = process->info.pid != targets->self && (under_ancestor || (parent && parent->is_family));
    process->is_ours = process->info.pid == targets->self || (!process->is_family && parent && parent->is_ours);
}

/* For a process that runs. NULL when out of memory. */
static struct tracked *track(struct targets *targets, struct process_info info, int depth)
{
    struct tracked *process = id_map_get(&targets->tracked, info.pid);
    if (process && info.start_stamp != process->info.start_stamp)
        retire(targets, process);
    if (!process && (!(process = calloc(1, sizeof *process)) || !id_map_put(&targets->tracked, info.pid, process))) {
        free(process);
        return NULL;
    }
    bool is_new = !process->info.pid || process->is_gone;
    if (!is_new && info.name_is_a_guess)
        text_put(info.name, sizeof info.name, process->info.name);
    bool was_renamed = !is_new && strcmp(info.name, process->info.name) != 0;
    if (is_new) {
        free(process->container);
        *process = (struct tracked){0};
    }
    process->info = info;
    process->seen_in = targets->scans;
    if (is_new || was_renamed)
        process->changed = clock_now();
    if (is_new)
        inherit(targets, process, depth);
    judge(targets, process, was_renamed);
    return process;
}

/* NULL when the process is gone. */
static struct tracked *examine(struct targets *targets, uint32_t pid, int depth)
{
    struct process_info info;
    struct tracked *process = id_map_get(&targets->tracked, pid);
    if (process && !process->is_gone &&
        (process->is_unseen || (clock_now() - process->changed >= YOUTH && process_is_unchanged(&process->info)))) {
        process->seen_in = targets->scans;
        return process;
    }
    if (process_describe(pid, &info) && !info.has_ended)
        return track(targets, info, depth);
    if (process)
        retire(targets, process);
    return NULL;
}

void targets_examine(struct targets *targets, uint32_t pid)
{
    examine(targets, pid, 0);
}

static bool is_due_for_reading(const struct targets *targets, const struct tracked *process)
{
    bool is_young = targets->scan_time - process->changed < YOUTH;
    /* A chosen process is always read, so that its end shows while it is still a zombie. */
    bool is_chosen = process->is_target && !targets->is_everyone;
    /* Descent is known from the first reading, so only a new name can make a process a target later. */
    bool has_its_turn = (targets->globs.count || targets->is_everyone) &&
                        (is_young || (targets->scans + process->info.pid) % SCANS_BETWEEN_READS == 0);
    return !process->is_gone && !process->info.is_kernel && (is_chosen || has_its_turn);
}

static void visit(void *context, uint32_t pid)
{
    struct targets *targets = context;
    struct tracked *process = id_map_get(&targets->tracked, pid);
    if (!process || process->is_gone || is_due_for_reading(targets, process))
        examine(targets, pid, 0);
    else
        process->seen_in = targets->scans;
}

static bool is_forgettable(void *value, void *context)
{
    struct tracked *process = value;
    const struct targets *targets = context;
    bool matters = process->is_target && (!targets->is_everyone || process->container || process->runtime) &&
                   targets->scan_time - process->changed < AFTERLIFE;
    if (!process->is_gone || matters)
        return false;
    free_tracked(process);
    return true;
}

/* Listeners may examine processes, which changes the map, so the pids are gathered before any is told. */
static void tell_each(struct targets *targets, bool (*concerns)(const struct targets *, const struct tracked *),
                      void (*tell)(struct targets *, struct tracked *))
{
    struct buffer pids = {0};
    size_t position = 0;
    for (const struct tracked *process; (process = id_map_next(&targets->tracked, &position, NULL));)
        if (concerns(targets, process))
            buffer_append_u32(&pids, process->info.pid);
    for (size_t at = 0; at < pids.size; at += sizeof(uint32_t))
        tell(targets, id_map_get(&targets->tracked, load_u32(pids.data + at)));
    buffer_free(&pids);
}

static bool was_missed(const struct targets *targets, const struct tracked *process)
{
    return !process->is_gone && !process->is_unseen && process->seen_in != targets->scans;
}

static bool is_live_target(const struct targets *targets, const struct tracked *process)
{
    (void)targets;
    return process->is_target && !process->is_gone;
}

static void announce(struct targets *targets, struct tracked *process)
{
    targets->listener.added(targets->listener.context, &process->info);
}

static void on_timer(uv_timer_t *timer);

static void plan_scan(struct targets *targets)
{
    uint64_t period = targets->is_everyone ? WIDE_SCAN_MILLISECONDS : NARROW_SCAN_MILLISECONDS;
    uv_timer_start(&targets->timer, on_timer, clock_milliseconds_to_beat(period), 0);
}

static void on_timer(uv_timer_t *timer)
{
    struct targets *targets = CONTAINER_OF(timer, struct targets, timer);
    plan_scan(targets);
    targets_scan(targets);
}

static void read_again(struct targets *targets, struct tracked *process)
{
    examine(targets, process->info.pid, 0);
}

static bool is_unseen(const struct targets *targets, const struct tracked *process)
{
    (void)targets;
    return process->is_unseen && !process->is_gone;
}

static void forget_sighting(struct targets *targets, struct tracked *process)
{
    (void)targets;
    process->seen_in = UINT64_MAX;
}

static bool has_vanished(const struct targets *targets, const struct tracked *process)
{
    return is_unseen(targets, process) && process->seen_in == UINT64_MAX;
}

void targets_set_unseen(struct targets *targets, const struct process_info *processes, size_t count)
{
    tell_each(targets, is_unseen, forget_sighting);
    for (size_t i = 0; i < count; i++) {
        struct tracked *process = track(targets, processes[i], 0);
        if (process)
            process->is_unseen = true;
    }
    tell_each(targets, has_vanished, retire);
}

/* Containers' names. */

static bool is_being_named(const struct targets *targets, const struct tracked *process)
{
    return process->container && strcmp(process->container->id, targets->naming->container.id) == 0;
}

/* The kubelet writes a name just after the container has started, and some containers never get one. */
static void give_names(struct targets *targets, struct tracked *process)
{
    int64_t now = clock_now();
    if (!*process->container->name)
        *process->container = targets->naming->container;
    process->naming_due = now + LESSER((now - process->changed) / 2, MINUTE) + 100 * MILLISECOND;
    if (!process->is_gone)
        judge(targets, process, false);
}

static void look_up_names(struct task *task)
{
    container_look_up(&((struct naming *)task)->container);
}

static void free_naming(struct task *task)
{
    free(task);
}

static const struct container *next_to_name(struct targets *targets)
{
    size_t position = 0;
    bool lacks_names = false;
    for (const struct tracked *each;
         targets->lacks_names && (each = id_map_next(&targets->tracked, &position, NULL));) {
        if (each->is_gone || !each->container || *each->container->name)
            continue;
        if (each->naming_due <= targets->scan_time)
            return each->container;
        lacks_names = true;
    }
    targets->lacks_names = lacks_names;
    return NULL;
}

static void on_named(struct task *task);

/* With no loop, the caller waits for it. */
static bool start_naming(struct targets *targets, uv_loop_t *loop)
{
    const struct container *container = targets->naming ? NULL : next_to_name(targets);
    if (!container || !(targets->naming = malloc(sizeof *targets->naming)))
        return false;
    *targets->naming = (struct naming){{look_up_names, on_named, .free = free_naming}, targets, *container};
    task_start(loop, &targets->naming->task);
    return true;
}

static void finish_naming(struct targets *targets)
{
    tell_each(targets, is_being_named, give_names);
    free(targets->naming);
    targets->naming = NULL;
}

static void on_named(struct task *task)
{
    struct targets *targets = ((struct naming *)task)->targets;
    finish_naming(targets);
    start_naming(targets, targets->timer.loop);
}

static void abandon_naming(struct targets *targets)
{
    if (targets->naming)
        task_abandon(&targets->naming->task);
    targets->naming = NULL;
}

/* So that a container that is running already is a target from the start. */
static void name_first_containers(struct targets *targets)
{
    int64_t deadline = clock_now() + FIRST_NAMING_PATIENCE;
    while (clock_now() < deadline && start_naming(targets, NULL)) {
        if (task_wait(&targets->naming->task, FIRST_NAMING_PATIENCE))
            finish_naming(targets);
        else
            abandon_naming(targets);
    }
}

void targets_scan(struct targets *targets)
{
    struct error err;
    uint64_t churn = process_churn();
    targets->scans++;
    targets->scan_time = clock_now();
    if (churn && churn == targets->churn && targets->scans % SCANS_BETWEEN_READS)
        tell_each(targets, is_due_for_reading, read_again);
    else if (process_each(visit, targets, &err))
        tell_each(targets, was_missed, retire);
    else
        log_warning("%s", err.message);
    targets->churn = churn;
    id_map_sweep(&targets->tracked, is_forgettable, targets);
    if (targets->has_scanned) {
        start_naming(targets, targets->timer.loop);
        return;
    }
    name_first_containers(targets);
    targets->has_scanned = true;
    tell_each(targets, is_live_target, announce);
    plan_scan(targets);
}

static struct tracked *adopt(struct targets *targets, uint32_t pid)
{
    struct tracked *process = examine(targets, pid, 0);
    if (process) {
        process->is_family = true;
        process->is_ours = false;
        judge(targets, process, false);
    }
    return process;
}

void targets_follow_family(struct targets *targets, uint32_t ancestor, uint32_t first)
{
    targets->ancestor = ancestor;
    adopt(targets, first);
}

static bool adopt_pids(struct targets *targets, const struct target_choice *choice, struct error *err)
{
    for (size_t i = 0; i < choice->pid_count; i++)
        if (!adopt(targets, choice->pids[i]))
            return error_set(err, CAUSE_USAGE,
                             "there is no process %" PRIu32 "; `flightrec ps` lists what can be attached",
                             choice->pids[i]);
    /* A chosen process may have been met first as another's parent, before it was known to be family. */
    size_t position = 0;
    for (struct tracked *process; (process = id_map_next(&targets->tracked, &position, NULL));)
        process->is_gone = !process->is_family;
    return true;
}

bool targets_open(uv_loop_t *loop, const struct target_choice *choice, struct target_listener listener,
                  struct targets **out, struct error *err)
{
    struct targets *targets = calloc(1, sizeof *targets);
    if (!targets)
        return error_no_memory(err);
    uv_timer_init(loop, &targets->timer);
    targets->listener = listener;
    targets->self = (uint32_t)uv_os_getpid();
    bool ok = !choice->globs || string_list_merge(&targets->globs, choice->globs) || error_no_memory(err);
    for (size_t i = 0; i < targets->globs.count; i++)
        targets->chooses_containers |= container_is_target(targets->globs.items[i]);
    targets->is_everyone = !targets->globs.count && !choice->pid_count && !choice->has_command;
    if (!ok || !adopt_pids(targets, choice, err)) {
        targets_close(targets);
        return false;
    }
    *out = targets;
    return true;
}

static void on_closed(uv_handle_t *timer)
{
    struct targets *targets = CONTAINER_OF(timer, struct targets, timer);
    id_map_free(&targets->tracked, free_tracked);
    string_list_free(&targets->globs);
    free(targets);
}

void targets_close(struct targets *targets)
{
    if (!targets)
        return;
    abandon_naming(targets);
    uv_close((uv_handle_t *)&targets->timer, on_closed);
}

void targets_note_runtime(struct targets *targets, uint32_t pid, enum runtime_state state)
{
    struct tracked *process = id_map_get(&targets->tracked, pid);
    if (process && container_confines_agent())
        process->runtime = state;
}

enum runtime_state targets_runtime(const struct targets *targets, uint32_t pid)
{
    const struct tracked *process = id_map_get(&targets->tracked, pid);
    return process ? process->runtime : RUNTIME_UNWATCHED;
}

bool targets_are_everyone(const struct targets *targets)
{
    return targets->is_everyone;
}

bool targets_include(const struct targets *targets, uint32_t pid, const char *name)
{
    const struct tracked *process = id_map_get(&targets->tracked, pid);
    if (process && (process->is_target || (process->is_ours && !process->is_gone)))
        return process->is_target;
    return targets->is_everyone || name_is_chosen(targets, name);
}

const struct process_info *targets_find(const struct targets *targets, uint32_t pid)
{
    const struct tracked *process = id_map_get(&targets->tracked, pid);
    return process && is_live_target(targets, process) ? &process->info : NULL;
}

static struct container container_in_common(const struct targets *targets)
{
    struct container common = {0};
    size_t position = 0, count = 0;
    for (const struct tracked *process; (process = id_map_next(&targets->tracked, &position, NULL));) {
        const struct container *own = process->container ? process->container : &(struct container){0};
        if (!is_live_target(targets, process))
            continue;
        if (!count++)
            common = *own;
        if (strcmp(common.id, own->id) != 0)
            *common.id = *common.name = '\0';
        if (strcmp(common.pod, own->pod) != 0)
            *common.pod = '\0';
    }
    return common;
}

struct container targets_container(const struct targets *targets, uint32_t pid)
{
    const struct tracked *process = id_map_get(&targets->tracked, pid);
    struct container container = !pid                            ? container_in_common(targets)
                                 : process && process->container ? *process->container
                                                                 : (struct container){0};
    container_add_given_names(&container);
    return container;
}

const struct process_info *targets_next(const struct targets *targets, size_t *position)
{
    for (const struct tracked *process; (process = id_map_next(&targets->tracked, position, NULL));)
        if (is_live_target(targets, process))
            return &process->info;
    return NULL;
}

static void explain_miss(const char *glob, const struct string_list *names, struct string_list *sentences)
{
    struct suggestion closest = {.wanted = glob};
    for (size_t i = 0; i < names->count; i++) {
        if (glob_match(glob, names->items[i]))
            return;
        suggestion_offer(&closest, names->items[i]);
    }
    struct buffer text = {0};
    buffer_printf(&text, "No running process matches the target \"%s\", which is compared with whole names.", glob);
    if (closest.best)
        buffer_printf(&text, " The closest is \"%s\".", closest.best);
    for (size_t i = 0; i < LESSER(names->count, CANDIDATES_NAMED); i++)
        buffer_printf(&text, "%s%s", i ? ", " : " The newest processes are: ", names->items[i]);
    buffer_append_text(&text, names->count ? "." : "");
    string_list_add(sentences, buffer_text(&text));
    buffer_free(&text);
}

static void explain_container_miss(const struct targets *targets, const char *target, struct string_list *sentences)
{
    struct string_list names = {0};
    size_t position = 0;
    bool is_matched = false, has_names = false;
    for (const struct tracked *process; (process = id_map_next(&targets->tracked, &position, NULL));) {
        if (process->is_gone || !process->container)
            continue;
        is_matched |= container_matches(process->container, target);
        has_names |= *process->container->name != '\0';
        if (names.count < CANDIDATES_NAMED)
            string_list_add_once(&names, container_text(process->container).text);
    }
    struct buffer text = {0};
    buffer_printf(&text, "No running container matches the target \"%s\".", target);
    for (size_t i = 0; i < names.count; i++)
        buffer_printf(&text, "%s%s%s", i ? ", " : " Some that run are: ", names.items[i],
                      i + 1 < names.count ? "" : ".");
    if (names.count && !has_names)
        buffer_append_text(&text, " Their names cannot be read; `flightrec doctor` says what that takes.");
    else if (!names.count && container_confines_agent())
        buffer_append_text(&text, " The agent sees no other container; give it the host's pids, or a process's name.");
    if (!is_matched)
        string_list_add(sentences, buffer_text(&text));
    buffer_free(&text);
    string_list_free(&names);
}

static int newest_first(const void *a, const void *b)
{
    uint64_t a_start = (*(const struct process_info *const *)a)->start_stamp;
    uint64_t b_start = (*(const struct process_info *const *)b)->start_stamp;
    return (a_start < b_start) - (a_start > b_start);
}

void targets_explain_misses(const struct targets *targets, struct string_list *sentences)
{
    const struct process_info **live = targets->globs.count ? calloc(targets->tracked.count + 1, sizeof *live) : NULL;
    if (!live)
        return;
    size_t count = 0, position = 0;
    for (const struct tracked *process; (process = id_map_next(&targets->tracked, &position, NULL));)
        if (!process->is_gone && !process->is_ours && !process->info.is_kernel)
            live[count++] = &process->info;
    qsort(live, count, sizeof *live, newest_first);
    struct string_list names = {0};
    for (size_t i = 0; i < count; i++) {
        string_list_add_once(&names, live[i]->name);
        if (live[i]->pool[0])
            string_list_add_once(&names, live[i]->pool);
    }
    for (size_t i = 0; i < targets->globs.count; i++) {
        if (container_is_target(targets->globs.items[i]))
            explain_container_miss(targets, targets->globs.items[i], sentences);
        else
            explain_miss(targets->globs.items[i], &names, sentences);
    }
    string_list_free(&names);
    free(live);
}
