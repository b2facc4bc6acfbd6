#include "format/samples/events.h"
#include "base/array.h"
#include "base/unicode.h"

/* clang-format off */
#define NUMBER(name_, size_) {.name = (name_), .type = FIELD_UINT, .size = (size_)}
#define ADDRESS(name_) {.name = (name_), .type = FIELD_POINTER, .size = 8}
#define TEXT(name_) {.name = (name_), .type = FIELD_UTF8}
#define TYPE(name_, fields_) \
    {.provider = SAMPLES_PROVIDER, .name = (name_), .id = SCHEMA_NO_ID, .fields = (fields_), \
     .field_count = COUNT_OF(fields_)}

static const struct field cpu[] = {NUMBER("period", 8)};
static const struct field crash[] = {NUMBER("signal", 4)};
static const struct field module[] = {
    ADDRESS("start"), NUMBER("size", 8), ADDRESS("base"), {.name = "system", .type = FIELD_BOOL, .size = 1},
    TEXT("name"), TEXT("build_id")};
static const struct field symbol[] = {ADDRESS("start"), NUMBER("size", 8), TEXT("name")};
/* clang-format on */

struct schema *sample_schema_create(enum sample_type type)
{
    static const struct schema types[SAMPLE_TYPE_COUNT] = {TYPE("sample", cpu), TYPE("crash", crash),
                                                           TYPE("module", module), TYPE("symbol", symbol)};
    return schema_create(&types[type], NULL);
}

void sample_record_append(struct buffer *out, enum sample_type type, const struct event *event)
{
    size_t start = out->size, name_size = event->process ? LESSER(strlen(event->process), UINT8_MAX) : 0;
    buffer_append_u32(out, 0);
    buffer_append_u8(out, (uint8_t)type);
    buffer_append_u8(out, (uint8_t)name_size);
    buffer_append_u16(out, (uint16_t)event->payload_size);
    buffer_append_u64(out, (uint64_t)event->time);
    buffer_append_u32(out, event->pid);
    buffer_append_u32(out, event->tid);
    buffer_append_u32(out, event->cpu);
    buffer_append(out, event->process, name_size);
    buffer_append(out, event->payload, event->payload_size);
    for (size_t i = 0; i < LESSER(event->frame_count, SAMPLES_MAX_FRAMES); i++) {
        uint64_t difference = event->frames[i] - (i ? event->frames[i - 1] : 0);
        uint64_t zigzag = difference << 1 ^ (0 - (difference >> 63));
        for (; zigzag >= 0x80; zigzag >>= 7)
            buffer_append_u8(out, (uint8_t)(zigzag | 0x80));
        buffer_append_u8(out, (uint8_t)zigzag);
    }
    if (!out->failed)
        store_u32(out->data + start, (uint32_t)(out->size - start - sizeof(uint32_t)));
}

static uint64_t take_difference(struct cursor *frames)
{
    uint64_t zigzag = 0;
    uint8_t byte = 0x80;
    for (unsigned shift = 0; shift < 64 && byte >= 0x80; shift += 7) {
        byte = cursor_u8(frames);
        zigzag |= (uint64_t)(byte & 0x7F) << shift;
    }
    return zigzag >> 1 ^ (0 - (zigzag & 1));
}

bool sample_record_take(struct cursor *records, struct sample_record *out)
{
    uint32_t size = cursor_u32(records);
    const uint8_t *bytes = cursor_take(records, size);
    if (!bytes || size > SAMPLES_MAX_RECORD - sizeof size)
        return false;
    struct cursor body = cursor_over(bytes, size);
    struct event *event = &out->event;
    *event = (struct event){.session = SESSION_USER, .pointer_size = 8, .frames = out->frames};
    out->type = cursor_u8(&body);
    size_t name_size = cursor_u8(&body);
    event->payload_size = cursor_u16(&body);
    event->time = (int64_t)(cursor_u64(&body) & INT64_MAX);
    event->pid = cursor_u32(&body);
    event->tid = cursor_u32(&body);
    event->cpu = cursor_u32(&body);
    const char *name = (const char *)cursor_take(&body, name_size);
    event->payload = cursor_take(&body, event->payload_size);
    if (body.failed)
        return false;
    name_size = utf8_valid_prefix(name, name_size);
    memcpy(out->process, name, name_size);
    out->process[name_size] = '\0';
    event->process = name_size ? out->process : NULL;
    for (uint64_t frame = 0; cursor_left(&body) && event->frame_count < SAMPLES_MAX_FRAMES;)
        out->frames[event->frame_count++] = frame += take_difference(&body);
    return !body.failed && !cursor_left(&body);
}
