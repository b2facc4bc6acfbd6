#include "cli/input_lines.h"
#include "base/units.h"
#include "os/file.h"
#include <uv.h>

#define READ_SIZE ((size_t)64 * 1024)

bool input_lines_read(struct input_lines *input, size_t limit, struct error *err)
{
    buffer_consume(&input->bytes, input->taken);
    input->taken = 0;
    if (input->bytes.size / text_unit_size(input->encoding) > limit)
        return error_set(err, CAUSE_USAGE, "the line is longer than the limit of %s", size_text(limit).text);
    char *room = (char *)buffer_reserve(&input->bytes, READ_SIZE);
    if (!room)
        return error_no_memory(err);
    uv_fs_t request;
    uv_buf_t part = uv_buf_init(room, READ_SIZE);
    int count = uv_fs_read(NULL, &request, 0, &part, 1, -1, NULL);
    uv_fs_req_cleanup(&request);
    if (count < 0 && count != UV_EOF)
        return error_from_uv(err, count, "reading standard input");
    input->has_ended = count <= 0;
    input->bytes.size += count > 0 ? (size_t)count : 0;
    if (!input->has_begun && (input->bytes.size >= LONGEST_BYTE_ORDER_MARK || input->has_ended)) {
        input->encoding = text_encoding_of(input->bytes.data, input->bytes.size, &input->taken);
        input->has_begun = true;
    }
    return true;
}

bool input_lines_next(struct input_lines *input, const char **line, size_t *size, struct error *err)
{
    const uint8_t *start = input->bytes.data + input->taken;
    size_t left = input->bytes.size - input->taken;
    const uint8_t *end = text_find(input->encoding, start, left, '\n');
    *line = NULL;
    if (!input->has_begun || !left || !(end || input->has_ended))
        return true;
    size_t length = end ? (size_t)(end - start) + text_unit_size(input->encoding) : left;
    input->taken += length;
    buffer_clear(&input->line);
    if (!text_decode(input->encoding, start, length, &input->line, err))
        return false;
    *line = buffer_text(&input->line);
    for (*size = input->line.size; *size && strchr(" \t\r\n", (*line)[*size - 1]);)
        --*size;
    return true;
}

void input_lines_free(struct input_lines *input)
{
    buffer_free(&input->bytes);
    buffer_free(&input->line);
}
