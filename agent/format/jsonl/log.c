/* A file of event lines, read in time order whatever its own order.
 *
 * A first pass notes the earliest time in each block of lines. Blocks are then opened in that order, and a line is
 * given once no unopened block can hold an earlier one. So a file that is nearly in order costs one block of memory. */
#include "base/array.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "format/formats.h"
#include "format/jsonl/line.h"
#include "format/jsonl/scan.h"
#include "format/jsonl/text_lines.h"
#include "format/time_queue.h"
#include <inttypes.h>
#include <stdlib.h>

#define BLOCK_SIZE (128 * KILOBYTE)
#define MAX_WAITING_LINES 2000000
/* A waiting line's size and number share a queue entry's payload. */
#define SIZE_BITS 24

struct jsonl_log {
    struct reader reader;
    struct text_lines lines;
    struct jsonl_parser *parser;
    struct time_queue blocks;  /* order: the offset; payload: the first line's number. */
    struct time_queue waiting; /* order: the offset; payload: the line's number and size. */
    uint64_t end;              /* Of what can be read. */
};

/* One line, as far as its place in time. */
struct dated_line {
    struct line_place place;
    const char *text; /* NULL for bytes that are not text. */
    size_t size;
    bool has_time;
    int64_t time;
};

static bool read_dated_line(struct jsonl_log *log, uint64_t offset, struct dated_line *line, struct error *err)
{
    if (!text_lines_find(&log->lines, offset, JSONL_MAX_LINE, &line->place, err))
        return false;
    line->text = text_lines_read(&log->lines, offset, line->place.size, &line->size, err);
    line->has_time = line->text && jsonl_peek_time(log->parser, line->text, line->size, &line->time);
    return line->text || err->cause == CAUSE_USAGE;
}

static void note_bad_line(struct jsonl_log *log, uint64_t offset, uint64_t number, const char *cause)
{
    reader_note_damage(&log->reader, log->lines.source, offset, "line %" PRIu64 ": %s", number, cause);
}

static void note_undated_line(struct jsonl_log *log, const struct dated_line *line, uint64_t number)
{
    struct error why = {0};
    bool has_time;
    if (jsonl_parse_line(log->parser, line->text, line->size, &has_time, &why))
        error_set(&why, CAUSE_USAGE, "\"time\" is missing");
    note_bad_line(log, line->place.offset, number, why.message);
}

static bool is_blank_or_comment(const struct dated_line *line)
{
    struct scanner scan = scanner_over(line->text, line->size, NULL);
    char first = scan_peek(&scan);
    return scan.at == scan.end || first == '#' || (first == '/' && scan.end - scan.at > 1 && scan.at[1] == '/');
}

static bool index_block(struct jsonl_log *log, uint64_t *offset, uint64_t *number, struct error *err)
{
    struct timed_entry block = {TIME_NEVER, *offset, *number};
    struct error why = {0};
    for (struct dated_line line; *offset < LESSER(block.order + BLOCK_SIZE, log->end); ++*number) {
        if (!read_dated_line(log, *offset, &line, &why)) {
            if (why.cause != CAUSE_DAMAGED)
                return error_set(err, why.cause, "%s", why.message);
            error_advise(&why, "the rest of the file is not read");
            note_bad_line(log, *offset, *number, why.message);
            log->end = *offset;
            break;
        }
        if (line.has_time)
            block.time = LESSER(block.time, line.time);
        else if (!line.text)
            note_bad_line(log, *offset, *number, why.message);
        else if (!is_blank_or_comment(&line))
            note_undated_line(log, &line, *number);
        *offset = line.place.next;
    }
    return time_queue_push(&log->blocks, block) || error_no_memory(err);
}

static bool open_block(struct jsonl_log *log, struct timed_entry block, struct error *err)
{
    if (log->waiting.count > MAX_WAITING_LINES)
        return error_set(err, CAUSE_DAMAGED,
                         "%s: offset %" PRIu64 ": more than %s lines are out of order at once; sort the file by time",
                         log->lines.source->name, block.order, count_text(MAX_WAITING_LINES).text);
    uint64_t offset = block.order, number = block.payload;
    struct error why;
    for (struct dated_line line; offset < LESSER(block.order + BLOCK_SIZE, log->end); offset = line.place.next) {
        if (!read_dated_line(log, offset, &line, &why))
            return error_set(err, why.cause, "%s", why.message);
        uint64_t payload = number++ << SIZE_BITS | line.place.size;
        if (line.has_time && !time_queue_push(&log->waiting, (struct timed_entry){line.time, offset, payload}))
            return error_no_memory(err);
    }
    log->reader.bytes_done += offset - block.order;
    return true;
}

static bool block_is_due(const struct jsonl_log *log)
{
    if (log->blocks.count == 0 || log->waiting.count == 0)
        return log->blocks.count > 0;
    const struct timed_entry *block = log->blocks.entries, *line = log->waiting.entries;
    return block->time != line->time ? block->time < line->time : block->order < line->order;
}

static enum read_result next_event(struct reader *reader, const struct event **event, struct error *err)
{
    struct jsonl_log *log = CONTAINER_OF(reader, struct jsonl_log, reader);
    for (;;) {
        while (block_is_due(log))
            if (!open_block(log, time_queue_pop(&log->blocks), err))
                return READ_FAILED;
        if (log->waiting.count == 0)
            return READ_END;

        struct timed_entry line = time_queue_pop(&log->waiting);
        size_t size = (size_t)(line.payload & ((1u << SIZE_BITS) - 1));
        const char *text = text_lines_read(&log->lines, line.order, size, &size, err);
        if (!text)
            return READ_FAILED;
        struct error why;
        bool has_time;
        if ((*event = jsonl_parse_line(log->parser, text, size, &has_time, &why)))
            return READ_EVENT;
        if (why.cause == CAUSE_MEMORY) {
            error_no_memory(err);
            return READ_FAILED;
        }
        note_bad_line(log, line.order, line.payload >> SIZE_BITS, why.message);
    }
}

static bool name_frame(struct reader *reader, const struct event *event, uint64_t address, struct buffer *out)
{
    (void)event;
    return jsonl_name_frame(CONTAINER_OF(reader, struct jsonl_log, reader)->parser, address, out);
}

static void close_log(struct reader *reader)
{
    struct jsonl_log *log = CONTAINER_OF(reader, struct jsonl_log, reader);
    text_lines_free(&log->lines);
    jsonl_parser_free(log->parser);
    time_queue_free(&log->blocks);
    time_queue_free(&log->waiting);
    free(log);
}

static const struct reader_ops jsonl_ops = {next_event, name_frame, close_log};

bool jsonl_recognise(const uint8_t *head, size_t size)
{
    /* Byte-order marks, white space, and the zeros of UTF-16. */
    static const char leading[] = "\xEF\xBB\xBF\xFF\xFE \t\r\n";
    size_t at = 0;
    while (at < size && memchr(leading, head[at], sizeof leading))
        at++;
    return at < size && head[at] == '{';
}

static bool begin_lines(struct jsonl_log *log, struct byte_source *source, struct error *err)
{
    uint8_t head[8 * READER_HEAD_SIZE];
    size_t size = (size_t)LESSER(source->size, sizeof head);
    if (!source->read_at(source, 0, head, size, err))
        return false;
    text_lines_begin(&log->lines, source, head, size);
    log->end = source->size;
    return true;
}

bool jsonl_open(struct byte_source *source, struct reader **out, struct error *err)
{
    struct jsonl_log *log = calloc(1, sizeof *log);
    if (!log)
        return error_no_memory(err);
    log->reader.ops = &jsonl_ops;
    log->parser = jsonl_parser_create();
    bool is_open = log->parser ? begin_lines(log, source, err) : error_no_memory(err);
    for (uint64_t offset = log->lines.start, number = 1; is_open && offset < log->end;)
        is_open = index_block(log, &offset, &number, err);
    if (!is_open) {
        reader_close(&log->reader);
        return false;
    }
    *out = &log->reader;
    return true;
}
