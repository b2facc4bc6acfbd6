#include "analysis/symbols.h"
#include "analysis/frames.h"
#include "analysis/processes.h"
#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "event/value.h"
#include "format/samples/events.h"
#include "snapshot/hosts.h"
#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

#define MAX_SYMBOL_BYTES (128 * MEGABYTE)

struct symbols {
    struct processes processes;
    struct id_map by_hash;
    size_t bytes;
    struct buffer key, name;
    const struct symbol **stack;
    size_t stack_capacity;
};

static const struct symbol unknown = {
    .id = 1, .kind = SYMBOL_UNKNOWN, .name = "[unknown]", .exact_name = "", .module = "", .build_id = ""};

static void free_symbols(struct symbols *table)
{
    processes_free(&table->processes);
    id_map_free(&table->by_hash, free);
    buffer_free(&table->key);
    buffer_free(&table->name);
    free(table->stack);
    free(table);
}

static bool learn(void *processes, const struct event *event, struct error *err)
{
    return processes_learn(processes, event) || error_no_memory(err);
}

/* NULL when out of memory. */
static struct symbols *table_of(struct input *input)
{
    struct input_symbols *held = input_symbols(input);
    struct error err;
    if (!held->table && (held->table = calloc(1, sizeof *held->table))) {
        held->free = free_symbols;
        if (!input_survey_code(input, learn, &held->table->processes, &err))
            input_warn(input, "some stack frames have no name: %s", err.message);
    }
    return held->table;
}

/* Among several hosts, code is looked up on the event's own host, and named in the table of the whole. */
static struct input *source_of(struct input *input, const struct event **event)
{
    const struct host *host = input_current_host(input);
    if (!host)
        return input;
    *event = input_current(host->input);
    return host->input;
}

static void append_ended(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text) + 1);
}

/* `wanted` has all but its id and its name. */
static const struct symbol *intern(struct symbols *table, struct symbol wanted)
{
    struct buffer *key = &table->key;
    buffer_clear(key);
    append_ended(key, wanted.exact_name);
    size_t module_at = key->size;
    append_ended(key, wanted.module);
    size_t build_id_at = key->size;
    append_ended(key, wanted.build_id);
    size_t name_at = key->size;
    uint64_t hash = XXH3_64bits_withSeed(key->data, key->size, wanted.kind);
    struct symbol *symbol = key->failed ? NULL : id_map_get(&table->by_hash, hash);
    if (symbol)
        return symbol;
    if (wanted.kind == SYMBOL_MANAGED)
        frame_append_as_written(key, wanted.exact_name);
    else
        buffer_append_text(key, wanted.exact_name);
    buffer_append_u8(key, '\0');
    if (key->failed || table->bytes > MAX_SYMBOL_BYTES || !(symbol = malloc(sizeof *symbol + key->size)) ||
        !id_map_put(&table->by_hash, hash, symbol)) {
        free(symbol);
        return &unknown;
    }
    table->bytes += sizeof *symbol + key->size;
    const char *texts = memcpy(symbol + 1, key->data, key->size);
    *symbol = (struct symbol){.id = unknown.id + (uint32_t)table->by_hash.count,
                              .kind = wanted.kind,
                              .is_application = wanted.is_application,
                              .name = texts + name_at,
                              .exact_name = texts,
                              .module = texts + module_at,
                              .build_id = texts + build_id_at};
    symbol->is_application &= wanted.kind != SYMBOL_MANAGED || *wanted.module || !frame_is_dotnet_library(symbol->name);
    return symbol;
}

static const char *without_folder(const char *path)
{
    const char *name = path + strlen(path);
    while (name > path && name[-1] != '/' && name[-1] != '\\')
        name--;
    return name;
}

static bool is_program(const char *module, const char *process)
{
    return process && text_starts_with(module, process) &&
           (!module[strlen(process)] || text_same(module + strlen(process), ".dll") ||
            text_same(module + strlen(process), ".exe"));
}

static bool is_in_kernel(const struct event *event, uint64_t address)
{
    return address >> 56 == 0xFF ||
           (event->pointer_size == 4 && event->session == SESSION_KERNEL && address >> 31 == 1);
}

static const struct symbol *describe_method(struct symbols *table, const struct processes *processes, uint32_t pid,
                                            const struct code_range *method)
{
    const char *name = processes_text(processes, method->name_at);
    const char *path = processes_assembly_path(processes, pid, method->origin);
    const char *module = path ? without_folder(path) : "";
    /* The runtime's stubs are listed in the module that they serve. */
    bool is_application = !text_starts_with(name, "dynamicClass.") &&
                          (is_program(module, processes_name(processes, pid)) ||
                           !(frame_is_dotnet_library(module) || frame_is_dotnet_library(name)));
    return intern(table, (struct symbol){0, SYMBOL_MANAGED, is_application, NULL, name, module, ""});
}

/* `name` is "" where the file has none for the address. */
static const struct symbol *describe_native(struct symbols *table, const struct processes *processes,
                                            const struct event *event, uint64_t address, const char *name)
{
    const struct code_range *module = processes_find_module(processes, event->pid, address, event->time);
    struct symbol wanted = {0, is_in_kernel(event, address) ? SYMBOL_KERNEL : SYMBOL_NATIVE, false, NULL, name, "", ""};
    if (!module)
        return *name ? intern(table, wanted) : &unknown;
    const char *path = processes_text(processes, module->name_at);
    wanted.module = without_folder(path);
    wanted.build_id = path + strlen(path) + 1;
    /* A .NET program's executable only starts the runtime. */
    bool is_host = text_same(wanted.module, "dotnet") || text_same(wanted.module, "dotnet.exe") ||
                   (processes_is_dotnet(processes, event->pid) &&
                    is_program(wanted.module, processes_name(processes, event->pid)));
    wanted.is_application = wanted.kind == SYMBOL_NATIVE && !module->is_system && !is_host &&
                            !frame_is_dotnet_library(wanted.module) && strcmp(name, "_start") != 0;
    if (!*name) {
        buffer_clear(&table->name);
        buffer_printf(&table->name, "%s+0x%" PRIx64, wanted.module, address - module->origin);
        wanted.exact_name = buffer_text(&table->name);
    }
    return intern(table, wanted);
}

/* A name that a log gives with the frame: from the kernel's symbols in a trace.dat, or as text in an event line. */
static const struct symbol *describe_text(struct symbols *table, const struct event *event, uint64_t address,
                                          const char *name)
{
    struct symbol wanted = {0, SYMBOL_NATIVE, false, NULL, name, "", ""};
    if (event->session == SESSION_KERNEL && is_in_kernel(event, address) && !strstr(name, "+0x"))
        wanted.kind = SYMBOL_KERNEL;
    else if (glob_match("?*.*", name) && !strstr(name, "+0x") && !glob_match("*.cold", name) &&
             !strchr("0123456789", strrchr(name, '.')[1]))
        wanted.kind = SYMBOL_MANAGED;
    wanted.is_application = wanted.kind == SYMBOL_MANAGED;
    return intern(table, wanted);
}

/* *code is where it was found, or NULL. */
static const struct symbol *find(struct input *input, const struct event *event, uint64_t address, bool is_return,
                                 const struct code_range **code)
{
    *code = NULL;
    struct input *source = source_of(input, &event);
    struct symbols *table = table_of(input), *known = table_of(source);
    if (!table || !known)
        return &unknown;
    buffer_clear(&table->name);
    if (input_name_in_log(source, address, &table->name))
        return describe_text(table, event, address, buffer_text(&table->name));
    /* After a final call, a return address lies just past its function. .NET's innermost frames are such too. */
    struct processes *processes = &known->processes;
    struct code_range *function = processes_find_function(processes, event->pid, address - is_return, event->time);
    if (!function && !(function = processes_find_function(processes, event->pid, address - !is_return, event->time)))
        return describe_native(table, processes, event, address, "");
    if (!function->symbol)
        function->symbol = function->is_managed ? describe_method(table, processes, event->pid, function)
                                                : describe_native(table, processes, event, function->start,
                                                                  processes_text(processes, function->name_at));
    *code = function;
    return function->symbol;
}

static const struct symbol *find_frame(struct input *input, const struct event *event, size_t frame,
                                       const struct code_range **code)
{
    bool is_return = frame > 0 && event->frames[frame] >> 63 == event->frames[frame - 1] >> 63;
    return find(input, event, event->frames[frame], is_return, code);
}

const struct symbol *symbols_find(struct input *input, const struct event *event, size_t frame)
{
    const struct code_range *code;
    return find_frame(input, event, frame, &code);
}

struct symbol_stack symbols_stack(struct input *input, const struct event *event)
{
    int64_t hit = 0;
    bool is_bare =
        !event->frame_count && event_is_cpu_sample(event) && event_integer(event, "InstructionPointer", &hit);
    struct symbols *table = event->frame_count || is_bare ? table_of(input) : NULL;
    if (!table || !ARRAY_RESERVE(table->stack, table->stack_capacity, event->frame_count + 1u))
        return (struct symbol_stack){0};
    size_t count = 0;
    const struct code_range *code, *inner_code = NULL;
    if (is_bare)
        table->stack[count++] = find(input, event, (uint64_t)hit, false, &code);
    for (size_t i = 0; i < event->frame_count; i++, inner_code = code) {
        const struct symbol *symbol = find_frame(input, event, i, &code),
                            *inner = count ? table->stack[count - 1] : NULL;
        /* Recursion stays in one body of code. A loop that was compiled again in mid-call is two, and so is an async
         * method with its state machine. */
        bool is_same_call =
            inner && symbol->kind == SYMBOL_MANAGED && code != inner_code && strcmp(symbol->name, inner->name) == 0;
        if (!is_same_call && !(symbol == &unknown && inner == &unknown))
            table->stack[count++] = symbol;
    }
    return (struct symbol_stack){table->stack, count};
}

static const struct symbol *find_address(struct input *input, uint64_t address)
{
    const struct event *event = input_current(input);
    for (size_t i = 0; event && i < event->frame_count; i++)
        if (event->frames[i] == address)
            return symbols_find(input, event, i);
    return &unknown;
}

bool symbols_append_exact(void *input, uint64_t address, struct buffer *out)
{
    const struct symbol *symbol = find_address(input, address);
    buffer_append_text(out, symbol->exact_name);
    return symbol != &unknown;
}

void symbols_append_name(struct input *input, uint64_t address, struct buffer *out)
{
    const struct symbol *symbol = find_address(input, address);
    if (symbol == &unknown)
        buffer_printf(out, "0x%" PRIx64, address);
    else
        buffer_append_text(out, symbol->name);
}

const struct symbol *symbols_named(struct input *input, const char *exact_name)
{
    struct symbols *table = table_of(input);
    return table ? intern(table, (struct symbol){0, SYMBOL_MANAGED, true, NULL, exact_name, "", ""}) : &unknown;
}

const struct symbol *symbol_stack_culprit(struct symbol_stack stack)
{
    for (size_t i = 0; i < stack.count; i++)
        if (stack.frames[i]->is_application)
            return stack.frames[i];
    return NULL;
}

bool event_is_cpu_sample(const struct event *event)
{
    const struct schema *schema = event->schema;
    return (strcmp(schema->name, "sample") == 0 && strcmp(schema->provider, SAMPLES_PROVIDER) == 0) ||
           (strcmp(schema->name, "PerfInfo/Sample") == 0 && strcmp(schema->provider, "kernel") == 0);
}

const char *symbols_process_name(struct input *input, uint32_t pid)
{
    struct symbols *table = table_of(input);
    const struct host_process *process = input_hosts(input) ? hosts_find_process(input_hosts(input), pid) : NULL;
    if (!table || !process)
        return table ? processes_name(&table->processes, pid) : NULL;
    const struct symbols *known = table_of(process->host->input);
    const char *name = known ? processes_name(&known->processes, process->own_pid) : NULL;
    buffer_clear(&table->name);
    buffer_printf(&table->name, "%s@%s", name ? name : "", process->host->name);
    return intern(table, (struct symbol){0, SYMBOL_NATIVE, false, NULL, buffer_text(&table->name), "", ""})->name;
}
