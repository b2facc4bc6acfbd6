#include "base/units.h"
#include "cli/output.h"
#include "cli/reading.h"
#include "report/decode_check.h"
#include <stdio.h>

static struct unit_text count_of(const json_t *object, const char *key)
{
    return count_text((uint64_t)json_count_of(object, key));
}

static void print_counts(json_t *verdict)
{
    const char *name;
    json_t *entry;
    json_object_foreach (json_object_get(verdict, "sessions"), name, entry)
        if (json_count_of(entry, "events") > 0 || json_count_of(entry, "lost") > 0)
            output_line("%-7s %s events, %s lost", name, count_of(entry, "events").text, count_of(entry, "lost").text);
    if (json_count_of(verdict, "frames") > 0)
        output_line("stacks  %s frames, %s without a name", count_of(verdict, "frames").text,
                    count_of(verdict, "unnamed_frames").text);
    if (json_count_of(verdict, "unnamed_types") > 0)
        output_line("types   %s .NET events without a type's name", count_of(verdict, "unnamed_types").text);
    size_t index;
    json_array_foreach (json_object_get(verdict, "undecoded"), index, entry)
        output_line("%s: %s events cannot be decoded", json_text_of(entry, "provider"), count_of(entry, "events").text);
}

static void print_verdict(const struct input *input, json_t *verdict, uint64_t undecoded)
{
    char raw[96] = "", files[96] = "";
    if (undecoded)
        snprintf(raw, sizeof raw, ", %s of them only as raw bytes", count_text(undecoded).text);
    if (input_manifest(input))
        snprintf(files, sizeof files, ", and %s files match their checksums", count_of(verdict, "files").text);
    print_counts(verdict);
    if (input_is_damaged(input))
        output_line("DAMAGED: %s: %s events can still be read", input_path(input), count_of(verdict, "events").text);
    else
        output_line("%s: %s: %s events read%s%s", json_is_true(json_object_get(verdict, "ok")) ? "ok" : "UNDECODED",
                    input_path(input), count_of(verdict, "events").text, raw, files);
}

static uint64_t count_undecoded(const json_t *verdict)
{
    uint64_t total = 0;
    size_t index;
    const json_t *entry;
    json_array_foreach (json_object_get(verdict, "undecoded"), index, entry)
        total += (uint64_t)json_count_of(entry, "events");
    return total;
}

static bool verify_input(struct invocation *invocation, struct input *input, struct error *err)
{
    reading_show_progress(input, "Verifying");
    json_t *verdict = decode_check(input, err);
    if (!verdict)
        return false;
    reading_clear_progress();
    uint64_t undecoded = count_undecoded(verdict);
    bool is_refused = undecoded && invocation_option(invocation, "strict");
    if (is_refused)
        json_object_set_new(verdict, "ok", json_false());
    if (invocation->json)
        output_json(verdict);
    else
        print_verdict(input, verdict, undecoded);
    json_decref(verdict);
    return !is_refused || error_set(err, CAUSE_FAILED, "%s has events that cannot be decoded", input_path(input));
}

static int run(struct invocation *invocation)
{
    return reading_run(invocation, verify_input);
}

static const struct option_spec options[] = {
    {"strict", 0, NULL, "Also fail when an event cannot be decoded"},
    {0},
};

const struct subcommand verify_command = {
    .name = "verify",
    .section = HELP_READ,
    .operands = "INPUT",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Check a snapshot's checksums and decode all its events",
    .details = "Names each provider whose events cannot be decoded. The status is 1 for damage. " READING_INPUT_HELP,
    .example = "flightrec verify latest",
    .takes = TAKES_AGENT | TAKES_JSON,
    .options = options,
    .run = run,
};
