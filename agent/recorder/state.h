/* state.h: what the parts of the running agent share. Only the loop's thread touches it. */
#pragma once
#include "event/builder.h"
#include "os/file.h"
#include "recorder/recorder.h"
#include "recorder/router.h"
#include "recorder/session_set.h"

struct recorder {
    const struct recorder_options *options;
    const struct settings *settings;
    uv_loop_t loop;
    int64_t started;
    bool is_stopping; /* Pending snapshots are being finished. */
    bool is_closing;  /* The sessions are being removed: nothing more is recorded or saved. */

    struct needs needs;
    struct session_host host;
    struct session_set sessions;
    struct router *router;
    struct sources *sources;
    struct rule_set *rules;
    struct incidents *incidents;
    struct losses *losses;
    struct hooks *hooks;

    struct event_builder builder; /* For marks and notes. */
    bool is_publishing;
    bool has_progressed; /* The scripts are polled before the loop next waits. */
};

/* Records one of the agent's own events and offers it to the rules. */
void recorder_publish(struct recorder *recorder, const struct event *event);
/* Publishes flightrec/NAME with a `text` field, and a `script` field unless that is NULL. */
void recorder_publish_text(struct recorder *recorder, const char *name, const char *text, const char *script);
/* Begins the orderly end; later calls do nothing. `why` completes "stopping: ...". */
void recorder_stop(struct recorder *recorder, const char *why);
