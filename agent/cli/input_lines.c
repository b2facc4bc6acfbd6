#include "cli/input_lines.h"
#include "base/cursor.h"
#include "base/unicode.h"
#include "base/units.h"
#include "os/file.h"
#include <uv.h>

#define READ_SIZE ((size_t)64 * 1024)

static bool read_some(struct input_lines *input, struct error *err)
{
    char *room = (char *)buffer_reserve(&input->undecoded, READ_SIZE);
    if (!room)
        return error_no_memory(err);
    uv_fs_t request;
    uv_buf_t part = uv_buf_init(room, READ_SIZE);
    int count = uv_fs_read(NULL, &request, 0, &part, 1, -1, NULL);
    uv_fs_req_cleanup(&request);
    if (count < 0 && count != UV_EOF)
        return error_from_uv(err, count, "reading standard input");
    input->has_ended = count <= 0;
    input->undecoded.size += count > 0 ? (size_t)count : 0;
    return true;
}

/* Leaves half a unit, or the first half of a pair, for the next read. */
static size_t decode_utf16(struct input_lines *input)
{
    uint8_t *bytes = input->undecoded.data;
    bool is_big_endian = input->encoding == ENCODING_UTF16_BE;
    size_t size = input->undecoded.size & ~(size_t)1;
    if (size && (bytes[size - (is_big_endian ? 2 : 1)] & 0xFC) == 0xD8)
        size -= 2;
    for (size_t i = 0; is_big_endian && i < size; i += 2)
        store_u16(bytes + i, (uint16_t)(bytes[i] << 8 | bytes[i + 1]));
    utf8_append_from_utf16(&input->decoded.bytes, bytes, size / 2);
    return size;
}

static void decode(struct input_lines *input)
{
    size_t size = input->undecoded.size;
    if (input->encoding == ENCODING_UTF8)
        buffer_append(&input->decoded.bytes, input->undecoded.data, size);
    else
        size = decode_utf16(input);
    buffer_consume(&input->undecoded, size);
    if (input->has_ended)
        buffer_append_u8(&input->decoded.bytes, '\n');
}

bool input_lines_read(struct input_lines *input, size_t limit, struct error *err)
{
    if (message_lines_pending(&input->decoded) > limit)
        return error_set(err, CAUSE_USAGE, "the line is longer than the limit of %s", size_text(limit).text);
    if (!read_some(input, err))
        return false;
    if (!input->has_begun) {
        if (input->undecoded.size < 4 && !input->has_ended)
            return true;
        size_t mark_size;
        input->encoding = (int)text_encoding_of(input->undecoded.data, input->undecoded.size, &mark_size);
        input->has_begun = true;
        buffer_consume(&input->undecoded, mark_size);
    }
    if (input->encoding == ENCODING_UTF32)
        return error_set(err, CAUSE_USAGE, "the text is UTF-32; send UTF-8");
    decode(input);
    return !input->decoded.bytes.failed || error_no_memory(err);
}

static bool is_space(char character)
{
    return character == ' ' || character == '\t' || character == '\r' || character == 0x1A;
}

const char *input_lines_next(struct input_lines *input, size_t *size)
{
    const char *line = message_lines_next(&input->decoded, size);
    while (line && *size && is_space(line[*size - 1]))
        --*size;
    for (; line && *size && is_space(*line); line++)
        --*size;
    return line;
}

void input_lines_free(struct input_lines *input)
{
    buffer_free(&input->undecoded);
    buffer_free(&input->decoded.bytes);
}
