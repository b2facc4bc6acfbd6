/* Finds where each field lies in a payload. Throughout, a NULL `out` means: only step over it. */
#include "event/value.h"
#include "base/unicode.h"
#include "event/scalar.h"
#include "event/variant.h"

#define UNTIL_THE_END UINT32_MAX
#define MAX_WALK_DEPTH (2 * SCHEMA_MAX_DEPTH + 1)

struct value_finder {
    struct stored_text *next, *end; /* For event_texts. */
    stored_part_visitor *visit;     /* For event_visit. */
    void *context;
    const char *names[MAX_WALK_DEPTH + 1]; /* By depth; NULL for a list's items and for padding. */
};

static bool read_element(struct value_walk *walk, const struct field *field, struct buffer *scratch, struct value *out);
static bool step(struct value_walk *walk, const char **name, struct buffer *scratch, struct value *out);

static size_t bytes_left(const struct value_walk *walk)
{
    return (size_t)(walk->end - walk->at);
}

static const uint8_t *take(struct value_walk *walk, uint64_t size)
{
    if (size > bytes_left(walk))
        return NULL;
    walk->at += size;
    return walk->at - size;
}

static bool take_number(struct value_walk *walk, size_t size, uint64_t *out)
{
    const uint8_t *at = take(walk, size);
    *out = at ? load_unsigned(at, size) : 0;
    return at != NULL;
}

/* For every kind but NONE and REST, which the callers know the meaning of. */
static bool take_extent(struct value_walk *walk, struct extent extent, uint64_t *out)
{
    if (extent.kind == EXTENT_PREFIX16 || extent.kind == EXTENT_PREFIX32)
        return take_number(walk, extent.kind == EXTENT_PREFIX16 ? 2 : 4, out);
    *out =
        extent.kind == EXTENT_FIXED ? extent.value : walk->remembered[walk->siblings[extent.value].remembered_in - 1];
    return true;
}

static const uint8_t *take_terminated(struct value_walk *walk, size_t unit, size_t *size)
{
    size_t left = bytes_left(walk);
    if (left < unit)
        return NULL;
    const uint8_t *nul = unit == 2 ? walk->at + utf16_size_to_nul(walk->at, left) : memchr(walk->at, 0, left);
    *size = nul ? (size_t)(nul - walk->at) : left;
    return take(walk, *size + unit <= left ? *size + unit : left);
}

static const uint8_t *take_sized(struct value_walk *walk, const struct field *field, size_t *size)
{
    size_t unit = field->type == FIELD_UTF16 ? 2 : 1;
    enum extent_kind kind = field->length.kind;
    uint64_t length = bytes_left(walk);
    if (kind == EXTENT_NONE && (field->type == FIELD_UTF8 || field->type == FIELD_UTF16))
        return take_terminated(walk, unit, size);
    if (kind != EXTENT_NONE && kind != EXTENT_REST && !take_extent(walk, field->length, &length))
        return NULL;
    if (kind == EXTENT_FIXED || kind == EXTENT_FIELD)
        length *= unit;
    *size = (size_t)length;
    return take(walk, length);
}

static void find_part(const struct value_walk *walk, const struct field *field, enum field_type type, const uint8_t *at,
                      size_t size)
{
    struct value_finder *finder = walk->finder;
    if (!finder || !at)
        return;
    if (finder->visit) {
        struct stored_part part = {finder->names, (size_t)walk->depth + 1, field, type, at, size, false};
        finder->visit(finder->context, &part);
    } else if ((type == FIELD_UTF8 || type == FIELD_UTF16) && finder->next < finder->end) {
        const char *name = NULL;
        for (size_t depth = (size_t)walk->depth + 1; !name && depth > 0;)
            name = finder->names[--depth];
        *finder->next++ = (struct stored_text){name ? name : "", at, size, type};
    }
}

static void name_parts(const struct value_walk *walk, const char *name, bool is_in_payload)
{
    struct value_finder *finder = walk->finder;
    if (!finder)
        return;
    finder->names[walk->depth] = name;
    if (finder->visit && name && is_in_payload)
        finder->visit(finder->context, &(struct stored_part){finder->names, walk->depth, NULL, FIELD_UTF8,
                                                             (const uint8_t *)name, strlen(name), true});
}

static const uint8_t *take_sid(struct value_walk *walk, bool follows_token, size_t *size)
{
    *size = 0;
    if (follows_token && bytes_left(walk) >= 4 && load_u32(walk->at) == 0)
        return take(walk, 4);
    if ((follows_token && !take(walk, 2u * walk->pointer_size)) || bytes_left(walk) < 8)
        return NULL;
    *size = 8 + 4 * (size_t)walk->at[1];
    return take(walk, *size);
}

/* Steps over a list's or map's content, which begins at walk->at, and gives it as a value. */
static bool read_nested(struct value_walk *walk, const struct field *fields, uint32_t count, bool is_list,
                        struct value *out)
{
    if (walk->depth >= MAX_WALK_DEPTH)
        return false;
    struct value_walk inner = *walk;
    inner.fields = fields;
    inner.siblings = is_list ? walk->siblings : fields;
    inner.index = 0;
    inner.count = count;
    inner.is_list = is_list;
    inner.depth++;
    if (out) {
        out->kind = is_list ? VALUE_LIST : VALUE_MAP;
        out->items = inner;
    }
    uint32_t element_size = is_list && fields ? field_element_size(fields) : 0;
    if (element_size && fields->type > FIELD_POINTER && walk->finder && walk->finder->visit)
        element_size = 0;
    if (element_size) {
        inner.index = count == UNTIL_THE_END ? (uint32_t)(bytes_left(walk) / element_size) : count;
        if (!take(&inner, (uint64_t)inner.index * element_size))
            return false;
        if (fields->type <= FIELD_POINTER)
            find_part(walk, fields, fields->type, walk->at, (size_t)(inner.at - walk->at));
    }
    while (!element_size && inner.index < count && (count != UNTIL_THE_END || bytes_left(&inner))) {
        const uint8_t *before = inner.at;
        const char *name;
        /* Empty items are refused, or a few bytes could claim billions of them. */
        if (!step(&inner, &name, NULL, NULL) || (is_list && inner.at == before))
            return false;
    }
    if (out)
        out->items.count = inner.index;
    walk->at = inner.at;
    return true;
}

static bool read_variant(struct value_walk *walk, struct buffer *scratch, struct value *out)
{
    uint64_t tag, number;
    const uint8_t *at;
    if (!take_number(walk, 1, &tag))
        return false;
    switch (tag) {
    case VARIANT_NULL:
    case VARIANT_FALSE:
    case VARIANT_TRUE:
        if (out) {
            out->kind = tag == VARIANT_NULL ? VALUE_NULL : VALUE_BOOL;
            out->boolean = tag == VARIANT_TRUE;
        }
        return true;
    case VARIANT_INT:
    case VARIANT_FLOAT:
    case VARIANT_HEX:
        at = take(walk, 8);
        find_part(walk, NULL, tag == VARIANT_FLOAT ? FIELD_FLOAT : FIELD_INT, at, 8);
        return at && (!out || scalar_read(tag == VARIANT_INT   ? FIELD_INT
                                          : tag == VARIANT_HEX ? FIELD_POINTER
                                                               : FIELD_FLOAT,
                                          at, 8, scratch, out));
    case VARIANT_TEXT:
        at = take_number(walk, 4, &number) ? take(walk, number) : NULL;
        find_part(walk, NULL, FIELD_UTF8, at, (size_t)number);
        return at && (!out || scalar_from_utf8(at, (size_t)number, scratch, out));
    case VARIANT_LIST:
    case VARIANT_MAP:
        return take_number(walk, 4, &number) && number != UNTIL_THE_END &&
               read_nested(walk, NULL, (uint32_t)number, tag == VARIANT_LIST, out);
    default:
        return false;
    }
}

static bool read_element(struct value_walk *walk, const struct field *field, struct buffer *scratch, struct value *out)
{
    const uint8_t *at;
    size_t size = 0;
    switch (field->type) {
    case FIELD_STRUCT:
        return read_nested(walk, field->members, field->member_count, false, out);
    case FIELD_VARIANT:
        return read_variant(walk, scratch, out);
    case FIELD_UTF8:
    case FIELD_UTF16:
    case FIELD_BYTES:
    case FIELD_SOCKADDR:
        at = take_sized(walk, field, &size);
        break;
    case FIELD_SID:
    case FIELD_TOKEN_SID:
        at = take_sid(walk, field->type == FIELD_TOKEN_SID, &size);
        break;
    default:
        size = field->type == FIELD_POINTER && !field->size ? walk->pointer_size : field_element_size(field);
        at = take(walk, size);
        if (at && field->remembered_in) {
            uint64_t number = load_unsigned(at, size);
            walk->remembered[field->remembered_in - 1] = number < UINT32_MAX ? (uint32_t)number : UINT32_MAX - 1;
        }
    }
    find_part(walk, field, field->type, at, size);
    return at && (!out || scalar_read(field->type, at, size, scratch, out));
}

static bool read_in_place(struct value_walk *walk, const struct field *field, struct buffer *scratch, struct value *out)
{
    if (field->count.kind == EXTENT_NONE)
        return read_element(walk, field, scratch, out);
    uint64_t count = UNTIL_THE_END;
    if (field->count.kind != EXTENT_REST && (!take_extent(walk, field->count, &count) || count == UNTIL_THE_END))
        return false;
    return read_nested(walk, field, (uint32_t)count, true, out);
}

static bool read_field(struct value_walk *walk, const struct field *field, struct buffer *scratch, struct value *out)
{
    size_t payload_size = (size_t)(walk->end - walk->start);
    if (field->place != PLACE_NEXT || field->offset_is_known) {
        if (field->offset > payload_size)
            return false;
        walk->at = walk->start + field->offset;
    }
    if (field->place <= PLACE_OFFSET)
        return read_in_place(walk, field, scratch, out);

    uint64_t location;
    if (!take_number(walk, 4, &location))
        return false;
    uint64_t position = (location & 0xFFFF) + (field->place == PLACE_REL_LOC ? (uint64_t)field->offset + 4 : 0);
    uint64_t size = location >> 16;
    if (position + size > payload_size)
        return false;
    struct value_walk located = *walk;
    located.at = walk->start + position;
    located.end = located.at + size;
    if (!size && field->type == FIELD_UTF8 && field->count.kind == EXTENT_NONE)
        return !out || scalar_from_utf8(located.at, 0, scratch, out);
    return read_in_place(&located, field, scratch, out);
}

static const char *take_member_name(struct value_walk *walk)
{
    const uint8_t *nul = memchr(walk->at, 0, bytes_left(walk));
    size_t size = nul ? (size_t)(nul - walk->at) : 0;
    return nul && utf8_valid_prefix((const char *)walk->at, size) == size ? (const char *)take(walk, size + 1) : NULL;
}

/* One member or item, padding included. */
static bool step(struct value_walk *walk, const char **name, struct buffer *scratch, struct value *out)
{
    const struct field *field = !walk->fields || walk->is_list ? walk->fields : &walk->fields[walk->index];
    walk->index++;
    *name = NULL;
    if (out) {
        out->is_hex = false;
        out->field = field;
    }
    if (!walk->is_list)
        *name = field ? field->name : take_member_name(walk);
    name_parts(walk, *name, !field);
    if (walk->is_list)
        return field ? read_element(walk, field, scratch, out) : read_variant(walk, scratch, out);
    if (!field)
        return *name && read_variant(walk, scratch, out);
    return read_field(walk, field, scratch, field->name ? out : NULL);
}

bool value_next(struct value_walk *walk, const char **name, struct buffer *scratch, struct value *out)
{
    while (walk->index < walk->count) {
        if (!step(walk, name, scratch, out)) {
            walk->index = walk->count;
            return false;
        }
        if (*name || walk->is_list)
            return true;
    }
    return false;
}

struct value_walk event_fields(const struct event *event)
{
    const uint8_t *start = event->payload ? event->payload : (const uint8_t *)"";
    return (struct value_walk){
        .fields = event->schema->fields,
        .siblings = event->schema->fields,
        .start = start,
        .at = start,
        .end = start + event->payload_size,
        .count = event->schema->field_count,
        .pointer_size = event->pointer_size == 4 ? 4 : 8,
    };
}

/* The fields that the agent builds are variants, mostly of text, and rules read the later ones of every span. */
static bool skip_text_variant(struct value_walk *walk)
{
    const struct field *field = &walk->fields[walk->index];
    size_t head = 1 + sizeof(uint32_t), left = bytes_left(walk);
    if (field->type != FIELD_VARIANT || field->place != PLACE_NEXT || field->count.kind != EXTENT_NONE || left < head ||
        *walk->at != VARIANT_TEXT || load_u32(walk->at + 1) > left - head)
        return false;
    walk->at += head + load_u32(walk->at + 1);
    walk->index++;
    return true;
}

/* Puts the walk where the field with this index can be read. */
static bool seek(struct value_walk *walk, uint32_t index)
{
    const char *name;
    if (index >= walk->count)
        return false;
    if (walk->fields[index].offset_is_known)
        walk->index = index;
    while (walk->index < index)
        if (!skip_text_variant(walk) && !step(walk, &name, NULL, NULL))
            return false;
    return walk->fields[index].name != NULL;
}

bool event_field_at(const struct event *event, uint32_t index, struct buffer *scratch, struct value *out)
{
    const char *name;
    struct value_walk walk = event_fields(event);
    return seek(&walk, index) && step(&walk, &name, scratch, out);
}

bool event_field(const struct event *event, const char *name, struct buffer *scratch, struct value *out)
{
    int index = schema_find_field(event->schema, name);
    return index >= 0 && event_field_at(event, (uint32_t)index, scratch, out);
}

static bool take_integer(struct value_walk *walk, const struct field *field, int64_t *out)
{
    uint64_t tag, bits;
    if (field->type == FIELD_VARIANT) {
        if (!take_number(walk, 1, &tag))
            return false;
        bits = tag == VARIANT_TRUE;
        if (tag != VARIANT_TRUE && tag != VARIANT_FALSE &&
            ((tag != VARIANT_INT && tag != VARIANT_HEX) || !take_number(walk, 8, &bits)))
            return false;
        *out = (int64_t)bits;
        return true;
    }
    size_t size = field->size ? field->size : walk->pointer_size;
    const uint8_t *at = field->type <= FIELD_POINTER && field->type != FIELD_FLOAT ? take(walk, size) : NULL;
    if (at)
        *out = field->type == FIELD_INT ? load_signed(at, size) : (int64_t)load_unsigned(at, size);
    return at != NULL;
}

bool event_integer_at(const struct event *event, uint32_t index, int64_t *out)
{
    struct value_walk walk = event_fields(event);
    if (!seek(&walk, index))
        return false;
    const struct field *field = &walk.fields[index];
    if (field->count.kind != EXTENT_NONE || field->place > PLACE_OFFSET)
        return false;
    if (field->offset_is_known) {
        walk.at = walk.start;
        if (!take(&walk, field->offset))
            return false;
    }
    return take_integer(&walk, field, out);
}

bool event_integer(const struct event *event, const char *name, int64_t *out)
{
    int index = schema_find_field(event->schema, name);
    return index >= 0 && event_integer_at(event, (uint32_t)index, out);
}

bool value_member(const struct value *map, const char *name, struct buffer *scratch, struct value *out)
{
    if (map->kind != VALUE_MAP)
        return false;
    const char *found;
    for (struct value_walk walk = map->items, before = walk; value_next(&walk, &found, NULL, NULL); before = walk)
        if (strcmp(found, name) == 0)
            return value_next(&before, &found, scratch, out);
    return false;
}

static bool find_all(const struct event *event, struct value_finder *finder)
{
    const char *name;
    struct value_walk walk = event_fields(event);
    walk.finder = finder;
    while (walk.index < walk.count)
        if (!step(&walk, &name, NULL, NULL))
            return false;
    return true;
}

/* Where an event's texts go; what does not fit is left out. */
struct text_room {
    struct stored_text *next, *end;
};

static inline const uint8_t *skim_text(const struct field *field, const uint8_t *at, const uint8_t *end,
                                       struct text_room *room)
{
    size_t left = (size_t)(end - at), size = utf16_size_to_nul(at, left);
    if (room->next < room->end)
        *room->next++ = (struct stored_text){field->name, at, size, FIELD_UTF16};
    return left < 2 ? NULL : size + 2 <= left ? at + size + 2 : end;
}

/* Nearly every EventSource's schema is flat, and needs no walk, which costs three times as much. Returns the end of the
 * fields, or NULL when they do not fit. */
static inline const uint8_t *skim(const struct event *event, struct text_room *room)
{
    const uint8_t *at = event->payload, *end = at + event->payload_size;
    const struct field *field = event->schema->fields, *last = field + event->schema->field_count;
    for (; at && field < last; field++) {
        size_t left = (size_t)(end - at);
        if (field->flat_size) {
            at = left >= field->flat_size ? at + field->flat_size : NULL;
        } else if (!field->member_count) {
            at = skim_text(field, at, end, room);
        } else {
            uint32_t records = left >= 2 ? load_u16(at) : 0;
            for (at = left >= 2 ? at + 2 : NULL; at && records > 0; records--)
                for (uint32_t i = 0; at && i < field->member_count; i++)
                    at = skim_text(&field->members[i], at, end, room);
        }
    }
    return at;
}

size_t event_texts(const struct event *event, struct stored_text *out, size_t capacity)
{
    struct text_room room = {out, out + capacity};
    if (event->schema->is_flat && event->payload)
        return skim(event, &room) ? (size_t)(room.next - out) : 0;
    struct value_finder finder; /* Its names are many, and each is set before it is read. */
    finder.next = out;
    finder.end = out + capacity;
    finder.visit = NULL;
    return find_all(event, &finder) ? (size_t)(finder.next - out) : 0;
}

bool event_visit(const struct event *event, stored_part_visitor *visit, void *context)
{
    struct value_finder finder;
    finder.visit = visit;
    finder.context = context;
    return find_all(event, &finder);
}

bool stored_text_read(const struct stored_text *text, struct buffer *scratch, struct value *out)
{
    out->is_hex = false;
    out->field = NULL;
    return scalar_read(text->type, text->at, text->size, scratch, out);
}

bool event_measure(const struct event *event, size_t *size)
{
    if (event->schema->is_flat && event->payload) {
        const uint8_t *end = skim(event, &(struct text_room){0});
        *size = end ? (size_t)(end - event->payload) : 0;
        return end != NULL;
    }
    const char *name;
    struct value_walk walk = event_fields(event);
    for (*size = 0; walk.index < walk.count;) {
        if (!step(&walk, &name, NULL, NULL))
            return false;
        if ((size_t)(walk.at - walk.start) > *size)
            *size = (size_t)(walk.at - walk.start);
    }
    return true;
}
