#include "os/file.h"
#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "os/platform.h"
#include "os/task.h"
#include <stdlib.h>
#include <uv.h>

#define LARGEST_TRANSFER ((size_t)1 << 30)
#define CURRENT_POSITION (-1)
#define RENAME_PAUSE (50 * MILLISECOND)
#define USUAL_RENAME_PATIENCE (500 * MILLISECOND)

static enum cause cause_of_status(int status)
{
    switch (status) {
    case UV_ENOMEM:
        return CAUSE_MEMORY;
    case UV_ENOENT:
    case UV_ENOTDIR:
        return CAUSE_MISSING;
    case UV_EEXIST:
    case UV_ENOTEMPTY:
        return CAUSE_EXISTS;
    case UV_EACCES:
    case UV_EPERM:
    case UV_EROFS:
        return CAUSE_DENIED;
    case UV_ENOSPC:
        return CAUSE_NO_SPACE;
    case UV_ETIMEDOUT:
        return CAUSE_TIMEOUT;
    default:
        return CAUSE_FAILED;
    }
}

bool error_from_uv(struct error *err, int status, const char *format, ...)
{
    char reason[128];
    struct buffer context = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&context, format, arguments);
    va_end(arguments);
    error_set(err, cause_of_status(status), "%s: %s", buffer_text(&context),
              uv_strerror_r(status, reason, sizeof reason));
    buffer_free(&context);
    return false;
}

/* Ends a blocking request that gives nothing back but its status. */
static bool conclude(uv_fs_t *request, int status, const char *action, const char *path, struct error *err)
{
    uv_fs_req_cleanup(request);
    task_note_progress();
    return status >= 0 || error_from_uv(err, status, "%s %s", action, path);
}

bool file_open(const char *path, enum file_mode mode, struct file *out, struct error *err)
{
    static const int mode_flags[] = {
        [FILE_MODE_READ] = UV_FS_O_RDONLY,
        [FILE_MODE_PEEK] = UV_FS_O_RDONLY | UV_FS_O_NONBLOCK,
        [FILE_MODE_UPDATE] = UV_FS_O_RDWR | UV_FS_O_CREAT,
        [FILE_MODE_NEW] = UV_FS_O_RDWR | UV_FS_O_CREAT | UV_FS_O_EXCL,
        [FILE_MODE_REPLACE] = UV_FS_O_WRONLY | UV_FS_O_CREAT | UV_FS_O_TRUNC,
    };
    *out = (struct file){0};
    char *copy = text_copy(path);
    if (!copy)
        return error_no_memory(err);
    uv_fs_t request;
    bool writes = mode != FILE_MODE_READ && mode != FILE_MODE_PEEK;
    int flags = mode_flags[mode] | (writes ? platform_no_follow_flag : 0);
    int descriptor = uv_fs_open(NULL, &request, path_for_system(path), flags, 0600, NULL);
    if (!conclude(&request, descriptor, writes ? "creating" : "opening", path, err)) {
        free(copy);
        return false;
    }
    *out = (struct file){descriptor, copy};
    return true;
}

void file_close(struct file *file)
{
    if (!file->path)
        return;
    /* A write that matters is followed by file_sync, which reports what closing would. */
    uv_fs_t request;
    uv_fs_close(NULL, &request, file->descriptor, NULL);
    uv_fs_req_cleanup(&request);
    free(file->path);
    *file = (struct file){0};
}

static bool read_from(struct file *file, int64_t offset, char *data, size_t size, size_t *got, struct error *err)
{
    for (*got = 0; *got < size;) {
        uv_fs_t request;
        uv_buf_t part = uv_buf_init(data + *got, (unsigned)LESSER(size - *got, LARGEST_TRANSFER));
        int count = uv_fs_read(NULL, &request, file->descriptor, &part, 1, offset, NULL);
        if (!conclude(&request, count == UV_EOF ? 0 : count, "reading", file->path, err))
            return false;
        if (count <= 0)
            break;
        *got += (size_t)count;
        offset += offset == CURRENT_POSITION ? 0 : count;
    }
    return true;
}

static bool write_to(struct file *file, int64_t offset, const char *data, size_t size, struct error *err)
{
    while (size) {
        uv_fs_t request;
        uv_buf_t part = uv_buf_init((char *)data, (unsigned)LESSER(size, LARGEST_TRANSFER));
        int count = uv_fs_write(NULL, &request, file->descriptor, &part, 1, offset, NULL);
        if (!conclude(&request, count ? count : UV_ENOSPC, "writing", file->path, err))
            return false;
        data += count;
        size -= (size_t)count;
        offset += offset == CURRENT_POSITION ? 0 : count;
    }
    return true;
}

bool file_read_at(struct file *file, uint64_t offset, void *data, size_t size, size_t *got, struct error *err)
{
    return read_from(file, (int64_t)LESSER(offset, (uint64_t)INT64_MAX - size), data, size, got, err);
}

bool file_write_at(struct file *file, uint64_t offset, const void *data, size_t size, struct error *err)
{
    return write_to(file, (int64_t)offset, data, size, err);
}

bool file_write(struct file *file, const void *data, size_t size, struct error *err)
{
    return write_to(file, CURRENT_POSITION, data, size, err);
}

bool file_sync(struct file *file, struct error *err)
{
    uv_fs_t request;
    return conclude(&request, uv_fs_fsync(NULL, &request, file->descriptor, NULL), "syncing", file->path, err);
}

bool file_truncate(struct file *file, uint64_t size, struct error *err)
{
    uv_fs_t request;
    int status = uv_fs_ftruncate(NULL, &request, file->descriptor, (int64_t)size, NULL);
    return conclude(&request, status, "resizing", file->path, err);
}

static bool conclude_stat(uv_fs_t *request, int status, const char *path, struct file_info *out, struct error *err)
{
    const uv_stat_t *stat = &request->statbuf;
    if (status >= 0)
        *out = (struct file_info){
            .size = stat->st_size,
            .device = stat->st_dev,
            .inode = stat->st_ino,
            .modified = (int64_t)((uint64_t)stat->st_mtim.tv_sec * SECOND + (uint64_t)stat->st_mtim.tv_nsec),
            .is_folder = (stat->st_mode & S_IFMT) == S_IFDIR,
            .is_regular = (stat->st_mode & S_IFMT) == S_IFREG,
        };
    return conclude(request, status, "looking at", path, err);
}

bool file_describe(struct file *file, struct file_info *out, struct error *err)
{
    uv_fs_t request;
    return conclude_stat(&request, uv_fs_fstat(NULL, &request, file->descriptor, NULL), file->path, out, err);
}

bool path_describe(const char *path, struct file_info *out, struct error *err)
{
    uv_fs_t request;
    return conclude_stat(&request, uv_fs_stat(NULL, &request, path_for_system(path), NULL), path, out, err);
}

bool file_read_whole(const char *path, size_t limit, struct buffer *out, struct error *err)
{
    struct file file;
    if (!file_open(path, FILE_MODE_READ, &file, err))
        return false;
    bool ok = true;
    size_t total = 0, step = 2048, got = step;
    while (ok && got == step) {
        step = LESSER(step * 2, (size_t)1 << 20);
        char *room = (char *)buffer_reserve(out, step);
        got = 0;
        ok = room ? read_from(&file, CURRENT_POSITION, room, step, &got, err) : error_no_memory(err);
        out->size += got;
        total += got;
        if (ok && total > limit)
            ok = error_set(err, CAUSE_USAGE, "%s is larger than the limit of %s", path, size_text(limit).text);
    }
    file_close(&file);
    return ok;
}

static bool write_new(const char *path, const void *data, size_t size, bool sync, struct error *err)
{
    struct file file;
    bool ok = file_open(path, FILE_MODE_REPLACE, &file, err) && file_write(&file, data, size, err) &&
              (!sync || file_sync(&file, err));
    file_close(&file);
    return ok;
}

bool file_write_whole(const char *path, const void *data, size_t size, struct error *err)
{
    return write_new(path, data, size, false, err);
}

bool file_replace_whole(const char *path, const void *data, size_t size, struct error *err)
{
    char *draft = text_format("%s.new", path), *folder = path_folder(path);
    bool ok = draft && folder
                  ? write_new(draft, data, size, true, err) && path_rename(draft, path, err) && folder_sync(folder, err)
                  : error_no_memory(err);
    if (!ok && draft)
        path_remove(draft, NULL);
    free(draft);
    free(folder);
    return ok;
}

bool path_exists(const char *path)
{
    struct file_info info;
    return path_describe(path, &info, NULL);
}

bool path_sync(const char *path, struct error *err)
{
    uv_fs_t request;
    int descriptor = uv_fs_open(NULL, &request, path_for_system(path), UV_FS_O_RDWR | platform_no_follow_flag, 0, NULL);
    if (!conclude(&request, descriptor, "syncing", path, descriptor == UV_EBUSY ? NULL : err))
        return descriptor == UV_EBUSY;
    bool synced = conclude(&request, uv_fs_fsync(NULL, &request, descriptor, NULL), "syncing", path, err);
    uv_fs_close(NULL, &request, descriptor, NULL);
    uv_fs_req_cleanup(&request);
    return synced;
}

/* Windows gives "access denied" for a folder with an open file in it, and for an open file that is to be replaced. */
static bool may_be_held_open(int status)
{
    return this_platform == PLATFORM_WINDOWS && (status == UV_EBUSY || status == UV_EPERM || status == UV_EACCES);
}

bool path_rename_within(const char *from, const char *to, int64_t patience, struct error *err)
{
    for (int64_t waited = 0;; waited += RENAME_PAUSE) {
        uv_fs_t request;
        int status = uv_fs_rename(NULL, &request, path_for_system(from), path_for_system(to), NULL);
        if (!may_be_held_open(status) || waited >= patience)
            return conclude(&request, status, "renaming", from, err);
        uv_fs_req_cleanup(&request);
        uv_sleep((unsigned)(RENAME_PAUSE / MILLISECOND));
    }
}

bool path_rename(const char *from, const char *to, struct error *err)
{
    return path_rename_within(from, to, USUAL_RENAME_PATIENCE, err);
}

static bool remove_entries(const char *folder, struct error *err)
{
    struct string_list names = {0};
    bool ok = folder_list(folder, &names, err);
    for (size_t i = 0; ok && i < names.count; i++) {
        char *path = path_join(folder, names.items[i]);
        ok = path ? path_remove(path, err) : error_no_memory(err);
        free(path);
    }
    string_list_free(&names);
    return ok;
}

bool path_remove(const char *path, struct error *err)
{
    uv_fs_t request;
    struct file_info info = {0};
    int status = uv_fs_lstat(NULL, &request, path_for_system(path), NULL);
    if (!conclude_stat(&request, status, path, &info, status == UV_ENOENT ? NULL : err))
        return status == UV_ENOENT;
    if (info.is_folder && !remove_entries(path, err))
        return false;
    status = info.is_folder ? uv_fs_rmdir(NULL, &request, path_for_system(path), NULL)
                            : uv_fs_unlink(NULL, &request, path_for_system(path), NULL);
    return conclude(&request, status == UV_ENOENT ? 0 : status, "removing", path, err);
}

bool folder_create(const char *path, struct error *err)
{
    struct file_info info;
    if (path_describe(path, &info, NULL))
        return info.is_folder || error_set(err, CAUSE_EXISTS, "%s is a file where a folder is needed", path);
    char *parent = path_folder(path);
    bool ok = parent ? strlen(parent) >= strlen(path) || folder_create(parent, err) : error_no_memory(err);
    free(parent);
    if (!ok)
        return false;
    uv_fs_t request;
    int status = uv_fs_mkdir(NULL, &request, path_for_system(path), 0700, NULL);
    return conclude(&request, status == UV_EEXIST ? 0 : status, "creating the folder", path, err);
}

bool folder_list(const char *path, struct string_list *names, struct error *err)
{
    uv_fs_t request;
    uv_dirent_t entry;
    int status = uv_fs_scandir(NULL, &request, path_for_system(path), 0, NULL);
    while (status >= 0 && uv_fs_scandir_next(&request, &entry) == 0)
        if (!string_list_add(names, entry.name))
            status = UV_ENOMEM;
    string_list_sort(names);
    return conclude(&request, status, "listing", path, err);
}

bool folder_free_space(const char *path, uint64_t *bytes, struct error *err)
{
    uv_fs_t request;
    int status = uv_fs_statfs(NULL, &request, path_for_system(path), NULL);
    if (status >= 0) {
        const uv_statfs_t *disk = request.ptr;
        *bytes = disk->f_bavail * disk->f_bsize;
    }
    return conclude(&request, status, "measuring the free space at", path, err);
}
