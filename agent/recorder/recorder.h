/* recorder.h: the running agent, from loading its scripts to removing its sessions. */
#pragma once
#include "config/settings.h"

struct command;

/* All that these point to outlives the run. */
struct recorder_options {
    const struct settings *settings;
    const struct string_list *script_names, *inline_scripts, *params;
    const uint32_t *pids;
    size_t pid_count;
    char *const *argv;       /* COMMAND, or NULL. */
    struct command *command; /* Made from it by launch.h. */
    const char *shortfall;   /* A sentence on how and why the settings ask for less than the user did, or NULL. */
    int64_t duration;        /* 0 for no end. */
    bool dry_run;
};

enum recorder_stage { STAGE_SCRIPTS, STAGE_FOLDER, STAGE_SESSIONS, STAGE_COMMAND };

struct recorder_outcome {
    enum recorder_stage stage; /* Where a start failed. */
    /* COMMAND's exit status when that has ended; otherwise 1 when a snapshot that was pending at the end could not be
     * saved, and else 0. */
    int status;
    bool leaves_command; /* It gave up for want of its folder or disk, and COMMAND still runs. */
};

/* Records until it is told to stop. False when recording could not start; COMMAND is then still held. */
bool recorder_run(const struct recorder_options *options, struct recorder_outcome *outcome, struct error *err);
