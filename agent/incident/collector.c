#include "incident/collector.h"
#include "base/text.h"
#include "os/file.h"
#include <stdlib.h>

static char *free_path(const char *parent, const char *name, const char *ending)
{
    char safe[100];
    text_put(safe, sizeof safe, name);
    for (char *at = safe; *at; at++)
        if (!strchr("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-.", *at) ||
            (at == safe && *at == '.'))
            *at = '_';
    char *path = text_format("%s/%s%s", parent, safe, ending);
    for (int copy = 2; path && path_exists(path); copy++) {
        free(path);
        path = text_format("%s/%d-%s%s", parent, copy, safe, ending);
    }
    return path;
}

bool part_write_file(const struct part *part, const char *subfolder, const char *name, const char *ending,
                     const void *data, size_t size, struct error *err)
{
    char *parent = path_join(part->draft->folder, subfolder);
    char *path = parent ? free_path(parent, name, ending) : NULL;
    bool written = path ? folder_create(parent, err) && file_write_whole(path, data, size, err) : error_no_memory(err);
    if (path && !written)
        path_remove(path, NULL);
    free(path);
    free(parent);
    return written;
}
