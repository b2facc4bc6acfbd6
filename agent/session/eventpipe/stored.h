/* stored.h: how .NET processes' events lie in the ring and its kept store. Each process is one stream.
 * An item is a u32 kind, a u32 size and that many bytes. */
#pragma once
#include "base/buffer.h"
#include "base/cursor.h"

#define STORED_VERSION 1

/* A chunk's tag. Each chunk begins with a u64: the events that the runtime was found to have lost there. */
enum stored_tag {
    /* The u32 size of a nettrace stack block, that block, and an event block that needs no other stacks. */
    STORED_EVENTS = 1,
    STORED_SEQUENCE_POINT = 2, /* A nettrace sequence point. */
    STORED_WARNING = 3,        /* A sentence for the snapshot. */
};

enum stored_key {
    STORED_DESCRIPTION, /* Items of enum stored_description. */
    STORED_RUNDOWN,     /* An item for each event, whose kind is its type's id. */
};

enum stored_description {
    /* u32 version, pid, pointer size and processors; i64 event time minus ticks; the NUL-ended name. The last wins. */
    STORED_PROCESS = 1,
    STORED_TYPE = 2, /* The payload of a nettrace metadata record. */
};

struct stored_key_text {
    char text[32];
};
struct stored_key_text stored_key_text(uint32_t stream, enum stored_key key);

void stored_append_item(struct buffer *out, uint32_t kind, const void *content, size_t size);
/* False at the end. */
bool stored_next_item(struct cursor *items, uint32_t *kind, struct cursor *content);
