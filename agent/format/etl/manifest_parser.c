#include "base/array.h"
#include "base/text.h"
#include "format/etl/field_types.h"
#include "format/etl/manifest.h"
#include "format/etl/xml.h"
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

/* What events and fields refer to by name. It is built when it is first needed. */
struct definition {
    const struct xml_element *element;
    bool is_built;
    const void *items; /* A template's fields or a map's labels. NULL when they could not be built. */
    uint32_t count;
};

struct parser {
    struct etl_arena arena;
    struct id_map strings, definitions; /* The document's; the current provider's. */
    size_t footprint;
};

static const struct {
    const char *element, *kind, *key;
} definition_kinds[] = {
    {"template", "template", "tid"}, {"valueMap", "map", "name"},  {"bitMap", "map", "name"},
    {"keyword", "keyword", "name"},  {"opcode", "opcode", "name"}, {"level", "level", "name"},
};

static const char *const standard_levels[] = {"win:LogAlways", "win:Critical",      "win:Error",
                                              "win:Warning",   "win:Informational", "win:Verbose"};
static const char *const standard_opcodes[] = {
    "win:Info",  "win:Start",  "win:Stop",    "win:DC_Start", "win:DC_Stop",         "win:Extension",
    "win:Reply", "win:Resume", "win:Suspend", "win:Send",     [240] = "win:Receive",
};

static uint64_t key_of(const char *kind, const char *name, size_t size)
{
    return XXH3_64bits_withSeed(name, size, XXH3_64bits(kind, strlen(kind)));
}

static struct definition *find_part(const struct parser *parser, const char *kind, const char *name, size_t size)
{
    return id_map_get(&parser->definitions, key_of(kind, name, size));
}

static struct definition *find(const struct parser *parser, const char *kind, const char *name)
{
    return name ? find_part(parser, kind, name, strlen(name)) : NULL;
}

static bool parse_number(const char *text, uint64_t *out)
{
    char *end = NULL;
    if (!text || *text < '0' || *text > '9')
        return false;
    *out = strtoull(text, &end, text[1] == 'x' || text[1] == 'X' ? 16 : 10);
    return *end == '\0';
}

static uint64_t number_of(const struct xml_element *element, const char *attribute)
{
    uint64_t number;
    return parse_number(xml_attribute(element, attribute), &number) ? number : 0;
}

static bool index_strings(struct parser *parser, const struct xml_element *root)
{
    for (const struct xml_element *element = root; element; element = xml_following(element, root)) {
        const char *id = xml_is(element, "string") ? xml_attribute(element, "id") : NULL;
        const char *value = id ? xml_attribute(element, "value") : NULL;
        uint64_t key = value ? XXH3_64bits(id, strlen(id)) : 0;
        if (value && !id_map_get(&parser->strings, key) && !id_map_put(&parser->strings, key, (void *)value))
            return false;
    }
    return true;
}

static bool index_definitions(struct parser *parser, const struct xml_element *provider)
{
    id_map_free(&parser->definitions, NULL);
    for (const struct xml_element *element = provider; element; element = xml_following(element, provider)) {
        for (size_t i = 0; i < COUNT_OF(definition_kinds); i++) {
            const char *name =
                xml_is(element, definition_kinds[i].element) ? xml_attribute(element, definition_kinds[i].key) : NULL;
            if (!name)
                continue;
            struct definition *definition = etl_arena_take(&parser->arena, 1, sizeof *definition);
            if (!definition ||
                !id_map_put(&parser->definitions, key_of(definition_kinds[i].kind, name, strlen(name)), definition))
                return false;
            definition->element = element;
        }
    }
    return true;
}

/* A message is "$(string.ID)". */
static const char *message_of(const struct parser *parser, const struct xml_element *element)
{
    static const char prefix[] = "$(string.";
    const char *message = xml_attribute(element, "message");
    if (!message || !text_starts_with(message, prefix) || !text_ends_with(message, ")"))
        return message;
    const char *id = message + strlen(prefix);
    return id_map_get(&parser->strings, XXH3_64bits(id, strlen(id) - 1));
}

static size_t count_children(const struct xml_element *element)
{
    size_t count = 0;
    for (const struct xml_element *child = element->first_child; child; child = child->next)
        count++;
    return count;
}

static void attach_labels(struct parser *parser, struct definition *map, struct field *field)
{
    const size_t most_labels = 4096;
    if (!map->is_built) {
        size_t capacity = LESSER(count_children(map->element), most_labels);
        struct field_label *labels = etl_arena_take(&parser->arena, capacity, sizeof *labels);
        for (const struct xml_element *entry = map->element->first_child; labels && entry && map->count < capacity;
             entry = entry->next) {
            const char *text = message_of(parser, entry);
            if (text)
                labels[map->count++] = (struct field_label){number_of(entry, "value"), text};
        }
        map->items = labels;
        map->is_built = true;
    }
    field->labels = map->items;
    field->label_count = map->count;
    field->labels_are_bits = xml_is(map->element, "bitMap");
}

/* A count or length is a number, or the name of an earlier field. */
static bool parse_extent(const char *text, const struct field *siblings, uint32_t index, struct extent *out)
{
    uint64_t number;
    if (!text)
        return true;
    if (parse_number(text, &number)) {
        if (number)
            *out = (struct extent){EXTENT_FIXED, (uint32_t)number};
        return number <= UINT16_MAX;
    }
    while (index-- > 0) {
        if (strcmp(siblings[index].name, text) == 0) {
            *out = (struct extent){EXTENT_FIELD, index};
            return true;
        }
    }
    return false;
}

static const struct field *build_fields(struct parser *parser, const struct xml_element *parent, uint32_t *count);

static bool build_field(struct parser *parser, const struct xml_element *element, struct field *fields, uint32_t index)
{
    struct field *field = &fields[index];
    const char *in_type = xml_attribute(element, "inType"), *out_type = xml_attribute(element, "outType");
    if (!(field->name = xml_attribute(element, "name")) ||
        !parse_extent(xml_attribute(element, "count"), fields, index, &field->count))
        return false;
    if (xml_is(element, "struct")) {
        field->type = FIELD_STRUCT;
        return (field->members = build_fields(parser, element, &field->member_count)) != NULL;
    }
    if (!in_type || !etl_set_in_type(field, etl_in_type_named(in_type)) ||
        (etl_takes_length(field) && !parse_extent(xml_attribute(element, "length"), fields, index, &field->length)))
        return false;
    if (out_type)
        etl_set_out_type(field, etl_out_type_named(out_type));
    struct definition *map = find(parser, "map", xml_attribute(element, "map"));
    if (map && field->type <= FIELD_UINT)
        attach_labels(parser, map, field);
    return true;
}

static const struct field *build_fields(struct parser *parser, const struct xml_element *parent, uint32_t *count)
{
    size_t capacity = count_children(parent);
    struct field *fields =
        capacity <= SCHEMA_MAX_FIELDS ? etl_arena_take(&parser->arena, capacity, sizeof *fields) : NULL;
    for (const struct xml_element *child = parent->first_child; fields && child; child = child->next)
        if ((xml_is(child, "data") || xml_is(child, "struct")) && !build_field(parser, child, fields, (*count)++))
            return NULL;
    return fields;
}

static bool attach_template(struct parser *parser, const char *name, struct schema *description)
{
    struct definition *template = find(parser, "template", name);
    if (!template)
        return name == NULL;
    if (!template->is_built)
        template->items = build_fields(parser, template->element, &template->count);
    template->is_built = true;
    description->fields = template->items;
    description->field_count = template->count;
    return template->items != NULL;
}

/* An event's level or opcode: the provider's own, a standard one, or a number. */
static uint8_t named_value(const struct parser *parser, const struct xml_element *event, const char *kind,
                           const char *const *standard, size_t standard_count)
{
    const char *name = xml_attribute(event, kind);
    const struct definition *own = find(parser, kind, name);
    for (size_t i = 0; name && !own && i < standard_count; i++)
        if (standard[i] && strcmp(name, standard[i]) == 0)
            return (uint8_t)i;
    return (uint8_t)(own ? number_of(own->element, "value") : number_of(event, kind));
}

static uint64_t keywords_of(const struct parser *parser, const char *names)
{
    uint64_t mask = 0;
    for (size_t size; names && *(names += strspn(names, " ")); names += size) {
        size = strcspn(names, " ");
        const struct definition *keyword = find_part(parser, "keyword", names, size);
        mask |= keyword ? number_of(keyword->element, "mask") : 0;
    }
    return mask;
}

/* `symbol` is the method's name, which EventPipe gives too. Older runtimes leave it out, and by their convention
 * the method is named after its task and opcode. */
static const char *name_event(const struct xml_element *event, const struct schema *description, char name[256])
{
    const char *symbol = xml_attribute(event, "symbol"), *task = xml_attribute(event, "task");
    const char *own = xml_attribute(event, "name");
    const char *opcode = description->opcode ? xml_attribute(event, "opcode") : NULL;
    if (symbol && *symbol)
        return symbol;
    if (own && *own)
        return own;
    if (opcode && strchr(opcode, ':'))
        opcode = strchr(opcode, ':') + 1;
    if (task)
        snprintf(name, 256, "%s%s", task, opcode && !text_ends_with(task, opcode) ? opcode : "");
    else
        snprintf(name, 256, "%d", (int)description->id);
    return name;
}

static bool is_narrow_enum(const struct field *field)
{
    return field->label_count && field->size < 4;
}

static struct schema *widen_enums(const struct schema *schema)
{
    uint32_t first = 0;
    while (first < schema->field_count && !is_narrow_enum(&schema->fields[first]))
        first++;
    struct field *fields = first < schema->field_count ? malloc(schema->field_count * sizeof *fields) : NULL;
    if (!fields)
        return NULL;
    for (uint32_t i = 0; i < schema->field_count; i++) {
        fields[i] = schema->fields[i];
        fields[i].size = is_narrow_enum(&fields[i]) ? 4 : fields[i].size;
    }
    struct schema description = *schema;
    description.fields = fields;
    struct schema *widened = schema_create(&description, NULL);
    free(fields);
    return widened;
}

static bool add_event(struct parser *parser, const struct xml_element *event, struct etl_manifest *manifest,
                      struct error *err)
{
    const size_t cost_of_a_refusal = 64 << 10;
    uint64_t id;
    char name[256];
    struct schema description = {
        .provider = manifest->provider_name,
        .has_guid = true,
        .guid = manifest->provider,
        .version = (uint8_t)number_of(event, "version"),
        .level = named_value(parser, event, "level", standard_levels, COUNT_OF(standard_levels)),
        .opcode = named_value(parser, event, "opcode", standard_opcodes, COUNT_OF(standard_opcodes)),
        .keywords = keywords_of(parser, xml_attribute(event, "keywords")),
    };
    if (!parse_number(xml_attribute(event, "value"), &id) || id > UINT16_MAX ||
        !attach_template(parser, xml_attribute(event, "template"), &description))
        return true;
    description.id = (int32_t)id;
    description.name = name_event(event, &description, name);

    /* Many events can share one huge template, so the work is counted whether or not its result is kept. */
    struct schema *schema = schema_create(&description, NULL);
    struct schema *widened = schema ? widen_enums(schema) : NULL;
    parser->footprint += schema ? schema->footprint * (widened ? 2 : 1) : cost_of_a_refusal;
    if (schema && !etl_manifest_add(manifest, (struct etl_manifest_event){schema, widened}))
        return error_no_memory(err);
    return true;
}

static bool fill_manifest(struct parser *parser, const struct xml_element *provider, const char *xml, size_t size,
                          struct etl_manifest *manifest, struct error *err)
{
    if (!index_definitions(parser, provider) || !(manifest->xml = text_copy_part(xml, size)))
        return error_no_memory(err);
    manifest->xml_size = size;
    manifest->hash = XXH3_64bits(xml, size);
    manifest->footprint += size;
    parser->footprint += size;
    for (const struct xml_element *element = provider; element; element = xml_following(element, provider)) {
        if (xml_is(element, "event") && !add_event(parser, element, manifest, err))
            return false;
        if (parser->footprint > ETL_MAX_MANIFEST_FOOTPRINT)
            return error_set(err, CAUSE_DAMAGED, "its events need more than the limit of 48 MB");
    }
    return true;
}

static bool add_providers(struct parser *parser, const struct xml_element *root, const char *xml, size_t size,
                          struct etl_manifest **list, struct error *err)
{
    size_t count = 0;
    for (const struct xml_element *element = root; element; element = xml_following(element, root)) {
        const char *name = xml_attribute(element, "name"), *guid_attribute = xml_attribute(element, "guid");
        struct guid guid;
        if (!xml_is(element, "provider") || !name || !guid_attribute || !guid_parse(guid_attribute, &guid))
            continue;
        if (++count > ETL_MAX_MANIFEST_PROVIDERS)
            return error_set(err, CAUSE_DAMAGED, "it is past the limit of %d providers", ETL_MAX_MANIFEST_PROVIDERS);
        struct etl_manifest *manifest = etl_manifest_create(&guid, name);
        if (!manifest)
            return error_no_memory(err);
        manifest->older = *list;
        *list = manifest;
        if (!fill_manifest(parser, element, xml, size, manifest, err))
            return false;
    }
    return count || error_set(err, CAUSE_DAMAGED, "it has no provider with a name and a GUID");
}

struct etl_manifest *etl_manifest_parse(const char *xml, size_t size, struct error *err)
{
    struct parser parser = {0};
    struct etl_manifest *list = NULL;
    const struct xml_element *root = xml_parse(xml, size, &parser.arena, err);
    bool ok = root && (index_strings(&parser, root) || error_no_memory(err)) &&
              add_providers(&parser, root, xml, size, &list, err);
    while (!ok && list) {
        struct etl_manifest *older = list->older;
        etl_manifest_free(list);
        list = older;
    }
    id_map_free(&parser.strings, NULL);
    id_map_free(&parser.definitions, NULL);
    etl_arena_free(&parser.arena);
    return list;
}
