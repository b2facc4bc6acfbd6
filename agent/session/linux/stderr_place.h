/* stderr_place.h: where one process's standard error can be read back. Calls block, for ever on a dead disk. */
#pragma once
#include "base/buffer.h"
#include "os/container.h"
#include <sys/stat.h>

enum stderr_kind {
    STDERR_UNKNOWN,
    STDERR_FILE,
    STDERR_SOCKET, /* The journal, if anything. */
    STDERR_PIPE,
    STDERR_TERMINAL,
    STDERR_OTHER,
};

/* A zeroed place is unknown. */
struct stderr_place {
    enum stderr_kind kind;
    struct stat stream;
    bool is_stdout_too;
    char container[CONTAINER_ID_LENGTH + 1]; /* For a pipe or a terminal in one. */
    int log;                                 /* The file or the container's log, open for reading; else 0. */
    struct stat log_status;                  /* When it was first found. */
    int64_t found;                           /* By the wall clock. */
    int refusal;                             /* The errno that kept it from being found or opened, or 0. */
};

/* Brings a place up to date. That of a process that has ended stays as it was. */
void stderr_place_update(struct stderr_place *place, uint32_t pid);
struct stderr_place stderr_place_copy(const struct stderr_place *place); /* It does not block. */
void stderr_place_free(struct stderr_place *place);

/* Fills an empty buffer; with `only_new`, with what came after the place was found. */
bool stderr_place_read(const struct stderr_place *place, uint32_t pid, bool only_new, struct buffer *text,
                       struct error *err);
