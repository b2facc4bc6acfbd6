/* The functions of file.h that work on a path's text. */
#include "base/text.h"
#include "os/platform.h"
#include <stdlib.h>
#include <uv.h>

#define PATH_CAPACITY 32768

char *path_join(const char *folder, const char *name)
{
    size_t length = strlen(folder);
    const char *separator = this_platform == PLATFORM_WINDOWS ? "\\" : "/";
    return text_format("%s%s%s", folder, !length || path_is_separator(folder[length - 1]) ? "" : separator, name);
}

char *path_resolve(const char *path, struct error *err)
{
    uv_fs_t request;
    int status = uv_fs_realpath(NULL, &request, path_for_system(path), NULL);
    char *resolved = status >= 0 ? text_copy(request.ptr) : NULL;
    uv_fs_req_cleanup(&request);
    if (!resolved)
        error_from_uv(err, status < 0 ? status : UV_ENOMEM, "finding %s", path);
    return resolved;
}

static char *ask_for_path(int (*ask)(char *text, size_t *size), int *status)
{
    size_t size = PATH_CAPACITY;
    char *room = malloc(size);
    *status = room ? ask(room, &size) : UV_ENOMEM;
    char *path = *status == 0 ? text_copy(room) : NULL;
    free(room);
    return path;
}

char *path_absolute(const char *base, const char *path)
{
    if (path_is_absolute(path))
        return text_copy(path);
    while (path[0] == '.' && path_is_separator(path[1]) && !path_is_separator(path[2]))
        path += 2;
    int status;
    char *start = base ? path_absolute(NULL, base) : ask_for_path(uv_cwd, &status);
    if (!start || !path[0] || strcmp(path, ".") == 0)
        return start;
    char *joined = path_join(start, path);
    free(start);
    return joined;
}

char *path_folder(const char *path)
{
    size_t length = strlen(path);
    while (length > 1 && path_is_separator(path[length - 1]))
        length--;
    while (length && !path_is_separator(path[length - 1]))
        length--;
    /* The separator stays where it is the root: "/" and "C:\". */
    while (length > 1 && path_is_separator(path[length - 1]) && !(length == 3 && path[1] == ':'))
        length--;
    return length ? text_copy_part(path, length) : text_copy(".");
}

char *path_of_program(struct error *err)
{
    int status;
    char *path = ask_for_path(uv_exepath, &status);
    if (!path)
        error_from_uv(err, status ? status : UV_ENOMEM, "finding this program's file");
    return path;
}

const char *path_name(const char *path)
{
    const char *name = path + strlen(path);
    while (name > path && !path_is_separator(name[-1]))
        name--;
    return name;
}
