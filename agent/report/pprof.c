/* The numbers of fields are those of profile.proto in github.com/google/pprof. Each symbol is one function and one
 * location, both with the symbol's id. */
#include "report/pprof.h"
#include "analysis/profile.h"
#include "base/units.h"
#include <limits.h>
#include <stdlib.h>
#include <xxhash.h>
#include <zlib.h>

#define GZIP_WINDOW (MAX_WBITS + 16)

enum { SAMPLE_TYPE = 1, SAMPLE, MAPPING, LOCATION, FUNCTION, STRING, TIME = 9, DURATION, PERIOD_TYPE, PERIOD };
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_TEXT, LABEL_NUMBER };
enum { MAPPING_ID = 1, MAPPING_FILE = 5, MAPPING_BUILD_ID, MAPPING_HAS_FUNCTIONS };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1 };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_SYSTEM_NAME };

struct pprof {
    struct buffer out, message, inner;
    struct id_map strings, mappings, symbols; /* To numbers from 1. */
};

static void append_varint(struct buffer *out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        buffer_append_u8(out, (uint8_t)(number | 0x80));
    buffer_append_u8(out, (uint8_t)number);
}

static void append_number(struct buffer *out, unsigned field, uint64_t number)
{
    append_varint(out, field << 3);
    append_varint(out, number);
}

static void append_bytes(struct buffer *out, unsigned field, const void *bytes, size_t size)
{
    append_varint(out, field << 3 | 2);
    append_varint(out, size);
    buffer_append(out, bytes, size);
}

static void move_message(struct buffer *out, unsigned field, struct buffer *message)
{
    append_bytes(out, field, message->data, message->size);
    out->failed |= message->failed;
    buffer_clear(message);
}

/* True when the key is new. */
static bool give_number(struct pprof *pprof, struct id_map *numbers, uint64_t key, uint64_t *number)
{
    if ((*number = (uintptr_t)id_map_get(numbers, key)))
        return false;
    *number = numbers->count + 1;
    pprof->out.failed |= !id_map_put(numbers, key, (void *)(uintptr_t)*number); /* NOLINT(performance-no-int-to-ptr) */
    return true;
}

static uint64_t string_index(struct pprof *pprof, const char *text)
{
    uint64_t number;
    if (give_number(pprof, &pprof->strings, XXH3_64bits(text, strlen(text)), &number))
        append_bytes(&pprof->out, STRING, text, strlen(text));
    return number - 1;
}

static void add_value_type(struct pprof *pprof, unsigned field, const char *name, const char *unit)
{
    append_number(&pprof->message, TYPE_NAME, string_index(pprof, name));
    append_number(&pprof->message, TYPE_UNIT, string_index(pprof, unit));
    move_message(&pprof->out, field, &pprof->message);
}

static uint64_t mapping_of(struct pprof *pprof, const struct symbol *symbol)
{
    uint64_t file =
        string_index(pprof, symbol->kind == SYMBOL_KERNEL && !*symbol->module ? "[kernel]" : symbol->module);
    uint64_t build_id = string_index(pprof, symbol->build_id), id;
    if (give_number(pprof, &pprof->mappings, file << 32 | build_id, &id)) {
        append_number(&pprof->message, MAPPING_ID, id);
        append_number(&pprof->message, MAPPING_FILE, file);
        append_number(&pprof->message, MAPPING_BUILD_ID, build_id);
        append_number(&pprof->message, MAPPING_HAS_FUNCTIONS, true);
        move_message(&pprof->out, MAPPING, &pprof->message);
    }
    return id;
}

static void add_symbol(struct pprof *pprof, const struct symbol *symbol)
{
    uint64_t number;
    if (!give_number(pprof, &pprof->symbols, symbol->id, &number))
        return;
    uint64_t mapping = mapping_of(pprof, symbol);
    append_number(&pprof->message, FUNCTION_ID, symbol->id);
    append_number(&pprof->message, FUNCTION_NAME, string_index(pprof, symbol->name));
    append_number(&pprof->message, FUNCTION_SYSTEM_NAME, string_index(pprof, symbol->exact_name));
    move_message(&pprof->out, FUNCTION, &pprof->message);
    append_number(&pprof->message, LOCATION_ID, symbol->id);
    append_number(&pprof->message, LOCATION_MAPPING, mapping);
    append_number(&pprof->inner, LINE_FUNCTION, symbol->id);
    move_message(&pprof->message, LOCATION_LINE, &pprof->inner);
    move_message(&pprof->out, LOCATION, &pprof->message);
}

static void add_label(struct pprof *pprof, const char *key, unsigned field, uint64_t value)
{
    append_number(&pprof->inner, LABEL_KEY, string_index(pprof, key));
    append_number(&pprof->inner, field, value);
    move_message(&pprof->message, SAMPLE_LABEL, &pprof->inner);
}

static void add_stack(struct pprof *pprof, const struct profile_stack *stack, const char *process)
{
    for (size_t i = 0; i < stack->count; i++)
        add_symbol(pprof, stack->frames[i]);
    for (size_t i = 0; i < stack->count; i++)
        append_number(&pprof->message, SAMPLE_LOCATION, stack->frames[i]->id);
    append_number(&pprof->message, SAMPLE_VALUE, stack->samples);
    append_number(&pprof->message, SAMPLE_VALUE, (uint64_t)stack->cpu);
    if (process)
        add_label(pprof, "process", LABEL_TEXT, string_index(pprof, process));
    if (stack->pid != EVENT_NO_ID)
        add_label(pprof, "pid", LABEL_NUMBER, stack->pid);
    move_message(&pprof->out, SAMPLE, &pprof->message);
}

static void add_profile(struct pprof *pprof, struct input *input, const struct profile *profile)
{
    string_index(pprof, "");
    add_value_type(pprof, SAMPLE_TYPE, "samples", "count");
    add_value_type(pprof, SAMPLE_TYPE, "cpu", "nanoseconds");
    add_value_type(pprof, PERIOD_TYPE, "cpu", "nanoseconds");
    append_number(&pprof->out, PERIOD, (uint64_t)profile->stacks[0]->cpu / profile->stacks[0]->samples);
    append_number(&pprof->out, TIME, (uint64_t)profile->first);
    append_number(&pprof->out, DURATION, (uint64_t)profile->last - (uint64_t)profile->first);
    /* pprof takes the first mapping for the program. */
    for (size_t i = 0; i < profile->count && !pprof->mappings.count; i++) {
        const struct symbol *own =
            symbol_stack_culprit((struct symbol_stack){profile->stacks[i]->frames, profile->stacks[i]->count});
        if (own)
            mapping_of(pprof, own);
    }
    for (size_t i = 0; i < profile->count; i++)
        add_stack(pprof, profile->stacks[i], symbols_process_name(input, profile->stacks[i]->pid));
}

static bool write_gzipped(const struct buffer *data, struct byte_sink *sink, struct error *err)
{
    z_stream stream = {.next_in = data->data, .avail_in = (uInt)data->size};
    if (data->failed || data->size > UINT_MAX ||
        deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) !=
            Z_OK)
        return error_no_memory(err);
    bool ok = true;
    for (int status = Z_OK; ok && status == Z_OK;) {
        uint8_t part[64 * KILOBYTE];
        stream.next_out = part;
        stream.avail_out = sizeof part;
        status = deflate(&stream, Z_FINISH);
        ok = status >= Z_OK ? sink->write(sink, part, sizeof part - stream.avail_out, err)
                            : error_set(err, CAUSE_FAILED, "compressing the profile: %s", zError(status));
    }
    deflateEnd(&stream);
    return ok;
}

bool pprof_write(struct input *input, struct byte_sink *sink, struct error *err)
{
    struct profile profile = {0};
    struct pprof pprof = {0};
    bool ok = profile_read(input, &profile, err);
    if (ok)
        add_profile(&pprof, input, &profile);
    ok = ok && write_gzipped(&pprof.out, sink, err);
    buffer_free(&pprof.out);
    buffer_free(&pprof.message);
    buffer_free(&pprof.inner);
    id_map_free(&pprof.strings, NULL);
    id_map_free(&pprof.mappings, NULL);
    id_map_free(&pprof.symbols, NULL);
    profile_free(&profile);
    return ok;
}
