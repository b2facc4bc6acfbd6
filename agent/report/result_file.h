/* result_file.h: a file that a command was asked to write. It appears whole or not at all, and for its owner alone,
 * since it holds what the snapshot holds. "-" is standard output. */
#pragma once
#include "format/reader.h"
#include "os/file.h"

struct result_file {
    struct byte_sink sink;
    struct file file;
    char *path;       /* NULL for standard output. */
    char *unfinished; /* NULL when it is written in place, as a device or a pipe is. */
};

/* On failure too, the caller closes it. */
bool result_file_open(struct result_file *result, const char *path, struct error *err);
bool result_file_finish(struct result_file *result, struct error *err);
void result_file_close(struct result_file *result); /* Removes what was not finished. */
