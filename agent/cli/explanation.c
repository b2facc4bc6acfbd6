#include "cli/explanation.h"
#include "base/array.h"
#include "base/buffer.h"
#include "base/units.h"
#include "cli/output.h"

#define DEEPEST_INDENT 8

static struct unit_text count_of(const json_t *object, const char *key)
{
    return count_text((uint64_t)json_count_of(object, key));
}

static void print_step(const json_t *step)
{
    const char *miss = json_text_of(step, "nearest_miss");
    int indent = 2 * (int)GREATER(0, LESSER(DEEPEST_INDENT, json_count_of(step, "depth")));
    output_line("  %13s  %*s%s%s%s", count_of(step, "count").text, indent, "", json_text_of(step, "step"),
                *miss ? "; nearest miss: " : "", miss);
}

static void print_outcome(const json_t *rule)
{
    struct buffer causes = {0};
    const char *cause;
    json_t *count;
    json_object_foreach (json_object_get(rule, "suppressed_by"), cause, count)
        buffer_printf(&causes, "%s%s by %s", causes.size ? ", " : " (",
                      count_text((uint64_t)json_integer_value(count)).text, cause);
    output_line("  %13s  fired, and %s suppressed%s%s", count_of(rule, "fired").text, count_of(rule, "suppressed").text,
                buffer_text(&causes), causes.size ? ")" : "");
    buffer_free(&causes);
}

static void print_troubles(const json_t *rule)
{
    size_t index;
    const json_t *hint;
    if (json_is_false(json_object_get(rule, "active")))
        output_line("  Note: this platform cannot record one of its sources");
    json_array_foreach (json_object_get(rule, "hints"), index, hint)
        output_line("  Note: %s", json_is_string(hint) ? json_string_value(hint) : "");
    if (json_count_of(rule, "dropped"))
        output_line("  Note: it missed %s events while the script was behind or restarting",
                    count_of(rule, "dropped").text);
    if (json_count_of(rule, "evicted"))
        output_line("  Note: it forgot %s keys to stay within triggers.memory", count_of(rule, "evicted").text);
    if (json_object_get(rule, "last_error"))
        output_line("  Error (%s in all): %s", count_of(rule, "errors").text, json_text_of(rule, "last_error"));
    if (json_object_get(rule, "last_failure"))
        output_line("  The script stopped, and its steps count from its restart: %s",
                    json_text_of(rule, "last_failure"));
}

void explanation_print(const json_t *rule)
{
    size_t index;
    const json_t *step, *steps = json_object_get(rule, "steps");
    output_line("%s (%s:%lld)", json_text_of(rule, "name"), json_text_of(rule, "script"), json_count_of(rule, "line"));
    if (!steps)
        output_line("  %13s  seen", count_of(rule, "seen").text);
    json_array_foreach (steps, index, step)
        print_step(step);
    print_outcome(rule);
    print_troubles(rule);
}
