#include "control/wire.h"
#include "base/json.h"

const char *message_lines_next(struct message_lines *lines, size_t *size)
{
    struct buffer *bytes = &lines->bytes;
    const uint8_t *end = lines->searched < bytes->size
                             ? memchr(bytes->data + lines->searched, '\n', bytes->size - lines->searched)
                             : NULL;
    if (!end) {
        buffer_consume(bytes, lines->taken);
        lines->taken = 0;
        lines->searched = bytes->size;
        return NULL;
    }
    const uint8_t *line = bytes->data + lines->taken;
    *size = (size_t)(end - line);
    lines->taken += *size + 1;
    lines->searched = lines->taken;
    return (const char *)line;
}

size_t message_lines_pending(const struct message_lines *lines)
{
    return lines->bytes.size - lines->taken;
}

json_t *control_decode(const char *line, size_t size, struct error *err)
{
    json_error_t fault;
    json_t *message = json_loadb(line, size, JSON_ALLOW_NUL, &fault);
    if (json_is_object(message))
        return message;
    error_set(err, CAUSE_DAMAGED, "a control message is not a JSON object%s%s", message ? "" : ": ",
              message ? "" : fault.text);
    json_decref(message);
    return NULL;
}

void control_encode(struct buffer *out, const json_t *message)
{
    json_append_compact(out, message);
    buffer_append_u8(out, '\n');
}

json_t *control_refusal(const struct error *err)
{
    return json_pack("{so si}", "error", json_repaired_string(err->message), "cause", (int)err->cause);
}

bool control_check_reply(const json_t *reply, struct error *err)
{
    if (!json_object_get(reply, "error"))
        return true;
    long long cause = json_count_of(reply, "cause");
    return error_set(err, cause > CAUSE_NONE && cause <= CAUSE_NO_AGENT ? (enum cause)cause : CAUSE_FAILED, "%s",
                     json_text_of(reply, "error"));
}
