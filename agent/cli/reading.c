#include "cli/reading.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/output.h"
#include "os/clock.h"
#include <stdio.h>
#include <uv.h>

#define PROGRESS_DELAY (300 * MILLISECOND)
#define PROGRESS_PERIOD (100 * MILLISECOND)

/* There is one terminal, so there is one progress line. */
static struct {
    int64_t due;
    int width; /* Of what is on the screen. */
} progress;

void reading_tell_progress(void *label, double done)
{
    int64_t now = clock_now();
    if (now < progress.due)
        return;
    progress.due = now + PROGRESS_PERIOD;
    if (uv_guess_handle(2) != UV_TTY)
        return;
    reading_clear_progress();
    progress.width = fprintf(stderr, "%s: %d%%", (const char *)label, (int)(done * 100));
    fflush(stderr);
}

void reading_show_passes(struct input *input, const char *label, unsigned passes)
{
    input_watch(input, passes, reading_tell_progress, (void *)label);
}

void reading_show_progress(struct input *input, const char *label)
{
    reading_show_passes(input, label, 1);
}

void reading_clear_progress(void)
{
    if (progress.width > 0)
        fprintf(stderr, "\r%*s\r", progress.width, "");
    progress.width = 0;
}

static void print_warnings(const struct input *input)
{
    const struct string_list *warnings = input_warnings(input);
    for (size_t i = 0; i < warnings->count; i++)
        log_warning("%s", warnings->items[i]);
}

int reading_run(struct invocation *invocation, reading_job *job)
{
    return reading_run_on(invocation->operands.items[0], invocation, job);
}

int reading_run_on(const char *name, struct invocation *invocation, reading_job *job)
{
    struct error err = {0};
    struct input *input = NULL;
    progress.due = clock_now() + PROGRESS_DELAY;
    if (!input_open(name, invocation->settings.agent.dir, &input, &err))
        return output_failure(&err);
    bool is_done = job(invocation, input, &err);
    reading_clear_progress();
    print_warnings(input);
    int status = !is_done ? output_failure(&err) : input_is_damaged(input) ? EXIT_FAILED : EXIT_DONE;
    input_close(input);
    return status;
}
