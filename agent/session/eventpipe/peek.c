#include "session/eventpipe/peek.h"
#include "base/text.h"
#include "base/units.h"
#include "os/file.h"
#include "os/linux/process_memory.h"
#include "os/linux/procfs.h"
#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_ENTRY (8 * MEGABYTE)
#define PATH_SIZE 96

bool peek_read(uint32_t pid, struct buffer *out, struct error *err, const char *entry, ...)
{
    char path[PATH_SIZE];
    size_t folder_size = (size_t)snprintf(path, sizeof path, "/proc/%" PRIu32 "/", pid);
    va_list arguments;
    va_start(arguments, entry);
    vsnprintf(path + folder_size, sizeof path - folder_size, entry, arguments);
    va_end(arguments);

    return procfs_read_up_to(path, MAX_ENTRY, out, err);
}

uint32_t peek_inner_id(uint32_t pid, uint32_t tid, bool *is_nested)
{
    struct buffer status = {0};
    uint32_t id = peek_read(pid, &status, NULL, "task/%" PRIu32 "/status", tid) ? tid : 0;
    char *at = strstr(buffer_text(&status), "\nNSpid:");
    unsigned levels = 0;
    for (at = at ? at + strlen("\nNSpid:") : NULL; at && *at == '\t'; levels++)
        id = (uint32_t)strtoul(at + 1, &at, 10);
    *is_nested = levels > 1;
    buffer_free(&status);
    return id;
}

int64_t peek_clock_shift(uint32_t pid, const char *clock)
{
    return procfs_clock_shift(pid, clock) - procfs_clock_shift(PROCFS_SELF, clock);
}

bool peek_has_threads(uint32_t pid)
{
    struct stat folder;
    /* A folder has two links and one for each subfolder. */
    return stat(procfs_path(pid, "task").text, &folder) == 0 && folder.st_nlink != 3;
}

bool peek_hosts_runtime(uint32_t pid, char *version, size_t capacity)
{
    struct buffer maps = process_memory_read(pid, "maps", MAX_ENTRY);
    const char *text = buffer_text(&maps);
    char *library = strstr(text, "/libcoreclr.so");
    /* A single-file application has the runtime linked in, but still maps its compiled code twice. */
    bool hosts = library || strstr(text, "/memfd:doublemapper");
    if (library)
        *library = 0;
    const char *folder = library ? path_name(text) : "";
    text_put(version, capacity, isdigit((unsigned char)*folder) ? folder : "");
    buffer_free(&maps);
    return hosts;
}

bool peek_list_threads(uint32_t pid, struct string_list *out)
{
    return folder_list(procfs_path(pid, "task").text, out, NULL);
}

uint32_t peek_count_sessions(uint32_t pid)
{
    struct string_list threads = {0};
    struct buffer name = {0};
    uint32_t count = 0;
    peek_list_threads(pid, &threads);
    for (size_t i = 0; i < threads.count; i++) {
        buffer_clear(&name);
        count += peek_read(pid, &name, NULL, "task/%s/comm", threads.items[i]) &&
                 strcmp(buffer_text(&name), ".NET EventPipe\n") == 0;
    }
    buffer_free(&name);
    string_list_free(&threads);
    return count ? count - 1 : 0; /* The one that takes requests has the same name. */
}
