#include "analysis/event_text.h"
#include "analysis/symbols.h"
#include "base/array.h"
#include "base/json.h"
#include "base/log.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "cli/reading.h"
#include "format/jsonl/line.h"
#include "snapshot/hosts.h"
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define FLUSH_SIZE (64 * KILOBYTE)
#define REMEMBERED_TYPES 1024

struct dump {
    struct input *input;
    const struct string_list *patterns;
    uint32_t *pids;
    size_t pid_count;
    int64_t since, until;
    bool as_json, reader_has_left, has_printed;
    struct buffer out, scratch;
    /* Whether recent types match the patterns, by serial. */
    struct {
        uint64_t serial;
        bool is_known, is_wanted;
    } types[REMEMBERED_TYPES];
};

static bool parse_pids(struct dump *dump, const struct string_list *texts, struct error *err)
{
    if (!(dump->pids = calloc(texts->count + 1, sizeof *dump->pids)))
        return error_no_memory(err);
    for (size_t i = 0; i < texts->count; i++) {
        const char *text = texts->items[i];
        unsigned long long pid = strtoull(text, NULL, 10);
        if (!*text || text[strspn(text, "0123456789")] || pid >= EVENT_NO_ID)
            return error_set(err, CAUSE_USAGE, "--pid takes a process id, not \"%s\"", text);
        dump->pids[dump->pid_count++] = (uint32_t)pid;
    }
    return true;
}

/* A time, or a duration from the first firing. */
static bool parse_bound(const struct invocation *invocation, const struct input *input, const char *option,
                        int64_t *out, struct error *err)
{
    const char *text = invocation_option(invocation, option);
    int64_t distance;
    if (!text || timestamp_parse(text, out, NULL))
        return true;
    if (!duration_parse(text + (*text == '-' || *text == '+'), &distance, NULL))
        return error_set(err, CAUSE_USAGE,
                         "--%s takes a time such as 2026-01-02T03:04:05Z, or a duration from the firing such as -2s, "
                         "not \"%s\"",
                         option, text);
    const json_t *firing = json_array_get(json_object_get(input_manifest(input), "firings"), 0);
    if (!timestamp_parse(json_text_of(firing, "time"), out, NULL))
        return error_set(err, CAUSE_USAGE,
                         "--%s %s counts from a snapshot's firing, and this input has none; give a time", option, text);
    *out = time_add(*out, *text == '-' ? -distance : distance);
    return true;
}

static bool parse_window(struct dump *dump, const struct invocation *invocation, struct error *err)
{
    dump->since = INT64_MIN;
    dump->until = TIME_NEVER;
    return parse_bound(invocation, dump->input, "since", &dump->since, err) &&
           parse_bound(invocation, dump->input, "until", &dump->until, err) &&
           (dump->since <= dump->until ||
            error_set(err, CAUSE_USAGE, "--since is later than --until; a time before the firing is written as -2s"));
}

static bool wants_type(struct dump *dump, const struct schema *schema)
{
    size_t slot = schema->serial % REMEMBERED_TYPES;
    if (!dump->types[slot].is_known || dump->types[slot].serial != schema->serial) {
        bool is_wanted = dump->patterns->count == 0;
        for (size_t i = 0; !is_wanted && i < dump->patterns->count; i++)
            is_wanted = schema_is_named(schema, dump->patterns->items[i]);
        dump->types[slot].serial = schema->serial;
        dump->types[slot].is_known = true;
        dump->types[slot].is_wanted = is_wanted;
    }
    return dump->types[slot].is_wanted;
}

static bool wants_pid(const struct dump *dump, uint32_t pid)
{
    for (size_t i = 0; i < dump->pid_count; i++)
        if (dump->pids[i] == pid)
            return true;
    return dump->pid_count == 0;
}

static void append_stack(struct dump *dump, const struct event *event)
{
    for (size_t i = 0; i < event->frame_count; i++) {
        APPEND_LITERAL(&dump->out, "\n        at ");
        buffer_clear(&dump->scratch);
        if (symbols_append_exact(dump->input, event->frames[i], &dump->scratch))
            event_text_append(&dump->out, buffer_text(&dump->scratch));
        else
            jsonl_append_address(&dump->out, event->frames[i]);
    }
}

static bool flush(struct dump *dump, struct error *err)
{
    if (dump->out.failed)
        return error_no_memory(err);
    size_t size = dump->out.size;
    buffer_clear(&dump->out);
    if ((size == 0 || fwrite(dump->out.data, 1, size, stdout) == size) && fflush(stdout) == 0)
        return true;
    /* Windows' C library says EINVAL for a pipe that is being closed. */
    int cause = errno;
    dump->reader_has_left = cause == EPIPE || cause == EINVAL;
    clearerr(stdout);
    return dump->reader_has_left || error_from_errno(err, cause, "writing to standard output");
}

static void append_event(struct dump *dump, const struct event *event, const struct host *host)
{
    const struct frame_namer namer = {symbols_append_exact, dump->input};
    if (dump->as_json) {
        jsonl_append_named_event(&dump->out, event, &namer, &dump->scratch);
        if (host && !dump->out.failed) {
            dump->out.size--; /* The object is opened again for one more member. */
            APPEND_LITERAL(&dump->out, ",\"host\":");
            jsonl_append_text(&dump->out, host->name);
            buffer_append_u8(&dump->out, '}');
        }
        return;
    }
    if (host) {
        event_text_append(&dump->out, host->name);
        buffer_append_u8(&dump->out, ' ');
    }
    event_text_append_line(&dump->out, event, &dump->scratch);
    append_stack(dump, event);
}

static bool print_events(struct dump *dump, struct error *err)
{
    const struct event *event;
    enum read_result result = READ_END;
    while (!dump->reader_has_left && (result = input_next(dump->input, &event, err)) == READ_EVENT) {
        /* An event is shown as its own host has it, but for its time. */
        const struct host *host = input_current_host(dump->input);
        struct event own;
        if (host) {
            own = *input_current(host->input);
            own.time = event->time;
            event = &own;
        }
        if (event->time < dump->since || event->time > dump->until || !wants_pid(dump, event->pid) ||
            !wants_type(dump, event->schema))
            continue;
        dump->has_printed = true;
        append_event(dump, event, host);
        buffer_append_u8(&dump->out, '\n');
        if ((dump->out.size >= FLUSH_SIZE || dump->out.failed) && !flush(dump, err))
            return false;
    }
    return flush(dump, err) && result != READ_FAILED;
}

static void warn_of_loss(const struct input *input)
{
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++) {
        uint64_t lost = input_lost(input, kind);
        if (lost > 0)
            log_warning("the %s session lost %s events while it recorded", session_kind_name(kind),
                        count_text(lost).text);
    }
}

static bool dump_input(struct invocation *invocation, struct input *input, struct error *err)
{
    struct dump dump = {.input = input, .patterns = invocation_values(invocation, "event")};
    dump.as_json = invocation->json;
    reading_tell_clocks(input);
    bool is_done = parse_pids(&dump, invocation_values(invocation, "pid"), err) &&
                   parse_window(&dump, invocation, err) && print_events(&dump, err);
    if (is_done && !dump.reader_has_left)
        warn_of_loss(input);
    if (is_done && !dump.has_printed && (dump.patterns->count || dump.pid_count))
        log_info(
            "no event matches; `flightrec events --from INPUT` lists the names, and `show` the processes and spans");
    else if (is_done && !dump.has_printed && (dump.since != INT64_MIN || dump.until != TIME_NEVER))
        log_info("no event lies in that time; a time with no zone is UTC, and `flightrec show` says what is covered");
    free(dump.pids);
    buffer_free(&dump.out);
    buffer_free(&dump.scratch);
    return is_done;
}

static int run(struct invocation *invocation)
{
    return reading_run(invocation, dump_input);
}

static const struct option_spec options[] = {
    {"event", 0, "GLOB", "Only events named so: PROVIDER/EVENT, or either part; may repeat"},
    {"pid", 0, "N", "Only this process's events; may repeat"},
    {"since", 0, "T", "Only events from then on: a time, or a duration from the firing such as -2s"},
    {"until", 0, "T", "Only events up to then"},
    {0},
};

const struct subcommand dump_command = {
    .name = "dump",
    .section = HELP_READ,
    .operands = "INPUT...",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .summary = "Print every event of every log, in time order",
    .details = READING_INPUT_HELP READING_HOSTS_HELP,
    .example = "flightrec dump latest --event 'Acme-Orders/*' --json",
    .takes = TAKES_AGENT | TAKES_JSON,
    .options = options,
    .run = run,
};
