#include "event/builder.h"
#include "base/cursor.h"
#include "base/unicode.h"
#include "event/variant.h"
#include <stdlib.h>
#include <xxhash.h>

#define CACHE_BYTES ((size_t)2 << 20)

/* A signature is this, then the provider, the name and each field's name, all NUL-ended. */
struct signature_head {
    int32_t id;
    uint8_t has_guid, is_raw;
    struct guid guid;
};

/* schema_create repairs these names, once for each type. */
static inline void sign(struct event_builder *builder, const char *name)
{
    buffer_append(&builder->signature, name ? name : "", name ? strlen(name) + 1 : 1);
}

static void append_member_name(struct buffer *out, const char *name)
{
    utf8_append_repaired(out, name ? name : "", name ? strlen(name) : 0);
    buffer_append_u8(out, 0);
}

void builder_begin_as(struct event_builder *builder, const struct schema *type)
{
    struct signature_head head;
    memset(&head, 0, sizeof head); /* Its padding is hashed too. */
    head.id = type->id;
    head.is_raw = type->is_raw;
    head.has_guid = type->has_guid;
    if (type->has_guid)
        head.guid = type->guid;
    buffer_clear(&builder->signature);
    buffer_clear(&builder->payload);
    buffer_append(&builder->signature, &head, sizeof head);
    sign(builder, type->provider);
    sign(builder, type->name);
    builder->depth = 0;
    builder->field_count = 0;
    builder->too_deep = false;
}

void builder_begin(struct event_builder *builder, const char *provider, const char *name)
{
    builder_begin_as(builder, &(struct schema){.provider = provider, .name = name, .id = SCHEMA_NO_ID});
}

static inline void start_value(struct event_builder *builder, const char *name, enum variant_tag tag)
{
    if (builder->too_deep)
        return;
    if (!builder->depth) {
        sign(builder, name);
        builder->field_count++;
    } else {
        builder->open[builder->depth - 1].count++;
        if (!builder->open[builder->depth - 1].is_list)
            append_member_name(&builder->payload, name);
    }
    buffer_append_u8(&builder->payload, (uint8_t)tag);
}

void builder_null(struct event_builder *builder, const char *name)
{
    start_value(builder, name, VARIANT_NULL);
}

void builder_bool(struct event_builder *builder, const char *name, bool value)
{
    start_value(builder, name, value ? VARIANT_TRUE : VARIANT_FALSE);
}

void builder_int(struct event_builder *builder, const char *name, int64_t value)
{
    start_value(builder, name, VARIANT_INT);
    buffer_append_u64(&builder->payload, (uint64_t)value);
}

void builder_float(struct event_builder *builder, const char *name, double value)
{
    start_value(builder, name, VARIANT_FLOAT);
    buffer_append(&builder->payload, &value, sizeof value);
}

void builder_text(struct event_builder *builder, const char *name, const char *text)
{
    builder_text_part(builder, name, text, strlen(text));
}

void builder_text_part(struct event_builder *builder, const char *name, const char *text, size_t size)
{
    start_value(builder, name, VARIANT_TEXT);
    buffer_append_u32(&builder->payload, (uint32_t)size);
    buffer_append(&builder->payload, text, size);
}

static void open_nested(struct event_builder *builder, const char *name, bool is_list)
{
    builder->too_deep |= builder->depth == SCHEMA_MAX_DEPTH;
    if (builder->too_deep)
        return;
    start_value(builder, name, is_list ? VARIANT_LIST : VARIANT_MAP);
    builder->open[builder->depth].count_at = builder->payload.size;
    builder->open[builder->depth].count = 0;
    builder->open[builder->depth++].is_list = is_list;
    buffer_append_u32(&builder->payload, 0);
}

void builder_open_list(struct event_builder *builder, const char *name)
{
    open_nested(builder, name, true);
}

void builder_open_map(struct event_builder *builder, const char *name)
{
    open_nested(builder, name, false);
}

void builder_close(struct event_builder *builder)
{
    if (builder->too_deep || !builder->depth)
        return;
    builder->depth--;
    if (!builder->payload.failed)
        store_u32(builder->payload.data + builder->open[builder->depth].count_at, builder->open[builder->depth].count);
}

static void copy_items(struct event_builder *builder, const char *name, const struct value *value)
{
    struct value_walk walk = value->items;
    struct buffer scratch = {0};
    struct value item;
    open_nested(builder, name, value->kind == VALUE_LIST);
    while (value_next(&walk, &name, &scratch, &item))
        builder_value(builder, name, &item);
    builder_close(builder);
    buffer_free(&scratch);
}

void builder_value(struct event_builder *builder, const char *name, const struct value *value)
{
    if (value->kind == VALUE_TEXT && value->is_hex) {
        start_value(builder, name, VARIANT_HEX);
        buffer_append_u64(&builder->payload, value->bits);
    } else if (value->kind == VALUE_TEXT) {
        builder_text_part(builder, name, value->text.data, value->text.size);
    } else if (value->kind == VALUE_INT) {
        builder_int(builder, name, value->integer);
    } else if (value->kind == VALUE_FLOAT) {
        builder_float(builder, name, value->real);
    } else if (value->kind == VALUE_BOOL) {
        builder_bool(builder, name, value->boolean);
    } else if (value->kind == VALUE_NULL) {
        builder_null(builder, name);
    } else {
        copy_items(builder, name, value);
    }
}

void builder_raw(struct event_builder *builder, const void *bytes, size_t size)
{
    buffer_append(&builder->payload, bytes, size);
}

static struct schema *schema_from_signature(const struct event_builder *builder, struct error *err)
{
    struct field *fields = calloc((size_t)builder->field_count + 1, sizeof *fields);
    if (!fields) {
        error_no_memory(err);
        return NULL;
    }
    struct signature_head head;
    memcpy(&head, builder->signature.data, sizeof head);
    struct cursor names = cursor_over(builder->signature.data + sizeof head, builder->signature.size - sizeof head);
    struct schema description = {.id = head.id,
                                 .has_guid = head.has_guid,
                                 .guid = head.guid,
                                 .is_raw = head.is_raw,
                                 .fields = fields,
                                 .field_count = builder->field_count};
    description.provider = cursor_text(&names);
    description.name = cursor_text(&names);
    for (uint32_t i = 0; i < builder->field_count; i++)
        fields[i] = (struct field){.name = cursor_text(&names), .type = FIELD_VARIANT};
    struct schema *schema = schema_create(&description, err);
    free(fields);
    return schema;
}

static void release_schema(void *schema)
{
    schema_release(schema);
}

static struct schema *find_schema(struct event_builder *builder, struct error *err)
{
    uint64_t key = XXH3_64bits(builder->signature.data, builder->signature.size);
    struct schema *schema = id_map_get(&builder->schemas, key);
    if (schema)
        return schema;
    if (builder->schema_bytes > CACHE_BYTES) {
        id_map_free(&builder->schemas, release_schema);
        builder->schema_bytes = 0;
    }
    schema = schema_from_signature(builder, err);
    if (schema && !id_map_put(&builder->schemas, key, schema)) {
        schema_release(schema);
        error_no_memory(err);
        return NULL;
    }
    builder->schema_bytes += schema ? schema->footprint : 0;
    return schema;
}

struct event *builder_finish(struct event_builder *builder, int64_t time, struct error *err)
{
    struct schema *schema = NULL;
    if (builder->signature.failed || builder->payload.failed || builder->payload.size > UINT32_MAX)
        error_no_memory(err);
    else if (builder->too_deep)
        error_set(err, CAUSE_DAMAGED, "fields are nested more than %d levels deep", SCHEMA_MAX_DEPTH);
    else
        schema = find_schema(builder, err);
    builder->event = (struct event){
        .time = time,
        .schema = schema,
        .payload = builder->payload.data,
        .payload_size = (uint32_t)builder->payload.size,
        .pid = EVENT_NO_ID,
        .tid = EVENT_NO_ID,
        .cpu = EVENT_NO_ID,
        .session = SESSION_USER,
        .pointer_size = 8,
    };
    return schema ? &builder->event : NULL;
}

void builder_free(struct event_builder *builder)
{
    buffer_free(&builder->signature);
    buffer_free(&builder->payload);
    id_map_free(&builder->schemas, release_schema);
    *builder = (struct event_builder){0};
}
