/* Pipe names are one space that every user can add to, so a fixed name could be taken first by anyone. The agent
 * picks a random one and writes it in its private folder. */
#include "os/channel.h"

#include "base/text.h"
#include "os/file.h"
#include "os/windows/pipe.h"
#include "os/windows/security.h"
#include <aclapi.h>
#include <stdlib.h>

#define BUSY_WAIT_MILLISECONDS 10000

/* All instances of a pipe share the first one's access list. */
static bool restrict_to_administrators(uv_pipe_t *server, struct error *err)
{
    uv_os_fd_t handle;
    int status = uv_fileno((uv_handle_t *)server, &handle);
    if (status < 0)
        return error_from_uv(err, status, "finding the control pipe");
    struct access_list list;
    if (!access_list_make(AUDIENCE_ADMINISTRATORS, &list, err))
        return false;
    DWORD code = SetSecurityInfo(handle, SE_KERNEL_OBJECT, DACL_SECURITY_INFORMATION, NULL, NULL, list.entries, NULL);
    access_list_free(&list);
    return code == ERROR_SUCCESS || error_from_win32(err, code, "making the control pipe private");
}

const char channel_file_name[] = "control.pipe";

bool channel_bind(uv_pipe_t *server, const char *folder, struct error *err)
{
    struct pipe_name name;
    if (!pipe_name_make(&name, err))
        return false;
    int status = uv_pipe_bind(server, name.text);
    if (status < 0)
        return error_from_uv(err, status, "making the control pipe");
    if (!restrict_to_administrators(server, err))
        return false;
    char *path = path_join(folder, channel_file_name);
    bool written = path ? file_write_whole(path, name.text, strlen(name.text), err) : error_no_memory(err);
    free(path);
    return written;
}

static bool no_agent(const char *folder, struct error *err)
{
    return error_set(err, CAUSE_NO_AGENT, "no agent is running in %s; start one with `flightrec run`", folder);
}

static bool read_name(const char *folder, struct pipe_name *name, struct error *err)
{
    char *path = path_join(folder, channel_file_name);
    if (!path)
        return error_no_memory(err);
    struct buffer content = {0};
    struct error failure = {0};
    bool read = file_read_whole(path, sizeof name->text - 1, &content, &failure);
    text_put(name->text, sizeof name->text, buffer_text(&content));
    buffer_free(&content);
    free(path);
    if (failure.cause == CAUSE_DENIED)
        return error_set(err, CAUSE_DENIED, "%s; use an elevated prompt (Run as administrator)", failure.message);
    return (read && text_starts_with(name->text, PIPE_PREFIX)) || no_agent(folder, err);
}

static HANDLE open_when_free(const char *name)
{
    /* The server may learn who we are, but not act as us. */
    DWORD flags = FILE_FLAG_OVERLAPPED | SECURITY_SQOS_PRESENT | SECURITY_IDENTIFICATION;
    for (;;) {
        HANDLE handle = CreateFileA(name, GENERIC_READ | GENERIC_WRITE, 0, NULL, OPEN_EXISTING, flags, NULL);
        if (handle != INVALID_HANDLE_VALUE || GetLastError() != ERROR_PIPE_BUSY ||
            !WaitNamedPipeA(name, BUSY_WAIT_MILLISECONDS))
            return handle;
    }
}

bool channel_connect(uv_pipe_t *client, const char *folder, struct error *err)
{
    struct pipe_name name;
    if (!read_name(folder, &name, err))
        return false;
    HANDLE handle = open_when_free(name.text);
    if (handle == INVALID_HANDLE_VALUE) {
        DWORD code = GetLastError();
        if (code == ERROR_SEM_TIMEOUT)
            return error_set(err, CAUSE_TIMEOUT, "the agent in %s takes no connection; see its log", folder);
        return code == ERROR_FILE_NOT_FOUND ? no_agent(folder, err)
                                            : error_from_win32(err, code, "connecting to the agent in %s", folder);
    }
    /* A dead agent's name is free for anyone to take. */
    ULONG server;
    if (!GetNamedPipeServerProcessId(handle, &server) || server != strtoul(name.text + strlen(PIPE_PREFIX), NULL, 10)) {
        CloseHandle(handle);
        return no_agent(folder, err);
    }
    return pipe_adopt(client, handle, err);
}
