/* The events of a trace.dat: its CPUs merged by time, each event with its thread's identity and its stack.
 * Refused: over 64 instances or 8,192 CPUs, a page over 1MB, a head over 256MB or 1,024 sections of options. A
 * compressed block over 256 pages or 16MB is damage, and reading ends when the blocks held pass 512MB. */
#include "base/array.h"
#include "base/timestamp.h"
#include "base/unicode.h"
#include "format/formats.h"
#include "format/time_queue.h"
#include "format/tracedat/container.h"
#include "format/tracedat/head.h"
#include "format/tracedat/kallsyms.h"
#include "format/tracedat/printk.h"
#include <stdio.h>
#include <stdlib.h>

#define MAX_FRAMES 256

struct cpu_stream {
    struct page_window window;
    uint64_t page_offset;
    struct page_walk walk;
    bool has_begun, has_record, follows_gap;

    /* The last thread looked up, since a CPU runs one for many events. */
    uint32_t tid;
    uint64_t identity_until;
    const struct thread_identity *identity;
};

struct tracedat_reader {
    struct reader reader;
    struct tracedat_head head;
    struct page_supply supply;
    struct cpu_stream *streams;
    struct time_queue queue; /* Of the streams that have a record, by index. */
    struct kallsyms symbols;
    bool has_symbols;
    struct printk printk;
    struct event event;
    struct buffer payload;
    uint64_t frames[MAX_FRAMES];
};

static int64_t event_time(const struct tracedat_head *head, uint64_t timestamp)
{
    if (head->tsc_multiplier)
        timestamp = ((timestamp >> 32) * head->tsc_multiplier << (32 - head->tsc_shift)) +
                    ((timestamp & UINT32_MAX) * head->tsc_multiplier >> head->tsc_shift);
    return time_add((int64_t)(timestamp & INT64_MAX), head->clock_offset);
}

/* In another tool's file, a gap before a CPU's first page is the kernel's buffer wrapping, which is no loss. */
static void account_for_gap(struct tracedat_reader *self, struct cpu_stream *stream)
{
    enum session_kind session = self->head.session;
    stream->follows_gap = true;
    if (self->head.is_ours || stream->has_begun) {
        uint64_t count = stream->walk.gap.count;
        self->reader.lost[session] += count || self->head.is_ours ? count : 1;
    } else {
        int64_t time = event_time(&self->head, stream->walk.time);
        self->reader.complete_from[session] = GREATER(self->reader.complete_from[session], time);
    }
}

static void begin_page(struct tracedat_reader *self, struct cpu_stream *stream, const struct page_bytes *page)
{
    struct page_layout layout = {stream->window.unread.page_size, self->head.layout.long_size};
    stream->page_offset = page->offset;
    stream->walk = page_walk_begin(&layout, page->data, page->size);
    if (stream->walk.gap.present)
        account_for_gap(self, stream);
    stream->has_begun = true;
}

/* Moves to the stream's next record, if it has one. False when the file cannot be read. */
static bool advance(struct tracedat_reader *self, struct cpu_stream *stream, struct error *err)
{
    stream->follows_gap = false;
    while (!(stream->has_record = page_walk_next(&stream->walk))) {
        if (stream->walk.is_damaged)
            reader_note_damage(&self->reader, self->supply.source, stream->page_offset,
                               "a page of CPU %u is damaged; the rest of it is skipped",
                               (unsigned)stream->window.unread.cpu);
        struct page_bytes page;
        if (!page_window_next(&stream->window, &self->supply, &page, err))
            return false;
        if (!page.data)
            return true;
        begin_page(self, stream, &page);
    }
    return true;
}

static struct stack_format stack_at(const struct tracedat_reader *self, const struct cpu_stream *stream)
{
    size_t id = record_event_id(stream->walk.record);
    return id < self->head.type_capacity ? self->head.types[id].stack : (struct stack_format){0};
}

static struct schema *schema_for(struct tracedat_head *head, uint16_t id, struct error *err)
{
    if (id < head->type_capacity && head->types[id].schema)
        return head->types[id].schema;
    if (!ARRAY_RESERVE(head->types, head->type_capacity, (size_t)id + 1)) {
        error_no_memory(err);
        return NULL;
    }
    char name[8];
    snprintf(name, sizeof name, "%u", (unsigned)id);
    struct schema description = {.provider = KERNEL_PROVIDER, .name = name, .id = id, .is_raw = true};
    return head->types[id].schema = schema_create(&description, err);
}

/* The payload is copied, since looking ahead for its stack may replace the page. */
static bool take_event(struct tracedat_reader *self, struct cpu_stream *stream, struct error *err)
{
    const struct page_walk *walk = &stream->walk;
    struct event *event = &self->event;
    if (!(event->schema = schema_for(&self->head, record_event_id(walk->record), err)))
        return false;
    event->payload = memcpy(self->payload.data, walk->record, walk->record_size);
    event->payload_size = walk->record_size;
    event->time = event_time(&self->head, walk->time);
    event->cpu = stream->window.unread.cpu;
    event->tid = record_tid(walk->record);
    if (event->tid != stream->tid || walk->time >= stream->identity_until) {
        stream->tid = event->tid;
        stream->identity = thread_log_find(&self->head.threads, event->tid, walk->time, &stream->identity_until);
    }
    event->pid = stream->identity ? stream->identity->pid : event->tid;
    event->process = stream->identity && stream->identity->process[0] ? stream->identity->process : NULL;
    event->frame_count = 0;
    return true;
}

/* Steps over the stack records at the stream's position, and gives `event`, if any, those that are its own.
 * A stack that an interrupt's events or a gap have parted from its event is dropped. */
static bool take_stacks(struct tracedat_reader *self, struct cpu_stream *stream, struct event *event, struct error *err)
{
    enum stack_kind taken = STACK_NONE;
    for (struct stack_format stack; stream->has_record && (stack = stack_at(self, stream)).kind != STACK_NONE;) {
        const uint8_t *record = stream->walk.record;
        if (event && (stream->follows_gap || stack.kind <= taken || record_tid(record) != event->tid ||
                      record_level(record) != record_level(event->payload)))
            event = NULL;
        if (event) {
            size_t count = event->frame_count;
            count += stack_read_frames(stack, self->head.layout.long_size, &stream->walk, self->frames + count,
                                       MAX_FRAMES - count);
            event->frame_count = (uint16_t)count;
            taken = stack.kind;
        }
        if (!advance(self, stream, err))
            return false;
    }
    return true;
}

/* Parsing them is slow, and most files need none. */
static const struct kallsyms *symbols_of(struct tracedat_reader *self)
{
    if (!self->has_symbols && !kallsyms_parse(buffer_text(&self->head.kallsyms), &self->symbols))
        kallsyms_free(&self->symbols);
    self->has_symbols = true;
    return &self->symbols;
}

static enum read_result next_event(struct reader *reader, const struct event **event, struct error *err)
{
    struct tracedat_reader *self = CONTAINER_OF(reader, struct tracedat_reader, reader);
    if (self->queue.count == 0)
        return READ_END;
    struct cpu_stream *stream = &self->streams[self->queue.entries[0].order];
    if (!take_event(self, stream, err) || !advance(self, stream, err) || !take_stacks(self, stream, &self->event, err))
        return READ_FAILED;
    if (stream->has_record)
        time_queue_retime_first(&self->queue, (int64_t)stream->walk.time);
    else
        time_queue_pop(&self->queue);
    *event = self->head.types[self->event.schema->id].is_printk
                 ? printk_expand(&self->printk, &self->event, symbols_of(self), err)
                 : &self->event;
    return *event ? READ_EVENT : READ_FAILED;
}

static bool name_frame(struct reader *reader, const struct event *event, uint64_t address, struct buffer *out)
{
    struct tracedat_reader *self = CONTAINER_OF(reader, struct tracedat_reader, reader);
    (void)event;
    const struct kernel_symbol *symbol = kallsyms_find(symbols_of(self), address);
    if (symbol)
        utf8_append_repaired(out, symbol->name, symbol->name_size);
    return symbol != NULL;
}

static void close_reader(struct reader *reader)
{
    struct tracedat_reader *self = CONTAINER_OF(reader, struct tracedat_reader, reader);
    for (size_t i = 0; self->streams && i < self->head.run_count; i++)
        buffer_free(&self->streams[i].window.pages);
    free(self->streams);
    time_queue_free(&self->queue);
    kallsyms_free(&self->symbols);
    printk_free(&self->printk);
    buffer_free(&self->payload);
    tracedat_head_free(&self->head);
    free(self);
}

static bool start_streams(struct tracedat_reader *self, struct error *err)
{
    const struct tracedat_head *head = &self->head;
    self->streams = calloc(head->run_count + 1, sizeof *self->streams);
    struct buffer *formats = &self->head.printk_formats;
    buffer_append_u8(formats, 0);
    if (!self->streams || formats->failed || !printk_parse_formats(&self->printk, (char *)formats->data))
        return error_no_memory(err);
    for (uint32_t i = 0; i < head->run_count; i++) {
        struct cpu_stream *stream = &self->streams[i];
        stream->window.unread = head->runs[i];
        if (!buffer_reserve(&self->payload, head->runs[i].page_size))
            return error_no_memory(err);
        if (!advance(self, stream, err) || !take_stacks(self, stream, NULL, err))
            return false;
        if (stream->has_record &&
            !time_queue_push(&self->queue, (struct timed_entry){(int64_t)stream->walk.time, i, 0}))
            return error_no_memory(err);
    }
    self->event = (struct event){
        .session = (uint8_t)head->session, .pointer_size = (uint8_t)head->layout.long_size, .frames = self->frames};
    return true;
}

bool tracedat_recognise(const uint8_t *head, size_t size)
{
    return size >= TRACEDAT_MAGIC_SIZE && memcmp(head, TRACEDAT_MAGIC, TRACEDAT_MAGIC_SIZE) == 0;
}

bool tracedat_open(struct byte_source *source, struct reader **out, struct error *err)
{
    static const struct reader_ops ops = {next_event, name_frame, close_reader};
    struct tracedat_reader *self = calloc(1, sizeof *self);
    if (!self)
        return error_no_memory(err);
    self->reader.ops = &ops;
    self->supply = (struct page_supply){source, &self->reader, &self->head.expander, 0};
    if (!tracedat_read_head(source, &self->reader, &self->head, err) || !start_streams(self, err)) {
        reader_close(&self->reader);
        return false;
    }
    *out = &self->reader;
    return true;
}
