/* scan.h: JSON's tokens within one line. Jansson is no use here: it allocates for every value, and refuses the
 * integers above 2^63-1 that keywords and addresses need. Failures are CAUSE_USAGE and name the column. */
#pragma once
#include "event/value.h"

struct scanner {
    const char *line, *at, *end;
    struct error *err;
};

/* Skips white space and any byte-order mark. */
struct scanner scanner_over(const char *line, size_t size, struct error *err);
/* The next character that is not white space, which stays unread; 0 at the end. */
char scan_peek(struct scanner *scan);
/* Says that `expected` should have come next. Returns false. */
bool scan_refuse(struct scanner *scan, const char *expected);

/* Appends a string's content, unescaped, and a NUL that `size` does not count. */
bool scan_string(struct scanner *scan, struct buffer *out);
/* A number, string, boolean or null. Text is kept in `storage`, NUL-ended. */
bool scan_scalar(struct scanner *scan, struct buffer *storage, struct value *out);

/* Called with the scanner before a value, which it must read. In a list, `key` is NULL. */
typedef bool scan_visitor(struct scanner *scan, const char *key, void *context);
/* Visits the object or list that comes next. Each key is kept in `keys` until the next is read. */
bool scan_items(struct scanner *scan, struct buffer *keys, scan_visitor *visit, void *context);
/* Steps over one value, checking only that its brackets and quotes close. */
bool scan_skip(struct scanner *scan);
