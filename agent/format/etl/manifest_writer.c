#include "base/unicode.h"
#include "format/etl/field_types.h"
#include "format/etl/manifest.h"
#include <inttypes.h>

static void write_attribute(struct buffer *out, const char *name, const char *value)
{
    const char *end = value + strlen(value);
    buffer_printf(out, " %s=\"", name);
    while (value < end) {
        uint32_t character = utf8_next(&value, end);
        if (character < ' ' || character == 0xFFFE || character == 0xFFFF)
            utf8_append_character(out, UNICODE_REPLACEMENT);
        else if (character == '"' || character == '&' || character == '<')
            buffer_printf(out, "&#%" PRIu32 ";", character);
        else
            utf8_append_character(out, character);
    }
    buffer_append_u8(out, '"');
}

static void write_extent(struct buffer *out, const char *name, struct extent extent, const struct field *siblings)
{
    if (extent.kind == EXTENT_FIXED)
        buffer_printf(out, " %s=\"%" PRIu32 "\"", name, extent.value);
    else if (extent.kind == EXTENT_FIELD)
        write_attribute(out, name, siblings[extent.value].name);
}

static void write_fields(struct buffer *out, const struct field *fields, uint32_t count)
{
    for (const struct field *field = fields; field < fields + count; field++) {
        buffer_append_text(out, field->type == FIELD_STRUCT ? " <struct" : " <data");
        write_attribute(out, "name", field->name);
        write_extent(out, "count", field->count, fields);
        if (field->type == FIELD_STRUCT) {
            buffer_append_text(out, ">\n");
            write_fields(out, field->members, field->member_count);
            buffer_append_text(out, " </struct>\n");
            continue;
        }
        const char *in_type, *out_type;
        etl_spell_types(field, &in_type, &out_type);
        buffer_printf(out, " inType=\"win:%s\"", in_type ? in_type : "");
        if (out_type)
            write_attribute(out, "outType", out_type);
        write_extent(out, "length", field->length, fields);
        buffer_append_text(out, "/>\n");
    }
}

static void write_event(struct buffer *out, const struct schema *schema)
{
    buffer_printf(out, "<event value=\"%" PRId32 "\" version=\"%u\" level=\"%u\" opcode=\"%u\"", schema->id,
                  schema->version, schema->level, schema->opcode);
    write_attribute(out, "symbol", schema->name);
    buffer_printf(out, " keywords=\"T%" PRId32 "_%u\" template=\"T%" PRId32 "_%u\"/>\n", schema->id, schema->version,
                  schema->id, schema->version);
}

static void write_keyword(struct buffer *out, const struct schema *schema)
{
    buffer_printf(out, "<keyword name=\"T%" PRId32 "_%u\" mask=\"0x%" PRIx64 "\"/>\n", schema->id, schema->version,
                  schema->keywords);
}

static void write_template(struct buffer *out, const struct schema *schema)
{
    buffer_printf(out, "<template tid=\"T%" PRId32 "_%u\">\n", schema->id, schema->version);
    write_fields(out, schema->fields, schema->field_count);
    buffer_append_text(out, "</template>\n");
}

static void write_section(struct buffer *out, const struct etl_manifest *manifest, const char *name,
                          void (*write_one)(struct buffer *out, const struct schema *schema))
{
    size_t position = 0;
    buffer_printf(out, "<%s>\n", name);
    for (const struct etl_manifest_event *event; (event = id_map_next(&manifest->events, &position, NULL));)
        write_one(out, event->schema);
    buffer_printf(out, "</%s>\n", name);
}

void etl_manifest_write(const struct etl_manifest *manifest, struct buffer *out)
{
    buffer_append_text(out, "<instrumentationManifest xmlns=\"http://schemas.microsoft.com/win/2004/08/events\">\n"
                            "<instrumentation>\n<events>\n<provider");
    write_attribute(out, "name", manifest->provider_name);
    buffer_printf(out, " guid=\"{%s}\">\n", guid_text(&manifest->provider).text);
    write_section(out, manifest, "keywords", write_keyword);
    write_section(out, manifest, "events", write_event);
    write_section(out, manifest, "templates", write_template);
    buffer_append_text(out, "</provider>\n</events>\n</instrumentation>\n</instrumentationManifest>\n");
}
