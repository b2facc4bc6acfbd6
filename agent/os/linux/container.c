/* Names come from the runtimes' files, which can be mounted read-only. Their sockets would give root on the node. */
#include "os/container.h"
#include "base/array.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "os/file.h"
#include "os/linux/procfs.h"
#include <glob.h>
#include <stdio.h>
#include <string.h>

#define LARGEST_RECORD ((size_t)(8 * MEGABYTE))

/* Runtimes name a container's group after its id. The innermost counts, and Podman's monitor is in none. */
void container_identify(uint32_t pid, char id[CONTAINER_ID_LENGTH + 1])
{
    char groups[4096];
    *id = '\0';
    procfs_read_head(pid, "cgroup", groups, sizeof groups);
    for (const char *at = strstr(groups, "conmon") ? "" : groups; *at;) {
        size_t length = strspn(at, "0123456789abcdef");
        if (length == CONTAINER_ID_LENGTH)
            snprintf(id, CONTAINER_ID_LENGTH + 1, "%.*s", CONTAINER_ID_LENGTH, at);
        at += length ? length : 1;
    }
}

/* POD_NAMESPACE_CONTAINER-ID.log. None of the three may hold an underscore. */
static void read_kubelet_link(const char *path, struct container *container)
{
    const char *pod = path_name(path), *first = strchr(pod, '_'), *last = strrchr(pod, '_');
    if (first == last)
        return;
    snprintf(container->pod, sizeof container->pod, "%.*s", (int)(first - pod), pod);
    snprintf(container->name, sizeof container->name, "%.*s", (int)(strrchr(last, '-') - last - 1), last + 1);
}

static json_t *read_record(const char *path)
{
    struct buffer text = {0};
    json_t *record = file_read_whole(path, LARGEST_RECORD, &text, NULL)
                         ? json_parse(buffer_text(&text), text.size, 8 * LARGEST_RECORD, NULL)
                         : NULL;
    buffer_free(&text);
    return record;
}

static void read_docker_record(const char *path, struct container *container)
{
    json_t *record = read_record(path);
    const char *name = json_text_of(record, "Name");
    text_put(container->name, sizeof container->name, name + (*name == '/'));
    json_decref(record);
}

static void read_podman_list(const char *path, struct container *container)
{
    json_t *list = read_record(path), *each;
    size_t index;
    json_array_foreach (list, index, each) {
        const char *name = json_string_value(json_array_get(json_object_get(each, "names"), 0));
        if (name && strcmp(json_text_of(each, "id"), container->id) == 0)
            text_put(container->name, sizeof container->name, name);
    }
    json_decref(list);
}

static const struct {
    const char *before_id, *after_id; /* The second is NULL where the path holds no id. */
    void (*read)(const char *path, struct container *container);
} places[] = {
    {"/var/log/containers/*-", ".log", read_kubelet_link},
    {"/var/lib/docker/containers/", "/config.v2.json", read_docker_record},
    {"/var/lib/containers/storage/*-containers/*containers.json", NULL, read_podman_list},
};

static void look_under(const char *root, struct container *container)
{
    for (size_t i = 0; !*container->name && i < COUNT_OF(places); i++) {
        char pattern[256];
        glob_t found = {0};
        const char *after_id = places[i].after_id;
        snprintf(pattern, sizeof pattern, "%s%s%s%s", root, places[i].before_id, after_id ? container->id : "",
                 after_id ? after_id : "");
        if (glob(pattern, 0, NULL, &found) == 0)
            for (size_t match = 0; !*container->name && match < found.gl_pathc; match++)
                places[i].read(found.gl_pathv[match], container);
        globfree(&found);
    }
}

/* An agent in a container that shares the machine's pids sees the machine's files through its first process. */
void container_look_up(struct container *container)
{
    if (*container->id)
        look_under("", container);
    if (*container->id && !container_confines_agent())
        look_under("/proc/1/root", container);
}

bool container_confines_agent(void)
{
    return procfs_in_pid_namespace();
}
