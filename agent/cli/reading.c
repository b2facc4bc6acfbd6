#include "cli/reading.h"
#include "analysis/alignment.h"
#include "analysis/finding_words.h"
#include "base/json.h"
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

void reading_tell_clocks(const struct input *input)
{
    const json_t *hosts = input_hosts(input) ? json_object_get(input_manifest(input), "hosts") : NULL;
    struct buffer text = {0};
    for (size_t i = 1; i < json_array_size(hosts); i++) {
        findings_describe_clock(&text, hosts, i);
        log_info("%s: %s", json_text_of(json_array_get(hosts, i), "name"), buffer_text(&text));
    }
    buffer_free(&text);
}

static void print_warnings(const struct input *input)
{
    const struct string_list *warnings = input_warnings(input);
    for (size_t i = 0; i < warnings->count; i++)
        log_warning("%s", warnings->items[i]);
}

/* A pack is its snapshot too. */
static bool is_same_input(const struct input *a, const struct input *b)
{
    const json_t *first = input_manifest(a), *second = input_manifest(b);
    bool is_same = *json_text_of(first, "id") != '\0';
    for (const char *const *key = (const char *const[]){"id", "host", "end", NULL}; *key; key++)
        is_same &= strcmp(json_text_of(first, *key), json_text_of(second, *key)) == 0;
    return is_same || strcmp(input_path(a), input_path(b)) == 0;
}

static bool open_each(char *const *names, size_t count, const char *agent_dir, struct input **inputs, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (!input_open(names[i], agent_dir, &inputs[i], err))
            return false;
        for (size_t j = 0; j < i; j++)
            if (is_same_input(inputs[i], inputs[j]))
                return error_set(err, CAUSE_USAGE, "%s and %s are the same; give each once", names[j], names[i]);
        reading_show_progress(inputs[i], "Matching calls");
    }
    return true;
}

static bool open_hosts(const struct invocation *invocation, struct input **out, struct error *err)
{
    const struct string_list *names = &invocation->operands;
    struct input *inputs[MOST_HOSTS] = {0};
    struct hosts *hosts = NULL;
    if (names->count > MOST_HOSTS)
        return error_set(err, CAUSE_USAGE, "at most %d inputs can be read together, not %zu", MOST_HOSTS, names->count);
    if (!open_each(names->items, names->count, invocation->settings.agent.dir, inputs, err)) {
        for (size_t i = 0; i < names->count; i++)
            input_close(inputs[i]);
        return false;
    }
    if (!hosts_create(inputs, names->count, &hosts, err) || !alignment_find(hosts, err)) {
        hosts_free(hosts);
        return false;
    }
    for (size_t i = 0; i < names->count; i++)
        input_watch(inputs[i], 0, NULL, NULL);
    reading_clear_progress();
    return input_open_hosts(hosts, out, err);
}

static int run_job(struct input *input, struct invocation *invocation, reading_job *job)
{
    struct error err = {0};
    bool is_done = job(invocation, input, &err);
    reading_clear_progress();
    print_warnings(input);
    int status = !is_done ? output_failure(&err) : input_is_damaged(input) ? EXIT_FAILED : EXIT_DONE;
    input_close(input);
    return status;
}

int reading_run_on(const char *name, struct invocation *invocation, reading_job *job)
{
    struct error err = {0};
    struct input *input = NULL;
    progress.due = clock_now() + PROGRESS_DELAY;
    return input_open(name, invocation->settings.agent.dir, &input, &err) ? run_job(input, invocation, job)
                                                                          : output_failure(&err);
}

int reading_run(struct invocation *invocation, reading_job *job)
{
    if (invocation->operands.count == 1)
        return reading_run_on(invocation->operands.items[0], invocation, job);
    struct error err = {0};
    struct input *input = NULL;
    progress.due = clock_now() + PROGRESS_DELAY;
    return open_hosts(invocation, &input, &err) ? run_job(input, invocation, job) : output_failure(&err);
}
