#include "source/linux/cgroup_quota.h"

#include "base/text.h"
#include "os/file.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

struct group {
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

static bool lists_cpu(const char *list)
{
    for (const char *at = list; (at = strstr(at, "cpu")); at++) {
        if ((at == list || at[-1] == ',') && (!at[3] || at[3] == ','))
            return true;
    }
    return false;
}

/* Where both versions are mounted, the first has the controller if it lists it. */
static bool find_group(const char *membership, struct group *out)
{
    char line[PATH_MAX];
    bool found = false;
    while (take_line(&membership, line, sizeof line)) {
        char *controllers = strchr(line, ':'), *path = controllers ? strchr(controllers + 1, ':') : NULL;
        if (!path)
            continue;
        *path++ = '\0';
        bool is_version_1 = lists_cpu(++controllers);
        if (is_version_1 || (!*controllers && !found)) {
            out->is_version_1 = is_version_1;
            text_put(out->path, sizeof out->path, path);
            found = true;
        }
    }
    return found;
}

/* The group's folder if this mount shows it, and how much of that is the mount point. */
static char *folder_in_mount(const char *mount, const struct group *group, size_t *top_size)
{
    char root[1024], point[1024], type[16], options[256];
    const char *tail = strstr(mount, " - ");
    if (!tail || sscanf(mount, "%*s %*s %*s %1023s %1023s", root, point) != 2 ||
        sscanf(tail, " - %15s %*s %255s", type, options) != 2)
        return NULL;
    if (group->is_version_1 ? strcmp(type, "cgroup") != 0 || !lists_cpu(options) : strcmp(type, "cgroup2") != 0)
        return NULL;
    /* In a container the mount begins at the container's own group. */
    size_t root_size = strcmp(root, "/") == 0 ? 0 : strlen(root);
    const char *below = group->path + root_size;
    if (strncmp(group->path, root, root_size) != 0 || (*below && *below != '/') || strstr(below, "/.."))
        return NULL;
    *top_size = strlen(point);
    return text_format("%s%s", point, below);
}

/* The file's first two numbers; 0 for what is missing or is "max". */
static void read_numbers(const char *folder, const char *name, double numbers[2])
{
    struct buffer text = {0};
    char *path = path_join(folder, name), *rest;
    numbers[0] = numbers[1] = 0;
    if (path && file_read_whole(path, 256, &text, NULL)) {
        numbers[0] = strtod(buffer_text(&text), &rest);
        numbers[1] = strtod(rest, NULL);
    }
    buffer_free(&text);
    free(path);
}

static double quota_in(const char *folder, bool is_version_1)
{
    double quota[2], period[2];
    read_numbers(folder, is_version_1 ? "cpu.cfs_quota_us" : "cpu.max", quota);
    if (is_version_1 && quota[0] > 0) {
        read_numbers(folder, "cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    return quota[0] > 0 && quota[1] > 0 ? quota[0] / quota[1] : INFINITY;
}

double cgroup_quota(const char *membership, const char *mounts)
{
    struct group group;
    char line[PATH_MAX], *folder = NULL;
    size_t top_size = 0;
    if (!find_group(membership, &group))
        return INFINITY;
    while (!folder && take_line(&mounts, line, sizeof line))
        folder = folder_in_mount(line, &group, &top_size);

    double least = INFINITY;
    for (char *end = folder ? strchr(folder, '\0') : NULL; end; end = strrchr(folder + top_size, '/')) {
        *end = '\0';
        least = fmin(least, quota_in(folder, group.is_version_1));
    }
    free(folder);
    return least;
}
