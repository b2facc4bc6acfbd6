#include "format/tracedat/head.h"
#include "base/array.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "format/tracedat/container.h"
#include <inttypes.h>
#include <stdlib.h>

#define MAX_SECTION_SIZE (256 * MEGABYTE)
#define MAX_INSTANCES 64
#define MAX_LABEL_SIZE 256

/* Every failure leaves `offset` at what could not be read. */
struct head_parser {
    struct byte_source *source;
    struct reader *reader;
    struct tracedat_head *head;
    struct error *err;
    uint64_t offset;
    struct buffer section; /* What was read last, with a NUL after it. */
    struct buffer comms;
    uint64_t formats_at;
    uint64_t cpu_count, claimed_bytes;
    uint64_t instances[MAX_INSTANCES];
    size_t instance_count;
};

static bool damaged(struct head_parser *parser, const char *what)
{
    return error_set(parser->err, CAUSE_DAMAGED, "%s", what);
}

static bool check_remaining(struct head_parser *parser, uint64_t size)
{
    uint64_t end = parser->source->size;
    return (parser->offset <= end && size <= end - parser->offset) ||
           damaged(parser, "the file ends inside its header");
}

static bool read_bytes(struct head_parser *parser, void *data, size_t size)
{
    if (!check_remaining(parser, size) ||
        (size > 0 && !parser->source->read_at(parser->source, parser->offset, data, size, parser->err)))
        return false;
    parser->offset += size;
    return true;
}

static bool read_number(struct head_parser *parser, size_t width, uint64_t *out)
{
    *out = 0;
    return read_bytes(parser, out, width);
}

static bool read_label(struct head_parser *parser, char label[MAX_LABEL_SIZE])
{
    for (size_t i = 0; i < MAX_LABEL_SIZE; i++) {
        if (!read_bytes(parser, &label[i], 1))
            return false;
        if (!label[i])
            return true;
    }
    return damaged(parser, "a name has no end");
}

static bool expect_label(struct head_parser *parser, const char *expected)
{
    char label[MAX_LABEL_SIZE];
    uint64_t start = parser->offset;
    if (!read_label(parser, label))
        return false;
    if (strcmp(label, expected) == 0)
        return true;
    parser->offset = start;
    return error_set(parser->err, CAUSE_DAMAGED, "the section \"%s\" is missing", expected);
}

/* Reads a size of `width` bytes, and that many bytes into `out`; or steps over them when `out` is NULL. */
static bool read_section(struct head_parser *parser, size_t width, struct buffer *out)
{
    uint64_t size;
    if (!read_number(parser, width, &size) || !check_remaining(parser, size))
        return false;
    if (!out) {
        parser->offset += size;
        return true;
    }
    if (size > MAX_SECTION_SIZE)
        return damaged(parser, "a section of the header is larger than 256MB");
    buffer_clear(out);
    uint8_t *room = buffer_reserve(out, (size_t)size + 1);
    if (!room)
        return error_no_memory(parser->err);
    out->size = (size_t)size;
    room[size] = '\0';
    return read_bytes(parser, room, (size_t)size);
}

static bool read_version(struct head_parser *parser)
{
    char magic[TRACEDAT_MAGIC_SIZE], version[MAX_LABEL_SIZE];
    if (!read_bytes(parser, magic, sizeof magic) || memcmp(magic, TRACEDAT_MAGIC, sizeof magic) != 0) {
        parser->offset = 0;
        return damaged(parser, "this is not a trace.dat file");
    }
    if (!read_label(parser, version))
        return false;
    if (strcmp(version, "6") == 0)
        return true;
    parser->offset = TRACEDAT_MAGIC_SIZE;
    return error_set(parser->err, CAUSE_DAMAGED,
                     "this is version %ld of trace.dat, and only version 6 is read; convert it with: "
                     "trace-cmd convert --file-version 6 --compression none -i FILE -o NEW.dat",
                     strtol(version, NULL, 10));
}

static bool read_page_layout(struct head_parser *parser)
{
    uint64_t is_big_endian, user_long_size, page_size;
    if (!read_number(parser, 1, &is_big_endian))
        return false;
    if (is_big_endian)
        return damaged(parser, "the trace is from a big-endian machine; read it with trace-cmd report");
    if (!read_number(parser, 1, &user_long_size) || !read_number(parser, 4, &page_size))
        return false;
    if (page_size < PAGE_MIN_SIZE || page_size > PAGE_MAX_SIZE)
        return damaged(parser, "the page size is impossible");
    if (!expect_label(parser, "header_page") || !read_section(parser, 8, &parser->section) ||
        !page_layout_parse(buffer_text(&parser->section), &parser->head->layout, parser->err))
        return false;
    parser->head->layout.size = (uint32_t)page_size;
    return expect_label(parser, "header_event") && read_section(parser, 8, NULL);
}

static bool add_type(struct head_parser *parser, const char *system, uint64_t offset)
{
    struct tracedat_head *head = parser->head;
    struct error problem;
    struct schema *schema = event_format_parse(system, buffer_text(&parser->section), head->session, &problem);
    if (!schema && problem.cause == CAUSE_DAMAGED) {
        reader_note_damage(parser->reader, parser->source, offset, "%s", problem.message);
        return true;
    }
    if (!schema || !ARRAY_RESERVE(head->types, head->type_capacity, (size_t)schema->id + 1)) {
        schema_release(schema);
        return error_no_memory(parser->err);
    }
    schema_release(head->types[schema->id].schema);
    head->types[schema->id] = (struct tracedat_type){schema, stack_format_of(schema)};
    return true;
}

static bool read_system(struct head_parser *parser, const char *system, bool skip)
{
    uint64_t count;
    if (!read_number(parser, 4, &count))
        return false;
    if (count > UINT16_MAX)
        return damaged(parser, "the number of event formats is impossible");
    for (; count > 0; count--) {
        uint64_t start = parser->offset;
        if (!read_section(parser, 8, skip ? NULL : &parser->section) || (!skip && !add_type(parser, system, start)))
            return false;
    }
    return true;
}

static bool read_formats(struct head_parser *parser, bool skip)
{
    uint64_t count;
    if (!read_system(parser, "ftrace", skip) || !read_number(parser, 4, &count))
        return false;
    if (count > UINT16_MAX)
        return damaged(parser, "the number of event systems is impossible");
    for (char system[MAX_LABEL_SIZE]; count > 0; count--)
        if (!read_label(parser, system) || !read_system(parser, system, skip))
            return false;
    return true;
}

static bool take_threads(struct head_parser *parser, struct cursor option)
{
    uint16_t version = cursor_u16(&option);
    uint8_t session = cursor_u8(&option);
    if (version > TRACEDAT_THREADS_VERSION)
        return error_set(parser->err, CAUSE_TOO_NEW, "a newer flightrec wrote this file; read it with that one");
    if (option.failed || session >= SESSION_KIND_COUNT)
        return damaged(parser, "the list of threads cannot be read");
    parser->head->is_ours = true;
    parser->head->session = (enum session_kind)session;
    return thread_log_load(&parser->head->threads, option.at, cursor_left(&option), parser->err);
}

static bool take_option(struct head_parser *parser, uint64_t id)
{
    struct tracedat_head *head = parser->head;
    const char *text = buffer_text(&parser->section);
    struct cursor option = cursor_over(text, parser->section.size);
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
        return head->tsc_shift <= 32 || damaged(parser, "the clock's scale is impossible");
    case TRACEDAT_OPTION_BUFFER:
        if (parser->instance_count == MAX_INSTANCES)
            return damaged(parser, "the file holds more than 64 instances");
        parser->instances[parser->instance_count++] = cursor_u64(&option);
        return true;
    case TRACEDAT_OPTION_THREADS:
        return take_threads(parser, option);
    default:
        return true;
    }
}

static bool read_options(struct head_parser *parser)
{
    for (uint64_t id; read_number(parser, 2, &id);) {
        if (id == TRACEDAT_OPTION_END)
            return true;
        if (!read_section(parser, 4, &parser->section) || !take_option(parser, id))
            break;
    }
    return false;
}

static bool add_run(struct head_parser *parser, struct page_run run)
{
    struct tracedat_head *head = parser->head;
    uint64_t end = parser->source->size, present = run.offset < end ? LESSER(run.size, end - run.offset) : 0;
    if (present < run.size)
        reader_note_damage(parser->reader, parser->source, end,
                           "the file is cut short: %" PRIu64 " bytes of CPU %" PRIu32 " are missing",
                           run.size - present, run.cpu);
    if (present == 0)
        return true;
    parser->claimed_bytes += run.size = present;
    if (parser->claimed_bytes > end)
        return damaged(parser, "the CPUs' pages overlap");
    if (!ARRAY_RESERVE(head->runs, head->run_capacity, head->run_count + 1))
        return error_no_memory(parser->err);
    head->runs[head->run_count++] = run;
    return true;
}

static bool read_cpu_table(struct head_parser *parser)
{
    if (!expect_label(parser, TRACEDAT_LABEL_PAGES))
        return false;
    for (uint32_t cpu = 0; cpu < parser->cpu_count; cpu++) {
        struct page_run run = {.cpu = cpu};
        if (!read_number(parser, 8, &run.offset) || !read_number(parser, 8, &run.size) || !add_run(parser, run))
            return false;
    }
    return true;
}

static bool read_options_and_tables(struct head_parser *parser)
{
    char label[MAX_LABEL_SIZE];
    if (!read_number(parser, 4, &parser->cpu_count))
        return false;
    if (parser->cpu_count > TRACEDAT_MAX_CPUS)
        return damaged(parser, "the number of CPUs is impossible");
    if (!read_label(parser, label))
        return false;
    if (strcmp(label, TRACEDAT_LABEL_OPTIONS) == 0 && (!read_options(parser) || !read_label(parser, label)))
        return false;
    if (strcmp(label, TRACEDAT_LABEL_TEXT) == 0)
        return damaged(parser, "the trace holds a latency tracer's text, not events; read it with trace-cmd report");
    parser->offset -= strlen(label) + 1;
    bool ok = read_cpu_table(parser);
    for (size_t i = 0; ok && i < parser->instance_count; i++) {
        parser->offset = parser->instances[i];
        ok = read_cpu_table(parser);
    }
    return ok;
}

/* Another tool's file knows only each thread's last name, so the thread stands in for its process. */
static bool adopt_comms(struct head_parser *parser)
{
    buffer_text(&parser->comms);
    for (char *line = (char *)parser->comms.data, *end; line && (end = strchr(line, '\n')); line = end + 1) {
        char *comm;
        *end = '\0';
        uint32_t tid = (uint32_t)strtoul(line, &comm, 10);
        if (*comm == ' ' &&
            !thread_log_add(&parser->head->threads, &(struct thread_identity){0, tid, tid, comm + 1, comm + 1}))
            return error_no_memory(parser->err);
    }
    return thread_log_add(&parser->head->threads, &(struct thread_identity){0, 0, 0, IDLE_NAME, IDLE_NAME}) ||
           error_no_memory(parser->err);
}

static bool read_head(struct head_parser *parser)
{
    if (!read_version(parser) || !read_page_layout(parser))
        return false;
    parser->formats_at = parser->offset;
    if (!read_formats(parser, true) || !read_section(parser, 4, &parser->head->kallsyms) ||
        !read_section(parser, 4, NULL) || !read_section(parser, 8, &parser->comms) || !read_options_and_tables(parser))
        return false;
    /* The formats come first, but how their events are named depends on an option. */
    parser->offset = parser->formats_at;
    return read_formats(parser, false) && (parser->head->is_ours || adopt_comms(parser));
}

bool tracedat_read_head(struct byte_source *source, struct reader *reader, struct tracedat_head *head,
                        struct error *err)
{
    struct head_parser parser = {.source = source, .reader = reader, .head = head, .err = err};
    bool ok = read_head(&parser);
    buffer_free(&parser.section);
    buffer_free(&parser.comms);
    return ok || error_wrap(err, "%s: offset %" PRIu64, source->name, parser.offset);
}

void tracedat_head_free(struct tracedat_head *head)
{
    for (size_t id = 0; id < head->type_capacity; id++)
        schema_release(head->types[id].schema);
    free(head->types);
    free(head->runs);
    thread_log_free(&head->threads);
    buffer_free(&head->kallsyms);
}
