/* The functions of value.h that go between values and text. */
#include "event/value.h"
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

bool value_as_number(const struct value *value, double *out)
{
    if (value->kind == VALUE_INT || value->kind == VALUE_FLOAT) {
        *out = value->kind == VALUE_INT ? (double)value->integer : value->real;
        return true;
    }
    char text[64], *end;
    if (value->kind != VALUE_TEXT || !value->text.size || value->text.size >= sizeof text)
        return false;
    memcpy(text, value->text.data, value->text.size);
    text[value->text.size] = 0;
    if (strspn(text, "0123456789+-.eE") != value->text.size)
        return false;
    *out = strtod(text, &end);
    return !*end && isfinite(*out);
}

static void append_real(struct buffer *out, double real)
{
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, real);
        if (strtod(text, NULL) == real)
            break;
    }
    buffer_append_text(out, text);
}

static void append_items(struct buffer *out, const struct value *value)
{
    struct value_walk walk = value->items;
    struct buffer scratch = {0};
    struct value item;
    const char *name;
    buffer_append_text(out, value->kind == VALUE_LIST ? "[" : "{");
    for (const char *separator = ""; value_next(&walk, &name, &scratch, &item); separator = ", ") {
        buffer_append_text(out, separator);
        if (name)
            buffer_printf(out, "%s=", name);
        value_append_text(out, &item);
    }
    buffer_append_text(out, value->kind == VALUE_LIST ? "]" : "}");
    buffer_free(&scratch);
}

void value_append_text(struct buffer *out, const struct value *value)
{
    switch (value->kind) {
    case VALUE_NULL:
        buffer_append_text(out, "null");
        break;
    case VALUE_BOOL:
        buffer_append_text(out, value->boolean ? "true" : "false");
        break;
    case VALUE_INT:
        buffer_printf(out, "%" PRId64, value->integer);
        break;
    case VALUE_FLOAT:
        append_real(out, value->real);
        break;
    case VALUE_TEXT:
        buffer_append(out, value->text.data, value->text.size);
        break;
    default:
        append_items(out, value);
    }
}
