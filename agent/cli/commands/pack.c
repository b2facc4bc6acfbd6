#include "report/pack.h"
#include "base/units.h"
#include "cli/output.h"
#include "cli/sharing.h"
#include "report/sensitive.h"

static void print_removed(json_t *removed)
{
    if (json_object_size(removed) == 0)
        return;
    output_line("Removed from them:");
    const char *kind;
    const json_t *count;
    json_object_foreach (removed, kind, count)
        output_line("  %8s  %s", count_text((uint64_t)json_integer_value(count)).text, kind);
    output_line("%s", "");
}

static void print_preview(const json_t *survey)
{
    size_t index;
    const json_t *entry;
    output_line("The zip would hold " PACK_REPORT " and:");
    json_array_foreach (json_object_get(survey, "files"), index, entry)
        output_line("  %8s  %s", size_text((uint64_t)json_count_of(entry, "bytes")).text, json_text_of(entry, "name"));
    json_array_foreach (json_object_get(survey, "left_out"), index, entry)
        output_line("  left out  %s: %s", json_text_of(entry, "name"), json_text_of(entry, "why"));
    output_line("%s", "");
    print_removed(json_object_get(survey, "removed"));
    const json_t *found = json_object_get(survey, "sensitive");
    output_line(json_array_size(found) ? "Data in them that may be sensitive:" : "Nothing in them looks sensitive.");
    json_array_foreach (found, index, entry) {
        const char *example = json_text_of(entry, "example");
        output_line("  %8s  %s", count_text((uint64_t)json_count_of(entry, "count")).text, json_text_of(entry, "kind"));
        output_line("            as in %s%s%s", json_text_of(entry, "where"), *example ? ": " : "", example);
    }
    output_line("%s", "");
    output_line("This goes by the names of fields and the look of values; `flightrec dump` shows everything.");
}

static bool preview(struct sharing *sharing, struct error *err)
{
    struct input *input = sharing->input;
    struct pack pack;
    reading_show_progress(input, "Reading");
    json_t *survey = pack_gather(&pack, input, sharing->agent_dir, err) ? sensitive_survey(input, &pack, err) : NULL;
    pack_free(&pack);
    if (!survey)
        return false;
    reading_clear_progress();
    json_object_set(survey, "removed", json_object_get(sharing->account, "removed"));
    json_object_set(survey, "left_out", json_object_get(sharing->account, "left_out"));
    if (sharing->invocation->json)
        output_json(survey);
    else
        print_preview(survey);
    json_decref(survey);
    return true;
}

static bool write_pack(struct sharing *sharing, struct error *err)
{
    struct input *input = sharing->input;
    struct result_file *result = &sharing->result;
    if (!result->unfinished)
        return error_set(err, CAUSE_USAGE, "a zip is not written as a stream; give -o a file's name");
    /* libzip writes the file itself, and gives it the permissions of the one that it replaces. */
    file_close(&result->file);
    struct pack pack;
    reading_show_progress(input, "Reading (twice)");
    bool is_written = pack_gather(&pack, input, sharing->agent_dir, err) && pack_add_report(&pack, input, err) &&
                      pack_write(&pack, result->unfinished, reading_tell_progress, "Packing", err);
    pack_free(&pack);
    return is_written;
}

static bool pack_input(struct invocation *invocation, struct input *input, struct error *err)
{
    if (invocation_option(invocation, "preview"))
        return sharing_preview(invocation, input, preview, err);
    return sharing_write(invocation, input, write_pack, err);
}

static int run(struct invocation *invocation)
{
    return reading_run(invocation, pack_input);
}

static const struct option_spec options[] = {
    {"output", 'o', "FILE", "The zip to write"},
    {"preview", 0, NULL, "Write nothing; list the files, what is removed, and the sensitive data that stays"},
    SHARING_OPTIONS,
    {0},
};

const struct subcommand pack_command = {
    .name = "pack",
    .section = HELP_READ,
    .operands = "INPUT -o FILE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Write one zip for the vendor, which is itself an INPUT",
    .details = "It holds the logs, the report, the scripts, the settings and the agent's log. " SHARING_HELP,
    .example = "flightrec pack latest -o incident.zip",
    .takes = TAKES_AGENT | TAKES_JSON,
    .options = options,
    .run = run,
};
