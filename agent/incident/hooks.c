#include "incident/hooks.h"
#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "base/unicode.h"
#include "incident/hook_finding.h"
#include "os/run_program.h"
#include "os/task.h"
#include <inttypes.h>
#include <stdlib.h>

#define MAX_QUEUED 64
#define START_PATIENCE (10 * SECOND) /* Beyond the timeout, for a program on a disk that does not answer. */

struct job {
    struct task task;
    struct job *next;
    struct hooks *hooks;
    const struct hook_settings *hook;
    char *snapshot;
    struct string_list environment;
    struct hook_listener listener;
    struct program_end end;
    struct error failure;
};

struct hooks {
    uv_loop_t *loop;
    const struct settings *settings;
    struct job *first; /* The one that runs. */
    size_t queued;
    char **failures; /* For each of the settings' hooks: why its latest run failed, or NULL. */
};

static void start_first(struct hooks *hooks);

static void report(struct hooks *hooks, const struct hook_settings *hook, struct hook_listener listener,
                   const char *failure)
{
    char **latest = &hooks->failures[hook - hooks->settings->hooks];
    free(*latest);
    *latest = text_copy(failure);
    if (failure)
        log_error("hook %s %s", hook->name, failure);
    else
        log_info("hook %s succeeded", hook->name);
    if (listener.ended)
        listener.ended(listener.context, hook->name, failure);
}

static void free_job(struct task *task)
{
    string_list_free(&((struct job *)task)->environment);
    free(((struct job *)task)->snapshot);
    free(task);
}

static void conclude(struct job *job, const char *failure)
{
    struct hooks *hooks = job->hooks;
    report(hooks, job->hook, job->listener, failure);
    hooks->first = job->next;
    hooks->queued--;
    if (hooks->first)
        start_first(hooks);
}

/* Standard output is COMMAND's, so all that a hook prints goes to standard error. */
static void run_job(struct task *task)
{
    struct job *job = (struct job *)task;
    if (!hook_finding_add(job->snapshot, &job->environment, &job->failure))
        return;
    struct program program = {job->hook->command.items, job->environment.items, job->hook->timeout, true, NULL};
    run_program(&program, &job->end, &job->failure);
}

static void on_ended(struct task *task)
{
    struct job *job = (struct job *)task;
    struct error *failure = &job->failure;
    if (job->end.timed_out)
        error_set(failure, CAUSE_TIMEOUT, "timed out after %s and was killed", duration_text(job->hook->timeout).text);
    else if (job->end.signal)
        error_set(failure, CAUSE_FAILED, "was ended by signal %d", job->end.signal);
    else if (job->end.status)
        error_set(failure, CAUSE_FAILED, "failed with exit status %" PRId64, job->end.status);
    conclude(job, failure->cause ? failure->message : NULL);
    free_job(task);
}

static void on_stuck(struct task *task)
{
    conclude((struct job *)task, "timed out and could not be ended; its disk may not be answering");
}

static void start_first(struct hooks *hooks)
{
    struct job *job = hooks->first;
    job->task = (struct task){.work = run_job,
                              .done = on_ended,
                              .patience = HOOK_FINDING_TIMEOUT + job->hook->timeout + START_PATIENCE,
                              .timed_out = on_stuck,
                              .free = free_job};
    task_start(hooks->loop, &job->task);
}

static bool is_passed_on(const char *variable)
{
    static const char *const replaced[] = {"FLIGHTREC_SNAPSHOT", "FLIGHTREC_RULE", "FLIGHTREC_REASON",
                                           HOOK_FINDING_VARIABLES};
    for (size_t i = 0; i < COUNT_OF(replaced); i++)
        if (strcmp(variable, replaced[i]) == 0)
            return false;
    return true;
}

/* A reason holds event text, and a hook may well print it. */
static bool add_printable(struct string_list *environment, const char *name, const char *text)
{
    struct buffer value = {0};
    utf8_append_printable(&value, text, strlen(text));
    bool ok = !value.failed && string_list_addf(environment, "%s=%s", name, buffer_text(&value));
    buffer_free(&value);
    return ok;
}

static bool make_environment(const struct hook_occasion *occasion, struct string_list *out)
{
    uv_env_item_t *variables;
    int count;
    if (uv_os_environ(&variables, &count) != 0)
        return false;
    bool ok = true;
    for (int i = 0; ok && i < count; i++)
        ok = !is_passed_on(variables[i].name) || string_list_addf(out, "%s=%s", variables[i].name, variables[i].value);
    uv_os_free_environ(variables, count);
    return ok && string_list_addf(out, "FLIGHTREC_SNAPSHOT=%s", occasion->snapshot) &&
           add_printable(out, "FLIGHTREC_RULE", occasion->rule) &&
           add_printable(out, "FLIGHTREC_REASON", occasion->reason);
}

void hooks_run(struct hooks *hooks, const char *name, const struct hook_occasion *occasion,
               struct hook_listener listener)
{
    const struct hook_settings *hook = settings_find_hook(hooks->settings, name);
    if (!hook) {
        log_error("there is no hook named %s", name);
        if (listener.ended)
            listener.ended(listener.context, name, "does not exist");
        return;
    }
    struct job *job = hooks->queued < MAX_QUEUED ? calloc(1, sizeof *job) : NULL;
    if (!job || !(job->snapshot = text_copy(occasion->snapshot)) || !make_environment(occasion, &job->environment)) {
        report(hooks, hook, listener,
               hooks->queued < MAX_QUEUED ? "was skipped for lack of memory"
                                          : "was skipped, since too many are waiting to run");
        if (job)
            free_job(&job->task);
        return;
    }
    job->hooks = hooks;
    job->hook = hook;
    job->listener = listener;
    struct job **end = &hooks->first;
    while (*end)
        end = &(*end)->next;
    *end = job;
    if (hooks->queued++ == 0)
        start_first(hooks);
}

bool hooks_are_idle(const struct hooks *hooks)
{
    return !hooks->first;
}

void hooks_status(const struct hooks *hooks, struct string_list *problems)
{
    for (size_t i = 0; i < hooks->settings->hook_count; i++)
        if (hooks->failures[i])
            string_list_addf(problems, "The hook %s %s. Mend it, then test it with `flightrec fire RULE`.",
                             hooks->settings->hooks[i].name, hooks->failures[i]);
}

struct hooks *hooks_create(uv_loop_t *loop, const struct settings *settings)
{
    struct hooks *hooks = calloc(1, sizeof *hooks);
    if (!hooks || !(hooks->failures = calloc(settings->hook_count + 1, sizeof *hooks->failures))) {
        free(hooks);
        return NULL;
    }
    hooks->settings = settings;
    hooks->loop = loop;
    return hooks;
}

void hooks_close(struct hooks *hooks)
{
    if (!hooks)
        return;
    for (size_t i = 0; i < hooks->settings->hook_count; i++)
        free(hooks->failures[i]);
    free(hooks->failures);
    free(hooks);
}
