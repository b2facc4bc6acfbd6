#include "format/tracedat/page.h"

#define COMMIT_HAS_GAP (UINT32_C(1) << 31)
#define COMMIT_HAS_GAP_COUNT (UINT32_C(1) << 30)
#define COMMIT_LENGTH_MASK ((UINT32_C(1) << 27) - 1)
#define DELTA_MASK ((UINT32_C(1) << RECORD_DELTA_BITS) - 1)
/* A time record has room for 59 bits. */
#define WIDE_TIME_MASK ((UINT64_C(1) << (32 + RECORD_DELTA_BITS)) - 1)

static uint32_t header_size(const struct page_layout *layout)
{
    return 8 + layout->long_size;
}

struct page_walk page_walk_begin(const struct page_layout *layout, const uint8_t *page, size_t available)
{
    struct page_walk walk = {.at = page, .end = page, .is_damaged = true};
    if (available < header_size(layout))
        return walk;
    /* Only the low half is read, since some kernels sign-extend the flags. */
    uint32_t commit = load_u32(page + 8);
    uint32_t data_end = header_size(layout) + (commit & COMMIT_LENGTH_MASK);
    bool has_count = (commit & COMMIT_HAS_GAP) && (commit & COMMIT_HAS_GAP_COUNT);
    uint32_t extent = data_end + (has_count ? layout->long_size : 0);
    if (extent > available || extent > layout->size)
        return walk;

    walk = (struct page_walk){
        .at = page + header_size(layout), .end = page + data_end, .time = load_u64(page), .extent = extent};
    walk.gap.present = commit & COMMIT_HAS_GAP;
    if (has_count)
        walk.gap.count = layout->long_size == 8 ? load_u64(walk.end) : load_u32(walk.end);
    return walk;
}

static bool stop_walk(struct page_walk *walk, bool is_damaged)
{
    walk->at = walk->end;
    walk->is_damaged = is_damaged;
    return false;
}

bool page_walk_next_slowly(struct page_walk *walk)
{
    while (walk->end - walk->at >= 4) {
        struct cursor cur = {walk->at, walk->end, false};
        uint32_t header = cursor_u32(&cur);
        uint32_t code = header & ((1u << RECORD_CODE_BITS) - 1), delta = header >> RECORD_CODE_BITS;
        if (code == RECORD_PADDING && delta == 0)
            return stop_walk(walk, false);

        uint64_t size = 0;
        if (code == RECORD_TIME_EXTEND || code == RECORD_TIME_STAMP) {
            uint64_t wide = (uint64_t)cursor_u32(&cur) << RECORD_DELTA_BITS | delta;
            walk->time = code == RECORD_TIME_EXTEND ? walk->time + wide : (walk->time & ~WIDE_TIME_MASK) | wide;
        } else {
            bool has_length = code == RECORD_LONG || code == RECORD_PADDING;
            size = has_length ? ((uint64_t)(cursor_u32(&cur) - 4) + 3) & ~UINT64_C(3) : code * 4;
            walk->time += delta;
        }
        bool is_event = code <= RECORD_SHORT_MAX;
        if (cur.failed || size > cursor_left(&cur) || (is_event && size < RECORD_MIN_SIZE))
            return stop_walk(walk, true);
        walk->at = cur.at + size;
        if (is_event) {
            walk->record = cur.at;
            walk->record_size = (uint32_t)size;
            return true;
        }
    }
    return false;
}

/* The limit of a page with no records is 0, which sends its first record down the slow path to set the time. */
void page_builder_start(struct page_builder *builder, const struct page_layout *layout, uint8_t *page)
{
    *builder = (struct page_builder){.layout = *layout, .page = page, .used = header_size(layout)};
}

bool page_builder_has_records(const struct page_builder *builder)
{
    return builder->limit != 0;
}

void page_builder_add_gap(struct page_builder *builder, uint64_t count, uint64_t time)
{
    builder->gap.present = true;
    builder->gap.count += count;
    store_u64(builder->page, time);
}

bool page_builder_add_slowly(struct page_builder *builder, uint64_t time, const uint8_t *record, uint32_t size)
{
    if (time < builder->time)
        time = builder->time;
    bool is_first = !page_builder_has_records(builder), is_long = size > RECORD_SHORT_MAX * 4;
    uint64_t delta = is_first ? 0 : time - builder->time;
    uint32_t limit = builder->layout.size - (builder->gap.count ? builder->layout.long_size : 0);
    uint64_t needed = (delta > DELTA_MASK ? 8u : 0u) + (is_long ? 8u : 4u) + (uint64_t)size;
    if (builder->used + needed > limit || delta > WIDE_TIME_MASK)
        return false;

    uint8_t *at = builder->page + builder->used;
    if (is_first)
        store_u64(builder->page, time);
    if (delta > DELTA_MASK) {
        store_u32(at, (uint32_t)(delta & DELTA_MASK) << RECORD_CODE_BITS | RECORD_TIME_EXTEND);
        store_u32(at + 4, (uint32_t)(delta >> RECORD_DELTA_BITS));
        at += 8;
        delta = 0;
    }
    store_u32(at, (uint32_t)delta << RECORD_CODE_BITS | (is_long ? RECORD_LONG : size / 4));
    if (is_long)
        store_u32(at + 4, size + 4);
    memcpy(at + (is_long ? 8 : 4), record, size);
    builder->used += (uint32_t)needed;
    builder->limit = limit;
    builder->time = time;
    return true;
}

/* Little-endian, so the low bytes serve a 4-byte long too. */
static void store_long(const struct page_builder *builder, uint32_t offset, uint64_t value)
{
    memcpy(builder->page + offset, &value, builder->layout.long_size);
}

uint32_t page_builder_finish(struct page_builder *builder)
{
    uint32_t extent = builder->used;
    uint32_t commit = (extent - header_size(&builder->layout)) | (builder->gap.present ? COMMIT_HAS_GAP : 0);
    if (builder->gap.count) {
        commit |= COMMIT_HAS_GAP_COUNT;
        store_long(builder, extent, builder->gap.count);
        extent += builder->layout.long_size;
    }
    store_long(builder, 8, commit);
    builder->used = header_size(&builder->layout);
    builder->limit = 0;
    builder->gap = (struct page_gap){0};
    return extent;
}
