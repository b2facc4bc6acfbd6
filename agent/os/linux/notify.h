/* notify.h: systemd's notification socket, named in NOTIFY_SOCKET. Nothing here waits: a message that cannot be sent
 * is dropped. */
#pragma once
#include <sys/socket.h>
#include <sys/un.h>

void notify_send(const char *message);

/* systemd hears only a service's main process, so that one passes on what another has to say. */
struct notify_relay {
    int socket; /* -1 where there is no manager. */
    struct sockaddr_un manager;
    socklen_t manager_size;
};

/* Names its own socket in NOTIFY_SOCKET. */
struct notify_relay notify_relay_open(void);
/* Passes on one message, with its descriptors, if it is from `speaker` or from this process's user. */
void notify_relay_pass(const struct notify_relay *relay, pid_t speaker);
