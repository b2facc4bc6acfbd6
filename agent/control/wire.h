/* wire.h: the messages between a command and the agent: a JSON object a line, each way.
 * A reply with "error" (a sentence) and "cause" (enum cause) is a refusal. */
#pragma once
#include "base/buffer.h"
#include <jansson.h>

#define CONTROL_MAX_REQUEST ((size_t)2 << 20)
#define CONTROL_MAX_REPLY ((size_t)64 << 20)

/* Cuts a stream of bytes into lines. A zeroed one is ready. */
struct message_lines {
    struct buffer bytes;
    size_t taken, searched;
};

/* The next whole line without its end, valid until more bytes are appended; NULL when there is none yet. */
const char *message_lines_next(struct message_lines *lines, size_t *size);
/* The bytes of the unfinished line, once message_lines_next has returned NULL. */
size_t message_lines_pending(const struct message_lines *lines);

/* NULL and CAUSE_DAMAGED unless the line is one JSON object. */
json_t *control_decode(const char *line, size_t size, struct error *err);
/* Appends the message and a line end. A NULL message, as after a failed json_pack, fails the buffer. */
void control_encode(struct buffer *out, const json_t *message);
json_t *control_refusal(const struct error *err);
/* False, with the error that it carries, when the reply is a refusal. */
bool control_check_reply(const json_t *reply, struct error *err);
