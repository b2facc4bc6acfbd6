#include "os/channel.h"
#include "os/file.h"
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define SOCKET_NAME "control.sock"

const char channel_file_name[] = SOCKET_NAME;

/* A new socket that is bound or connected, or -1 with errno set.
 * It goes through the folder's descriptor, since a socket's path may have only 107 bytes. */
static int open_socket(const char *folder, bool is_server)
{
    int parent = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (parent < 0)
        return -1;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" SOCKET_NAME, parent);
    const struct sockaddr *where = (const struct sockaddr *)&address;
    if (is_server)
        unlinkat(parent, SOCKET_NAME, 0);
    int endpoint = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool ok = endpoint >= 0 &&
              (is_server ? fchmod(endpoint, S_IRUSR | S_IWUSR) == 0 && bind(endpoint, where, sizeof address) == 0
                         : connect(endpoint, where, sizeof address) == 0);
    int failure = errno;
    if (!ok && endpoint >= 0)
        close(endpoint);
    close(parent);
    errno = failure;
    return ok ? endpoint : -1;
}

static bool adopt(uv_pipe_t *pipe, int endpoint, struct error *err)
{
    int status = uv_pipe_open(pipe, endpoint);
    if (status == 0)
        return true;
    close(endpoint);
    return error_from_uv(err, status, "opening the control socket");
}

bool channel_bind(uv_pipe_t *server, const char *folder, struct error *err)
{
    int endpoint = open_socket(folder, true);
    if (endpoint < 0)
        return error_from_errno(err, errno, "creating the control socket in %s", folder);
    return adopt(server, endpoint, err);
}

bool channel_connect(uv_pipe_t *client, const char *folder, struct error *err)
{
    int endpoint = open_socket(folder, false);
    if (endpoint >= 0)
        return adopt(client, endpoint, err);
    if (errno == ENOENT || errno == ECONNREFUSED || errno == ENOTDIR)
        return error_set(err, CAUSE_NO_AGENT,
                         "no agent is running in %s; start one with `flightrec run`, or name its folder with --dir%s",
                         folder, geteuid() == 0 ? "" : " (root's agent, such as the service, needs sudo)");
    error_from_errno(err, errno, "reaching the agent in %s", folder);
    return error_advise(err, "run this as the user who runs the agent");
}
