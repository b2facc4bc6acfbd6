#include "source/log_file.h"

#include "base/array.h"
#include "base/text.h"
#include "source/gauges.h"

#include <stdlib.h>
#include <string.h>

#define READ_SIZE 16384

struct log_file *log_file_create(const char *path, const struct file_info *info, bool from_end)
{
    struct log_file *log = calloc(1, sizeof *log);
    if (!log || !(log->path = text_copy(path))) {
        free(log);
        return NULL;
    }
    log->info = *info;
    log->offset = from_end ? info->size : 0;
    return log;
}

void log_file_free(struct log_file *log)
{
    file_close(&log->file);
    line_splitter_free(&log->splitter);
    free(log->real_path);
    free(log->path);
    free(log);
}

static bool read_head(struct log_file *log, struct excerpt *out, struct error *err)
{
    size_t size = (size_t)LESSER(log->info.size, sizeof out->bytes);
    return file_read_at(&log->file, 0, out->bytes, size, &out->size, err);
}

static bool read_last(struct log_file *log, struct excerpt *out, struct error *err)
{
    size_t size = (size_t)LESSER(log->offset, sizeof out->bytes);
    return file_read_at(&log->file, log->offset - size, out->bytes, size, &out->size, err);
}

static bool excerpts_agree(const struct excerpt *a, const struct excerpt *b)
{
    return memcmp(a->bytes, b->bytes, LESSER(a->size, b->size)) == 0;
}

static bool adopt_opened(struct log_file *log, struct error *err)
{
    struct file_info info;
    if (!file_describe(&log->file, &info, err))
        return false;
    if (!info.is_regular || info.device != log->info.device || info.inode != log->info.inode)
        return error_set(err, CAUSE_MISSING, "%s has been replaced", log->path);
    char *real_path = gauge_real_path(&log->file, err);
    if (!real_path)
        return false;
    bool is_first = !log->real_path;
    log->is_allowed = log->is_allowed && strcmp(log->real_path, real_path) == 0;
    free(log->real_path);
    log->real_path = real_path;
    return !is_first || read_last(log, &log->last, err);
}

static bool is_compressed(const struct excerpt *head)
{
    static const char *const marks[] = {"\x1F\x8B", "\x28\xB5\x2F\xFD", "\xFD\x37zXZ", "BZh91AY", "PK\x03\x04"};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (head->size >= strlen(marks[i]) && memcmp(head->bytes, marks[i], strlen(marks[i])) == 0)
            return true;
    }
    return false;
}

/* The first bytes may be part of a byte-order mark, unless they are a line. */
static void read_encoding(struct log_file *log)
{
    const struct excerpt *head = &log->head;
    if (head->size < LONGEST_BYTE_ORDER_MARK && (!head->size || head->bytes[head->size - 1] != '\n'))
        return;
    size_t mark_size;
    log->splitter.encoding = text_encoding_of(head->bytes, head->size, &mark_size);
    log->offset = GREATER(log->offset - log->offset % text_unit_size(log->splitter.encoding), mark_size);
    log->is_ignored = is_compressed(head);
    log->has_encoding = true;
}

static void start_over(struct log_file *log)
{
    line_splitter_finish(&log->splitter);
    log->former_head = log->head;
    log->head.size = log->last.size = 0;
    log->offset = 0;
    log->has_encoding = false;
}

bool log_file_inspect(struct log_file *log, struct error *err)
{
    if (!log->file.path && (!file_open(log->path, FILE_MODE_PEEK, &log->file, err) || !adopt_opened(log, err))) {
        file_close(&log->file);
        return false;
    }
    struct excerpt last;
    if (!file_describe(&log->file, &log->info, err) || !read_last(log, &last, err))
        return false;
    /* A file can be emptied and grow past the old position between two looks; then other bytes are there. */
    if (log->info.size < log->offset || !excerpts_agree(&last, &log->last))
        start_over(log);
    if (log->head.size < LESSER(log->info.size, sizeof log->head.bytes) && !read_head(log, &log->head, err))
        return false;
    if (log->has_encoding)
        return true;
    read_encoding(log);
    return read_last(log, &log->last, err);
}

bool log_file_read(struct log_file *log, size_t budget, struct error *err)
{
    uint64_t from = log->offset, end = LESSER(log->info.size, from + budget);
    if (!log->has_encoding)
        return true;
    if (log->is_ignored)
        log->offset = log->info.size;
    uint8_t bytes[READ_SIZE];
    for (size_t got = 1; log->offset < end && got; log->offset += got) {
        if (!file_read_at(&log->file, log->offset, bytes, (size_t)LESSER(end - log->offset, READ_SIZE), &got, err))
            return false;
        line_splitter_feed(&log->splitter, bytes, got);
    }
    return log->offset == from || read_last(log, &log->last, err);
}

static bool has_head(const struct log_file *log, const struct excerpt *head)
{
    return head->size && log->head.size && excerpts_agree(&log->head, head);
}

bool log_file_is_copy_of(const struct log_file *log, const struct log_file *original)
{
    return text_starts_with(log->path, original->path) && strcmp(log->path, original->path) != 0 &&
           (has_head(log, &original->head) || has_head(log, &original->former_head));
}
