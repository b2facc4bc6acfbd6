/* value.h: reads an event's fields on demand. Any payload is safe: a field that does not fit is missing.
 *
 * Text is valid UTF-8 and not NUL-ended. It points into the payload or into the caller's `scratch`, and lasts
 * until the next read with that scratch. Pointers and integers above 2^63-1 read as hex text. */
#pragma once
#include "base/buffer.h"
#include "event/event.h"

#define VALUE_REMEMBERED_SLOTS 8

enum value_kind { VALUE_NULL, VALUE_BOOL, VALUE_INT, VALUE_FLOAT, VALUE_TEXT, VALUE_LIST, VALUE_MAP };

/* A text where it lies in the payload, neither checked nor converted. */
struct stored_text {
    const char *name; /* Of the innermost field or member that holds it. */
    const uint8_t *at;
    size_t size;
    enum field_type type; /* FIELD_UTF8 or FIELD_UTF16. */
};

/* A position among an event's fields, a map's members or a list's items. Its members are private. */
struct value_walk {
    const struct field *fields;   /* NULL inside a variant. */
    const struct field *siblings; /* Those that an extent counts among. */
    const uint8_t *start, *at, *end;
    struct value_finder *finder;
    uint32_t index, count;
    uint32_t remembered[VALUE_REMEMBERED_SLOTS];
    uint8_t pointer_size, depth;
    bool is_list;
};

struct value {
    enum value_kind kind;
    bool is_hex; /* Text that spells `bits`. */
    uint64_t bits;
    const struct field *field; /* What describes it; NULL inside a variant. */
    union {
        bool boolean;
        int64_t integer;
        double real;
        struct {
            const char *data;
            size_t size;
        } text;
        struct value_walk items; /* Lists and maps. */
    };
};

/* One top-level field. False when it is missing. */
bool event_field_at(const struct event *event, uint32_t index, struct buffer *scratch, struct value *out);
bool event_field(const struct event *event, const char *name, struct buffer *scratch, struct value *out);
/* An integer, pointer or boolean field as 64 bits, with no text made. */
bool event_integer_at(const struct event *event, uint32_t index, int64_t *out);
bool event_integer(const struct event *event, const char *name, int64_t *out);

struct value_walk event_fields(const struct event *event);
/* The next member or item; *name is NULL for a list's. False at the end, or at the first that does not fit. */
bool value_next(struct value_walk *walk, const char **name, struct buffer *scratch, struct value *out);
/* A map's member by name. */
bool value_member(const struct value *map, const char *name, struct buffer *scratch, struct value *out);
/* A number, or text that is wholly a decimal number. */
bool value_as_number(const struct value *value, double *out);
/* For people: text as it is, lists as [1, 2], maps as {a=1, b=2}. */
void value_append_text(struct buffer *out, const struct value *value);

/* An event's first texts, nested ones included, in their order. This takes one pass, whereas reading a list of maps
 * as values takes three. Returns how many, or 0 when the fields do not all fit. */
size_t event_texts(const struct event *event, struct stored_text *out, size_t capacity);
bool stored_text_read(const struct stored_text *text, struct buffer *scratch, struct value *out);
#define STORED_TEXT_IS(text, ascii_literal)                                                                            \
    ((text)->type == FIELD_UTF16 ? stored_text_has_bytes(text, u"" ascii_literal, 2 * (sizeof(ascii_literal) - 1))     \
                                 : stored_text_has_bytes(text, ascii_literal, sizeof(ascii_literal) - 1))

static inline bool stored_text_has_bytes(const struct stored_text *text, const void *bytes, size_t size)
{
    return text->size == size && memcmp(text->at, bytes, size) == 0;
}

/* Any value where it lies in the payload. An array of numbers is one part. */
struct stored_part {
    const char *const *names; /* Of the fields and members that hold it, outermost first. Some are NULL. */
    size_t depth;
    const struct field *field; /* NULL inside a variant. */
    enum field_type type;
    const uint8_t *at;
    size_t size;
    bool is_name; /* Of a member of a variant's map. */
};
typedef void stored_part_visitor(void *context, const struct stored_part *part);
/* Visits each part, padding included. False when it stopped at a field that does not fit. */
bool event_visit(const struct event *event, stored_part_visitor *visit, void *context);

/* How many payload bytes the schema's fields cover. False when they do not all fit. */
bool event_measure(const struct event *event, size_t *size);
