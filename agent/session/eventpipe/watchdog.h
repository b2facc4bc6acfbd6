/* watchdog.h: a .NET process that writes to a socket which nobody reads cannot exit, nor create an EventSource. So a
 * process of its own holds a copy of each such socket, and shuts them all when the agent's loop stands still for two
 * seconds, as when it is stopped. It runs while there are sockets. A thread uses it for one loop at a time. */
#pragma once
#include <stdbool.h>
#include <uv.h>

#define WATCHDOG_SUBCOMMAND "watchdog"

void watchdog_add(uv_loop_t *loop, int socket);
/* Whether it was the watchdog that ended this socket's stream. */
bool watchdog_has_cut(int socket);
/* In place of close, which would leave the copy open. The loop must run on after the last. */
void watchdog_close(int socket);

/* The process's whole life. False when its standard input is not the agent's pipe. */
bool watchdog_serve(void);
