/* processes.h: the processes of an input, and what lay at their addresses. It learns from the events of every format:
 * .NET's methods and modules, Windows' images, and the modules and symbols stored with samples.
 * A zeroed table is empty. It holds about 256 MB at most; what comes later stays unknown. */
#pragma once
#include "base/buffer.h"
#include "base/id_map.h"
#include "event/event.h"

struct symbol;

struct code_range {
    uint64_t start, size;
    int64_t loaded; /* INT64_MIN when only a rundown or an unload tells of it. */
    /* A function's: its .NET module's id, or 0. A module's: the address that offsets in it count from. */
    uint64_t origin;
    uint32_t name_at; /* In the table's texts. A module's build id follows its name. */
    bool is_managed, is_system;
    const struct symbol *symbol; /* For the caller to remember. */
};

struct processes {
    struct id_map by_pid;
    struct buffer texts, scratch;
    size_t bytes;
    uint64_t latest_serial;
    int latest_lesson;
};

/* False when out of memory. */
bool processes_learn(struct processes *table, const struct event *event);
void processes_free(struct processes *table);

/* These are for when all is learnt. Each gives NULL for what is unknown; the kernel's code is in every process. */
struct code_range *processes_find_function(struct processes *table, uint32_t pid, uint64_t address, int64_t time);
const struct code_range *processes_find_module(const struct processes *table, uint32_t pid, uint64_t address,
                                               int64_t time);
const char *processes_assembly_path(const struct processes *table, uint32_t pid, uint64_t module_id);
const char *processes_name(const struct processes *table, uint32_t pid);
bool processes_is_dotnet(const struct processes *table, uint32_t pid);

static inline const char *processes_text(const struct processes *table, uint32_t at)
{
    return (const char *)table->texts.data + at;
}
