#include "os/linux/cgroup.h"

#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "os/linux/procfs.h"

#include <fcntl.h>
#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LARGEST_PROC_FILE (16 * MEGABYTE)
#define UP "/.."
#define NO_MEMORY_LIMIT (UINT64_C(1) << 62) /* Version 1 writes "none" as a number near 2^63. */

struct membership {
    bool is_version_1;
    char path[PATH_MAX];
};

/* Copies the line at *rest and moves on. False at the end. */
static bool take_line(const char **rest, char *line, size_t capacity)
{
    size_t size = strcspn(*rest, "\n");
    if (!**rest)
        return false;
    (void)snprintf(line, capacity, "%.*s", (int)size, *rest);
    *rest += size + ((*rest)[size] == '\n');
    return true;
}

static bool lists(const char *list, const char *controller)
{
    size_t size = strlen(controller);
    for (const char *at = list; (at = strstr(at, controller)); at++) {
        if ((at == list || at[-1] == ',') && (!at[size] || at[size] == ','))
            return true;
    }
    return false;
}

/* Where both versions are mounted, the first has the controller if it lists it. */
static bool read_membership(const char *text, const char *controller, struct membership *out)
{
    char line[PATH_MAX];
    bool found = false;
    while (take_line(&text, line, sizeof line)) {
        char *controllers = strchr(line, ':'), *path = controllers ? strchr(controllers + 1, ':') : NULL;
        if (!path)
            continue;
        *path++ = '\0';
        bool is_version_1 = lists(++controllers, controller);
        if (is_version_1 || (!*controllers && !found)) {
            out->is_version_1 = is_version_1;
            text_put(out->path, sizeof out->path, strcmp(path, "/") == 0 ? "" : path);
            found = true;
        }
    }
    return found;
}

/* Moves past the steps by which a path leaves the reader's cgroup namespace, and counts them. */
static size_t skip_ups(const char **path)
{
    size_t count = 0;
    for (; text_starts_with(*path, UP "/") || strcmp(*path, UP) == 0; *path += strlen(UP))
        count++;
    return count;
}

static bool holds_process(const char *folder, uint32_t pid)
{
    struct buffer members = {0};
    char *path = text_format("%s/cgroup.procs", folder), wanted[16];
    (void)snprintf(wanted, sizeof wanted, "\n%u\n", (unsigned)pid);
    buffer_append_text(&members, "\n");
    bool holds =
        path && procfs_read_up_to(path, LARGEST_PROC_FILE, &members, NULL) && strstr(buffer_text(&members), wanted);
    buffer_free(&members);
    free(path);
    return holds;
}

/* A namespace hides the names of the groups above it, so those levels are searched. */
static bool search_levels(size_t levels, const char *below, uint32_t pid, struct cgroup *out)
{
    struct buffer pattern = {0};
    buffer_append_text(&pattern, out->folder);
    while (levels--)
        buffer_append_text(&pattern, "/*");
    buffer_append_text(&pattern, below);
    glob_t matches = {0};
    bool found = false;
    if (glob(buffer_text(&pattern), GLOB_NOESCAPE | GLOB_NOSORT, NULL, &matches) == 0)
        for (size_t i = 0; i < matches.gl_pathc && !found; i++)
            if ((found = holds_process(matches.gl_pathv[i], pid)))
                text_put(out->folder, sizeof out->folder, matches.gl_pathv[i]);
    globfree(&matches);
    buffer_free(&pattern);
    return found;
}

/* A mount begins at some group: in a container, at the container's own. out->folder is the mount point. */
static bool descend(const char *mounted, const char *path, uint32_t pid, struct cgroup *out)
{
    mounted += strcmp(mounted, "/") == 0;
    size_t mounted_ups = skip_ups(&mounted), ups = skip_ups(&path), size = strlen(mounted);
    out->top_size = strlen(out->folder);
    if (mounted_ups > ups && !size)
        return search_levels(mounted_ups - ups, path, pid, out);
    if (mounted_ups != ups || strncmp(path, mounted, size) != 0 || (path[size] && path[size] != '/'))
        return false;
    text_put(out->folder + out->top_size, sizeof out->folder - out->top_size, path + size);
    return access(out->folder, X_OK) == 0;
}

bool cgroup_find_in(struct cgroup_view view, uint32_t pid, const char *controller, struct cgroup *out)
{
    struct membership group;
    char line[PATH_MAX], mounted[1024], point[1024], type[16], options[256];
    bool is_member = read_membership(view.membership, controller, &group);
    while (is_member && take_line(&view.mounts, line, sizeof line)) {
        const char *tail = strstr(line, " - ");
        if (!tail || sscanf(line, "%*s %*s %*s %1023s %1023s", mounted, point) != 2 ||
            sscanf(tail, " - %15s %*s %255s", type, options) != 2 ||
            strcmp(type, group.is_version_1 ? "cgroup" : "cgroup2") != 0 ||
            (group.is_version_1 && !lists(options, controller)))
            continue;
        out->is_version_1 = group.is_version_1;
        (void)snprintf(out->folder, sizeof out->folder, "%s%s", view.root, point);
        if (descend(mounted, group.path, pid, out))
            return true;
    }
    *out = (struct cgroup){0};
    return false;
}

static bool find_through(uint32_t viewer, const char *membership, uint32_t pid, const char *controller,
                         struct cgroup *out)
{
    struct buffer mounts = {0};
    struct procfs_path root = procfs_path(viewer, "root");
    bool found =
        procfs_read_up_to(procfs_path(viewer, "mountinfo").text, LARGEST_PROC_FILE, &mounts, NULL) &&
        cgroup_find_in((struct cgroup_view){membership, buffer_text(&mounts), root.text}, pid, controller, out);
    buffer_free(&mounts);
    return found;
}

bool cgroup_find(uint32_t pid, const char *controller, struct cgroup *out, struct error *err)
{
    struct buffer text = {0};
    struct membership group;
    *out = (struct cgroup){0};
    bool is_member = procfs_read_up_to(procfs_path(pid, "cgroup").text, LARGEST_PROC_FILE, &text, NULL) &&
                     read_membership(buffer_text(&text), controller, &group);
    const uint32_t viewers[] = {PROCFS_SELF, 1, pid};
    bool found = false;
    for (size_t i = 0; is_member && !found && i < COUNT_OF(viewers); i++)
        found = find_through(viewers[i], buffer_text(&text), pid, controller, out);
    buffer_free(&text);
    /* The top group needs no mount: it has no limits. */
    return found || !is_member || !group.path[0] ||
           error_set(err, CAUSE_FAILED,
                     "its %s cgroup %s is in no mount that the agent may read; in a container, run the agent with "
                     "--cgroupns=host and the host's /sys/fs/cgroup",
                     controller, group.path);
}

struct numbers {
    uint64_t first, second; /* 0 for what is missing, negative or "max". */
};

/* The numbers after `label` in a file of the group. Its folder may lie under an untrusted process's root. */
static struct numbers read_numbers(const struct cgroup *group, const char *name, const char *label)
{
    char text[4096] = "\n", *path = text_format("%s/%s", group->folder, name), *rest;
    int file = path ? open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY) : -1;
    free(path);
    if (file < 0)
        return (struct numbers){0};
    const char *at = read(file, text + 1, sizeof text - 2) > 0 ? strstr(text, label) : NULL;
    close(file);
    if (!at)
        return (struct numbers){0};
    long long first = strtoll(at + strlen(label), &rest, 10), second = strtoll(rest, NULL, 10);
    return (struct numbers){(uint64_t)GREATER(first, 0), (uint64_t)GREATER(second, 0)};
}

/* Past the mount point it leaves the folder empty. */
static void ascend(struct cgroup *group)
{
    char *slash = strrchr(group->folder + group->top_size, '/');
    *(slash ? slash : group->folder) = '\0';
}

struct cpu_allowance cgroup_cpu(const struct cgroup *group)
{
    struct cpu_allowance allowance = {INFINITY, 0};
    uint64_t throttled = 0;
    for (struct cgroup each = *group; each.folder[0]; ascend(&each)) {
        struct numbers quota = read_numbers(&each, each.is_version_1 ? "cpu.cfs_quota_us" : "cpu.max", "");
        if (each.is_version_1 && quota.first)
            quota.second = read_numbers(&each, "cpu.cfs_period_us", "").first;
        if (!quota.first || !quota.second)
            continue;
        allowance.cpus = fmin(allowance.cpus, (double)quota.first / (double)quota.second);
        throttled += read_numbers(&each, "cpu.stat", "\nnr_throttled ").first * quota.second * MICROSECOND;
    }
    allowance.throttled = (int64_t)(throttled & INT64_MAX);
    return allowance;
}

struct memory_allowance cgroup_memory(const struct cgroup *group)
{
    struct memory_allowance least = {UINT64_MAX, UINT64_MAX};
    bool is_1 = group->is_version_1;
    for (struct cgroup each = *group; each.folder[0]; ascend(&each)) {
        uint64_t limit = read_numbers(&each, is_1 ? "memory.limit_in_bytes" : "memory.max", "").first;
        if (!limit || limit >= NO_MEMORY_LIMIT)
            continue;
        uint64_t used = read_numbers(&each, is_1 ? "memory.usage_in_bytes" : "memory.current", "").first;
        uint64_t idle = read_numbers(&each, "memory.stat", is_1 ? "\ntotal_inactive_file " : "\ninactive_file ").first;
        least.limit = LESSER(least.limit, limit);
        least.headroom = LESSER(least.headroom, limit - LESSER(limit, used - LESSER(used, idle)));
    }
    return least;
}
