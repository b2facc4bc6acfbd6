/* What a worker may send the agent. Whatever gets through is used as the agent would use it, and must be in bounds. */
#include "base/log.h"
#include "base/unicode.h"
#include "event/builder.h"
#include "recorder/script_state.h"
#include <stdlib.h>

static void require(bool truth)
{
    if (!truth)
        abort();
}

static void on_loaded(void *context, struct script *script, const struct error *failure)
{
    (void)context;
    if (!failure)
        script_begin(script, 0);
}

static void on_noted(void *context, struct script *script, const char *text)
{
    (void)context, (void)script;
    require(utf8_valid_prefix(text, strlen(text)) == strlen(text) && strlen(text) <= 2 * WIRE_MAX_TEXT);
}

static const char *on_fired(void *context, struct script *script, const struct firing *firing)
{
    on_noted(context, script, firing->reason);
    require(script_is_rule_name(firing->rule) && firing->earliest <= firing->time && json_is_array(firing->evidence));
    require(firing->options.after >= 0 && firing->options.after <= DAY && firing->options.cooldown >= 0);
    /* The settings have no hook, and allow no file. */
    require(firing->options.hooks.count == 0 && firing->options.attach.count == 0);
    return firing->time % 2 ? "cooldown" : NULL;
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
    script_add_needs(script, &needs, NULL);
    require(needs.tails.count == 0 && !script_may_read(script, "/etc/passwd"));
    script_status(script, rules, &problems);
    script_explain(script, NULL, on_explained, NULL);

    struct event_builder builder = {0};
    builder_begin(&builder, "A", "E");
    builder_int(&builder, "code", 503);
    const struct event *event = builder_finish(&builder, 0, NULL);
    struct script_binding *binding = script_bind(script, event->schema);
    if (binding)
        script_offer(binding, event, true);
    script_unbind(binding);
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
    struct script_host host = {&loop, &settings, .loaded = on_loaded, .fired = on_fired, .noted = on_noted};
    struct script *script = script_create(&host, &(struct script_source){SCRIPT_FILE, "a.lua", "a", ""});
    buffer_append(&script->incoming, data, size);
    script_receive(script);
    if (script->description)
        use(script);
    script_close(script);
    uv_run(&loop, UV_RUN_DEFAULT);
    return 0;
}
