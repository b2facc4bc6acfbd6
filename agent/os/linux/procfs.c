#include "os/linux/procfs.h"
#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include <dirent.h>
#include <errno.h>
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
#define READ_SIZE 4096

bool pid_list_add(struct pid_list *list, uint32_t pid)
{
    if (!ARRAY_RESERVE(list->pids, list->capacity, list->count + 1))
        return false;
    list->pids[list->count++] = pid;
    return true;
}

struct procfs_path procfs_path(uint32_t pid, const char *entry)
{
    struct procfs_path path;
    if (pid == PROCFS_SELF)
        snprintf(path.text, sizeof path.text, "/proc/self/%s", entry);
    else
        snprintf(path.text, sizeof path.text, "/proc/%" PRIu32 "/%s", pid, entry);
    return path;
}

size_t procfs_read_head(uint32_t pid, const char *entry, char *text, size_t capacity)
{
    int file = open(procfs_path(pid, entry).text, O_RDONLY | O_CLOEXEC);
    ssize_t count = file >= 0 ? read(file, text, capacity - 1) : 0;
    if (file >= 0)
        close(file);
    size_t size = count > 0 ? (size_t)count : 0;
    text[size] = 0;
    return size;
}

bool procfs_read_up_to(const char *path, size_t most, struct buffer *out, struct error *err)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return error_from_errno(err, errno, "reading %s", path);
    for (uint8_t *room; out->size < most && (room = buffer_reserve(out, READ_SIZE));) {
        ssize_t got = read(file, room, READ_SIZE);
        if (got <= 0)
            break;
        out->size += (size_t)got;
    }
    close(file);
    return !out->failed || error_no_memory(err);
}

bool procfs_read_thread(uint32_t tid, struct thread_status *out)
{
    char text[HEAD_CAPACITY];
    if (!procfs_read_head(tid, "status", text, sizeof text) || !text_starts_with(text, "Name:\t"))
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
    DIR *folder = opendir(procfs_path(pid, "task").text);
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

int64_t procfs_clock_shift(uint32_t pid, const char *clock)
{
    char text[HEAD_CAPACITY], *rest;
    const char *line = procfs_read_head(pid, "timens_offsets", text, sizeof text) ? strstr(text, clock) : NULL;
    if (!line)
        return 0;
    int64_t seconds = strtoll(line + strlen(clock), &rest, 10);
    return seconds * SECOND + strtoll(rest, NULL, 10);
}
