#include "format/tracedat/printk.h"
#include "base/array.h"
#include "base/cursor.h"
#include "base/text.h"
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_WIDTH 256
#define MAX_TEXT 16384

/* Each line is `0xADDRESS : "FORMAT"`, with \n, \t and \" escaped. */
bool printk_parse_formats(struct printk *printk, char *text)
{
    for (char *line = text, *end; *line; line = end) {
        end = line + strcspn(line, "\n");
        char *last = end - (end > line), *at = line;
        end += *end != '\0';
        uint64_t address = isdigit((unsigned char)*line) ? strtoull(line, &at, 16) : 0;
        if (!address || !text_starts_with(at, " : \"") || (at += strlen(" : \"")) > last)
            continue;
        char *format = at, *to = at;
        for (; at < last; at++) {
            bool is_escape = *at == '\\' && at + 1 < last && strchr("nt\"", at[1]);
            at += is_escape;
            *to++ = (char)(is_escape && *at == 'n' ? '\n' : is_escape && *at == 't' ? '\t' : *at);
        }
        *to = '\0';
        if (!id_map_put(&printk->formats, address, format))
            return false;
    }
    return true;
}

bool printk_is_its_event(const struct schema *schema)
{
    return strcmp(schema->name, "ftrace:bprint") == 0 || strcmp(schema->name, "ftrace:bputs") == 0 ||
           strcmp(schema->name, "ftrace:print") == 0;
}

struct arguments {
    const uint8_t *start;
    struct cursor rest;
    size_t long_size;
    const struct kallsyms *symbols;
};

/* Each is aligned to its size, but to four bytes at most. */
static uint64_t take_number(struct arguments *arguments, size_t size)
{
    size_t alignment = LESSER(size, 4), offset = (size_t)(arguments->rest.at - arguments->start);
    cursor_take(&arguments->rest, (alignment - offset % alignment) % alignment);
    const uint8_t *bytes = cursor_take(&arguments->rest, size);
    uint64_t number = 0;
    if (bytes)
        memcpy(&number, bytes, size);
    return number;
}

static void append_function(struct buffer *out, const struct kallsyms *symbols, uint64_t address, bool with_offset)
{
    const struct kernel_symbol *symbol = kallsyms_find(symbols, address);
    if (symbol)
        buffer_append(out, symbol->name, symbol->name_size);
    if (!symbol || with_offset)
        buffer_printf(out, "%s0x%" PRIx64, symbol ? "+" : "", address - (symbol ? symbol->address : 0));
}

/* From Linux 4.16, what a pointer leads to, such as an IP address, is stored as text. */
static void append_pointer(struct buffer *out, const char **format, struct arguments *arguments)
{
    char kind = isalnum((unsigned char)**format) ? **format : 'x';
    while (isalnum((unsigned char)**format))
        ++*format;
    if (!strchr("sSfFxKe", kind))
        buffer_append_text(out, cursor_text(&arguments->rest));
    else if (strchr("xKe", kind))
        buffer_printf(out, "0x%" PRIx64, take_number(arguments, arguments->long_size));
    else
        append_function(out, arguments->symbols, take_number(arguments, arguments->long_size), isupper(kind));
}

static int take_width(const char **format, struct arguments *arguments)
{
    long width = 0;
    if (**format == '*') {
        ++*format;
        width = (int32_t)take_number(arguments, 4);
    }
    for (; isdigit((unsigned char)**format); ++*format)
        width = LESSER(GREATER(width, 0), MAX_WIDTH) * 10 + (**format - '0');
    return (int)GREATER(LESSER(width, MAX_WIDTH), -MAX_WIDTH);
}

static size_t take_size(const char **format, size_t long_size)
{
    static const char *const names[] = {"hh", "h", "ll", "L", "l", "z", "Z", "t"};
    const size_t sizes[] = {1, 2, 8, 8, long_size, long_size, long_size, long_size};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (text_starts_with(*format, names[i])) {
            *format += strlen(names[i]);
            return sizes[i];
        }
    }
    return 4;
}

/* The format is at what follows a `%`. False for a conversion that the kernel does not know. */
static bool append_conversion(struct buffer *out, const char **format, struct arguments *arguments)
{
    const char *flags = *format;
    *format += strspn(flags, "-+ #0");
    int flag_count = (int)LESSER(*format - flags, 5), width = take_width(format, arguments), precision = -1;
    if (**format == '.') {
        ++*format;
        precision = take_width(format, arguments);
    }
    size_t size = take_size(format, arguments->long_size);
    char conversion = **format;
    if (!conversion || !strchr("%cspdiuxXo", conversion))
        return false;
    ++*format;
    int text_width = memchr(flags, '-', (size_t)flag_count) ? -abs(width) : width;
    if (conversion == '%') {
        buffer_append_u8(out, '%');
    } else if (conversion == 'c') {
        buffer_printf(out, "%*c", text_width, (int)take_number(arguments, 1));
    } else if (conversion == 's') {
        buffer_printf(out, "%*.*s", text_width, precision, cursor_text(&arguments->rest));
    } else if (conversion == 'p') {
        append_pointer(out, format, arguments);
    } else {
        uint64_t number = take_number(arguments, size), sign = UINT64_C(1) << (8 * size - 1);
        char own_format[16];
        snprintf(own_format, sizeof own_format, "%%%.*s*.*ll%c", flag_count, flags, conversion);
        buffer_printf(out, own_format, width, precision,
                      (unsigned long long)(strchr("di", conversion) ? (number ^ sign) - sign : number));
    }
    return true;
}

/* False when the arguments do not fit the format. */
static bool append_printed(struct buffer *out, const char *format, struct arguments *arguments)
{
    while (*format && out->size < MAX_TEXT) {
        char next = *format++;
        if (next != '%')
            buffer_append_u8(out, (uint8_t)next);
        else if (!append_conversion(out, &format, arguments))
            return false;
    }
    return !arguments->rest.failed;
}

static bool make_text(struct printk *printk, const struct event *event, const struct kallsyms *symbols)
{
    int64_t address;
    if (event_integer(event, "str", &address)) {
        const char *text = id_map_get(&printk->formats, (uint64_t)address);
        buffer_append_text(&printk->text, text ? text : "");
        return text != NULL;
    }
    int packed = schema_find_field(event->schema, "buf");
    const char *format = event_integer(event, "fmt", &address) ? id_map_get(&printk->formats, (uint64_t)address) : NULL;
    if (!format || packed < 0)
        return false;
    uint32_t offset = LESSER(event->schema->fields[packed].offset, event->payload_size);
    struct arguments arguments = {event->payload + offset,
                                  cursor_over(event->payload + offset, event->payload_size - offset),
                                  event->pointer_size, symbols};
    return append_printed(&printk->text, format, &arguments);
}

const struct event *printk_expand(struct printk *printk, const struct event *event, const struct kallsyms *symbols,
                                  struct error *err)
{
    struct event_builder *builder = &printk->builder;
    struct buffer *text = &printk->text;
    builder_begin_as(builder, event->schema);
    int64_t ip = 0;
    event_integer(event, "ip", &ip);
    buffer_clear(text);
    append_function(text, symbols, (uint64_t)ip, false);
    builder_text(builder, "ip", buffer_text(text));
    buffer_clear(text);
    if (make_text(printk, event, symbols)) {
        text->size -= text->size && text->data[text->size - 1] == '\n';
        builder_text(builder, "text", buffer_text(text));
    }
    const char *name;
    struct value value;
    for (struct value_walk walk = event_fields(event); value_next(&walk, &name, &printk->scratch, &value);)
        if (strcmp(name, "ip") != 0)
            builder_value(builder, name, &value);
    struct event *expanded = builder_finish(builder, event->time, err);
    if (!expanded)
        return NULL;
    struct event built = *expanded;
    *expanded = *event;
    expanded->schema = built.schema;
    expanded->payload = built.payload;
    expanded->payload_size = built.payload_size;
    return expanded;
}

void printk_free(struct printk *printk)
{
    id_map_free(&printk->formats, NULL);
    builder_free(&printk->builder);
    buffer_free(&printk->text);
    buffer_free(&printk->scratch);
}
