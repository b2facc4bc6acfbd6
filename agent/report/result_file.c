#include "report/result_file.h"
#include "base/array.h"
#include "base/text.h"
#include "os/platform.h"
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

static bool write_result(struct byte_sink *sink, const void *data, size_t size, struct error *err)
{
    struct result_file *result = CONTAINER_OF(sink, struct result_file, sink);
    if (result->path)
        return file_write(&result->file, data, size, err);
    return fwrite(data, 1, size, stdout) == size || error_from_errno(err, errno, "writing to standard output");
}

bool result_file_open(struct result_file *result, const char *path, struct error *err)
{
    *result = (struct result_file){.sink.write = write_result};
    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
        return true;
    if (!(result->path = text_copy(path)))
        return error_no_memory(err);
    struct file_info info;
    bool exists = path_describe(path, &info, NULL);
    if (exists && info.is_folder)
        return error_set(err, CAUSE_USAGE, "%s is a folder; give -o a file's name", path);
    if (exists && !info.is_regular)
        return file_open(path, FILE_MODE_REPLACE, &result->file, err);
    if (!(result->unfinished = text_format("%s.%d.part", path, (int)uv_os_getpid())))
        return error_no_memory(err);
    path_remove_if_interrupted(result->unfinished);
    return file_open(result->unfinished, FILE_MODE_NEW, &result->file, err) || error_wrap(err, "writing %s", path);
}

static void forget_unfinished(struct result_file *result)
{
    path_remove_if_interrupted(NULL);
    free(result->unfinished);
    result->unfinished = NULL;
}

bool result_file_finish(struct result_file *result, struct error *err)
{
    file_close(&result->file);
    if (result->unfinished && !path_rename(result->unfinished, result->path, err))
        return false;
    forget_unfinished(result);
    return true;
}

void result_file_close(struct result_file *result)
{
    file_close(&result->file);
    if (result->unfinished)
        path_remove(result->unfinished, NULL);
    forget_unfinished(result);
    free(result->path);
}
