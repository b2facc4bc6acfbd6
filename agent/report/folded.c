#include "report/folded.h"
#include "analysis/profile.h"
#include "base/unicode.h"
#include <inttypes.h>
#include <stdlib.h>

struct folded_line {
    char *stack;
    uint64_t samples;
};

static void append_name(struct buffer *line, const char *name)
{
    if (line->size)
        buffer_append_u8(line, ';');
    size_t start = line->size;
    utf8_append_printable(line, name, strlen(name));
    for (size_t i = start; i < line->size; i++)
        if (line->data[i] == ';')
            line->data[i] = ':';
}

static char *spell(struct input *input, const struct profile *profile, const struct profile_stack *stack)
{
    struct buffer line = {0};
    if (profile->has_several_processes || input_hosts(input)) {
        const char *process = symbols_process_name(input, stack->pid);
        append_name(&line, process ? process : "[unknown]");
    }
    for (size_t i = stack->count; i > 0; i--)
        append_name(&line, stack->frames[i - 1]->name);
    if (stack->count == 0)
        append_name(&line, "[unknown]");
    return buffer_take(&line);
}

static int compare_lines(const void *left, const void *right)
{
    return strcmp(((const struct folded_line *)left)->stack, ((const struct folded_line *)right)->stack);
}

/* Overloads, and processes of one name, are different stacks that read alike. */
static bool write_lines(struct folded_line *lines, size_t count, struct byte_sink *sink, struct error *err)
{
    qsort(lines, count, sizeof *lines, compare_lines);
    struct buffer text = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        if (i + 1 < count && compare_lines(&lines[i], &lines[i + 1]) == 0) {
            lines[i + 1].samples += lines[i].samples;
            continue;
        }
        buffer_clear(&text);
        buffer_printf(&text, "%s %" PRIu64 "\n", lines[i].stack, lines[i].samples);
        ok = text.failed ? error_no_memory(err) : sink->write(sink, text.data, text.size, err);
    }
    buffer_free(&text);
    return ok;
}

bool folded_write(struct input *input, struct byte_sink *sink, struct error *err)
{
    struct profile profile = {0};
    struct folded_line *lines = NULL;
    bool ok =
        profile_read(input, &profile, err) && ((lines = calloc(profile.count, sizeof *lines)) || error_no_memory(err));
    for (size_t i = 0; ok && lines && i < profile.count; i++) {
        lines[i] = (struct folded_line){spell(input, &profile, profile.stacks[i]), profile.stacks[i]->samples};
        ok = lines[i].stack || error_no_memory(err);
    }
    ok = ok && lines && write_lines(lines, profile.count, sink, err);
    for (size_t i = 0; lines && i < profile.count; i++)
        free(lines[i].stack);
    free(lines);
    profile_free(&profile);
    return ok;
}
