/* layout.h: an event type as a row of version 6's metadata describes it. Its payloads may hold numbers of varying
 * length, and arrays that lie elsewhere. A schema can describe neither, so such payloads are rewritten to fit. */
#pragma once
#include "base/cursor.h"
#include "format/nettrace/types.h"

/* What an event's labels say in place of its metadata. Zero it first: its bytes are hashed. */
struct v6_overrides {
    uint64_t keywords;
    uint8_t opcode, level, version;
    bool has_keywords, has_opcode, has_level, has_version;
    uint8_t unused;
};

/* A field as it lies in the file. */
struct v6_field {
    uint8_t shape, code; /* Type codes: that of an array or 0, and that of one element. */
    uint16_t count;      /* Of a fixed array. */
    uint16_t size;       /* Of an element; 0 when it varies. */
    uint32_t first_member, member_count;
};

enum v6_code {
    V6_OBJECT = 1,
    V6_UTF16_TEXT = 18,
    V6_ARRAY = 19,
    V6_VARINT = 20,
    V6_VARUINT = 21,
    V6_FIXED_ARRAY = 22,
    V6_UTF8_UNIT = 23,
    V6_REL_LOC = 24,
    V6_DATA_LOC = 25,
    V6_BOOL8 = 26,
};

/* Reads a row from after its id. *fields is NULL when payloads fit the type's schema as they are; else the caller
 * frees it, and its first entry is the object that holds the rest. */
struct nettrace_type *v6_layout_read(struct cursor row, const struct v6_overrides *overrides, struct v6_field **fields,
                                     struct error *err);

/* Appends the payload as the schema describes it, up to the first field that is not whole. */
void v6_rewrite_payload(const struct v6_field *fields, const uint8_t *payload, size_t size, struct buffer *out);

/* The way back, for all but numbers of varying length. Returns how much of the payload the fields cover. */
size_t v6_store_payload(const struct v6_field *fields, uint8_t *payload, size_t size, const struct buffer *changed,
                        struct buffer *scratch);

/* A string's bytes, which have no NUL after them. */
struct cursor v6_take_string(struct cursor *cur);
/* The next `size` bytes as a cursor of their own, failed if they are not all there. */
struct cursor v6_take_part(struct cursor *cur, uint64_t size);
