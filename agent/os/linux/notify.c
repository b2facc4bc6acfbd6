#include "os/linux/notify.h"
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define VARIABLE "NOTIFY_SOCKET"
#define LONGEST_MESSAGE 4096
#define MOST_DESCRIPTORS 253 /* The kernel's limit for a message. */

/* A socket, and where the manager listens. */
static struct notify_relay find_manager(void)
{
    struct notify_relay found = {.socket = -1, .manager.sun_family = AF_UNIX};
    const char *path = getenv(VARIABLE);
    size_t length = path ? strlen(path) : 0;
    if (length < 2 || length >= sizeof found.manager.sun_path || (path[0] != '/' && path[0] != '@'))
        return found;
    memcpy(found.manager.sun_path, path, length);
    if (path[0] == '@')
        found.manager.sun_path[0] = '\0';
    found.manager_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
    found.socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return found;
}

void notify_send(const char *message)
{
    struct notify_relay way = find_manager();
    if (way.socket < 0)
        return;
    sendto(way.socket, message, strlen(message), MSG_NOSIGNAL, (struct sockaddr *)&way.manager, way.manager_size);
    close(way.socket);
}

struct notify_relay notify_relay_open(void)
{
    struct notify_relay relay = find_manager();
    if (relay.socket < 0)
        return relay;
    /* Given no name, the kernel picks a free abstract one. */
    struct sockaddr_un own = {.sun_family = AF_UNIX};
    bool is_bound = setsockopt(relay.socket, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) == 0 &&
                    bind(relay.socket, (struct sockaddr *)&own, sizeof own.sun_family) == 0 &&
                    getsockname(relay.socket, (struct sockaddr *)&own, &(socklen_t){sizeof own}) == 0;
    own.sun_path[0] = '@';
    if (!is_bound || setenv(VARIABLE, own.sun_path, 1) != 0) {
        close(relay.socket);
        relay.socket = -1;
    }
    return relay;
}

void notify_relay_pass(const struct notify_relay *relay, pid_t speaker)
{
    char text[LONGEST_MESSAGE];
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(MOST_DESCRIPTORS * sizeof(int))];
    } control;
    struct iovec content = {text, sizeof text};
    struct msghdr message = {
        .msg_iov = &content, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    ssize_t size = recvmsg(relay->socket, &message, MSG_CMSG_CLOEXEC);
    if (size < 0 || !CMSG_FIRSTHDR(&message))
        return;

    /* The kernel puts the credentials first. */
    struct ucred sender;
    memcpy(&sender, CMSG_DATA(&control.header), sizeof sender);
    struct cmsghdr *rights = CMSG_NXTHDR(&message, &control.header);
    content.iov_len = (size_t)size;
    message.msg_name = (void *)&relay->manager;
    message.msg_namelen = relay->manager_size;
    message.msg_control = rights;
    message.msg_controllen = rights ? rights->cmsg_len : 0;
    if (sender.pid == speaker || sender.uid == getuid())
        sendmsg(relay->socket, &message, MSG_NOSIGNAL);
    for (size_t at = 0; rights && CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
        int descriptor = -1;
        memcpy(&descriptor, CMSG_DATA(rights) + at, sizeof descriptor);
        close(descriptor);
    }
}
