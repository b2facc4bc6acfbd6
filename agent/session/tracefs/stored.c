/* From ring chunks to a trace.dat. That format wants its names first and each CPU's pages together, so the chunks are
 * read twice: once to gather names and count pages, and once to write the pages. */
#include "session/tracefs/stored.h"
#include "base/array.h"
#include "base/units.h"
#include "format/tracedat/container.h"
#include "format/tracedat/event_format.h"
#include "format/tracedat/kallsyms.h"
#include "format/tracedat/writer.h"
#include "os/file.h"
#include <fcntl.h>
#include <stdlib.h>

#define WRITE_BUDGET (4 * MEGABYTE) /* For all CPUs together. */
#define MAX_WRITE_SIZE (256 * KILOBYTE)
#define WRITE_BEHIND (4 * MEGABYTE)
/* Copying a page as it is means padding the one before it, which is allowed once in so many pages. */
#define PAGES_PER_PADDED 16
#define MAX_FRAMES 256

enum record_role { RECORD_UNDESCRIBED, RECORD_IS_EVENT, RECORD_IS_STACK };

struct cpu_output {
    bool follows_undescribed;
    struct page_builder builder;
    uint32_t pages_since_padded;
    uint64_t offset; /* Where `pending` goes. */
    struct buffer pending;
};

struct log_writer {
    const struct stored_feed *feed;
    struct ring_view *view;
    struct error *err;
    struct buffer head, formats, symbol_text;
    struct tracedat_description description;
    struct event_format_text *format_list;
    size_t format_capacity;
    struct thread_log threads;
    struct kallsyms symbols;
    uint8_t *roles; /* An enum record_role for each id. NULL when every record is known to be described. */
    int32_t stack_id;
    struct stack_format stack;
    struct cpu_output *cpus;
    uint64_t *page_counts;
    uint8_t *chunk;
    struct file file; /* Closed during the first pass. */
    uint64_t unsent, described;
    struct coverage coverage;
};

static bool is_writing(const struct log_writer *writer)
{
    return writer->file.path != NULL;
}

static bool damaged(const struct log_writer *writer, const char *what)
{
    return error_set(writer->err, CAUSE_DAMAGED, "the ring's %s for %s cannot be read", what, writer->feed->log_name);
}

/* What is not there reads as empty. */
static bool load_kept(const struct log_writer *writer, const char *ending, struct buffer *out)
{
    struct error problem;
    return ring_view_kept(writer->view, stored_key(writer->feed, ending).text, out, &problem) ||
           problem.cause == CAUSE_MISSING || error_set(writer->err, problem.cause, "%s", problem.message);
}

static bool parse_head(struct log_writer *writer)
{
    struct tracedat_description *description = &writer->description;
    struct cursor cur = cursor_over(writer->head.data, writer->head.size);
    if (cursor_u16(&cur) > STORED_VERSION)
        return error_set(writer->err, CAUSE_TOO_NEW, "a newer flightrec recorded the %s events in the ring",
                         writer->feed->type->name);
    description->session = writer->feed->session;
    description->clock_offset = (int64_t)cursor_u64(&cur);
    description->cpu_count = cursor_u32(&cur);
    description->header_page = cursor_text(&cur);
    description->header_event = cursor_text(&cur);
    description->printk_formats = cursor_text(&cur);
    if (cur.failed || description->cpu_count == 0 || description->cpu_count > TRACEDAT_MAX_CPUS)
        return damaged(writer, "header");
    return page_layout_parse(description->header_page, &description->layout, writer->err);
}

static void note_format(struct log_writer *writer, struct event_format_text format)
{
    struct schema *schema = event_format_parse(format.system, format.text, SESSION_KERNEL, NULL);
    if (schema && stack_format_of(schema).kind == STACK_KERNEL) {
        writer->stack = stack_format_of(schema);
        writer->stack_id = schema->id;
    }
    if (schema && writer->roles)
        writer->roles[(uint16_t)schema->id] =
            stack_format_of(schema).kind == STACK_NONE ? RECORD_IS_EVENT : RECORD_IS_STACK;
    schema_release(schema);
}

static bool parse_formats(struct log_writer *writer)
{
    if (ring_view_may_lack_kept(writer->view) && !(writer->roles = calloc(UINT16_MAX + 1, 1)))
        return error_no_memory(writer->err);
    size_t count = 0;
    for (struct cursor cur = cursor_over(writer->formats.data, writer->formats.size); cursor_left(&cur) > 0; count++) {
        if (!ARRAY_RESERVE(writer->format_list, writer->format_capacity, count + 1))
            return error_no_memory(writer->err);
        struct event_format_text *format = &writer->format_list[count];
        format->system = cursor_text(&cur);
        format->text = cursor_text(&cur);
        if (cur.failed)
            return damaged(writer, "event formats");
        if (writer->roles || strcmp(format->system, "ftrace") == 0)
            note_format(writer, *format);
    }
    writer->description.formats = writer->format_list;
    writer->description.format_count = count;
    return true;
}

static bool prepare(struct log_writer *writer)
{
    if (!parse_head(writer) || !load_kept(writer, "formats", &writer->formats) || !parse_formats(writer) ||
        !load_kept(writer, "symbols", &writer->symbol_text))
        return false;
    uint32_t cpu_count = writer->description.cpu_count;
    writer->cpus = calloc(cpu_count, sizeof *writer->cpus);
    writer->page_counts = calloc(cpu_count, sizeof *writer->page_counts);
    writer->chunk = malloc(RING_MAX_CHUNK);
    bool ok = writer->cpus && writer->page_counts && writer->chunk &&
              kallsyms_parse(buffer_text(&writer->symbol_text), &writer->symbols);
    for (uint32_t cpu = 0; ok && cpu < cpu_count; cpu++)
        ok = (writer->cpus[cpu].builder.page = malloc(writer->description.layout.size)) != NULL;
    return ok || error_no_memory(writer->err);
}

static bool write_pending(struct log_writer *writer, struct cpu_output *output)
{
    size_t size = output->pending.size;
    output->pending.size = 0;
    output->offset += size;
    if (size > 0 && !file_write_at(&writer->file, output->offset - size, output->pending.data, size, writer->err))
        return false;
    /* The disk gets busy now rather than at the store's sync, which is what reports any failure. */
    if ((writer->unsent += size) >= WRITE_BEHIND) {
        sync_file_range(writer->file.descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
        writer->unsent = 0;
    }
    return true;
}

static bool emit_page(struct log_writer *writer, uint32_t cpu, const uint8_t *page, size_t extent)
{
    struct cpu_output *output = &writer->cpus[cpu];
    size_t page_size = writer->description.layout.size;
    output->pages_since_padded++;
    if (!is_writing(writer)) {
        writer->page_counts[cpu]++;
        return true;
    }
    uint8_t *room = buffer_reserve(&output->pending, page_size);
    if (!room)
        return error_no_memory(writer->err);
    memcpy(room, page, extent);
    memset(room + extent, 0, page_size - extent);
    output->pending.size += page_size;
    return output->pending.size < LESSER(WRITE_BUDGET / writer->description.cpu_count, MAX_WRITE_SIZE) ||
           write_pending(writer, output);
}

static bool finish_page(struct log_writer *writer, uint32_t cpu)
{
    struct page_builder *builder = &writer->cpus[cpu].builder;
    if (!page_builder_has_records(builder) && !builder->gap.present)
        return true;
    return emit_page(writer, cpu, builder->page, page_builder_finish(builder));
}

/* An event that nothing describes is left out, with its stacks. */
static bool admit_record(struct log_writer *writer, struct cpu_output *output, const uint8_t *record)
{
    enum record_role role = writer->roles[record_event_id(record)];
    if (role != RECORD_IS_STACK)
        output->follows_undescribed = role == RECORD_UNDESCRIBED;
    writer->described += role == RECORD_IS_EVENT && !is_writing(writer);
    return !output->follows_undescribed;
}

static bool repack_page(struct log_writer *writer, uint32_t cpu, struct page_walk walk)
{
    struct page_builder *builder = &writer->cpus[cpu].builder;
    if (walk.gap.present) {
        if (page_builder_has_records(builder) && !finish_page(writer, cpu))
            return false;
        page_builder_add_gap(builder, walk.gap.count, walk.time);
    }
    while (page_walk_next(&walk)) {
        if ((writer->roles && !admit_record(writer, &writer->cpus[cpu], walk.record)) ||
            page_builder_add(builder, walk.time, walk.record, walk.record_size))
            continue;
        if (!finish_page(writer, cpu))
            return false;
        page_builder_add(builder, walk.time, walk.record, walk.record_size);
    }
    return true;
}

/* Full pages, which a busy machine makes, are copied; the short ones of a quiet machine are joined. */
static bool take_page(struct log_writer *writer, uint32_t cpu, const uint8_t *page, struct page_walk walk)
{
    struct cpu_output *output = &writer->cpus[cpu];
    uint32_t page_size = writer->description.layout.size;
    bool must_pad = page_builder_has_records(&output->builder);
    if (writer->roles || walk.extent < page_size - page_size / 16 || output->builder.gap.present ||
        (must_pad && output->pages_since_padded < PAGES_PER_PADDED))
        return repack_page(writer, cpu, walk);
    if (must_pad)
        output->pages_since_padded = 0;
    return finish_page(writer, cpu) && emit_page(writer, cpu, page, walk.extent);
}

static void survey_page(struct log_writer *writer, struct page_walk walk)
{
    writer->coverage.lost[LOSS_KERNEL] += walk.gap.count;
    while (writer->symbols.count > 0 && page_walk_next(&walk)) {
        if (record_event_id(walk.record) != writer->stack_id)
            continue;
        uint64_t frames[MAX_FRAMES];
        size_t count =
            stack_read_frames(writer->stack, writer->description.layout.long_size, &walk, frames, MAX_FRAMES);
        for (size_t i = 0; i < count; i++) {
            struct kernel_symbol *symbol = kallsyms_find(&writer->symbols, frames[i]);
            if (symbol)
                symbol->is_used = true;
        }
    }
}

static bool take_chunk(struct log_writer *writer, const struct ring_chunk *chunk)
{
    if (!ring_view_read(writer->view, writer->chunk, writer->err))
        return false;
    uint32_t names_size = chunk->size < 4 ? UINT32_MAX : load_u32(writer->chunk + chunk->size - 4);
    if ((uint64_t)names_size + 4 > chunk->size)
        return damaged(writer, "chunk");
    struct cursor pages = cursor_over(writer->chunk, chunk->size - 4 - names_size);
    if (!is_writing(writer)) {
        writer->coverage.events += chunk->events;
        writer->coverage.last = GREATER(writer->coverage.last, chunk->last);
        if (!thread_log_load(&writer->threads, pages.end, names_size, writer->err))
            return false;
    }
    while (cursor_left(&pages) > 0) {
        uint16_t cpu = cursor_u16(&pages);
        struct page_walk walk = page_walk_begin(&writer->description.layout, pages.at, cursor_left(&pages));
        if (walk.is_damaged || cpu >= writer->description.cpu_count)
            return damaged(writer, "chunk");
        if (!is_writing(writer))
            survey_page(writer, walk);
        if (!take_page(writer, cpu, cursor_take(&pages, walk.extent), walk))
            return false;
    }
    return true;
}

static bool run_pass(struct log_writer *writer)
{
    for (uint32_t cpu = 0; cpu < writer->description.cpu_count; cpu++) {
        struct cpu_output *output = &writer->cpus[cpu];
        page_builder_start(&output->builder, &writer->description.layout, output->builder.page);
        output->pages_since_padded = 0;
        output->follows_undescribed = false;
    }
    struct ring_chunk chunk;
    for (uint64_t position = 0; ring_view_next(writer->view, &position, &chunk);)
        if (chunk.kind == writer->feed->type->kind && !take_chunk(writer, &chunk))
            return false;
    for (uint32_t cpu = 0; cpu < writer->description.cpu_count; cpu++)
        if (!finish_page(writer, cpu) || !write_pending(writer, &writer->cpus[cpu]))
            return false;
    return true;
}

static bool write_head(struct log_writer *writer, const char *folder)
{
    struct buffer symbols = {0}, head = {0};
    kallsyms_store_used(&writer->symbols, &symbols);
    writer->description.kallsyms = buffer_text(&symbols);
    writer->description.threads = &writer->threads;
    writer->description.page_counts = writer->page_counts;
    char *path = path_join(folder, writer->feed->log_name);
    bool ok = (path || error_no_memory(writer->err)) && tracedat_write_head(&writer->description, &head, writer->err) &&
              file_open(path, FILE_MODE_NEW, &writer->file, writer->err) &&
              file_write_at(&writer->file, 0, head.data, head.size, writer->err);
    uint64_t offset = head.size;
    for (uint32_t cpu = 0; cpu < writer->description.cpu_count; cpu++) {
        writer->cpus[cpu].offset = offset;
        offset += writer->page_counts[cpu] * writer->description.layout.size;
    }
    free(path);
    buffer_free(&head);
    buffer_free(&symbols);
    return ok;
}

static void free_writer(struct log_writer *writer)
{
    for (uint32_t cpu = 0; writer->cpus && cpu < writer->description.cpu_count; cpu++) {
        free(writer->cpus[cpu].builder.page);
        buffer_free(&writer->cpus[cpu].pending);
    }
    file_close(&writer->file);
    free(writer->roles);
    free(writer->cpus);
    free(writer->page_counts);
    free(writer->chunk);
    free(writer->format_list);
    kallsyms_free(&writer->symbols);
    thread_log_free(&writer->threads);
    buffer_free(&writer->head);
    buffer_free(&writer->formats);
    buffer_free(&writer->symbol_text);
}

bool stored_write_log(const struct stored_feed *feed, struct ring_view *view, struct feed_output *output,
                      struct error *err)
{
    struct log_writer writer = {.feed = feed, .view = view, .err = err, .stack_id = -1, .coverage = output->coverage};
    bool ok = load_kept(&writer, "head", &writer.head);
    if (ok && writer.head.size > 0)
        ok = prepare(&writer) && run_pass(&writer) && write_head(&writer, output->folder) && run_pass(&writer);
    if (writer.roles && writer.described < writer.coverage.events) {
        writer.coverage.lost[LOSS_DISK] += writer.coverage.events - writer.described;
        writer.coverage.events = writer.described;
    }
    output->coverage = writer.coverage;
    free_writer(&writer);
    return ok;
}
