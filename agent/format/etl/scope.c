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
#define IDLE_PID 0 /* The kernel's own images are listed under it. */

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

static uint64_t holder_key(const struct event *event)
{
    return event->process ? XXH3_64bits_withSeed(event->process, strlen(event->process), event->pid) : event->pid;
}

/* Where another process has had the pid too, an event must bear the target's name. */
static bool is_of_stranger(const struct etl_scope *scope, const struct event *event)
{
    return id_map_get(&scope->strangers, event->pid) && !id_map_get(&scope->holders, holder_key(event));
}

/* Of a record that describes a process: what tells it from others with its pid. */
static bool read_process_key(const struct event *event, uint64_t *out)
{
    int64_t address;
    bool has_it = is_kernel(event) && event_integer(event, "UniqueProcessKey", &address);
    *out = has_it ? (uint64_t)address ^ holder_key(event) : 0;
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
        return add_id(&scope->strangers, event->pid);
    return add_id(&scope->processes, key) && add_id(&scope->holders, holder_key(event)) &&
           add_id(&scope->pids, event->pid) && (!is_family || add_id(&scope->family, event->pid));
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
    struct id_map *sets[] = {&scope->listed,    &scope->family, &scope->providers, &scope->pids,     &scope->tids,
                             &scope->processes, &scope->files,  &scope->holders,   &scope->strangers};
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        id_map_free(sets[i], NULL);
    string_list_free(&scope->names);
    buffer_free(&scope->scratch);
}
