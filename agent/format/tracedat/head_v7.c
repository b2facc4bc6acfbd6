/* Version 7: sections in any order, each perhaps compressed, found through a chain of sections of options. */
#include "format/tracedat/container.h"
#include "format/tracedat/head_parts.h"

#define MAX_OPTION_SECTIONS 1024
#define SECTION_IS_COMPRESSED 1

/* A section has the id of the option that gives its offset. */
struct sections {
    struct head_parser *parser;
    uint64_t offsets[TRACEDAT_OPTION_CMDLINES + 1];
    struct buffer expanded;
    struct memory_source expanded_source;
    uint64_t expanded_total;
    bool has_latency_text;
};

/* Leaves `in` after the section's header. */
static bool read_section_header(struct head_input *in, uint64_t id, bool *is_compressed)
{
    uint64_t start = in->offset, found, flags, description, size;
    if (start >= in->source->size) {
        in->offset = in->source->size;
        return head_damaged(in, "the file is cut short, and version 7 says only at its end where its pages are");
    }
    if (!head_read_number(in, 2, &found) || !head_read_number(in, 2, &flags) ||
        !head_read_number(in, 4, &description) || !head_read_number(in, 8, &size))
        return false;
    *is_compressed = flags & SECTION_IS_COMPRESSED;
    if (found == id)
        return true;
    in->offset = start;
    return head_damaged(in, "a section is not where the file says");
}

/* Points the parser at the section's content. */
static bool enter_section(struct sections *sections, uint64_t id, uint64_t offset)
{
    struct head_parser *parser = sections->parser;
    struct head_input *in = &parser->in;
    bool is_compressed = false;
    in->source = parser->file;
    in->offset = parser->section_offset = offset;
    if (!read_section_header(in, id, &is_compressed))
        return false;
    if (!is_compressed)
        return true;
    uint64_t block = in->offset;
    if (!expander_read(&parser->head->expander, parser->file, &block, parser->file->size, HEAD_MAX_TEXT,
                       &sections->expanded, in->err))
        return false;
    if ((sections->expanded_total += sections->expanded.size) > HEAD_MAX_TEXT)
        return head_damaged(in, "the header expands past the limit of 256MB");
    sections->expanded_source =
        memory_source_over(parser->file->name, sections->expanded.data, sections->expanded.size);
    in->source = &sections->expanded_source.source;
    in->offset = 0;
    return true;
}

static bool take_instance(struct head_parser *parser, struct cursor option)
{
    struct head_input pages = {parser->file, cursor_u64(&option), parser->in.err};
    struct page_run run = {0};
    cursor_text(&option); /* The instance's name. */
    cursor_text(&option); /* Its clock. */
    run.page_size = cursor_u32(&option);
    uint32_t cpu_count = cursor_u32(&option);
    if (!option.failed && cpu_count == 0)
        return true;
    if (run.page_size < PAGE_MIN_SIZE || run.page_size > PAGE_MAX_SIZE || cpu_count > TRACEDAT_MAX_CPUS)
        return head_damaged(&parser->in, "an instance has an impossible page size or number of CPUs");
    if (!head_count_instance(parser) || !read_section_header(&pages, TRACEDAT_OPTION_BUFFER, &run.is_compressed))
        return false;
    for (; cpu_count > 0; cpu_count--) {
        run.cpu = cursor_u32(&option);
        run.offset = cursor_u64(&option);
        run.size = cursor_u64(&option);
        if (option.failed || run.cpu >= TRACEDAT_MAX_CPUS)
            return head_damaged(&parser->in, "an instance's list of CPUs cannot be read");
        /* trace-cmd leaves the count of blocks out of the size. */
        if (run.is_compressed && run.size)
            run.size += PAGE_RUN_COUNT_SIZE;
        if (!head_add_run(parser, run))
            return false;
    }
    return true;
}

/* *next is where the next section of options is, or 0. */
static bool read_options(struct sections *sections, uint64_t *next)
{
    struct head_parser *parser = sections->parser;
    for (uint64_t id; head_read_number(&parser->in, 2, &id) && head_read_sized(&parser->in, 4, &parser->text);) {
        struct cursor option = cursor_over(parser->text.data, parser->text.size);
        if (id == TRACEDAT_OPTION_END) {
            *next = cursor_u64(&option);
            return !option.failed || head_damaged(&parser->in, "a list of options has no proper end");
        }
        sections->has_latency_text |= id == TRACEDAT_OPTION_LATENCY_TEXT;
        if (id >= TRACEDAT_OPTION_PAGE_LAYOUT && id <= TRACEDAT_OPTION_CMDLINES)
            sections->offsets[id] = cursor_u64(&option);
        else if (!(id == TRACEDAT_OPTION_BUFFER ? take_instance(parser, option) : head_take_option(parser, id)))
            break;
    }
    return false;
}

static bool read_all_options(struct sections *sections)
{
    struct head_input *in = &sections->parser->in;
    uint64_t next;
    if (!head_read_number(in, 8, &next))
        return false;
    for (size_t count = 0; next; count++) {
        if (count == MAX_OPTION_SECTIONS)
            return head_damaged(in, "the file holds more than 1,024 sections of options");
        if (!enter_section(sections, TRACEDAT_OPTION_END, next) || !read_options(sections, &next))
            return false;
    }
    return sections->offsets[TRACEDAT_OPTION_PAGE_LAYOUT] ||
           head_damaged(in, "the file does not describe its pages; its writer may not have finished it");
}

static bool read_part(struct head_parser *parser, enum tracedat_option id)
{
    switch (id) {
    case TRACEDAT_OPTION_PAGE_LAYOUT:
        return head_read_page_layout(parser);
    case TRACEDAT_OPTION_FTRACE_FORMATS:
        return head_read_ftrace_formats(parser, false);
    case TRACEDAT_OPTION_EVENT_FORMATS:
        return head_read_event_formats(parser, false);
    case TRACEDAT_OPTION_KALLSYMS:
        return head_read_sized(&parser->in, 4, &parser->head->kallsyms);
    case TRACEDAT_OPTION_PRINTK_FORMATS:
        return head_read_sized(&parser->in, 4, &parser->head->printk_formats);
    case TRACEDAT_OPTION_CMDLINES:
        return head_read_sized(&parser->in, 8, &parser->comms);
    default:
        return true;
    }
}

static bool read_parts(struct sections *sections)
{
    for (enum tracedat_option id = TRACEDAT_OPTION_PAGE_LAYOUT; id <= TRACEDAT_OPTION_CMDLINES; id++)
        if (sections->offsets[id] &&
            (!enter_section(sections, id, sections->offsets[id]) || !read_part(sections->parser, id)))
            return false;
    return true;
}

static bool read_compression(struct head_parser *parser)
{
    char name[HEAD_MAX_LABEL], version[HEAD_MAX_LABEL];
    if (!head_read_label(&parser->in, name) || !head_read_label(&parser->in, version))
        return false;
    return compression_named(name, &parser->head->expander.method) ||
           error_set(parser->in.err, CAUSE_TOO_NEW,
                     "its compression is neither zlib nor zstd; convert it with: "
                     "trace-cmd convert --compression none -i FILE -o NEW.dat");
}

static bool check_for_text(const struct sections *sections)
{
    struct head_parser *parser = sections->parser;
    if (!sections->has_latency_text)
        return true;
    if (parser->head->run_count == 0)
        return head_damaged(&parser->in, HEAD_LATENCY_TEXT);
    return string_list_addf(&parser->reader->warnings, "%s: a latency tracer's text in it is left out",
                            parser->file->name) ||
           error_no_memory(parser->in.err);
}

bool head_read_version_7(struct head_parser *parser)
{
    struct sections sections = {.parser = parser};
    bool ok =
        read_compression(parser) && read_all_options(&sections) && check_for_text(&sections) && read_parts(&sections);
    parser->in = (struct head_input){parser->file, head_file_offset(parser), parser->in.err};
    buffer_free(&sections.expanded);
    return ok;
}
