#include "base/array.h"
#include "base/units.h"
#include "format/tracedat/container.h"
#include "format/tracedat/head.h"
#include "redact/copying.h"
#include "redact/logs.h"
#include "redact/payload.h"
#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>

#define PLAIN_STEP (256 * KILOBYTE)
#define MAX_BLOCK (16 * MEGABYTE)
#define OPTION_UNAME 5
#define OPTION_HEAD_SIZE 6
#define SKIPPABLE_HEAD_SIZE 8
#define QUICK_LEVEL 6
#define BEST_LEVEL 19

struct job {
    struct cleaner *cleaner;
    struct byte_source *source;
    struct byte_sink *sink;
    struct tracedat_head head;
    struct buffer pages, before, packed;
    int64_t excess; /* Of the run's blocks so far, over their former size. */
};

/* Between two events lie times, and the remains of events that a filter discarded. */
static void blank_discarded(uint8_t *at, uint8_t *end)
{
    for (size_t size; end - at >= 8; at += size) {
        uint32_t code = load_u32(at) & ((1u << RECORD_CODE_BITS) - 1);
        if (code <= RECORD_SHORT_MAX)
            return;
        size = 8;
        if (code == RECORD_PADDING) {
            bool is_last = load_u32(at) == RECORD_PADDING;
            size =
                is_last ? (size_t)(end - at) : LESSER(((size_t)load_u32(at + 4) + 7) & ~(size_t)3, (size_t)(end - at));
            size = GREATER(size, 8);
            memset(at + 8, 0, size - 8);
        }
    }
}

static void clean_page(struct job *job, uint32_t page_size, uint8_t *page, size_t size)
{
    const struct tracedat_head *head = &job->head;
    struct page_walk walk = page_walk_begin(&(struct page_layout){page_size, head->layout.long_size}, page, size);
    uint8_t *done = page + (walk.at - page);
    while (page_walk_next(&walk)) {
        uint8_t *record = page + (walk.record - page);
        blank_discarded(done, record);
        done = record + walk.record_size;
        size_t id = record_event_id(record);
        const struct tracedat_type *type = id < head->type_capacity && head->types[id].schema ? &head->types[id] : NULL;
        uint64_t common_fields = load_u64(record);
        if (!type)
            clean_unknown_bytes(job->cleaner, record + RECORD_MIN_SIZE, walk.record_size - RECORD_MIN_SIZE);
        else if (type->stack.kind == STACK_NONE)
            clean_payload(job->cleaner, type->schema, record, walk.record_size, (uint8_t)head->layout.long_size);
        store_u64(record, common_fields); /* No schema has them, so they may have counted as unknown bytes. */
    }
    uint8_t *end = page + (walk.end - page);
    if (!walk.is_damaged)
        blank_discarded(done, end);
    else
        memset(done, 0, (size_t)(end - done));
    memset(page + walk.extent, walk.extent ? 0 : 0xFF, size - walk.extent);
}

static void clean_pages(struct job *job, uint32_t page_size)
{
    for (size_t at = 0; at < job->pages.size; at += page_size)
        clean_page(job, page_size, job->pages.data + at, LESSER(page_size, job->pages.size - at));
}

static bool clean_plain_run(struct job *job, struct page_run run, struct error *err)
{
    uint64_t most = GREATER(PLAIN_STEP / run.page_size, 1) * run.page_size;
    for (size_t step; (step = (size_t)LESSER(run.size, most)) > 0; run.size -= step, run.offset += step) {
        if (!load_bytes(job->source, run.offset, step, &job->pages, err))
            return false;
        clean_pages(job, run.page_size);
        if (!job->sink->write(job->sink, job->pages.data, step, err))
            return false;
    }
    return true;
}

/* Replaces `packed` with the pages' block. Both methods pass over what fills it up to `least` bytes. */
static bool pack_pages(struct job *job, int64_t least, int zstd_level)
{
    const struct buffer *pages = &job->pages;
    bool is_zstd = job->head.expander.method == COMPRESSION_ZSTD;
    size_t most = GREATER(2 * pages->size + KILOBYTE, (size_t)GREATER(least, 0));
    buffer_clear(&job->packed);
    uint8_t *block = buffer_reserve(&job->packed, most + PACKED_HEADER_SIZE + SKIPPABLE_HEAD_SIZE);
    if (!block)
        return false;
    uint8_t *out = block + PACKED_HEADER_SIZE;
    uLongf deflated = (uLongf)most;
    if (!is_zstd && compress2(out, &deflated, pages->data, (uLong)pages->size, Z_BEST_COMPRESSION) != Z_OK)
        return false;
    size_t made = is_zstd ? ZSTD_compress(out, most, pages->data, pages->size, zstd_level) : deflated;
    if (is_zstd && ZSTD_isError(made))
        return false;
    size_t size = (size_t)GREATER((int64_t)made + (is_zstd ? SKIPPABLE_HEAD_SIZE : 0), least - PACKED_HEADER_SIZE);
    memset(out + made, 0, size - made);
    if (is_zstd) {
        store_u32(out + made, ZSTD_MAGIC_SKIPPABLE_START);
        store_u32(out + made + 4, (uint32_t)(size - made - SKIPPABLE_HEAD_SIZE));
    }
    store_u32(block, (uint32_t)size);
    store_u32(block + 4, (uint32_t)pages->size);
    job->packed.size = PACKED_HEADER_SIZE + size;
    return true;
}

/* Other parts of the file hold offsets, so a run must keep its size: what one block gains, the next ones must lose. */
static bool clean_block(struct job *job, uint32_t page_size, uint64_t offset, int64_t size, struct error *err)
{
    buffer_clear(&job->before);
    buffer_append(&job->before, job->pages.data, job->pages.size);
    if (job->before.failed)
        return error_no_memory(err);
    clean_pages(job, page_size);
    if (job->cleaner->secrets.is_learning || job->pages.size == 0 ||
        (job->excess == 0 && memcmp(job->before.data, job->pages.data, job->pages.size) == 0))
        return copy_bytes(job->source, offset, (uint64_t)size, job->sink, err);
    int64_t room = size - job->excess;
    if (!pack_pages(job, room, QUICK_LEVEL) || ((int64_t)job->packed.size > room && !pack_pages(job, room, BEST_LEVEL)))
        return error_no_memory(err);
    job->excess = (int64_t)job->packed.size - room;
    return job->sink->write(job->sink, job->packed.data, job->packed.size, err);
}

static bool clean_compressed_run(struct job *job, struct page_run run, struct error *err)
{
    uint64_t end = run.offset + run.size, next = LESSER(run.offset + PAGE_RUN_COUNT_SIZE, end);
    bool ok = copy_bytes(job->source, run.offset, next - run.offset, job->sink, err);
    for (uint64_t offset = next; ok && offset < end; offset = next) {
        struct error fault;
        if (expander_read(&job->head.expander, job->source, &next, end, MAX_BLOCK, &job->pages, &fault)) {
            ok = clean_block(job, run.page_size, offset, (int64_t)(next - offset), err);
            continue;
        }
        if (fault.cause != CAUSE_DAMAGED)
            return error_set(err, fault.cause, "%s", fault.message);
        uint64_t kept = next > offset ? PACKED_HEADER_SIZE : 0;
        next = next > offset ? next : end;
        ok = copy_bytes(job->source, offset, kept, job->sink, err) &&
             fill_bytes(0, next - offset - kept, job->sink, err);
    }
    return ok && (!job->excess || error_set(err, CAUSE_TOO_NEW, "once cleaned, it does not compress into its place"));
}

/* trace-cmd stores the machine's name in an option, which both versions frame alike: "Linux NAME RELEASE MACHINE". */
static void clean_uname(struct cleaner *cleaner, struct buffer *head)
{
    static const char start[] = "Linux ";
    char *end = (char *)head->data + head->size;
    for (size_t at = 0; at + OPTION_HEAD_SIZE + strlen(start) < head->size; at++) {
        char *text = (char *)head->data + at + OPTION_HEAD_SIZE, *name = text + strlen(start);
        if (load_u16(head->data + at) == OPTION_UNAME && memcmp(text, start, strlen(start)) == 0)
            clean_text(cleaner, (struct field_class){KIND_PERSON, SECRECY_NONE},
                       (struct span){name, skip_until(name, end, " ")});
    }
}

/* The formats, symbols and tables. In the agent's own files nothing but pages follows the first page. */
static bool copy_description(struct job *job, uint64_t offset, uint64_t size, struct error *err)
{
    char version;
    if (!job->source->read_at(job->source, TRACEDAT_MAGIC_SIZE, &version, 1, err))
        return false;
    if (job->head.is_ours && version == '6' && offset > 0)
        return fill_bytes(0, size, job->sink, err);
    if (job->head.is_ours || !job->cleaner->redacts)
        return copy_bytes(job->source, offset, size, job->sink, err);
    if (size > MAX_BLOCK * 16)
        return error_set(err, CAUSE_TOO_NEW, "%s of it are not pages", size_text(size).text);
    if (!load_bytes(job->source, offset, (size_t)size, &job->pages, err))
        return false;
    clean_uname(job->cleaner, &job->pages);
    return job->sink->write(job->sink, job->pages.data, job->pages.size, err);
}

static int compare_runs(const void *left, const void *right)
{
    const struct page_run *a = left, *b = right;
    return a->offset < b->offset ? -1 : a->offset > b->offset;
}

static bool clean_runs(struct job *job, struct error *err)
{
    struct tracedat_head *head = &job->head;
    if (head->run_count)
        qsort(head->runs, head->run_count, sizeof *head->runs, compare_runs);
    uint64_t written = 0;
    for (size_t i = 0; i < head->run_count; i++) {
        struct page_run run = head->runs[i];
        if (run.offset < written)
            return error_set(err, CAUSE_TOO_NEW, "its CPUs' pages overlap");
        if (!copy_description(job, written, run.offset - written, err) ||
            !(run.is_compressed ? clean_compressed_run : clean_plain_run)(job, run, err))
            return false;
        written = run.offset + run.size;
    }
    return copy_description(job, written, job->source->size - written, err);
}

bool clean_tracedat(struct cleaner *cleaner, struct byte_source *source, struct byte_sink *sink, struct error *err)
{
    struct job job = {.cleaner = cleaner, .source = source, .sink = sink};
    struct reader notes = {0};
    bool ok = tracedat_read_head(source, &notes, &job.head, err);
    if (ok && notes.warnings.count && !notes.damaged)
        ok = error_set(err, CAUSE_TOO_NEW, "it holds a latency tracer's text");
    ok = ok && clean_runs(&job, err);
    string_list_free(&notes.warnings);
    tracedat_head_free(&job.head);
    buffer_free(&job.pages);
    buffer_free(&job.before);
    buffer_free(&job.packed);
    return ok;
}
