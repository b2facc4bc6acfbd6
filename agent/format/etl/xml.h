/* xml.h: a document's elements and attributes as a tree. Text is dropped, and so are elements' prefixes. */
#pragma once
#include "base/error.h"
#include "format/etl/arena.h"

#define XML_MAX_DEPTH 32

struct xml_element {
    const char *name;
    const char **attributes; /* Name, value, and so on; ended by NULL. */
    struct xml_element *parent, *first_child, *last_child, *next;
};

/* The root, in the arena. A malformed document, or one with a DTD, gives NULL and CAUSE_DAMAGED. */
const struct xml_element *xml_parse(const void *data, size_t size, struct etl_arena *arena, struct error *err);
const char *xml_attribute(const struct xml_element *element, const char *name); /* NULL when absent. */
bool xml_is(const struct xml_element *element, const char *name);
/* The element after this one among those below `root`, in the document's order; NULL after the last. */
const struct xml_element *xml_following(const struct xml_element *element, const struct xml_element *root);
