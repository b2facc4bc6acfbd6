#include "format/etl/type_names.h"
#include "base/cursor.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "event/value.h"
#include "format/clr/layouts.h"
#include "format/etl/saved_lines.h"
#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

#define ENTRY_COST 80 /* The entry itself, its slot in the map and the allocator's share. */
#define MAX_NAMES_OF_AN_ID 8
#define MAX_SCHEMAS 256
#define BYTES_BETWEEN_ID_AND_NAME 17 /* ModuleID, TypeNameID, Flags and CorElementType. */
/* A finalized object's type is described just after the event that needs it. */
#define DESCRIPTION_LAG (100 * MILLISECOND)

/* An id has several names when a pid or an address is used again. */
struct type_name {
    struct type_name *earlier;
    int64_t since;
    char text[];
};

struct sighting {
    uint32_t pid;
    uint64_t id;
    int64_t time;
};

static uint64_t key_of(const struct sighting *type)
{
    return XXH3_64bits_withSeed(&type->id, sizeof type->id, type->pid);
}

static const char *find_name(const struct etl_type_names *names, const struct sighting *type)
{
    const struct type_name *name = id_map_get(&names->types, key_of(type));
    while (name && name->earlier && name->since > type->time &&
           (uint64_t)name->since - (uint64_t)type->time > DESCRIPTION_LAG)
        name = name->earlier;
    return name ? name->text : NULL;
}

static void free_list(void *value)
{
    for (struct type_name *name = value, *earlier; name; name = earlier) {
        earlier = name->earlier;
        free(name);
    }
}

/* Puts a name in its place by time, drops the earliest beyond the limit, and returns the list's new head. */
static struct type_name *insert(struct type_name *list, struct type_name *name)
{
    struct type_name **link = &list;
    while (*link && (*link)->since > name->since)
        link = &(*link)->earlier;
    name->earlier = *link;
    *link = name;
    link = &list;
    for (size_t count = 0; *link && count < MAX_NAMES_OF_AN_ID; count++)
        link = &(*link)->earlier;
    free_list(*link);
    *link = NULL;
    return list;
}

static bool add_name(struct etl_type_names *names, const struct sighting *type, const char *text, struct buffer *lines)
{
    const char *known = find_name(names, type);
    if (!*text || (known && strcmp(known, text) == 0) || names->bytes > ETL_TYPE_NAME_BYTES)
        return true;
    size_t size = strlen(text) + 1;
    struct type_name *name = malloc(sizeof *name + size);
    if (!name)
        return false;
    *name = (struct type_name){NULL, type->time};
    memcpy(name->text, text, size);
    struct type_name *list = id_map_get(&names->types, key_of(type));
    if (insert(list, name) == name && !id_map_put(&names->types, key_of(type), name)) {
        free(name);
        return false;
    }
    names->bytes += ENTRY_COST + size;
    if (lines) {
        buffer_printf(lines, "%" PRIu32 "\t0x%" PRIx64 "\t%" PRId64 "\t", type->pid, type->id, type->time);
        utf8_append_printable(lines, text, size - 1);
        buffer_append_u8(lines, '\n');
    }
    return true;
}

static void read_name(struct cursor *cur, struct buffer *out)
{
    const uint8_t *start = cur->at;
    size_t units = 0;
    while (cursor_u16(cur))
        units++;
    buffer_clear(out);
    utf8_append_from_utf16(out, start, units);
}

bool etl_type_names_learn(struct etl_type_names *names, const struct etl_record *record, struct buffer *lines)
{
    if (record->id != ETL_BULK_TYPE_ID || record->kind != ETL_RECORD_EVENT)
        return true;
    const char *provider = clr_provider_name(&record->provider);
    if (!provider || strcmp(provider, CLR_PROVIDER) != 0)
        return true;
    struct sighting type = {.pid = record->pid, .time = etl_clock_time(record->clock, record->raw_time)};
    struct cursor cur = cursor_over(record->payload.data, record->payload.size);
    uint32_t count = cursor_u32(&cur);
    cursor_u16(&cur); /* ClrInstanceID */
    for (; count > 0; count--) {
        type.id = cursor_u64(&cur);
        cursor_take(&cur, BYTES_BETWEEN_ID_AND_NAME);
        read_name(&cur, &names->scratch);
        cursor_take(&cur, cursor_u32(&cur) * sizeof(uint64_t)); /* TypeParameters */
        if (cur.failed)
            break;
        const char *text = buffer_text(&names->scratch);
        if (names->scratch.failed || !add_name(names, &type, text, lines))
            return false;
    }
    return true;
}

static bool add_line(void *names, const struct etl_saved_line *line)
{
    return add_name(names, &(struct sighting){line->pid, line->numbers[0], (int64_t)line->numbers[1]}, line->name,
                    NULL);
}

bool etl_type_names_load(struct etl_type_names *names, const void *data, size_t size, struct error *err)
{
    static const struct etl_line_form form = {ETL_TYPE_NAMES_HEADER, "a pid, an id, a time and a name", add_line};
    char *text;
    bool ok = etl_saved_lines_read(&form, data, size, names, &text, err);
    free(text);
    return ok;
}

static void release_schema(void *schema)
{
    schema_release(schema);
}

static struct schema *copy_with_type_name(const struct schema *schema)
{
    struct field *fields = calloc(schema->field_count + 1, sizeof *fields);
    if (!fields)
        return NULL;
    memcpy(fields, schema->fields, schema->field_count * sizeof *fields);
    fields[schema->field_count] = (struct field){.name = "TypeName", .type = FIELD_UTF8};
    struct schema description = *schema;
    description.fields = fields;
    description.field_count++;
    struct schema *copy = schema_create(&description, NULL);
    free(fields);
    return copy;
}

static struct schema *named_schema(struct etl_type_names *names, const struct schema *schema)
{
    struct schema *named = id_map_get(&names->schemas, schema->serial);
    if (named)
        return named;
    if (names->schemas.count >= MAX_SCHEMAS)
        id_map_free(&names->schemas, release_schema);
    named = copy_with_type_name(schema);
    if (named && id_map_put(&names->schemas, schema->serial, named))
        return named;
    schema_release(named);
    return NULL;
}

bool etl_type_names_apply(struct etl_type_names *names, struct event *event)
{
    int64_t id;
    size_t size;
    if (!clr_lacks_type_name(event->schema) || !event_integer(event, "TypeID", &id) || !event_measure(event, &size))
        return true;
    const char *name = find_name(names, &(struct sighting){event->pid, (uint64_t)id, event->time});
    if (!name)
        return true;
    struct schema *schema = named_schema(names, event->schema);
    buffer_clear(&names->scratch);
    buffer_append(&names->scratch, event->payload, size);
    buffer_append(&names->scratch, name, strlen(name) + 1);
    if (!schema || names->scratch.failed)
        return false;
    event->schema = schema;
    event->payload = names->scratch.data;
    event->payload_size = (uint32_t)names->scratch.size;
    return true;
}

void etl_type_names_free(struct etl_type_names *names)
{
    id_map_free(&names->types, free_list);
    id_map_free(&names->schemas, release_schema);
    buffer_free(&names->scratch);
    *names = (struct etl_type_names){0};
}
