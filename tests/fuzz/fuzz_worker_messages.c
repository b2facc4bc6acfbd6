/* What a worker may send the agent. Whatever gets through is used as the agent would use it, and must be in bounds. */
#include "base/log.h"
#include "base/unicode.h"
#include "event/builder.h"
#include "os/worker_process.h"
#include "script/script.h"
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static void require(bool truth)
{
    if (!truth)
        abort();
}

/* These three take the place of the system's, since the input plays the worker. */
struct worker_process {
    int peer;
};

bool worker_process_spawn(const struct worker_launch *launch, struct worker_process **out, struct error *err)
{
    (void)err;
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && uv_pipe_open(launch->pipe, ends[0]) == 0);
    require((*out = malloc(sizeof **out)));
    (*out)->peer = ends[1];
    return true;
}

uint32_t worker_process_id(const struct worker_process *process)
{
    (void)process;
    return 0;
}

void worker_process_release(struct worker_process *process)
{
    if (process)
        close(process->peer);
    free(process);
}

static void on_loaded(void *context, struct script *script, const struct error *failure)
{
    *(bool *)context = !failure;
    if (!failure)
        script_begin(script, 0);
}

static void on_noted(void *context, const struct script_source *script, const char *text)
{
    (void)context, (void)script;
    require(utf8_valid_prefix(text, strlen(text)) == strlen(text) && strlen(text) <= 2 * WIRE_MAX_TEXT);
}

static const char *on_fired(void *context, const struct firing *firing)
{
    on_noted(context, NULL, firing->reason);
    require(rule_name_is_valid(firing->rule) && firing->earliest <= firing->time && json_is_array(firing->evidence));
    require(firing->options.after >= 0 && firing->options.after <= DAY && firing->options.cooldown >= 0);
    /* The settings have no hook, and allow no file. */
    require(firing->options.hooks.count == 0 && firing->options.attach.count == 0);
    return firing->time % 2 ? "cooldown" : NULL;
}

static struct progress tell_progress(void *context, unsigned sessions)
{
    (void)context, (void)sessions;
    return (struct progress){.proven = INT64_MAX, .likely = INT64_MAX};
}

static void on_explained(void *context, json_t *rules)
{
    (void)context;
    json_decref(rules);
}

static void discard_line(void *context, enum log_level level, const char *line)
{
    (void)context, (void)level, (void)line;
}

static void use(struct script *script)
{
    struct needs needs = {0};
    struct string_list problems = {0};
    json_t *rules = json_array();
    declaration_add_needs(script_declaration(script), &needs, NULL);
    require(needs.tails.count == 0 && !read_policy_allows(&script_declaration(script)->policy, "/etc/passwd"));
    script_status(script, rules, &problems);
    script_explain(script, NULL, on_explained, NULL);

    struct event_builder builder = {0};
    builder_begin(&builder, "A", "E");
    builder_int(&builder, "code", 503);
    const struct event *event = builder_finish(&builder, 0, NULL);
    struct binding *binding = event_queue_bind(script_queue(script), event->schema);
    if (binding)
        binding_offer(binding, event, true);
    binding_free(binding);
    builder_free(&builder);
    json_decref(rules);
    string_list_free(&problems);
    needs_free(&needs);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct settings settings;
    static uv_loop_t loop;
    if (!settings.agent.dir) {
        require(settings_load(&(struct settings_input){0}, &settings, NULL) && uv_loop_init(&loop) == 0);
        log_redirect(discard_line, NULL);
    }
    struct script_host host = {&loop, &settings, .fired = on_fired, .noted = on_noted, .progress = tell_progress};
    struct script *script;
    bool has_loaded = false;
    require(script_start(&host, &(struct script_source){SCRIPT_FILE, "a.lua", "a", ""},
                         (struct load_listener){on_loaded, &has_loaded}, &script, NULL));
    script_receive(script, data, size);
    if (has_loaded)
        use(script);
    script_close(script);
    uv_run(&loop, UV_RUN_DEFAULT);
    return 0;
}
