#include "event/schema.h"
#include "base/array.h"
#include "base/text.h"
#include "base/unicode.h"
#include "event/value.h"
#include <stdatomic.h>
#include <stdlib.h>

#define MAX_NAME_SIZE 4096
#define MAX_LABELS 65536

/* A schema is one allocation: itself, then its fields, its labels and its text. */
struct room {
    size_t fields, labels, text;
};

struct arena {
    struct field *fields;
    struct field_label *labels;
    char *text;
};

uint32_t field_element_size(const struct field *field)
{
    switch (field->type) {
    case FIELD_INT:
    case FIELD_UINT:
    case FIELD_BOOL:
    case FIELD_FLOAT:
    case FIELD_POINTER:
        return field->size;
    case FIELD_GUID:
    case FIELD_SYSTEMTIME:
    case FIELD_IPV6:
        return 16;
    case FIELD_FILETIME:
        return 8;
    case FIELD_IPV4:
        return 4;
    case FIELD_PORT:
        return 2;
    case FIELD_UTF8:
    case FIELD_UTF16:
    case FIELD_BYTES:
    case FIELD_SOCKADDR:
        if (field->length.kind != EXTENT_FIXED || field->length.value > INT32_MAX)
            return 0;
        return field->length.value * (field->type == FIELD_UTF16 ? 2 : 1);
    default:
        return 0;
    }
}

static bool size_suits_type(const struct field *field)
{
    bool is_wide = field->size == 4 || field->size == 8;
    if (field->type == FIELD_FLOAT)
        return is_wide;
    if (field->type == FIELD_POINTER)
        return is_wide || field->size == 0;
    return field->type > FIELD_POINTER || is_wide || field->size == 1 || field->size == 2;
}

static bool extent_is_sound(struct extent extent, const struct field *siblings, uint32_t index)
{
    if (extent.kind != EXTENT_FIELD)
        return (unsigned)extent.kind < EXTENT_KIND_COUNT;
    return extent.value < index && siblings[extent.value].count.kind == EXTENT_NONE &&
           (siblings[extent.value].type == FIELD_INT || siblings[extent.value].type == FIELD_UINT);
}

static bool measure_text(const char *text, struct room *room, struct error *err)
{
    size_t size = text ? strlen(text) : 0;
    room->text += size + 1;
    return size <= MAX_NAME_SIZE || error_set(err, CAUSE_DAMAGED, "a name is longer than %d bytes", MAX_NAME_SIZE);
}

static bool measure_fields(const struct field *fields, uint32_t count, int depth, struct room *room, struct error *err)
{
    room->fields += count;
    if (depth > SCHEMA_MAX_DEPTH || room->fields > SCHEMA_MAX_FIELDS)
        return error_set(err, CAUSE_DAMAGED, "it has more than %d fields or %d levels", SCHEMA_MAX_FIELDS,
                         SCHEMA_MAX_DEPTH);
    for (uint32_t i = 0; i < count; i++) {
        const struct field *field = &fields[i];
        room->labels += field->label_count;
        if ((unsigned)field->type >= FIELD_TYPE_COUNT || !size_suits_type(field) || room->labels > MAX_LABELS ||
            (unsigned)field->place >= (depth > 1 ? PLACE_NEXT + 1u : PLACE_COUNT) ||
            !extent_is_sound(field->length, fields, i) || !extent_is_sound(field->count, fields, i))
            return error_set(err, CAUSE_DAMAGED, "field %u has an impossible layout", (unsigned)i + 1);
        if (!measure_text(field->name, room, err))
            return false;
        for (uint32_t label = 0; label < field->label_count; label++)
            if (!measure_text(field->labels[label].text, room, err))
                return false;
        if (field->type == FIELD_STRUCT && !measure_fields(field->members, field->member_count, depth + 1, room, err))
            return false;
    }
    return true;
}

static const char *copy_text(struct arena *arena, const char *text)
{
    size_t size = text ? strlen(text) : 0;
    char *copy = arena->text;
    if (size)
        memcpy(copy, text, size);
    arena->text += size + 1;
    for (size_t valid = 0; (valid += utf8_valid_prefix(copy + valid, size - valid)) < size;)
        copy[valid] = '?';
    return copy;
}

static void remember_source(struct extent extent, struct field *siblings, unsigned *slots_used)
{
    if (extent.kind == EXTENT_FIELD && !siblings[extent.value].remembered_in)
        siblings[extent.value].remembered_in = (uint8_t)(1 + (*slots_used)++ % VALUE_REMEMBERED_SLOTS);
}

static struct field *copy_fields(struct arena *arena, const struct field *originals, uint32_t count)
{
    struct field *fields = arena->fields;
    arena->fields += count;
    unsigned slots_used = 0;
    for (uint32_t i = 0; i < count; i++) {
        struct field *field = &fields[i];
        *field = originals[i];
        field->name = field->name ? copy_text(arena, field->name) : NULL;
        field->offset_is_known = false;
        field->remembered_in = 0;
        remember_source(field->length, fields, &slots_used);
        remember_source(field->count, fields, &slots_used);
        field->labels = arena->labels;
        for (uint32_t label = 0; label < field->label_count; label++) {
            const struct field_label *original = &originals[i].labels[label];
            *arena->labels++ = (struct field_label){original->value, copy_text(arena, original->text)};
        }
        field->member_count = field->type == FIELD_STRUCT ? field->member_count : 0;
        field->members = copy_fields(arena, originals[i].members, field->member_count);
    }
    return fields;
}

/* Slots are shared in turn, so a count must be used before its slot is taken by another. */
static bool counts_stay_remembered(const struct field *fields, uint32_t count)
{
    uint32_t holders[1 + VALUE_REMEMBERED_SLOTS] = {0};
    for (uint32_t i = 0; i < count; i++) {
        const struct extent extents[] = {fields[i].length, fields[i].count};
        for (const struct extent *each = extents; each < extents + COUNT_OF(extents); each++)
            if (each->kind == EXTENT_FIELD && holders[fields[each->value].remembered_in] != each->value)
                return false;
        holders[fields[i].remembered_in] = i;
        if (!counts_stay_remembered(fields[i].members, fields[i].member_count))
            return false;
    }
    return true;
}

static void fix_offsets(struct field *fields, uint32_t count)
{
    uint64_t next = 0;
    bool next_is_known = true;
    for (struct field *field = fields; field < fields + count; field++) {
        if (field->place == PLACE_NEXT)
            field->offset = next_is_known ? (uint32_t)next : 0;
        bool is_placed = field->place != PLACE_NEXT || next_is_known;
        field->offset_is_known = is_placed && field->length.kind != EXTENT_FIELD && field->count.kind != EXTENT_FIELD;
        uint64_t elements = field->count.kind == EXTENT_NONE    ? 1
                            : field->count.kind == EXTENT_FIXED ? field->count.value
                                                                : 0;
        uint64_t size = field->place > PLACE_OFFSET ? 4 : elements * field_element_size(field);
        next = field->offset + size;
        next_is_known = is_placed && size && next <= UINT32_MAX;
    }
}

static bool is_bare_text(const struct field *field)
{
    return field->type == FIELD_UTF16 && field->length.kind == EXTENT_NONE && field->count.kind == EXTENT_NONE;
}

static bool is_list_of_texts(const struct field *list)
{
    for (uint32_t i = 0; i < list->member_count; i++)
        if (!is_bare_text(&list->members[i]) || !list->members[i].name)
            return false;
    return list->member_count && list->count.kind == EXTENT_PREFIX16;
}

static bool flatten(struct field *fields, uint32_t count)
{
    bool is_flat = true;
    for (struct field *field = fields; field < fields + count; field++) {
        bool is_scalar = field->type <= FIELD_PORT && field->count.kind == EXTENT_NONE;
        field->flat_size = is_scalar ? (uint8_t)field_element_size(field) : 0;
        is_flat &= field->place == PLACE_NEXT && field->name &&
                   (field->flat_size || is_bare_text(field) || is_list_of_texts(field));
    }
    return is_flat;
}

struct schema *schema_create(const struct schema *description, struct error *err)
{
    static atomic_uint_fast64_t last_serial;
    struct room room = {0};
    uint32_t field_count = description->is_raw ? 0 : description->field_count;
    if (!measure_text(description->provider, &room, err) || !measure_text(description->name, &room, err) ||
        !measure_fields(description->fields, field_count, 1, &room, err)) {
        error_wrap(err, "the description of %.100s/%.100s", description->provider ? description->provider : "",
                   description->name ? description->name : "");
        return NULL;
    }
    size_t footprint = sizeof(struct schema) + room.fields * sizeof(struct field) +
                       room.labels * sizeof(struct field_label) + room.text;
    struct schema *schema = calloc(1, footprint);
    if (!schema) {
        error_no_memory(err);
        return NULL;
    }
    struct arena arena = {.fields = (struct field *)(schema + 1)};
    arena.labels = (struct field_label *)(arena.fields + room.fields);
    arena.text = (char *)(arena.labels + room.labels);

    struct field *fields = copy_fields(&arena, description->fields, field_count);
    if (!counts_stay_remembered(fields, field_count)) {
        free(schema);
        error_set(err, CAUSE_DAMAGED, "more than %d of an event's fields at once give the size of a later one",
                  VALUE_REMEMBERED_SLOTS);
        return NULL;
    }
    fix_offsets(fields, field_count);
    *schema = *description;
    schema->provider = copy_text(&arena, description->provider);
    schema->name = copy_text(&arena, description->name);
    schema->fields = fields;
    schema->field_count = field_count;
    schema->is_flat = flatten(fields, field_count);
    schema->serial = atomic_fetch_add(&last_serial, 1) + 1;
    schema->footprint = footprint;
    schema->references = 1;
    schema->route = NULL;
    return schema;
}

struct schema *schema_retain(struct schema *schema)
{
    schema->references++;
    return schema;
}

void schema_release(struct schema *schema)
{
    if (schema && --schema->references == 0)
        free(schema);
}

int schema_find_field(const struct schema *schema, const char *name)
{
    for (uint32_t i = 0; i < schema->field_count; i++)
        if (schema->fields[i].name && *schema->fields[i].name == *name && strcmp(schema->fields[i].name, name) == 0)
            return (int)i;
    return -1;
}

bool schema_is_named(const struct schema *schema, const char *pattern)
{
    const char *slash = strchr(pattern, '/');
    if (slash)
        return glob_match_parts(pattern, (size_t)(slash - pattern), schema->provider, strlen(schema->provider)) &&
               glob_match(slash + 1, schema->name);
    if (glob_match(pattern, schema->provider) || glob_match(pattern, schema->name))
        return true;
    char *whole = strchr(pattern, '*') ? text_format("%s/%s", schema->provider, schema->name) : NULL;
    bool matches = whole && glob_match(pattern, whole);
    free(whole);
    return matches;
}
