#include "format/nettrace/v6/tables.h"
#include "base/units.h"
#include "event/event.h"
#include "format/nettrace/records.h"
#include <stdlib.h>
#include <xxhash.h>

#define MAX_FOOTPRINT (64 * MEGABYTE)
#define ROW_BOOKKEEPING 48
#define LAST_LABEL 0x80

enum { THREAD_NAME = 1, THREAD_PID, THREAD_TID, THREAD_KEY_VALUE };
enum label {
    LABEL_ACTIVITY = 1,
    LABEL_RELATED,
    LABEL_TRACE_ID,
    LABEL_SPAN_ID,
    LABEL_TEXT,
    LABEL_NUMBER,
    LABEL_OPCODE,
    LABEL_KEYWORDS,
    LABEL_LEVEL,
    LABEL_VERSION,
};

/* Room for a row, in place of any earlier one of that number. */
static void *add_row(struct v6_table *table, uint64_t index, size_t size, struct error *err)
{
    if ((table->footprint += ROW_BOOKKEEPING + size) > MAX_FOOTPRINT) {
        error_set(err, CAUSE_DAMAGED, "its metadata, threads or labels take more than %s",
                  size_text(MAX_FOOTPRINT).text);
        return NULL;
    }
    void *replaced = id_map_get(&table->rows, index), *row = malloc(size);
    if (!row || !id_map_put(&table->rows, index, row)) {
        free(row);
        error_no_memory(err);
        return NULL;
    }
    free(replaced);
    return row;
}

bool v6_read_metadata(struct v6_table *table, struct cursor block, struct error *err)
{
    cursor_take(&block, cursor_u16(&block));
    while (cursor_left(&block)) {
        struct cursor row = v6_take_part(&block, cursor_u16(&block));
        uint64_t id = nettrace_take_varint(&row);
        if ((block.failed = row.failed))
            break;
        size_t size = cursor_left(&row);
        struct v6_metadata *metadata = add_row(table, id, sizeof *metadata + size, err);
        if (!metadata)
            return false;
        *metadata = (struct v6_metadata){XXH3_64bits(row.at, size), size};
        memcpy(metadata->row, row.at, size);
    }
    return !block.failed || error_set(err, CAUSE_DAMAGED, "a metadata block is garbled");
}

struct cursor v6_take_value(struct v6_text_visitor *visitor, struct cursor key, struct cursor *cur)
{
    struct cursor value = v6_take_string(cur);
    if (visitor && !value.failed)
        visitor->visit(visitor, key, value);
    return value;
}

/* An entry of an unknown kind has no known size, so it ends the row. */
static bool take_thread_entry(struct v6_text_visitor *visitor, struct cursor *row, struct v6_thread *thread)
{
    uint8_t kind = cursor_u8(row);
    if (kind == THREAD_PID || kind == THREAD_TID)
        *(kind == THREAD_PID ? &thread->pid : &thread->tid) = (uint32_t)nettrace_take_varint(row);
    if (kind == THREAD_NAME || kind == THREAD_KEY_VALUE)
        v6_take_value(visitor, kind == THREAD_NAME ? cursor_over(NULL, 0) : v6_take_string(row), row);
    return kind >= THREAD_NAME && kind <= THREAD_KEY_VALUE;
}

bool v6_read_threads(struct v6_table *table, struct cursor block, uint32_t default_pid, struct error *err)
{
    while (cursor_left(&block)) {
        struct cursor row = v6_take_part(&block, cursor_u16(&block));
        uint64_t index = nettrace_take_varint(&row);
        struct v6_thread thread = {default_pid, EVENT_NO_ID};
        while (cursor_left(&row) && take_thread_entry(table->visitor, &row, &thread))
            continue;
        if (row.failed)
            return error_set(err, CAUSE_DAMAGED, "a block of threads is garbled");
        struct v6_thread *kept = add_row(table, index, sizeof thread, err);
        if (!kept)
            return false;
        *kept = thread;
    }
    return true;
}

static bool take_label(struct v6_text_visitor *visitor, struct cursor *block, enum label kind, struct v6_labels *labels)
{
    struct v6_overrides *overrides = &labels->overrides;
    switch (kind) {
    case LABEL_ACTIVITY:
    case LABEL_RELATED:
        nettrace_take_guid(block, kind == LABEL_ACTIVITY ? &labels->activity : &labels->related);
        return true;
    case LABEL_TRACE_ID:
    case LABEL_SPAN_ID:
        return cursor_take(block, kind == LABEL_TRACE_ID ? 16 : 8) != NULL;
    case LABEL_TEXT:
        return !v6_take_value(visitor, v6_take_string(block), block).failed;
    case LABEL_NUMBER:
        v6_take_string(block);
        nettrace_take_varint(block);
        return true;
    case LABEL_OPCODE:
        overrides->opcode = cursor_u8(block);
        return overrides->has_opcode = true;
    case LABEL_KEYWORDS:
        overrides->keywords = cursor_u64(block);
        return overrides->has_keywords = true;
    case LABEL_LEVEL:
        overrides->level = cursor_u8(block);
        return overrides->has_level = true;
    case LABEL_VERSION:
        overrides->version = cursor_u8(block);
        return overrides->has_version = true;
    default:
        return false;
    }
}

static bool take_list(struct v6_text_visitor *visitor, struct cursor *block, struct v6_labels *labels)
{
    for (uint8_t kind = 0; !(kind & LAST_LABEL);) {
        kind = cursor_u8(block);
        if (!take_label(visitor, block, (enum label)(kind & ~LAST_LABEL), labels))
            return false;
    }
    return !block->failed;
}

bool v6_read_labels(struct v6_table *table, struct cursor block, struct error *err)
{
    static const struct v6_labels none;
    uint32_t index = cursor_u32(&block);
    for (uint32_t left = cursor_u32(&block); left > 0; left--, index++) {
        struct v6_labels labels = none;
        if (!take_list(table->visitor, &block, &labels))
            return error_set(err, CAUSE_DAMAGED, "a block of labels is garbled, or has one of an unknown kind");
        if (memcmp(&labels, &none, sizeof none) == 0)
            continue;
        struct v6_labels *kept = add_row(table, index, sizeof labels, err);
        if (!kept)
            return false;
        *kept = labels;
    }
    return true;
}

void v6_forget_thread(struct v6_table *table, uint64_t index)
{
    struct v6_thread *thread = id_map_remove(&table->rows, index);
    if (thread)
        table->footprint -= ROW_BOOKKEEPING + sizeof *thread;
    free(thread);
}

void v6_table_clear(struct v6_table *table)
{
    id_map_free(&table->rows, free);
    table->footprint = 0;
}
