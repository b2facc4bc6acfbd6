#include "format/tracedat/head_parts.h"
#include "base/array.h"
#include "base/timestamp.h"
#include "format/tracedat/container.h"
#include "format/tracedat/printk.h"
#include <inttypes.h>
#include <stdlib.h>

uint64_t head_file_offset(const struct head_parser *parser)
{
    return parser->in.source == parser->file ? parser->in.offset : parser->section_offset;
}

bool head_read_page_layout(struct head_parser *parser)
{
    struct head_input *in = &parser->in;
    struct page_layout described;
    if (!head_expect_label(in, "header_page") || !head_read_sized(in, 8, &parser->text) ||
        !page_layout_parse(buffer_text(&parser->text), &described, in->err))
        return false;
    parser->head->layout.long_size = described.long_size;
    return head_expect_label(in, "header_event") && head_read_sized(in, 8, NULL);
}

static bool add_type(struct head_parser *parser, const char *system, uint64_t offset)
{
    struct tracedat_head *head = parser->head;
    struct error problem;
    struct schema *schema = event_format_parse(system, buffer_text(&parser->text), head->session, &problem);
    if (!schema && problem.cause == CAUSE_DAMAGED) {
        reader_note_damage(parser->reader, parser->file, offset, "%s", problem.message);
        return true;
    }
    if (!schema || !ARRAY_RESERVE(head->types, head->type_capacity, (size_t)schema->id + 1)) {
        schema_release(schema);
        return error_no_memory(parser->in.err);
    }
    schema_release(head->types[schema->id].schema);
    head->types[schema->id] = (struct tracedat_type){schema, stack_format_of(schema), printk_is_its_event(schema)};
    return true;
}

static bool read_system(struct head_parser *parser, const char *system, bool skip)
{
    uint64_t count;
    if (!head_read_number(&parser->in, 4, &count))
        return false;
    if (count > UINT16_MAX)
        return head_damaged(&parser->in, "the number of event formats is impossible");
    for (; count > 0; count--) {
        uint64_t start = head_file_offset(parser);
        if (!head_read_sized(&parser->in, 8, skip ? NULL : &parser->text) ||
            (!skip && !add_type(parser, system, start)))
            return false;
    }
    return true;
}

bool head_read_ftrace_formats(struct head_parser *parser, bool skip)
{
    return read_system(parser, "ftrace", skip);
}

bool head_read_event_formats(struct head_parser *parser, bool skip)
{
    uint64_t count;
    if (!head_read_number(&parser->in, 4, &count))
        return false;
    if (count > UINT16_MAX)
        return head_damaged(&parser->in, "the number of event systems is impossible");
    for (char system[HEAD_MAX_LABEL]; count > 0; count--)
        if (!head_read_label(&parser->in, system) || !read_system(parser, system, skip))
            return false;
    return true;
}

static bool take_threads(struct head_parser *parser, struct cursor option)
{
    uint16_t version = cursor_u16(&option);
    uint8_t session = cursor_u8(&option);
    if (version > TRACEDAT_THREADS_VERSION)
        return error_set(parser->in.err, CAUSE_TOO_NEW, "a newer flightrec wrote this file; read it with that one");
    if (option.failed || session >= SESSION_KIND_COUNT)
        return head_damaged(&parser->in, "the list of threads cannot be read");
    parser->head->is_ours = true;
    parser->head->session = (enum session_kind)session;
    return thread_log_load(&parser->head->threads, option.at, cursor_left(&option), parser->in.err);
}

/* A buffer that does not overwrite drops the newest events, and no page says so. */
static void take_statistics(struct head_parser *parser, const char *text)
{
    static const char label[] = "\ndropped events:";
    const char *line = strstr(text, label);
    if (line)
        parser->reader->lost[SESSION_KERNEL] += LESSER(strtoull(line + strlen(label), NULL, 10), UINT32_MAX);
}

bool head_take_option(struct head_parser *parser, uint64_t id)
{
    struct tracedat_head *head = parser->head;
    const char *text = buffer_text(&parser->text);
    struct cursor option = cursor_over(text, parser->text.size);
    switch (id) {
    case TRACEDAT_OPTION_DATE:
        head->clock_offset = time_add(head->clock_offset, (int64_t)(strtoull(text, NULL, 0) * 1000));
        return true;
    case TRACEDAT_OPTION_OFFSET:
        head->clock_offset = time_add(head->clock_offset, strtoll(text, NULL, 0));
        return true;
    case TRACEDAT_OPTION_TSC_TO_NS:
        head->tsc_multiplier = cursor_u32(&option);
        head->tsc_shift = cursor_u32(&option);
        return head->tsc_shift <= 32 || head_damaged(&parser->in, "the clock's scale is impossible");
    case TRACEDAT_OPTION_CPU_STATISTICS:
        take_statistics(parser, text);
        return true;
    case TRACEDAT_OPTION_THREADS:
        return take_threads(parser, option);
    default:
        return true;
    }
}

bool head_count_instance(struct head_parser *parser)
{
    return ++parser->instance_count <= TRACEDAT_MAX_INSTANCES ||
           head_damaged(&parser->in, "the file holds more than 64 instances");
}

bool head_add_run(struct head_parser *parser, struct page_run run)
{
    struct tracedat_head *head = parser->head;
    uint64_t end = parser->file->size, present = run.offset < end ? LESSER(run.size, end - run.offset) : 0;
    if (present < run.size)
        reader_note_damage(parser->reader, parser->file, end,
                           "the file is cut short: %" PRIu64 " bytes of CPU %" PRIu32 " are missing",
                           run.size - present, run.cpu);
    if (present == 0)
        return true;
    parser->claimed_bytes += run.size = present;
    if (parser->claimed_bytes > end)
        return head_damaged(&parser->in, "the CPUs' pages overlap");
    if (!ARRAY_RESERVE(head->runs, head->run_capacity, head->run_count + 1))
        return error_no_memory(parser->in.err);
    head->runs[head->run_count++] = run;
    return true;
}
