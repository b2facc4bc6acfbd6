#include "format/reader.h"
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#define MAX_WARNINGS 40

static bool read_memory(struct byte_source *source, uint64_t offset, void *data, size_t size, struct error *err)
{
    if (offset > source->size || size > source->size - offset)
        return error_set(err, CAUSE_DAMAGED, "%s: offset %" PRIu64 ": read past the end", source->name, offset);
    if (size)
        memcpy(data, ((struct memory_source *)source)->data + offset, size);
    return true;
}

struct memory_source memory_source_over(const char *name, const void *data, size_t size)
{
    return (struct memory_source){{name, size, read_memory}, data};
}

void reader_note_damage(struct reader *reader, const struct byte_source *source, uint64_t offset, const char *format,
                        ...)
{
    reader->damaged = true;
    if (reader->warnings.count == MAX_WARNINGS)
        string_list_addf(&reader->warnings, "%s: further damage is not listed", source->name);
    if (reader->warnings.count > MAX_WARNINGS)
        return;

    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    string_list_addf(&reader->warnings, "%s: offset %" PRIu64 ": %s", source->name, offset, cause);
}

void reader_close(struct reader *reader)
{
    if (!reader)
        return;
    string_list_free(&reader->warnings);
    reader->ops->close(reader);
}
