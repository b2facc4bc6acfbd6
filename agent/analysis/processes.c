#include "analysis/processes.h"
#include "analysis/frames.h"
#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "event/value.h"
#include "format/clr/layouts.h"
#include "format/samples/events.h"
#include <stdlib.h>

#define MAX_BYTES (256 * MEGABYTE)
#define MAX_MODULES 16384 /* In one process. */
#define KERNEL_PID 0
/* Functions overlap only where code was replaced, so the one that holds an address starts near it. */
#define OVERLAPS_TRIED 8

struct ranges {
    struct code_range *items;
    size_t count, capacity;
};

struct known_process {
    char *name;
    bool is_dotnet, is_sorted;
    struct ranges functions, modules;
    struct id_map assemblies; /* A module's id to its path. */
};

enum lesson { NO_LESSON, METHOD, ASSEMBLY, IMAGE, MODULE, SYMBOL, UNIVERSAL_SYMBOL, UNIVERSAL_MAPPING };

static enum lesson lesson_of(const struct schema *schema)
{
    static const struct {
        const char *pattern;
        enum lesson lesson;
    } lessons[] = {
        {CLR_PROVIDER "*/Method*Verbose*", METHOD},
        {CLR_PROVIDER "*/Module*", ASSEMBLY},
        {CLR_PROVIDER "*/DomainModule*", ASSEMBLY},
        {"kernel/Image/*", IMAGE},
        {SAMPLES_PROVIDER "/module", MODULE},
        {SAMPLES_PROVIDER "/symbol", SYMBOL},
        {"Universal.System/ProcessSymbol", UNIVERSAL_SYMBOL},
        {"Universal.System/ProcessMapping", UNIVERSAL_MAPPING},
    };
    for (size_t i = 0; i < COUNT_OF(lessons); i++)
        if (schema_is_named(schema, lessons[i].pattern))
            return lessons[i].lesson;
    return NO_LESSON;
}

/* Event lines give addresses as text. 0 when the field is missing. */
static uint64_t number_of(struct processes *table, const struct event *event, const char *field)
{
    int64_t number = 0;
    struct value value;
    if (event_integer(event, field, &number) || !event_field(event, field, &table->scratch, &value) ||
        value.kind != VALUE_TEXT)
        return (uint64_t)number;
    char digits[24] = "";
    memcpy(digits, value.text.data, LESSER(value.text.size, sizeof digits - 1));
    return strtoull(digits, NULL, 16);
}

/* Returns where it lies in the texts. */
static uint32_t keep_text(struct processes *table, const struct event *event, const char *field, uint8_t end)
{
    uint32_t at = (uint32_t)table->texts.size;
    struct value value;
    if (event_field(event, field, &table->scratch, &value) && value.kind == VALUE_TEXT)
        buffer_append(&table->texts, value.text.data, value.text.size);
    buffer_append_u8(&table->texts, end);
    return at;
}

static bool add_range(struct processes *table, struct ranges *ranges, struct code_range range)
{
    if (table->texts.failed || !ARRAY_RESERVE(ranges->items, ranges->capacity, ranges->count + 1))
        return false;
    ranges->items[ranges->count++] = range;
    table->bytes += sizeof range;
    return true;
}

static bool learn_function(struct processes *table, struct known_process *process, const struct event *event,
                           enum lesson lesson)
{
    struct code_range code = {.loaded = event->time, .name_at = (uint32_t)table->texts.size};
    if (lesson == METHOD) {
        code.start = number_of(table, event, "MethodStartAddress");
        code.size = number_of(table, event, "MethodSize");
        code.origin = number_of(table, event, "ModuleID");
        code.loaded = text_starts_with(event->schema->name, "MethodLoad") ? event->time : INT64_MIN;
        code.is_managed = process->is_dotnet = true;
        keep_text(table, event, "MethodNamespace", '.');
        keep_text(table, event, "MethodName", '\0');
    } else if (lesson == SYMBOL) {
        code.start = number_of(table, event, "start");
        code.size = number_of(table, event, "size");
        keep_text(table, event, "name", '\0');
    } else {
        code.start = number_of(table, event, "StartAddress");
        code.size = number_of(table, event, "EndAddress") - code.start + 1;
        keep_text(table, event, "Name", '\0');
        code.is_managed = !table->texts.failed && glob_match("*[*] *::*", processes_text(table, code.name_at));
    }
    return add_range(table, &process->functions, code);
}

static bool learn_module(struct processes *table, struct known_process *process, const struct event *event,
                         enum lesson lesson)
{
    if (process->modules.count == MAX_MODULES)
        return true;
    struct code_range code = {.loaded = event->time};
    if (lesson == IMAGE) {
        code.origin = code.start = number_of(table, event, "ImageBase");
        code.size = number_of(table, event, "ImageSize");
        code.loaded = strcmp(event->schema->name, "Image/Load") == 0 ? event->time : INT64_MIN;
    } else if (lesson == MODULE) {
        code.start = number_of(table, event, "start");
        code.size = number_of(table, event, "size");
        code.origin = number_of(table, event, "base");
        code.is_system = number_of(table, event, "system") != 0;
    } else {
        code.start = number_of(table, event, "StartAddress");
        code.size = number_of(table, event, "EndAddress") - code.start;
        code.origin = code.start - number_of(table, event, "FileOffset");
    }
    code.name_at = keep_text(table, event, lesson == MODULE ? "name" : "FileName", '\0');
    keep_text(table, event, "build_id", '\0');
    code.is_system |= !table->texts.failed && frame_is_system_module(processes_text(table, code.name_at));
    return add_range(table, &process->modules, code);
}

static bool learn_assembly(struct processes *table, struct known_process *process, const struct event *event)
{
    uint64_t id = number_of(table, event, "ModuleID");
    struct value path;
    if (id_map_get(&process->assemblies, id) || !event_field(event, "ModuleILPath", &table->scratch, &path) ||
        path.kind != VALUE_TEXT)
        return true;
    char *copy = text_copy_part(path.text.data, path.text.size);
    table->bytes += path.text.size + sizeof(struct code_range);
    if (copy && id_map_put(&process->assemblies, id, copy))
        return true;
    free(copy);
    return false;
}

static struct known_process *find_or_add(struct processes *table, uint32_t pid)
{
    struct known_process *process = id_map_get(&table->by_pid, pid);
    if (process)
        return process;
    if (!(process = calloc(1, sizeof *process)) || !id_map_put(&table->by_pid, pid, process)) {
        free(process);
        return NULL;
    }
    table->bytes += sizeof *process;
    return process;
}

bool processes_learn(struct processes *table, const struct event *event)
{
    if (table->bytes + table->texts.size > MAX_BYTES)
        return true;
    if (event->schema->serial != table->latest_serial) {
        table->latest_serial = event->schema->serial;
        table->latest_lesson = (int)lesson_of(event->schema);
    }
    struct known_process *process = find_or_add(table, event->pid == EVENT_NO_ID ? KERNEL_PID : event->pid);
    if (!process)
        return false;
    /* The latest name is that after any exec. */
    if (event->process && (!process->name || strcmp(process->name, event->process) != 0)) {
        free(process->name);
        if (!(process->name = text_copy(event->process)))
            return false;
    }
    enum lesson lesson = (enum lesson)table->latest_lesson;
    if (lesson == METHOD || lesson == SYMBOL || lesson == UNIVERSAL_SYMBOL)
        return learn_function(table, process, event, lesson);
    if (lesson == ASSEMBLY)
        return learn_assembly(table, process, event);
    return lesson == NO_LESSON || learn_module(table, process, event, lesson);
}

/* Of two at one address, the later learnt sorts last. */
static int compare_ranges(const void *left, const void *right)
{
    const struct code_range *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->name_at > b->name_at) - (a->name_at < b->name_at);
}

/* Of the code that was ever at an address: what was loaded last before `time`, else what was told of first. */
static bool is_better(const struct code_range *code, const struct code_range *found, uint64_t address, int64_t time)
{
    if (address - code->start >= code->size)
        return false;
    if (!found)
        return true;
    return found->loaded > time ? code->loaded < found->loaded : code->loaded > found->loaded && code->loaded <= time;
}

static struct code_range *find_function(struct known_process *process, uint64_t address, int64_t time)
{
    if (!process || process->functions.count == 0)
        return NULL;
    struct code_range *items = process->functions.items, *found = NULL;
    if (!process->is_sorted)
        qsort(items, process->functions.count, sizeof *items, compare_ranges);
    process->is_sorted = true;
    size_t low = 0, high = process->functions.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t back = 1; back <= LESSER(low, OVERLAPS_TRIED); back++)
        if (is_better(&items[low - back], found, address, time))
            found = &items[low - back];
    return found;
}

struct code_range *processes_find_function(struct processes *table, uint32_t pid, uint64_t address, int64_t time)
{
    struct code_range *found = find_function(id_map_get(&table->by_pid, pid), address, time);
    return found ? found : find_function(id_map_get(&table->by_pid, KERNEL_PID), address, time);
}

static const struct code_range *find_module(const struct known_process *process, uint64_t address, int64_t time)
{
    const struct code_range *found = NULL;
    for (size_t i = 0; process && i < process->modules.count; i++)
        if (is_better(&process->modules.items[i], found, address, time))
            found = &process->modules.items[i];
    return found;
}

const struct code_range *processes_find_module(const struct processes *table, uint32_t pid, uint64_t address,
                                               int64_t time)
{
    const struct code_range *found = find_module(id_map_get(&table->by_pid, pid), address, time);
    return found ? found : find_module(id_map_get(&table->by_pid, KERNEL_PID), address, time);
}

const char *processes_assembly_path(const struct processes *table, uint32_t pid, uint64_t module_id)
{
    const struct known_process *process = id_map_get(&table->by_pid, pid);
    return process ? id_map_get(&process->assemblies, module_id) : NULL;
}

const char *processes_name(const struct processes *table, uint32_t pid)
{
    const struct known_process *process = id_map_get(&table->by_pid, pid);
    return process ? process->name : NULL;
}

bool processes_is_dotnet(const struct processes *table, uint32_t pid)
{
    const struct known_process *process = id_map_get(&table->by_pid, pid);
    return process && process->is_dotnet;
}

static void free_process(void *value)
{
    struct known_process *process = value;
    id_map_free(&process->assemblies, free);
    free(process->functions.items);
    free(process->modules.items);
    free(process->name);
    free(process);
}

void processes_free(struct processes *table)
{
    id_map_free(&table->by_pid, free_process);
    buffer_free(&table->texts);
    buffer_free(&table->scratch);
    *table = (struct processes){0};
}
