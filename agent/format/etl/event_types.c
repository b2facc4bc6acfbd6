#include "format/etl/event_types.h"
#include "base/text.h"
#include "format/clr/layouts.h"
#include "format/etl/manifest_cache.h"
#include "format/etl/manifest_chunks.h"
#include "format/etl/tracelogging.h"
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#define MAX_PROVIDER_NAME 256

uint32_t etl_record_id(const struct etl_record *record)
{
    return record->kind == ETL_RECORD_CLASSIC ? record->opcode : record->id;
}

static uint64_t type_key(const struct etl_record *record)
{
    struct {
        struct guid provider;
        uint64_t keywords;
        uint16_t id;
        uint8_t kind, version, level, opcode, pointer_size, form;
    } header = {
        record->provider,      record->keywords,     record->id,
        (uint8_t)record->kind, record->version,      record->level,
        record->opcode,        record->pointer_size, (uint8_t)(record->is_text + 2 * etl_is_manifest_chunk(record))};
    uint64_t key = XXH3_64bits(&header, sizeof header);
    if (record->description.size)
        key = XXH3_64bits_withSeed(record->description.data, record->description.size, key);
    return record->traits.size ? XXH3_64bits_withSeed(record->traits.data, record->traits.size, key) : key;
}

static void free_type(void *value)
{
    schema_release(((struct etl_type *)value)->schema);
    free(value);
}

static void forget_types(struct etl_types *types)
{
    id_map_free(&types->types, free_type);
    types->bytes = 0;
}

static bool describe_kernel(const struct etl_record *record, const struct etl_kernel_class *class,
                            struct etl_arena *arena, struct schema *description, struct etl_type *type)
{
    const struct etl_kernel_layout *layout = etl_find_kernel_layout(class, record->opcode, record->version);
    description->provider = class->provider;
    type->session = SESSION_KERNEL;
    return layout && etl_kernel_describe(layout, record->pointer_size, arena, description, &type->kernel);
}

static bool describe_user(const struct etl_record *record, struct etl_arena *arena, struct schema *description)
{
    static const struct field text = {.name = "Message", .type = FIELD_UTF16};
    if (etl_is_manifest_chunk(record)) {
        etl_describe_manifest_chunk(description);
        return true;
    }
    if (record->description.size)
        return etl_describe_tracelogging(record, arena, description);
    if (record->is_text) {
        description->name = "EventWriteString";
        description->fields = &text;
        description->field_count = 1;
        return true;
    }
    const char *runtime = record->kind == ETL_RECORD_EVENT ? clr_provider_name(&record->provider) : NULL;
    return runtime && clr_describe(runtime, record->id, record->version, description);
}

static const char *provider_name(const struct etl_types *types, const struct etl_record *record)
{
    const char *name = clr_provider_name(&record->provider);
    if (!name)
        name = etl_traits_name(record);
    if (!name || strlen(name) >= MAX_PROVIDER_NAME)
        name = id_map_get(&types->provider_names, etl_provider_key(&record->provider));
    return name;
}

static void name_by_id(const struct etl_record *record, const struct etl_kernel_class *class, char name[64])
{
    if (!class)
        snprintf(name, 64, "%u", (unsigned)etl_record_id(record));
    else if (class->name)
        snprintf(name, 64, "%s/%u", class->name, record->opcode);
    else
        snprintf(name, 64, "Group%u/%u", record->provider.bytes[0], record->opcode);
}

static bool make_schema(const struct etl_types *types, const struct etl_record *record, struct etl_type *type)
{
    const struct etl_kernel_class *class =
        record->kind == ETL_RECORD_CLASSIC ? etl_find_kernel_class(&record->provider) : NULL;
    struct guid_text guid = guid_text(&record->provider);
    const char *provider = provider_name(types, record);
    struct schema description = {
        .provider = provider ? provider : guid.text,
        .id = (int32_t)etl_record_id(record),
        .has_guid = true,
        .guid = record->provider,
        .version = record->version,
        .level = record->level,
        .opcode = record->opcode,
        .keywords = record->keywords,
    };
    struct etl_arena arena = {0};
    if (class ? describe_kernel(record, class, &arena, &description, type)
              : describe_user(record, &arena, &description))
        type->schema = schema_create(&description, NULL);
    etl_arena_free(&arena);
    if (type->schema)
        return true;

    char name[64];
    name_by_id(record, class, name);
    description.name = name;
    description.is_raw = true;
    type->kernel.layout = NULL;
    return (type->schema = schema_create(&description, NULL)) != NULL;
}

struct etl_type *etl_types_get(struct etl_types *types, const struct etl_record *record)
{
    uint64_t key = type_key(record);
    struct etl_type *type = id_map_get(&types->types, key);
    if (type)
        return type;
    if (types->bytes > ETL_TYPE_CACHE_BYTES)
        forget_types(types);
    if (!(type = calloc(1, sizeof *type)))
        return NULL;
    type->session = SESSION_USER;
    if (!make_schema(types, record, type) || !id_map_put(&types->types, key, type)) {
        free_type(type);
        return NULL;
    }
    types->bytes += sizeof *type + type->schema->footprint;
    return type;
}

bool etl_types_name_provider(struct etl_types *types, const struct guid *provider, const char *name)
{
    char short_name[MAX_PROVIDER_NAME];
    text_put(short_name, sizeof short_name, name);
    uint64_t key = etl_provider_key(provider);
    char *previous = id_map_get(&types->provider_names, key);
    if (previous ? strcmp(previous, short_name) == 0 : types->provider_names.count >= ETL_MAX_PROVIDER_NAMES)
        return true;
    char *copy = text_copy(short_name);
    if (!copy || !id_map_put(&types->provider_names, key, copy)) {
        free(copy);
        return false;
    }
    free(previous);
    forget_types(types);
    return true;
}

void etl_types_free(struct etl_types *types)
{
    forget_types(types);
    id_map_free(&types->provider_names, free);
}
