#include "recorder/launch.h"
#include "base/array.h"
#include "base/log.h"
#include "base/timestamp.h"
#include "os/clock.h"
#include "os/file.h"
#include "session/command.h"
#include <stdio.h>
#include <xxhash.h>

/* Rings in memory may count against COMMAND's own limit, and so may a temporary folder. */
#define RING_IN_MEMORY (8 * MEGABYTE)
#define SNAPSHOTS_ASTRAY (256 * MEGABYTE)
#define LONGEST_PATH 4096
/* As shells report a program that is missing, or cannot be run. */
enum { STATUS_NOT_RUNNABLE = 126, STATUS_NOT_FOUND = 127 };

/* Settings that ask for less than the user's. They share the user's strings. */
struct fallback {
    struct settings settings;
    char folder[LONGEST_PATH];
    char sentence[2 * LONGEST_PATH];
};

static void keep_rings_in_memory(struct settings *settings)
{
    settings->agent.mode = RING_MODE_MEMORY;
    settings->kernel.size = LESSER(settings->kernel.size, RING_IN_MEMORY);
    settings->user.size = LESSER(settings->user.size, RING_IN_MEMORY);
}

static bool spare_the_disk(struct fallback *fallback, enum recorder_stage failed, const char *why)
{
    struct settings *settings = &fallback->settings;
    if (failed == STAGE_FOLDER && strcmp(settings->agent.ring_dir, settings->agent.dir) != 0)
        settings->agent.ring_dir = settings->agent.dir;
    else if (failed != STAGE_SESSIONS || settings->agent.mode == RING_MODE_MEMORY)
        return false;
    keep_rings_in_memory(settings);
    snprintf(fallback->sentence, sizeof fallback->sentence,
             "Until the next start the rings are in memory, and hold at most %s each: %s.",
             size_text(RING_IN_MEMORY).text, why);
    return true;
}

/* Its name follows from the folder that it stands in for, so that limits hold from one start to the next. */
static bool move_to_temporary_folder(struct fallback *fallback, enum recorder_stage failed, const char *why)
{
    struct settings *settings = &fallback->settings;
    char parent[LONGEST_PATH / 2];
    if (failed != STAGE_FOLDER || uv_os_tmpdir(parent, &(size_t){sizeof parent}) != 0)
        return false;
    const char *dir = settings->agent.dir;
    snprintf(fallback->folder, sizeof fallback->folder, "%s/flightrec-%08x", parent,
             (unsigned)XXH3_64bits(dir, strlen(dir)));
    settings->agent.dir = settings->agent.ring_dir = fallback->folder;
    settings->snapshots.max_total = LESSER(settings->snapshots.max_total, SNAPSHOTS_ASTRAY);
    keep_rings_in_memory(settings);
    snprintf(fallback->sentence, sizeof fallback->sentence,
             "Until the next start the agent's folder is %s, which commands need as --dir, and the rings are in memory "
             "and hold at most %s each: %s.",
             fallback->folder, size_text(RING_IN_MEMORY).text, why);
    return true;
}

/* After a failure, err tells why the user's own settings failed, unless a later try found a mistake in them. */
static bool record_what_is_possible(struct recorder_options options, struct recorder_outcome *outcome,
                                    struct error *err)
{
    static bool (*const ways[])(struct fallback *, enum recorder_stage, const char *) = {spare_the_disk,
                                                                                         move_to_temporary_folder};
    /* A thread that was abandoned on a dead disk may read these at any later time. */
    static struct fallback fallbacks[COUNT_OF(ways)];
    const struct settings *given = options.settings;
    bool ok = recorder_run(&options, outcome, err);
    for (size_t i = 0; i < COUNT_OF(ways) && !ok && options.command && err->cause != CAUSE_USAGE; i++) {
        fallbacks[i].settings = *given;
        if (!ways[i](&fallbacks[i], outcome->stage, err->message))
            continue;
        options.settings = &fallbacks[i].settings;
        options.shortfall = fallbacks[i].sentence;
        struct error later = {0};
        ok = recorder_run(&options, outcome, &later);
        if (!ok && (later.cause == CAUSE_USAGE || outcome->stage == STAGE_COMMAND))
            *err = later;
    }
    return ok;
}

static bool command_cannot_run(int *status, const struct error *err)
{
    *status = err->cause == CAUSE_MISSING ? STATUS_NOT_FOUND : STATUS_NOT_RUNNABLE;
    return false;
}

static bool wait_for(struct command *command, int *status, struct error *err)
{
    struct process_exit end;
    if (!command_wait(command, &end, err))
        return command_cannot_run(status, err);
    *status = command_status(end);
    return true;
}

static bool record(const struct recorder_options *options, int *status, struct error *err)
{
    const struct settings *settings = options->settings;
    if (settings->agent.until <= clock_wall()) {
        log_info("not recording: agent.until (%.19sZ) has passed", timestamp_text(settings->agent.until).text);
        return !options->command || wait_for(options->command, status, err);
    }
    struct recorder_outcome outcome;
    if (record_what_is_possible(*options, &outcome, err)) {
        *status = outcome.status;
        if (!outcome.leaves_command)
            return true;
        log_warning("no longer recording; waiting for %s to end", options->argv[0]);
        return wait_for(options->command, status, err);
    }
    if (outcome.stage == STAGE_COMMAND)
        return command_cannot_run(status, err);
    if (!options->command || err->cause == CAUSE_USAGE || settings->kernel.enabled == CHOICE_YES)
        return false;
    log_error("%s runs without being recorded: %s", options->argv[0], err->message);
    return wait_for(options->command, status, err);
}

bool launch_run(const struct recorder_options *options, int *status, struct error *err)
{
    struct recorder_options whole = *options;
    *status = 0;
    if (options->argv && !command_create(options->argv, options->settings, &whole.command, err))
        return command_cannot_run(status, err);
    bool ok = record(&whole, status, err);
    command_close(whole.command);
    return ok;
}
