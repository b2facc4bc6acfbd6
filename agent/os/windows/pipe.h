/* pipe.h: named pipes that nobody else can guess or take first. */
#pragma once
#include "os/windows/win32.h"
#include <uv.h>

#define PIPE_PREFIX "\\\\.\\pipe\\flightrec-"

struct pipe_name {
    char text[80];
};

/* PIPE_PREFIX, this process's id, a dash and a random number. */
bool pipe_name_make(struct pipe_name *out, struct error *err);
/* Opens the initialised `pipe` on an overlapped handle, which it takes even on failure. */
bool pipe_adopt(uv_pipe_t *pipe, HANDLE handle, struct error *err);
/* Connects the initialised `pipe` to an overlapped handle that a child can inherit, and that the caller closes. */
bool pipe_make_pair(uv_pipe_t *pipe, HANDLE *other_end, struct error *err);
