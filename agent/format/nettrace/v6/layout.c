#include "format/nettrace/v6/layout.h"
#include "base/array.h"
#include "format/clr/layouts.h"
#include "format/nettrace/records.h"
#include <stdlib.h>

#define SMALLEST_FIELD 4 /* A size, an empty name and a type code. */
#define CODE_DECIMAL 15  /* Versions 4 and 5 only. */

enum option {
    OPTION_OPCODE = 1,
    OPTION_KEYWORDS = 3,
    OPTION_MESSAGE = 4,
    OPTION_DESCRIPTION = 5,
    OPTION_KEY_VALUE = 6,
    OPTION_PROVIDER_GUID = 7,
    OPTION_LEVEL = 8,
    OPTION_VERSION = 9,
};

/* `fields` and `stored` are parallel. All three stores are large enough from the start, since they are pointed into. */
struct parser {
    struct buffer names;
    struct field *fields;
    struct v6_field *stored;
    size_t count, capacity;
    bool is_universal, needs_rewriting;
};

struct cursor v6_take_part(struct cursor *cur, uint64_t size)
{
    const uint8_t *data = cursor_take(cur, (size_t)LESSER(size, SIZE_MAX));
    struct cursor part = cursor_over(data, data ? (size_t)size : 0);
    part.failed = !data;
    return part;
}

struct cursor v6_take_string(struct cursor *cur)
{
    return v6_take_part(cur, nettrace_take_varint(cur));
}

static const char *take_name(struct parser *parser, struct cursor *cur)
{
    struct cursor text = v6_take_string(cur);
    size_t start = parser->names.size;
    if (text.failed)
        return "";
    buffer_append(&parser->names, text.at, cursor_left(&text));
    buffer_append_u8(&parser->names, 0);
    return (const char *)parser->names.data + start;
}

static bool take_members(struct parser *parser, struct cursor *cur, size_t index, int depth);

static bool describe_element(struct parser *parser, struct cursor *cur, size_t index, int depth)
{
    struct field *field = &parser->fields[index];
    struct v6_field *stored = &parser->stored[index];
    if (stored->code == V6_OBJECT)
        return take_members(parser, cur, index, depth + 1);
    if (stored->code == V6_VARINT || stored->code == V6_VARUINT) {
        *field = (struct field){.type = stored->code == V6_VARINT ? FIELD_INT : FIELD_UINT, .size = 8};
        parser->needs_rewriting = true;
        return true;
    }
    if (stored->code == V6_UTF8_UNIT)
        *field = (struct field){.type = FIELD_UTF8, .length = {EXTENT_FIXED, 1}};
    else if (stored->code == V6_BOOL8)
        *field = (struct field){.type = FIELD_BOOL, .size = 1};
    else if (stored->code == CODE_DECIMAL || !nettrace_plain_field(stored->code, field))
        return false;
    stored->size = (uint16_t)field_element_size(field);
    return true;
}

static bool is_array(uint8_t code)
{
    return code == V6_ARRAY || code == V6_FIXED_ARRAY || code == V6_REL_LOC || code == V6_DATA_LOC;
}

static bool take_type(struct parser *parser, struct cursor *cur, size_t index, int depth)
{
    struct field *field = &parser->fields[index];
    struct v6_field *stored = &parser->stored[index];
    stored->code = cursor_u8(cur);
    if (is_array(stored->code)) {
        stored->shape = stored->code;
        stored->code = cursor_u8(cur);
    } else if (stored->code == V6_UTF8_UNIT && parser->is_universal) {
        stored->shape = V6_ARRAY; /* These providers declare a whole string so. */
    }
    if (!describe_element(parser, cur, index, depth))
        return false;
    if (stored->shape == V6_FIXED_ARRAY)
        stored->count = cursor_u16(cur);
    parser->needs_rewriting |= stored->shape == V6_REL_LOC || stored->shape == V6_DATA_LOC;
    if (stored->shape)
        *(stored->code == V6_UTF8_UNIT ? &field->length : &field->count) =
            (struct extent){stored->shape == V6_FIXED_ARRAY ? EXTENT_FIXED : EXTENT_PREFIX16, stored->count};
    return !cur->failed;
}

/* Steps over every member, also after one of a type that is not known. */
static bool take_members(struct parser *parser, struct cursor *cur, size_t index, int depth)
{
    uint32_t count = cursor_u16(cur), first = (uint32_t)parser->count;
    bool is_known = depth <= SCHEMA_MAX_DEPTH && count <= parser->capacity - parser->count;
    if (is_known)
        parser->count += count;
    parser->fields[index] =
        (struct field){.type = FIELD_STRUCT, .members = parser->fields + first, .member_count = count};
    parser->stored[index].first_member = first;
    parser->stored[index].member_count = count;
    for (uint32_t i = 0; i < count && !cur->failed; i++) {
        struct cursor member = v6_take_part(cur, cursor_u16(cur));
        const char *name = take_name(parser, &member);
        if ((is_known = is_known && take_type(parser, &member, first + i, depth)))
            parser->fields[first + i].name = name;
    }
    return is_known && !cur->failed;
}

/* An option of an unknown kind has no known size, so it ends the list. */
static bool take_option(struct cursor *options, struct schema *description)
{
    switch (cursor_u8(options)) {
    case OPTION_OPCODE:
        description->opcode = cursor_u8(options);
        return true;
    case OPTION_KEYWORDS:
        description->keywords = cursor_u64(options);
        return true;
    case OPTION_KEY_VALUE:
        v6_take_string(options);
        return !v6_take_string(options).failed;
    case OPTION_MESSAGE:
    case OPTION_DESCRIPTION:
        return !v6_take_string(options).failed;
    case OPTION_PROVIDER_GUID:
        return cursor_take(options, sizeof(struct guid)) != NULL;
    case OPTION_LEVEL:
        description->level = cursor_u8(options);
        return true;
    case OPTION_VERSION:
        description->version = cursor_u8(options);
        return true;
    default:
        return false;
    }
}

static void apply_overrides(const struct v6_overrides *overrides, struct schema *description)
{
    description->keywords = overrides->has_keywords ? overrides->keywords : description->keywords;
    description->opcode = overrides->has_opcode ? overrides->opcode : description->opcode;
    description->level = overrides->has_level ? overrides->level : description->level;
    description->version = overrides->has_version ? overrides->version : description->version;
}

/* A layout that cannot be read leaves the type without fields, so that its events are still shown, as bytes. */
static struct nettrace_type *read_row(struct parser *parser, struct cursor row, const struct v6_overrides *overrides,
                                      struct error *err)
{
    struct schema description = {.provider = take_name(parser, &row)};
    description.id = (int32_t)(nettrace_take_varint(&row) & INT32_MAX);
    description.name = take_name(parser, &row);
    if (row.failed) {
        error_set(err, CAUSE_DAMAGED, "the description of an event type is cut short");
        return NULL;
    }
    parser->is_universal = strcmp(description.provider, NETTRACE_UNIVERSAL_PROVIDER) == 0;
    parser->stored[0].code = V6_OBJECT;
    bool is_known = take_members(parser, &row, 0, 1);
    struct cursor options = v6_take_part(&row, cursor_u16(&row));
    while (take_option(&options, &description))
        continue;
    apply_overrides(overrides, &description);
    if (clr_describe(description.provider, (uint32_t)description.id, description.version, &description) || !is_known)
        parser->needs_rewriting = false;
    else
        nettrace_use_members(&parser->fields[0], &description);
    return nettrace_type_create(description, err);
}

struct nettrace_type *v6_layout_read(struct cursor row, const struct v6_overrides *overrides, struct v6_field **fields,
                                     struct error *err)
{
    size_t size = cursor_left(&row);
    struct parser parser = {.count = 1, .capacity = LESSER(size / SMALLEST_FIELD + 1, SCHEMA_MAX_FIELDS)};
    parser.fields = calloc(parser.capacity, sizeof *parser.fields);
    parser.stored = calloc(parser.capacity, sizeof *parser.stored);
    struct nettrace_type *type = NULL;
    if (parser.fields && parser.stored && buffer_reserve(&parser.names, size))
        type = read_row(&parser, row, overrides, err);
    else
        error_no_memory(err);
    *fields = type && parser.needs_rewriting ? parser.stored : NULL;
    if (*fields)
        type->footprint += parser.capacity * sizeof *parser.stored;
    else
        free(parser.stored);
    free(parser.fields);
    buffer_free(&parser.names);
    return type;
}
