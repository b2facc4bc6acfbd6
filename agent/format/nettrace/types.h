/* types.h: event types, from the payloads of a metadata block. */
#pragma once
#include "base/buffer.h"
#include "event/schema.h"

/* A type of this provider has no events: its name is that of the process, which the format has no place for. */
#define NETTRACE_PROCESS_NAME_PROVIDER "flightrec-process"
/* Describes the processes of a whole machine, in version 6. */
#define NETTRACE_UNIVERSAL_PROVIDER "Universal.System"

struct nettrace_type {
    uint32_t id;
    struct schema *schema;
    struct schema *alternative; /* With one-byte bools, while the metadata leaves that open; else NULL. */
    struct schema *undecoded;   /* For a payload that does not fit the description; NULL where that is not checked. */
    uint32_t sure_size;         /* Of a payload that needs no check, since every field has one size; or 0. */
    bool is_rundown, names_the_process, names_code;
    uint8_t undecided; /* Payloads that did not tell the two apart. */
    /* For a caller that writes the events out again. */
    uint32_t written_as;
    uint8_t role;
    bool is_refused;

    size_t footprint;
    size_t description_size;
    uint8_t description[]; /* The metadata, less its id. */
};

struct nettrace_type *nettrace_type_read(const uint8_t *metadata, size_t size, struct error *err);
/* From a description in which an empty name stands for none. The type has no id yet, and keeps no metadata. */
struct nettrace_type *nettrace_type_create(struct schema description, struct error *err);
void nettrace_type_free(void *type);

/* For the type codes of single values that all versions share. False for any other. */
bool nettrace_plain_field(uint32_t code, struct field *out);
/* Gives the description the members of the object that holds an event's fields. */
void nettrace_use_members(const struct field *object, struct schema *description);

struct schema *nettrace_type_choose(struct nettrace_type *type, const uint8_t *payload, uint32_t size);

/* The schema that fits this payload, which is raw when none does. The type keeps the reference. */
static inline struct schema *nettrace_type_schema(struct nettrace_type *type, const uint8_t *payload, uint32_t size)
{
    return type->undecoded && (size != type->sure_size || !size) ? nettrace_type_choose(type, payload, size)
                                                                 : type->schema;
}

/* Appends the metadata of a type that has no fields. */
void nettrace_type_describe(struct buffer *out, uint32_t id, const char *provider, const char *name);
