#include "wire.h"
#include "base/array.h"
#include <stdlib.h>

static SRWLOCK lock = SRWLOCK_INIT;
static SOCKET idle[32];
static size_t idle_count;
static bool has_said_hello;

static SOCKET connect_to_model(void)
{
    const char *port = getenv("ETW_MODEL_PORT");
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(port ? (u_short)strtoul(port, NULL, 10) : 0),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    SOCKET link = port ? WSASocketW(AF_INET, SOCK_STREAM, 0, NULL, 0, WSA_FLAG_NO_HANDLE_INHERIT) : INVALID_SOCKET;
    if (link != INVALID_SOCKET && connect(link, (const struct sockaddr *)&address, sizeof address) != 0) {
        closesocket(link);
        return INVALID_SOCKET;
    }
    return link;
}

static bool receive(SOCKET link, void *data, size_t size)
{
    for (char *at = data; size;) {
        int got = recv(link, at, (int)size, 0);
        if (got <= 0)
            return false;
        at += got;
        size -= (size_t)got;
    }
    return true;
}

static bool exchange(SOCKET link, struct model_call *call)
{
    uint32_t size;
    if (link == INVALID_SOCKET || call->request.failed)
        return false;
    store_u32(call->request.data, (uint32_t)call->request.size - 4);
    if (send(link, (const char *)call->request.data, (int)call->request.size, 0) != (int)call->request.size ||
        !receive(link, &size, sizeof size) || !buffer_reserve(&call->reply, size) ||
        !receive(link, call->reply.data, size))
        return false;
    call->parts = cursor_over(call->reply.data, size);
    call->numbers = model_call_part(call);
    return true;
}

/* This connection is never closed: its end tells the model that the process has gone. */
static bool say_hello(void)
{
    WSADATA winsock;
    LARGE_INTEGER now;
    wchar_t program[1024] = L"";
    if (WSAStartup(MAKEWORD(2, 2), &winsock) != 0)
        return false;
    QueryPerformanceCounter(&now);
    GetModuleFileNameW(NULL, program, COUNT_OF(program));
    struct model_call call = MODEL_CALL("hello", (uint64_t)now.QuadPart);
    model_call_add_text(&call, program);
    model_call_add_text(&call, GetCommandLineW());
    return model_call_end(&call, exchange(connect_to_model(), &call));
}

struct model_call model_call_begin(const char *name, const uint64_t *numbers, size_t size)
{
    struct model_call call = {.numbers = cursor_over(NULL, 0), .parts = cursor_over(NULL, 0)};
    buffer_append_u32(&call.request, 0);
    buffer_append_u32(&call.request, (uint32_t)(2 * sizeof *numbers + size));
    buffer_append_u64(&call.request, GetCurrentProcessId());
    buffer_append_u64(&call.request, GetCurrentThreadId());
    buffer_append(&call.request, numbers, size);
    model_call_add(&call, name, strlen(name));
    return call;
}

void model_call_add(struct model_call *call, const void *data, size_t size)
{
    buffer_append_u32(&call->request, data ? (uint32_t)size : 0);
    if (data)
        buffer_append(&call->request, data, size);
}

void model_call_add_text(struct model_call *call, const wchar_t *text)
{
    model_call_add(call, text, text ? (wcslen(text) + 1) * sizeof *text : 0);
}

ULONG model_call_send(struct model_call *call)
{
    AcquireSRWLockExclusive(&lock);
    has_said_hello = has_said_hello || say_hello();
    SOCKET link = idle_count ? idle[--idle_count] : connect_to_model();
    ReleaseSRWLockExclusive(&lock);

    bool ok = exchange(link, call);
    AcquireSRWLockExclusive(&lock);
    if (ok && idle_count < COUNT_OF(idle))
        idle[idle_count++] = link;
    else if (link != INVALID_SOCKET)
        closesocket(link);
    ReleaseSRWLockExclusive(&lock);
    return ok ? (ULONG)cursor_u64(&call->numbers) : ERROR_SERVICE_NOT_ACTIVE;
}

struct cursor model_call_part(struct model_call *call)
{
    size_t size = cursor_u32(&call->parts);
    const uint8_t *data = cursor_take(&call->parts, size);
    return cursor_over(data, data ? size : 0);
}

ULONG model_call_end(struct model_call *call, ULONG status)
{
    buffer_free(&call->request);
    buffer_free(&call->reply);
    return status;
}
