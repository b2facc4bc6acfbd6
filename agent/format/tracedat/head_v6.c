/* Version 6: the parts in a fixed order, then options, then a table of the CPUs' pages for each instance. */
#include "format/tracedat/container.h"
#include "format/tracedat/head_parts.h"

/* `tables` gets the offset of each further instance's table. */
static bool read_options(struct head_parser *parser, uint64_t tables[TRACEDAT_MAX_INSTANCES])
{
    for (uint64_t id; head_read_number(&parser->in, 2, &id);) {
        if (id == TRACEDAT_OPTION_END)
            return true;
        if (!head_read_sized(&parser->in, 4, &parser->text) ||
            !(id == TRACEDAT_OPTION_BUFFER ? head_count_instance(parser) : head_take_option(parser, id)))
            break;
        struct cursor option = cursor_over(parser->text.data, parser->text.size);
        if (id == TRACEDAT_OPTION_BUFFER)
            tables[parser->instance_count - 1] = cursor_u64(&option);
    }
    return false;
}

static bool read_cpu_table(struct head_parser *parser, uint64_t cpu_count)
{
    struct head_input *in = &parser->in;
    if (!head_expect_label(in, TRACEDAT_LABEL_PAGES))
        return false;
    for (uint32_t cpu = 0; cpu < cpu_count; cpu++) {
        struct page_run run = {.cpu = cpu, .page_size = parser->head->layout.size};
        if (!head_read_number(in, 8, &run.offset) || !head_read_number(in, 8, &run.size) || !head_add_run(parser, run))
            return false;
    }
    return true;
}

static bool read_options_and_tables(struct head_parser *parser)
{
    struct head_input *in = &parser->in;
    char label[HEAD_MAX_LABEL];
    uint64_t cpu_count, tables[TRACEDAT_MAX_INSTANCES] = {0};
    if (!head_read_number(in, 4, &cpu_count))
        return false;
    if (cpu_count > TRACEDAT_MAX_CPUS)
        return head_damaged(in, "the number of CPUs is impossible");
    if (!head_read_label(in, label))
        return false;
    if (strcmp(label, TRACEDAT_LABEL_OPTIONS) == 0 && (!read_options(parser, tables) || !head_read_label(in, label)))
        return false;
    if (strcmp(label, TRACEDAT_LABEL_TEXT) == 0)
        return head_damaged(in, HEAD_LATENCY_TEXT);
    in->offset -= strlen(label) + 1;
    bool ok = read_cpu_table(parser, cpu_count);
    for (size_t i = 0; ok && i < parser->instance_count; i++) {
        in->offset = tables[i];
        ok = read_cpu_table(parser, cpu_count);
    }
    return ok;
}

static bool read_formats(struct head_parser *parser, bool skip)
{
    return head_read_ftrace_formats(parser, skip) && head_read_event_formats(parser, skip);
}

bool head_read_version_6(struct head_parser *parser)
{
    struct head_input *in = &parser->in;
    if (!head_read_page_layout(parser))
        return false;
    uint64_t formats_at = in->offset;
    if (!read_formats(parser, true) || !head_read_sized(in, 4, &parser->head->kallsyms) ||
        !head_read_sized(in, 4, &parser->head->printk_formats) || !head_read_sized(in, 8, &parser->comms) ||
        !read_options_and_tables(parser))
        return false;
    /* The formats come first, but how their events are named depends on an option. */
    in->offset = formats_at;
    return read_formats(parser, false);
}
