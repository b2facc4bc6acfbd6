#include "incident/hooks.h"
#include "base/array.h"
#include "base/json.h"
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

static const char *const finding_variables[] = {"FLIGHTREC_FINDING", "FLIGHTREC_KIND", "FLIGHTREC_CULPRIT",
                                                "FLIGHTREC_CONFIDENCE"};
static const char *const finding_members[] = {"summary", "kind", "culprit", "confidence"};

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

/* Event text is in it, and a hook may well print it. */
static bool add_printable(struct string_list *environment, const char *name, const char *text)
{
    struct buffer value = {0};
    utf8_append_printable(&value, text, strlen(text));
    bool ok = !value.failed && string_list_addf(environment, "%s=%s", name, buffer_text(&value));
    buffer_free(&value);
    return ok;
}

static bool add_finding(const char *snapshot, struct string_list *environment)
{
    json_t *finding = hook_finding(snapshot, NULL);
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(finding_variables); i++)
        ok = add_printable(environment, finding_variables[i], json_text_of(finding, finding_members[i]));
    json_decref(finding);
    return ok;
}

/* Standard output is COMMAND's, so all that a hook prints goes to standard error. */
static void run_job(struct task *task)
{
    struct job *job = (struct job *)task;
    if (!add_finding(job->snapshot, &job->environment)) {
        error_no_memory(&job->failure);
        return;
    }
    struct program program = {job->hook->command.items, job->environment.items, job->hook->timeout,
                              .shows_output = true};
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

static bool describe_firing(const struct draft *draft, const struct firing *firing, struct string_list *out)
{
    return string_list_addf(out, "FLIGHTREC_SNAPSHOT=%s", draft->folder) &&
           string_list_addf(out, "FLIGHTREC_INCIDENT=%s", draft->id.text) &&
           string_list_addf(out, "FLIGHTREC_PID=%.0" PRIu32, firing->subject.pid) &&
           add_printable(out, "FLIGHTREC_PROCESS", firing->subject.name) &&
           add_printable(out, "FLIGHTREC_RULE", firing->rule) && add_printable(out, "FLIGHTREC_REASON", firing->reason);
}

static bool is_chosen(const struct hook_settings *hook, const struct draft *draft, enum hook_choice choice)
{
    if (draft->kind == SNAPSHOT_FLEET && !(hook && hook->upload))
        return false;
    return (hook && !hook->command.count) == (choice == HOOKS_DELIVERIES);
}

json_t *hooks_list(const struct settings *settings, const struct draft *draft, enum hook_choice choice)
{
    json_t *list = json_array();
    struct string_list listed = {0};
    for (size_t i = 0; i <= draft->firing_count; i++) {
        size_t firing = i ? i - 1 : 0;
        const struct string_list *names = i ? &draft->firings[firing].options.hooks : &settings->snapshots.hooks;
        for (size_t each = 0; each < names->count; each++) {
            const struct hook_settings *hook = settings_find_hook(settings, names->items[each]);
            const char *name = hook ? hook->name : names->items[each];
            if (is_chosen(hook, draft, choice) && !string_list_has(&listed, name) && string_list_add(&listed, name))
                json_array_append_new(list, json_pack("{ss sI}", "hook", name, "firing", (json_int_t)firing));
        }
    }
    string_list_free(&listed);
    return list;
}

void hooks_run(struct hooks *hooks, const struct draft *draft, const json_t *listed, struct hook_listener listener)
{
    const char *name = json_text_of(listed, "hook");
    const struct hook_settings *hook = settings_find_hook(hooks->settings, name);
    if (!hook) {
        log_error("there is no hook named %s", name);
        if (listener.ended)
            listener.ended(listener.context, name, "does not exist");
        return;
    }
    struct job *job = hooks->queued < MAX_QUEUED ? calloc(1, sizeof *job) : NULL;
    if (!job || !(job->snapshot = text_copy(draft->folder)) ||
        !describe_firing(draft, &draft->firings[json_count_of(listed, "firing")], &job->environment)) {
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
