/* embedded.h: source files that the build puts into the program, so that it needs none beside it. */
#pragma once
#include <stddef.h>

/* A table of them is sorted by name and ends with a NULL name. */
struct embedded_file {
    const char *name; /* Without its folder. */
    const char *text; /* NUL-ended. */
    size_t size;
};

const struct embedded_file *embedded_find(const struct embedded_file *table, const char *name);
