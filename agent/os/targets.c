#include "os/targets.h"
#include "base/array.h"
#include "base/cursor.h"
#include "base/id_map.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "os/clock.h"
#include "os/file.h"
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

struct tracked {
    struct process_info info;
    bool is_target;
    bool is_family; /* Chosen by pid or descent, whatever its name. */
    bool is_ours;
    bool is_gone;
    int64_t changed;
    uint64_t seen_in; /* The scan that last listed it. */
};

struct targets {
    uv_timer_t timer;
    struct target_listener listener;
    struct string_list globs;
    struct id_map tracked;
    bool is_everyone, has_scanned;
    uint32_t self, ancestor;
    uint64_t scans, churn;
    int64_t scan_time;
};

static bool name_is_chosen(const struct targets *targets, const char *name)
{
    for (size_t i = 0; name && i < targets->globs.count; i++)
        if (glob_match(targets->globs.items[i], name))
            return true;
    return false;
}

/* Reports any change in whether it is a target. A process stays one when it execs under another name. */
static void judge(struct targets *targets, struct tracked *process, bool was_renamed)
{
    bool was_target = process->is_target;
    process->is_target |= !process->is_ours && !process->info.is_kernel &&
                          (targets->is_everyone || process->is_family || name_is_chosen(targets, process->info.name));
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

/* NULL when the process is gone. */
static struct tracked *examine(struct targets *targets, uint32_t pid, int depth)
{
    struct process_info info;
    struct tracked *process = id_map_get(&targets->tracked, pid);
    if (process && !process->is_gone && clock_now() - process->changed >= YOUTH &&
        process_is_unchanged(&process->info)) {
        process->seen_in = targets->scans;
        return process;
    }
    bool is_alive = process_describe(pid, &info) && !info.has_ended;
    if (process && (!is_alive || info.start_stamp != process->info.start_stamp))
        retire(targets, process);
    if (!is_alive)
        return NULL;
    if (!process && (!(process = calloc(1, sizeof *process)) || !id_map_put(&targets->tracked, pid, process))) {
        free(process);
        return NULL;
    }
    bool is_new = !process->info.pid || process->is_gone;
    if (!is_new && info.name_is_a_guess)
        text_put(info.name, sizeof info.name, process->info.name);
    bool was_renamed = !is_new && strcmp(info.name, process->info.name) != 0;
    if (is_new)
        *process = (struct tracked){0};
    process->info = info;
    process->seen_in = targets->scans;
    if (is_new || was_renamed)
        process->changed = clock_now();
    if (is_new)
        inherit(targets, process, depth);
    judge(targets, process, was_renamed);
    return process;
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
    bool matters = process->is_target && !targets->is_everyone && targets->scan_time - process->changed < AFTERLIFE;
    if (!process->is_gone || matters)
        return false;
    free(process);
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
    return !process->is_gone && process->seen_in != targets->scans;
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

static void on_timer(uv_timer_t *timer)
{
    targets_scan(CONTAINER_OF(timer, struct targets, timer));
}

static void read_again(struct targets *targets, struct tracked *process)
{
    examine(targets, process->info.pid, 0);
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
    if (targets->has_scanned)
        return;
    targets->has_scanned = true;
    tell_each(targets, is_live_target, announce);
    uint64_t period = targets->is_everyone ? WIDE_SCAN_MILLISECONDS : NARROW_SCAN_MILLISECONDS;
    uv_timer_start(&targets->timer, on_timer, period, period);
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
    id_map_free(&targets->tracked, free);
    string_list_free(&targets->globs);
    free(targets);
}

void targets_close(struct targets *targets)
{
    if (targets)
        uv_close((uv_handle_t *)&targets->timer, on_closed);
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
    for (size_t i = 0; i < count; i++)
        string_list_add_once(&names, live[i]->name);
    for (size_t i = 0; i < targets->globs.count; i++)
        explain_miss(targets->globs.items[i], &names, sentences);
    string_list_free(&names);
    free(live);
}
