/* host.h: the running agent's parts, as the requests see them. The recorder owns all of it. */
#pragma once
#include "incident/incidents.h"
#include "script/leases.h"
#include "source/sources.h"

struct control_host {
    const struct settings *settings;
    const char *shortfall; /* A sentence on how and why those ask for less than the user did, or NULL. */
    int64_t started;
    bool is_closing; /* The sessions are being removed: nothing more is recorded or saved. */

    struct session_host session_host;
    struct session_set sessions;
    struct router *router;
    struct sources *sources;
    struct script_set *scripts;
    struct leases *leases;
    struct budget *budget;
    struct incidents *incidents;
    struct loss_reports *losses;

    /* Records an event in the user session and offers it to the rules. */
    void (*publish)(struct control_host *host, const struct event *event);
    void (*mark)(struct control_host *host, const char *text);
    /* Begins the orderly end; later calls do nothing. `why` completes "stopping: ...". */
    void (*stop)(struct control_host *host, const char *why);
};
