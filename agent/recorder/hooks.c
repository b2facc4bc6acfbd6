#include "recorder/hooks.h"
#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "os/platform.h"
#include <inttypes.h>
#include <stdlib.h>

#define MAX_QUEUED 64

struct job {
    struct job *next;
    struct hooks *hooks;
    const struct hook_settings *hook;
    struct string_list environment;
    struct hook_listener listener;
    uv_process_t process;
    bool timed_out;
};

struct hooks {
    uv_timer_t timer;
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

static void on_closed(uv_handle_t *process)
{
    struct job *job = CONTAINER_OF(process, struct job, process);
    struct hooks *hooks = job->hooks;
    hooks->first = job->next;
    hooks->queued--;
    string_list_free(&job->environment);
    free(job);
    if (hooks->first)
        start_first(hooks);
}

static void conclude(struct job *job, const char *failure)
{
    uv_timer_stop(&job->hooks->timer);
    report(job->hooks, job->hook, job->listener, failure);
    uv_close((uv_handle_t *)&job->process, on_closed);
}

static void on_ended(uv_process_t *process, int64_t code, int signal)
{
    struct job *job = CONTAINER_OF(process, struct job, process);
    struct error failure = {0};
    if (job->timed_out)
        error_set(&failure, CAUSE_TIMEOUT, "timed out after %s and was killed", duration_text(job->hook->timeout).text);
    else if (signal)
        error_set(&failure, CAUSE_FAILED, "was ended by signal %d", signal);
    else if (code)
        error_set(&failure, CAUSE_FAILED, "failed with exit status %" PRId64, code);
    conclude(job, failure.cause ? failure.message : NULL);
}

static void on_timeout(uv_timer_t *timer)
{
    struct job *job = CONTAINER_OF(timer, struct hooks, timer)->first;
    job->timed_out = true;
    /* Its process group first, where there are such, so that what it started ends with it. */
    uv_kill(-job->process.pid, SIGKILL);
    uv_process_kill(&job->process, SIGKILL);
}

static void start_first(struct hooks *hooks)
{
    struct job *job = hooks->first;
    /* Standard output is COMMAND's, so all that a hook prints goes to standard error. */
    uv_stdio_container_t streams[] = {
        {.flags = UV_IGNORE}, {.flags = UV_INHERIT_FD, .data.fd = 2}, {.flags = UV_INHERIT_FD, .data.fd = 2}};
    /* On Windows a detached process has no console, and PowerShell then ends with status 0 having run nothing. */
    unsigned own_group = this_platform == PLATFORM_WINDOWS ? 0 : UV_PROCESS_DETACHED;
    uv_process_options_t options = {
        .exit_cb = on_ended,
        .file = job->hook->command.items[0],
        .args = job->hook->command.items,
        .env = job->environment.items,
        .flags = own_group | UV_PROCESS_WINDOWS_HIDE,
        .stdio_count = COUNT_OF(streams),
        .stdio = streams,
    };
    int status = uv_spawn(hooks->timer.loop, &job->process, &options);
    if (status == 0) {
        uv_update_time(hooks->timer.loop);
        uv_timer_start(&hooks->timer, on_timeout, (uint64_t)(job->hook->timeout / MILLISECOND), 0);
        return;
    }
    struct error failure;
    error_from_uv(&failure, status, "could not start %s", options.file);
    conclude(job, failure.message);
}

static bool is_passed_on(const char *variable)
{
    static const char *const replaced[] = {"FLIGHTREC_SNAPSHOT", "FLIGHTREC_RULE", "FLIGHTREC_REASON"};
    for (size_t i = 0; i < COUNT_OF(replaced); i++)
        if (strcmp(variable, replaced[i]) == 0)
            return false;
    return true;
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
           string_list_addf(out, "FLIGHTREC_RULE=%s", occasion->rule) &&
           string_list_addf(out, "FLIGHTREC_REASON=%s", occasion->reason);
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
    if (!job || !make_environment(occasion, &job->environment)) {
        report(hooks, hook, listener,
               hooks->queued < MAX_QUEUED ? "was skipped for lack of memory"
                                          : "was skipped, since too many are waiting to run");
        if (job)
            string_list_free(&job->environment);
        free(job);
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
    uv_timer_init(loop, &hooks->timer);
    return hooks;
}

static void on_timer_closed(uv_handle_t *timer)
{
    struct hooks *hooks = CONTAINER_OF(timer, struct hooks, timer);
    for (size_t i = 0; i < hooks->settings->hook_count; i++)
        free(hooks->failures[i]);
    free(hooks->failures);
    free(hooks);
}

void hooks_close(struct hooks *hooks)
{
    if (hooks)
        uv_close((uv_handle_t *)&hooks->timer, on_timer_closed);
}
