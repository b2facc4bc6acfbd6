#include "format/etl/scope.h"

#include "base/array.h"
#include "base/text.h"
#include "event/value.h"
#include "format/etl/kernel_layouts.h"
#include "format/etl/manifest_cache.h"
#include "format/etl/manifest_chunks.h"

#include <stdlib.h>
#include <xxhash.h>

#define MOST_LINES 4096
#define MOST_IDS 1000000
#define MOST_HOLDERS 256 /* Of one pid. */
#define IDLE_PID 0       /* The kernel's own images are listed under it. */

static bool add_id(struct id_map *set, uint64_t id)
{
    return set->count == MOST_IDS || id_map_put(set, id, set);
}

static bool take_line(struct etl_scope *scope, const char *line, struct error *err)
{
    const char *value = line + strcspn(line, "\t") + (strchr(line, '\t') != NULL);
    uint64_t pid = strtoul(value, NULL, 10);
    struct guid provider;
    bool is_kept;
    if (text_starts_with(line, ETL_SCOPE_NAME))
        is_kept = string_list_add(&scope->names, value);
    else if (text_starts_with(line, ETL_SCOPE_PID))
        is_kept = add_id(&scope->listed, pid) && add_id(&scope->pids, pid);
    else if (text_starts_with(line, ETL_SCOPE_FAMILY))
        is_kept = add_id(&scope->listed, pid) && add_id(&scope->pids, pid) && add_id(&scope->family, pid);
    else if (text_starts_with(line, ETL_SCOPE_PROVIDER) && guid_parse(value, &provider))
        is_kept = add_id(&scope->providers, etl_provider_key(&provider));
    else
        return error_set(err, CAUSE_DAMAGED, "a line names no process, family or provider");
    return is_kept || error_no_memory(err);
}

bool etl_scope_load(struct etl_scope *scope, const void *data, size_t size, struct error *err)
{
    scope->is_given = true;
    char *text = text_copy_part(data, size);
    if (!text)
        return error_no_memory(err);
    bool ok = text_starts_with(text, ETL_SCOPE_HEADER) || error_set(err, CAUSE_DAMAGED, "it has no header");
    char *line = ok ? text + strlen(ETL_SCOPE_HEADER) : text;
    for (size_t count = 0; ok && *line; count++) {
        char *end = line + strcspn(line, "\n"), *next = end + (*end != '\0');
        *end = '\0';
        ok = count < MOST_LINES ? take_line(scope, line, err)
                                : error_set(err, CAUSE_DAMAGED, "it has more than %d lines", MOST_LINES);
        line = next;
    }
    free(text);
    return ok;
}

static bool is_kernel(const struct event *event)
{
    return strcmp(event->schema->provider, ETL_KERNEL_PROVIDER) == 0;
}

/* A process that had a pid from some time on. */
struct holder {
    struct holder *earlier;
    uint64_t key;
    int64_t since;
    size_t depth;
    bool is_target;
};

static void free_holders(void *newest)
{
    for (struct holder *holder = newest, *earlier; holder; holder = earlier) {
        earlier = holder->earlier;
        free(holder);
    }
}

/* By time, since the decoder's names are sure only when it reads in time order. */
static bool is_of_stranger(const struct etl_scope *scope, const struct event *event)
{
    const struct holder *newest = id_map_get(&scope->holders, event->pid), *holder = newest;
    while (holder && holder->since > event->time)
        holder = holder->earlier;
    return newest && !(holder && holder->is_target);
}

static bool add_holder(struct etl_scope *scope, const struct event *event, uint64_t key, bool is_target)
{
    struct holder *newest = id_map_get(&scope->holders, event->pid);
    bool is_start = strcmp(event->schema->name, "Process/Start") == 0;
    if (newest && !is_start) {
        newest->is_target |= is_target && newest->key == key;
        return true;
    }
    if (newest && !newest->is_target && !is_target) {
        newest->key = key;
        return true;
    }
    if (newest ? newest->depth == MOST_HOLDERS : scope->holders.count == MOST_IDS) {
        if (newest)
            newest->is_target = false;
        return true;
    }
    struct holder *holder = malloc(sizeof *holder);
    if (!holder || !id_map_put(&scope->holders, event->pid, holder)) {
        free(holder);
        return false;
    }
    *holder =
        (struct holder){newest, key, is_start ? event->time : INT64_MIN, newest ? newest->depth + 1 : 1, is_target};
    return true;
}

/* Of a record that describes a process: what tells it from others with its pid. */
static bool read_process_key(const struct event *event, uint64_t *out)
{
    int64_t address;
    bool has_it = is_kernel(event) && event_integer(event, "UniqueProcessKey", &address);
    struct buffer scratch = {0};
    struct value name;
    bool has_name = has_it && event_field(event, "ImageFileName", &scratch, &name) && name.kind == VALUE_TEXT;
    uint64_t seed = has_it ? (uint64_t)address ^ (uint64_t)event->pid << 40 : 0;
    *out = has_name ? XXH3_64bits_withSeed(name.text.data, name.text.size, seed) : seed;
    buffer_free(&scratch);
    return has_it;
}

static bool is_named(const struct etl_scope *scope, const char *name, size_t size)
{
    for (size_t i = 0; i < scope->names.count; i++)
        if (glob_match_part(scope->names.items[i], name, size))
            return true;
    return false;
}

static bool serves_named_pool(struct etl_scope *scope, const struct event *event)
{
    static const char option[] = " -ap \"";
    struct value line;
    if (!event->process || !text_same(event->process, "w3wp") ||
        !event_field(event, "CommandLine", &scope->scratch, &line) || line.kind != VALUE_TEXT)
        return false;
    char *text = text_copy_part(line.text.data, line.text.size);
    const char *pool = text ? strstr(text, option) : NULL;
    bool is_it = pool && is_named(scope, pool + strlen(option), strcspn(pool + strlen(option), "\""));
    free(text);
    return is_it;
}

static bool learn_process(struct etl_scope *scope, const struct event *event, uint64_t key)
{
    int64_t parent;
    bool is_listed = id_map_get(&scope->listed, event->pid) != NULL;
    bool is_family = event_integer(event, "ParentID", &parent) && id_map_get(&scope->family, (uint64_t)parent);
    if (!is_family && !is_listed && strcmp(event->schema->name, "Process/Start") == 0)
        id_map_remove(&scope->family, event->pid);
    if (!is_family && !is_listed && !serves_named_pool(scope, event) &&
        !(event->process && is_named(scope, event->process, strlen(event->process))))
        return add_holder(scope, event, key, false);
    return add_id(&scope->processes, key) && add_holder(scope, event, key, true) && add_id(&scope->pids, event->pid) &&
           (!is_family || add_id(&scope->family, event->pid));
}

bool etl_scope_learn(struct etl_scope *scope, const struct event *event)
{
    uint64_t key;
    if (read_process_key(event, &key))
        return learn_process(scope, event, key);
    if (is_of_stranger(scope, event))
        return true;
    if (!id_map_get(&scope->pids, event->pid) &&
        !(event->process && is_named(scope, event->process, strlen(event->process))))
        return true;
    int64_t file;
    return add_id(&scope->pids, event->pid) && (event->tid == EVENT_NO_ID || add_id(&scope->tids, event->tid)) &&
           (!is_kernel(event) || !event_integer(event, "FileKey", &file) || add_id(&scope->files, (uint64_t)file));
}

static bool field_is_in(const struct event *event, const char *name, const struct id_map *set)
{
    int64_t id;
    return event_integer(event, name, &id) && id_map_get(set, (uint64_t)id);
}

static bool keeps_kernel_record(const struct etl_scope *scope, const struct etl_record *record,
                                const struct event *event)
{
    static const char *const about_everyone[] = {"kernel/EventTrace*", "kernel/LostEvent*", "kernel/StackWalk/Key*",
                                                 "kernel/PerfInfo/SetInterval", "kernel/PerfInfo/Collection*"};
    for (size_t i = 0; i < COUNT_OF(about_everyone); i++)
        if (schema_is_named(event->schema, about_everyone[i]))
            return true;
    uint64_t key;
    if (read_process_key(event, &key))
        return id_map_get(&scope->processes, key) != NULL;
    const struct etl_kernel_class *class = etl_find_kernel_class(&record->provider);
    const struct etl_kernel_layout *layout =
        class ? etl_find_kernel_layout(class, record->opcode, record->version) : NULL;
    if (layout && layout->lesson == LESSON_FILE_KEY)
        return field_is_in(event, "FileKey", &scope->files);
    /* Most name only a thread, whose process the decoder knows for sure only when it reads in time order. */
    return event->pid == IDLE_PID || (id_map_get(&scope->pids, event->pid) && !is_of_stranger(scope, event)) ||
           (schema_find_field(event->schema, "ProcessID") < 0 && id_map_get(&scope->tids, event->tid)) ||
           field_is_in(event, "OldThreadID", &scope->tids) || field_is_in(event, "AwakenedThreadID", &scope->tids);
}

bool etl_scope_keeps(const struct etl_scope *scope, const struct etl_record *record, const struct event *event)
{
    if (!scope->is_given || etl_is_manifest_chunk(record) ||
        id_map_get(&scope->providers, etl_provider_key(&record->provider)))
        return true;
    if (is_kernel(event))
        return keeps_kernel_record(scope, record, event);
    return event->pid == EVENT_NO_ID || event->pid == IDLE_PID ||
           (id_map_get(&scope->pids, event->pid) && !is_of_stranger(scope, event));
}

void etl_scope_free(struct etl_scope *scope)
{
    struct id_map *sets[] = {&scope->listed, &scope->family,    &scope->providers, &scope->pids,
                             &scope->tids,   &scope->processes, &scope->files};
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        id_map_free(sets[i], NULL);
    id_map_free(&scope->holders, free_holders);
    string_list_free(&scope->names);
    buffer_free(&scope->scratch);
}
