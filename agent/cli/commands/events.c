#include "base/log.h"
#include "cli/asking.h"
#include "cli/reading.h"
#include "script/router.h"

static json_t *select_events(const struct invocation *invocation, const json_t *catalog)
{
    json_t *selected = json_array(), *entry;
    size_t index;
    json_array_foreach (catalog, index, entry) {
        struct schema type = {.provider = json_text_of(entry, "provider"), .name = json_text_of(entry, "event")};
        if (!invocation->operands.count || schema_is_named(&type, invocation->operands.items[0]))
            json_array_append(selected, entry);
    }
    return selected;
}

static void print_event(const json_t *entry)
{
    struct buffer fields = {0};
    size_t index;
    const json_t *field;
    json_array_foreach (json_object_get(entry, "fields"), index, field)
        buffer_printf(&fields, "%s%s", index ? ", " : "  ", json_string_value(field));
    output_line("%12s  %s/%s%s", count_text((uint64_t)json_count_of(entry, "count")).text,
                json_text_of(entry, "provider"), json_text_of(entry, "event"), buffer_text(&fields));
    buffer_free(&fields);
}

static int present(const struct invocation *invocation, json_t *reply)
{
    json_t *selected = select_events(invocation, json_object_get(reply, "events")), *entry;
    size_t index;
    if (invocation->json)
        output_json(selected);
    else if (!json_array_size(selected))
        log_info("no such event has been seen; a provider is recorded only when a rule or --provider names it");
    else
        json_array_foreach (selected, index, entry)
            print_event(entry);
    json_decref(selected);
    return EXIT_DONE;
}

static bool list_input(struct invocation *invocation, struct input *input, struct error *err)
{
    struct router *router = router_create(NULL);
    if (!router)
        return error_no_memory(err);
    enum read_result result;
    reading_show_progress(input, "Reading");
    for (const struct event *event; (result = input_next(input, &event, err)) == READ_EVENT;)
        router_publish(router, event);
    reading_clear_progress();
    json_t *reply = result == READ_END ? json_pack("{so}", "events", router_catalog(router)) : NULL;
    bool ok = reply ? present(invocation, reply) == EXIT_DONE : result == READ_END && error_no_memory(err);
    json_decref(reply);
    router_free(router);
    return ok;
}

static int run(struct invocation *invocation)
{
    const char *input = invocation_option(invocation, "from");
    return input ? reading_run_on(input, invocation, list_input)
                 : asking_run(invocation, json_pack("{ss}", "command", "events"), present);
}

const struct subcommand events_command = {
    .name = "events",
    .section = HELP_RULES,
    .operands = "[GLOB]",
    .max_operands = 1,
    .summary = "List the events that the agent has seen, with their counts and field names",
    .example = "flightrec events 'Acme-Orders/*'",
    .takes = TAKES_AGENT | TAKES_JSON,
    .options = (const struct option_spec[]){{"from", 0, "INPUT", "List those of a snapshot or log instead"}, {0}},
    .run = run,
};
