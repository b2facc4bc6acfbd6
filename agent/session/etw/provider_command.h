/* provider_command.h: one call of EnableTraceEx2, which holds its own filters and has a time limit. */
#pragma once
#include "base/guid.h"
#include "session/etw/api.h"

#define FILTER_MAX_BYTES 1024 /* ETW's limit. */

struct provider_command {
    TRACEHANDLE session;
    struct guid provider;
    ULONG code; /* EVENT_CONTROL_CODE_* */
    UCHAR level;
    uint64_t keywords, match_all;
    bool with_stacks;
    ULONG timeout_milliseconds; /* For the provider's callbacks; 0 does not wait for them. */

    ULONG filter_count;
    struct {
        ULONG type, size;
        uint64_t data[FILTER_MAX_BYTES / sizeof(uint64_t)];
    } filters[3];
};

/* Three at most, of FILTER_MAX_BYTES at most. */
void provider_command_filter(struct provider_command *command, ULONG type, const void *data, size_t size);
/* Blocks. Returns Windows' code, or CALL_UNANSWERED. `name` is the provider's, for messages. */
ULONG provider_command_send(struct provider_command *command, const char *name);
