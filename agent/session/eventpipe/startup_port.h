/* startup_port.h: the keeper's socket, to which a starting .NET runtime connects.
 * A runtime that is told to wait there waits for ever when the keeper is gone, and every descendant inherits that
 * order. So by default none waits, and the agent attaches while the runtime is still starting. */
#pragma once
#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STARTUP_PORT_MAX_WATCHED 4096

struct startup_port;

/* Listens where processes of any user can connect, and names the port in this process's environment.
 * NULL when no folder will take it. */
struct startup_port *startup_port_open(bool suspends);
void startup_port_close(struct startup_port *port);

/* Fills in what to poll, and returns how many. Lowers *due, which is by the monotonic clock. */
size_t startup_port_watch(const struct startup_port *port, struct pollfd *watched, int64_t *due);
/* Acts on the result of that poll. A new runtime is announced on `channel`, or resumed if that fails. */
void startup_port_serve(struct startup_port *port, const struct pollfd *watched, int channel);
void startup_port_resume(struct startup_port *port, uint32_t pid);
