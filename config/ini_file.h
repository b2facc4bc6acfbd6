/* ini_file.h: reads an INI file as people save it: any line end, indentation, comments after a
 * value, and lines of any length up to the limit. */
#pragma once
#include "base/units.h"

#define INI_FILE_MAX_SIZE (1 * MEGABYTE)
#define INI_FILE_MAX_LINE (32 * KILOBYTE)

/* Each returns false to end the reading; the file's name and the line are then put before its message. */
struct ini_listener {
    void *context;
    bool (*section)(void *context, const char *name, unsigned line, struct error *err);
    /* The value keeps its quotes. */
    bool (*entry)(void *context, const char *key, const char *value, unsigned line, struct error *err);
};

bool ini_file_read(const char *path, const struct ini_listener *listener, struct error *err);
