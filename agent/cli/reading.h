/* reading.h: the frame of each command that reads an INPUT: opening it, progress, its warnings and the exit status. */
#pragma once
#include "cli/subcommand.h"
#include "snapshot/input.h"

#define READING_INPUT_HELP                                                                                             \
    "INPUT is a snapshot's folder, zip or id, `latest`, a folder of logs, or one .etl, .nettrace, .dat or .jsonl "     \
    "file."

#define READING_HOSTS_HELP " Several are one incident on several hosts, on the first one's clock."

typedef bool reading_job(struct invocation *invocation, struct input *input, struct error *err);

/* Runs the job on the operands, which are read as one. Damage is named on standard error, and makes the status 1. */
int reading_run(struct invocation *invocation, reading_job *job);
int reading_run_on(const char *name, struct invocation *invocation, reading_job *job);
/* Shows "LABEL: 42%" while the input is read, if standard error is a terminal and the work is long. */
void reading_show_progress(struct input *input, const char *label);
void reading_show_passes(struct input *input, const char *label, unsigned passes);
/* The same for other work. `label` is the context. */
void reading_tell_progress(void *label, double done);
/* For results with no room for it: says on standard error how several hosts' clocks were aligned. */
void reading_tell_clocks(const struct input *input);
/* Call before printing results. */
void reading_clear_progress(void);
