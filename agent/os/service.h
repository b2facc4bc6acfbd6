/* service.h: running under the platform's service manager: systemd, or Windows' service control manager. */
#pragma once
#include "base/string_list.h"
#include <uv.h>

struct service_listener {
    void *context;
    /* `reached_command` is true when COMMAND got the same request, as with Ctrl-C at a terminal. */
    void (*stop)(void *context, int signal, bool reached_command);
    void (*reload)(void *context);
};

/* Runs `main` and returns its status: as a service where the manager started this process, else directly. */
int service_main(int (*main)(void *context), void *context);

/* Turns signals, console events and the manager's requests into callbacks on the loop, and feeds its watchdog.
 * On Linux, with a COMMAND, the signals and the manager are that program's, and none of this is done.
 * On failure too, the caller detaches *out. */
struct service;
bool service_attach(uv_loop_t *loop, struct service_listener listener, bool has_command, struct service **out,
                    struct error *err);
/* These accept NULL. */
void service_report_ready(struct service *service);
void service_report_stopping(struct service *service);
void service_detach(struct service *service); /* The loop must run on to free it. */

struct service_definition {
    const char *name;
    const struct string_list *arguments; /* The program's path first; every path absolute. */
    const struct string_list *writable;  /* Folders that the agent writes to, agent.dir first. */
};

/* Appends what would be installed, for people to read: on Linux, the unit file. */
struct buffer;
bool service_describe(const struct service_definition *definition, struct buffer *out, struct error *err);
/* Installs and starts it, or stops and removes it; each step taken is added to `done` as a sentence. */
bool service_install(const struct service_definition *definition, struct string_list *done, struct error *err);
bool service_uninstall(const char *name, struct string_list *done, struct error *err);
