#include "analysis/event_text.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "cli/output.h"
#include "cli/subcommand.h"
#include "control/client.h"
#include "event/match.h"
#include "event/own.h"
#include "format/jsonl/line.h"
#include "os/clock.h"
#include <stdio.h>
#include <stdlib.h>

struct watch {
    bool as_json;
    int64_t deadline;
    uint64_t left;
    struct match *match;
    struct jsonl_parser *parser;
    struct buffer text, scratch;
};

static bool read_limits(const struct invocation *invocation, struct watch *watch, struct error *err)
{
    const char *duration_option = invocation_option(invocation, "for"), *count = invocation_option(invocation, "count");
    int64_t duration = TIME_NEVER;
    if (duration_option && !duration_parse(duration_option, &duration, err))
        return error_wrap(err, "--for");
    watch->deadline = time_add(clock_now(), duration);
    watch->left = count ? strtoull(count, NULL, 10) : UINT64_MAX;
    if (count && (count[strspn(count, "0123456789")] || !watch->left))
        return error_set(err, CAUSE_USAGE, "--count takes a number above 0, not \"%s\"", count);
    return true;
}

static bool read_conditions(const struct string_list *operands, struct watch *watch, struct error *err)
{
    json_t *conditions = json_array();
    for (size_t i = 1; i < operands->count; i++) {
        const char *pair = operands->items[i], *equals = strchr(pair, '=');
        bool is_boolean = equals && (strcmp(equals, "=true") == 0 || strcmp(equals, "=false") == 0);
        json_t *condition =
            !equals ? NULL
                    : json_pack("{ss% sb s[o]}", "name", pair, (size_t)(equals - pair), "payload", false, "any",
                                is_boolean ? json_boolean(equals[1] == 't') : json_string(equals + 1));
        if (json_array_append_new(conditions, condition) != 0) {
            json_decref(conditions);
            return error_set(err, CAUSE_USAGE, "\"%s\" is not FIELD=GLOB, such as status=5*", pair);
        }
    }
    watch->match = match_create(conditions, err);
    json_decref(conditions);
    return watch->match != NULL;
}

static bool is_skip_notice(struct watch *watch, const struct event *event)
{
    struct value where;
    return schema_is_named(event->schema, OWN_PROVIDER "/" OWN_LOSS) &&
           event_field(event, "where", &watch->scratch, &where) && where.kind == VALUE_TEXT &&
           glob_match_part("watch", where.text.data, where.text.size);
}

static bool show_line(struct watch *watch, const char *line, size_t size, struct error *err)
{
    bool has_time;
    int64_t skipped = 0;
    const struct event *event = jsonl_parse_line(watch->parser, line, size, &has_time, err);
    if (!event)
        return false;
    if (is_skip_notice(watch, event) && event_integer(event, "count", &skipped)) {
        log_warning("%s events came too fast to show; they are still recorded", count_text((uint64_t)skipped).text);
        return true;
    }
    struct matcher *matcher = matcher_create(watch->match, event->schema);
    if (!matcher)
        return error_no_memory(err);
    bool is_match = matcher_accepts(matcher, event, &watch->scratch);
    free(matcher);
    if (!is_match)
        return true;
    buffer_clear(&watch->text);
    if (watch->as_json)
        buffer_append(&watch->text, line, size);
    else
        event_text_append_line(&watch->text, event, &watch->scratch);
    puts(buffer_text(&watch->text));
    watch->left = fflush(stdout) == 0 ? watch->left - 1 : 0;
    return true;
}

static bool follow(struct watch *watch, struct control_client *client, const char *name, struct error *err)
{
    json_t *reply =
        control_send(client, json_pack("{ss so}", "command", "watch", "name", json_repaired_string(name)), err)
            ? control_receive(client, err)
            : NULL;
    if (!reply)
        return false;
    if (json_is_true(json_object_get(reply, "seen")))
        log_info("watching %s", name);
    else
        log_info("watching %s, which has not been seen so far; it is recorded only if a rule or a setting asks for it",
                 name);
    json_decref(reply);
    while (watch->left) {
        size_t size;
        const char *line = control_receive_line(client, watch->deadline, &size, err);
        if (!line)
            return err->cause == CAUSE_TIMEOUT || err->cause == CAUSE_NO_AGENT;
        if (!show_line(watch, line, size, err))
            return false;
    }
    return true;
}

static int run(struct invocation *invocation)
{
    struct error err = {0};
    struct control_client *client = NULL;
    struct watch watch = {.as_json = invocation->json, .parser = jsonl_parser_create()};
    bool ok = (watch.parser || error_no_memory(&err)) && read_limits(invocation, &watch, &err) &&
              read_conditions(&invocation->operands, &watch, &err) &&
              control_connect(invocation->settings.agent.dir, &client, &err) &&
              follow(&watch, client, invocation->operands.count ? invocation->operands.items[0] : "*/*", &err);
    control_disconnect(client);
    jsonl_parser_free(watch.parser);
    match_free(watch.match);
    buffer_free(&watch.text);
    buffer_free(&watch.scratch);
    return ok ? EXIT_DONE : output_failure(&err);
}

const struct subcommand watch_command = {
    .name = "watch",
    .section = HELP_RULES,
    .operands = "[NAME [FIELD=GLOB...]]",
    .max_operands = SIZE_MAX,
    .summary = "Print matching events as the agent sees them",
    .details =
        "NAME is PROVIDER/EVENT with globs, or a built-in source such as http.request; without it, everything is "
        "shown. Watching turns nothing on, and a slow reader costs the recording nothing.",
    .example = "flightrec watch 'Acme-Orders/Failed' 'code=5*'",
    .takes = TAKES_AGENT | TAKES_JSON,
    .options =
        (const struct option_spec[]){
            {"for", 0, "DURATION", "Stop after this long"},
            {"count", 'n', "N", "Stop after this many events"},
            {0},
        },
    .run = run,
};
