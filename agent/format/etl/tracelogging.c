#include "format/etl/tracelogging.h"
#include "base/array.h"
#include "base/cursor.h"
#include "format/etl/field_types.h"

#define MORE_FOLLOWS 0x80u
#define SMALLEST_FIELD 2 /* An empty name and a type. */

enum { IN_TYPE_BITS = 0x1F, SHAPE_BITS = 0x60, SHAPE_FIXED_ARRAY = 0x20, SHAPE_ARRAY = 0x40, SHAPE_CUSTOM = 0x60 };
enum { OUT_STRING = 2, OUT_BOOLEAN = 3, OUT_PORT = 7, OUT_IPV4 = 8, OUT_IPV6 = 9, OUT_SOCKADDR = 10 };

static const enum etl_out_type out_types[] = {
    [OUT_BOOLEAN] = ETL_OUT_BOOLEAN, [OUT_PORT] = ETL_OUT_PORT,         [OUT_IPV4] = ETL_OUT_IPV4,
    [OUT_IPV6] = ETL_OUT_IPV6,       [OUT_SOCKADDR] = ETL_OUT_SOCKADDR,
};

struct field_list {
    struct field *items;
    uint32_t count;
};

/* Both kinds of metadata begin with their own size. */
static struct cursor open_metadata(struct etl_bytes bytes)
{
    size_t size = bytes.size >= 2 ? LESSER(load_u16(bytes.data), bytes.size) : 0;
    struct cursor cur = cursor_over(bytes.data, size);
    cursor_u16(&cur);
    return cur;
}

const char *etl_traits_name(const struct etl_record *record)
{
    struct cursor cur = open_metadata(record->traits);
    const char *name = cursor_text(&cur);
    return *name ? name : NULL;
}

static void skip_tags(struct cursor *cur)
{
    while (cursor_u8(cur) & MORE_FOLLOWS)
        continue;
}

/* An array of characters reads better as text. */
static void join_characters(struct field_list *list, struct field *field)
{
    if (field->type != FIELD_UINT || field->size > 2 || field->count.kind == EXTENT_NONE)
        return;
    struct extent length = field->count;
    if (length.kind == EXTENT_PREFIX16) { /* It counts characters, where a length's prefix would count bytes. */
        length = (struct extent){EXTENT_FIELD, list->count};
        list->items[list->count++] = (struct field){.type = FIELD_UINT, .size = 2};
    }
    *field = (struct field){.name = field->name, .type = field->size == 2 ? FIELD_UTF16 : FIELD_UTF8, .length = length};
}

static bool add_value(struct field_list *list, struct field field, unsigned in_type, unsigned out_type)
{
    if (!etl_set_in_type(&field, in_type == ETL_IN_BINARY ? ETL_IN_COUNTED_BINARY : in_type))
        return false;
    if (field.type == FIELD_BYTES && out_type == OUT_IPV6 && field.count.kind == EXTENT_NONE) {
        list->items[list->count++] = (struct field){.type = FIELD_UINT, .size = 2};
        field.length.kind = EXTENT_NONE;
    }
    if (out_type == OUT_STRING)
        join_characters(list, &field);
    else if (out_type < COUNT_OF(out_types))
        etl_set_out_type(&field, out_types[out_type]);
    list->items[list->count++] = field;
    return true;
}

/* A field may need a second one, to step over a length. */
static bool make_list(struct etl_arena *arena, size_t fields, struct field_list *list)
{
    *list = (struct field_list){etl_arena_take(arena, 2 * fields, sizeof *list->items), 0};
    return list->items != NULL;
}

static bool add_field(struct cursor *cur, struct etl_arena *arena, int depth, struct field_list *list)
{
    struct field field = {.name = cursor_text(cur)};
    unsigned in = cursor_u8(cur), out = in & MORE_FOLLOWS ? cursor_u8(cur) : 0;
    if (out & MORE_FOLLOWS)
        skip_tags(cur);
    out &= ~MORE_FOLLOWS;
    if ((in & SHAPE_BITS) == SHAPE_CUSTOM)
        return cursor_take(cur, cursor_u16(cur)) && add_value(list, field, ETL_IN_COUNTED_BINARY, 0);
    if (in & SHAPE_FIXED_ARRAY)
        field.count = (struct extent){EXTENT_FIXED, cursor_u16(cur)};
    else if (in & SHAPE_ARRAY)
        field.count.kind = EXTENT_PREFIX16;
    if (cur->failed)
        return false;
    if ((in & IN_TYPE_BITS) != ETL_IN_STRUCT)
        return add_value(list, field, in & IN_TYPE_BITS, out);

    struct field_list members;
    if (depth == SCHEMA_MAX_DEPTH || !make_list(arena, out, &members))
        return false;
    for (unsigned i = 0; i < out; i++)
        if (!add_field(cur, arena, depth + 1, &members))
            return false;
    field.type = FIELD_STRUCT;
    field.members = members.items;
    field.member_count = members.count;
    list->items[list->count++] = field;
    return true;
}

bool etl_describe_tracelogging(const struct etl_record *record, struct etl_arena *arena, struct schema *description)
{
    struct cursor cur = open_metadata(record->description);
    skip_tags(&cur);
    const char *name = cursor_text(&cur);
    size_t most = LESSER(cursor_left(&cur) / SMALLEST_FIELD, SCHEMA_MAX_FIELDS);
    struct field_list fields;
    if (cur.failed || !make_list(arena, most, &fields))
        return false;
    for (size_t i = 0; cursor_left(&cur); i++)
        if (i == most || !add_field(&cur, arena, 1, &fields))
            return false;
    description->name = name;
    description->fields = fields.items;
    description->field_count = fields.count;
    return true;
}
