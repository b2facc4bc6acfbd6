/* Rewrites a payload so that each number has 8 bytes, and each array follows its count. */
#include "base/array.h"
#include "format/nettrace/records.h"
#include "format/nettrace/v6/layout.h"

#define MOST_GROWTH 16 /* Only arrays that share their bytes could grow more. */

struct rewriter {
    const struct v6_field *fields;
    struct cursor payload;
    struct buffer *out;
    size_t limit;
    struct cursor changed; /* When storing. */
    const uint8_t *furthest;
};

static bool copy_field(struct rewriter *rewriter, const struct v6_field *field, struct cursor *in);

static bool copy_bytes(struct rewriter *rewriter, struct cursor *in, size_t size)
{
    const uint8_t *bytes = cursor_take(in, size);
    if (!bytes)
        return false;
    if (rewriter->out->size + size <= cursor_left(&rewriter->changed))
        memcpy((uint8_t *)bytes, rewriter->changed.at + rewriter->out->size, size);
    buffer_append(rewriter->out, bytes, size);
    rewriter->furthest = GREATER(rewriter->furthest, in->at);
    return true;
}

static bool copy_text(struct rewriter *rewriter, struct cursor *in)
{
    struct cursor ahead = *in;
    while (cursor_u16(&ahead))
        continue;
    return copy_bytes(rewriter, in, (size_t)(ahead.at - in->at));
}

static bool copy_element(struct rewriter *rewriter, const struct v6_field *field, struct cursor *in)
{
    if (rewriter->out->size > rewriter->limit || rewriter->out->failed)
        return false;
    if (field->code == V6_OBJECT) {
        for (uint32_t i = 0; i < field->member_count; i++)
            if (!copy_field(rewriter, &rewriter->fields[field->first_member + i], in))
                return false;
        return true;
    }
    if (field->code != V6_VARINT && field->code != V6_VARUINT)
        return field->code == V6_UTF16_TEXT ? copy_text(rewriter, in) : copy_bytes(rewriter, in, field->size);
    uint64_t number = nettrace_take_varint(in);
    if (!in->failed)
        buffer_append_u64(rewriter->out, field->code == V6_VARINT ? (number >> 1) ^ (0 - (number & 1)) : number);
    return !in->failed;
}

/* Empty items are refused, or a few bytes could claim billions of them. */
static bool copy_item(struct rewriter *rewriter, const struct v6_field *field, struct cursor *in)
{
    const uint8_t *before = in->at;
    return copy_element(rewriter, field, in) && in->at != before;
}

static bool copy_located(struct rewriter *rewriter, const struct v6_field *field, struct cursor *in)
{
    uint32_t location = cursor_u32(in);
    struct cursor rest = rewriter->payload;
    if (field->shape == V6_REL_LOC)
        rest.at = in->at;
    cursor_take(&rest, location & UINT16_MAX);
    struct cursor items = v6_take_part(&rest, location >> 16);
    if (in->failed || items.failed)
        return false;
    size_t count_at = rewriter->out->size;
    uint16_t count = 0;
    for (buffer_append_u16(rewriter->out, 0); cursor_left(&items); count++) {
        if (!copy_item(rewriter, field, &items)) {
            rewriter->out->size = count_at;
            return false;
        }
    }
    if (!rewriter->out->failed)
        store_u16(rewriter->out->data + count_at, count);
    return true;
}

static bool copy_field(struct rewriter *rewriter, const struct v6_field *field, struct cursor *in)
{
    if (!field->shape)
        return copy_element(rewriter, field, in);
    if (field->shape == V6_REL_LOC || field->shape == V6_DATA_LOC)
        return copy_located(rewriter, field, in);
    uint16_t count = field->shape == V6_ARRAY ? cursor_u16(in) : field->count;
    if (field->shape == V6_ARRAY && !in->failed)
        buffer_append_u16(rewriter->out, count);
    for (; count > 0; count--)
        if (!copy_item(rewriter, field, in))
            return false;
    return !in->failed;
}

void v6_rewrite_payload(const struct v6_field *fields, const uint8_t *payload, size_t size, struct buffer *out)
{
    struct cursor in = cursor_over(payload, size);
    struct rewriter rewriter = {fields, in, out, out->size + MOST_GROWTH * size, cursor_over(NULL, 0), in.at};
    copy_element(&rewriter, &fields[0], &in);
}

size_t v6_store_payload(const struct v6_field *fields, uint8_t *payload, size_t size, const struct buffer *changed,
                        struct buffer *scratch)
{
    struct cursor in = cursor_over(payload, size);
    struct rewriter rewriter = {fields, in, scratch, MOST_GROWTH * size, cursor_over(changed->data, changed->size),
                                in.at};
    buffer_clear(scratch);
    bool is_whole = copy_element(&rewriter, &fields[0], &in);
    return (size_t)((is_whole ? GREATER(rewriter.furthest, in.at) : rewriter.furthest) - payload);
}
