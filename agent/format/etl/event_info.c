#include "format/etl/event_info.h"
#include "base/array.h"
#include "base/cursor.h"
#include "base/unicode.h"
#include "format/etl/arena.h"
#include "format/etl/field_types.h"
#include <stdio.h>

/* Offsets in TRACE_EVENT_INFO. Each name is itself an offset, to UTF-16 text. */
enum {
    AT_EVENT_GUID = 16,
    AT_DESCRIPTOR = 32,
    AT_DECODING_SOURCE = 48,
    AT_PROVIDER_NAME = 52,
    AT_TASK_NAME = 68,
    AT_OPCODE_NAME = 72,
    AT_EVENT_NAME = 92,
    AT_PROPERTY_COUNT = 100,
    AT_TOP_LEVEL_COUNT = 104,
    AT_PROPERTIES = 112,
    PROPERTY_SIZE = 24,
};
enum { SOURCE_MANIFEST, SOURCE_MOF };
enum { IS_STRUCT = 0x1, LENGTH_IS_FIELD = 0x2, COUNT_IS_FIELD = 0x4, COUNT_IS_FIXED = 0x20, IS_CUSTOM = 0x80 };

static const enum etl_out_type out_types[] = {
    [13] = ETL_OUT_BOOLEAN, [22] = ETL_OUT_PORT, [23] = ETL_OUT_IPV4, [24] = ETL_OUT_IPV6, [25] = ETL_OUT_SOCKADDR,
};

struct parser {
    struct etl_bytes info;
    uint32_t property_count, fields_made;
    struct etl_arena arena;
};

/* "" when absent; NULL when out of memory. */
static const char *read_name(struct parser *parser, const uint8_t *offset_at)
{
    const size_t longest = 1024;
    size_t start = load_u32(offset_at), units = 0;
    if (start == 0 || start > parser->info.size)
        return "";
    const uint8_t *text = parser->info.data + start;
    size_t most = LESSER((parser->info.size - start) / 2, longest);
    while (units < most && load_u16(text + 2 * units))
        units++;
    while (units && load_u16(text + 2 * (units - 1)) == ' ')
        units--;
    struct buffer name = {0};
    utf8_append_from_utf16(&name, text, units);
    const char *copy = etl_arena_copy(&parser->arena, buffer_text(&name));
    buffer_free(&name);
    return copy;
}

static const struct field *read_fields(struct parser *parser, uint32_t first, uint32_t count, int depth);

/* A property refers to another by its index among all of them, which wraps to an impossible one unless they are
 * siblings. */
static bool read_field(struct parser *parser, const uint8_t *property, uint32_t first, int depth, struct field *field)
{
    uint32_t flags = load_u32(property);
    uint16_t in_type = load_u16(property + 8), out_type = load_u16(property + 10);
    uint16_t count = load_u16(property + 16), length = load_u16(property + 18);
    if (!(field->name = read_name(parser, property + 4)))
        return false;
    if (flags & COUNT_IS_FIELD)
        field->count = (struct extent){EXTENT_FIELD, count - first};
    else if (count > 1 || flags & COUNT_IS_FIXED)
        field->count = (struct extent){EXTENT_FIXED, count};
    if (flags & IS_STRUCT) {
        field->type = FIELD_STRUCT;
        field->member_count = out_type;
        return (field->members = read_fields(parser, in_type, out_type, depth + 1)) != NULL;
    }
    if (!etl_set_in_type(field, flags & IS_CUSTOM ? ETL_IN_COUNTED_BINARY : in_type))
        return false;
    if (etl_takes_length(field) && flags & LENGTH_IS_FIELD)
        field->length = (struct extent){EXTENT_FIELD, length - first};
    else if (etl_takes_length(field) && length)
        field->length = (struct extent){EXTENT_FIXED, length};
    if (out_type < COUNT_OF(out_types))
        etl_set_out_type(field, out_types[out_type]);
    return true;
}

static const struct field *read_fields(struct parser *parser, uint32_t first, uint32_t count, int depth)
{
    if (depth > SCHEMA_MAX_DEPTH || count > SCHEMA_MAX_FIELDS - parser->fields_made ||
        first + count > parser->property_count)
        return NULL;
    parser->fields_made += count;
    struct field *fields = etl_arena_take(&parser->arena, count, sizeof *fields);
    const uint8_t *properties = parser->info.data + AT_PROPERTIES;
    for (uint32_t i = 0; fields && i < count; i++)
        if (!read_field(parser, properties + (size_t)(first + i) * PROPERTY_SIZE, first, depth, &fields[i]))
            return NULL;
    return fields;
}

static void append_word(struct buffer *out, const char *name)
{
    for (; *name; name++)
        if (*name != ' ')
            buffer_append_u8(out, (uint8_t)*name);
}

/* The event's own name if it has one, else TASK/OPCODE as PerfView shows it. */
static bool append_event_name(struct parser *parser, const struct schema *description, bool is_classic,
                              struct buffer *out)
{
    const char *own = is_classic ? "" : read_name(parser, parser->info.data + AT_EVENT_NAME);
    const char *task = read_name(parser, parser->info.data + AT_TASK_NAME);
    const char *opcode = read_name(parser, parser->info.data + AT_OPCODE_NAME);
    if (!own || !task || !opcode)
        return false;
    append_word(out, *own ? own : task);
    if (out->size == 0) {
        buffer_printf(out, "%d", (int)description->id);
    } else if (!*own && *opcode && description->opcode) {
        buffer_append_u8(out, '/');
        append_word(out, strncmp(opcode, "win:", 4) == 0 ? opcode + 4 : opcode);
    }
    return !out->failed;
}

static struct schema *read_schema(struct parser *parser, bool is_classic)
{
    const uint8_t *info = parser->info.data, *descriptor = info + AT_DESCRIPTOR;
    struct schema description = {
        .provider = read_name(parser, info + AT_PROVIDER_NAME),
        .id = is_classic ? descriptor[5] : load_u16(descriptor),
        .has_guid = true,
        .version = descriptor[2],
        .level = descriptor[4],
        .opcode = descriptor[5],
        .keywords = load_u64(descriptor + 8),
        .field_count = load_u32(info + AT_TOP_LEVEL_COUNT),
    };
    memcpy(&description.guid, is_classic ? info + AT_EVENT_GUID : info, sizeof description.guid);
    description.fields = read_fields(parser, 0, description.field_count, 1);
    struct guid_text guid = guid_text(&description.guid);
    if (description.provider && !*description.provider)
        description.provider = guid.text;

    struct buffer name = {0};
    struct schema *schema = NULL;
    if (description.provider && description.fields && append_event_name(parser, &description, is_classic, &name)) {
        description.name = buffer_text(&name);
        schema = schema_create(&description, NULL);
    }
    buffer_free(&name);
    return schema;
}

struct schema *etl_schema_from_event_info(struct etl_bytes info)
{
    if (info.size < AT_PROPERTIES)
        return NULL;
    struct parser parser = {.info = info, .property_count = load_u32(info.data + AT_PROPERTY_COUNT)};
    uint32_t source = load_u32(info.data + AT_DECODING_SOURCE);
    if (source > SOURCE_MOF || parser.property_count > (info.size - AT_PROPERTIES) / PROPERTY_SIZE)
        return NULL;
    struct schema *schema = read_schema(&parser, source == SOURCE_MOF);
    etl_arena_free(&parser.arena);
    return schema;
}
