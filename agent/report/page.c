#include "report/page.h"
#include "analysis/finding_words.h"
#include "base/array.h"
#include "base/embedded.h"
#include "base/json.h"
#include "base/text.h"
#include "format/jsonl/encode.h"
#include "report/page_data.h"
#include <stdlib.h>

#define TEMPLATE "report.html"
#define MAX_DATA_BYTES 9000000
#define DUMP_FLAGS (JSON_COMPACT | JSON_REAL_PRECISION(12))

extern const struct embedded_file report_page_files[];

/* With no '<' in it, no text can end the script element that holds the data. */
static int append_escaped(const char *json, size_t size, void *context)
{
    struct buffer *out = context;
    for (const char *bracket; (bracket = memchr(json, '<', size)); json = bracket + 1) {
        buffer_append(out, json, (size_t)(bracket - json));
        APPEND_LITERAL(out, "\\u003c");
        size -= (size_t)(bracket - json) + 1;
    }
    buffer_append(out, json, size);
    return out->failed ? -1 : 0;
}

static int count_escaped(const char *json, size_t size, void *context)
{
    size_t *total = context;
    for (size_t i = 0; i < size; i++)
        *total += json[i] == '<' ? strlen("\\u003c") : 1;
    return 0;
}

static size_t written_size(const json_t *document)
{
    size_t total = 0;
    json_dump_callback(document, count_escaped, &total, DUMP_FLAGS);
    return total;
}

static json_int_t distance_from_focus(const json_t *list, size_t index)
{
    return llabs(json_integer_value(json_array_get(json_array_get(list, index), 0)));
}

/* Each item begins with its time, and they are in time order. The incident's own end with `true`, and go last. */
static json_t *nearest_three_quarters(const json_t *list, bool spares_own)
{
    size_t count = json_array_size(list), first = 0, end = count;
    while (end - first > count * 3 / 4) {
        if (distance_from_focus(list, first) >= distance_from_focus(list, end - 1))
            first++;
        else
            end--;
    }
    json_t *kept = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *item = json_array_get(list, i);
        if ((i >= first && i < end) || (spares_own && json_is_true(json_array_get(item, json_array_size(item) - 1))))
            json_array_append(kept, item);
    }
    return kept;
}

static json_t *thinned(const json_t *list)
{
    json_t *kept = nearest_three_quarters(list, true);
    if (json_array_size(kept) < json_array_size(list))
        return kept;
    json_decref(kept);
    return nearest_three_quarters(list, false);
}

/* The counts of rows and spans are bounded, but very long texts can still make them too many. */
static bool fit(json_t *data, struct error *err)
{
    static const char *const lists[] = {"rows", "spans", "moments"};
    while (written_size(data) > MAX_DATA_BYTES) {
        const char *largest = NULL;
        size_t largest_size = 0;
        for (size_t i = 0; i < COUNT_OF(lists); i++) {
            const json_t *list = json_object_get(data, lists[i]);
            size_t size = json_array_size(list) ? written_size(list) : 0;
            largest = size > largest_size ? lists[i] : largest;
            largest_size = GREATER(size, largest_size);
        }
        if (!largest)
            return error_set(err, CAUSE_DAMAGED, "the input's names alone do not fit a page of 10MB; use dump");
        if (json_object_set_new(data, largest, thinned(json_object_get(data, largest))) != 0)
            return error_no_memory(err);
    }
    return true;
}

/* The sources are modules, for the linter and the type checker. In the page they share one scope. */
static void append_module(struct buffer *out, const char *source)
{
    bool is_import = false;
    for (const char *line = source, *end; (end = strchr(line, '\n')); line = end + 1) {
        if (text_starts_with(line, "export "))
            line += strlen("export ");
        is_import |= text_starts_with(line, "import ");
        if (!is_import)
            buffer_append(out, line, (size_t)(end - line) + 1);
        else if (memchr(line, ';', (size_t)(end - line)))
            is_import = false;
    }
}

static void append_html(struct buffer *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("<>&\"'", *text) || (unsigned char)*text < ' ')
            buffer_printf(out, "&#%d;", *text < ' ' ? ' ' : *text);
        else
            buffer_append_u8(out, (uint8_t)*text);
    }
}

static const char *occasion(const json_t *summary)
{
    const json_t *firing = json_array_get(json_object_get(summary, "firings"), 0);
    const char *reason = json_text_of(firing, "reason"), *rule = json_text_of(firing, "rule");
    return *reason ? reason : *rule ? rule : json_text_of(summary, "id");
}

static void append_part(struct buffer *out, const char *name, const json_t *data)
{
    const struct embedded_file *file = embedded_find(report_page_files, name);
    if (strcmp(name, "occasion") == 0)
        append_html(out, occasion(json_object_get(data, "summary")));
    else if (strcmp(name, "verdict") == 0)
        append_html(out, findings_verdict(json_object_get(data, "summary")));
    else if (!file)
        out->failed |= json_dump_callback(data, append_escaped, out, DUMP_FLAGS) != 0;
    else if (text_ends_with(name, ".js"))
        append_module(out, file->text);
    else
        buffer_append(out, file->text, file->size);
}

/* In the template, {{NAME}} stands for that file, beside {{data}}, {{occasion}} and {{verdict}}. The last two are in
 * the page itself, so that a mail program that runs no script still shows them. */
static void fill_template(struct buffer *out, const json_t *data)
{
    const char *rest = embedded_find(report_page_files, TEMPLATE)->text;
    for (const char *open, *close; (open = strstr(rest, "{{")) && (close = strstr(open, "}}")); rest = close + 2) {
        char name[64];
        text_put(name, LESSER(sizeof name, (size_t)(close - open) - 1), open + 2);
        buffer_append(out, rest, (size_t)(open - rest));
        append_part(out, name, data);
    }
    buffer_append_text(out, rest);
}

bool page_write(struct input *input, struct buffer *out, struct error *err)
{
    json_t *data = page_data_make(input, err);
    bool fits = data && fit(data, err);
    if (fits)
        fill_template(out, data);
    json_decref(data);
    return fits && (!out->failed || error_no_memory(err));
}
