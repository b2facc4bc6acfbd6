#include "format/etl/field_types.h"
#include "base/array.h"
#include <string.h>

static const struct in_type {
    unsigned number;
    const char *name;
    enum field_type type;
    uint8_t size;
    enum extent_kind length;
} in_types[] = {
    {1, "UnicodeString", FIELD_UTF16, 0, EXTENT_NONE},
    {2, "AnsiString", FIELD_UTF8, 0, EXTENT_NONE},
    {3, "Int8", FIELD_INT, 1, EXTENT_NONE},
    {ETL_IN_UINT8, "UInt8", FIELD_UINT, 1, EXTENT_NONE},
    {5, "Int16", FIELD_INT, 2, EXTENT_NONE},
    {ETL_IN_UINT16, "UInt16", FIELD_UINT, 2, EXTENT_NONE},
    {7, "Int32", FIELD_INT, 4, EXTENT_NONE},
    {ETL_IN_UINT32, "UInt32", FIELD_UINT, 4, EXTENT_NONE},
    {9, "Int64", FIELD_INT, 8, EXTENT_NONE},
    {10, "UInt64", FIELD_UINT, 8, EXTENT_NONE},
    {11, "Float", FIELD_FLOAT, 4, EXTENT_NONE},
    {12, "Double", FIELD_FLOAT, 8, EXTENT_NONE},
    {13, "Boolean", FIELD_BOOL, 4, EXTENT_NONE},
    {ETL_IN_BINARY, "Binary", FIELD_BYTES, 0, EXTENT_NONE},
    {15, "GUID", FIELD_GUID, 0, EXTENT_NONE},
    {ETL_IN_POINTER, "Pointer", FIELD_POINTER, 0, EXTENT_NONE},
    {17, "FILETIME", FIELD_FILETIME, 0, EXTENT_NONE},
    {18, "SYSTEMTIME", FIELD_SYSTEMTIME, 0, EXTENT_NONE},
    {19, "SID", FIELD_SID, 0, EXTENT_NONE},
    {20, "HexInt32", FIELD_UINT, 4, EXTENT_NONE},
    {21, "HexInt64", FIELD_UINT, 8, EXTENT_NONE},
    {22, "CountedUnicodeString", FIELD_UTF16, 0, EXTENT_PREFIX16},
    {23, "CountedAnsiString", FIELD_UTF8, 0, EXTENT_PREFIX16},
    {ETL_IN_COUNTED_BINARY, "CountedBinary", FIELD_BYTES, 0, EXTENT_PREFIX16},
    /* Only classic providers have these, and no manifest of Microsoft's spells them. */
    {300, "CountedString", FIELD_UTF16, 0, EXTENT_PREFIX16},
    {301, "CountedAnsiString", FIELD_UTF8, 0, EXTENT_PREFIX16},
    {304, "NonNullTerminatedString", FIELD_UTF16, 0, EXTENT_REST},
    {305, "NonNullTerminatedAnsiString", FIELD_UTF8, 0, EXTENT_REST},
    {306, "UnicodeChar", FIELD_UINT, 2, EXTENT_NONE},
    {307, "AnsiChar", FIELD_UINT, 1, EXTENT_NONE},
    {308, "SizeT", FIELD_POINTER, 0, EXTENT_NONE},
    {309, "HexDump", FIELD_BYTES, 0, EXTENT_PREFIX32},
    {310, "WbemSID", FIELD_TOKEN_SID, 0, EXTENT_NONE},
};

/* Each turns a field of one type and size into another type. */
static const struct out_type {
    const char *name;
    enum field_type from, to;
    uint8_t size;
} out_types[] = {
    [ETL_OUT_BOOLEAN] = {"xs:boolean", FIELD_UINT, FIELD_BOOL, 1},
    [ETL_OUT_PORT] = {"win:Port", FIELD_UINT, FIELD_PORT, 2},
    [ETL_OUT_IPV4] = {"win:IPv4", FIELD_UINT, FIELD_IPV4, 4},
    [ETL_OUT_IPV6] = {"win:IPv6", FIELD_BYTES, FIELD_IPV6, 0},
    [ETL_OUT_SOCKADDR] = {"win:SocketAddress", FIELD_BYTES, FIELD_SOCKADDR, 0},
};

bool etl_set_in_type(struct field *field, unsigned in_type)
{
    for (const struct in_type *known = in_types; known < in_types + COUNT_OF(in_types); known++) {
        if (known->number == in_type) {
            field->type = known->type;
            field->size = known->size;
            field->length.kind = known->length;
            return true;
        }
    }
    return false;
}

void etl_set_out_type(struct field *field, enum etl_out_type out_type)
{
    const struct out_type *change = &out_types[out_type];
    bool is_one_address =
        field->length.kind == EXTENT_NONE || (field->length.kind == EXTENT_FIXED && field->length.value == 16);
    if (change->name && field->type == change->from && field->size == change->size &&
        (out_type != ETL_OUT_IPV6 || is_one_address))
        field->type = change->to;
}

bool etl_takes_length(const struct field *field)
{
    return field->length.kind == EXTENT_NONE &&
           (field->type == FIELD_UTF8 || field->type == FIELD_UTF16 || field->type == FIELD_BYTES);
}

static const char *without_prefix(const char *name)
{
    const char *colon = strchr(name, ':');
    return colon ? colon + 1 : name;
}

unsigned etl_in_type_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(in_types); i++)
        if (strcmp(without_prefix(name), in_types[i].name) == 0)
            return in_types[i].number;
    return 0;
}

enum etl_out_type etl_out_type_named(const char *name)
{
    for (enum etl_out_type type = ETL_OUT_BOOLEAN; type < COUNT_OF(out_types); type++)
        if (strcmp(without_prefix(name), without_prefix(out_types[type].name)) == 0)
            return type;
    return ETL_OUT_PLAIN;
}

void etl_spell_types(const struct field *field, const char **in_type, const char **out_type)
{
    enum field_type type = field->type;
    *in_type = *out_type = NULL;
    for (const struct out_type *change = out_types + 1; change < out_types + COUNT_OF(out_types); change++) {
        if (field->type == change->to && field->size == change->size) {
            type = change->from;
            *out_type = change->name;
        }
    }
    bool length_is_spelt = field->length.kind == EXTENT_FIXED || field->length.kind == EXTENT_FIELD;
    enum extent_kind length = length_is_spelt ? EXTENT_NONE : field->length.kind;
    for (size_t i = 0; i < COUNT_OF(in_types) && !*in_type; i++)
        if (in_types[i].type == type && in_types[i].size == field->size && in_types[i].length == length)
            *in_type = in_types[i].name;
}
