/* schema.h: an event type's name and payload layout. Every format describes its payloads this way, so one
 * decoder (value.h) reads them all, lazily, in the agent and in the workers. */
#pragma once
#include "base/error.h"
#include "base/guid.h"
#include <stddef.h>

#define SCHEMA_MAX_DEPTH 16
#define SCHEMA_MAX_FIELDS 4096 /* Nested ones included. */
#define SCHEMA_NO_ID (-1)

enum field_type {
    /* Scalars of `size` bytes. */
    FIELD_INT,
    FIELD_UINT,
    FIELD_BOOL,
    FIELD_FLOAT,
    FIELD_POINTER, /* A size of 0 means the event's pointer_size. Reads as hex text. */
    /* Fixed sizes; all but the port read as text. */
    FIELD_GUID,
    FIELD_FILETIME,
    FIELD_SYSTEMTIME,
    FIELD_IPV4,
    FIELD_IPV6,
    FIELD_PORT, /* A big-endian u16. */
    /* Sized by `length`. Text ends early at a NUL. */
    FIELD_UTF8,
    FIELD_UTF16,
    FIELD_BYTES, /* Reads as hex text. */
    FIELD_SOCKADDR,
    /* Sized by their content. */
    FIELD_SID,
    FIELD_TOKEN_SID, /* Four zero bytes, or two pointers and then a SID. */
    FIELD_STRUCT,
    FIELD_VARIANT, /* A tag and a value, as builder.h writes them. */
    FIELD_TYPE_COUNT
};

/* How many: elements for a `count`; bytes or UTF-16 units for a `length`. */
enum extent_kind {
    EXTENT_NONE,     /* As a count: not an array. As a length: up to a NUL, or the payload's end. */
    EXTENT_FIXED,    /* `value` of them. */
    EXTENT_PREFIX16, /* A number precedes them. As a length it counts bytes, for UTF-16 too. */
    EXTENT_PREFIX32,
    EXTENT_FIELD, /* As many as the earlier sibling with index `value` says. */
    EXTENT_REST,  /* To the end of the payload, or of the located bytes. */
    EXTENT_KIND_COUNT
};

struct extent {
    enum extent_kind kind;
    uint32_t value;
};

/* Only top-level fields may be placed other than in sequence. */
enum field_place {
    PLACE_NEXT,     /* Right after the field before it. */
    PLACE_OFFSET,   /* At `offset`. */
    PLACE_DATA_LOC, /* The u32 at `offset` holds the position (low half) and size (high half), as in tracefs. */
    PLACE_REL_LOC,  /* The same, with the position counted from the end of that u32. */
    PLACE_COUNT
};

struct field_label {
    uint64_t value;
    const char *text;
};

struct field {
    const char *name; /* NULL for padding, which is stepped over and never shown. */
    enum field_type type;
    uint8_t size;
    struct extent length, count;
    enum field_place place;
    uint32_t offset;
    const struct field *members; /* FIELD_STRUCT */
    uint32_t member_count;
    const struct field_label *labels; /* Names for an integer's values. The field still reads as a number. */
    uint32_t label_count;
    bool labels_are_bits;

    /* Set by schema_create. */
    bool offset_is_known;  /* `offset` holds for every event, so the field is read with no walk. */
    uint8_t remembered_in; /* 1 + the slot that keeps this field's value for a later extent, or 0. */
    uint8_t flat_size;     /* In a flat schema, the bytes of a field that is no text and no list; else 0. */
};

struct tap_route;

struct schema {
    const char *provider, *name; /* A kernel event's provider is "kernel". */
    int32_t id;                  /* Or SCHEMA_NO_ID. */
    bool has_guid;
    struct guid guid; /* The provider's, for ETW events. */
    uint8_t version, level, opcode;
    uint64_t keywords;
    bool is_raw; /* The layout is unknown: there are no fields, and the payload is shown as hex. */
    const struct field *fields;
    uint32_t field_count;

    /* Set by schema_create. */
    bool is_flat;            /* In sequence: scalars, NUL-ended UTF-16, and counted lists of records of such text. */
    uint64_t serial;         /* Never repeats within a process, so caches can key on it. */
    size_t footprint;        /* Bytes of memory, for callers that bound what they keep. */
    size_t references;       /* Not atomic: a schema stays with one thread at a time. */
    struct tap_route *route; /* The tap's own. */
};

/* Checks a description and copies it whole, names repaired to valid UTF-8. The result has one reference.
 * A description that is inconsistent or past a limit gives NULL and CAUSE_DAMAGED. */
struct schema *schema_create(const struct schema *description, struct error *err);
struct schema *schema_retain(struct schema *schema);
void schema_release(struct schema *schema); /* Accepts NULL. */

/* The index of the top-level field with exactly this name, or -1. */
int schema_find_field(const struct schema *schema, const char *name);
/* Whether "PROVIDER/EVENT", split at its first slash, names this type; both parts are globs that ignore case.
 * A pattern with no slash is tried on the whole name and on each part. */
bool schema_is_named(const struct schema *schema, const char *pattern);

/* The bytes of one element of the field when they are the same in every event, else 0. */
uint32_t field_element_size(const struct field *field);
