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

void reading_show_progress(struct input *input, const char *label)
{
    input_watch(input, reading_tell_progress, (void *)label);
}

void reading_clear_progress(void)
{
    if (progress.width > 0)
        fprintf(stderr, "\r%*s\r", progress.width, "");
    progress.width = 0;
}

static bool is_same_file(const char *path, const struct file_info *other)
{
    struct file_info info;
    return path_describe(path, &info, NULL) && info.device == other->device && info.inode == other->inode;
}

static bool is_part_of_input(const char *path, const struct input *input)
{
    struct file_info info;
    if (!path_describe(path, &info, NULL) || !info.is_regular)
        return false;
    const struct bundle *bundle = input_bundle(input);
    for (size_t i = 0; i < bundle->count; i++)
        if (input_owns(input, bundle->files[i]) && is_same_file(bundle->files[i]->source.name, &info))
            return true;
    return is_same_file(input_path(input), &info);
}

static const char *output_path(const struct invocation *invocation, const struct input *input, struct error *err)
{
    const char *path = invocation_option(invocation, "output");
    if (!path || !*path)
        error_set(err, CAUSE_USAGE, "say where to write it with -o FILE, as in: %s", invocation->subcommand->example);
    else if (is_part_of_input(path, input))
        error_set(err, CAUSE_USAGE, "%s is part of the input; give -o another name", path);
    else
        return path;
    return NULL;
}

static void print_written(const struct invocation *invocation, const char *path)
{
    struct file_info info = {0};
    path_describe(path, &info, NULL);
    json_t *document = json_pack("{so sI}", "file", json_repaired_string(path), "bytes", (json_int_t)info.size);
    if (invocation->json && document)
        output_json(document);
    else
        output_line("%s", path);
    json_decref(document);
}

bool reading_write(struct invocation *invocation, struct input *input, writing_job *job, struct error *err)
{
    const char *path = output_path(invocation, input, err);
    if (!path)
        return false;
    struct result_file result;
    bool is_written = result_file_open(&result, path, err) && job(invocation, input, &result, err) &&
                      result_file_finish(&result, err);
    reading_clear_progress();
    if (is_written && result.path)
        print_written(invocation, path);
    result_file_close(&result);
    return is_written;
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
