#include "format/etl/saved_lines.h"
#include "base/array.h"
#include "base/encoding.h"
#include "base/text.h"
#include <stdlib.h>

static bool parse_line(const char *text, struct etl_saved_line *out)
{
    uint64_t numbers[3];
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        char *end;
        numbers[i] = strtoull(text, &end, 0);
        if (end == text || *end != '\t')
            return false;
        text = end + 1;
    }
    *out = (struct etl_saved_line){(uint32_t)numbers[0], {numbers[1], numbers[2]}, text};
    return numbers[0] <= UINT32_MAX;
}

static bool read_lines(const struct etl_line_form *form, char *text, void *context, struct error *err)
{
    if (!text_starts_with(text, form->header))
        return error_set(err, CAUSE_DAMAGED, "its first line is unknown; a newer flightrec may have written it");
    text += strlen(form->header);
    for (unsigned number = 2; *text; number++) {
        char *end = strchr(text, '\n');
        if (!end)
            return error_set(err, CAUSE_DAMAGED, "line %u is cut short", number);
        *end = '\0';
        struct etl_saved_line line;
        if (!parse_line(text, &line))
            return error_set(err, CAUSE_DAMAGED, "line %u is not %s", number, form->in_words);
        if (!form->take(context, &line))
            return error_no_memory(err);
        text = end + 1;
    }
    return true;
}

bool etl_saved_lines_read(const struct etl_line_form *form, const void *data, size_t size, void *context, char **text,
                          struct error *err)
{
    struct buffer decoded = {0};
    bool ok = text_decode_file(data, size, &decoded, err);
    if (!ok && err && err->cause == CAUSE_USAGE)
        err->cause = CAUSE_DAMAGED;
    *text = buffer_take(&decoded);
    return ok && (*text ? read_lines(form, *text, context, err) : error_no_memory(err));
}
