#include "format/etl/xml.h"
#include <expat.h>
#include <limits.h>
#include <string.h>

struct parser {
    XML_Parser expat;
    struct etl_arena *arena;
    struct xml_element document, *open;
    int depth;
    const char *fault;
};

static void stop(struct parser *parser, const char *fault)
{
    parser->fault = fault;
    XML_StopParser(parser->expat, XML_FALSE);
}

static struct xml_element *copy_element(struct etl_arena *arena, const char *name, const char **attributes)
{
    size_t count = 0;
    while (attributes[count])
        count++;
    const char *colon = strchr(name, ':');
    struct xml_element *element = etl_arena_take(arena, 1, sizeof *element);
    if (!element || !(element->name = etl_arena_copy(arena, colon ? colon + 1 : name)) ||
        !(element->attributes = etl_arena_take(arena, count + 1, sizeof *element->attributes)))
        return NULL;
    for (size_t i = 0; i < count; i++)
        if (!(element->attributes[i] = etl_arena_copy(arena, attributes[i])))
            return NULL;
    return element;
}

static void XMLCALL on_start(void *context, const XML_Char *name, const XML_Char **attributes)
{
    struct parser *parser = context;
    bool is_too_deep = ++parser->depth > XML_MAX_DEPTH;
    struct xml_element *element = is_too_deep ? NULL : copy_element(parser->arena, name, attributes);
    if (!element) {
        stop(parser, is_too_deep ? "elements nest past the limit of 32 levels" : "it has too many elements");
        return;
    }
    struct xml_element *parent = element->parent = parser->open;
    *(parent->last_child ? &parent->last_child->next : &parent->first_child) = element;
    parent->last_child = parser->open = element;
}

static void XMLCALL on_end(void *context, const XML_Char *name)
{
    struct parser *parser = context;
    (void)name;
    if (parser->fault)
        return;
    parser->depth--;
    parser->open = parser->open->parent;
}

static void XMLCALL on_doctype(void *context, const XML_Char *name, const XML_Char *system_id,
                               const XML_Char *public_id, int has_subset)
{
    (void)name, (void)system_id, (void)public_id, (void)has_subset;
    stop(context, "a DTD is not allowed");
}

const struct xml_element *xml_parse(const void *data, size_t size, struct etl_arena *arena, struct error *err)
{
    /* The encoding is fixed, so that a declaration left over from before a conversion is ignored. */
    struct parser parser = {.expat = XML_ParserCreate("UTF-8"), .arena = arena};
    if (!parser.expat) {
        error_no_memory(err);
        return NULL;
    }
    parser.open = &parser.document;
    XML_SetUserData(parser.expat, &parser);
    XML_SetElementHandler(parser.expat, on_start, on_end);
    XML_SetStartDoctypeDeclHandler(parser.expat, on_doctype);
    bool ok = size <= INT_MAX && XML_Parse(parser.expat, data, (int)size, XML_TRUE) == XML_STATUS_OK;
    if (ok)
        parser.document.first_child->parent = NULL;
    else
        error_set(err, CAUSE_DAMAGED, "line %lu: %s", (unsigned long)XML_GetCurrentLineNumber(parser.expat),
                  parser.fault ? parser.fault : XML_ErrorString(XML_GetErrorCode(parser.expat)));
    XML_ParserFree(parser.expat);
    return ok ? parser.document.first_child : NULL;
}

const char *xml_attribute(const struct xml_element *element, const char *name)
{
    for (const char **pair = element->attributes; *pair; pair += 2)
        if (strcmp(pair[0], name) == 0)
            return pair[1];
    return NULL;
}

bool xml_is(const struct xml_element *element, const char *name)
{
    return strcmp(element->name, name) == 0;
}

const struct xml_element *xml_following(const struct xml_element *element, const struct xml_element *root)
{
    if (element->first_child)
        return element->first_child;
    while (element != root && !element->next)
        element = element->parent;
    return element == root ? NULL : element->next;
}
