#include "format/etl/record_layout.h"
#include "base/array.h"
#include "base/cursor.h"
#include "format/etl/kernel_layouts.h"

#define SMALLEST_RECORD 8
#define MARKER_TYPED 0xC0
#define MARKER_MESSAGE 0x90

#define KERNEL_HAS_PEBS_INDEX 0x8000
#define KERNEL_COUNTER_BITS 0x0700
#define EVENT_HAS_EXTENDED_ITEMS 0x0001
#define EVENT_IS_TEXT 0x0004
#define EVENT_IS_MESSAGE 0x0008
#define EVENT_IS_CLASSIC 0x0100
#define CHANNEL_TRACELOGGING 11
#define CHANNEL_PROVIDER_TRAITS 12

enum message_flag {
    MESSAGE_SEQUENCE = 0x01,
    MESSAGE_GUID = 0x02,
    MESSAGE_COMPONENT = 0x04,
    MESSAGE_TIME = 0x08 | 0x10,
    MESSAGE_THREAD = 0x20,
    MESSAGE_32_BIT = 0x40,
};

enum family {
    FAMILY_NONE,
    FAMILY_SYSTEM,
    FAMILY_PERFINFO,
    FAMILY_CLASSIC,
    FAMILY_EVENT,
    FAMILY_MESSAGE,
    FAMILY_FAILED
};

struct header_type {
    enum family family;
    uint8_t size, pointer_size;
};

static const struct header_type message_header = {FAMILY_MESSAGE, 8, 8};
static const struct header_type header_types[] = {
    [0x01] = {FAMILY_SYSTEM, 32, 4},   [0x02] = {FAMILY_SYSTEM, 32, 8},
    [0x03] = {FAMILY_SYSTEM, 24, 4},   [0x04] = {FAMILY_SYSTEM, 24, 8}, /* Compact: no CPU times. */
    [0x10] = {FAMILY_PERFINFO, 16, 4}, [0x11] = {FAMILY_PERFINFO, 16, 8},
    [0x0A] = {FAMILY_CLASSIC, 48, 4},  [0x14] = {FAMILY_CLASSIC, 48, 8},
    [0x0B] = {FAMILY_CLASSIC, 72, 4},  [0x15] = {FAMILY_CLASSIC, 72, 8}, /* With instance ids. */
    [0x12] = {FAMILY_EVENT, 80, 4},    [0x13] = {FAMILY_EVENT, 80, 8},
    [0x0D] = {FAMILY_FAILED, 4, 8},
};

static const struct header_type *header_type_of(const uint8_t *data)
{
    if (data[3] == MARKER_MESSAGE)
        return &message_header;
    if (data[3] != MARKER_TYPED || data[2] >= COUNT_OF(header_types) || header_types[data[2]].family == FAMILY_NONE)
        return NULL;
    return &header_types[data[2]];
}

static void read_origin(const uint8_t *header, struct etl_record *out)
{
    out->tid = load_u32(header + 8);
    out->pid = load_u32(header + 12);
    out->raw_time = (int64_t)load_u64(header + 16);
}

static void read_kernel(const uint8_t *header, enum family family, struct cursor *rest, struct etl_record *out)
{
    unsigned first = load_u16(header);
    out->kind = ETL_RECORD_CLASSIC;
    out->version = header[0];
    out->opcode = header[6];
    out->provider = etl_kernel_class(header[7], out->opcode);
    if (family == FAMILY_SYSTEM)
        read_origin(header, out);
    else
        out->raw_time = (int64_t)load_u64(header + 8);
    cursor_take(rest, (first & KERNEL_HAS_PEBS_INDEX ? 8u : 0u) + 8 * ((first & KERNEL_COUNTER_BITS) >> 8));
}

static void read_classic(const uint8_t *header, struct etl_record *out)
{
    out->kind = ETL_RECORD_CLASSIC;
    out->opcode = header[4];
    out->level = header[5];
    out->version = header[6];
    read_origin(header, out);
    memcpy(&out->provider, header + 24, sizeof out->provider);
}

static void read_extended_items(struct cursor *rest, struct etl_record *out)
{
    const size_t item_header_size = 8;
    for (bool more = true; more;) {
        size_t total = cursor_u16(rest);
        uint16_t type = cursor_u16(rest);
        more = cursor_u16(rest) & 1;
        size_t size = cursor_u16(rest);
        const uint8_t *data = cursor_take(rest, total >= item_header_size + size ? total - item_header_size : SIZE_MAX);
        if (!data)
            return;
        etl_record_extend(out, type, data, size);
    }
}

/* Its own size, then at least a NUL-ended name. */
static struct etl_bytes take_metadata(struct cursor *cur)
{
    size_t size = cursor_left(cur) >= 2 ? load_u16(cur->at) : 0;
    const uint8_t *data = cursor_take(cur, size > 2 ? size : SIZE_MAX);
    cur->failed = !data || !memchr(data + 2, 0, size - 2);
    return (struct etl_bytes){data, size};
}

/* Before Windows 10 the kernel had no items for metadata. It begins the payload, and the channel says so. */
static void lift_metadata(struct cursor *payload, struct etl_record *out)
{
    struct cursor cur = *payload;
    struct etl_bytes traits = take_metadata(&cur);
    struct etl_bytes description = out->channel == CHANNEL_TRACELOGGING ? take_metadata(&cur) : (struct etl_bytes){0};
    if (cur.failed)
        return;
    out->traits = traits;
    out->description = description;
    *payload = cur;
}

static void read_event(const uint8_t *header, struct cursor *rest, struct etl_record *out)
{
    unsigned flags = load_u16(header + 4);
    if (flags & (EVENT_IS_CLASSIC | EVENT_IS_MESSAGE))
        out->kind = flags & EVENT_IS_MESSAGE ? ETL_RECORD_MESSAGE : ETL_RECORD_CLASSIC;
    out->is_text = flags & EVENT_IS_TEXT;
    read_origin(header, out);
    memcpy(&out->provider, header + 24, sizeof out->provider);
    out->id = load_u16(header + 40);
    out->version = header[42];
    out->channel = header[43];
    out->level = header[44];
    out->opcode = header[45];
    out->task = load_u16(header + 46);
    out->keywords = load_u64(header + 48);
    memcpy(&out->activity, header + 64, sizeof out->activity);
    if (flags & EVENT_HAS_EXTENDED_ITEMS)
        read_extended_items(rest, out);
    if ((out->channel == CHANNEL_TRACELOGGING || out->channel == CHANNEL_PROVIDER_TRAITS) && !out->traits.size &&
        !out->description.size)
        lift_metadata(rest, out);
}

static void read_message(const uint8_t *header, struct cursor *rest, struct etl_record *out)
{
    unsigned flags = load_u16(header + 6);
    out->kind = ETL_RECORD_MESSAGE;
    out->id = load_u16(header + 4);
    if (flags & MESSAGE_32_BIT)
        out->pointer_size = 4;
    if (flags & MESSAGE_SEQUENCE)
        cursor_u32(rest);
    if (flags & (MESSAGE_GUID | MESSAGE_COMPONENT)) {
        size_t size = flags & MESSAGE_COMPONENT ? 4 : sizeof out->provider;
        const uint8_t *source = cursor_take(rest, size);
        if (source)
            memcpy(&out->provider, source, size);
    }
    if (flags & MESSAGE_TIME)
        out->raw_time = (int64_t)cursor_u64(rest);
    if (flags & MESSAGE_THREAD) {
        out->tid = cursor_u32(rest);
        out->pid = cursor_u32(rest);
    }
}

/* The room of an event whose writer failed, such as by a bad pointer. Nothing in it can be trusted. */
static void read_failed(struct cursor *rest, struct etl_record *out)
{
    out->kind = ETL_RECORD_CLASSIC;
    out->provider = etl_loss_class();
    out->opcode = ETL_OPCODE_LOST_EVENT;
    cursor_take(rest, cursor_left(rest));
}

size_t etl_parse_record(const uint8_t *data, size_t size, int64_t previous_time, struct etl_record *out)
{
    const struct header_type *type = size >= SMALLEST_RECORD ? header_type_of(data) : NULL;
    if (!type)
        return 0;
    bool is_kernel = type->family == FAMILY_SYSTEM || type->family == FAMILY_PERFINFO;
    size_t record_size = load_u16(is_kernel ? data + 4 : data);
    if (record_size < type->size || record_size > size)
        return 0;

    *out = (struct etl_record){
        .raw_time = previous_time, .pid = EVENT_NO_ID, .tid = EVENT_NO_ID, .pointer_size = type->pointer_size};
    struct cursor rest = cursor_over(data + type->size, record_size - type->size);
    if (is_kernel)
        read_kernel(data, type->family, &rest, out);
    else if (type->family == FAMILY_CLASSIC)
        read_classic(data, out);
    else if (type->family == FAMILY_EVENT)
        read_event(data, &rest, out);
    else if (type->family == FAMILY_MESSAGE)
        read_message(data, &rest, out);
    else
        read_failed(&rest, out);
    out->payload = (struct etl_bytes){rest.at, cursor_left(&rest)};
    return rest.failed ? 0 : LESSER((record_size + 7) & ~(size_t)7, size);
}
