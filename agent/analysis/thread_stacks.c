#include "analysis/thread_stacks.h"
#include "analysis/symbols.h"
#include "base/array.h"
#include "base/id_map.h"
#include "base/json.h"
#include "base/units.h"
#include "event/value.h"
#include "format/clr/layouts.h"
#include "format/samples/events.h"
#include <stdlib.h>

#define MAX_THREADS 65536
#define MAX_LOOKS 8
#define SAME_ROUND (2 * SECOND) /* The most that its two halves lie apart. */
#define BUSY_PERCENT 10
#define STILL_CPU (2 * MILLISECOND) /* Being looked at wakes a .NET thread for less than this. */

struct look {
    int64_t time, cpu;
    json_t *fields; /* NULL for a managed half. */
    const struct symbol **frames;
    size_t count;
};

/* The latest, oldest first. */
struct looks {
    struct look items[MAX_LOOKS];
    size_t count;
};

struct thread {
    uint32_t pid, tid;
    int64_t lock_owner; /* While it waits for a .NET lock. */
    struct looks native, managed;
    bool has_crashed, is_in_application;
};

struct gathering {
    struct input *input;
    struct id_map threads;
    struct buffer scratch;
};

static void free_look(struct look *look)
{
    json_decref(look->fields);
    free(look->frames);
}

static void free_thread(void *value)
{
    struct thread *thread = value;
    for (size_t i = 0; i < MAX_LOOKS; i++) {
        free_look(&thread->native.items[i]);
        free_look(&thread->managed.items[i]);
    }
    free(thread);
}

static struct look *add_look(struct gathering *gathering, struct looks *looks, const struct event *event)
{
    if (looks->count == MAX_LOOKS) {
        free_look(&looks->items[0]);
        memmove(looks->items, looks->items + 1, --looks->count * sizeof *looks->items);
    }
    struct symbol_stack stack = symbols_stack(gathering->input, event);
    struct look *look = &looks->items[looks->count++];
    *look = (struct look){.time = event->time, .count = stack.count};
    if (!(look->frames = calloc(look->count + 1, sizeof *look->frames)))
        return NULL;
    for (size_t i = 0; i < look->count; i++)
        look->frames[i] = stack.frames[i];
    event_integer(event, "cpu", &look->cpu);
    return look;
}

static json_t *read_fields(struct gathering *gathering, const struct event *event, int64_t lock_owner)
{
    static const char *const names[] = {"name", "state", "signal", "syscall", "file", "wchan", "owner"};
    json_t *fields = json_object();
    if (lock_owner)
        json_object_set_new(fields, "owner", json_integer(lock_owner));
    struct value value;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (event_field(event, names[i], &gathering->scratch, &value))
            json_object_set_new(fields, names[i],
                                value.kind == VALUE_TEXT  ? json_stringn(value.text.data, value.text.size)
                                : value.kind == VALUE_INT ? json_integer(value.integer)
                                                          : NULL);
    return fields;
}

static bool is_named(const struct event *event, const char *provider, const char *name)
{
    return strcmp(event->schema->name, name) == 0 && strcmp(event->schema->provider, provider) == 0;
}

static bool take_event(struct gathering *gathering, const struct event *event)
{
    bool is_crash = is_named(event, SAMPLES_PROVIDER, "crash");
    bool is_native = is_crash || is_named(event, STACKS_PROVIDER, STACKS_THREAD);
    bool is_managed = is_named(event, "Microsoft-DotNETCore-SampleProfiler", "ThreadSample");
    if (!is_native && !is_managed && !is_named(event, CLR_PROVIDER, "ContentionStart") &&
        !is_named(event, CLR_PROVIDER, "ContentionStop"))
        return true;
    uint64_t key = (uint64_t)event->pid << 32 | event->tid;
    struct thread *thread = id_map_get(&gathering->threads, key);
    if (!thread && gathering->threads.count == MAX_THREADS)
        return true;
    if (!thread && (!(thread = calloc(1, sizeof *thread)) || !id_map_put(&gathering->threads, key, thread))) {
        free(thread);
        return false;
    }
    thread->pid = event->pid;
    thread->tid = event->tid;
    if (!is_native && !is_managed) {
        thread->lock_owner = 0;
        event_integer(event, "LockOwnerThreadID", &thread->lock_owner);
        return true;
    }
    struct look *look = add_look(gathering, is_native ? &thread->native : &thread->managed, event);
    if (!look || !is_native)
        return look != NULL;
    look->fields = read_fields(gathering, event, thread->lock_owner);
    thread->has_crashed |= is_crash;
    return look->fields && (!is_crash || json_object_set_new(look->fields, "state", json_string("crashed")) == 0);
}

static uint64_t distance(int64_t a, int64_t b)
{
    return a > b ? (uint64_t)a - (uint64_t)b : (uint64_t)b - (uint64_t)a;
}

static const struct look *managed_half_of(const struct thread *thread, const struct look *native)
{
    const struct look *found = NULL;
    for (const struct look *each = thread->managed.items; each < thread->managed.items + thread->managed.count; each++)
        if (distance(each->time, native->time) < (found ? distance(found->time, native->time) : SAME_ROUND))
            found = each;
    return found;
}

/* The runtime knows a blocked thread's managed frames best. A running thread's sample is of one moment, and is
 * preferred unless it broke off among them. */
static json_t *join_halves(struct thread *thread, const struct look *look)
{
    size_t native = 0;
    while (native < look->count && look->frames[native]->kind == SYMBOL_NATIVE)
        native++;
    const char *state = json_text_of(look->fields, "state");
    bool is_enough = native < look->count &&
                     (strcmp(state, "crashed") == 0 ||
                      (strcmp(state, "running") == 0 && look->frames[look->count - 1]->kind == SYMBOL_NATIVE));
    const struct look *managed = look->fields && !is_enough ? managed_half_of(thread, look) : NULL;
    if (!managed)
        native = look->count;
    json_t *names = json_array();
    for (size_t i = 0; i < native + (managed ? managed->count : 0); i++) {
        const struct symbol *symbol = i < native ? look->frames[i] : managed->frames[i - native];
        thread->is_in_application |= symbol->is_application;
        json_array_append_new(names, json_repaired_string(symbol->name));
    }
    return names;
}

static void judge_progress(struct thread *thread, const json_t *stack, json_t *group)
{
    const struct look *first = thread->native.items, *last = first + thread->native.count - 1;
    bool is_same = true;
    for (const struct look *look = first + 1; look <= last; look++) {
        json_t *later = join_halves(thread, look);
        is_same &= json_equal(later, stack) && json_equal(look->fields, first->fields);
        json_decref(later);
    }
    double cpu = (double)last->cpu - (double)first->cpu;
    double percent = LESSER(100 * cpu / (double)GREATER(distance(last->time, first->time), 1), 100);
    json_object_set_new(group, "progress",
                        json_string(percent >= BUSY_PERCENT      ? "busy"
                                    : is_same && cpu < STILL_CPU ? "still"
                                                                 : "moving"));
    if (percent >= BUSY_PERCENT)
        json_object_set_new(group, "cpu", json_integer((json_int_t)percent));
}

struct described {
    const struct thread *thread;
    json_t *group; /* Without its threads. */
    json_t *name;
    char *key;
    int rank;
};

/* Without a native half, as in another tool's trace, it is the thread's last sample. */
static bool describe(struct thread *thread, struct described *out)
{
    const struct look *look = !thread->native.count ? &thread->managed.items[thread->managed.count - 1]
                              : thread->has_crashed ? &thread->native.items[thread->native.count - 1]
                                                    : thread->native.items;
    json_t *group = look->fields ? json_copy(look->fields) : json_object(), *stack = join_halves(thread, look);
    *out = (struct described){thread, group, json_object_get(look->fields, "name"), NULL, 0};
    json_object_del(group, "name");
    if (thread->native.count > 1 && !thread->has_crashed)
        judge_progress(thread, stack, group);
    out->rank = 8 * thread->has_crashed + 4 * thread->is_in_application +
                2 * (json_object_get(group, "owner") != NULL) + (strcmp(json_text_of(group, "state"), "sleeping") != 0);
    return json_object_set_new(group, "stack", stack) == 0 && (out->key = json_dumps(group, JSON_COMPACT));
}

static int compare_described(const void *left, const void *right)
{
    const struct described *a = left, *b = right;
    if (a->thread->pid != b->thread->pid)
        return a->thread->pid < b->thread->pid ? -1 : 1;
    int order = a->rank != b->rank ? b->rank - a->rank : strcmp(a->key, b->key);
    return order ? order : (a->thread->tid > b->thread->tid) - (a->thread->tid < b->thread->tid);
}

static json_t *fold(struct input *input, const struct described *items, size_t count)
{
    json_t *processes = json_array(), *process = NULL, *threads = NULL;
    bool ok = true;
    for (const struct described *item = items; ok && item < items + count; item++) {
        uint32_t pid = item->thread->pid;
        bool is_new_process = item == items || item[-1].thread->pid != pid;
        if (is_new_process) {
            process = json_pack("{sI ss? si s[]}", "pid", (json_int_t)pid, "process", symbols_process_name(input, pid),
                                "threads", 0, "groups");
            ok = json_array_append_new(processes, process) == 0;
        }
        if (ok && (is_new_process || strcmp(item[-1].key, item->key) != 0))
            ok = json_object_set_new(item->group, "threads", threads = json_array()) == 0 &&
                 json_array_append(json_object_get(process, "groups"), item->group) == 0;
        ok = ok && json_integer_set(json_object_get(process, "threads"), json_count_of(process, "threads") + 1) == 0 &&
             json_array_append_new(
                 threads, json_pack("{sI sO?}", "tid", (json_int_t)item->thread->tid, "name", item->name)) == 0;
    }
    if (ok)
        return processes;
    json_decref(processes);
    return NULL;
}

/* A ring may still hold the managed halves of an earlier incident, whose threads have ended since. */
static bool is_wanted(const struct thread *thread, bool has_native)
{
    return thread->native.count || (thread->managed.count && !has_native);
}

static json_t *describe_all(struct gathering *gathering, struct error *err)
{
    struct described *items = calloc(gathering->threads.count + 1, sizeof *items);
    size_t count = 0, position = 0;
    bool ok = items != NULL, has_native = false;
    for (const struct thread *thread; (thread = id_map_next(&gathering->threads, &position, NULL));)
        has_native |= thread->native.count > 0;
    position = 0;
    for (struct thread *thread; ok && (thread = id_map_next(&gathering->threads, &position, NULL));)
        ok = !is_wanted(thread, has_native) || describe(thread, &items[count++]);
    if (ok)
        qsort(items, count, sizeof *items, compare_described);
    json_t *processes = ok && count ? fold(gathering->input, items, count) : NULL;
    if (ok && !count)
        error_set(err, CAUSE_MISSING,
                  "%s has no threads' stacks: they are taken on Linux, of targets that still run at the firing, when "
                  "snapshots.collect has `stacks`",
                  input_path(gathering->input));
    else if (!processes)
        error_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        json_decref(items[i].group);
        free(items[i].key);
    }
    free(items);
    return processes;
}

json_t *thread_stacks_read(struct input *input, struct error *err)
{
    struct gathering gathering = {.input = input};
    const struct event *event;
    enum read_result result;
    while ((result = input_next(input, &event, err)) == READ_EVENT &&
           (take_event(&gathering, event) || error_no_memory(err)))
        continue;
    json_t *processes = result == READ_END ? describe_all(&gathering, err) : NULL;
    id_map_free(&gathering.threads, free_thread);
    buffer_free(&gathering.scratch);
    return processes;
}
