#include "session/eventpipe/runtime_facts.h"
#include "base/array.h"
#include "base/cursor.h"
#include "base/text.h"
#include "base/units.h"
#include "os/file.h"
#include "os/linux/process_path.h"
#include "os/linux/procfs.h"
#include "os/task.h"
#include "session/eventpipe/endpoint.h"
#include "session/eventpipe/peek.h"
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define PATIENCE (5 * SECOND)
#define MOST_READ ((size_t)(128 * KILOBYTE))
#define CONFIG_ENDING ".runtimeconfig.json"
#define AOT_SECTION "__managedcode"
/* An entry of a bundle's table is an offset, a size and a compressed size, its kind, and the length of its name. */
#define ENTRY_HEAD_SIZE 26
#define ENTRY_KIND_CONFIG 4

struct facts_search {
    struct task task;
    uint32_t pid;
    struct runtime_facts facts;
    void (*found)(void *context, struct runtime_facts facts);
    void *context;
    uint8_t data[MOST_READ];
};

static bool is_aspnet(const json_t *framework)
{
    const char *name = json_string_value(json_object_get(framework, "name"));
    return name && text_starts_with(name, "Microsoft.AspNetCore.");
}

void runtime_facts_read_config(const void *json, size_t size, struct runtime_facts *facts)
{
    json_t *root = json_loadb(json, size, 0, NULL), *options = json_object_get(root, "runtimeOptions"), *each;
    json_t *supported = json_object_get(json_object_get(options, "configProperties"),
                                        "System.Diagnostics.Tracing.EventSource.IsSupported");
    facts->lacks_event_sources =
        json_is_false(supported) || (json_is_string(supported) && text_same(json_string_value(supported), "false"));
    facts->lacks_aspnet = options && !is_aspnet(json_object_get(options, "framework"));
    size_t index;
    json_array_foreach (json_object_get(options, "frameworks"), index, each)
        facts->lacks_aspnet &= !is_aspnet(each);
    json_array_foreach (json_object_get(options, "includedFrameworks"), index, each)
        facts->lacks_aspnet &= !is_aspnet(each);
    json_decref(root);
}

bool runtime_facts_find_bundled_config(const uint8_t *tail, size_t size, uint64_t *offset, uint64_t *length)
{
    const size_t ending_size = strlen(CONFIG_ENDING);
    for (size_t at = ENTRY_HEAD_SIZE; at < size; at++) {
        size_t name_size = tail[at - 1];
        if (tail[at - 2] != ENTRY_KIND_CONFIG || name_size < ending_size || name_size > size - at ||
            memcmp(tail + at + name_size - ending_size, CONFIG_ENDING, ending_size) != 0)
            continue;
        *offset = load_u64(tail + at - ENTRY_HEAD_SIZE);
        *length = load_u64(tail + at - ENTRY_HEAD_SIZE + sizeof *offset);
        return true;
    }
    return false;
}

/* Takes over `place`, which the process chose: it may be a pipe or a device, and opening those has effects. */
static int open_if_regular(int place, uint64_t *size)
{
    struct stat info;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", place);
    int file = place >= 0 && fstat(place, &info) == 0 && S_ISREG(info.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    *size = file >= 0 ? (uint64_t)info.st_size : 0;
    if (place >= 0)
        close(place);
    return file;
}

static size_t read_part(struct facts_search *search, int file, uint64_t offset, uint64_t size)
{
    ssize_t got = pread(file, search->data, (size_t)LESSER(size, MOST_READ), (off_t)offset);
    return got > 0 ? (size_t)got : 0;
}

/* True when the program's own file settles it. */
static bool read_program(struct facts_search *search)
{
    uint64_t size, offset, length;
    int file = open_if_regular(open(procfs_path(search->pid, "exe").text, O_PATH | O_CLOEXEC), &size);
    if (file < 0)
        return false;
    size_t got = read_part(search, file, size - LESSER(size, MOST_READ), size);
    bool is_bundle = runtime_facts_find_bundled_config(search->data, got, &offset, &length);
    if (is_bundle)
        runtime_facts_read_config(search->data, read_part(search, file, offset, length), &search->facts);
    else
        search->facts.is_native_aot = memmem(search->data, got, AOT_SECTION, sizeof AOT_SECTION) != NULL;
    close(file);
    return is_bundle || search->facts.is_native_aot;
}

static bool read_config_beside(struct facts_search *search, const char *assembly)
{
    size_t stem_size = strlen(assembly) - (text_ends_with(assembly, ".dll") ? strlen(".dll") : 0);
    char *path = text_format("%.*s" CONFIG_ENDING, (int)stem_size, assembly);
    uint64_t size;
    int file = open_if_regular(path ? process_path_open(search->pid, path) : -1, &size);
    free(path);
    if (file < 0)
        return false;
    runtime_facts_read_config(search->data, read_part(search, file, 0, size), &search->facts);
    close(file);
    return true;
}

/* The settings lie beside the application's own launcher, or beside the assembly that `dotnet` was given. */
static void run_search(struct task *task)
{
    struct facts_search *search = (struct facts_search *)task;
    char program[PATH_MAX] = "";
    if (read_program(search) || readlink(procfs_path(search->pid, "exe").text, program, sizeof program - 1) < 0 ||
        read_config_beside(search, program) || strcmp(path_name(program), "dotnet") != 0)
        return;
    struct buffer line = {0};
    peek_read(search->pid, &line, NULL, "cmdline");
    const char *word = buffer_text(&line), *end = word + line.size;
    while (word < end && !text_ends_with(word, ".dll") && strcmp(word, "--runtimeconfig") != 0)
        word += strlen(word) + 1;
    if (word < end && *word != '-')
        read_config_beside(search, word);
    buffer_free(&line);
}

static void free_search(struct task *task)
{
    free(task);
}

static void on_searched(struct task *task)
{
    struct facts_search *search = (struct facts_search *)task;
    search->found(search->context, search->facts);
    free(search);
}

static void on_timed_out(struct task *task)
{
    struct facts_search *search = (struct facts_search *)task;
    search->found(search->context, (struct runtime_facts){0});
}

struct facts_search *facts_search_start(uv_loop_t *loop, const struct process_info *process,
                                        void (*found)(void *context, struct runtime_facts facts), void *context)
{
    struct facts_search *search = calloc(1, sizeof *search);
    if (!search)
        return NULL;
    search->task = (struct task){run_search, on_searched, PATIENCE, on_timed_out, free_search, .subject = process->pid};
    search->pid = process->pid;
    search->found = found;
    search->context = context;
    task_start(loop, &search->task);
    return search;
}

void facts_search_cancel(struct facts_search *search)
{
    if (search)
        task_abandon(&search->task);
}
