#include "os/windows/pipe.h"

#include "os/file.h"
#include <inttypes.h>
#include <io.h>
#include <stdio.h>

#define PIPE_BUFFER_SIZE 65536

bool pipe_name_make(struct pipe_name *out, struct error *err)
{
    uint64_t random[2];
    int status = uv_random(NULL, NULL, random, sizeof random, 0, NULL);
    if (status < 0)
        return error_from_uv(err, status, "naming a pipe");
    snprintf(out->text, sizeof out->text, PIPE_PREFIX "%lu-%016" PRIx64 "%016" PRIx64, GetCurrentProcessId(), random[0],
             random[1]);
    return true;
}

bool pipe_adopt(uv_pipe_t *pipe, HANDLE handle, struct error *err)
{
    int descriptor = uv_open_osfhandle(handle);
    if (descriptor < 0) {
        CloseHandle(handle);
        return error_set(err, CAUSE_FAILED, "opening a pipe: too many files are open");
    }
    int status = uv_pipe_open(pipe, descriptor);
    if (status < 0)
        _close(descriptor);
    return status >= 0 || error_from_uv(err, status, "opening a pipe");
}

bool pipe_make_pair(uv_pipe_t *pipe, HANDLE *other_end, struct error *err)
{
    struct pipe_name name;
    if (!pipe_name_make(&name, err))
        return false;
    HANDLE server =
        CreateNamedPipeA(name.text, PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | FILE_FLAG_FIRST_PIPE_INSTANCE,
                         PIPE_REJECT_REMOTE_CLIENTS, 1, PIPE_BUFFER_SIZE, PIPE_BUFFER_SIZE, 0, NULL);
    if (server == INVALID_HANDLE_VALUE)
        return error_from_win32(err, GetLastError(), "making a pipe");
    /* There is one instance, so this fails if anyone else has connected. */
    SECURITY_ATTRIBUTES inheritable = {sizeof inheritable, NULL, TRUE};
    *other_end = CreateFileA(name.text, GENERIC_READ | GENERIC_WRITE, 0, &inheritable, OPEN_EXISTING,
                             FILE_FLAG_OVERLAPPED, NULL);
    if (*other_end == INVALID_HANDLE_VALUE) {
        error_from_win32(err, GetLastError(), "connecting to a new pipe");
        CloseHandle(server);
        return false;
    }
    if (pipe_adopt(pipe, server, err))
        return true;
    CloseHandle(*other_end);
    return false;
}
