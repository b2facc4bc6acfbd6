#include "session/tracefs/procfs.h"
#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The kernel gives the first pid namespace this fixed inode. */
#define MACHINE_PID_NAMESPACE 0xEFFFFFFCu
#define HEAD_CAPACITY 384

bool pid_list_add(struct pid_list *list, uint32_t pid)
{
    if (!ARRAY_RESERVE(list->pids, list->capacity, list->count + 1))
        return false;
    list->pids[list->count++] = pid;
    return true;
}

static bool read_head(const char *path, char text[HEAD_CAPACITY])
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    ssize_t size = read(descriptor, text, HEAD_CAPACITY - 1);
    close(descriptor);
    text[size > 0 ? size : 0] = '\0';
    return size > 0;
}

bool procfs_read_thread(uint32_t tid, struct thread_status *out)
{
    char path[40], text[HEAD_CAPACITY];
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/status", tid);
    if (!read_head(path, text) || !text_starts_with(text, "Name:\t"))
        return false;
    const char *name = text + strlen("Name:\t"), *pid = strstr(text, "\nTgid:"), *parent = strstr(text, "\nPPid:");
    if (!pid || !parent)
        return false;
    out->pid = (uint32_t)strtoul(pid + strlen("\nTgid:"), NULL, 10);
    out->parent = (uint32_t)strtoul(parent + strlen("\nPPid:"), NULL, 10);
    snprintf(out->comm, sizeof out->comm, "%.*s", (int)strcspn(name, "\n"), name);
    return out->pid != 0;
}

void procfs_each_thread(uint32_t pid, procfs_visitor *visit, void *context)
{
    char path[40];
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/task", pid);
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            visit(context, (uint32_t)strtoul(entry->d_name, NULL, 10));
    closedir(folder);
}

bool procfs_in_pid_namespace(void)
{
    struct stat info;
    if (stat("/proc/self/ns/pid", &info) == 0)
        return info.st_ino != MACHINE_PID_NAMESPACE;
    /* With no such file, either the kernel has no pid namespaces, or this /proc is another namespace's. */
    return stat("/proc/self/ns", &info) != 0;
}

int64_t procfs_clock_shift(void)
{
    char text[HEAD_CAPACITY], *rest;
    const char *line = read_head("/proc/self/timens_offsets", text) ? strstr(text, "monotonic") : NULL;
    if (!line)
        return 0;
    int64_t seconds = strtoll(line + strlen("monotonic"), &rest, 10);
    return seconds * SECOND + strtoll(rest, NULL, 10);
}
