/* wire.h: calls to the model, which listens on loopback at the port in ETW_MODEL_PORT. server.py has the format. */
#pragma once
#include "base/cursor.h"
#include "os/windows/win32.h"

struct model_call {
    struct buffer request, reply;
    struct cursor numbers, parts; /* Of the reply, after its status. */
};

#define MODEL_CALL(name, ...)                                                                                          \
    model_call_begin((name), (const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__}))
struct model_call model_call_begin(const char *name, const uint64_t *numbers, size_t size);
/* NULL is sent as an empty part. */
void model_call_add(struct model_call *call, const void *data, size_t size);
void model_call_add_text(struct model_call *call, const wchar_t *text);
/* Blocks, and returns the call's status. From any thread. */
ULONG model_call_send(struct model_call *call);
/* The reply's next part; an empty one after the last. */
struct cursor model_call_part(struct model_call *call);
/* Frees the call and passes `status` on. */
ULONG model_call_end(struct model_call *call, ULONG status);
