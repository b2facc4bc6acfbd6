/* sharing.h: the frame of each command that makes a file to be sent away. Its job sees a cleaned copy of the INPUT. */
#pragma once
#include "cli/reading.h"
#include "report/result_file.h"

#define SHARING_HELP "Secrets are removed. " READING_INPUT_HELP
/* clang-format off */
#define SHARING_OPTIONS \
    {"redact", 0, NULL, "Also replace personal and free text with stand-ins"}, \
    {"verbatim", 0, NULL, "Change nothing, so that secrets stay in"}
/* clang-format on */

struct sharing {
    struct invocation *invocation;
    struct input *input;
    const json_t *account; /* Of what was removed, as redact.h gives it. */
    /* Where to look for the agent's log, or NULL when the input holds it already. */
    const char *agent_dir;
    struct result_file result; /* What -o names. It is not open for a preview. */
};

typedef bool sharing_job(struct sharing *sharing, struct error *err);

/* Says what was removed, and prints the name of the file. It refuses to overwrite the input. */
bool sharing_write(struct invocation *invocation, struct input *input, sharing_job *job, struct error *err);
/* Runs a job that writes no file. */
bool sharing_preview(struct invocation *invocation, struct input *input, sharing_job *job, struct error *err);
