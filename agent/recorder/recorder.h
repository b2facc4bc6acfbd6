/* recorder.h: the running agent, from loading its scripts to removing its sessions. */
#pragma once
#include "config/settings.h"

/* All that these point to outlives the run. */
struct recorder_options {
    const struct settings *settings;
    const struct string_list *script_names, *inline_scripts, *params;
    const uint32_t *pids;
    size_t pid_count;
    char *const *command; /* Or NULL. */
    int64_t duration;     /* 0 for no end. */
    bool dry_run;
};

/* Records until it is told to stop. *status is COMMAND's exit status when that ended the run; otherwise 1 when a
 * snapshot that was pending at the end could not be saved, and else 0. False when recording could not start;
 * *status is then 0, unless COMMAND could not be run. */
bool recorder_run(const struct recorder_options *options, int *status, struct error *err);
