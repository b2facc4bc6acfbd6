#include "session/tracefs/instance.h"
#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

#define PATH_CAPACITY 320
#define BUSY_TRIES 40
#define BUSY_PAUSE_MS 50

#define DEFAULT_SHARE_OF_MEMORY 128
#define DEFAULT_TOTAL_BYTES (128 * MEGABYTE)
#define DEFAULT_MIN_CPU_BYTES (512 * KILOBYTE)
#define DEFAULT_MAX_CPU_BYTES (8 * MEGABYTE)
#define MIN_CPU_BYTES (16 * KILOBYTE)

static bool configure(const struct trace_folder *folder, const struct instance_options *options, struct error *err)
{
    char kilobytes[24];
    snprintf(kilobytes, sizeof kilobytes, "%" PRIu64, options->cpu_bytes / KILOBYTE);
    /* A new instance inherits the top level's options, so each one that matters is set. */
    const struct {
        const char *path, *text;
        bool is_required;
    } settings[] = {
        {"tracing_on", "0", true},
        {"trace_clock", "mono", true},
        {"options/overwrite", "1", true}, /* Only then does the kernel mark where events were lost. */
        {"options/disable_on_free", "1", true},
        {"options/event-fork", "1", true},
        {"options/stacktrace", options->kernel_stacks ? "1" : "0", options->kernel_stacks},
        {"options/userstacktrace", options->user_stacks ? "1" : "0", false},
        {"buffer_percent", "0", false}, /* Wake a waiting reader at the first event. */
        {"buffer_size_kb", kilobytes, true},
    };
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        bool is_required = settings[i].is_required;
        if (!trace_folder_write(folder, settings[i].path, settings[i].text, is_required ? err : NULL) && is_required)
            return false;
    }
    return true;
}

bool instance_create(const struct trace_folder *root, const char *name, const struct instance_options *options,
                     struct instance *out, struct error *err)
{
    char path[PATH_CAPACITY];
    snprintf(path, sizeof path, "instances/%s", name);
    if (!instance_remove_stale(root, name, NULL, err))
        return false;
    if (mkdirat(root->descriptor, path, 0700) != 0) {
        bool is_refused =
            errno == EACCES || errno == EPERM || errno == EROFS || errno == EINVAL; /* The last is lockdown. */
        error_from_errno(err, errno, "creating %s/%s", root->name, path);
        return is_refused && error_advise(err, "kernel tracing needs root, and a kernel that is not locked down");
    }
    *out = (struct instance){.free_buffer = -1};
    text_put(out->name, sizeof out->name, name);
    /* Before Linux 6.7, sizing any buffer makes the kernel forget that the top-level one is still to be expanded, and
     * other tools are left with 7 KB a CPU. Switching events, even off, has the kernel expand it first. */
    if (trace_folder_open(root, path, &out->folder, err) &&
        trace_folder_write(&out->folder, "events/enable", "0", err)) {
        out->free_buffer = openat(out->folder.descriptor, "free_buffer", O_WRONLY | O_CLOEXEC);
        if (out->free_buffer < 0)
            error_from_errno(err, errno, "opening %s/free_buffer", out->folder.name);
        else if (configure(&out->folder, options, err))
            return true;
    }
    instance_destroy(root, out, NULL);
    return false;
}

bool instance_exists(const struct instance *instance)
{
    return instance->name[0] != '\0';
}

bool instance_destroy(const struct trace_folder *root, struct instance *instance, struct error *err)
{
    if (!instance_exists(instance))
        return true;
    if (instance->free_buffer >= 0)
        close(instance->free_buffer);
    trace_folder_close(&instance->folder);
    bool removed = instance_remove_stale(root, instance->name, NULL, err);
    instance->name[0] = '\0';
    return removed;
}

bool instance_remove_stale(const struct trace_folder *root, const char *name, struct string_list *removed,
                           struct error *err)
{
    char path[PATH_CAPACITY];
    snprintf(path, sizeof path, "instances/%s", name);
    if (faccessat(root->descriptor, path, F_OK, 0) != 0)
        return true;
    /* A killed agent's descriptors may still be closing. */
    for (int tries = 1; unlinkat(root->descriptor, path, AT_REMOVEDIR) != 0; tries++) {
        if (errno != EBUSY)
            return error_from_errno(err, errno, "removing %s/%s", root->name, path);
        if (tries == BUSY_TRIES)
            return error_set(err, CAUSE_FAILED, "another program has files of %s/%s open; end it and try again",
                             root->name, path);
        uv_sleep(BUSY_PAUSE_MS);
    }
    return !removed || string_list_addf(removed, "tracefs instance %s", name) || error_no_memory(err);
}

static void event_path(const char *event, const char *file, char path[PATH_CAPACITY])
{
    size_t system_size = strcspn(event, ":");
    snprintf(path, PATH_CAPACITY, "events/%.*s/%s/%s", (int)system_size, event, event + system_size + 1, file);
}

bool instance_switch_event(const struct instance *instance, const char *event, bool on, struct error *err)
{
    char path[PATH_CAPACITY];
    event_path(event, "enable", path);
    return trace_folder_write(&instance->folder, path, on ? "1" : "0", err);
}

bool instance_read_format(const struct trace_folder *folder, const char *event, struct buffer *out, struct error *err)
{
    char path[PATH_CAPACITY];
    event_path(event, "format", path);
    return trace_folder_read(folder, path, out, err);
}

uint64_t instance_count_lost(const struct trace_folder *folder, uint32_t cpu)
{
    static const char *const labels[] = {"\noverrun: ", "\ncommit overrun: ", "\ndropped events: "};
    char path[PATH_CAPACITY];
    snprintf(path, sizeof path, "per_cpu/cpu%" PRIu32 "/stats", cpu);
    struct buffer stats = {0};
    uint64_t lost = 0;
    bool is_read = trace_folder_read(folder, path, &stats, NULL);
    for (size_t i = 0; is_read && i < COUNT_OF(labels); i++) {
        const char *line = strstr(buffer_text(&stats), labels[i]);
        lost += line ? strtoull(line + strlen(labels[i]), NULL, 10) : 0;
    }
    buffer_free(&stats);
    return lost;
}

bool instance_count_cpus(const struct trace_folder *folder, uint32_t *out, struct error *err)
{
    struct string_list names = {0};
    bool listed = trace_folder_list(folder, "per_cpu", &names, err);
    *out = 0;
    for (size_t i = 0; i < names.count; i++) {
        uint32_t cpu = (uint32_t)strtoul(names.items[i] + strlen("cpu"), NULL, 10);
        *out = GREATER(*out, cpu + 1);
    }
    string_list_free(&names);
    return listed;
}

uint32_t instance_online_cpus(void)
{
    long count = sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (uint32_t)count : 1;
}

uint64_t instance_cpu_bytes(uint64_t memory)
{
    uint32_t cpus = instance_online_cpus();
    if (memory)
        return GREATER(memory / cpus, MIN_CPU_BYTES);
    uint64_t share = uv_get_total_memory() / DEFAULT_SHARE_OF_MEMORY;
    uint64_t bytes = LESSER(share, DEFAULT_TOTAL_BYTES) / cpus;
    return GREATER(LESSER(bytes, DEFAULT_MAX_CPU_BYTES), DEFAULT_MIN_CPU_BYTES);
}
