/* field_types.h: ETW's input types, which manifests spell by name and TraceLogging and TDH by number. */
#pragma once
#include "event/schema.h"

enum etl_in_type {
    ETL_IN_UINT8 = 4,
    ETL_IN_UINT16 = 6,
    ETL_IN_UINT32 = 8,
    ETL_IN_BINARY = 14,
    ETL_IN_POINTER = 16,
    ETL_IN_STRUCT = 24,
    ETL_IN_COUNTED_BINARY = 25,
};

/* The output types that change how a field reads. */
enum etl_out_type { ETL_OUT_PLAIN, ETL_OUT_BOOLEAN, ETL_OUT_PORT, ETL_OUT_IPV4, ETL_OUT_IPV6, ETL_OUT_SOCKADDR };

/* Sets the field's type, size and length. False for a type that is unknown. */
bool etl_set_in_type(struct field *field, unsigned in_type);
/* Call once the length is set. An output type that does not suit the field is ignored. */
void etl_set_out_type(struct field *field, enum etl_out_type out_type);
/* Whether a manifest's `length` means anything for the field. */
bool etl_takes_length(const struct field *field);

/* From a manifest's spelling, with or without its prefix. 0 for one that is unknown. */
unsigned etl_in_type_named(const char *name);
enum etl_out_type etl_out_type_named(const char *name);
/* The spelling that gives this field back. *out_type is NULL when none is needed. */
void etl_spell_types(const struct field *field, const char **in_type, const char **out_type);
