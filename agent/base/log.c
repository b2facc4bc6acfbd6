#include "base/log.h"
#include "base/unicode.h"
#include <stdio.h>

static void (*current_sink)(void *context, enum log_level level, const char *line);
static void *sink_context;

void log_redirect(void (*sink)(void *context, enum log_level level, const char *line), void *context)
{
    current_sink = sink;
    sink_context = context;
}

const char *log_level_prefix(enum log_level level)
{
    return level == LOG_LEVEL_ERROR ? "error: " : level == LOG_LEVEL_WARNING ? "warning: " : "";
}

static PRINTF_LIKE(2, 0) void write_line(enum log_level level, const char *format, va_list arguments)
{
    struct buffer raw = {0}, printable = {0};
    buffer_vprintf(&raw, format, arguments);
    utf8_append_printable(&printable, (const char *)raw.data, raw.size);
    const char *line = raw.failed || printable.failed ? "out of memory for a message" : buffer_text(&printable);
    if (current_sink)
        current_sink(sink_context, level, line);
    else
        fprintf(stderr, "flightrec: %s%s\n", log_level_prefix(level), line);
    buffer_free(&raw);
    buffer_free(&printable);
}

void log_info(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(LOG_LEVEL_INFO, format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(LOG_LEVEL_WARNING, format, arguments);
    va_end(arguments);
}

void log_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(LOG_LEVEL_ERROR, format, arguments);
    va_end(arguments);
}
