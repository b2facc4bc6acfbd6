#include "base/text.h"
#include "base/unicode.h"
#include "cli/input_lines.h"
#include "cli/output.h"
#include "cli/subcommand.h"
#include "control/client.h"
#include "format/jsonl/line.h"
#include <inttypes.h>

static void append_string(struct buffer *line, const char *text, size_t size)
{
    struct buffer repaired = {0};
    utf8_append_repaired(&repaired, text, size);
    jsonl_append_string(line, buffer_text(&repaired), repaired.size);
    line->failed |= repaired.failed;
    buffer_free(&repaired);
}

/* By JSON's rules, so that "007", "1.2.3" and an integer too long to keep exactly stay text. */
static bool looks_like_number(const char *text)
{
    json_t *value = strpbrk(text, " \t\r\n") ? NULL : json_loads(text, JSON_DECODE_ANY, NULL);
    bool is_number = json_is_number(value);
    json_decref(value);
    return is_number;
}

/* PowerShell, Python and .NET write True. */
static void append_value(struct buffer *line, const char *text)
{
    if (text_same(text, "true") || text_same(text, "false"))
        buffer_append_text(line, text_same(text, "true") ? "true" : "false");
    else if (looks_like_number(text))
        buffer_append_text(line, text);
    else
        append_string(line, text, strlen(text));
}

static bool line_from_operands(const struct string_list *operands, struct buffer *line, struct error *err)
{
    const char *name = operands->items[0], *slash = strchr(name, '/');
    if (!slash || slash == name || !slash[1])
        return error_set(err, CAUSE_USAGE, "\"%s\" is not PROVIDER/EVENT, such as Deploy/Started", name);
    buffer_append_text(line, "{\"provider\":");
    append_string(line, name, (size_t)(slash - name));
    buffer_append_text(line, ",\"event\":");
    append_string(line, slash + 1, strlen(slash + 1));
    buffer_append_text(line, ",\"fields\":{");
    for (size_t i = 1; i < operands->count; i++) {
        const char *pair = operands->items[i], *equals = strchr(pair, '=');
        if (!equals || equals == pair)
            return error_set(err, CAUSE_USAGE, "\"%s\" is not KEY=VALUE", pair);
        buffer_append_text(line, i > 1 ? "," : "");
        append_string(line, pair, (size_t)(equals - pair));
        buffer_append_text(line, ":");
        append_value(line, equals + 1);
    }
    buffer_append_text(line, "}}\n");
    return !line->failed || error_no_memory(err);
}

/* Each line is checked here, where its number is known and a refusal costs the agent nothing. */
static bool take_lines(struct input_lines *input, struct jsonl_parser *parser, uint64_t *number, struct buffer *batch,
                       struct error *err)
{
    size_t size;
    bool has_time;
    for (const char *line; input_lines_next(input, &line, &size, err); ++*number) {
        if (!line)
            return !batch->failed || error_no_memory(err);
        if (!size)
            continue;
        if (!jsonl_parse_line(parser, line, size, &has_time, err))
            return false;
        buffer_append(batch, line, size);
        buffer_append_u8(batch, '\n');
    }
    return false;
}

/* The lines before a bad one are still sent. */
static bool send_standard_input(struct control_client *client, struct error *err)
{
    struct input_lines input = {0};
    struct buffer batch = {0};
    struct jsonl_parser *parser = jsonl_parser_create();
    bool ok = parser || error_no_memory(err);
    for (uint64_t number = 1; ok && !input.has_ended; buffer_clear(&batch)) {
        ok = (input_lines_read(&input, JSONL_MAX_LINE, err) && take_lines(&input, parser, &number, &batch, err)) ||
             error_wrap(err, "standard input, line %" PRIu64, number);
        if (batch.size && !batch.failed && !control_send_bytes(client, batch.data, batch.size, err))
            ok = false;
    }
    jsonl_parser_free(parser);
    input_lines_free(&input);
    buffer_free(&batch);
    return ok;
}

static bool await_receipt(struct control_client *client, struct error *err)
{
    json_t *reply = control_send_bytes(client, "\n", 1, err) ? control_receive(client, err) : NULL;
    json_decref(reply);
    return reply != NULL;
}

static int run(struct invocation *invocation)
{
    struct error err = {0};
    struct buffer line = {0};
    struct control_client *client = NULL;
    bool is_stream = strcmp(invocation->operands.items[0], "-") == 0;
    bool ok = is_stream ? invocation->operands.count == 1 ||
                              error_set(&err, CAUSE_USAGE, "`emit -` takes no fields; put them in the lines")
                        : line_from_operands(&invocation->operands, &line, &err);
    ok = ok && control_connect(invocation->settings.agent.dir, &client, &err) &&
         control_send(client, json_pack("{ss}", "command", "emit"), &err);
    if (ok) {
        bool was_sent =
            is_stream ? send_standard_input(client, &err) : control_send_bytes(client, line.data, line.size, &err);
        ok = await_receipt(client, was_sent ? &err : NULL) && was_sent;
    }
    control_disconnect(client);
    buffer_free(&line);
    return ok ? EXIT_DONE : output_failure(&err);
}

const struct subcommand emit_command = {
    .name = "emit",
    .section = HELP_CONTROL,
    .operands = "PROVIDER/EVENT [KEY=VALUE...] | -",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .summary = "Add an event to the recording, or with `-` the event lines of standard input",
    .details = "Values that look like numbers or booleans are. A line is a JSON object as `dump --json` prints it, "
               "with at least \"provider\" and \"event\"; without a \"time\" it is stamped on arrival.",
    .example = "flightrec emit Deploy/Finished version=1.4.2 seconds=38 ok=true",
    .takes = TAKES_AGENT,
    .run = run,
};
