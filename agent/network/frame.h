/* frame.h: what passes between the agent and its network process: two 32-bit sizes, a JSON object, and bytes.
 *
 * Each frame's head has the number of its "call". The agent opens a call with a "type". The network process may then
 * send any number of frames for it, and ends it with one that has a "reply" or an "error". */
#pragma once
#include "base/buffer.h"
#include <jansson.h>

#define FRAME_CHUNK ((size_t)256 << 10) /* Of a file. Small, so that an upload does not hold up a fleet's message. */

struct frame {
    json_t *head;        /* The caller's. */
    const uint8_t *data; /* Within the bytes that were parsed. */
    size_t size;
    size_t length; /* Of the whole frame. */
};

enum frame_result { FRAME_WHOLE, FRAME_UNFINISHED, FRAME_DAMAGED };

/* Takes the head. A NULL one, as after a failed json_pack, fails the buffer. */
void frame_append(struct buffer *out, json_int_t call, json_t *head, const void *data, size_t size);
enum frame_result frame_parse(const struct buffer *bytes, struct frame *out);
