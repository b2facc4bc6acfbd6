/* host.h: what a script needs of the command that runs it: run, check or replay. */
#pragma once
#include "config/settings.h"
#include "event/coverage.h"
#include "script/source.h"
#include "snapshot/firing.h"
#include <string.h>
#include <uv.h>

/* What follows "SCRIPT." in a --set that is for this script alone; else NULL. */
static inline const char *param_within(const struct script_source *source, const char *setting)
{
    size_t size = strlen(source->stem);
    return strncmp(setting, source->stem, size) == 0 && setting[size] == '.' ? setting + size + 1 : NULL;
}

struct script_host {
    uv_loop_t *loop;
    const struct settings *settings;
    const struct string_list *params; /* [SCRIPT.]NAME=VALUE, from --set. */
    bool is_replay;                   /* Nothing is dropped and the wall clock plays no part. */
    void *context;

    /* Returns NULL when a snapshot will be saved, else a word for `why`, such as "cooldown". */
    const char *(*fired)(void *context, const struct firing *firing);
    void (*noted)(void *context, const struct script_source *script, const char *text);
    /* The script fell behind or was restarting. The loss has LOSS_TAP. Its event needs the field `script`, which
     * keeps it from making other scripts' firings uncertain. */
    void (*dropped)(void *context, const struct script_source *script, const struct loss *loss);
    /* A rule's :record(): its providers, kernel events and sample rate are wanted for that long. May be NULL. */
    void (*record)(void *context, const char *rule, const struct needs *extra, int64_t duration);
    /* As in tracer.h, over all sessions. With sessions = 0 both times are now. */
    struct progress (*progress)(void *context, unsigned sessions);
    void (*barrier)(void *context, unsigned sessions, int64_t time);
    /* For a replay, whose router knows no processes: whether an event is a target's. May be NULL. */
    bool (*is_target)(void *context, const struct event *event);
};
