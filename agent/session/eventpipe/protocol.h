/* protocol.h: the messages of the .NET diagnostics socket. Each request takes a connection of its own. */
#pragma once
#include "base/buffer.h"
#include "config/settings.h"

#define PROTOCOL_HEADER_SIZE 20

/* The command set in the low byte, and the command in the high one. */
enum protocol_command {
    PROTOCOL_DUMP_3 = 0x0301, /* Its refusal has a text. */
    PROTOCOL_STOP_TRACING = 0x0102,
    PROTOCOL_COLLECT_TRACING_2 = 0x0302, /* Always takes stacks. */
    PROTOCOL_COLLECT_TRACING_4 = 0x0502, /* Unknown to .NET 8. */
    PROTOCOL_RESUME = 0x0104,
    PROTOCOL_PROCESS_INFO_2 = 0x0404, /* From .NET 6. */
};

struct session_request {
    struct provider_need *providers;
    size_t provider_count;
    uint32_t megabytes; /* The most that the runtime may buffer. */
    bool stacks;
    bool rundown; /* The runtime lists its methods when the session ends. */
};

enum reply_kind { REPLY_INCOMPLETE, REPLY_STARTED, REPLY_UNKNOWN_COMMAND, REPLY_REFUSED, REPLY_GARBAGE };

struct protocol_reply {
    enum reply_kind kind;
    size_t size;
    uint64_t value; /* The session's id, or the refusal's code. */
};

void protocol_store_header(uint8_t *at, size_t message_size, enum protocol_command command);
/* Fills an empty buffer. Fails, with CAUSE_USAGE, when the providers do not fit in a message. */
bool protocol_write_start(struct buffer *out, enum protocol_command command, const struct session_request *request,
                          struct error *err);
struct protocol_reply protocol_read_reply(const uint8_t *data, size_t size);

struct runtime_identity {
    char assembly[128]; /* "" until the runtime has loaded it. */
    char version[32];
};

/* From the whole answer to PROTOCOL_PROCESS_INFO_2. */
bool protocol_read_identity(const uint8_t *data, size_t size, struct runtime_identity *out);

/* Fills an empty buffer. False when out of memory. */
bool protocol_write_dump(struct buffer *out, const char *path, enum collect_kind kind);
/* Whether the whole answer says that the dump was written. */
bool protocol_read_dump_reply(const uint8_t *data, size_t size, struct error *err);
