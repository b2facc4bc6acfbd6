/* page.h: the pages of the kernel's trace buffer: walking their records, and packing records into new ones.
 * A page is a timestamp, a `long` with its length and loss flags, and records that each carry a time delta. */
#pragma once
#include "base/cursor.h"

#define PAGE_MIN_SIZE 256u
#define PAGE_MAX_SIZE (1u << 20)

/* Every record begins with the event's id, flags, the preemption count and the thread's id. */
#define RECORD_MIN_SIZE 8u

enum record_code { RECORD_LONG = 0, RECORD_SHORT_MAX = 28, RECORD_PADDING, RECORD_TIME_EXTEND, RECORD_TIME_STAMP };
#define RECORD_CODE_BITS 5
#define RECORD_DELTA_BITS 27

struct page_layout {
    uint32_t size;
    uint32_t long_size; /* The kernel's: 4 or 8. */
};

/* Events that the kernel overwrote just before a page's first record. */
struct page_gap {
    bool present;
    uint64_t count; /* 0 when the page had no room to say. */
};

struct page_walk {
    const uint8_t *at, *end;
    uint64_t time; /* Of the current record; at first, of the page. */
    const uint8_t *record;
    uint32_t record_size;
    uint32_t extent; /* How many of the page's bytes are in use. */
    struct page_gap gap;
    bool is_damaged;
};

/* `available` may be less than a page. A page that claims more than that is damaged, and has no records. */
struct page_walk page_walk_begin(const struct page_layout *layout, const uint8_t *page, size_t available);
bool page_walk_next_slowly(struct page_walk *walk);

/* Moves on only to a short event's record that directly follows, as nearly all do. */
static inline bool page_walk_next_quickly(struct page_walk *walk)
{
    if (walk->end - walk->at < 4)
        return false;
    uint32_t header = load_u32(walk->at);
    uint32_t size = (header & ((1u << RECORD_CODE_BITS) - 1)) * 4;
    if (size < RECORD_MIN_SIZE || size > RECORD_SHORT_MAX * 4 || size + 4 > (size_t)(walk->end - walk->at))
        return false;
    walk->time += header >> RECORD_CODE_BITS;
    walk->record = walk->at + 4;
    walk->record_size = size;
    walk->at += 4 + size;
    return true;
}

/* Moves to the next event's record. False at the end of the page, or at damage. */
static inline bool page_walk_next(struct page_walk *walk)
{
    return page_walk_next_quickly(walk) || page_walk_next_slowly(walk);
}

static inline uint16_t record_event_id(const uint8_t *record)
{
    return load_u16(record);
}

static inline uint32_t record_tid(const uint8_t *record)
{
    return load_u32(record + 4);
}

/* 0 in a task, 1 in a soft interrupt, 2 in a hard one, 3 in an NMI. A stack has the level of its event. */
#define RECORD_LEVEL_COUNT 4
static inline unsigned record_level(const uint8_t *record)
{
    return record[2] & 0x40 ? 3 : record[2] & 0x08 ? 2 : record[2] & 0x10 ? 1 : 0;
}

struct page_builder {
    struct page_layout layout;
    uint8_t *page; /* The caller's, of layout.size bytes. */
    uint32_t used, limit;
    uint64_t time;
    struct page_gap gap;
};

void page_builder_start(struct page_builder *builder, const struct page_layout *layout, uint8_t *page);
bool page_builder_has_records(const struct page_builder *builder);
/* Says that events are missing before the next record. The page must have no records yet. Gaps add up. */
void page_builder_add_gap(struct page_builder *builder, uint64_t count, uint64_t time);
bool page_builder_add_slowly(struct page_builder *builder, uint64_t time, const uint8_t *record, uint32_t size);
/* Completes the page, returns how many of its bytes are in use, and starts the next one in the same memory. */
uint32_t page_builder_finish(struct page_builder *builder);

/* False when the page is full. `size` is a multiple of 4, and at least RECORD_MIN_SIZE.
 * A time before the last record's is moved up to it. */
static inline bool page_builder_add(struct page_builder *builder, uint64_t time, const uint8_t *record, uint32_t size)
{
    uint64_t delta = time - builder->time;
    if (delta >> RECORD_DELTA_BITS || size > RECORD_SHORT_MAX * 4 || builder->used + 4 + size > builder->limit)
        return page_builder_add_slowly(builder, time, record, size);
    uint8_t *at = builder->page + builder->used;
    store_u32(at, (uint32_t)delta << RECORD_CODE_BITS | size / 4);
    /* By words, since for a bounded memcpy GCC emits a string instruction that costs more than all the rest. */
    for (uint32_t done = 0; done + 8 < size; done += 8)
        store_u64(at + 4 + done, load_u64(record + done));
    store_u64(at + 4 + size - 8, load_u64(record + size - 8));
    builder->used += 4 + size;
    builder->time = time;
    return true;
}
