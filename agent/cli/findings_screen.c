#include "cli/findings_screen.h"
#include "analysis/finding_words.h"
#include "cli/output.h"
#include <stdio.h>

static void print_account(const json_t *symptom)
{
    struct buffer line = {0};
    size_t index;
    const json_t *part;
    json_array_foreach (json_object_get(symptom, "account"), index, part)
        buffer_printf(&line, "%s%.0f%% %s", index ? ", " : "", 100 * json_number_value(json_object_get(part, "share")),
                      findings_phrase(part));
    if (line.size > 0 && strcmp(json_text_of(symptom, "type"), "slow") == 0)
        output_line("%s: %s.", json_text_of(symptom, "name"), buffer_text(&line));
    buffer_free(&line);
}

static void print_finding(const json_t *finding)
{
    size_t index;
    const json_t *detail;
    output_line("%s    %s confidence", json_text_of(finding, "summary"), json_text_of(finding, "confidence"));
    json_array_foreach (json_object_get(finding, "details"), index, detail)
        output_line("  %s", json_is_string(detail) ? json_string_value(detail) : "");
    if (*json_text_of(finding, "advice"))
        output_line("  Next: %s", json_text_of(finding, "advice"));
}

void findings_screen_print(const json_t *document)
{
    size_t index;
    const json_t *findings = json_object_get(document, "findings"), *each;
    if (json_array_size(findings) == 0)
        output_line("%s", findings_verdict(document));
    json_array_foreach (findings, index, each) {
        if (index > 0)
            putchar('\n');
        print_finding(each);
    }
    const json_t *symptom = json_object_get(document, "symptom"), *missing = json_object_get(document, "missing");
    bool is_plain = json_array_size(findings) > 0 && json_array_size(json_object_get(symptom, "account")) < 2;
    if (json_array_size(missing) > 0 || (!is_plain && strcmp(json_text_of(symptom, "type"), "slow") == 0))
        putchar('\n');
    if (!is_plain)
        print_account(symptom);
    json_array_foreach (missing, index, each)
        output_line("Missing: %s", json_is_string(each) ? json_string_value(each) : "");
}
