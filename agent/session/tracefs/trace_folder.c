#include "session/tracefs/trace_folder.h"
#include "os/linux/system_calls.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#define USUAL_PATH "/sys/kernel/tracing"
#define READ_SIZE 16384

/* From <linux/mount.h>, which came with Linux 5.0. */
enum { FSOPEN_CLOEXEC = 1, FSMOUNT_CLOEXEC = 1, FSCONFIG_CMD_CREATE = 6 };

static int close_keeping_errno(int descriptor, int result)
{
    int number = errno;
    close(descriptor);
    errno = number;
    return result;
}

static int mount_detached(void)
{
    int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
    if (context < 0)
        return -1;
    if (syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) != 0)
        return close_keeping_errno(context, -1);
    return close_keeping_errno(context, (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0));
}

/* debugfs has tracefs as its folder "tracing". */
static bool find_mounted(char path[PATH_MAX])
{
    FILE *mounts = setmntent("/proc/mounts", "re");
    if (!mounts)
        return false;
    char line[PATH_MAX];
    bool is_tracefs = false;
    path[0] = '\0';
    for (struct mntent entry; !is_tracefs && getmntent_r(mounts, &entry, line, sizeof line);) {
        is_tracefs = strcmp(entry.mnt_type, "tracefs") == 0;
        if (is_tracefs || strcmp(entry.mnt_type, "debugfs") == 0)
            snprintf(path, PATH_MAX, "%s%s", entry.mnt_dir, is_tracefs ? "" : "/tracing");
    }
    endmntent(mounts);
    return path[0];
}

static int find_or_mount(void)
{
    char path[PATH_MAX];
    if (find_mounted(path))
        return open(path, FOLDER_FLAGS);
    int descriptor = mount_detached();
    if (descriptor >= 0 || errno != ENOSYS)
        return descriptor;
    /* Before Linux 5.2 a mount needs a path. */
    return syscall(SYS_mount, "nodev", USUAL_PATH, "tracefs", 0, NULL) == 0 ? open(USUAL_PATH, FOLDER_FLAGS) : -1;
}

bool trace_folder_open_root(struct trace_folder *out, struct error *err)
{
    int descriptor = find_or_mount();
    if (descriptor >= 0) {
        *out = (struct trace_folder){descriptor, "tracefs"};
        return true;
    }
    if (errno == ENODEV)
        return error_set(err, CAUSE_MISSING, "this kernel has no tracefs; it needs CONFIG_FTRACE");
    error_from_errno(err, errno, "opening tracefs");
    return error_advise(err, geteuid() == 0 ? "a container needs CAP_SYS_ADMIN, or the host's /sys/kernel/tracing"
                                            : "kernel tracing needs root");
}

bool trace_folder_open(const struct trace_folder *parent, const char *path, struct trace_folder *out, struct error *err)
{
    int descriptor = openat(parent->descriptor, path, FOLDER_FLAGS);
    if (descriptor < 0)
        return error_from_errno(err, errno, "opening %s/%s", parent->name, path);
    out->descriptor = descriptor;
    snprintf(out->name, sizeof out->name, "%.16s/%.76s", parent->name, path);
    return true;
}

void trace_folder_close(struct trace_folder *folder)
{
    if (folder->name[0])
        close(folder->descriptor);
    folder->name[0] = '\0';
}

bool trace_folder_can_read(const struct trace_folder *folder, const char *path)
{
    int descriptor = openat(folder->descriptor, path, O_RDONLY | O_CLOEXEC);
    return descriptor >= 0 && close(descriptor) == 0;
}

bool trace_folder_read(const struct trace_folder *folder, const char *path, struct buffer *out, struct error *err)
{
    int descriptor = openat(folder->descriptor, path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return error_from_errno(err, errno, "reading %s/%s", folder->name, path);
    ssize_t got = 0;
    for (uint8_t *room; (room = buffer_reserve(out, READ_SIZE)) && (got = read(descriptor, room, READ_SIZE)) > 0;)
        out->size += (size_t)got;
    if (close_keeping_errno(descriptor, got < 0))
        return error_from_errno(err, errno, "reading %s/%s", folder->name, path);
    return !out->failed || error_no_memory(err);
}

bool trace_folder_read_number(const struct trace_folder *folder, const char *path, uint64_t *out)
{
    struct buffer text = {0};
    bool ok = trace_folder_read(folder, path, &text, NULL);
    *out = ok ? strtoull(buffer_text(&text), NULL, 10) : 0;
    buffer_free(&text);
    return ok;
}

bool trace_folder_read_lines(const struct trace_folder *folder, const char *path, struct string_list *lines,
                             struct error *err)
{
    struct buffer text = {0};
    bool ok = trace_folder_read(folder, path, &text, err);
    for (const char *line = buffer_text(&text); ok && *(line += strspn(line, "\n"));) {
        size_t length = strcspn(line, "\n");
        ok = string_list_addf(lines, "%.*s", (int)length, line) || error_no_memory(err);
        line += length;
    }
    buffer_free(&text);
    return ok;
}

bool trace_folder_write(const struct trace_folder *folder, const char *path, const char *text, struct error *err)
{
    int descriptor = openat(folder->descriptor, path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (descriptor >= 0 && !close_keeping_errno(descriptor, write(descriptor, text, strlen(text)) < 0))
        return true;
    return error_from_errno(err, errno, "writing \"%.60s\" to %s/%s", text, folder->name, path);
}

bool trace_folder_list(const struct trace_folder *folder, const char *path, struct string_list *names,
                       struct error *err)
{
    struct dirent **entries;
    int count = scandirat(folder->descriptor, path, &entries, NULL, alphasort);
    if (count < 0)
        return error_from_errno(err, errno, "listing %s/%s", folder->name, path);
    bool ok = true;
    for (int i = 0; i < count; i++) {
        ok = ok && (entries[i]->d_name[0] == '.' || string_list_add(names, entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    return ok || error_no_memory(err);
}
